"""Delimited text as people save it, turned into rows whose columns have known roles."""

import csv
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.names import split_suffix

MAX_BYTES = 256 * 2**20
_SEPARATORS = "\t;,"
_HEADER_LINES = 50  # The header is among this many first lines.

#: Each role's column names, best first, in lower case and without spaces, punctuation or "(s)".
_HEADINGS = {
    "filename": "filename filenames file audiofile audiofilename beginfile beginpath filepath audiopath path"
    " fname segmentid recording clip audio wav",
    "onset": "onset eventonset onsettime begintime starttime start begin",
    "offset": "offset eventoffset offsettime endtime stoptime end stop",
    "label": "eventlabel eventlabels label labels class classes classname tags tag annotation"
    " commonname species speciescode event events category sound calltype",
    "duration": "duration length",
    # Raven's: a selection has a row in each view, and times count from the first of several files.
    "selection": "selection",
    "file_offset": "fileoffset",
}
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_DECIMAL = re.compile(r"\d+[.,]\d+")
_MISWRITTEN_TIME = re.compile(r"\d+:[\d:.,]+|[\d.,]+ ?m?s")  # To be refused, not taken for a tag.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
#: An apostrophe that keeps a spreadsheet from taking the cell for a formula.
_TEXT_MARK = re.compile(r"^'(?=[=+\-@])")


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: list[str]  #: Stripped, and with no empty ones at the end.

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]  #: Empty where the file has none.
    columns: dict[str, int]  #: Role to position.
    rows: list[Row]

    def cell(self, row: Row, role: str) -> str:
        text = row.cell(self.columns.get(role))
        if _CONTROL.search(text):
            raise self.fault(row, f"the {role} {text[:40]!r} holds a tab, line break or control code")
        return text

    def seconds(self, row: Row, role: str) -> float:
        text = self.cell(row, role)
        if not _NUMBER.fullmatch(text) or not math.isfinite(value := float(text.replace(",", "."))):
            raise self.fault(row, f"the {role} {text!r} is not a number of seconds")
        return value

    def fault(self, row: Row, problem: str) -> GlmtError:
        return GlmtError(f"{self.path}, line {row.line}: {problem}")


def read_table(path: Path) -> Table:
    text = _read_text(path)
    found = _find_header(text)
    if found is None:
        return _without_header(path, text)
    header_line, separator = found
    header, *rows = _split_rows(path, text, separator, header_line)
    rows = [row for row in rows if row.cells != header.cells]  # Joined files repeat their header.
    names = header.cells
    if rows and max(len(row.cells) for row in rows) == len(names) + 1 and _has_index(rows):
        names = ["", *names]  # R gives its index column no cell in the header.
    table = Table(path, names, _roles(names), rows)
    keys = [_heading_key(name) for name in names]
    for column in table.columns.values():
        if keys.count(keys[column]) > 1:
            raise table.fault(header, f"two columns are called {names[column]!r}")
    return table


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise GlmtError(f"{path} is over {MAX_BYTES >> 20} MB, the limit for a label file")
        return unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise GlmtError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise GlmtError(f"{path} is not UTF-8 text: save it as CSV or TSV in UTF-8") from None


def _split_rows(path: Path, text: str, separator: str, first_line: int = 1) -> Iterator[Row]:
    lines = (line.strip(" \n") + "\n" for line in text.split("\n")[first_line - 1 :])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = first_line
    try:
        for raw in reader:
            cells = [_TEXT_MARK.sub("", cell.replace("\ufeff", "").strip()) for cell in raw]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(line, cells)
            line = first_line + reader.line_num
    except csv.Error as error:
        raise GlmtError(f"{path}, line {line}: a quotation mark is out of place ({error})") from None


def _heading_key(heading: str) -> str:
    words = re.findall(r"[^\W_]+", heading.casefold())
    return "".join(word for word in words if word not in ("s", "sec", "seconds"))


def _roles(headings: Sequence[str]) -> dict[str, int]:
    keys = [_heading_key(heading) for heading in headings]
    found = {role: [key for key in names.split() if key in keys] for role, names in _HEADINGS.items()}
    return {role: keys.index(names[0]) for role, names in found.items() if names}


def _find_header(text: str) -> tuple[int, str] | None:
    """The line and separator that name the most columns."""
    best, most = None, 0
    for number, line in enumerate(text.split("\n", _HEADER_LINES)[:_HEADER_LINES], 1):
        for separator in _SEPARATORS:
            cells = [cell.strip('" ') for cell in line.split(separator)]
            roles = _roles(cells)
            is_data = any(_NUMBER.fullmatch(cell) or split_suffix(cell)[1] for cell in cells)
            names_rows = "filename" in roles or {"onset", "offset"} <= roles.keys()
            if names_rows and not is_data and len(roles) > most:
                best, most = (number, separator), len(roles)
    return best


def _has_index(rows: Sequence[Row]) -> bool:
    return any(all(row.cells[0] == str(count) for count, row in enumerate(rows, first)) for first in (0, 1))


def _without_header(path: Path, text: str) -> Table:
    """Tell the columns by what they hold: audio names, two neighbouring times, and labels."""
    lines = [line for line in text.split("\n") if line.strip()]
    separator = "\t" if "\t" in text else ";" if 2 * sum(";" in line for line in lines) > len(lines) else ","
    # In an Audacity track, a line that starts with a backslash holds the frequencies of the label above.
    rows = [row for row in _split_rows(path, text, separator) if row.cells[0] != "\\"]
    rows = _without_titles(rows)
    if not rows:
        return Table(path, [], {"filename": 0, "onset": 1, "offset": 2, "label": 3}, [])

    width = max(len(row.cells) for row in rows)
    numbers, audio_names = [0] * width, [0] * width
    for row in rows:
        for column, cell in enumerate(row.cells):
            numbers[column] += bool(_NUMBER.fullmatch(cell) or _MISWRITTEN_TIME.fullmatch(cell))
            audio_names[column] += bool(split_suffix(cell)[1])
    lacks_labels = width == 2 and all(map(_DECIMAL.fullmatch, rows[0].cells))
    if lacks_labels or (width == 3 and numbers[1] and not any(audio_names)):  # An Audacity track.
        return Table(path, [], {"onset": 0, "offset": 1, "label": 2}, rows)

    indexed = width != 4 and _has_index(rows)
    name = audio_names.index(max(audio_names)) if any(audio_names) else int(indexed and width == 5)
    others = [column for column in range(width) if column != name and not (indexed and column == 0)]
    if len(others) < 2 or not any(numbers[column] for column in others):
        return Table(path, [], {"filename": name} | ({"label": others[0]} if others else {}), rows)
    if len(others) != 3:
        raise GlmtError(
            f"{path}: cannot tell the columns apart; add a header: filename, onset, offset, event_label"
        )
    first, middle, last = others
    onset, offset, label = (middle, last, first) if numbers[last] and not numbers[first] else others
    return Table(path, [], {"filename": name, "onset": onset, "offset": offset, "label": label}, rows)


def _without_titles(rows: list[Row]) -> list[Row]:
    """Drop the text above the first row with an audio name or, in an Audacity track, with a time."""
    for count, row in enumerate(rows):
        has_name = any(split_suffix(cell)[1] for cell in row.cells)
        if has_name or any(map(_NUMBER.fullmatch, row.cells)):
            # Where names have no suffix, a lone name above is a clip with no event.
            return rows[count:] if has_name or len(row.cells) == 3 else rows
    return rows
