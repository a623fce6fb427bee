"""Tables as plain text, Markdown, CSV and LaTeX. Users' names stay text in each."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

METRIC_NAMES = {
    "event_f1": "Event F1",
    "segment_f1": "Segment F1",
    "tagging_f1": "Tagging F1",
    "psds1": "PSDS1",
    "psds2": "PSDS2",
    "psds_2020": "PSDS 2020",
    "psds_2020_cross_trigger": "PSDS 2020 CT",
    "psds_2020_macro": "PSDS 2020 ST",
}
SELECTION_NOTE = "* Validation was used for selection, so its figures are optimistic."


@dataclass(frozen=True)
class Figure:
    """A fraction, shown as the field does: F1 in percent, PSDS as it is. With an interval, a difference."""

    metric: str
    value: float
    split: str = ""
    coverage: str = ""
    deviation: float | None = None
    interval: tuple[float, float] | None = None

    def __str__(self) -> str:
        def number(value: float, sign: str = "") -> str:
            return f"{100 * value:{sign}z.2f}" if self.metric.endswith("f1") else f"{value:{sign}z.3f}"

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

    def header_lines(self) -> list[list[str]]:
        height = max(heading.count("\n") for heading in self.header) + 1
        return [[[*heading.split("\n"), ""][line] for heading in self.header] for line in range(height)]


def heading(metric: str, split: str) -> str:
    return f"{METRIC_NAMES[metric]}\n{split}{'*' if split == 'validation' else ''}"


def figure_or_none(metric: str, value: float | None) -> Figure | None:
    return None if value is None else Figure(metric, value)


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def as_text(tables: Sequence[Table]) -> str:
    parts = []
    for table in tables:
        lines = [*table.header_lines(), *table.texts()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(len(table.header_lines()), ["-" * width for width in widths])
        aligned = (
            "  ".join(
                text.ljust(width) if column < table.names else text.rjust(width)
                for column, (text, width) in enumerate(zip(line, widths, strict=True))
            ).rstrip()
            for line in lines
        )
        parts.append("\n".join([_one_line(table.title), "", *aligned, *map(_one_line, table.notes)]))
    return "\n\n".join(parts) + "\n"


def as_markdown(tables: Sequence[Table]) -> str:
    def escaped(text: str) -> str:
        # An underscore inside a word, and a bracket that opens an interval, mean nothing to Markdown.
        return re.sub(r"[\\`*<>|&~$#]|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(text))

    parts = []
    for table in tables:
        rule = ["---" if column < table.names else "---:" for column in range(len(table.header))]
        header, *rows = ([escaped(text) for text in line] for line in (table.header, *table.texts()))
        lines = "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *rows))
        parts += [f"### {escaped(table.title)}", lines, *map(escaped, table.notes)]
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

    def rows(lines: list[list[str]]) -> list[str]:
        return [" & ".join(map(escaped, line)) + r" \\" for line in lines]

    parts = []
    for table in tables:
        columns = "l" * table.names + "r" * (len(table.header) - table.names)
        lines = [
            r"\begin{table*}",
            r"\centering\footnotesize",
            rf"\caption{{{escaped(' '.join([table.title + '.', *table.notes]))}}}",
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\hline", *rows(table.header_lines()), r"\hline", *rows(table.texts()), r"\hline"),
            r"\end{tabular}",
            r"\end{table*}",
        ]
        parts.append("\n".join(lines))
    return "\n\n".join(parts) + "\n"


def as_csv(tables: Sequence[Table]) -> str:
    """A row for each figure, as a fraction. The tables must have the same columns of names."""

    def inert(text: str) -> str:
        """A spreadsheet runs a cell that starts as a formula does."""
        return f"'{text}" if text.lstrip().startswith(tuple("=+-@")) else text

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
