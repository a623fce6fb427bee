"""Delimited text as people save it, turned into a header and rows."""

import csv
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.formats.common import NUMBER, TIME, LabelFile, NotLabels, tidy, unquoted
from glmt_lobes.data.formats.headings import header_separator, heading_key, roles_of
from glmt_lobes.data.names import split_suffix

_HEADER_LINES = 50  # The header is among this many first lines.
_DECIMAL = re.compile(r"\d+[.,]\d+")


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: list[str]  #: Stripped, and with no empty ones at the end.

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


@dataclass(frozen=True)
class Table:
    header: list[str]  #: Empty where the file has none.
    rows: list[Row]
    roles: dict[str, list[int]]  #: Each role's candidate columns, best first.

    def column(self, number: int) -> list[str]:
        return [row.cell(number) for row in self.rows]

    def find(self, heading: str) -> int | None:
        keys = [heading_key(name) for name in self.header]
        return keys.index(heading_key(heading)) if heading_key(heading) in keys else None

    @property
    def is_raven(self) -> bool:
        return self.find("Selection") is not None and self.find("Begin Time") is not None


def parse_table(file: LabelFile, text: str) -> Table:
    if text.lstrip().startswith('{"'):
        return _json_lines(file, text)
    named = [name for name in (file.options.label_column, file.options.file_column) if name]
    lines = text.split("\n", _HEADER_LINES)[:_HEADER_LINES]
    found = [header_separator(line, named) for line in lines]
    first = max(range(len(found)), key=lambda number: found[number][0])
    if not found[first][0]:
        return _without_header(file, text)
    separator = found[first][1]
    # Raven quotes nothing, so a label of its can begin with a quotation mark.
    is_plain = separator == "\t" and lines[first].lstrip().startswith("Selection\t")
    header, *rows = _split_rows(file, text, separator, first + 1, is_plain)
    rows = [row for row in rows if row.cells != header.cells]  # Joined files repeat their header.
    names = header.cells
    if (
        rows
        and max(len(row.cells) for row in rows) == len(names) + 1
        and has_index([row.cells[0] for row in rows])
    ):
        names = ["", *names]  # R gives its index column no cell in the header.
    keys, roles = [heading_key(name) for name in names], roles_of(names)
    for column, *_ in roles.values():
        if keys.count(keys[column]) > 1:
            raise file.fault(header.line, f"two columns are called {names[column]!r}")
    return Table(names, rows, roles)


def _json_lines(file: LabelFile, text: str) -> Table:
    """One object on each line, as `glmt detect` writes them."""
    objects = {}
    for line, content in enumerate(text.split("\n"), 1):
        if content.strip():
            try:
                objects[line] = dict(json.loads(content))
            except (ValueError, TypeError, RecursionError):
                raise NotLabels(f"{file.path}, line {line}: this is not one whole JSON object") from None
    header = list(dict.fromkeys(key for entry in objects.values() for key in entry))
    rows = [
        Row(line, ["" if entry.get(key) is None else str(entry[key]) for key in header])
        for line, entry in objects.items()
    ]
    return Table(header, rows, roles_of(header))


def _split_rows(
    file: LabelFile, text: str, separator: str, first_line: int = 1, is_plain: bool = False
) -> Iterator[Row]:
    lines = (line.strip(" \n") + "\n" for line in text.split("\n")[first_line - 1 :])
    quote = None if is_plain else '"'
    reader = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True, strict=True)
    line = first_line
    try:
        for raw in reader:
            cells = list(map(unquoted if is_plain else tidy, raw))
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(line, cells)
            line = first_line + reader.line_num
    except csv.Error as error:
        raise file.fault(line, f"a quotation mark is out of place ({error})") from None


def has_index(cells: Sequence[str]) -> bool:
    return any(all(cell == str(count) for count, cell in enumerate(cells, first)) for first in (0, 1))


def _without_header(file: LabelFile, text: str) -> Table:
    """Tell the columns by what they hold: audio names, two neighbouring times, and labels."""

    def table(**columns: int) -> Table:
        return Table([], rows, {role: [column] for role, column in columns.items()})

    lines = [line for line in text.split("\n") if line.strip()]
    separator = "\t" if "\t" in text else ";" if 2 * sum(";" in line for line in lines) > len(lines) else ","
    # A track that a spreadsheet saved still has its lines of frequencies.
    rows = _without_titles([row for row in _split_rows(file, text, separator) if row.cells[0] != "\\"])
    if not rows:
        return table(filename=0, onset=1, offset=2, label=3)

    width = max(len(row.cells) for row in rows)
    numbers, audio_names = [0] * width, [0] * width
    for row in rows:
        for column, cell in enumerate(row.cells):
            numbers[column] += bool(TIME.fullmatch(cell))
            audio_names[column] += bool(split_suffix(cell)[1])
    lacks_labels = width == 2 and all(map(_DECIMAL.fullmatch, rows[0].cells))
    if lacks_labels or (width == 3 and numbers[0] and numbers[1] and not any(audio_names)):
        return table(onset=0, offset=1, label=2)

    indexed = width != 4 and has_index([row.cells[0] for row in rows])
    name = audio_names.index(max(audio_names)) if any(audio_names) else int(indexed and width == 5)
    others = [column for column in range(width) if column != name and not (indexed and column == 0)]
    if len(others) < 2 or not any(numbers[column] for column in others):
        return table(filename=name, **({"label": others[0]} if others else {}))
    if len(others) == 2 and any(audio_names) and all(numbers[column] for column in others):
        return table(filename=name, onset=others[0], offset=others[1])
    if len(others) != 3:
        raise (GlmtError if any(audio_names) else NotLabels)(
            f"{file.path}: cannot tell the columns apart; add a header: filename, onset, offset, event_label"
        )
    first, middle, last = others
    onset, offset, label = (middle, last, first) if numbers[last] and not numbers[first] else others
    return table(filename=name, onset=onset, offset=offset, label=label)


def _without_titles(rows: list[Row]) -> list[Row]:
    """Drop the text above the first row with an audio name or, in a track, with a time."""
    for count, row in enumerate(rows):
        has_name = any(split_suffix(cell)[1] for cell in row.cells)
        if has_name or any(map(NUMBER.fullmatch, row.cells)):
            # Where names have no suffix, a lone name above is a clip with no event.
            return rows[count:] if has_name or len(row.cells) == 3 else rows
    return rows
