"""Fit each class's decoding to labelled clips, held back by cross-validation.

The best cell of a class's grid is mostly luck. So merit is blurred over neighbouring cells and mixed with
the other classes' before the best is taken. Cross-validation says how much to mix, or to leave things be.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import Clip, ClipScores, DecodeSettings
from glmt_lobes.decoding.decode import ScoreSet
from glmt_lobes.decoding.settings import with_sensitivity
from glmt_lobes.evaluation.counts import COLLAR, f1
from glmt_lobes.evaluation.folds import Folds
from glmt_lobes.evaluation.grid import Cells, Grid
from glmt_lobes.evaluation.reference import Reference
from glmt_lobes.evaluation.selection import truth_of
from glmt_lobes.evaluation.tallies import is_false_alarm

#: The deviation of the blur, in cells.
BLUR = 0.7
#: How much of a class's merit comes from the mean over classes. None leaves the settings alone.
SHRINKAGES = (None, 1.0, 0.5, 0.1)


@dataclass(frozen=True)
class Fit:
    settings: DecodeSettings
    metric: str
    untuned: float
    held_out: float  #: The whole procedure's figure on clips that it did not see.


def fit_decoding(
    clips: Sequence[Clip], scores: Sequence[ClipScores], untuned: DecodeSettings, collar: float = COLLAR
) -> Fit:
    """Settings that raise the F1 that suits the clips, or else the untuned ones."""
    matching = Reference.from_clips(clips, collar=collar).matching
    folds = Folds(clips, by_time=any(item.clip.ndim == 2 for item in scores))
    grid = Grid(clips, scores, untuned, folds, matching)
    search = _Search(grid)
    everything = np.ones(len(grid.actual), bool)
    held_out = [search.test(search.best_shrinkage(rest), rest, fold) for fold, rest in _leave_out(everything)]
    before, after = (search.macro_f1(counts, everything) for counts in (grid.untuned, held_out))
    shrinkage = search.best_shrinkage(everything) if after > before else None
    settings = untuned if shrinkage is None else grid.settings(search.choose(shrinkage, everything))
    return Fit(settings, matching.metric, before, after)


def under_ceiling(
    clips: Sequence[Clip], scores: Sequence[ClipScores], settings: DecodeSettings, per_hour: float
) -> DecodeSettings:
    """`settings` at the highest sensitivity, up to their own, that keeps the false alarms to `per_hour`."""
    if clips[0].events is None:
        raise GlmtError("a ceiling of false alarms needs a validation set with events, and not only tags")
    score_set, allowed = ScoreSet(scores), per_hour * sum(clip.duration for clip in clips) / 3600
    truth = truth_of(clips, score_set.labels)
    for log_odds in np.arange(0, -12, -0.1):
        moved = with_sensitivity(settings, float(1 / (1 + np.exp(-log_odds))))
        if is_false_alarm(truth, score_set.decode(moved)).sum() <= allowed:
            return moved
    raise GlmtError(f"no thresholds bring the false alarms on validation down to {per_hour:g} an hour")


def _leave_out(folds: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each of `folds`, with the rest of them."""
    return [(fold, folds & (np.arange(len(folds)) != fold)) for fold in np.flatnonzero(folds).tolist()]


class _Search:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._choices: dict[bytes, dict[float, Cells]] = {}

    def choose(self, shrinkage: float, folds: np.ndarray) -> Cells:
        if (key := folds.tobytes()) not in self._choices:
            merit = self._grid.merit(folds).astype(np.float32)
            own = gaussian_filter(merit, (0, *[BLUR] * (merit.ndim - 1)), mode="nearest").reshape(
                len(merit), -1
            )
            self._choices[key] = {
                share: np.unravel_index(
                    (own + share * (own.mean(axis=0) - own)).argmax(axis=1), merit.shape[1:]
                )
                for share in filter(None, SHRINKAGES)
            }
        return self._choices[key][shrinkage]

    def test(self, shrinkage: float | None, training: np.ndarray, fold: int) -> np.ndarray:
        """One fold's counts, with settings that are chosen on `training`."""
        untuned = self._grid.untuned[fold]
        if shrinkage is None:
            return untuned
        tuned = self._grid.counts(self.choose(shrinkage, training), fold)
        return np.where(self._grid.is_tuned(training), tuned, untuned)

    def best_shrinkage(self, folds: np.ndarray) -> float | None:
        """The shrinkage that does best when each of `folds` is left out in turn."""

        def cross_validated(shrinkage: float | None) -> float:
            return self.macro_f1(
                [self.test(shrinkage, rest, fold) for fold, rest in _leave_out(folds)], folds
            )

        return max(SHRINKAGES, key=cross_validated) if folds.any() else None

    def macro_f1(self, counts_by_fold: Sequence[np.ndarray] | np.ndarray, folds: np.ndarray) -> float:
        hits, predicted = np.sum(counts_by_fold, axis=0, dtype=float)
        actual = self._grid.actual[folds].sum(axis=0)
        return float(f1(hits, predicted, actual).sum() / max(np.count_nonzero(actual), 1))
