"""Every figure for one system on one test set: the object that `--json` prints and `results.json` holds."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glmt_lobes.core.types import DecodeSettings, Event
from glmt_lobes.decoding.decode import ScoreSet
from glmt_lobes.decoding.steps import steps_of
from glmt_lobes.decoding.table import EventTable
from glmt_lobes.evaluation.counts import BY_IOU, Counts, event_counts, f1, tag_counts, tag_matrix, tally
from glmt_lobes.evaluation.official import official_event_counts, official_segment_counts
from glmt_lobes.evaluation.psds import SCENARIOS, OperatingPoints, merge_overlaps
from glmt_lobes.evaluation.reference import Reference
from glmt_lobes.evaluation.tallies import TALLIES, tallies
from glmt_lobes.evaluation.threshold_free import (
    THRESHOLD_FREE,
    Curves,
    Stretches,
    stretches_by_class,
    threshold_free_psds,
)

Figures = dict[str, Any]
F1_METRICS = ("event_f1", "iou_f1", "segment_f1", "tagging_f1")
RATES = ("event_precision", "event_recall", "iou_precision", "iou_recall")


@dataclass(frozen=True)
class Output:
    """What a system says about each clip of a reference."""

    tags: Sequence[Set[str]]
    events: Sequence[Sequence[Event]] | None = None
    #: Detections at every operating point, free of overlaps, and numbered by the reference's classes.
    sweep: EventTable | None = None
    #: Gives the possible detections at all thresholds, for each of the reference's classes.
    stretches: Callable[[], Sequence[Stretches]] | None = None

    @classmethod
    def from_events(cls, events: Sequence[Sequence[Event]], sweep: EventTable | None = None) -> "Output":
        return cls([{event.label for event in found} for found in events], events, sweep)

    @classmethod
    def from_scores(cls, scores: ScoreSet, settings: DecodeSettings, reference: Reference) -> "Output":
        events = scores.decode(settings).to_events(scores.clip_count, scores.labels)
        if reference.events is None:
            return cls.from_events(events)
        sweep = scores.sweep(settings)
        numbers = {label: number for number, label in enumerate(reference.labels)}
        label = np.array([numbers.get(label, -1) for label in scores.labels])[sweep.label]

        def stretches() -> list[Stretches]:
            clips = list(steps_of(scores, reference.durations or (), settings))
            return stretches_by_class(Curves(scores.labels, clips), reference.labels)

        return replace(cls.from_events(events, replace(sweep, label=label)[label >= 0]), stretches=stretches)


def threshold_free_figures(reference: Reference, output: Output) -> dict[str, float]:
    """Empty without scores."""
    if reference.events is None or reference.durations is None or output.stretches is None:
        return {}
    truth = EventTable.from_events(reference.events, reference.labels)
    return threshold_free_psds(truth, reference.durations, output.stretches())


def operating_points(reference: Reference, output: Output) -> OperatingPoints | None:
    """None without the input that PSDS needs."""
    if reference.events is None or reference.durations is None or output.sweep is None:
        return None
    truth = EventTable.from_events(reference.events, reference.labels)
    return OperatingPoints(truth, output.sweep, np.array(reference.durations))


def tagging_counts(reference: Reference, output: Output) -> Counts:
    return tag_counts(*(tag_matrix(tags, reference.labels) for tags in (reference.tags, output.tags)))


def event_tables(reference: Reference, events: Sequence[Sequence[Event]]) -> tuple[EventTable, EventTable]:
    truth, found = (
        EventTable.from_events(side, reference.labels) for side in (reference.events or (), events)
    )
    return truth, found


def figures_of(counts: Mapping[str, Counts], reference: Reference, output: Output) -> dict[str, float]:
    """All but PSDS, from the counts of each kind."""
    figures = {f"{kind}_f1": float(found.macro_f1()) for kind, found in counts.items()}
    if "event" in counts:
        for kind in ("event", "iou"):
            figures[f"{kind}_precision"], figures[f"{kind}_recall"] = counts[
                kind
            ].macro_precision_and_recall()
        figures |= tallies(reference, output.events or ())
    return figures


def score(reference: Reference, output: Output) -> Figures:
    """Fractions and tallies, with None where there is no input for one."""
    counts = {"tagging": tagging_counts(reference, output)}
    if reference.events is not None and output.events is not None:
        counts["event"] = official_event_counts(
            reference.events, output.events, reference.labels, reference.collar
        )
        counts["segment"] = official_segment_counts(reference.events, output.events, reference.labels)
        counts["iou"] = event_counts(*event_tables(reference, output.events), reference.shape, BY_IOU)
    figures: Figures = dict.fromkeys([*F1_METRICS, *RATES, *TALLIES, *SCENARIOS, *THRESHOLD_FREE])
    figures |= figures_of(counts, reference, output) | threshold_free_figures(reference, output)
    if points := operating_points(reference, output):
        figures.update({name: points.psds(scenario).value for name, scenario in SCENARIOS.items()})
    truth = EventTable.from_events(reference.events or (), reference.labels)
    overlaps = (tally(truth, reference.shape) - tally(merge_overlaps(truth), reference.shape)).sum(axis=1)
    return {
        **figures,
        "main_metric": reference.matching.metric if "event" in counts else "tagging_f1",
        "collar": reference.collar,
        "clips": len(reference.names),
        "listed_clips": reference.listed,
        "coverage": reference.coverage,
        "classes": _by_class(reference.labels, counts),
        "extra_classes": _extra_classes(reference, output),
        "reference_overlaps": {"events": int(overlaps.sum()), "clips": int(np.count_nonzero(overlaps))},
    }


def _by_class(labels: Sequence[str], counts: dict[str, Counts]) -> dict[str, Figures]:
    classes: dict[str, Figures] = {label: dict.fromkeys(F1_METRICS) for label in labels}
    for kind, found in counts.items():
        totals = (part.sum(axis=0) for part in (found.hits, found.predicted, found.actual))
        for label, hits, predicted, actual in zip(labels, *totals, strict=True):
            classes[label][f"{kind}_f1"] = float(f1(hits, predicted, actual))
            classes[label][f"{kind}_counts"] = {
                "hits": int(hits),
                "false_positives": int(predicted - hits),
                "misses": int(actual - hits),
            }
    return classes


def _extra_classes(reference: Reference, output: Output) -> dict[str, int]:
    """For each predicted class that the reference lacks, the number of clips that have it."""
    clips = Counter(label for tags in output.tags for label in tags)
    return {label: clips[label] for label in sorted(clips.keys() - set(reference.labels))}
