"""The tables of `glmt compare`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.evaluation.bootstrap import RESAMPLES, paired_difference
from glmt_lobes.evaluation.counts import COLLAR
from glmt_lobes.evaluation.psds import SCENARIOS
from glmt_lobes.evaluation.tallies import TALLIES
from glmt_lobes.evaluation.threshold_free import THRESHOLD_FREE
from glmt_lobes.reporting.published import published_figures, training_difference
from glmt_lobes.reporting.rows import ADAPTIVE, FIXED, GIVEN, TUNED, UNTUNED, Row, measure_rows
from glmt_lobes.reporting.systems import BASELINE, ComparisonGroup, OutsideFile, gather
from glmt_lobes.reporting.tables import (
    SELECTION_NOTE,
    THRESHOLD_FREE_NOTE,
    ZERO_PSDS_NOTE,
    Cell,
    Figure,
    Table,
    heading,
)

_MAIN_METRICS = ("event_f1", "segment_f1", "psds1", "psds2")
_PSDS_2020 = ("psds_2020", "psds_2020_cross_trigger", "psds_2020_macro")
_NAMES = ("Model", "Decoding", "Seeds")
_UNITS = "F1 is in percent; ± is the standard deviation over seeds."
_MODELS_NOTE = "Each run's detector is chosen on validation, and tuned decoding is fitted there."
_FIXED_NOTE = "The window is 33 of the paper's frames (0.53 s); the baseline keeps its own."
_PSDS_2020_NOTE = "CT also counts cross-triggers, and ST the spread between classes."
_TALLIES_NOTE = (
    "Count error is the mean over recordings. A false alarm touches no true event of its class;"
    " empty hours are those of recordings with no event."
)
_PUBLISHED_NOTE = "Published rows are from Yen et al. (DCASE 2020), and were not measured here."


class Comparison:
    """The measured systems of one group, and their tables."""

    def __init__(self, group: ComparisonGroup, baseline: str | None, prefix: str) -> None:
        self.group, self._prefix = group, prefix
        self.rows = measure_rows(group)
        self._baseline = baseline or self._strongest_baseline()

    def tables(self) -> list[Table]:
        has_tags_only = any(reference.events is None for reference in self.group.references.values())
        main = self.group.references["validation"].matching.metric
        metrics = ["iou_f1", *_MAIN_METRICS] if main == "iou_f1" else [*_MAIN_METRICS]
        if has_tags_only:
            metrics.append("tagging_f1")
        kind = "iou" if main == "iou_f1" else "event"
        others = [f"{kind}_precision", f"{kind}_recall", *TALLIES, *(m for m in ["iou_f1"] if m != main)]
        parts = [
            ("Models", (UNTUNED, TUNED), metrics, [_MODELS_NOTE, *self.group.notes]),
            ("Precision, recall and counts", (UNTUNED, TUNED), others, [_TALLIES_NOTE]),
            ("Fixed window, as in the paper's Table 2", (FIXED,), metrics, [_FIXED_NOTE]),
            ("Adaptive windows, as in the paper's Table 3", (ADAPTIVE,), metrics, []),
            ("PSDS of DCASE 2023 and later", (UNTUNED, TUNED), list(THRESHOLD_FREE), [THRESHOLD_FREE_NOTE]),
            ("PSDS of DCASE 2020", (UNTUNED, TUNED), _PSDS_2020, [_PSDS_2020_NOTE]),
        ]
        tables = []
        for title, decodings, shown, notes in parts:
            rows = [row for row in self.rows if row.decoding in (*decodings, GIVEN)]
            if rows:
                tables += [self._figures(title, rows, shown, notes), self._differences(title, rows, shown)]
        return [table for table in tables if table.rows and len(table.header) > table.names]

    def validation_score(self, row: Row) -> float:
        metric = self.group.references["validation"].matching.metric
        return fmean(seed.values[metric] for seed in row.seeds["validation"])

    def _strongest_baseline(self) -> str | None:
        rows = [row for row in self.rows if row.detector == BASELINE and row.decoding == UNTUNED]
        return max(rows, key=self.validation_score).name if rows else None

    def _title(self, title: str, splits: Iterable[str]) -> str:
        sizes = "; ".join(f"{split}: {self.group.references[split].coverage}" for split in splits)
        return f"{self._prefix}{title} ({sizes})"

    def _figure(self, metric: str, split: str, value: float) -> Figure:
        return Figure(metric, value, split, self.group.references[split].coverage)

    def _mean(self, row: Row, metric: str, split: str) -> Figure | None:
        if not (values := [seed.values[metric] for seed in row.having(metric, split)]):
            return None
        deviation = stdev(values) if len(values) > 1 else None
        return replace(self._figure(metric, split, fmean(values)), deviation=deviation)

    def _figures(self, title: str, rows: list[Row], metrics: Sequence[str], notes: list[str]) -> Table:
        references, decoding = self.group.references, rows[0].decoding
        columns = [(m, s) for m in metrics for s in references if any(row.having(m, s) for row in rows)]
        published = published_figures(decoding, references) if decoding in (FIXED, ADAPTIVE) else {}
        lines: list[list[Cell]] = [[*_names(row), *(self._mean(row, *c) for c in columns)] for row in rows]
        detectors = [row.detector for row in rows]
        for detector, figures in published.items():
            ours = [number for number, other in enumerate(detectors) if other == detector]
            place = ours[-1] + 1 if ours else len(lines)
            cells = [
                self._figure(*column, figures[column]) if column in figures else None for column in columns
            ]
            lines.insert(place, [f"{detector}, published", decoding, "-", *cells])
            detectors.insert(place, None)
        notes = [SELECTION_NOTE, _UNITS, *notes]
        if any(
            isinstance(cell, Figure) and cell.metric == "psds1" and not cell.value
            for line in lines
            for cell in line
        ):
            notes.append(ZERO_PSDS_NOTE)
        if (collar := references["validation"].collar) != COLLAR:
            notes.append(f"Event F1 has a collar of {collar:g} s, where DCASE's is {COLLAR} s.")
        if published:
            notes.append(_PUBLISHED_NOTE)
            for system in self.group.systems:
                if difference := training_difference(system.runs[0].results.get("training_clips")):
                    notes.append(f"{system.name()} {difference}.")
        header = [*_NAMES, *(heading(*column) for column in columns)]
        return Table(self._title(title, references), header, lines, notes, len(_NAMES))

    def _differences(self, title: str, rows: list[Row], metrics: Sequence[str]) -> Table:
        split = self.group.held_out
        bases = {row.decoding: row for row in rows if row.name == self._baseline}
        pairs = [
            (row, bases.get(row.decoding) or next(iter(bases.values())))
            for row in rows
            if bases and row.name != self._baseline
        ]
        metrics = [
            m for m in metrics if any(row.having(m, split) and base.having(m, split) for row, base in pairs)
        ]

        metrics = [metric for metric in metrics if metric.endswith("f1") or metric in SCENARIOS]

        def difference(row: Row, base: Row, metric: str) -> Figure | None:
            if not (row.having(metric, split) and base.having(metric, split)):
                return None
            value, interval = paired_difference(row.seeds[split], base.seeds[split], metric)
            return replace(self._figure(metric, split, value), interval=interval)

        notes = [f"95% intervals for means over seeds, by {RESAMPLES:,} paired resamples of the clips."]
        if TUNED in bases:
            notes.append("Tuned rows are set against the tuned baseline, and others against the untuned.")
        if split == "validation":
            notes.append(SELECTION_NOTE)
        return Table(
            self._title(f"{title}: difference from {self._baseline}", [split]),
            [*_NAMES, *(heading(metric, split) for metric in metrics)],
            [[*_names(row), *(difference(row, base, metric) for metric in metrics)] for row, base in pairs],
            notes,
            len(_NAMES),
        )


def _names(row: Row) -> list[Cell]:
    return [row.name, row.decoding, "-" if row.decoding == GIVEN else str(len(row.seeds["validation"]))]


def compare(
    folders: Iterable[Path],
    outside: Sequence[OutsideFile] = (),
    baseline: str | None = None,
    collar: float | None = None,
) -> list[Comparison]:
    """One comparison for each group of runs that were scored on the same clips."""
    groups = gather(folders, outside, collar)
    names = [system.name(d) for c in groups for system in c.systems for d in [None, *system.detectors]]
    if taken := [file.name for file in outside if file.name in names]:
        raise GlmtError(f"a run is already called {taken[0]!r}: give the outside system another name")
    names += [file.name for file in outside]
    if baseline is not None and baseline not in names:
        raise GlmtError(
            f"no system is called {baseline!r}; there are {', '.join(map(repr, dict.fromkeys(names)))}"
        )
    if len(groups) == 1:
        return [Comparison(groups[0], baseline, "")]
    for group in groups:
        folder = group.systems[0].runs[0].folder
        group.notes.append(
            f"These runs, such as {folder}, were scored on other clips or labels than those of the other "
            "test sets. Their figures cannot be compared."
        )
    return [Comparison(group, baseline, f"Test set {n + 1}. ") for n, group in enumerate(groups)]
