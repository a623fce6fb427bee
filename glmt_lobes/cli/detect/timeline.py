"""A picture of a recording's events over its spectrogram, as PNG or as one HTML page."""

import io
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from glmt_lobes.core.files import replacing
from glmt_lobes.core.text import printable
from glmt_lobes.core.types import ClipScores, Event
from glmt_lobes.inference.windows import joined
from glmt_lobes.reporting.cards import Deck, Heard, embedded, in_page, render_page
from glmt_lobes.reporting.drawing import drawing
from glmt_lobes.reporting.event_tables import Totals
from glmt_lobes.reporting.spectrogram import BANDS, band_levels, draw_levels
from glmt_lobes.reporting.tables import Table

_COLUMNS, _HOP = 2048, 256
_FRAMES_AT_ONCE = 512
#: Of excerpts in one page. They go to the surest events first.
_MOST_BYTES = 48 * 2**20


class Timeline:
    """Keeps a spectrogram of fixed size: as the audio goes on, a column takes the peak of more frames.

    For a page it also keeps the scores, and the audio in a temporary file, as a stream can't be read again.
    """

    def __init__(self, sample_rate: int, path: Path, with_audio: bool = True) -> None:
        self._rate, self._path, self._with_audio = sample_rate, path, with_audio
        self._spool = tempfile.TemporaryFile() if path.suffix.lower() == ".html" else None  # noqa: SIM115
        self._pieces: list[ClipScores] = []
        self._columns = np.full((_COLUMNS, BANDS), -np.inf, np.float32)
        self._frames = self._samples = 0
        self._frames_per_column = 1

    def listen(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Pass the audio on, and take its spectrogram on the way."""
        size = _FRAMES_AT_ONCE * _HOP
        pending = np.zeros(0, np.float32)
        for block in blocks:
            self._samples += len(block)
            if self._spool:
                self._spool.write(block.tobytes())
            pending = np.concatenate([pending, block])
            while len(pending) > size:
                self._add(pending[:size])
                pending = pending[size:]
            yield block
        if len(pending):
            self._add(pending)

    def watch(self, pieces: Iterable[ClipScores]) -> Iterator[ClipScores]:
        for piece in pieces:
            self._pieces += [piece] if self._spool else []
            yield piece

    def _read(self, start: float, duration: float) -> np.ndarray:
        assert self._spool is not None
        self._spool.seek(4 * round(start * self._rate))
        return np.frombuffer(self._spool.read(4 * round(duration * self._rate)), np.float32)

    def _add(self, samples: np.ndarray) -> None:
        frames = band_levels(samples, _HOP)
        numbers = self._frames + np.arange(len(frames))
        self._frames += len(frames)
        while self._frames > _COLUMNS * self._frames_per_column:
            halved = np.maximum(self._columns[::2], self._columns[1::2])
            self._columns = np.concatenate([halved, np.full_like(halved, -np.inf)])
            self._frames_per_column *= 2
        np.maximum.at(self._columns, numbers // self._frames_per_column, frames)

    def save(self, name: str, labels: Sequence[str], events: Sequence[Event]) -> None:
        picture = io.BytesIO()
        with drawing():
            self.figure(name, labels, events).savefig(picture, format="png", dpi=110)
        content = picture.getvalue()
        if self._spool:
            with self._spool:
                content = self._page(name, labels, events, embedded("image/png", content)).encode()
        with replacing(self._path.resolve()) as partial:
            partial.write_bytes(content)

    def _page(self, name: str, labels: Sequence[str], events: Sequence[Event], overview: str) -> str:
        deck, heard = (
            Deck(in_page(_MOST_BYTES), self._with_audio),
            Heard(name, joined(self._pieces), events, None, self._read),
        )
        for event in sorted(events, key=lambda event: -(event.confidence or 0)):
            deck.add_event(heard, event, "detection")
        rows = [
            [label, str(count), f"{seconds:.3f}"]
            for label, count, seconds in Totals(labels).add(events).rows()
        ]
        totals = Table("Classes", ["Class", "Events", "Total time (s)"], rows)
        return render_page(
            "review.html",
            title=name,
            notes=[],
            overview=overview,
            tables=[totals],
            deck=deck,
            with_truth=False,
        )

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
