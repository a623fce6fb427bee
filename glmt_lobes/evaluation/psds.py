"""PSDS through psds_eval, which is given its counts by array code and mended where it fails."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from psds_eval.psds import PSDROC, PSDS, PSDSEval
from scipy.sparse import csr_array

from glmt_lobes.decoding.table import EventTable, ranges
from glmt_lobes.evaluation.counts import SEARCH_MARGIN, tally

CROSS_TRIGGER_SHARE = 0.3
MOST_FALSE_POSITIVES_PER_HOUR = 100


@dataclass(frozen=True)
class Scenario:
    intersection: float  #: Both dtc and gtc.
    alpha_ct: float
    alpha_st: float


SCENARIOS = {
    "psds1": Scenario(0.7, 0, 1),
    "psds2": Scenario(0.1, 0.5, 1),
    "psds_2020": Scenario(0.5, 0, 0),
    "psds_2020_cross_trigger": Scenario(0.5, 1, 0),
    "psds_2020_macro": Scenario(0.5, 0, 1),
}


def merge_overlaps(events: EventTable) -> EventTable:
    """Join events of one class that overlap, which psds_eval refuses. Those that only touch stay apart."""
    if not len(events):
        return events
    events = events[np.lexsort((events.offset, events.onset, events.label, events.clip, events.point))]
    new_group = np.diff([events.point, events.clip, events.label], prepend=-1).any(axis=0)
    reached = pd.Series(events.offset).groupby(np.cumsum(new_group)).cummax().to_numpy()
    starts = np.flatnonzero(new_group | (events.onset >= np.roll(reached, 1)))
    return replace(events[starts], offset=np.maximum.reduceat(events.offset, starts))


def roc_area(rates: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """The share of the plot under PSD-ROCs which step to `heights` at the rising `rates` an hour."""
    return (heights * np.diff(np.minimum(rates / MOST_FALSE_POSITIVES_PER_HOUR, 1), append=1)).sum(axis=-1)


def roc_steps(rates: np.ndarray, recall: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Operating points, along the last axis, by rising rate and each with the best recall up to there."""
    order = np.argsort(rates, axis=-1, kind="stable")
    return np.take_along_axis(rates, order, -1), np.maximum.accumulate(
        np.take_along_axis(recall, order, -1), -1
    )


