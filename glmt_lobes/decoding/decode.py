"""Scores to events: the one decoder behind validation, tuning, scoring and detection."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glmt_lobes.core.types import ClipScores, DecodeSettings, Event, FrameGrid
from glmt_lobes.decoding.levels import SCORE_STEPS, levels, mirrored_lengths, window_frames
from glmt_lobes.decoding.peaks import Extents, find_extents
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

    @cached_property
    def highest(self) -> np.ndarray:
        return np.fmax.reduce(self.frames, axis=(1, 2))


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
        # For peaks, the clips lie end to end with a silent frame after each.
        self._numbers = np.array([number for numbers in by_shape.values() for number in numbers], int)
        self._durations = np.array([scores[number].duration for number in self._numbers])
        self._starts = np.cumsum([0, *(len(scores[number].frames) + 1 for number in self._numbers)])
        self._joined_key: object = None

    def decode(self, settings: DecodeSettings) -> EventTable:
        return EventTable.join(
            self.decode_class(column, settings, [settings.thresholds[label]])
            for column, label in enumerate(self.labels)
        )

    def events(self, settings: DecodeSettings) -> list[list[Event]]:
        """Each clip's events by onset, with their confidences."""
        found: list[list[Event]] = [[] for _ in range(self.clip_count)]
        for column, label in enumerate(self.labels):
            # Gates and smoothing raise no level above the highest score.
            least = settings.thresholds[label] - 1 / SCORE_STEPS
            if not (batches := [batch for batch in self._batches if batch.highest[column] > least]):
                continue
            if settings.edges:
                table, confidence = self.peaks(column, settings)
                kept = _is_kept(table.onset, table.offset, confidence, label, settings)
                parts: list[tuple[np.ndarray, ...]] = [
                    (table.clip[kept], table.onset[kept], table.offset[kept], confidence[kept])
                ]
            else:
                parts = []
                for batch, curves in self._levels(column, settings, False, batches):
                    row, *spans = _confident_stretches(
                        curves, settings.thresholds[label], self.grid, batch.durations
                    )
                    parts.append((batch.numbers[row], *spans))
            for part in parts:
                for number, *span in zip(*(values.tolist() for values in part), strict=True):
                    found[number].append(Event(label, *span))
        return [sorted(events, key=lambda event: event.onset) for events in found]

    def sweep(self, settings: DecodeSettings) -> EventTable:
        """The events at each operating point, which sets every threshold and clip threshold to its value."""
        return EventTable.join(
            self.decode_class(column, settings, SWEEP_THRESHOLDS.tolist(), sweep=True)
            for column in range(len(self.labels))
        )

    def decode_class(
        self,
        column: int,
        settings: DecodeSettings,
        thresholds: Sequence[float],
        windows: Sequence[float] | None = None,
        sweep: bool = False,
    ) -> EventTable:
        """One class's events. Its points are the rising thresholds, for each of the `windows` in turn.

        Several windows need a bridged class or peaks, where a window only drops the shorter events.
        """
        label = self.labels[column]
        windows = windows or [settings.windows[label]]
        if settings.edges:
            table, confidence = self.peaks(column, settings)
            point, row = np.nonzero(confidence > np.array(thresholds)[:, None])
            table = replace(table[row], point=point)
            is_long = _is_long_enough(table.onset, table.offset, np.array(windows)[:, None])
        elif len(windows) == 1:
            return self._stretches(column, replace(settings, windows={label: windows[0]}), thresholds, sweep)[
                0
            ]
        else:
            table, lengths = self._stretches(column, replace(settings, windows={label: 0}), thresholds, sweep)
            is_long = lengths >= np.array([window_frames(seconds, self.grid) for seconds in windows])[:, None]
        window, row = np.nonzero(is_long)
        return replace(table[row], point=window * len(thresholds) + table.point[row])

    def _stretches(
        self, column: int, settings: DecodeSettings, thresholds: Sequence[float], sweep: bool
    ) -> tuple[EventTable, np.ndarray]:
        """Those above each threshold, and their `mirrored_lengths`."""
        tables, lengths = [], [np.zeros(0)]
        for batch, curves in self._levels(column, settings, sweep):
            point, row, first, stop = _runs(curves, thresholds)
            onset, offset = frame_times(np.stack([first, stop]), self.grid, batch.durations[row])
            table = EventTable(point, batch.numbers[row], np.full(len(row), column), onset, offset)
            tables.append(table[onset < offset])
            lengths.append(mirrored_lengths(first, stop, curves.shape[1])[onset < offset])
        return EventTable.join(tables), np.concatenate(lengths)

    def peaks(self, column: int, settings: DecodeSettings) -> tuple[EventTable, np.ndarray]:
        """One class's peaks of any length, and their confidences."""
        label = self.labels[column]
        # Tuning asks for one class and gap with several edges in a row.
        if (key := (column, settings.gate, settings.gaps.get(label))) != self._joined_key:
            rows = [np.pad(curves, ((0, 0), (0, 1))) for _, curves in self._levels(column, settings, False)]
            self._joined_key, self._joined = key, np.concatenate([np.zeros(0), *rows], axis=None)
        first, stop, confidence = find_extents(self._joined, settings.edges[label])
        row = np.searchsorted(self._starts, (first + stop) / 2, side="right") - 1
        onset, offset = frame_times(
            np.stack([first, stop]) - self._starts[row], self.grid, self._durations[row]
        )
        table = EventTable(np.zeros_like(row), self._numbers[row], np.full(len(row), column), onset, offset)
        return table[onset < offset], confidence[onset < offset]

    def levels(self, settings: DecodeSettings, sweep: bool = False) -> list[np.ndarray]:
        """Each clip's gated, smoothed scores as `[time, class]`."""
        clips = [np.zeros((0, len(self.labels)), np.float32)] * self.clip_count
        for parts in zip(*(self._levels(c, settings, sweep) for c in range(len(self.labels))), strict=True):
            stacked = np.stack([curves for _, curves in parts], axis=-1)
            for number, curves in zip(parts[0][0].numbers, stacked, strict=True):
                clips[number] = curves
        return clips

    def _levels(
        self, column: int, settings: DecodeSettings, sweep: bool, batches: Sequence[_Batch] | None = None
    ) -> Iterator[tuple[_Batch, np.ndarray]]:
        label = self.labels[column]
        for batch in self._batches if batches is None else batches:
            yield batch, levels(batch.frames[column], batch.clip[column], label, self.grid, settings, sweep)


