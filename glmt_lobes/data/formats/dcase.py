"""Tables with a row for each event or for each clip's tags, as DCASE's are, and tables of durations."""

import re
from collections.abc import Mapping

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.formats import raven
from glmt_lobes.data.formats.columns import BLANKS, choose_columns
from glmt_lobes.data.formats.common import LabelFile, LabelTable, number
from glmt_lobes.data.formats.tables import Row, Table

TAG_SEPARATOR = re.compile("[,;\uff0c\u3001]")
#: The `filename` of a summary's last rows, which add up its recordings.
ALL_RECORDINGS = "(all)"
_TIME_HEADING = re.compile("onset|offset|start|begin|from|t0", re.IGNORECASE)
_QUOTED = r"""\s*(?:"[^"]*"|'[^']*')\s*"""
#: A list as Python, NumPy, R or JSON prints it.
_LIST = re.compile(rf"(?:c?\(|[\[{{])((?:{_QUOTED},?)*)[)\]}}]|set\(\)")
_BARE_LIST = re.compile(r"[\[{]([^][{}]*)[]}]")
_NESTED = re.compile(r"""\{\s*["']\w*["']\s*:|^\s*[\[{(]\s*[\[{(]""")


def read_rows(file: LabelFile, table: Table) -> LabelTable:
    rows = _Rows(file, table, choose_columns(file, table))
    if "onset" in rows.columns or "offset" in rows.columns:
        return rows.events()
    if heading := next(filter(_TIME_HEADING.match, table.header), None):
        raise GlmtError(f"{file.path}: has a column {heading!r}; times go in onset and offset, in seconds")
    tags = rows.tags()
    if "label" in rows.columns:
        return LabelTable(file.path, "weak", tuple(tags), {}, tags)
    return LabelTable(file.path, "names", tuple(tags), {}, {})


def read_duration_rows(file: LabelFile, table: Table) -> dict[str, float]:
    columns = {role: found[0] for role, found in table.roles.items()}
    if not table.header and columns.keys() == {"filename", "label"}:
        columns["duration"] = columns.pop("label")
    rows, durations = _Rows(file, table, columns), dict[str, float]()
    rows.require("filename", "duration")
    for row in table.rows:
        name, seconds = rows.name(row), rows.seconds(row, "duration")
        if seconds <= 0:
            raise file.fault(row.line, f"the duration {seconds:g} is not above zero")
        if durations.setdefault(name, seconds) != seconds:
            raise file.fault(row.line, f"{name!r} is listed with two durations")
    return durations


class _Rows:
    def __init__(self, file: LabelFile, table: Table, columns: Mapping[str, int]) -> None:
        self.file, self.table, self.columns = file, table, columns
        self._folder = None
        if "folder" in columns and "filename" in columns:
            names = table.column(columns["filename"])
            if len(set(zip(table.column(columns["folder"]), names, strict=True))) > len(set(names)):
                self._folder = columns["folder"]

    def require(self, *roles: str) -> None:
        for role in roles:
            if role not in self.columns:
                found = ", ".join(filter(None, self.table.header)) or "no header"
                raise GlmtError(f"{self.file.path}: no {role} column (found {found})")

    def cell(self, row: Row, role: str) -> str:
        return row.cell(self.columns.get(role))

    def seconds(self, row: Row, role: str) -> float:
        return self.file.seconds(row.line, role, self.cell(row, role))

    def name(self, row: Row) -> str:
        if (header := self.table.header) and len(row.cells) > len(header):
            problem = f"{len(row.cells)} cells under {len(header)} headings"
            raise self.file.fault(row.line, f"{problem}; put quotes around a value that holds the separator")
        if "filename" not in self.columns:
            return self.file.recording
        if not (name := self.cell(row, "filename")):
            raise self.file.fault(row.line, "the row has no file name")
        folder = row.cell(self._folder)
        return self.file.text(row.line, "filename", f"{folder}/{name}" if folder else name)

    def labels(self, row: Row, text: str) -> list[str] | None:
        """The items of a cell that is a printed list; None for any other."""
        if not text.startswith(("[", "{", "(", "c(", "set(")):
            return None
        if _NESTED.search(text):
            problem = f"the label {text[:60]!r} is JSON or a nested list, and no class: give each event a row"
            raise self.file.fault(row.line, f"{problem} with filename, onset, offset and event_label")
        match = _LIST.fullmatch(text)
        return match and [item.strip()[1:-1].strip() for item in re.findall(_QUOTED, match[1] or "")]

    def events(self) -> LabelTable:
        file, columns = self.file, self.columns
        end = "duration" if "offset" not in columns and "duration" in columns else "offset"
        self.require("onset", end)
        if "filename" not in columns:
            file.events[file.recording] = []
        rows, in_file = iter(self.table.rows), self.table.find("File Offset")
        if self.table.find("Selection") is not None:
            raven.check_files(file, self.table, columns)
            rows = raven.selections(self.table, columns)
        for row in rows:
            name, label = self.name(row), self.cell(row, "label")
            labels = self.labels(row, label)
            file.events.setdefault(name, [])
            has_no_times = {self.cell(row, role).casefold() for role in ("onset", end)} <= BLANKS
            if has_no_times and (labels == [] or label.casefold() in BLANKS):
                continue
            onset, offset = self.seconds(row, "onset"), self.seconds(row, end)
            offset = round(onset + offset, 9) if end == "duration" else offset
            if in_file is not None and offset >= onset:
                onset, offset = raven.in_own_file(
                    file, row, onset, offset, row.cell(in_file), "filename" in columns
                )
            for each in [label] if labels is None else labels or [""]:
                file.add(row.line, name, onset, offset, each, number(self.cell(row, "lowest_hz")))
        return file.table()

    def tags(self) -> dict[str, frozenset[str]]:
        column, count = self.columns.get("label"), self.table.find("count")
        # Commas between tags are often typed without quotes, which gives each tag a cell.
        runs_on = column is not None and column == max(len(self.table.header) - 1, *self.columns.values())
        tags: dict[str, frozenset[str]] = {}
        for row in self.table.rows:
            if runs_on:
                row = Row(
                    row.line, [*(row.cell(n) for n in range(column or 0)), ",".join(row.cells[column:])]
                )
            name, text = self.name(row), self.file.text(row.line, "label", self.cell(row, "label"))
            if count is not None and name == ALL_RECORDINGS:
                continue
            found = self.labels(row, text)
            if found is None:
                bare = _BARE_LIST.fullmatch(text)
                found = [tag.strip() for tag in TAG_SEPARATOR.split(bare[1] if bare else text)]
            tags[name] = tags.get(name, frozenset()).union(found if row.cell(count) != "0" else ()) - {""}
        return tags
