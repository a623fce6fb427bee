"""A comparison on disk: its tables in every format, and one HTML page that needs no other file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from glmt_lobes.core.files import write_text
from glmt_lobes.reporting.cards import Deck, Heard, embedded, in_page, render_page
from glmt_lobes.reporting.clip_picture import Example, best_and_worst, shown_labels, shown_truth
from glmt_lobes.reporting.comparison import Comparison
from glmt_lobes.reporting.drawing import as_svg, drawing
from glmt_lobes.reporting.plots import class_bars, learning_curves, psd_roc
from glmt_lobes.reporting.rows import GIVEN, TUNED, UNTUNED
from glmt_lobes.reporting.tables import FORMATS, METRIC_NAMES

EXAMPLES = 3


def write_report(folder: Path, comparisons: Sequence[Comparison], with_audio: bool = True) -> Path:
    """Write `tables.*` and `report.html`, and return the page's path."""
    tables = [table for comparison in comparisons for table in comparison.tables()]
    for ending, render in FORMATS.values():
        write_text(folder / f"tables.{ending}", render(tables))
    with drawing():
        sections = [_section(comparison, with_audio) for comparison in comparisons]
    write_text(folder / "report.html", render_page("report.html", sections=sections))
    return folder / "report.html"


def _picture(figure: Figure) -> str:
    return embedded("image/svg+xml", as_svg(figure))


def _section(comparison: Comparison, with_audio: bool) -> dict[str, Any]:
    group, split = comparison.group, comparison.group.held_out
    reference = group.references[split]
    where = f"{split}: {reference.coverage}"
    systems = {system.name(): system for system in group.systems}
    # The decoding that each saved model has, which is what its run reports and what `glmt detect` gives.
    own = {
        name: TUNED if all(run.results["tuning"] for run in system.runs) else UNTUNED
        for name, system in systems.items()
    }
    rows = [row for row in comparison.rows if row.decoding == own.get(row.name, GIVEN)]
    models = [replace(row, name=f"{row.name}, {row.decoding}") for row in rows]
    metric = reference.matching.metric
    swept = [row for row in models if row.having("psds1", split)]
    charts = {
        "Learning curves, a line for each seed": learning_curves(group.systems),
        f"{METRIC_NAMES[metric]} of each class ({where})": class_bars(
            [row for row in models if row.having(metric, split)], metric, split, reference.labels
        ),
        f"PSD-ROC, as the mean over seeds ({where})": psd_roc(swept, split) if swept else None,
    }
    leader = max((row for row in rows if row.decoding != GIVEN), key=comparison.validation_score)
    run = systems[leader.name].runs[0]
    best, worst = best_and_worst(run, EXAMPLES)
    return {
        "tables": comparison.tables(),
        "charts": {title: _picture(figure) for title, figure in charts.items() if figure},
        "shown": f"The model of {leader.name}, seed {run.seed}, on the {split} set",
        "examples": {
            title: _deck(examples, with_audio)
            for title, examples in (("Best clips", best), ("Worst clips", worst))
        },
    }


def _deck(examples: Sequence[Example], with_audio: bool) -> Deck:
    deck = Deck(in_page(), with_audio)
    for example in examples:
        clip, read = (
            example.clip,
            None if example.samples is None else lambda *_, samples=example.samples: samples,
        )
        heard = Heard(clip.name, example.scores, example.detected, shown_truth(clip), read)
        card = deck.add(heard, 0.0, clip.duration, shown_labels(example))
        card["kind"] = (
            f"hits {example.hits}, false positives {example.false_positives}, misses {example.misses}"
        )
    return deck
