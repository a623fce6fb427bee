"""Any system's files, lined up with a reference. Whatever is mended or left out is said in a note."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import Event
from glmt_lobes.data.checks import class_twins
from glmt_lobes.data.formats.common import UNNAMED, LabelOptions, LabelTable
from glmt_lobes.data.formats.labels import LABEL_SUFFIXES, read_durations, read_labels
from glmt_lobes.data.label_files import read_listing
from glmt_lobes.data.names import AUDIO_SUFFIXES, audio_finder, find_files, match_names
from glmt_lobes.decoding.steps import Steps
from glmt_lobes.decoding.table import EventTable
from glmt_lobes.evaluation.metrics import Output
from glmt_lobes.evaluation.psds import merge_overlaps
from glmt_lobes.evaluation.reference import Reference
from glmt_lobes.evaluation.score_tables import ScoreTables, holds_scores, read_score_tables, sweep_of
from glmt_lobes.evaluation.threshold_free import Curves, stretches_by_class

#: sed_eval walks through every second, so times in samples or since 1970 would keep it busy for days.
MOST_HOURS = 1000


def read_scorable(path: Path, options: LabelOptions, audio_names: Collection[str] = ()) -> LabelTable:
    """A file of events or tags, or a folder of them. Subfolders count in names if the audio has them too."""
    if path.is_dir():
        names = audio_names or [
            file.relative_to(path).as_posix() for file in find_files(path, AUDIO_SUFFIXES)
        ]
        # With no audio to go by, every subfolder is part of the names.
        listing = read_listing("eval", path, names, options, with_subfolders=not audio_names)
        if not listing.entries:
            raise GlmtError(f"{path} has no file of labels")
        table = listing.as_table(path)
    else:
        table = read_labels(path, options, audio_finder(audio_names))
    if table.kind == "names":
        raise GlmtError(f"{path} has neither events nor tags: it needs an event_label column")
    ends = (max((event.offset for event in events), default=0) for events in table.events.values())
    if sum(ends) > MOST_HOURS * 3600:
        raise GlmtError(f"{path} spans more than {MOST_HOURS:,} hours: are its times in seconds?")
    return table


def read_reference(path: Path, options: LabelOptions, audio_names: Collection[str] = ()) -> LabelTable:
    table = read_scorable(path, options, audio_names)
    if twins := class_twins(
        {label: repr(label) for label in sorted(frozenset().union(*table.tags.values()))}
    ):
        raise GlmtError(f"{path}: {twins[0]}")
    return table


def with_silent(table: LabelTable, names: Iterable[str]) -> LabelTable:
    """With more recordings, which have no events."""
    tags = table.tags | dict.fromkeys(names, frozenset[str]())
    events = {name: table.events.get(name, ()) for name in tags} if table.kind == "strong" else {}
    return replace(table, names=tuple(tags), tags=tags, events=events)


def make_reference(table: LabelTable, durations: dict[str, float] | None = None) -> Reference:
    """With `durations`, only the clips that have one: the others' audio is missing."""
    names = tuple(name for name in table.names if durations is None or name in durations)
    reference = Reference(
        names=names,
        tags=tuple(table.tags[name] for name in names),
        events=tuple(table.events[name] for name in names) if table.kind == "strong" else None,
        durations=None if durations is None else tuple(durations[name] for name in names),
        listed=len(table.names),
    )
    if not reference.labels:
        raise GlmtError(f"{table.path} has no event or tag to find in the clips that can be scored")
    return reference


def _spellings(used: Collection[str], labels: Collection[str], notes: list[str]) -> dict[str, str]:
    """Read `running water` as `Running_water`, if just one of `labels` is spelled like it.

    Where each side has one class, and one side did not name it, they are the same.
    """

    def plain(label: str) -> str:
        return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", label)).casefold()

    spelling = {label: label for label in used}
    for label in sorted(set(used) - set(labels)):
        is_only_class = len(used) == len(labels) == 1 and UNNAMED in (label, *labels)
        if len(alike := [known for known in labels if is_only_class or plain(known) == plain(label)]) == 1:
            spelling[label] = alike[0]
            notes.append(f"The class {label!r} is read as {alike[0]!r}.")
    return spelling


def respelled(table: LabelTable, labels: Collection[str], notes: list[str]) -> LabelTable:
    spelling = _spellings(frozenset().union(*table.tags.values()), labels, notes)
    if all(old == new for old, new in spelling.items()):
        return table
    return replace(
        table,
        tags={name: frozenset(spelling[tag] for tag in tags) for name, tags in table.tags.items()},
        events={
            name: tuple(replace(event, label=spelling[event.label]) for event in events)
            for name, events in table.events.items()
        },
    )


