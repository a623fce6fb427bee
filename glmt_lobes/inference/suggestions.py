"""Which excerpts of unlabelled audio are most worth labelling."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from glmt_lobes.core.types import WHOLE_CLIP_WINDOWS, ClipScores, DecodeSettings, Event
from glmt_lobes.decoding.decode import decode
from glmt_lobes.decoding.settings import with_sensitivity

#: Events are looked for at this sensitivity, which also finds those that the model doubts.
_EAGER = 0.9
#: Each excerpt that is taken from a recording leaves its others this share of their worth.
_SAME_RECORDING = 0.7


@dataclass(frozen=True, eq=False)
class Candidate:
    recording: Path
    source: str  #: The id of the recording, or of the one that it was cut from.
    start: float
    end: float
    events: tuple[Event, ...]  #: The model's, timed from `start`.
    doubts: Mapping[str, float]  #: For each class, how much in it the model is unsure of.


def candidates(
    recording: Path, source: str, scores: ClipScores, settings: DecodeSettings, seconds: float
) -> Iterator[Candidate]:
    """The whole of a short recording. A long one is cut about every `seconds`, where no event is."""
    found, eager = decode(scores, settings), decode(scores, with_sensitivity(settings, _EAGER))
    count = 1 if scores.duration <= WHOLE_CLIP_WINDOWS * seconds else round(scores.duration / seconds)
    activity, borders = scores.frames.max(axis=1), [0.0]
    reach = scores.grid.frames(scores.duration / count / 5)
    for number in range(1, count):
        middle = scores.grid.frames(number * scores.duration / count)
        nearby = activity[middle - reach : middle + reach + 1] + 0.05 * np.abs(
            np.linspace(-1, 1, 2 * reach + 1)
        )
        borders.append(round(scores.grid.seconds(middle - reach + int(nearby.argmin())), 3))
    borders.append(scores.duration)
    by_excerpt = (_within(events, borders) for events in (found, eager))
    for (start, end), events, doubted in zip(pairwise(borders), *by_excerpt, strict=True):
        doubts: dict[str, float] = {}
        for event in doubted:
            confidence = event.confidence or 0.0
            # A sure event is worth a little too, as an example of its class.
            doubts[event.label] = doubts.get(event.label, 0) + confidence * (1.1 - confidence)
        yield Candidate(recording, source, start, end, tuple(events), doubts)


def _within(events: Sequence[Event], borders: Sequence[float]) -> list[list[Event]]:
    parts: list[list[Event]] = [[] for _ in borders[1:]]
    firsts = np.searchsorted(borders, [event.onset for event in events], side="right") - 1
    stops = np.searchsorted(borders, [event.offset for event in events]).clip(max=len(parts))
    for event, first, stop in zip(events, firsts, stops, strict=True):
        for number in range(first, stop):
            start, end = borders[number : number + 2]
            span = (round(time - start, 3) for time in (max(event.onset, start), min(event.offset, end)))
            parts[number].append(Event(event.label, next(span), next(span), event.confidence))
    return parts


def choose(pool: Iterable[Candidate], known_events: Mapping[str, int], seconds: float) -> list[Candidate]:
    """The most doubt for each second, best first. A class counts for less the more of it there is already."""
    pool = list(pool)
    labels = {label: n for n, label in enumerate(sorted({label for item in pool for label in item.doubts}))}
    entries = [
        (row, labels[label], doubt) for row, item in enumerate(pool) for label, doubt in item.doubts.items()
    ]
    rows, columns, doubts = np.array(entries).reshape(-1, 3).T
    # The tenth doubtful call of one bird in one excerpt teaches less than the first.
    rows, columns, doubts = rows.astype(int), columns.astype(int), np.sqrt(doubts)
    have = np.array([1 + np.sqrt(known_events.get(label, 0)) for label in labels])
    lengths = np.array([item.end - item.start for item in pool])
    sources = np.unique([item.source for item in pool], return_inverse=True)[1]
    # With no doubt left, the excerpts are spread at random. A scrap costs more than its length to label.
    floor, weights = 1e-6 * np.random.default_rng(0).random(len(pool)), 1 / (lengths + 1)
    chosen, is_free = list[Candidate](), np.ones(len(pool), bool)
    while (fits := is_free & ((lengths <= seconds + 1e-6) | (not chosen))).any():
        worth = (np.bincount(rows, doubts / have[columns], len(pool)) + floor) * weights
        best = int(np.where(fits, worth, -1).argmax())
        chosen.append(pool[best])
        have[columns[rows == best]] += doubts[rows == best]
        weights[sources == sources[best]] *= _SAME_RECORDING
        seconds, is_free[best] = seconds - lengths[best], False
    return chosen
