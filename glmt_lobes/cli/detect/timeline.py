"""A picture of a recording's events over its spectrogram, as PNG or as one HTML page."""

import base64
import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from glmt_lobes.cli.detect.formats import Totals
from glmt_lobes.core.files import replacing
from glmt_lobes.core.text import printable
from glmt_lobes.core.types import Event
from glmt_lobes.reporting.spectrogram import BANDS, band_levels, draw_levels

_COLUMNS, _HOP = 2048, 256
_FRAMES_AT_ONCE = 512
_PAGE = jinja2.Template(
    """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>{{ name }}</title>
<style>
body { font: 15px system-ui, sans-serif; max-width: 1400px; margin: 2em auto; padding: 0 1em }
img { width: 100% }
table { border-collapse: collapse }
th, td { padding: .2em 1em; border-bottom: 1px solid #ddd; text-align: right }
th:first-child, td:first-child { text-align: left }
</style>
<h1>{{ name }}</h1>
<img alt="The events of each class over the spectrogram" src="data:image/png;base64,{{ picture }}">
<h2>Classes</h2>
<table>
<tr><th>Class<th>Events<th>Total time (s)
{% for label, count, seconds in totals %}<tr><td>{{ label }}<td>{{ count }}<td>{{ "%.3f" % seconds }}
{% endfor %}</table>
<h2>Events</h2>
<table>
<tr><th>Class<th>Onset (s)<th>Offset (s)<th>Confidence
{% for e in events %}<tr><td>{{ e.label }}<td>{{ "%.3f" % e.onset }}<td>{{ "%.3f" % e.offset }}\
<td>{{ "%.3f" % e.confidence }}
{% endfor %}</table>
</html>
""",
    autoescape=True,
    finalize=lambda value: printable(value) if isinstance(value, str) else value,
)


class Timeline:
    """Keeps a spectrogram of fixed size: as the audio goes on, a column takes the peak of more frames."""

    def __init__(self, sample_rate: int) -> None:
        self._rate = sample_rate
        self._columns = np.full((_COLUMNS, BANDS), -np.inf, np.float32)
        self._frames = self._samples = 0
        self._frames_per_column = 1

    def listen(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Pass the audio on, and take its spectrogram on the way."""
        size = _FRAMES_AT_ONCE * _HOP
        pending = np.zeros(0, np.float32)
        for block in blocks:
            self._samples += len(block)
            pending = np.concatenate([pending, block])
            while len(pending) > size:
                self._add(pending[:size])
                pending = pending[size:]
            yield block
        if len(pending):
            self._add(pending)

    def _add(self, samples: np.ndarray) -> None:
        frames = band_levels(samples, _HOP)
        numbers = self._frames + np.arange(len(frames))
        self._frames += len(frames)
        while self._frames > _COLUMNS * self._frames_per_column:
            halved = np.maximum(self._columns[::2], self._columns[1::2])
            self._columns = np.concatenate([halved, np.full_like(halved, -np.inf)])
            self._frames_per_column *= 2
        np.maximum.at(self._columns, numbers // self._frames_per_column, frames)

    def save(self, path: Path, name: str, labels: Sequence[str], events: Sequence[Event]) -> None:
        content = io.BytesIO()
        # Dollar signs in names are not mathematics, and a glyph that the font lacks is no fault.
        with (
            matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            self.figure(name, labels, events).savefig(content, format="png", dpi=110)
        with replacing(path.resolve()) as partial:
            if path.suffix.lower() == ".png":
                partial.write_bytes(content.getvalue())
            else:
                picture = base64.b64encode(content.getvalue()).decode()
                totals = Totals(labels).add(events).rows()
                page = _PAGE.render(name=name, picture=picture, totals=totals, events=events)
                partial.write_text(page, encoding="utf-8")

    def figure(self, name: str, labels: Sequence[str], events: Sequence[Event]) -> Figure:
        rate = self._rate
        duration = self._samples / rate
        unit, unit_name = (3600, "h") if duration > 3 * 3600 else (60, "min") if duration > 600 else (1, "s")
        heights = [min(0.25 * len(labels) + 0.2, 60), 3]
        figure = Figure(figsize=(13, sum(heights) + 1), layout="constrained")
        bars, spectrogram = figure.subplots(2, sharex=True, height_ratios=heights)

        for row, label in enumerate(labels):
            spans = [(e.onset / unit, (e.offset - e.onset) / unit) for e in events if e.label == label]
            # The outline keeps a short event visible on a long axis.
            bars.broken_barh(spans, (row - 0.35, 0.7), color=f"C{row}", linewidth=0.6)
        bars.set_yticks(range(len(labels)), [printable(label) for label in labels])
        bars.set(ylim=(len(labels) - 0.5, -0.5), title=printable(name), axisbelow=True)
        bars.grid(color="0.92")

        columns = self._columns[: -(-self._frames // self._frames_per_column)]
        draw_levels(spectrogram, columns, len(columns) * self._frames_per_column * _HOP / rate / unit, rate)
        spectrogram.set(xlim=(0, duration / unit), xlabel=f"Time ({unit_name})")
        return figure
