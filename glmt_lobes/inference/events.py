"""Events from scores that arrive piece by piece."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from glmt_lobes.core.types import ClipScores, DecodeSettings, Event
from glmt_lobes.decoding.decode import ScoreSet, decode, events_from_extents, events_from_levels
from glmt_lobes.decoding.levels import context_frames
from glmt_lobes.decoding.peaks import ExtentStream
from glmt_lobes.inference.prompt import PromptScorer, within_delay
from glmt_lobes.inference.windows import WindowScorer, joined


def decode_pieces(pieces: Iterable[ClipScores], settings: DecodeSettings) -> Iterator[Event]:
    """The events that `decode` finds in the joined pieces, each as soon as it is final."""
    finder = (_Peaks if settings.edges else _Stretches)(settings)
    held = None  # Scores from frame `held_from` on. Those before frame `decided` are context only.
    held_from = decided = 0

    def decide(scores: ClipScores, until: int, is_last: bool) -> list[Event]:
        curves = ScoreSet([scores]).levels(settings)[0][decided - held_from : until - held_from]
        return sorted(finder.add(curves, scores, decided, is_last), key=lambda event: event.offset)

    for piece in pieces:
        if piece.clip.ndim == 1:
            yield from decode(piece, settings)
            return
        held = piece if held is None else joined([held, piece])
        context = context_frames(settings, piece.grid)
        if (until := held_from + len(held.frames) - context) > decided:
            yield from decide(held, until, is_last=False)
            spent = max(until - context - held_from, 0)
            held = replace(held, frames=held.frames[spent:], clip=held.clip[spent:])
            held_from, decided = held_from + spent, until
    if held is not None:
        yield from decide(held, held_from + len(held.frames), is_last=True)


class _Stretches:
    """Joins the paper's events across pieces. It keeps no scores, however long an event lasts."""

    def __init__(self, settings: DecodeSettings) -> None:
        self._settings = settings
        self._ongoing: dict[str, Event] = {}

    def add(self, curves: np.ndarray, scores: ClipScores, first_frame: int, is_last: bool) -> list[Event]:
        settings, ongoing, ended = self._settings, self._ongoing, []
        for event in events_from_levels(
            curves, scores.labels, scores.grid, settings, scores.duration, first_frame
        ):
            if (before := ongoing.pop(event.label, None)) and before.offset == event.onset:
                confidence = max(before.confidence or 0, event.confidence or 0)
                event = replace(event, onset=before.onset, confidence=confidence)
            elif before:
                ended.append(before)
            ongoing[event.label] = event
        for label in list(ongoing):
            if is_last or curves[-1, scores.labels.index(label)] <= np.float32(settings.thresholds[label]):
                ended.append(ongoing.pop(label))
        return ended


class _Peaks:
    def __init__(self, settings: DecodeSettings) -> None:
        self._settings = settings
        self._streams = {label: ExtentStream(edge) for label, edge in settings.edges.items()}

    def add(self, curves: np.ndarray, scores: ClipScores, first_frame: int, is_last: bool) -> list[Event]:
        ended = []
        for label, curve in zip(scores.labels, curves.T, strict=True):
            if len((extents := self._streams[label].add(curve, is_last)).first):
                ended += events_from_extents(extents, label, scores.grid, self._settings, scores.duration)
        return ended


def streaming(
    scorer: WindowScorer, settings: DecodeSettings, delay: float | None = None
) -> tuple[WindowScorer | PromptScorer, DecodeSettings, float]:
    """The scorer and decoding for a stream, and the most seconds that an event then comes after its end."""
    usual = stream_delay(scorer, settings)
    if delay is None or delay >= usual:
        return replace(scorer, is_live=True), settings, usual
    return *within_delay(scorer, settings, delay), delay


def stream_delay(scorer: WindowScorer, settings: DecodeSettings) -> float:
    """At most this many seconds of audio pass between an event's end and `decode_pieces` yielding it."""
    wait = scorer.lookahead_frames + context_frames(settings, scorer.grid)
    return scorer.grid.seconds(max(wait, scorer.longest_whole / scorer.grid.hop) + 1)


def by_onset(events: Iterable[Event], labels: Sequence[str]) -> list[Event]:
    """Events in the order that `decode` gives."""
    return sorted(events, key=lambda event: (event.onset, labels.index(event.label)))
