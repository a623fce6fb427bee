"""The settings that tuning tries for each class, and what each of them finds in each fold of the clips."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from glmt_lobes.core.types import Clip, ClipScores, DecodeSettings
from glmt_lobes.decoding.decode import ScoreSet
from glmt_lobes.decoding.levels import window_frames
from glmt_lobes.decoding.table import EventTable
from glmt_lobes.evaluation.counts import f1, matched, tally
from glmt_lobes.evaluation.psds import SCENARIOS, OperatingPoints, roc_area, roc_steps
from glmt_lobes.evaluation.selection import quick_counts

GAPS = (0.0, 0.1, 0.2, 0.35, 0.6, 1.1, 2.1)
WINDOWS = (*GAPS, 3.5)
THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
#: The fields of `DecodeSettings` along the grid's axes.
AXES = {"gaps": GAPS, "windows": WINDOWS, "thresholds": THRESHOLDS, "clip_thresholds": THRESHOLDS}

Cells = tuple[np.ndarray, ...]  #: Each class's place along each axis.


class Grid:
    """Counts are `[hits or predicted, class]`. A set of folds is a boolean mask.

    Tags say nothing of where events begin and end, so with tags only, just the clip threshold varies.
    """

    def __init__(
        self, clips: Sequence[Clip], scores: Sequence[ClipScores], untuned: DecodeSettings, folds: np.ndarray
    ) -> None:
        self._scores = ScoreSet(scores)
        self._labels = self._scores.labels
        self._tags_only = clips[0].events is None
        # A hard gate that is open is as good as none, so ungated systems are offered one too.
        open_gate = replace(untuned, gate="hard", clip_thresholds=dict.fromkeys(self._labels, 0.0))
        self._base = open_gate if untuned.gate == "none" else untuned
        self._ungated = untuned if untuned.gate == "soft" else replace(untuned, gate="none")
        self._reference = EventTable.from_events((clip.events or () for clip in clips), self._labels)
        self._durations = np.array([clip.duration for clip in clips])

        in_fold = (folds == np.arange(folds.max() + 1)[:, None]).astype(float)
        counts = quick_counts(clips, self._scores, untuned)
        self.actual = in_fold @ counts.actual
        self.untuned = np.stack([in_fold @ counts.hits, in_fold @ counts.predicted], axis=1)
        self._hours = in_fold @ self._durations / 3600

        by_class = []
        for column, clip_scores in enumerate(np.stack([item.clip for item in scores], axis=1)):
            passes = (clip_scores[:, None] > np.array(THRESHOLDS, np.float32)) | (untuned.gate == "soft")
            per_clip = (
                self._tag(column, counts.actual[:, column]) if self._tags_only else self._detect(column)
            )
            by_class.append([per_clip[..., members] @ passes[members] for members in in_fold > 0])
        #: `[fold, kind of count, class, *AXES]`
        self._counts = np.moveaxis(np.array(by_class), 0, 2)

    def _tag(self, column: int, actual: np.ndarray) -> np.ndarray:
        found, _ = self._scores.decode_class(
            column, self._ungated, [self._base.thresholds[self._labels[column]]]
        )
        tagged = np.bincount(found.clip, minlength=len(actual)) > 0
        return np.array([tagged * actual, tagged], np.float32)[:, None, None, None]

    def _detect(self, column: int) -> np.ndarray:
        """Before the hard gate: event hits and predictions, then PSDS1's hits and false positives.

        The shape is `[4, gap, window, threshold, clip]`.
        """
        label, clip_count = self._labels[column], len(self._durations)
        reference = self._reference[self._reference.label == column]
        shortest = np.array([window_frames(seconds, self._scores.grid) for seconds in WINDOWS])
        counts = np.zeros((4, len(GAPS), len(WINDOWS) * len(THRESHOLDS), clip_count), np.float32)
        for number, gap in enumerate(GAPS):
            settings = replace(self._ungated, gaps={label: gap}, windows={label: 0})
            found, lengths = self._scores.decode_class(column, settings, THRESHOLDS)
            # A window only drops the shorter events, so one decoding serves them all.
            window, row = np.nonzero(lengths >= shortest[:, None])
            found = replace(found[row], point=window * len(THRESHOLDS) + found.point[row])
            for kind, events in enumerate((found[matched(reference, found)], found)):
                counts[kind, number] = tally(
                    replace(events, label=events.point), (clip_count, counts.shape[2])
                ).T
            points = OperatingPoints(reference, found, self._durations)
            for kind, matrix in enumerate(points.count(SCENARIOS["psds1"].intersection)[:2], 2):
                counts[kind, number, : matrix.shape[0]] = matrix.toarray()
        return counts.reshape(4, len(GAPS), len(WINDOWS), len(THRESHOLDS), clip_count)

    def merit(self, folds: np.ndarray) -> np.ndarray:
        """F1 plus the area under the class's PSD-ROC, as `[class, *AXES]`. F1 alone would lower PSDS1."""
        counts = self._counts[folds].sum(axis=0)
        actual = self.actual[folds].sum(axis=0)[:, None, None, None]
        merit = f1(counts[0], counts[1], actual[..., None])
        if self._tags_only:
            return merit
        # As at PSDS's operating points, the clip threshold equals the threshold.
        hits, false_positives = counts[2:].diagonal(axis1=-2, axis2=-1)
        steps = roc_steps(false_positives / self._hours[folds].sum(), hits / np.maximum(actual, 1))
        return merit + roc_area(*steps)[..., None, None]

    def counts(self, cells: Cells, fold: int) -> np.ndarray:
        return self._counts[fold][np.array([[0], [1]]), np.arange(len(self._labels)), *cells]

    def settings(self, cells: Cells) -> DecodeSettings:
        """A class that the clips lack keeps the settings that it had."""
        changes: dict[str, Any] = {}
        for (name, values), chosen in zip(AXES.items(), cells, strict=True):
            is_tuned = self._base.gate == "hard" if name == "clip_thresholds" else not self._tags_only
            changes[name] = dict(getattr(self._base, name))
            for label, cell, occurs in zip(self._labels, chosen, self.actual.any(axis=0), strict=True):
                if is_tuned and occurs:
                    changes[name][label] = values[cell]
        return replace(self._base, **changes)
