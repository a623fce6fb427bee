"""Short plain-text accounts of an evaluation, a tuning and some runs."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from glmt_lobes.evaluation.counts import COLLAR
from glmt_lobes.evaluation.metrics import F1_METRICS, Figures
from glmt_lobes.reporting.tables import (
    METRIC_NAMES,
    SELECTION_NOTE,
    THRESHOLD_FREE_NOTE,
    ZERO_PSDS_NOTE,
    Cell,
    Table,
    as_text,
    figure_or_none,
    heading,
)
from glmt_lobes.runs.results import SPLITS, find_runs

#: A run's columns, by the metric that suits its clips.
_SUMMARIES = {
    "event_f1": ("event_f1", "segment_f1", "psds1"),
    "iou_f1": ("iou_f1", "count_error", "false_alarms_per_hour"),
    "tagging_f1": ("tagging_f1",),
}


def evaluation_text(figures: Figures) -> str:
    coverage = figures["coverage"]
    main = figures["main_metric"]
    shown = sorted(METRIC_NAMES, key=lambda metric: not metric.startswith(main.removesuffix("f1")))
    headline: list[list[Cell]] = [
        [METRIC_NAMES[metric], figure_or_none(metric, figures[metric]), coverage]
        for metric in shown
        if figures[metric] is not None
    ]
    metrics = [metric for metric in shown if metric in F1_METRICS and figures[metric] is not None]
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
        notes.append(
            "PSDS needs --scores, or --operating_points and --durations; false alarms an hour need either."
        )
    elif figures["psds1"] is not None and figures["psds1"] < 0.0005 < figures[main]:
        notes.append(ZERO_PSDS_NOTE)
    if figures["psds1_ti"] is not None:
        notes.append(THRESHOLD_FREE_NOTE)
    if figures["collar"] != COLLAR:
        notes.append(f"Event F1 has a collar of {figures['collar']:g} s, where DCASE's is {COLLAR} s.")
    header = ["Class", *(METRIC_NAMES[metric] for metric in metrics), "Hits", "False positives", "Misses"]
    return as_text(
        [
            Table("Macro averages, with F1 in percent", ["Metric", "Score", "On"], headline),
            Table(f"Each class, on {coverage}", header, by_class, notes),
        ]
    )


def _results_table(rows: list[tuple[str, Mapping[str, Any]]], notes: list[str]) -> Table:
    """A row for each name, from its figures by split."""
    main = rows[0][1]["validation"].get("main_metric", "event_f1")
    metrics = _SUMMARIES[main if rows[0][1]["validation"][main] is not None else "tagging_f1"]
    columns = [
        (m, s)
        for m in metrics
        for s in SPLITS
        if any((found[s] or {}).get(m) is not None for _, found in rows)
    ]
    if "psds1" in metrics and all(
        (found[s] or {}).get("psds1") in (0, None) for _, found in rows for s in SPLITS
    ):
        notes = [*notes, ZERO_PSDS_NOTE]
    sizes = dict.fromkeys(f"{s}: {found[s]['coverage']}" for _, found in rows for s in SPLITS if found[s])
    return Table(
        f"Results, with F1 in percent ({'; '.join(sizes)})",
        ["", *(heading(*column) for column in columns)],
        [[name, *(figure_or_none(m, (found[s] or {}).get(m)) for m, s in columns)] for name, found in rows],
        [SELECTION_NOTE, *notes],
    )


def summary_table(folders: Iterable[Path]) -> str:
    """Every detector of some stages that were scored on the same clips. It reads `results.json` only."""
    rows, notes, decodings = [], [], []
    for run in (run for folder in folders for run in find_runs(folder)):
        detectors = run.results["detectors"]
        rows += [("The earlier model", earlier)] if (earlier := run.results.get("earlier_model")) else []
        rows += detectors.items()
        if run.results["decoding"] != run.results["untuned_decoding"]:
            rows.append((f"{run.detector}, tuned", run.results))
        if run.results["tuning"]:
            decodings.append(decoding_table(run.results["decoding"]))
        if len(detectors) > 1:
            notes.append(
                f"The model in {run.folder} is {run.detector}, the best of its detectors on validation."
            )
        if run.results["outside_data"]:
            notes.append(f"{run.folder} used outside data: {run.results['outside_data']}.")
    return as_text([*decodings, _results_table(rows, notes)])


def tuning_text(results: Mapping[str, Any]) -> str:
    tuning, settings, detector = results["tuning"], results["decoding"], results["detector"]
    before, after = tuning["untuned"], tuning["held_out"]
    verdict = (
        f"Held-out {METRIC_NAMES[tuning['metric']]}, by cross-validation on validation: "
        f"{100 * before:.2f} untuned and {100 * after:.2f} tuned, a gain of {100 * (after - before):+.2f}."
    )
    if (ceiling := tuning.get("max_false_alarms")) is not None:
        verdict += (
            f" The thresholds were then raised until validation had at most {ceiling:g} false alarms an hour."
            " Other audio may have more, above all where validation is short."
        )
    if settings == results["untuned_decoding"]:
        verdict += " Tuning does not help here, so the model keeps its untuned decoding."
    rows = [(detector, results["detectors"][detector]), (f"{detector}, tuned", results)]
    return as_text([decoding_table(settings), _results_table(rows, [verdict])])


def decoding_table(settings: Mapping[str, Any]) -> Table:
    if settings["edges"]:
        columns = {"gaps": "Gap (s)", "windows": "Shortest (s)", "edges": "Edge", "thresholds": "Confidence"}
    else:
        columns = {"gaps": "Gap (s)", "windows": "Window (s)", "thresholds": "Threshold"}
        columns["clip_thresholds"] = "Clip threshold"
    by_class = [
        [label, *(f"{settings[key][label]:.3f}" if label in settings[key] else None for key in columns)]
        for label in settings["windows"]
    ]
    return Table("The model's decoding", ["Class", *columns.values()], by_class)
