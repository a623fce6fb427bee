"""Scores to events: the one decoder behind validation, tuning, scoring and detection."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from glmt_lobes.core.types import ClipScores, DecodeSettings, Event, FrameGrid
from glmt_lobes.decoding.levels import levels, mirrored_lengths
from glmt_lobes.decoding.table import EventTable, ranges

#: The operating points of PSDS.
SWEEP_THRESHOLDS = np.arange(1, 100, 2) / 100


@dataclass(frozen=True, eq=False)
class _Batch:
    """Clips of one length, which are filtered together."""

    numbers: np.ndarray
    durations: np.ndarray
    frames: np.ndarray  #: `[class, clip, time]`
    clip: np.ndarray  #: `[class, clip, time or 1]`


class ScoreSet:
    """One detector's scores for some clips, arranged for decoding them many times."""

    def __init__(self, scores: Sequence[ClipScores]) -> None:
        self.labels, self.grid, self.clip_count = scores[0].labels, scores[0].grid, len(scores)
        by_shape = defaultdict(list)
        for number, item in enumerate(scores):
            if len(item.frames):
                by_shape[len(item.frames), item.clip.ndim].append(number)
        self._batches = [
            _Batch(
                np.array(numbers),
                np.array([scores[number].duration for number in numbers]),
                np.stack([scores[number].frames.T for number in numbers], axis=1, dtype=np.float32).copy(),
                np.stack(
                    [np.atleast_2d(scores[number].clip).T for number in numbers], axis=1, dtype=np.float32
                ),
            )
            for numbers in by_shape.values()
        ]

    def decode(self, settings: DecodeSettings) -> EventTable:
        return EventTable.join(
            self.decode_class(column, settings, [settings.thresholds[label]])[0]
            for column, label in enumerate(self.labels)
        )

    def sweep(self, settings: DecodeSettings) -> EventTable:
        """The events at each operating point, which sets every threshold and clip threshold to its value."""
        return EventTable.join(
            self.decode_class(column, settings, SWEEP_THRESHOLDS.tolist(), sweep=True)[0]
            for column in range(len(self.labels))
        )

    def decode_class(
        self, column: int, settings: DecodeSettings, thresholds: Sequence[float], sweep: bool = False
    ) -> tuple[EventTable, np.ndarray]:
        """One class's events, and their `mirrored_lengths`. The rising thresholds are the table's points."""
        tables, lengths = [], [np.zeros(0)]
        for batch, curves in self._levels(column, settings, sweep):
            point, row, first, stop = _runs(curves, thresholds)
            onset, offset = frame_times(np.stack([first, stop]), self.grid, batch.durations[row])
            table = EventTable(point, batch.numbers[row], np.full(len(row), column), onset, offset)
            tables.append(table[onset < offset])
            lengths.append(mirrored_lengths(first, stop, curves.shape[1])[onset < offset])
        return EventTable.join(tables), np.concatenate(lengths)

    def levels(self, settings: DecodeSettings, sweep: bool = False) -> list[np.ndarray]:
        """Each clip's gated, smoothed scores as `[time, class]`."""
        clips = [np.zeros((0, len(self.labels)), np.float32)] * self.clip_count
        for parts in zip(*(self._levels(c, settings, sweep) for c in range(len(self.labels))), strict=True):
            stacked = np.stack([curves for _, curves in parts], axis=-1)
            for number, curves in zip(parts[0][0].numbers, stacked, strict=True):
                clips[number] = curves
        return clips

    def _levels(
        self, column: int, settings: DecodeSettings, sweep: bool
    ) -> Iterator[tuple[_Batch, np.ndarray]]:
        label = self.labels[column]
        for batch in self._batches:
            yield batch, levels(batch.frames[column], batch.clip[column], label, self.grid, settings, sweep)


def frame_times(frames: np.ndarray, grid: FrameGrid, duration: np.ndarray | float) -> np.ndarray:
    """Whole milliseconds inside the audio, so that a written file scores as the events do."""
    return np.minimum(np.rint(frames * grid.seconds(1000)), np.floor(duration * 1000 + 1e-6)) / 1000


def _runs(curves: np.ndarray, thresholds: Sequence[float]) -> tuple[np.ndarray, ...]:
    """Threshold number, row, first frame and end frame of every stretch above any of the thresholds."""
    limits = np.array(thresholds, np.float32)
    rows = np.flatnonzero(curves.max(axis=1) > limits[0])
    width = curves.shape[1] + 2
    exceeded = np.zeros((len(rows), width), np.int16)
    exceeded[:, 1:-1] = np.searchsorted(limits, curves[rows])
    exceeded = exceeded.ravel()
    changes = np.flatnonzero(exceeded[1:] != exceeded[:-1])
    before, after = exceeded[changes], exceeded[changes + 1]
    crossed = np.abs(after - before)
    points = ranges(np.minimum(before, after), crossed)
    # The crossings of any one threshold go up and down by turns.
    order = np.argsort(points.astype(np.int16), kind="stable")
    first, stop = np.repeat(changes, crossed)[order].reshape(-1, 2).T
    return points[order][::2], rows[first // width], first % width, stop % width


def events_from_levels(
    curves: np.ndarray,
    labels: Sequence[str],
    grid: FrameGrid,
    settings: DecodeSettings,
    duration: float,
    first_frame: int = 0,
) -> list[Event]:
    """The events in `[time, class]` levels, by onset. An event's confidence is its highest level."""
    if not len(curves):
        return []
    events = []
    for label, curve in zip(labels, curves.T, strict=True):
        _, _, first, stop = _runs(curve[None], [settings.thresholds[label]])
        onsets, offsets = frame_times(first_frame + np.stack([first, stop]), grid, duration).tolist()
        for start, end, onset, offset in zip(first, stop, onsets, offsets, strict=True):
            if onset < offset:
                events.append(Event(label, onset, offset, round(float(curve[start:end].max()), 4)))
    return sorted(events, key=lambda event: event.onset)


def decode(scores: ClipScores, settings: DecodeSettings) -> list[Event]:
    """The events of one clip or recording, by onset."""
    curves = ScoreSet([scores]).levels(settings)[0]
    return events_from_levels(curves, scores.labels, scores.grid, settings, scores.duration)
