"""Fit each class's decoding to labelled clips, held back by cross-validation.

The best cell of a class's grid is mostly luck. So F1 is blurred over neighbouring cells and mixed with
the other classes' before the best is taken, and cross-validation says how much to mix, or to leave things be.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter

from glmt_lobes.core.types import Clip, ClipScores, DecodeSettings
from glmt_lobes.decoding.decode import ScoreSet
from glmt_lobes.decoding.table import EventTable
from glmt_lobes.evaluation.counts import f1, matched, tally
from glmt_lobes.evaluation.selection import quick_counts

FOLDS = 10
WINDOWS = (0.05, 0.1, 0.16, 0.25, 0.4, 0.65, 1.0, 1.6, 2.5, 4.0)
THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
CLIP_THRESHOLDS = (0.01, *THRESHOLDS)
#: The deviation of the blur, in cells.
BLUR = 0.8
#: How much of a class's F1 surface comes from the mean over classes. None leaves the settings alone.
SHARINGS = (None, 1.0, 0.5, 0.0)


@dataclass(frozen=True)
class Fit:
    settings: DecodeSettings
    metric: str
    untuned: float
    held_out: float  #: The whole procedure's figure on clips that it did not see.


def fit_decoding(clips: Sequence[Clip], scores: Sequence[ClipScores], untuned: DecodeSettings) -> Fit:
    """Settings for the best event F1, or for the best tagging F1 if the clips have only tags."""
    search = _Search(clips, scores, untuned)
    folds = np.eye(len(search.actual), dtype=bool)
    everything = folds.any(axis=0)
    before = search.macro_f1(search.untuned.sum(axis=0), everything)
    after = search.macro_f1(
        sum(search.test(search.best_sharing(~fold), ~fold, fold) for fold in folds), everything
    )
    sharing = search.best_sharing(everything) if after > before else None
    settings = untuned if sharing is None else search.settings(search.choose(sharing, everything))
    return Fit(settings, "tagging_f1" if clips[0].events is None else "event_f1", before, after)


def assign_folds(clips: Sequence[Clip]) -> np.ndarray:
    """Pieces of one recording stay together; with too few recordings, neighbouring pieces do."""
    recordings = {
        digest: number for number, digest in enumerate(dict.fromkeys(clip.digest for clip in clips))
    }
    if len(recordings) >= FOLDS:
        return np.array([recordings[clip.digest] % FOLDS for clip in clips])
    return np.arange(len(clips)) * min(FOLDS, len(clips)) // len(clips)


class _Search:
    """Hits and predictions for every cell of the grid in each fold. Sets of folds are boolean masks."""

    def __init__(self, clips: Sequence[Clip], scores: Sequence[ClipScores], untuned: DecodeSettings) -> None:
        self._scores = ScoreSet(scores)
        self._labels = self._scores.labels
        self._tags_only = clips[0].events is None
        # A hard gate with the lowest clip threshold is as good as none, so ungated systems get one too.
        open_gate = replace(
            untuned, gate="hard", clip_thresholds=dict.fromkeys(self._labels, CLIP_THRESHOLDS[0])
        )
        self._base = open_gate if untuned.gate == "none" else untuned
        folds = assign_folds(clips)
        in_fold = (folds == np.arange(folds.max() + 1)[:, None]).astype(float)
        counts = quick_counts(clips, self._scores, untuned)
        self.actual = in_fold @ counts.actual
        #: `[fold, hits or predicted, class]`
        self.untuned = np.stack([in_fold @ counts.hits, in_fold @ counts.predicted], axis=1)

        reference = EventTable.from_events((clip.events or () for clip in clips), self._labels)
        clip_scores = np.stack([item.clip for item in scores])
        by_class = []
        for column in range(len(self._labels)):
            passes = clip_scores[:, column, None] > np.array(CLIP_THRESHOLDS, np.float32)
            passes |= self._base.gate == "soft"
            per_clip = self._count(column, reference, counts.actual[:, column])
            by_class.append(np.stack([per_clip @ (passes * members[:, None]) for members in in_fold]))
        #: `[fold, hits or predicted, class, window, threshold, clip threshold]`
        self._grid = np.stack(by_class, axis=2)
        self._surfaces: dict[bytes, np.ndarray] = {}

    def _count(self, column: int, reference: EventTable, actual: np.ndarray) -> np.ndarray:
        """Hits and predictions before the hard gate, as `[2, window, threshold, clip]`."""
        label = self._labels[column]
        ungated = self._base if self._base.gate == "soft" else replace(self._base, gate="none")
        # Tags say nothing of where events begin and end, so they tune the gate alone.
        windows = [ungated.windows[label]] if self._tags_only else WINDOWS
        thresholds = [ungated.thresholds[label]] if self._tags_only else THRESHOLDS

        def by_threshold(events: EventTable) -> np.ndarray:
            return tally(replace(events, label=events.point), (len(actual), len(thresholds))).T

        counts = []
        for window in windows:
            found = self._scores.decode_class(column, replace(ungated, windows={label: window}), thresholds)
            if self._tags_only:
                tagged = by_threshold(found) > 0
                counts.append([tagged * actual, tagged])
            else:
                counts.append([by_threshold(found[matched(reference, found)]), by_threshold(found)])
        return np.array(counts, float).swapaxes(0, 1)

    def choose(self, sharing: float, folds: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each class's cell, as an index array for each axis."""
        actual = self.actual[folds].sum(axis=0)
        if (key := folds.tobytes()) not in self._surfaces:
            scores = f1(*self._grid[folds].sum(axis=0), actual[:, None, None, None])
            self._surfaces[key] = gaussian_filter(scores, (0, BLUR, BLUR, BLUR), mode="nearest")
        own = self._surfaces[key]
        # A trace of the mean settles ties, as for a class that is never found.
        mixed = (1 - sharing) * own + (sharing + 1e-6) * own.mean(axis=0)
        return np.unravel_index(mixed.reshape(len(own), -1).argmax(axis=1), own.shape[1:])

    def test(self, sharing: float | None, training: np.ndarray, fold: np.ndarray) -> np.ndarray:
        """Hits and predictions in one fold, with settings that are chosen on `training`."""
        untuned = self.untuned[fold.argmax()]
        if sharing is None:
            return untuned
        tuned = self._grid[fold.argmax()][:, np.arange(len(self._labels)), *self.choose(sharing, training)]
        return np.where(self.actual[training].any(axis=0), tuned, untuned)

    def best_sharing(self, folds: np.ndarray) -> float | None:
        """The sharing that does best when each of `folds` is left out in turn."""
        if not folds.any():
            return None
        singles = np.eye(len(folds), dtype=bool)[folds]
        return max(
            SHARINGS,
            key=lambda sharing: self.macro_f1(
                sum(self.test(sharing, folds & ~one, one) for one in singles), folds
            ),
        )

    def macro_f1(self, counts: np.ndarray, folds: np.ndarray) -> float:
        actual = self.actual[folds].sum(axis=0)
        return float(f1(*counts, actual).sum() / max(np.count_nonzero(actual), 1))

    def settings(self, cells: tuple[np.ndarray, ...]) -> DecodeSettings:
        """A class that the clips lack keeps the settings that it had."""
        axes = {"windows": WINDOWS, "thresholds": THRESHOLDS, "clip_thresholds": CLIP_THRESHOLDS}
        changes = {}
        for (name, values), chosen in zip(axes.items(), cells, strict=True):
            is_tuned = self._base.gate == "hard" if name == "clip_thresholds" else not self._tags_only
            changes[name] = dict(getattr(self._base, name))
            for label, cell, occurs in zip(self._labels, chosen, self.actual.any(axis=0), strict=True):
                if is_tuned and occurs:
                    changes[name][label] = values[cell]
        return replace(self._base, **changes)
