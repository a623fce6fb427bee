"""Scores for audio of any length, from a model that scores one clip."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import WHOLE_CLIP_WINDOWS, ClipScores, FrameGrid
from glmt_lobes.inference.scenes import scene_changes

#: One clip's frame scores `[time, class]` and clip scores `[class]`.
Scores = tuple[np.ndarray, np.ndarray]
ClipScorer = Callable[[np.ndarray], Scores]
WindowMap = Callable[[ClipScorer, Iterable[np.ndarray]], Iterator[Scores]]


def half_window_frames(window_seconds: float, grid: FrameGrid) -> int:
    return max(1, grid.frames(window_seconds / 2))


@dataclass(frozen=True)
class WindowScorer:
    """Scores a short recording whole, and a long one in half-overlapping windows that are cross-faded.

    No window spans a change of scene. Windows start on the frame grid, so times cannot drift.
    Each is scored alone, so the result does not depend on how the audio arrives.
    """

    score_clip: ClipScorer
    labels: tuple[str, ...]
    grid: FrameGrid
    window_seconds: float
    map_windows: WindowMap = map

    @property
    def step_frames(self) -> int:
        return half_window_frames(self.window_seconds, self.grid)

    @property
    def lookahead_frames(self) -> int:
        """A window, and the step after it that shows whether a scene ends in it."""
        return 3 * self.step_frames

    @property
    def longest_whole(self) -> int:
        """The most samples that are scored as one clip."""
        return round(WHOLE_CLIP_WINDOWS * self.window_seconds * self.grid.sample_rate)

    def pieces(self, blocks: Iterable[np.ndarray], name: str) -> Iterator[ClipScores]:
        """Consecutive stretches of scores, each as soon as no later audio can change it.

        A piece's `duration` is that of all the audio heard so far.
        """
        audio = _Backlog(blocks)
        if not audio.holds(self.longest_whole + 1):
            if not audio.heard:
                raise GlmtError(f"{name} holds no audio")
            yield self._scores(*self.score_clip(audio.samples), audio.heard)
            return

        step = self.step_frames
        fade_in = np.linspace(0, 1, step, dtype=np.float32)[:, None]
        fading = None
        endings: deque[bool] = deque()
        for frames, clip in self.map_windows(self.score_clip, self._windows(audio, endings)):
            # A frame is gated by the clip scores of the windows that hold it, and by no others.
            scores = np.stack(np.broadcast_arrays(frames, clip))
            if fading is not None:
                scores[:, :step] = fading + (scores[:, :step] - fading) * fade_in
            settled, fading = (scores, None) if endings.popleft() else np.split(scores, [step], axis=1)
            yield self._scores(settled[0], settled[1], audio.heard)

    def _windows(self, audio: "_Backlog", endings: deque[bool]) -> Iterator[np.ndarray]:
        """Each window's samples. `endings` learns whether it ends a scene, and so overlaps no later one."""
        step, hop = self.step_frames, self.grid.hop
        scored = 0  # The frames at this window's start that the one before has too.
        while True:
            audio.holds(self.lookahead_frames * hop)
            changes = scene_changes(audio.samples[: self.lookahead_frames * hop], self.grid, step // 2)
            cut = next((int(frame) for frame in changes if scored <= frame <= 2 * step), None)
            is_last = cut is None and len(audio.samples) < 2 * step * hop
            endings.append(is_last or cut is not None)
            # With one sample more, the model would add a frame.
            yield audio.samples[: (cut or 2 * step) * hop - 1]
            if is_last:
                return
            audio.samples = audio.samples[(cut or step) * hop :]
            scored = 0 if cut else step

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
