"""Scores for audio of any length, from a model that scores one clip."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import WHOLE_CLIP_WINDOWS, ClipScores, FrameGrid

#: One clip's frame scores `[time, class]` and clip scores `[class]`.
Scores = tuple[np.ndarray, np.ndarray]
ClipScorer = Callable[[np.ndarray], Scores]
WindowMap = Callable[[ClipScorer, Iterable[np.ndarray]], Iterator[Scores]]


@dataclass(frozen=True)
class WindowScorer:
    """Scores a short recording whole, and a long one in half-overlapping windows that are cross-faded.

    Windows start on the frame grid, so times cannot drift. Each is scored alone, so the result
    does not depend on how the audio arrives.
    """

    score_clip: ClipScorer
    labels: tuple[str, ...]
    grid: FrameGrid
    window_seconds: float
    map_windows: WindowMap = map

    @property
    def step_frames(self) -> int:
        return max(1, self.grid.frames(self.window_seconds / 2))

    @property
    def longest_whole(self) -> int:
        """The most samples that are scored as one clip."""
        return round(WHOLE_CLIP_WINDOWS * self.window_seconds * self.grid.sample_rate)

    def pieces(self, blocks: Iterable[np.ndarray], name: str) -> Iterator[ClipScores]:
        """Consecutive stretches of scores, each as soon as no later audio can change it.

        A piece's `duration` is that of all the audio heard so far.
        """
        step = self.step_frames * self.grid.hop
        window = 2 * step - 1  # Exactly two steps of frames.
        audio = _Backlog(blocks)
        if not audio.holds(max(self.longest_whole, window) + 1):
            if not audio.heard:
                raise GlmtError(f"{name} holds no audio")
            yield self._scores(*self.score_clip(audio.samples), audio.heard)
            return

        fade_in = np.linspace(0, 1, self.step_frames, dtype=np.float32)[:, None]
        fading = None
        for frames, clip in self.map_windows(self.score_clip, audio.windows(window, step)):
            # A frame is gated by the clip scores of the windows that hold it, and by no others.
            settled, rest = np.split(np.stack(np.broadcast_arrays(frames, clip)), [self.step_frames], axis=1)
            if fading is not None:
                settled = fading + (settled - fading) * fade_in
            yield self._scores(settled[0], settled[1], audio.heard)
            fading = rest
        assert fading is not None
        yield self._scores(fading[0], fading[1], audio.heard)

    def _scores(self, frames: np.ndarray, clip: np.ndarray, samples: int) -> ClipScores:
        return ClipScores(frames, clip, self.labels, self.grid, samples / self.grid.sample_rate)


def joined(pieces: Sequence[ClipScores]) -> ClipScores:
    if len(pieces) == 1:
        return pieces[0]
    frames = np.concatenate([piece.frames for piece in pieces])
    return replace(pieces[-1], frames=frames, clip=np.concatenate([piece.clip for piece in pieces]))


class _Backlog:
    """The samples that have arrived and are not yet used up."""

    def __init__(self, blocks: Iterable[np.ndarray]) -> None:
        self._blocks = iter(blocks)
        self.samples = np.zeros(0, np.float32)
        self.heard = 0

    def holds(self, count: int) -> bool:
        """Wait for `count` samples. False if the audio ends first."""
        parts, held = [self.samples], len(self.samples)
        while held < count and (block := next(self._blocks, None)) is not None:
            parts.append(block)
            held += len(block)
            self.heard += len(block)
        if len(parts) > 1:
            self.samples = np.concatenate(parts)
        return held >= count

    def windows(self, length: int, step: int) -> Iterator[np.ndarray]:
        """The last window is the first to reach the end, and is cut short there."""
        while self.holds(length) or len(self.samples) > length - step:
            yield self.samples[:length]
            self.samples = self.samples[step:]
