"""The settings that tuning tries for each class, and what each of them finds in each fold of the clips."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from glmt_lobes.core.types import Clip, ClipScores, DecodeSettings
from glmt_lobes.decoding.decode import ScoreSet
from glmt_lobes.decoding.table import EventTable
from glmt_lobes.evaluation.counts import Matching, f1, matched
from glmt_lobes.evaluation.folds import Folds
from glmt_lobes.evaluation.psds import SCENARIOS, OperatingPoints, roc_area, roc_steps
from glmt_lobes.evaluation.selection import as_tags, truth_of

#: For the paper's decoder, in seconds, where events last about one.
GAPS = (0.0, 0.1, 0.2, 0.35, 0.6, 1.1, 2.1)
WINDOWS = (*GAPS, 3.5)
THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
#: For peaks. Gaps are in frames, which follow the events' length. The shortest length is a multiple of the
#: untuned one, which is half that of the class's short training events.
GAP_FRAMES, SHORTEST_FACTORS = (0, 3, 6, 12, 24), (0, 1, 1.8)
CONFIDENCES = (*(step / 20 for step in range(1, 20)), 0.97, 0.98)
EDGES = (0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9)
#: From this many classes on, what suits them together is a fair guess for a class that the clips lack.
_LEAST_CLASSES_TO_FOLLOW = 10

Cells = tuple[np.ndarray, ...]  #: Each class's place along each axis.


class Grid:
    """Counts are `[hits or predicted, class]`. A set of folds is a boolean mask.

    Tags say nothing of where events begin and end, so with tags only, just one threshold varies.
    """

    def __init__(
        self,
        clips: Sequence[Clip],
        scores: Sequence[ClipScores],
        untuned: DecodeSettings,
        folds: Folds,
        matching: Matching,
    ) -> None:
        self._scores, self._folds, self._matching = ScoreSet(scores), folds, matching
        self._labels, self._tags_only = self._scores.labels, clips[0].events is None
        # A hard gate that is open is as good as none, so the paper's decoder is always offered one.
        self._base = untuned
        if untuned.gate == "none" and not untuned.edges:
            self._base = replace(untuned, gate="hard", clip_thresholds=dict.fromkeys(self._labels, 0.0))
        is_local = any(item.clip.ndim == 2 for item in scores)
        self._clip_scores = None if is_local else np.stack([item.clip for item in scores])
        self._reference = truth_of(clips, self._labels)
        self._durations = np.array([clip.duration for clip in clips])
        self._hours = folds.shares @ self._durations / 3600
        lengths = self._reference.offset - self._reference.onset
        self._scale = 4.0 ** round(math.log(max(np.median(lengths), 1e-3), 4)) if len(lengths) else 1.0

        def by_class(events: EventTable) -> np.ndarray:
            cells = folds.of(events) * len(self._labels) + events.label
            return np.bincount(cells, minlength=len(folds) * len(self._labels)).reshape(len(folds), -1)

        found = self._scores.decode(untuned)
        found = as_tags(found) if self._tags_only else found
        self.actual = by_class(self._reference)
        hits = found[matched(self._reference, found, matching)]
        self.untuned = np.stack([by_class(hits), by_class(found)], axis=1)
        #: `[fold, kind of count, class, *axes]`
        self._counts = np.stack([self._count(column) for column in range(len(self._labels))], axis=2)

    def axes(self, label: str) -> dict[str, Sequence[float]]:
        """The fields of `DecodeSettings` that vary, and their values for this class."""
        base, axes = self._base, dict[str, Sequence[float]]()
        if base.edges:
            axes["gaps"] = [self._scores.grid.seconds(frames) for frames in GAP_FRAMES]
            axes["windows"] = [factor * base.windows[label] for factor in SHORTEST_FACTORS]
            axes |= {"thresholds": CONFIDENCES, "edges": EDGES}
        else:
            axes["gaps"], axes["windows"] = (
                [min(self._scale * s, 600) for s in row] for row in (GAPS, WINDOWS)
            )
            gates = THRESHOLDS if base.gate == "hard" else [base.clip_thresholds[label]]
            axes |= {"thresholds": THRESHOLDS, "clip_thresholds": gates}
        if self._tags_only:
            varying = "thresholds" if base.edges else "clip_thresholds"
            axes = {
                name: row if name == varying else [getattr(base, name).get(label)]
                for name, row in axes.items()
            }
        return axes

    def _last_axis(self, column: int) -> Iterator[tuple[DecodeSettings, np.ndarray]]:
        """Settings to decode with, and for each cell that they serve, which clips pass the gate."""
        label = self._labels[column]
        name, values = list(self.axes(label).items())[-1]
        if self._base.gate == "hard" and self._clip_scores is not None:
            # A gate that shuts whole clips can be applied after decoding, so one decoding serves all.
            yield (
                replace(self._base, gate="none"),
                self._clip_scores[:, column] > np.array(values, np.float32)[:, None],
            )
        else:
            for value in values:
                yield _with(self._base, label, **{name: value}), np.ones((1, len(self._durations)), bool)

    def _count(self, column: int) -> np.ndarray:
        """`[fold, kind, *axes]`. The kinds are hits, predictions, and PSDS1's hits and false positives."""
        label, reference = self._labels[column], self._reference[self._reference.label == column]
        gaps, windows, thresholds, _ = self.axes(label).values()
        by_gap = []
        for gap in gaps:
            cells = []
            for settings, passes in self._last_axis(column):
                settings = _with(settings, label, gaps=gap)
                found = self._scores.decode_class(column, settings, thresholds, windows)
                found = as_tags(found) if self._tags_only else found
                cells += self._by_fold(reference, found, passes, len(windows) * len(thresholds))
            by_gap.append(np.stack(cells, axis=-1))
        counts = np.stack(by_gap, axis=2)
        return counts.reshape(*counts.shape[:3], len(windows), len(thresholds), -1).astype(np.float32)

    def _by_fold(
        self, reference: EventTable, found: EventTable, passes: np.ndarray, points: int
    ) -> list[np.ndarray]:
        """`[fold, kind, point]` for each row of `passes`."""
        is_hit, places = (
            matched(reference, found, self._matching),
            self._folds.of(found) * points + found.point,
        )
        psds = []
        if self._counts_psds:
            sweep = OperatingPoints(reference, found, self._durations)
            for matrix in sweep.count(SCENARIOS["psds1"].intersection)[:2]:
                psds.append(np.pad(matrix.toarray(), ((0, points - matrix.shape[0]), (0, 0))))
        rows = []
        for is_open in passes:
            kept, size = is_open[found.clip], len(self._folds) * points
            kinds = [
                np.bincount(places[mask], minlength=size).reshape(-1, points)
                for mask in (kept & is_hit, kept)
            ]
            rows.append(
                np.stack([*kinds, *(self._folds.shares * is_open @ matrix.T for matrix in psds)], axis=1)
            )
        return rows

    @property
    def _counts_psds(self) -> bool:
        return not (self._tags_only or self._base.edges)

    def merit(self, folds: np.ndarray) -> np.ndarray:
        """`[class, *axes]`: F1, and for the paper's decoder also the area under the class's PSD-ROC.

        There, F1 alone picks long windows that lower PSDS1.
        """
        counts = self._counts[folds].sum(axis=0)
        actual = self.actual[folds].sum(axis=0)[:, None, None, None]
        merit = f1(counts[0], counts[1], actual[..., None])
        if not self._counts_psds:
            return merit
        # As at PSDS's operating points, the clip threshold equals the threshold.
        hits, false_positives = (
            counts[2:].diagonal(0, -2, -1) if self._base.gate == "hard" else counts[2:, ..., 0]
        )
        steps = roc_steps(false_positives / self._hours[folds].sum(), hits / np.maximum(actual, 1))
        return merit + roc_area(*steps)[..., None, None]

    def counts(self, cells: Cells, fold: int) -> np.ndarray:
        return self._counts[fold][np.array([[0], [1]]), np.arange(len(self._labels)), *cells]

    def is_tuned(self, folds: np.ndarray) -> np.ndarray:
        """A class that these folds lack keeps its settings, unless many others show what peaks need."""
        is_present = self.actual[folds].any(axis=0)
        return is_present | (bool(self._base.edges) and is_present.sum() >= _LEAST_CLASSES_TO_FOLLOW)

    def settings(self, cells: Cells) -> DecodeSettings:
        settings, tuned = self._base, self.is_tuned(np.ones(len(self.actual), bool))
        for label, is_tuned, *cell in zip(self._labels, tuned, *cells, strict=True):
            if is_tuned:
                axes = zip(self.axes(label).items(), cell, strict=True)
                settings = _with(settings, label, **{name: values[place] for (name, values), place in axes})
        return settings


def _with(settings: DecodeSettings, label: str, **values: float | None) -> DecodeSettings:
    changes: dict[str, Any] = {
        name: {**getattr(settings, name), label: value} for name, value in values.items() if value is not None
    }
    return replace(settings, **changes)
