"""What the readers of label files share."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import Event

MAX_BYTES = 256 * 2**20
#: The one class of a file in which no event has a label.
UNNAMED = "Event"
NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
#: A time, or something to refuse as one and not take for a tag.
TIME = re.compile(rf"{NUMBER.pattern}|\d+:[\d:.,]+|[\d.,]+ ?m?s")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_COULD_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
#: An apostrophe that keeps a spreadsheet from taking the cell for a formula.
_TEXT_MARK = re.compile(r"^'(?=[=+\-@])")
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


class NotLabels(GlmtError):
    """Nothing in a file looks like labels. It may be a recorder's log."""


@dataclass(frozen=True)
class LabelOptions:
    """The user's answers where label files leave a doubt."""

    label_column: str | None = None  #: Or a TextGrid's tier.
    file_column: str | None = None  #: "none" says that the table is about one recording.
    skip_unnamed_events: bool = False
    missing_labels: str | None = None  #: What a recording with no labels is.
    #: A file must have the columns that are named. Predictions that are read beside a reference need not.
    insist: bool = True

    @classmethod
    def from_settings(cls, settings: Any) -> Self:
        columns = (settings[key] for key in ("label_column", "file_column"))
        label, file = (None if column is None else str(column) for column in columns)
        return cls(label, file, bool(settings["skip_unnamed_events"]), settings["missing_labels"])


@dataclass(frozen=True)
class LabelTable:
    """What one label file says."""

    path: Path
    kind: Literal["strong", "weak", "names"]
    names: tuple[str, ...]  #: Every clip listed, in order.
    events: dict[str, tuple[Event, ...]]  #: Strong only: the rows as given, overlaps included.
    tags: dict[str, frozenset[str]]  #: Strong and weak.
    is_unnamed: bool = False  #: It has events, and none has a label.

    @classmethod
    def of_events(cls, path: Path, events: Mapping[str, Iterable[Event]], is_unnamed: bool = False) -> Self:
        found = {name: tuple(each) for name, each in events.items()}
        tags = {name: frozenset(event.label for event in each) for name, each in found.items()}
        return cls(path, "strong", tuple(found), found, tags, is_unnamed)


@dataclass
class LabelFile:
    """A file that is being read, with the events that its reader has found so far."""

    path: Path
    recording: str  #: What a file with no file names in it is about.
    has_audio: bool  #: Whether that recording is known to exist.
    options: LabelOptions
    events: dict[str, list[Event]] = field(default_factory=dict)
    _first_unnamed: int | None = None
    _marks: set[str] = field(default_factory=set)
    _maybe_thousands: tuple[int, str] | None = None

    def fault(self, line: int, problem: str) -> GlmtError:
        return GlmtError(f"{self.path}, line {line}: {problem}")

    def text(self, line: int, role: str, text: str) -> str:
        if _CONTROL.search(text):
            raise self.fault(line, f"the {role} {text[:40]!r} holds a tab, line break or control code")
        return text

    def seconds(self, line: int, role: str, text: str) -> float:
        if (value := number(text)) is None:
            raise self.fault(line, f"the {role} {text[:40]!r} is not a number of seconds")
        # Beside a decimal comma, 1.234 may be a spreadsheet's thousand, and the other way round.
        self._marks.add("," if "," in text else "." if "." in text else "")
        if not self._maybe_thousands and _COULD_BE_THOUSANDS.fullmatch(text):
            self._maybe_thousands = line, text
        if self._maybe_thousands and self._marks >= {".", ","}:
            line, text = self._maybe_thousands
            raise self.fault(line, f"{text!r} is ambiguous, as the times use both points and commas")
        return value

    def add(
        self, line: int, name: str, onset: float, offset: float, label: str, lowest_hz: float | None = None
    ) -> None:
        """An onset before the recording's start is moved to it."""
        if offset < onset:
            raise self.fault(line, f"the offset {offset} is before the onset {onset}")
        if offset < 0:
            raise self.fault(line, f"the event ends at {offset} s, before its recording starts")
        found = self.events.setdefault(name, [])
        if not label:
            if self.options.skip_unnamed_events:
                return
            self._first_unnamed = self._first_unnamed or line
        found.append(Event(self.text(line, "label", label), max(onset, 0.0), offset, lowest_hz=lowest_hz))

    def table(self) -> LabelTable:
        if self._first_unnamed is None:
            return LabelTable.of_events(self.path, self.events)
        if any(event.label for found in self.events.values() for event in found):
            problem = "the event has no label, where others have: label it, or pass --skip_unnamed_events"
            raise self.fault(self._first_unnamed, problem)
        named = {
            name: [Event(UNNAMED, event.onset, event.offset, lowest_hz=event.lowest_hz) for event in found]
            for name, found in self.events.items()
        }
        return LabelTable.of_events(self.path, named, is_unnamed=True)


def number(text: str) -> float | None:
    """With a decimal point or comma."""
    value = float(text.replace(",", ".")) if NUMBER.fullmatch(text) else math.nan
    return value if math.isfinite(value) else None


def tidy(cell: str) -> str:
    return _TEXT_MARK.sub("", cell.replace("\ufeff", "").strip())


def unquoted(cell: str) -> str:
    """For formats that have no quoting. A spreadsheet that saves one still puts a whole cell in quotes."""
    match = _QUOTED.fullmatch(cell.strip())
    return tidy(match[1].replace('""', '"') if match else cell)


def read_text(path: Path, encoding: str = "utf-8-sig") -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise GlmtError(f"{path} is over {MAX_BYTES >> 20} MB, the limit for a label file")
        return unicodedata.normalize("NFC", path.read_text(encoding=encoding))
    except OSError as error:
        raise GlmtError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise NotLabels(f"{path} is not UTF-8 text: save it as CSV or TSV in UTF-8") from None
