"""The report's charts."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from glmt_lobes.evaluation.bootstrap import ROC_RATES
from glmt_lobes.reporting.drawing import WIDTH
from glmt_lobes.reporting.rows import Row
from glmt_lobes.reporting.systems import System
from glmt_lobes.reporting.tables import METRIC_NAMES


def _legend(figure: Figure, handles: Sequence[Artist], rows: Sequence[Row]) -> None:
    figure.legend(handles, [row.name for row in rows], loc="outside right upper")


def learning_curves(systems: Sequence[System]) -> Figure | None:
    """A row for each system with a history, and a line for each seed."""
    histories = [(s, [run.history() for run in s.runs]) for s in systems]
    histories = [(system, seeds) for system, seeds in histories if any(seeds)]
    if not histories:
        return None
    figure = Figure((WIDTH, 2.1 * len(histories)))
    grid = figure.subplots(len(histories), 2, squeeze=False)
    for (system, seeds), (losses, scores) in zip(histories, grid, strict=True):
        names = list(
            dict.fromkeys(name for epochs in seeds for epoch in epochs for name in epoch["validation"])
        )
        lines = {}
        for epochs in seeds:
            numbers = [epoch["epoch"] for epoch in epochs]
            losses.plot(
                numbers, np.array([epoch["loss"] for epoch in epochs], float), ".-", color="0.35", lw=1
            )
            for colour, name in enumerate(names):
                values = np.array([epoch["validation"].get(name) for epoch in epochs], float)
                [lines[name]] = scores.plot(numbers, 100 * values, ".-", color=f"C{colour}", lw=1)
        losses.set(title=system.name(), xlabel="Epoch", ylabel="Training loss")
        scores.set(title=system.name(), xlabel="Epoch", ylabel="Validation F1 (%)")
        scores.legend(lines.values(), lines.keys())
        for axes in (losses, scores):
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def class_bars(rows: Sequence[Row], metric: str, split: str, labels: Sequence[str]) -> Figure:
    figure = Figure((WIDTH, 3.8))
    axes, width = figure.subplots(), 0.8 / len(rows)
    bars = []
    for number, row in enumerate(rows):
        seeds = 100 * np.array([seed.by_class[metric] for seed in row.seeds[split]])
        places = np.arange(len(labels)) + (number - (len(rows) - 1) / 2) * width
        deviation = seeds.std(axis=0, ddof=1) if len(seeds) > 1 else None
        bars.append(axes.bar(places, seeds.mean(axis=0), width, yerr=deviation, error_kw={"lw": 0.8})[0])
    axes.set_xticks(range(len(labels)), labels, rotation=25, ha="right")
    axes.set(ylabel=f"{METRIC_NAMES[metric]} (%)", ylim=(0, 100))
    _legend(figure, bars, rows)
    return figure


def psd_roc(rows: Sequence[Row], split: str) -> Figure:
    figure = Figure((WIDTH, 3.6))
    for metric, axes in zip(("psds1", "psds2"), figure.subplots(1, 2), strict=True):
        curves = [np.mean([seed.curves[metric] for seed in row.seeds[split]], axis=0) for row in rows]
        lines = axes.step(ROC_RATES, np.transpose(curves), where="post")
        axes.set(title=METRIC_NAMES[metric], xlim=ROC_RATES[[0, -1]], ylim=(0, 1))
        axes.set(xlabel="Effective false positives an hour", ylabel="Effective true positive ratio")
    _legend(figure, lines, rows)
    return figure
