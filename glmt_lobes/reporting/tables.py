"""Tables as plain text, Markdown, CSV and LaTeX. Users' names stay text in each."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from glmt_lobes.core.text import aligned, inert

METRIC_NAMES = {
    "event_f1": "Event F1",
    "event_precision": "Event precision",
    "event_recall": "Event recall",
    "iou_f1": "IoU F1",
    "iou_precision": "IoU precision",
    "iou_recall": "IoU recall",
    "segment_f1": "Segment F1",
    "tagging_f1": "Tagging F1",
    "count_error": "Count error",
    "false_alarms_per_hour": "False alarms/h",
    "false_alarms_per_empty_hour": "False alarms/empty h",
    "psds1": "PSDS1",
    "psds2": "PSDS2",
    "psds1_ti": "PSDS1-TI",
    "psds2_ti": "PSDS2-TI",
    "psds_2020": "PSDS 2020",
    "psds_2020_cross_trigger": "PSDS 2020 CT",
    "psds_2020_macro": "PSDS 2020 ST",
}
SELECTION_NOTE = "* Validation was used for selection, so its figures are optimistic."
THRESHOLD_FREE_NOTE = "TI is threshold-independent. It does not compare with PSDS from 50 thresholds."
ZERO_PSDS_NOTE = (
    "PSDS1 can be 0 beside a fair F1: it takes the spread between classes off their mean, and it counts only"
    " settings with under 100 false positives an hour, which in a few minutes of audio is a handful."
)


@dataclass(frozen=True)
class Figure:
    """Shown as the field does: F1 in percent, and others as they are. With an interval, a difference."""

    metric: str
    value: float
    split: str = ""
    coverage: str = ""
    deviation: float | None = None
    interval: tuple[float, float] | None = None

    def __str__(self) -> str:
        def number(value: float, sign: str = "") -> str:
            if self.metric.endswith(("f1", "precision", "recall")):
                return f"{100 * value:{sign}z.2f}"
            return f"{value:{sign}z.3f}" if self.metric.startswith("psds") else f"{value:{sign}z.2f}"

        if self.interval:
            return "{} [{}, {}]".format(*(number(value, "+") for value in (self.value, *self.interval)))
        return number(self.value) + ("" if self.deviation is None else f" ± {number(self.deviation)}")


Cell = str | Figure | None


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]  #: A heading may have two lines.
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = field(default_factory=list)
    names: int = 1  #: How many columns hold names, before those of figures.

    def texts(self) -> list[list[str]]:
        return [["-" if cell is None else _one_line(str(cell)) for cell in row] for row in self.rows]

    def grid(self, style: str, escaped: Callable[[str], str] = str) -> str:
        rows = [[escaped(text) for text in row] for row in self.texts()]
        return aligned([escaped(text) for text in self.header], rows, self.names, style)


def heading(metric: str, split: str) -> str:
    return f"{METRIC_NAMES[metric]}\n{split}{'*' if split == 'validation' else ''}"


def figure_or_none(metric: str, value: float | None) -> Figure | None:
    return None if value is None else Figure(metric, value)


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def as_text(tables: Sequence[Table]) -> str:
    parts = (
        [_one_line(table.title), "", table.grid("simple"), *map(_one_line, table.notes)] for table in tables
    )
    return "\n\n".join(map("\n".join, parts)) + "\n"


def as_markdown(tables: Sequence[Table]) -> str:
    def escaped(text: str) -> str:
        # An underscore inside a word, and a bracket that opens an interval, mean nothing to Markdown.
        return re.sub(r"[\\`*<>|&~$#]|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(text))

    parts = []
    for table in tables:
        parts += [f"### {escaped(table.title)}", table.grid("pipe", escaped), *map(escaped, table.notes)]
    return "\n\n".join(parts) + "\n"


_LATEX = {
    **{mark: "\\" + mark for mark in "&%$#_{}"},
    # After a row's end, LaTeX would take these for its options.
    **{mark: "{" + mark + "}" for mark in "[*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}


def as_latex(tables: Sequence[Table]) -> str:
    def escaped(text: str) -> str:
        return _one_line(text).translate(str.maketrans(_LATEX))

    parts = []
    for table in tables:
        caption = rf"\caption{{{escaped(' '.join([table.title + '.', *table.notes]))}}}"
        parts += [r"\begin{table*}", r"\centering\footnotesize", caption]
        parts += [table.grid("latex_raw", escaped), "\\end{table*}\n"]
    return "\n".join(parts)


def as_csv(tables: Sequence[Table]) -> str:
    """A row for each figure, as a fraction. The tables must have the same columns of names."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    names = [name.lower() for name in tables[0].header[: tables[0].names]]
    writer.writerow(["table", *names, "set", "clips", "metric", "value", "deviation", "low", "high"])
    for table in tables:
        for row, texts in zip(table.rows, table.texts(), strict=True):
            for cell in row:
                if isinstance(cell, Figure):
                    words = [table.title, *texts[: table.names], cell.split, cell.coverage, cell.metric]
                    numbers = [cell.value, cell.deviation, *(cell.interval or (None, None))]
                    writer.writerow([*map(inert, words), *(n if n is None else round(n, 6) for n in numbers)])
    return output.getvalue()


#: Each format's file ending and writer.
FORMATS: dict[str, tuple[str, Callable[[Sequence[Table]], str]]] = {
    "text": ("txt", as_text),
    "markdown": ("md", as_markdown),
    "csv": ("csv", as_csv),
    "latex": ("tex", as_latex),
}