def frame_times(frames: np.ndarray, grid: FrameGrid, duration: np.ndarray | float) -> np.ndarray:
    """Whole milliseconds inside the audio, so that a written file scores as the events do."""
    return np.clip(np.rint(frames * grid.seconds(1000)), 0, np.floor(duration * 1000 + 1e-6)) / 1000


def _is_long_enough(onset: np.ndarray, offset: np.ndarray, shortest: np.ndarray | float) -> np.ndarray:
    return (offset - onset).round(3) >= np.maximum(shortest, 0.001)


def _is_kept(
    onset: np.ndarray, offset: np.ndarray, confidence: np.ndarray, label: str, settings: DecodeSettings
) -> np.ndarray:
    return _is_long_enough(onset, offset, settings.windows[label]) & (confidence > settings.thresholds[label])


def events_from_extents(
    extents: Extents, label: str, grid: FrameGrid, settings: DecodeSettings, duration: float
) -> list[Event]:
    onset, offset = frame_times(np.stack([extents.first, extents.stop]), grid, duration)
    is_kept = _is_kept(onset, offset, extents.confidence, label, settings)
    return [
        Event(label, *row) for row in np.stack([onset, offset, extents.confidence], axis=1)[is_kept].tolist()
    ]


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


def _confident_stretches(
    curves: np.ndarray, threshold: float, grid: FrameGrid, durations: np.ndarray, first_frame: int = 0
) -> tuple[np.ndarray, ...]:
    """The row, onset, offset and highest level of each stretch of `[row, time]` above a threshold."""
    _, row, first, stop = _runs(curves, [threshold])
    onset, offset = frame_times(first_frame + np.stack([first, stop]), grid, durations[row])
    borders = (row * curves.shape[1] + np.stack([first, stop])).T.ravel()
    highest = np.maximum.reduceat(np.append(curves, 0), borders)[::2].astype(float).round(4)
    return tuple(values[onset < offset] for values in (row, onset, offset, highest))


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
    events: list[Event] = []
    for label, curve in zip(labels, curves.T, strict=True):
        if curve.max() > (threshold := np.float32(settings.thresholds[label])):
            _, *spans = _confident_stretches(
                curve[None], float(threshold), grid, np.array([duration]), first_frame
            )
            events += (Event(label, *span) for span in np.stack(spans, axis=1).tolist())
    return sorted(events, key=lambda event: event.onset)


def decode(scores: ClipScores, settings: DecodeSettings) -> list[Event]:
    """The events of one clip or recording, by onset."""
    return ScoreSet([scores]).events(settings)[0]