class OperatingPoints:
    """A system's detections at several settings, free of same-class overlaps, set against the reference."""

    def __init__(self, reference: EventTable, detections: EventTable, durations: np.ndarray) -> None:
        reference = merge_overlaps(reference[reference.onset < reference.offset])
        labels, numbers = np.unique(reference.label, return_inverse=True)
        detections = detections[np.isin(detections.label, labels) & (detections.onset < detections.offset)]
        self._truth = replace(reference, label=numbers)
        self._found = replace(detections, label=np.searchsorted(labels, detections.label))
        self._durations = durations
        self._classes, self._points = max(len(labels), 1), detections.point.max(initial=0) + 1
        self._pairs = self._intersections()
        self._counts: dict[float, tuple[csr_array, ...]] = {}

    def psds(self, scenario: Scenario) -> PSDS:
        """psds_eval's result, with the score as `value` and the PSD-ROC as `plt`."""
        false_alarms, recall = self._rates(scenario, np.ones((1, len(self._durations))))
        scorer = _Scorer(recall[0], false_alarms[0])
        return scorer.psds(scenario.alpha_ct, scenario.alpha_st, MOST_FALSE_POSITIVES_PER_HOUR)

    def resampled(self, scenario: Scenario, weights: np.ndarray) -> np.ndarray:
        """The score for each row of `weights`, which says how often a resample has each clip."""
        rates, recall = roc_steps(*self._rates(scenario, weights))
        rates = rates.reshape(len(weights), -1)
        order = np.argsort(rates, axis=-1, kind="stable")
        present = np.maximum(self._present(weights).sum(axis=1, keepdims=True), 1)
        # Each class's curve is a sum of steps, so the moments over classes are running sums.
        mean, mean_square = (
            np.take_along_axis(np.diff(moment, prepend=0).reshape(rates.shape), order, -1).cumsum(-1)
            / present
            for moment in (recall, recall**2)
        )
        height = np.maximum(mean - scenario.alpha_st * np.sqrt(np.maximum(mean_square - mean**2, 0)), 0)
        return roc_area(np.take_along_axis(rates, order, -1), height)

    def _present(self, weights: np.ndarray) -> np.ndarray:
        return weights @ tally(self._truth, (len(self._durations), self._classes)) > 0

    def _rates(self, scenario: Scenario, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Effective false positives an hour and recall, as `[resample, class, point]`."""
        if scenario.intersection not in self._counts:
            self._counts[scenario.intersection] = self.count(scenario.intersection)
        hits, false_positives, cross_triggers = self._counts[scenario.intersection]
        truth, shape = self._truth, (len(self._durations), self._classes)
        by_class = (len(weights), self._classes, self._points)
        recall = (hits @ weights.T).T.reshape(by_class) / np.maximum(weights @ tally(truth, shape), 1)[
            ..., None
        ]
        per_second = (false_positives @ weights.T) / (weights @ self._durations)
        if scenario.alpha_ct:
            seconds = weights @ tally(truth, shape, truth.offset - truth.onset)
            # With one class there is no other to trigger on; psds_eval's mean of none is NaN.
            others = np.maximum((seconds > 0).sum(axis=1), 2) - 1
            shares = weights.T[:, None] / np.where(seconds > 0, seconds, np.inf).T
            per_second += scenario.alpha_ct * (cross_triggers @ shares.reshape(-1, len(weights))) / others
        return 3600 * per_second.T.reshape(by_class), recall

    def _intersections(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Detection, reference event and shared seconds, for every pair that meets, whatever the classes."""
        truth, found = self._truth, self._found
        span = max(truth.offset.max(initial=0), found.offset.max(initial=0)) + 1
        earliest = found.clip * span + found.onset - SEARCH_MARGIN
        latest = found.clip * span + found.offset + SEARCH_MARGIN
        pairs = []
        for label in range(self._classes):
            rows = np.flatnonzero(truth.label == label)
            first = np.searchsorted(truth.clip[rows] * span + truth.offset[rows], earliest)
            counts = np.searchsorted(truth.clip[rows] * span + truth.onset[rows], latest) - first
            pairs.append([np.repeat(np.arange(len(found)), counts), rows[ranges(first, counts)]])
        detection, event = np.concatenate(pairs, axis=1)
        shared = np.minimum(found.offset[detection], truth.offset[event])
        shared -= np.maximum(found.onset[detection], truth.onset[event])
        return detection[shared > 0], event[shared > 0], shared[shared > 0]

    def count(self, criterion: float) -> tuple[csr_array, ...]:
        """Hits, false positives and cross-triggers: a row for each class and point, a column for each clip.

        Cross-triggers have a column for each clip and class.
        """
        truth, found, clips = self._truth, self._found, len(self._durations)
        detection, event, shared = self._pairs
        precision = shared / (found.offset - found.onset)[detection]
        coverage = shared / (truth.offset - truth.onset)[event]
        same = found.label[detection] == truth.label[event]

        relevant = np.zeros(len(found), bool)
        relevant[_reaching(detection[same], precision[same], criterion)] = True
        covering = same & relevant[detection]
        keys = event[covering] * self._points + found.point[detection[covering]]
        hit, point = np.divmod(_reaching(keys, coverage[covering], criterion), self._points)
        false = np.flatnonzero(~relevant & (found.onset < self._durations[found.clip]))
        crossing = ~same & ~relevant[detection]
        keys = detection[crossing] * self._classes + truth.label[event[crossing]]
        trigger, other = np.divmod(_reaching(keys, precision[crossing], CROSS_TRIGGER_SHARE), self._classes)

        def matrix(rows: np.ndarray, columns: np.ndarray, width: int) -> csr_array:
            return csr_array((np.ones(len(rows)), (rows, columns)), (self._classes * self._points, width))

        row = found.label * self._points + found.point
        return (
            matrix(truth.label[hit] * self._points + point, truth.clip[hit], clips),
            matrix(row[false], found.clip[false], clips),
            matrix(row[trigger], found.clip[trigger] * self._classes + other, clips * self._classes),
        )


def _reaching(keys: np.ndarray, shares: np.ndarray, least: float) -> np.ndarray:
    """The keys whose shares add up to `least`. pandas adds them, so that ties round as in psds_eval."""
    sums = pd.Series(shares).groupby(keys, sort=False).sum()
    return sums.index.to_numpy()[sums.to_numpy() >= least]


class _Scorer(PSDSEval):
    """psds_eval from the rates onwards. Its `step_curve` fails on pandas 3, and its `_auc` on numpy 2.4."""

    def __init__(self, recall: np.ndarray, false_alarms: np.ndarray) -> None:
        super().__init__()
        self._recall, self._false_alarms = recall, false_alarms

    def psd_roc_curves(self, alpha_ct: float, linear_interp: bool = False) -> tuple[None, None, PSDROC]:
        """Only the curve that the score needs."""
        x = np.union1d(self._false_alarms, [0])
        y = np.array(
            [self.step_curve(x, *pair) for pair in zip(self._false_alarms, self._recall, strict=True)]
        )
        return None, None, PSDROC(yp=y, xp=x, mean=y.mean(axis=0), std=y.std(axis=0))

    @staticmethod
    def step_curve(x: np.ndarray, xp: np.ndarray, yp: np.ndarray) -> np.ndarray:
        rates, recall = roc_steps(xp, yp)
        return np.append(0, recall)[np.searchsorted(rates, x, side="right")]

    @staticmethod
    def _auc(x: np.ndarray, y: np.ndarray, max_x: float, decreasing_y: bool = False) -> float:
        return float(max_x * roc_area(x, y))
