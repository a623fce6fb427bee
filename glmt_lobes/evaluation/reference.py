"""The truth that a system is scored against."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from glmt_lobes.core.types import Clip, Event


@dataclass(frozen=True)
class Reference:
    """The clips that are scored, with one entry each in every tuple."""

    names: tuple[str, ...]
    tags: tuple[frozenset[str], ...]
    events: tuple[tuple[Event, ...], ...] | None  #: None for a set with tags only.
    durations: tuple[float, ...] | None
    listed: int  #: The size of the whole set, with the clips whose audio is missing.

    @classmethod
    def from_clips(cls, clips: Sequence[Clip], listed: int) -> "Reference":
        return cls(
            names=tuple(clip.name for clip in clips),
            tags=tuple(clip.tags or frozenset(event.label for event in clip.events or ()) for clip in clips),
            events=None if clips[0].events is None else tuple(clip.events or () for clip in clips),
            durations=tuple(clip.duration for clip in clips),
            listed=listed,
        )

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The classes that occur. Macro averages are over these."""
        return tuple(sorted(frozenset().union(*self.tags)))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.names), len(self.labels)

    @property
    def coverage(self) -> str:
        """Such as "962 of 1,168 clips", to stand beside every figure."""
        if len(self.names) < self.listed:
            return f"{len(self.names):,} of {self.listed:,} clips"
        return "1 clip" if len(self.names) == 1 else f"{len(self.names):,} clips"
