"""Events soon after their end: the newest window is scored again and again as the audio comes."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import ClipScores, DecodeSettings
from glmt_lobes.decoding.levels import context_frames
from glmt_lobes.inference.backlog import Backlog
from glmt_lobes.inference.windows import WindowScorer

#: Shares of the delay: for computing, between two scorings, and at most for the decoder's smoothing. The
#: network hears the rest ahead of a frame.
_COMPUTING, _TICK, _SMOOTHING = 0.1, 0.3, 0.25
_LEAST_FRAMES = 6


@dataclass(frozen=True)
class PromptScorer:
    scorer: WindowScorer
    tick: int  #: In frames, as `ahead` is.
    ahead: int

    def pieces(self, blocks: Iterable[np.ndarray], name: str) -> Iterator[ClipScores]:
        audio, hop, window = Backlog(blocks), self.scorer.grid.hop, 2 * self.scorer.step_frames
        done, is_last = 0, False
        while not is_last:
            stop = done + self.tick + self.ahead
            if is_last := not audio.reaches(stop * hop):
                if not audio.heard:
                    raise GlmtError(f"{name} holds no audio")
                stop = audio.heard // hop + 1
            start = min(max(stop - window, 0), done)
            audio.forget_before((start - window) * hop)
            [(frames, clip)] = self.scorer.network.score([audio.between(start * hop, stop * hop - 1)])
            frames = frames[done - start :][: None if is_last else self.tick]
            done += len(frames)
            yield self.scorer.scores(frames, np.broadcast_to(clip, frames.shape), audio.heard)


def within_delay(
    scorer: WindowScorer, settings: DecodeSettings, delay: float
) -> tuple[PromptScorer, DecodeSettings]:
    """A scorer and decoding that give each event at most `delay` seconds after its end."""
    grid = scorer.grid
    if not delay >= (least := math.ceil(grid.seconds(_LEAST_FRAMES) * 1000) / 1000):
        raise GlmtError(f"this model's frames allow a delay of {least:g} s or more, and not {delay:g} s")
    frames = delay / grid.seconds(1)
    # Each class keeps as much of its smoothing as there is time for.
    gaps, windows = dict(settings.gaps), dict(settings.windows)
    for label in windows:
        while (context := _context(settings, label, gaps, windows, scorer)) > _SMOOTHING * frames:
            share = min(_SMOOTHING * frames / context, 0.95)
            gaps |= {label: share * gaps[label]} if label in gaps else {}
            windows[label] *= 1 if settings.edges else share
    settings = replace(settings, gaps=gaps, windows=windows)
    tick = max(int(_TICK * frames), 1)
    ahead = int((1 - _COMPUTING) * frames) - tick - context_frames(settings, grid) - 1
    return PromptScorer(scorer, tick, ahead), settings


def _context(
    settings: DecodeSettings,
    label: str,
    gaps: dict[str, float],
    windows: dict[str, float],
    scorer: WindowScorer,
) -> int:
    own_gap = {label: gaps[label]} if label in gaps else {}
    return context_frames(replace(settings, gaps=own_gap, windows={label: windows[label]}), scorer.grid)
