"""Figures for people who count events or answer alarms. They take in every class, in the reference or not."""

from collections.abc import Sequence

import numpy as np

from glmt_lobes.core.types import Event
from glmt_lobes.decoding.table import EventTable
from glmt_lobes.evaluation.counts import tally
from glmt_lobes.evaluation.psds import merge_overlaps
from glmt_lobes.evaluation.reference import Reference

TALLIES = ("count_error", "false_alarms_per_hour", "false_alarms_per_empty_hour")


def is_false_alarm(truth: EventTable, found: EventTable) -> np.ndarray:
    """Which detections touch no true event of their class. One that is merely too short or long is none."""
    if not len(truth) or not len(found):
        return np.ones(len(found), bool)
    truth, classes = merge_overlaps(truth), max(truth.label.max(), found.label.max()) + 1
    span = max(truth.offset.max(), found.offset.max()) - min(truth.onset.min(), found.onset.min()) + 1
    true_base, base = ((events.clip * classes + events.label) * span for events in (truth, found))
    ended = np.searchsorted(true_base + truth.offset, base + found.onset)
    return ended == np.searchsorted(true_base + truth.onset, base + found.offset, side="right")


def tallies(reference: Reference, detected: Sequence[Sequence[Event]]) -> dict[str, float]:
    """Those of `TALLIES` for which there is input."""
    labels = sorted({*reference.labels, *(event.label for events in detected for event in events)})
    truth, found = (EventTable.from_events(side, labels) for side in (reference.events or (), detected))
    actual, predicted = (tally(events, (len(detected), len(labels))) for events in (truth, found))
    figures = {"count_error": float(np.abs(predicted - actual).sum(axis=1).mean())}
    if reference.durations is not None:
        hours, is_empty = np.array(reference.durations) / 3600, ~actual.any(axis=1)
        figures["false_alarms_per_hour"] = float(is_false_alarm(truth, found).sum() / hours.sum())
        if is_empty.any():
            figures["false_alarms_per_empty_hour"] = float(predicted[is_empty].sum() / hours[is_empty].sum())
    return figures
