"""The threshold-independent PSDS (Ebbers et al., 2022), which DCASE reports since 2023.

A falling threshold makes each possible detection appear at its lowest score, and join a larger one at
its higher neighbour's. So each is judged once, and the counts at every threshold are running sums.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glmt_lobes.decoding.steps import Steps
from glmt_lobes.decoding.table import EventTable, ranges
from glmt_lobes.evaluation.psds import (
    CROSS_TRIGGER_SHARE,
    MOST_FALSE_POSITIVES_PER_HOUR,
    SCENARIOS,
    merge_overlaps,
    roc_area,
    roc_steps,
)

#: Each metric, and the scenario whose settings it has.
THRESHOLD_FREE = {"psds1_ti": "psds1", "psds2_ti": "psds2"}
_DECIMALS = 6


class Curves(NamedTuple):
    """A system's scores for each clip of a reference."""

    labels: Sequence[str]
    clips: Sequence[Steps]


class Stretches(NamedTuple):
    """One class's possible detections. Each is there for thresholds from `joins` up to, and without,
    `appears`.
    """

    clip: np.ndarray
    onset: np.ndarray
    offset: np.ndarray
    appears: np.ndarray
    joins: np.ndarray


def stretches_by_class(curves: Curves, labels: Sequence[str]) -> list[Stretches]:
    # A step below all scores stands between the clips.
    wall = np.full((1, len(curves.labels)), -np.inf, np.float32)
    levels = np.concatenate([wall, *(part for steps in curves.clips for part in (steps.levels, wall))])
    starts = np.concatenate([[0], *(steps.times for steps in curves.clips)])
    clips = np.repeat(np.arange(-1, len(curves.clips)), [1, *(len(steps.times) for steps in curves.clips)])
    found = []
    for label in labels:
        curve = levels[:, curves.labels.index(label)] if label in curves.labels else wall[0, :1]
        changes = np.flatnonzero(np.append(True, curve[1:] != curve[:-1]))
        heights = curve[changes]
        real = np.flatnonzero(heights > -np.inf)
        before, after = (_nearest_lower(heights, real, side) for side in (-1, 1))
        # Equal scores in one stretch all find that stretch.
        own = np.unique(before * len(heights) + after, return_index=True)[1]
        real, before, after = real[own], before[own], after[own]
        times = starts[changes[before + 1]], starts[changes[after]]
        found.append(
            Stretches(
                clips[changes[real]], *times, heights[real], np.maximum(heights[before], heights[after])
            )
        )
    return found


def _nearest_lower(heights: np.ndarray, real: np.ndarray, side: int) -> np.ndarray:
    pointers, active = np.arange(len(heights)) + side, real
    while len(active := active[heights[pointers[active]] >= heights[active]]):
        pointers[active] = pointers[pointers[active]]
    return pointers[real]


def threshold_free_psds(
    truth: EventTable, durations: Sequence[float], classes: Sequence[Stretches]
) -> dict[str, float]:
    truth = merge_overlaps(truth[truth.onset < truth.offset])
    span = max(*durations, truth.offset.max(initial=0), *(each.offset.max(initial=0) for each in classes)) + 1
    spans = np.stack([truth.onset, truth.offset]) + span * truth.clip
    by_class = {label: spans[:, truth.label == label] for label in np.unique(truth.label).tolist()}
    rocs: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {metric: [] for metric in THRESHOLD_FREE}
    for label, own in by_class.items():
        found = classes[label]
        guesses, lengths = (
            np.stack([found.onset, found.offset]) + span * found.clip,
            found.offset - found.onset,
        )
        thresholds, places = np.unique(-np.stack([found.appears, found.joins]), return_inverse=True)
        places = places.reshape(2, -1)
        rows, events, shared = _overlaps(guesses, own)
        for metric, name in THRESHOLD_FREE.items():
            scenario = SCENARIOS[name]
            is_relevant = _reaches(np.bincount(rows, shared, len(lengths)), scenario.intersection * lengths)
            costs, false = ~is_relevant / sum(durations), np.flatnonzero(~is_relevant)
            for other in (spans for key, spans in by_class.items() if key != label and scenario.alpha_ct):
                met, _, seconds = _overlaps(guesses[:, false], other)
                triggers = false[
                    _reaches(np.bincount(met, seconds, len(false)), CROSS_TRIGGER_SHARE * lengths[false])
                ]
                costs[triggers] += scenario.alpha_ct / (len(by_class) - 1) / np.diff(other, axis=0).sum()
            rates = 3600 * np.cumsum(np.bincount(places.ravel(), np.append(costs, -costs), len(thresholds)))
            kept = is_relevant[rows]
            needed = scenario.intersection * (own[1] - own[0])
            hits = _hits(events[kept], places[:, rows[kept]], shared[kept], needed, len(thresholds))
            rocs[metric].append(
                roc_steps(np.append(0, rates.round(9).clip(0)), np.append(0, hits / own.shape[1]))
            )
    return {metric: _area(rocs[metric], SCENARIOS[name].alpha_st) for metric, name in THRESHOLD_FREE.items()}


def _overlaps(guesses: np.ndarray, events: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair that meets, and its shared seconds. `events` are in order, and apart."""
    first = np.searchsorted(events[1], guesses[0], side="right")
    counts = np.maximum(np.searchsorted(events[0], guesses[1]) - first, 0)
    rows, met = np.repeat(np.arange(len(first)), counts), ranges(first, counts)
    return (
        rows,
        met,
        np.minimum(guesses[1, rows], events[1, met]) - np.maximum(guesses[0, rows], events[0, met]),
    )


def _reaches(seconds: np.ndarray, needed: np.ndarray) -> np.ndarray:
    return seconds.round(_DECIMALS) >= needed.round(_DECIMALS)


def _hits(
    events: np.ndarray, places: np.ndarray, shared: np.ndarray, needed: np.ndarray, count: int
) -> np.ndarray:
    """At each threshold, how many events are covered enough. Each pair adds its seconds, and later takes
    them.
    """
    keys, merged = np.unique((events * count + places).ravel(), return_inverse=True)
    is_hit = _reaches(
        np.cumsum(np.bincount(merged, np.append(shared, -shared), len(keys))), needed[keys // max(count, 1)]
    )
    return np.cumsum(np.bincount(keys % max(count, 1), np.diff(is_hit, prepend=0), count))


def _area(rocs: Sequence[tuple[np.ndarray, np.ndarray]], alpha_st: float) -> float:
    if not rocs:
        return 0.0
    # Only where some class's recall rises does the curve change.
    rates = np.unique(np.concatenate([own[np.diff(recall, prepend=-1) > 0] for own, recall in rocs]))
    rates = rates[rates <= MOST_FALSE_POSITIVES_PER_HOUR]
    recalls = np.array([recall[np.searchsorted(own, rates, side="right") - 1] for own, recall in rocs])
    return float(roc_area(rates, np.maximum(recalls.mean(axis=0) - alpha_st * recalls.std(axis=0), 0)))
