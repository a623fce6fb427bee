"""Short plain-text accounts of an evaluation, a tuning and some runs."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from glmt_lobes.evaluation.metrics import F1_METRICS, Figures
from glmt_lobes.reporting.tables import (
    METRIC_NAMES,
    SELECTION_NOTE,
    Cell,
    Table,
    as_text,
    figure_or_none,
    heading,
)
from glmt_lobes.runs.results import SPLITS, find_runs


def evaluation_text(figures: Figures) -> str:
    coverage = figures["coverage"]
    headline: list[list[Cell]] = [
        [name, figure_or_none(metric, figures[metric]), coverage]
        for metric, name in METRIC_NAMES.items()
        if figures[metric] is not None
    ]
    metrics = [metric for metric in F1_METRICS if figures[metric] is not None]
    counted = metrics[0].replace("f1", "counts")
    by_class = [
        [
            label,
            *(figure_or_none(metric, found[metric]) for metric in metrics),
            *map(str, found[counted].values()),
        ]
        for label, found in figures["classes"].items()
    ]
    notes = list(figures["notes"])
    if extra := figures["extra_classes"]:
        listing = ", ".join(f"{label} (in {clips:,} of the clips)" for label, clips in extra.items())
        notes.append(f"Predicted but not in the reference, so outside the averages: {listing}.")
    if (overlaps := figures["reference_overlaps"])["events"]:
        notes.append(
            f"Same-class overlaps in the reference: {overlaps['events']:,} in {overlaps['clips']:,} clip(s),"
            " kept as given for F1, merged for PSDS."
        )
    if figures["psds1"] is None and figures["event_f1"] is not None:
        notes.append("PSDS needs --operating_points and --durations.")
    header = ["Class", *(METRIC_NAMES[metric] for metric in metrics), "Hits", "False positives", "Misses"]
    return as_text(
        [
            Table("Macro averages, with F1 in percent", ["Metric", "Score", "On"], headline),
            Table(f"Each class, on {coverage}", header, by_class, notes),
        ]
    )


def _results_table(rows: list[tuple[str, Mapping[str, Any]]], notes: list[str]) -> Table:
    """A row for each name, from its figures by split."""
    columns = [
        (metric, split)
        for metric in ("event_f1", "segment_f1", "psds1", "tagging_f1")
        for split in SPLITS
        if any(
            found[split]
            and found[split][metric] is not None
            # Tags are shown only where there is nothing finer.
            and (metric != "tagging_f1" or found[split]["event_f1"] is None)
            for _, found in rows
        )
    ]
    sizes = dict.fromkeys(f"{s}: {found[s]['coverage']}" for _, found in rows for s in SPLITS if found[s])
    return Table(
        f"Results, with F1 in percent ({'; '.join(sizes)})",
        ["", *(heading(*column) for column in columns)],
        [[name, *(figure_or_none(m, (found[s] or {}).get(m)) for m, s in columns)] for name, found in rows],
        [SELECTION_NOTE, *notes],
    )


def summary_table(folders: Iterable[Path]) -> str:
    """Every detector of some stages that were scored on the same clips. It reads `results.json` only."""
    rows, notes = [], []
    for run in (run for folder in folders for run in find_runs(folder)):
        detectors = run.results["detectors"]
        rows += detectors.items()
        if run.results["decoding"] != run.results["untuned_decoding"]:
            rows.append((f"{run.detector}, tuned", run.results))
        if len(detectors) > 1:
            notes.append(
                f"The model in {run.folder} is {run.detector}, the best of its detectors on validation."
            )
        if run.results["outside_data"]:
            notes.append(f"{run.folder} used outside data: {run.results['outside_data']}.")
    return as_text([_results_table(rows, notes)])


def tuning_text(results: Mapping[str, Any]) -> str:
    tuning, settings, detector = results["tuning"], results["decoding"], results["detector"]
    before, after = tuning["untuned"], tuning["held_out"]
    verdict = (
        f"Held-out {METRIC_NAMES[tuning['metric']]}, by cross-validation on validation: "
        f"{100 * before:.2f} untuned and {100 * after:.2f} tuned, a gain of {100 * (after - before):+.2f}."
    )
    if settings == results["untuned_decoding"]:
        return f"{verdict}\nTuning does not help here, so the model keeps its untuned decoding.\n"
    columns = [settings[key] for key in ("gaps", "windows", "thresholds", "clip_thresholds")]
    by_class = [
        [label, *(f"{values[label]:.2f}" if label in values else None for values in columns)]
        for label in settings["windows"]
    ]
    rows = [(detector, results["detectors"][detector]), (f"{detector}, tuned", results)]
    header = ["Class", "Gap (s)", "Window (s)", "Threshold", "Clip threshold"]
    return as_text([Table("Tuned decoding", header, by_class), _results_table(rows, [verdict])])
