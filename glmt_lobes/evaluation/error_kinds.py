"""What went wrong with each event of a recording, in words that say what to label or change."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from glmt_lobes.core.types import Event
from glmt_lobes.decoding.table import EventTable, ranges
from glmt_lobes.evaluation.counts import Matching, hit_partners

HIT, FALSE_ALARM, MISS, MERGE, SPLIT, CONFUSION, EDGES = KINDS = (
    *("hit", "false alarm", "miss", "merge", "split", "confusion", "wrong edges"),
)
#: Of the shorter event. Neighbours that only touch overlap by less.
_LEAST_OVERLAP = 0.25


class Verdict(NamedTuple):
    kind: str
    event: Event  #: The true one for a miss or a split, and otherwise the detected one.
    true_label: str | None = None  #: Of a confusion.


def verdicts(truth: Sequence[Event], found: Sequence[Event], matching: Matching) -> list[Verdict]:
    """Each event of either side is in one verdict at least."""
    labels = sorted({event.label for event in (*truth, *found)})
    actual, predicted = (EventTable.from_events([events], labels) for events in (truth, found))
    partners = hit_partners(actual, predicted, matching)
    truths_of, detections_of, others_of = defaultdict(list), defaultdict(list), defaultdict(list)
    for true, guess in _overlapping(actual, predicted):
        if truth[true].label == found[guess].label:
            truths_of[guess].append(true)
            detections_of[true].append(guess)
        else:
            others_of[guess].append(true)

    missed = set(range(len(truth))) - set(partners.tolist())
    results, split = [], set[int]()
    for guess, event in enumerate(found):
        own = truths_of[guess]
        if len(own) > 1 and (
            partners[guess] < 0 or any(t in missed and len(detections_of[t]) == 1 for t in own)
        ):
            results.append(Verdict(MERGE, event))
        elif partners[guess] >= 0:
            results.append(Verdict(HIT, event))
        elif own and len(detections_of[own[0]]) > 1:
            split.add(own[0])
        elif own:
            results.append(Verdict(EDGES, event))
        # Another class's event that was found too is no likely cause.
        elif confused := [true for true in others_of[guess] if true in missed and not detections_of[true]]:
            results.append(Verdict(CONFUSION, event, truth[confused[0]].label))
        else:
            results.append(Verdict(FALSE_ALARM, event))
    results += (Verdict(SPLIT, truth[true]) for true in split)
    explained = {
        true for guess, own in truths_of.items() for true in own if partners[guess] < 0 or len(own) > 1
    }
    results += (Verdict(MISS, truth[true]) for true in missed - explained - split)
    return sorted(results, key=lambda verdict: (verdict.event.onset, verdict.event.label, verdict.kind))


def _overlapping(truth: EventTable, found: EventTable) -> Iterator[tuple[int, int]]:
    for label in np.unique(truth.label):  # Class by class, so that one long event does not meet every other.
        rows = np.flatnonzero(truth.label == label)
        rows = rows[np.argsort(truth.onset[rows])]
        first = np.searchsorted(np.maximum.accumulate(truth.offset[rows]), found.onset)
        counts = np.maximum(np.searchsorted(truth.onset[rows], found.offset, side="right") - first, 0)
        trues, guesses = rows[ranges(first, counts)], np.repeat(np.arange(len(found)), counts)
        one, other = truth[trues], found[guesses]
        shared = np.minimum(one.offset, other.offset) - np.maximum(one.onset, other.onset)
        is_enough = shared >= _LEAST_OVERLAP * np.minimum(one.offset - one.onset, other.offset - other.onset)
        yield from zip(trues[is_enough].tolist(), guesses[is_enough].tolist(), strict=True)
