"""Events and their totals as lines of text."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, TextIO

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.text import inert, printable
from glmt_lobes.core.types import Event

#: Each format, and how a recording's own file in it ends.
FILE_ENDINGS = {
    "tsv": ".tsv",
    "csv": ".csv",
    "jsonl": ".jsonl",
    "audacity": ".txt",
    "raven": ".Table.1.selections.txt",
}
#: These lie on one recording's time axis.
TRACK_FORMATS = ("audacity", "raven")

#: Endings that promise something which glmt does not write.
_OTHER_FORMATS = re.compile(
    r"\.(xls[xmb]?|ods|numbers|json|xml|html?|pdf|docx?|parquet|feather|arrow|np[yz]|mat|h5|hdf5|pkl|pickle|rds"
    r"|db|sqlite3?|textgrid|eaf|srt|vtt|ya?ml|png|jpe?g|svg|gz|zip)"
)

_RAVEN_HEADER = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)"),
    *("Low Freq (Hz)", "High Freq (Hz)", "Annotation", "Confidence"),
)
# A spreadsheet may split at a comma or semicolon whatever the file's separator is.
_FORMULA = r"[,;]\s*[=+\-@]"
_NEEDS_QUOTES = {
    "csv": re.compile(f'[",]|{_FORMULA}'),
    "tsv": re.compile(f'"|{_FORMULA}'),
    **dict.fromkeys(
        TRACK_FORMATS, re.compile(f'^".*"$|{_FORMULA}')
    ),  # Their programs show quotes as they are.
}
# DESED has such names. They can call nothing, and the official scorers match them to the letter.
_HARMLESS_NAME = re.compile(r"-[\w.-]*\.wav", re.ASCII)


def format_for(output: Path | None, asked: str | None) -> str:
    name, suffix = (output.name.lower(), output.suffix.lower()) if output else ("", "")
    if _OTHER_FORMATS.fullmatch(suffix) and (suffix, asked) != (".json", "jsonl"):
        raise GlmtError(
            f"cannot write {suffix} files: end the name in .csv for a spreadsheet, .jsonl or .tsv"
        )
    named = (kind for kind in ("csv", "jsonl") if suffix == FILE_ENDINGS[kind])
    return asked or next(named, "raven" if name.endswith(".selections.txt") else "tsv")


@dataclass
class Totals:
    """How many events each class has, and how long they last."""

    labels: Sequence[str]
    counts: dict[str, int] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)

    def add(self, events: Iterable[Event]) -> "Totals":
        for event in events:
            self.counts[event.label] = self.counts.get(event.label, 0) + 1
            self.seconds[event.label] = self.seconds.get(event.label, 0.0) + event.offset - event.onset
        return self

    def rows(self) -> list[tuple[str, int, float]]:
        return [
            (label, self.counts.get(label, 0), round(self.seconds.get(label, 0.0), 3))
            for label in self.labels
        ]


class TableWriter:
    """Writes one file. A live stream's lines are flushed at once, and others' after each recording."""

    def __init__(
        self,
        file: TextIO,
        kind: str,
        *,
        confidence: bool,
        summary: bool,
        top_frequency: float,
        is_live: bool = False,
        with_clock: bool = False,
        header: tuple[str, ...] | None = None,
    ) -> None:
        self._file, self._kind, self._top_frequency = file, kind, top_frequency
        self._is_live = is_live
        self._confidence = confidence or kind not in ("tsv", "audacity")
        self._header: tuple[str, ...] = ("filename", "onset", "offset", "event_label")
        self._header += ("confidence",) if self._confidence else ()
        self._header += ("date_time",) if with_clock else ()
        if summary:
            self._header = header or ("filename", "event_label", "count", "seconds")
        raven = (*_RAVEN_HEADER, *(("Begin Date", "Begin Clock Time") if with_clock else ()))
        if kind in ("tsv", "csv", "raven"):
            self._write(raven if kind == "raven" else self._header)

    def write_events(self, name: str, events: Iterable[Event], start: datetime | None = None) -> None:
        number = 0
        for number, event in enumerate(events, 1):
            times, confidence = (event.onset, event.offset), round(event.confidence or 0.0, 3)
            clock = [(start + timedelta(seconds=event.onset)).isoformat(" ", "milliseconds")] if start else []
            if self._kind == "audacity":
                self._write((*times, f"{event.label} {confidence:.3f}" if self._confidence else event.label))
            elif self._kind == "raven":
                box = (number, "Spectrogram 1", 1, *times, 0.0, self._top_frequency)
                self._write((*box, event.label, confidence, *(clock[0].split() if clock else ())))
            else:
                self._write((name, *times, event.label, *([confidence] if self._confidence else []), *clock))
        if not number and self._kind in ("tsv", "csv"):
            # As in DESED's files; it tells a silent recording from one that was left out.
            self._write((name, *[""] * (len(self._header) - 1)))
        self._file.flush()

    def write_totals(self, name: str, totals: Totals) -> None:
        self.write_rows((name, *row) for row in totals.rows())

    def write_rows(self, rows: Iterable[Sequence[Any]]) -> None:
        for row in rows:
            self._write(row)

    def _write(self, row: Sequence[Any]) -> None:
        if self._kind == "jsonl":
            line = json.dumps(dict(zip(self._header, row, strict=True)))
        else:
            line = ("," if self._kind == "csv" else "\t").join(map(self._cell, row))
        print(line, file=self._file, flush=self._is_live)

    def _cell(self, value: str | float) -> str:
        if not isinstance(value, str):
            is_in_thousandths = isinstance(value, float) and round(value, 3) == round(value, 7)
            return f"{value:.3f}" if is_in_thousandths else str(value)
        text = printable(value)
        if not (self._kind == "tsv" and _HARMLESS_NAME.fullmatch(text)):
            text = inert(text)
        if _NEEDS_QUOTES[self._kind].search(text):
            text = '"' + text.replace('"', '""') + '"'
        return text