class Submission:
    """A system's predictions and, for PSDS, a file for each operating point or a folder of its scores.

    Scores alone stand for the predictions too, at a threshold of 0.5.
    """

    def __init__(
        self, predictions: Path, operating_points: Path | None = None, options: LabelOptions | None = None
    ) -> None:
        scored = next((path for path in (operating_points, predictions) if path and holds_scores(path)), None)
        self.scores = scored and read_score_tables(scored)
        if self.scores and holds_scores(predictions):
            self.predictions = self.scores.events()
        else:
            self.predictions = read_scorable(predictions, replace(options or LabelOptions(), insist=False))
        self.points = (
            _read_points(operating_points) if operating_points and operating_points != scored else []
        )

    def clips_among(self, names: Sequence[str]) -> set[str]:
        """Those of `names` for which something is predicted."""
        named = [
            *map(_predicted, (self.predictions, *self.points)),
            *([list(self.scores.clips)] if self.scores else []),
        ]
        return {match for own in named for match in match_names(own, names).values()}

    def output(self, reference: Reference, most_unlisted: float, remedy: str, notes: list[str]) -> Output:
        """Up to `most_unlisted` clips that the reference lacks are left out; more are refused."""

        def lined_up(table: LabelTable) -> tuple[list[set[str]], list[list[Event]]]:
            table = respelled(table, reference.labels, notes)
            matches = match_names(_predicted(table), reference.names)
            if unlisted := [name for name in _predicted(table) if name not in matches]:
                what = f"predictions for {len(unlisted):,} clip(s) that the reference lacks"
                if len(unlisted) > most_unlisted or not matches:
                    advice = remedy if matches else "none of its names is in the reference"
                    raise GlmtError(f"{table.path} has {what}, such as {unlisted[0]!r}: {advice}")
                left_out.update(unlisted)
            tags: dict[str, set[str]] = {name: set() for name in reference.names}
            events: dict[str, list[Event]] = {name: [] for name in reference.names}
            for name, match in matches.items():
                tags[match] |= table.tags[name]
                events[match] += table.events.get(name, ())
            return list(tags.values()), list(events.values())

        left_out: set[str] = set()
        tags, events = lined_up(self.predictions)
        points = [lined_up(table)[1] for table in self.points]
        if left_out:
            notes.append(
                f"Predictions for {len(left_out):,} clip(s) outside the reference, "
                f"such as {min(left_out)!r}, are left out."
            )
        _note_oddities(reference, events, points, notes)
        sweep = _sweep(reference, points, notes) if points else None
        output = Output(tags, events if self.predictions.kind == "strong" else None, sweep)
        if not self.scores:
            return output
        if self.predictions.path == self.scores.folder:
            notes.append("The events are the stretches of its scores above 0.5.")
        stretches = stretches_by_class(_lined_up_scores(self.scores, reference, notes), reference.labels)
        return replace(output, sweep=sweep or sweep_of(stretches), stretches=lambda: stretches)


def _lined_up_scores(scores: ScoreTables, reference: Reference, notes: list[str]) -> Curves:
    """A clip with no table has no detections."""
    spelling = _spellings(scores.labels, reference.labels, notes)
    tables = {match: scores.clips[name] for name, match in match_names(scores.clips, reference.names).items()}
    if lacking := [name for name in reference.names if name not in tables]:
        notes.append(
            f"{len(lacking):,} clip(s), such as {lacking[0]!r}, have no scores, and so no detections."
        )
    nothing = Steps(np.zeros(1), np.zeros((0, len(scores.labels)), np.float32))
    return Curves(
        [spelling[label] for label in scores.labels], [tables.get(name, nothing) for name in reference.names]
    )


def _predicted(table: LabelTable) -> list[str]:
    return [name for name in table.names if table.tags[name]]


def _read_points(folder: Path) -> list[LabelTable]:
    if not folder.is_dir():
        raise GlmtError(f"{folder} is not a folder of prediction files")
    paths = find_files(folder, LABEL_SUFFIXES)
    if not paths:
        raise GlmtError(f"{folder} has no .tsv, .csv or .txt file of predictions")
    # PSDS takes the best of all points, so two systems' files together would outscore either.
    if len(parents := sorted({path.parent for path in paths})) > 1:
        raise GlmtError(f"both {parents[0]} and {parents[1]} hold predictions: name one system's folder")
    tables = [read_scorable(path, LabelOptions()) for path in paths]
    for table in tables:
        if table.kind != "strong":
            raise GlmtError(f"{table.path} is no operating point: it has no onset and offset")
    return tables


def _sweep(reference: Reference, points: list[list[list[Event]]], notes: list[str]) -> EventTable:
    given = EventTable.join(
        EventTable.from_events(events, reference.labels, point) for point, events in enumerate(points)
    )
    merged = merge_overlaps(given)
    if len(merged) < len(given):
        count = len(given) - len(merged)
        notes.append(f"{count:,} same-class overlap(s) in the operating points are merged.")
    return merged


def _note_oddities(
    reference: Reference, events: list[list[Event]], points: Iterable[list[list[Event]]], notes: list[str]
) -> None:
    predicted = {event.label for found in events for event in found}
    swept = {event.label for point in points for found in point for event in found}
    if extra := sorted(swept - predicted - set(reference.labels)):
        notes.append(f"The operating points have classes that the reference lacks: {', '.join(extra)}.")
    ends = zip(events, reference.durations or (), strict=False)
    if late := sum(event.onset >= duration for found, duration in ends for event in found):
        notes.append(f"{late:,} detection(s) start after their clip's end. F1 counts them; PSDS does not.")


def read_task(
    reference: Path, submission: Submission, durations: Path | None, options: LabelOptions, notes: list[str]
) -> Reference:
    """The reference for a submission, less the clips that have no duration and so no audio."""
    table, listed = (
        read_reference(reference, options),
        read_durations(durations) if durations else submission.scores.durations if submission.scores else {},
    )
    if options.missing_labels == "no_events":
        known = listed or submission.predictions.names
        matched = match_names(known, table.names)
        table = with_silent(table, (name for name in known if name not in matched))
    if not (durations or listed):
        return make_reference(table)
    seconds = {name: listed[match] for name, match in match_names(table.names, listed).items()}
    if missing := [name for name in table.names if name not in seconds]:
        if heard := submission.clips_among(table.names).intersection(missing):
            raise GlmtError(
                f"{durations or (submission.scores and submission.scores.folder)} has no duration for"
                f" {min(heard)!r}, which has predictions"
            )
        notes.append(
            f"{len(missing):,} clip(s), such as {missing[0]!r}, have no duration and no prediction. "
            "Their audio is taken as missing, and they are not scored."
        )
    return make_reference(table, seconds)
