"""Checks on a corpus's classes and event times."""

import re
import statistics
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from glmt_lobes.core.types import Clip
from glmt_lobes.data.findings import Findings
from glmt_lobes.data.formats.common import UNNAMED
from glmt_lobes.data.formats.dcase import TAG_SEPARATOR
from glmt_lobes.data.label_files import Entry
from glmt_lobes.data.layout import TEST_SUBSETS, TRAINING_SUBSETS
from glmt_lobes.data.subset import Subset

MAX_CLASSES = 2000
_ROUNDING_SECONDS = 0.001
#: Events that end this many times later than their audio are in another unit, not merely late.
_WRONG_UNIT_RATIO = 200


def classes_of(clips: Iterable[Clip | Entry]) -> set[str]:
    return {label for clip in clips for label in clip.tags or ()}


def check_class_names(subsets: Mapping[str, Subset], findings: Findings) -> None:
    """Stop where one class may go by two names, since its score would then mean nothing."""
    places = defaultdict(list)
    for name, subset in subsets.items():
        for label in sorted(classes_of(subset.listed)):
            places[label].append(name)
    if len(places) > MAX_CLASSES:
        findings.stop(f"the labels have {len(places):,} classes, and the limit is {MAX_CLASSES:,}")
        return
    for label, where in places.items():
        parts = [part.strip() for part in TAG_SEPARATOR.split(label)]
        if len(parts) > 1 and any(part in places for part in parts):
            findings.stop(
                f"{label!r} (in {', '.join(where)}) could be one class or several:"
                " give each event a row, and keep commas out of class names"
            )
    for twins in class_twins(
        {label: f"{label!r} (in {', '.join(where)})" for label, where in places.items()}
    ):
        findings.stop(twins)
    unnamed = [name for name, subset in subsets.items() if classes_of(subset.listed) == {UNNAMED}]
    if len(places) > 1 and unnamed and places[UNNAMED] == unnamed:
        findings.stop(f"{unnamed[0]}: its events have no labels, where other subsets' have: label them")


def class_twins(described: Mapping[str, str]) -> list[str]:
    """A message for each class that goes by several names. `described` has the words for each name."""
    spellings = defaultdict(list)
    for label, words in described.items():
        spellings[re.sub(r"[\s_\u200b]|\.$", "", unicodedata.normalize("NFKC", label).casefold())].append(
            words
        )
    return [
        f"the classes {' and '.join(alike)} differ only in case, spaces or a full stop: use one"
        for alike in spellings.values()
        if len(alike) > 1
    ]


def check_class_coverage(subsets: Mapping[str, Subset], findings: Findings) -> None:
    # With no audio yet, the labels alone still tell which classes a subset lacks.
    classes = {name: classes_of(subset.recordings or subset.listed) for name, subset in subsets.items()}
    every = set().union(*classes.values())
    trained = set().union(*(classes.get(name, ()) for name in TRAINING_SUBSETS))
    for name, present in classes.items():
        if name != "unlabelled" and subsets[name].listed:
            findings.note(name, "class", "absent", sorted(every - present))
        if name in TEST_SUBSETS and trained and subsets[name].recordings:
            if not present & trained:
                findings.stop(
                    f"{name}: none of the training classes occurs in it, so a score would mean nothing"
                )
            findings.note(name, "class", "in no training clip, which will score 0", sorted(present - trained))


def check_event_times(name: str, recordings: Sequence[Clip], findings: Findings) -> None:
    events = [(clip, event) for clip in recordings for event in clip.events or ()]
    ratios = [event.offset / clip.duration for clip, event in events]
    if ratios and statistics.median(ratios) > _WRONG_UNIT_RATIO:
        findings.stop(f"{name}: most events end far beyond their audio; times must be in seconds")
    outside, points = [], []
    for clip, event in events:
        described = f"{clip.name} ({event.label} {event.onset:g}-{event.offset:g} s of {clip.duration:g} s)"
        if event.offset > clip.duration + _ROUNDING_SECONDS:
            outside.append(described)
        elif event.onset == event.offset:
            points.append(described)
    treatment = "scored as given" if name in TEST_SUBSETS else "clipped to it"
    findings.note(name, "event", f"outside the audio in part or whole, and {treatment}", outside)
    findings.note(name, "event", "of no length", points)
