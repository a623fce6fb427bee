"""Quick counts for each clip and class, equal to sed_eval's. Selection, tuning and the bootstrap use them."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from glmt_lobes.decoding.table import EventTable, ranges

COLLAR = 0.2
OFFSET_COLLAR_SHARE = 0.2
SEGMENT_SECONDS = 1.0
#: Searches by rounded keys look this much further, and the exact rule then decides.
SEARCH_MARGIN = 1e-3


@dataclass(frozen=True)
class Matching:
    """When a detection is a hit: by DCASE's collars, or if their intersection is half their union or more."""

    metric: str = "event_f1"  #: Or "iou_f1", or "tagging_f1" for tags in the form of events.
    collar: float = COLLAR

    def reach(self, guess: EventTable) -> np.ndarray:
        """How far from a detection's onset that of a match can be."""
        return guess.offset - guess.onset if self.metric == "iou_f1" else np.full(len(guess), self.collar)

    def holds(self, truth: EventTable, guess: EventTable) -> np.ndarray:
        early, late = np.abs(truth.onset - guess.onset), np.abs(truth.offset - guess.offset)
        if self.metric == "iou_f1":
            shared = np.minimum(truth.offset, guess.offset) - np.maximum(truth.onset, guess.onset)
            return (shared > 0) & (shared + 1e-9 >= early + late)
        offset_collar = np.maximum(self.collar, OFFSET_COLLAR_SHARE * (truth.offset - truth.onset))
        return (early <= self.collar) & (late <= offset_collar)


BY_COLLAR, BY_IOU = Matching(), Matching("iou_f1")


@dataclass(frozen=True, eq=False)
class Counts:
    """Arrays that end in `[clip, class]`."""

    hits: np.ndarray
    predicted: np.ndarray
    actual: np.ndarray

    def macro_f1(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Over the classes that occur. Each row of `weights` says how often a resample has each clip."""
        weights = np.ones(len(self.actual)) if weights is None else weights
        actual = weights @ self.actual
        scores = f1(weights @ self.hits, weights @ self.predicted, actual)
        return scores.sum(axis=-1) / np.maximum((actual > 0).sum(axis=-1), 1)

    def macro_precision_and_recall(self) -> tuple[float, float]:
        """Over the classes that occur. One that is never predicted has a precision of 0."""
        hits, predicted, actual = (part.sum(axis=0) for part in (self.hits, self.predicted, self.actual))
        precision, recall = (hits / np.maximum([predicted, actual], 1))[:, actual > 0].sum(axis=1)
        return float(precision / max(np.count_nonzero(actual), 1)), float(
            recall / max(np.count_nonzero(actual), 1)
        )


def f1(hits: np.ndarray, predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """0 where nothing is found, never NaN."""
    return 2 * hits / np.maximum(predicted + actual, 1)


def tally(events: EventTable, shape: tuple[int, int], amounts: np.ndarray | None = None) -> np.ndarray:
    """The number of events, or the sum of their `amounts`, as `[clip, class]`."""
    return np.bincount(events.clip * shape[1] + events.label, amounts, shape[0] * shape[1]).reshape(shape)


def matched(reference: EventTable, predicted: EventTable, matching: Matching = BY_COLLAR) -> np.ndarray:
    """Which predictions are hits in a largest one-to-one matching, made afresh at each operating point."""
    return hit_partners(reference, predicted, matching) >= 0


def hit_partners(reference: EventTable, predicted: EventTable, matching: Matching) -> np.ndarray:
    """For each prediction of the first operating point, its row in the reference, or -1."""
    if not len(reference) or not len(predicted):
        return np.full(len(predicted), -1)
    classes = max(reference.label.max(), predicted.label.max()) + 1
    reach, onsets = matching.reach(predicted) + SEARCH_MARGIN, np.append(reference.onset, predicted.onset)
    span = np.ptp(onsets) + reach.max() + 1
    keys, wanted = ((t.clip * classes + t.label) * span + t.onset for t in (reference, predicted))
    order = np.argsort(keys)
    first, stop = np.searchsorted(keys[order], [wanted - reach, wanted + reach])
    rows, columns = np.repeat(np.arange(len(predicted)), stop - first), order[ranges(first, stop - first)]
    guess = predicted[rows]
    close = matching.holds(reference[columns], guess)
    graph = csr_array(
        (np.ones(close.sum(), bool), (rows[close], (guess.point * len(reference) + columns)[close])),
        shape=(len(predicted), (predicted.point.max() + 1) * len(reference)),
    )
    return maximum_bipartite_matching(graph, perm_type="column")


def event_counts(
    reference: EventTable, predicted: EventTable, shape: tuple[int, int], matching: Matching = BY_COLLAR
) -> Counts:
    hits = predicted[matched(reference, predicted, matching)]
    return Counts(tally(hits, shape), tally(predicted, shape), tally(reference, shape))


def segment_counts(reference: EventTable, predicted: EventTable, shape: tuple[int, int]) -> Counts:
    cells = shape[0] * shape[1]

    def active(events: EventTable) -> np.ndarray:
        first = np.floor(events.onset / SEGMENT_SECONDS).astype(int)
        lengths = np.ceil(events.offset / SEGMENT_SECONDS).astype(int) - first
        return np.unique(
            ranges(first, lengths) * cells + np.repeat(events.clip * shape[1] + events.label, lengths)
        )

    truth, guess = active(reference), active(predicted)
    both = np.intersect1d(truth, guess, assume_unique=True)
    return Counts(
        *(np.bincount(keys % cells, minlength=cells).reshape(shape) for keys in (both, guess, truth))
    )


def tag_matrix(tags: Iterable[Set[str] | None], labels: Sequence[str]) -> np.ndarray:
    return np.array([[label in (present or ()) for label in labels] for present in tags], bool)


def tag_counts(actual: np.ndarray, predicted: np.ndarray) -> Counts:
    """From two boolean `[clip, class]` arrays."""
    return Counts((actual & predicted).astype(int), predicted.astype(int), actual.astype(int))
