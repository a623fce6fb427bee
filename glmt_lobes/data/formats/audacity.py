"""Audacity's label tracks: a start, an end and a label on each line, with no header and no quoting."""

import re
from dataclasses import replace

from glmt_lobes.data.formats.common import NUMBER, TIME, LabelFile, LabelTable, number, unquoted
from glmt_lobes.data.formats.headings import is_header
from glmt_lobes.data.names import split_suffix

#: As `glmt detect --confidence` adds it.
_CONFIDENCE = re.compile(r" (0\.\d{3}|1\.000)$")
_Rows = list[tuple[int, list[str]]]


def track_rows(text: str) -> _Rows | None:
    """The numbered lines, in cells and without titles, or None if this is no track."""
    rows: _Rows = []
    for line, content in enumerate(text.split("\n"), 1):
        cells = [
            unquoted(cell) for cell in (content.split("\t") if "\t" in content else content.split(None, 2))
        ]
        while cells and not cells[-1]:
            cells.pop()
        if rows or (len(cells) > 1 and all(map(TIME.fullmatch, cells[:2]))):
            rows += [(line, cells)] if cells else []
        elif (
            is_header(content)
            or any(split_suffix(cell)[1] for cell in re.split("[\t;,]", content))
            or ("\t" in content and any(map(TIME.fullmatch, cells)))
        ):
            return None
    labels = [cells for _, cells in rows if cells[0] != "\\"]
    width = max(map(len, labels), default=0)
    if width == 2:  # Two whole numbers could be a clip's name and its tag, unless they can be a span.
        are_spans = all(
            len(cells) == 2 and (number(cells[0]) or 0) < (number(cells[1]) or 0) for cells in labels
        )
        is_track = any(not cell.isdigit() for cell in labels[0]) or (
            are_spans and not labels[0][0][1:].startswith("0")
        )
    elif width == 4:  # Other programs add a confidence. Or these are numbered clips, their times and labels.
        has_scores = all(len(cells) == 4 and NUMBER.fullmatch(cells[3]) for cells in labels)
        is_track = has_scores and not all(NUMBER.fullmatch(cells[2]) for cells in labels)
    else:
        is_track = width == 3
    return rows if is_track else None


def read_track(file: LabelFile, rows: _Rows) -> LabelTable:
    events = file.events.setdefault(file.recording, [])
    is_kept = False
    for line, (first, second, label, *_) in ((line, [*cells, "", ""]) for line, cells in rows):
        if first != "\\":
            count = len(events)
            times = file.seconds(line, "onset", first), file.seconds(line, "offset", second)
            file.add(line, file.recording, *times, _CONFIDENCE.sub("", label))
            is_kept = len(events) > count
        elif is_kept:  # The frequencies of the label above.
            events[-1] = replace(events[-1], lowest_hz=number(second))
    return file.table()
