"""A comparison on disk: its tables in every format, and one HTML page that needs no other file."""

import base64
import io
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import soundfile
from matplotlib.figure import Figure

from glmt_lobes import __version__
from glmt_lobes.core.files import write_text
from glmt_lobes.reporting.clip_picture import Example, best_and_worst, clip_figure
from glmt_lobes.reporting.comparison import Comparison
from glmt_lobes.reporting.plots import as_svg, class_bars, drawing, learning_curves, psd_roc
from glmt_lobes.reporting.rows import GIVEN, UNTUNED
from glmt_lobes.reporting.tables import FORMATS, METRIC_NAMES

EXAMPLES = 3


def write_report(folder: Path, comparisons: Sequence[Comparison], with_audio: bool = True) -> Path:
    """Write `tables.*` and `report.html`, and return the page's path."""
    tables = [table for comparison in comparisons for table in comparison.tables()]
    for ending, render in FORMATS.values():
        write_text(folder / f"tables.{ending}", render(tables))
    source = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    with drawing():
        sections = [_section(comparison, with_audio) for comparison in comparisons]
    write_text(folder / "report.html", template.render(sections=sections, version=__version__))
    return folder / "report.html"


def _embedded(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _picture(figure: Figure) -> str:
    return _embedded("image/svg+xml", as_svg(figure))


def _section(comparison: Comparison, with_audio: bool) -> dict[str, Any]:
    group, split = comparison.group, comparison.group.held_out
    reference = group.references[split]
    where = f"{split}: {reference.coverage}"
    models = [row for row in comparison.rows if row.decoding in (UNTUNED, GIVEN)]
    metric = reference.matching.metric
    swept = [row for row in models if row.having("psds1", split)]
    charts = {
        "Learning curves, a line for each seed": learning_curves(group.systems),
        f"{METRIC_NAMES[metric]} of each class, untuned ({where})": class_bars(
            [row for row in models if row.having(metric, split)], metric, split, reference.labels
        ),
        f"PSD-ROC, untuned, as the mean over seeds ({where})": psd_roc(swept, split) if swept else None,
    }
    leader = max((row for row in models if row.decoding == UNTUNED), key=comparison.validation_score)
    run = next(system for system in group.systems if system.name() == leader.name).runs[0]
    best, worst = best_and_worst(run, EXAMPLES)
    return {
        "tables": comparison.tables(),
        "charts": {title: _picture(figure) for title, figure in charts.items() if figure},
        "shown": f"The model of {leader.name}, seed {run.seed}, on the {split} set",
        "examples": {
            title: [_example(example, with_audio) for example in examples]
            for title, examples in (("Best clips", best), ("Worst clips", worst))
        },
    }


def _example(example: Example, with_audio: bool) -> dict[str, Any]:
    audio = None
    if with_audio and example.samples is not None:
        file = io.BytesIO()
        soundfile.write(file, example.samples.clip(-1, 1), example.scores.grid.sample_rate, format="WAV")
        audio = _embedded("audio/wav", file.getvalue())
    return {"facts": example, "picture": _picture(clip_figure(example)), "audio": audio}
