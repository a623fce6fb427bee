"""Scores for audio of any length, from a model that scores clips."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import WHOLE_CLIP_WINDOWS, ClipScores, FrameGrid
from glmt_lobes.inference.backlog import Backlog
from glmt_lobes.inference.parallel import Map, batched, threaded_map
from glmt_lobes.inference.scenes import SceneChanges

#: One clip's frame scores `[time, class]` and clip scores `[class]`.
Scores = tuple[np.ndarray, np.ndarray]
Clips = Sequence[np.ndarray]


class Halves(NamedTuple):
    """A network in two parts, so that windows that overlap share the features and convolutions."""

    encode: Callable[[Clips], list[np.ndarray]]  #: Samples to `[time, feature]`.
    score: Callable[[Clips], list[Scores]]  #: Those to scores.
    reach: int  #: How many frames of audio, on either side, an encoded frame depends on.


@dataclass(frozen=True)
class Network:
    """A model as functions of NumPy arrays. Each takes clips of any lengths, and batches them as it likes."""

    score: Callable[[Clips], list[Scores]]
    halves: Halves | None = None
    frames_at_once: int = 4096
    #: Runs work on some number of cores.
    sharing: Callable[[int], AbstractContextManager[Map]] = threaded_map


class _Window(NamedTuple):
    frames: int
    ends_scene: bool  #: Then it overlaps no later window.
    heard: int
    #: What the network gets. With halves, first the samples to encode, if the window needs more, and then
    #: its encoded frames.
    content: np.ndarray | None
    margin: int = 0  #: The frames at the start of those samples that are only context.


def half_window_frames(window_seconds: float, grid: FrameGrid) -> int:
    return max(1, grid.frames(window_seconds / 2))


@dataclass(frozen=True)
class WindowScorer:
    """Scores a short recording whole, and a long one in half-overlapping windows that are cross-faded.

    Windows start on the frame grid, so times cannot drift, and the result does not depend on how the audio
    arrives. `model` is a `Network`, or a function that scores one clip.
    """

    model: Network | Callable[[np.ndarray], Scores]
    labels: tuple[str, ...]
    grid: FrameGrid
    window_seconds: float
    ends_at_scenes: bool = True  #: No window spans a change of scene. Only a gate needs that.
    workers: int = 1
    is_live: bool = False  #: Nothing is read ahead.

    @cached_property
    def network(self) -> Network:
        model = self.model
        return (
            model if isinstance(model, Network) else Network(lambda clips: list(map(model, clips)), None, 1)
        )

    @property
    def step_frames(self) -> int:
        return half_window_frames(self.window_seconds, self.grid)

    @property
    def lookahead_frames(self) -> int:
        """A window, the step after it that shows whether a scene ends in it, and the convolutions' reach."""
        return 3 * self.step_frames + (self.network.halves.reach if self.network.halves else 0)

    @property
    def longest_whole(self) -> int:
        """The most samples that are scored as one clip."""
        return round(WHOLE_CLIP_WINDOWS * self.window_seconds * self.grid.sample_rate)

    def pieces(self, blocks: Iterable[np.ndarray], name: str) -> Iterator[ClipScores]:
        """Consecutive stretches of scores, which no later audio can change.

        A piece's `duration` is that of all the audio heard so far.
        """
        audio = Backlog(blocks)
        samples = self.if_short(audio, name)
        yield from self.windowed(audio) if samples is None else self.whole([samples])

    def if_short(self, audio: Backlog, name: str) -> np.ndarray | None:
        """A recording's samples, if it is one to score whole."""
        if audio.reaches(self.longest_whole + 1):
            return None
        if not audio.heard:
            raise GlmtError(f"{name} holds no audio")
        return audio.between(0, audio.heard)

    def whole(self, clips: Clips) -> list[ClipScores]:
        scored = zip(self.network.score(clips), clips, strict=True)
        return [self.scores(*scores, len(samples)) for scores, samples in scored]

    def windowed(self, audio: Backlog) -> Iterator[ClipScores]:
        network, step = self.network, self.step_frames
        count = 1 if self.is_live else max(network.frames_at_once // (2 * step), 1)
        fade_in = np.linspace(0, 1, step, dtype=np.float32)[:, None]
        fading = None

        def score(windows: list[_Window]) -> list[tuple[_Window, Scores]]:
            contents = [window.content for window in windows if window.content is not None]
            return list(zip(windows, (network.halves or network).score(contents), strict=True))

        with network.sharing(1 if self.is_live else self.workers) as shared:
            batches = batched(self._windows(audio, count), count)
            if network.halves:
                batches = self._with_frames(shared(self._encoded, batches))
            for batch in shared(score, batches):
                settled = []
                for window, (frames, clip) in batch:
                    # A frame is gated by the clip scores of the windows that hold it, and by no others.
                    scores = np.empty((2, *frames.shape), np.float32)
                    scores[0], scores[1] = frames, clip
                    if fading is not None:
                        scores[:, :step] = fading + (scores[:, :step] - fading) * fade_in
                    settled.append(scores if window.ends_scene else scores[:, :step])
                    fading = None if window.ends_scene else scores[:, step:]
                frames, clip = np.concatenate(settled, axis=1)
                yield self.scores(frames, clip, window.heard)

    def _windows(self, audio: Backlog, at_once: int) -> Iterator[_Window]:
        step, hop, halves = self.step_frames, self.grid.hop, self.network.halves
        scenes = SceneChanges(audio, self.grid, step, (at_once - 1) * step) if self.ends_at_scenes else None
        reach = halves.reach if halves else 0
        start = encoded = 0
        while True:
            cut = scenes and scenes.first_within(start, start + 2 * step)
            stop = cut or start + 2 * step
            if is_last := not cut and not audio.reaches(stop * hop):
                stop = audio.heard // hop + 1
            # With one sample more, the model would add a frame.
            content, margin = audio.between(start * hop, stop * hop - 1), 0
            if halves and stop > encoded:
                content = audio.between((encoded - reach) * hop, (encoded + 2 * step + reach) * hop - 1)
                margin, encoded = min(reach, encoded), encoded + 2 * step
            elif halves:
                content = None  # type: ignore[assignment]
            yield _Window(stop - start, is_last or bool(cut), audio.heard, content, margin)
            if is_last:
                return
            start, encoded = (cut, cut) if cut else (start + step, encoded)
            audio.forget_before((start - max(2 * step, reach)) * hop)

    def _encoded(self, windows: list[_Window]) -> list[_Window]:
        assert self.network.halves is not None
        sequences = iter(self.network.halves.encode([w.content for w in windows if w.content is not None]))
        return [
            window if window.content is None else window._replace(content=next(sequences)[window.margin :])
            for window in windows
        ]

    def _with_frames(self, batches: Iterable[list[_Window]]) -> Iterator[list[_Window]]:
        """Give each window its encoded frames, some of which came with the window before."""
        step, held = self.step_frames, list[np.ndarray]()
        for batch in batches:
            filled = []
            for window in batch:
                if window.content is not None:
                    held.append(window.content[: 2 * step])
                frames = np.concatenate(held)
                filled.append(window._replace(content=frames[: window.frames]))
                held = [] if window.ends_scene else [frames[step:]]
            yield filled

    def scores(self, frames: np.ndarray, clip: np.ndarray, samples: int) -> ClipScores:
        if not np.isfinite(frames.sum() + clip.sum()):
            raise GlmtError("the model gives scores that are NaN: its weights are damaged")
        return ClipScores(frames, clip, self.labels, self.grid, samples / self.grid.sample_rate)


def joined(pieces: Sequence[ClipScores]) -> ClipScores:
    if len(pieces) == 1:
        return pieces[0]
    frames = np.concatenate([piece.frames for piece in pieces])
    return replace(pieces[-1], frames=frames, clip=np.concatenate([piece.clip for piece in pieces]))
