"""Raven's selection tables, where a selection has a row in each view and times can span several files."""

from collections.abc import Iterator, Mapping

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.formats.common import LabelFile
from glmt_lobes.data.formats.tables import Row, Table

_ROUNDING_SECONDS = 0.01


def selections(table: Table, columns: Mapping[str, int]) -> Iterator[Row]:
    """One row for each selection."""
    number, seen = table.find("Selection"), set()
    for row in table.rows:
        key = tuple(row.cell(columns.get(role)) for role in ("filename", "onset", "offset", "label"))
        if not row.cell(number) or (row.cell(number), key) not in seen:
            seen.add((row.cell(number), key))
            yield row


def check_files(file: LabelFile, table: Table, columns: Mapping[str, int]) -> None:
    is_several = "filename" in columns and len(set(table.column(columns["filename"]))) > 1
    if is_several and table.find("File Offset") is None:
        raise GlmtError(f"{file.path}: a Raven table of several files needs the column 'File Offset (s)'")


def in_own_file(
    file: LabelFile, row: Row, onset: float, offset: float, in_file: str, is_named: bool
) -> tuple[float, float]:
    """Raven's times count from the first file of a sequence, and `File Offset` from the selection's own."""
    start = file.seconds(row.line, "file offset", in_file)
    if not is_named and abs(start - onset) > _ROUNDING_SECONDS:
        raise file.fault(
            row.line,
            "the table spans several files: in Raven, add the measurement 'Begin File' and save it again",
        )
    return start, round(start + offset - onset, 9)
