"""The truth that a system is scored against."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from glmt_lobes.core.types import Clip, Event
from glmt_lobes.evaluation.counts import COLLAR, Matching

#: Median event lengths, in seconds, that DCASE's collars suit. They pass a shorter event wherever it lies,
#: and fail a longer one for a slip that no one could label more exactly.
_SUITS_COLLARS = (0.5, 10.0)


@dataclass(frozen=True)
class Reference:
    """The clips that are scored, with one entry each in every tuple."""

    names: tuple[str, ...]
    tags: tuple[frozenset[str], ...]
    events: tuple[tuple[Event, ...], ...] | None  #: None for a set with tags only.
    durations: tuple[float, ...] | None
    listed: int  #: The size of the whole set, with the clips whose audio is missing.
    collar: float = COLLAR

    @classmethod
    def from_clips(cls, clips: Sequence[Clip], listed: int = 0, collar: float = COLLAR) -> "Reference":
        return cls(
            names=tuple(clip.name for clip in clips),
            tags=tuple(clip.tags or frozenset(event.label for event in clip.events or ()) for clip in clips),
            events=None if clips[0].events is None else tuple(clip.events or () for clip in clips),
            durations=tuple(clip.duration for clip in clips),
            listed=listed or len(clips),
            collar=collar,
        )

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The classes that occur. Macro averages are over these."""
        return tuple(sorted(frozenset().union(*self.tags)))

    @cached_property
    def matching(self) -> Matching:
        """The metric that suits these clips. It leads the tables, and chooses epochs and decoding."""
        if self.events is None:
            return Matching("tagging_f1")
        typical = median([event.offset - event.onset for events in self.events for event in events] or [0])
        # Labels that are mere points have no intersection with anything.
        suits = typical == 0 or _SUITS_COLLARS[0] <= typical <= _SUITS_COLLARS[1]
        return Matching("event_f1" if suits else "iou_f1", self.collar)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.names), len(self.labels)

    @property
    def coverage(self) -> str:
        """Such as "962 of 1,168 clips", to stand beside every figure."""
        if len(self.names) < self.listed:
            return f"{len(self.names):,} of {self.listed:,} clips"
        return "1 clip" if len(self.names) == 1 else f"{len(self.names):,} clips"
