"""Excerpts to look at and hear, each with its truth, scores and detections: the parts of every HTML page."""

import base64
import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jinja2
import numpy as np
import soundfile
from matplotlib import colormaps
from PIL import Image

from glmt_lobes import __version__
from glmt_lobes.core.text import printable
from glmt_lobes.core.types import ClipScores, Event
from glmt_lobes.reporting.spectrogram import RANGE_DB, band_levels, frequency_ticks

_COLUMNS, _CURVE_POINTS = 400, 200
#: An excerpt is at least this many frames long, and at most this many times that.
_LEAST_FRAMES, _MOST_DOUBLINGS = 64, 4
_AUDIBLE_RATES = 8000, 48000
#: Stores an excerpt's picture or sound, given its number, ending and bytes. Gives its address, or None.
Store = Callable[[int, str, bytes], str | None]


@dataclass
class Heard:
    """A recording, and what a model made of it."""

    name: str
    scores: ClipScores
    detected: Sequence[Event]
    truth: Sequence[Event] | None
    read: (
        Callable[[float, float], np.ndarray] | None
    )  #: From a start and a duration; None if the audio is gone.

    @cached_property
    def spans(self) -> dict[tuple[str, str], np.ndarray]:
        """By side and class, as `[event, onset or offset]`."""
        found: dict[tuple[str, str], list[tuple[float, float]]] = {}
        for side, events in (("truth", self.truth or ()), ("found", self.detected)):
            for event in events:
                found.setdefault((side, event.label), []).append((event.onset, event.offset))
        return {key: np.array(sorted(spans)) for key, spans in found.items()}


@dataclass
class Deck:
    """Cards for a page. Neighbouring events share an excerpt."""

    store: Store
    with_audio: bool = True
    cards: list[dict[str, Any]] = field(default_factory=list)
    excerpts: list[dict[str, Any]] = field(default_factory=list)
    _known: dict[tuple[str, float, float], int] = field(default_factory=dict)
    _is_full: bool = False

    def add_event(self, heard: Heard, event: Event, kind: str, others: Sequence[str] = ()) -> None:
        """`others` are more classes to draw."""
        length, least = event.offset - event.onset, heard.scores.grid.seconds(_LEAST_FRAMES)
        least = 2 ** math.ceil(math.log2(least))
        span = least * 2 ** min(math.ceil(math.log2(max(2.5 * length / least, 1))), _MOST_DOUBLINGS)
        middle = event.onset + min(length, span / 2.5) / 2
        start = max(min((round(2 * middle / span) - 1) * span / 2, heard.scores.duration - span), 0)
        card = self.add(heard, start, start + span, [event.label, *others])
        card |= {"kind": kind, "label": printable(event.label), "confidence": event.confidence}
        card |= {"onset": event.onset, "offset": event.offset}

    def add(self, heard: Heard, start: float, end: float, labels: Sequence[str]) -> dict[str, Any]:
        end = min(end, heard.scores.duration)
        if (key := (heard.name, start, end)) not in self._known:
            self._known[key] = len(self.excerpts)
            self.excerpts.append({"start": start, "end": end, **self._media(heard, start, end)})
        lanes = [_lane(heard, label, start, end) for label in labels]
        self.cards.append({"recording": printable(heard.name), "excerpt": self._known[key], "lanes": lanes})
        return self.cards[-1]

    def _media(self, heard: Heard, start: float, end: float) -> dict[str, Any]:
        if heard.read is None:
            return {"lack": "No spectrogram or sound: the audio file has gone or changed since the run."}
        rate, number = heard.scores.grid.sample_rate, len(self.excerpts)
        picture = None
        if not self._is_full:
            samples = np.pad(heard.read(start, end - start), (0, 1))
            picture = self.store(number, "jpg", _picture(samples))
        if picture is None:
            self._is_full = True
            return {"lack": "The page has no room for more spectrograms and sounds; glmt review has."}
        media: dict[str, Any] = {"picture": picture, "ticks": frequency_ticks(rate)}
        if self.with_audio:
            # Ultrasound is played slower, and infrasound faster.
            speed = (
                1 / math.ceil(rate / 32000)
                if rate > _AUDIBLE_RATES[1]
                else math.ceil(_AUDIBLE_RATES[0] / rate)
            )
            file, loudest = io.BytesIO(), max(float(np.abs(samples).max()), 1e-3)
            soundfile.write(
                file,
                samples * (0.7 / loudest),
                round(rate * speed),
                "PCM_16",
                format="FLAC",
                compression_level=0,
            )
            media |= {"sound": self.store(number, "flac", file.getvalue()), "speed": speed}
        return media

    @property
    def content(self) -> dict[str, Any]:
        return {"cards": self.cards, "excerpts": self.excerpts}


def _picture(samples: np.ndarray) -> bytes:
    levels = band_levels(samples, -(-len(samples) // _COLUMNS)).T[::-1]
    floor = max(float(np.quantile(levels, 0.15)), float(levels.max()) - RANGE_DB)
    shades = (levels - floor) / max(float(levels.max()) - floor, 20)
    file = io.BytesIO()
    Image.fromarray(colormaps["magma"](shades, bytes=True)[..., :3]).save(file, "JPEG", quality=80)
    return file.getvalue()


def _lane(heard: Heard, label: str, start: float, end: float) -> dict[str, Any]:
    lane: dict[str, Any] = {"label": printable(label), "curve": []}
    for side in ("truth", "found"):
        spans = heard.spans.get((side, label), np.zeros((0, 2)))
        lane[side] = spans[(spans[:, 1] >= start) & (spans[:, 0] <= end)].round(3).tolist()
    scores = heard.scores
    if label in scores.labels:
        curve = scores.frames[
            scores.grid.frames(start) : scores.grid.frames(end) + 1, scores.labels.index(label)
        ]
        starts = np.arange(0, len(curve), -(-len(curve) // _CURVE_POINTS) or 1)
        lane["curve"] = (
            (100 * np.maximum.reduceat(curve, starts)).round().astype(int).tolist() if len(curve) else []
        )
    return lane


def embedded(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def in_page(most_bytes: float = math.inf) -> Store:
    """For a page that needs no other file."""

    def store(_number: int, ending: str, content: bytes) -> str | None:
        nonlocal most_bytes
        most_bytes -= len(content)
        return (
            embedded({"jpg": "image/jpeg", "flac": "audio/flac"}[ending], content) if most_bytes > 0 else None
        )

    return store


def render_page(template: str, **content: Any) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return pages.get_template(template).render(version=__version__, **content)
