"""Events from scores that arrive piece by piece, and the user's say in how readily they are found."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import ClipScores, DecodeSettings, Event
from glmt_lobes.decoding.decode import ScoreSet, decode, events_from_levels
from glmt_lobes.decoding.levels import context_frames
from glmt_lobes.inference.windows import WindowScorer, joined


def decode_pieces(pieces: Iterable[ClipScores], settings: DecodeSettings) -> Iterator[Event]:
    """The events that `decode` finds in the joined pieces, each as soon as it is final.

    Only the decoder's context is kept, however long an event lasts.
    """
    held = None  # Scores from frame `held_from` on. Those before frame `decided` are context only.
    held_from = decided = 0
    ongoing: dict[str, Event] = {}

    def decide(scores: ClipScores, until: int) -> Iterator[Event]:
        curves = ScoreSet([scores]).levels(settings)[0][decided - held_from : until - held_from]
        still_on = {
            label
            for label, level in zip(scores.labels, curves[-1], strict=True)
            if level > np.float32(settings.thresholds[label])
        }
        found = events_from_levels(curves, scores.labels, scores.grid, settings, scores.duration, decided)
        ended = []
        for event in found:
            if (before := ongoing.pop(event.label, None)) and before.offset == event.onset:
                confidence = max(before.confidence or 0, event.confidence or 0)
                event = replace(event, onset=before.onset, confidence=confidence)
            elif before:
                ended.append(before)
            ongoing[event.label] = event
        ended += [ongoing.pop(label) for label in list(ongoing) if label not in still_on]
        return iter(sorted(ended, key=lambda event: event.offset))

    for piece in pieces:
        if piece.clip.ndim == 1:
            yield from decode(piece, settings)
            return
        held = piece if held is None else joined([held, piece])
        context = context_frames(settings, piece.grid)
        if (until := held_from + len(held.frames) - context) > decided:
            yield from decide(held, until)
            spent = max(until - context - held_from, 0)
            held = replace(held, frames=held.frames[spent:], clip=held.clip[spent:])
            held_from, decided = held_from + spent, until
    if held is not None and (until := held_from + len(held.frames)) > decided:
        yield from decide(held, until)
    yield from ongoing.values()


def stream_delay(scorer: WindowScorer, settings: DecodeSettings) -> float:
    """At most this many seconds of audio pass between an event's end and `decode_pieces` yielding it."""
    wait = scorer.lookahead_frames + context_frames(settings, scorer.grid)
    return scorer.grid.seconds(max(wait, scorer.longest_whole / scorer.grid.hop) + 1)


def by_onset(events: Iterable[Event], labels: Sequence[str]) -> list[Event]:
    """Events in the order that `decode` gives."""
    return sorted(events, key=lambda event: (event.onset, labels.index(event.label)))


def with_sensitivity(settings: DecodeSettings, sensitivity: float) -> DecodeSettings:
    """Move every threshold alike in log-odds. 0.5 changes nothing; 0.7 takes a threshold of 0.5 to 0.3."""
    if not 0 < sensitivity < 1:
        raise GlmtError(f"the sensitivity must be above 0 and below 1, not {sensitivity:g}")
    if sensitivity == 0.5:
        return settings
    odds = sensitivity / (1 - sensitivity)

    def moved(thresholds: Mapping[str, float]) -> dict[str, float]:
        return {label: value / (value + (1 - value) * odds) for label, value in thresholds.items()}

    return replace(
        settings, thresholds=moved(settings.thresholds), clip_thresholds=moved(settings.clip_thresholds)
    )
