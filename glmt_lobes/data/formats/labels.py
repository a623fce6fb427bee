"""The one reader of label files: DCASE tables, Audacity label tracks and Raven selection tables."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import Event
from glmt_lobes.data.formats.tables import Row, Table, read_table

LABEL_SUFFIXES = frozenset({".tsv", ".csv", ".txt"})
TAG_SEPARATOR = re.compile("[,;\uff0c\u3001]")

#: What programs write in the row of a clip with no event. Beside two times, each is a class like any other.
_BLANKS = frozenset({"", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-"})
_TRACK_ENDING = re.compile(r"(\.Table\.\d+)?\.selections$|(\.BirdNET)?\.selection\.table$", re.IGNORECASE)
_TIME_HEADING = re.compile("onset|offset|start|begin|from|t0", re.IGNORECASE)
_COULD_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class LabelTable:
    """What one label file says."""

    path: Path
    kind: Literal["strong", "weak", "names"]
    names: tuple[str, ...]  #: Every clip listed, in order.
    events: dict[str, tuple[Event, ...]]  #: Strong only: the rows as given, overlaps included.
    tags: dict[str, frozenset[str]]  #: Strong and weak.


def recording_of(path: Path) -> str:
    """The recording that a label file with no file names is about: `a` for `a.Table.1.selections.txt`."""
    return _TRACK_ENDING.sub("", path.stem)


def read_labels(path: Path | str) -> LabelTable:
    """Read events, tags or a list of clips. A fault raises `GlmtError` with the file and line."""
    table = read_table(Path(path))
    if "onset" in table.columns or "offset" in table.columns:
        events = _read_events(table)
        tags = {name: frozenset(event.label for event in found) for name, found in events.items()}
        return LabelTable(table.path, "strong", tuple(events), events, tags)
    if heading := next(filter(_TIME_HEADING.match, table.header), None):
        raise GlmtError(f"{path}: has a column {heading!r}; times go in onset and offset, in seconds")
    tags = _read_tags(table)
    if "label" in table.columns:
        return LabelTable(table.path, "weak", tuple(tags), {}, tags)
    return LabelTable(table.path, "names", tuple(tags), {}, {})


def read_durations(path: Path | str) -> dict[str, float]:
    """Each clip's length in seconds, from a table of `filename` and `duration`."""
    table = read_table(Path(path))
    if not table.header and table.columns.keys() == {"filename", "label"}:
        table.columns["duration"] = table.columns.pop("label")
    _require(table, "filename", "duration")
    _refuse_mixed_decimal_marks(table, "duration")
    durations: dict[str, float] = {}
    for row in table.rows:
        _refuse_extra_cells(table, row)
        name, seconds = _clip_name(table, row), table.seconds(row, "duration")
        if seconds <= 0:
            raise table.fault(row, f"the duration {seconds:g} is not above zero")
        if durations.setdefault(name, seconds) != seconds:
            raise table.fault(row, f"{name!r} is listed with two durations")
    return durations


def _read_events(table: Table) -> dict[str, tuple[Event, ...]]:
    _require(table, "onset", "offset", *(["label"] if table.rows else []))
    events: dict[str, list[Event]] = {} if "filename" in table.columns else {recording_of(table.path): []}
    selections = set()
    for row in table.rows:
        _refuse_extra_cells(table, row)
        name = _clip_name(table, row)
        found = events.setdefault(name, [])
        if all(table.cell(row, role).casefold() in _BLANKS for role in ("onset", "offset", "label")):
            continue
        event = _read_event(table, row)
        if selection := table.cell(row, "selection"):
            if (name, selection, event) in selections:
                continue
            selections.add((name, selection, event))
        found.append(event)
    _refuse_mixed_decimal_marks(table, "onset", "offset")
    if selections and len(events) > 1 and "file_offset" not in table.columns:
        raise GlmtError(f"{table.path}: a Raven table of several files needs the column 'File Offset (s)'")
    return {name: tuple(found) for name, found in events.items()}


def _read_event(table: Table, row: Row) -> Event:
    onset, offset = table.seconds(row, "onset"), table.seconds(row, "offset")
    if offset < onset:
        raise table.fault(row, f"the offset {offset} is before the onset {onset}")
    if not (label := table.cell(row, "label")):
        raise table.fault(row, "the event has no label")
    if "file_offset" in table.columns:
        in_file = table.seconds(row, "file_offset")
        onset, offset = in_file, round(in_file + offset - onset, 9)
    return Event(label, onset, offset)


def _read_tags(table: Table) -> dict[str, frozenset[str]]:
    column = table.columns.get("label")
    # Commas between tags are often typed without quotes, which gives each tag a cell.
    runs_on = column is not None and column == max(len(table.header) - 1, *table.columns.values())
    tags: dict[str, frozenset[str]] = {}
    for row in table.rows:
        if runs_on:
            row = Row(row.line, [*(row.cell(n) for n in range(column or 0)), ",".join(row.cells[column:])])
        _refuse_extra_cells(table, row)
        name = _clip_name(table, row)
        found = {tag.strip() for tag in TAG_SEPARATOR.split(table.cell(row, "label"))} - {""}
        tags[name] = tags.get(name, frozenset()) | found
    return tags


def _clip_name(table: Table, row: Row) -> str:
    if "filename" not in table.columns:
        return recording_of(table.path)
    if not (name := table.cell(row, "filename")):
        raise table.fault(row, "the row has no file name")
    return name


def _require(table: Table, *roles: str) -> None:
    for role in roles:
        if role not in table.columns:
            found = ", ".join(filter(None, table.header)) or "no header"
            wanted = "event_label" if role == "label" else role
            raise GlmtError(f"{table.path}: no {wanted} column (found {found})")


def _refuse_extra_cells(table: Table, row: Row) -> None:
    if table.header and len(row.cells) > len(table.header):
        problem = f"{len(row.cells)} cells under {len(table.header)} headings"
        raise table.fault(row, f"{problem}; put quotes around a value that holds the separator")


def _refuse_mixed_decimal_marks(table: Table, *roles: str) -> None:
    """Beside a decimal comma, 1.234 may be a spreadsheet's thousand, and the other way round."""
    times = [(row, table.cell(row, role)) for row in table.rows for role in roles]
    if all(any(mark in text for _, text in times) for mark in ".,"):
        for row, text in times:
            if _COULD_BE_THOUSANDS.fullmatch(text):
                raise table.fault(row, f"{text!r} is ambiguous, as the times use both points and commas")
