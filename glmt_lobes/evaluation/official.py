"""Each class's event and segment counts, from sed_eval with the settings of DCASE Task 4."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from glmt_lobes.core.types import Event
from glmt_lobes.evaluation.counts import COLLAR, OFFSET_COLLAR_SHARE, SEARCH_MARGIN, SEGMENT_SECONDS, Counts

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", message=".*pkg_resources")
    from sed_eval.sound_event import EventBasedMetrics, SegmentBasedMetrics

Clips = Sequence[Sequence[Event]]
#: sed_eval compares every pair of events, so a long list goes in by pieces of about this size.
_PIECE_EVENTS = 16


def official_event_counts(
    reference: Clips, predicted: Clips, labels: Sequence[str], collar: float = COLLAR
) -> Counts:
    scorers = {
        label: EventBasedMetrics([name], t_collar=collar, percentage_of_length=OFFSET_COLLAR_SHARE)
        for label, name in _plain_names(labels).items()
    }
    for sides in zip(reference, predicted, strict=True):
        by_class = defaultdict(list)
        for side, events in enumerate(sides):
            for event in events:
                if event.label in scorers:
                    by_class[event.label].append((event, side))
        for label, entries in by_class.items():
            names = {label: scorers[label].event_label_list[0]}
            for piece in _pieces(entries, collar):
                scorers[label].evaluate(*(_rows(events, names) for events in piece))
    return _counts([counts for scorer in scorers.values() for counts in scorer.class_wise.values()])


def official_segment_counts(reference: Clips, predicted: Clips, labels: Sequence[str]) -> Counts:
    names = _plain_names(labels)
    scorer = SegmentBasedMetrics(list(names.values()), time_resolution=SEGMENT_SECONDS)
    for sides in zip(reference, predicted, strict=True):
        scorer.evaluate(*(_rows(events, names) for events in sides))
    return _counts(list(scorer.class_wise.values()))


def _plain_names(labels: Sequence[str]) -> dict[str, str]:
    """sed_eval takes a class called "None" for no class."""
    return {label: f"class{number}" for number, label in enumerate(labels)}


def _rows(events: Sequence[Event], names: Mapping[str, str]) -> list[dict[str, object]]:
    return [
        {"event_label": names[event.label], "onset": event.onset, "offset": event.offset}
        for event in events
        if event.label in names
    ]


def _pieces(entries: list[tuple[Event, int]], collar: float) -> Iterator[tuple[list[Event], list[Event]]]:
    """Reference and predicted events, cut only where onsets are too far apart to match."""
    piece: tuple[list[Event], list[Event]] = ([], [])
    previous = 0.0
    for event, side in sorted(entries, key=lambda entry: entry[0].onset):
        if sum(map(len, piece)) >= _PIECE_EVENTS and event.onset - previous > collar + SEARCH_MARGIN:
            yield piece
            piece = ([], [])
        piece[side].append(event)
        previous = event.onset
    yield piece


def _counts(class_wise: Sequence[Mapping[str, float]]) -> Counts:
    """sed_eval's macro average leaves out a class that is never predicted, so only its counts are used."""
    return Counts(*(np.array([[counts[key] for counts in class_wise]]) for key in ("Ntp", "Nsys", "Nref")))
