"""Which part of a test set each event is in, for cross-validation."""

from collections.abc import Sequence

import numpy as np

from glmt_lobes.core.types import Clip
from glmt_lobes.decoding.table import EventTable

FOLDS = 10


class Folds:
    """Pieces of one recording stay together; with too few recordings, neighbouring pieces do.

    `by_time` instead cuts the recordings, end to end, into equal spans. They are still decoded whole.
    """

    def __init__(self, clips: Sequence[Clip], by_time: bool = False, count: int = FOLDS) -> None:
        recordings = {digest: n for n, digest in enumerate(dict.fromkeys(clip.digest for clip in clips))}
        durations = np.array([clip.duration for clip in clips])
        self._span = durations.sum() / count if by_time and len(recordings) < count else None
        self._starts = np.cumsum(durations) - durations
        if self._span:
            borders = self._span * np.arange(count + 1)[:, None]
            #: `[fold, clip]`: how much of each clip a fold has.
            self.shares = np.diff(np.clip((borders - self._starts) / durations, 0, 1), axis=0)
            return
        if len(recordings) >= count:
            self._of_clip = np.array([recordings[clip.digest] % count for clip in clips])
        else:
            self._of_clip = np.arange(len(clips)) * min(count, len(clips)) // len(clips)
        self.shares = (self._of_clip == np.arange(self._of_clip.max() + 1)[:, None]).astype(float)

    def __len__(self) -> int:
        return len(self.shares)

    def of(self, events: EventTable) -> np.ndarray:
        if not self._span:
            return self._of_clip[events.clip]
        return ((self._starts[events.clip] + events.onset) // self._span).astype(int).clip(0, len(self) - 1)
