"""The values that pass between layers."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

#: A recording up to this many windows long is trained on and scored whole; a longer one is cut.
WHOLE_CLIP_WINDOWS = 1.5


@dataclass(frozen=True, slots=True)
class Event:
    """A labelled span in seconds; truth and prediction alike."""

    label: str
    onset: float
    offset: float
    confidence: float | None = field(default=None, compare=False)
    #: Where a label is a box on a spectrogram: its lower edge.
    lowest_hz: float | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Clip:
    """A span of one audio file. For `tags` and `events`, None means unknown and empty means silent."""

    name: str  #: Unique within its subset; the label file's own name for a whole recording.
    audio: Path
    digest: str  #: Identifies the audio file's content.
    start: float
    duration: float
    synthetic: bool = False
    tags: frozenset[str] | None = None
    events: tuple[Event, ...] | None = None  #: Times count from `start`.
    channel: int | None = None  #: Counted from 1; None is the mean of all.

    @property
    def sound_key(self) -> str:
        """Names the clip by its sound, wherever its file is and whatever it is called."""
        return hashlib.sha256(f"{self.digest} {self.start!r} {self.duration!r}".encode()).hexdigest()[:32]


@dataclass(frozen=True, slots=True)
class FrameGrid:
    """The only conversion between seconds and frames. Frame i covers hops i to i + 1."""

    hop: int
    sample_rate: int

    def seconds(self, frames: float) -> float:
        return frames * self.hop / self.sample_rate

    def frames(self, seconds: float) -> int:
        """The nearest whole number of frames."""
        return round(seconds * self.sample_rate / self.hop)

    def span(self, event: Event, frame_count: int) -> slice:
        """The frames that an event covers: never none, however short it is."""
        first = min(self.frames(event.onset), frame_count - 1)
        return slice(first, min(max(self.frames(event.offset), first + 1), frame_count))

    def coverage(self, events: Sequence[Event], frames: np.ndarray) -> np.ndarray:
        """`[frame, event]`: the share of each frame that an event covers: in all, one frame at least."""
        spans = np.array([(event.onset, event.offset) for event in events]).reshape(-1, 2)
        first, stop = spans.T * self.sample_rate / self.hop
        missing = np.maximum(1 - (stop - first), 0) / 2
        return (
            np.minimum(stop + missing, frames[:, None] + 1) - np.maximum(first - missing, frames[:, None])
        ).clip(0, 1)

    def pooled(self, factor: int) -> "FrameGrid":
        return FrameGrid(self.hop * factor, self.sample_rate)


@dataclass(frozen=True, eq=False)
class ClipScores:
    """A detector's unsmoothed output for one clip or recording."""

    frames: np.ndarray  #: `[time, class]`, float32, in 0..1.
    clip: np.ndarray  #: `[class]`; `[time, class]` for a long recording, whose gate is local in time.
    labels: tuple[str, ...]
    grid: FrameGrid
    duration: float

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.frames.sum() + self.clip.sum()))


#: How the clip score enters Equation 1: as its 0/1 decision, as itself, or not at all.
Gate = Literal["hard", "soft", "none"]


@dataclass(frozen=True)
class DecodeSettings:
    """How scores become events. Each mapping but `gaps` and `edges` has every class."""

    gate: Gate
    thresholds: Mapping[str, float]
    clip_thresholds: Mapping[str, float]
    windows: Mapping[str, float]  #: Median filter lengths in seconds.
    median_passes: int = 2  #: 2 filters before and after the threshold; 1 only after it.
    #: A class that is listed here is bridged instead of median filtered: gaps shorter than
    #: this many seconds are filled, and then events shorter than its window are dropped.
    gaps: Mapping[str, float] = field(default_factory=dict)
    #: If given, events are found as peaks, which end where the level falls to this share of their height.
    #: Gaps are then filled, a window is the shortest length, and a threshold is the least confidence.
    edges: Mapping[str, float] = field(default_factory=dict)
