"""Scores as steps in time, for sed_scores_eval and the threshold-independent PSDS."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from glmt_lobes.core.types import DecodeSettings
from glmt_lobes.decoding.decode import ScoreSet, frame_times


class Steps(NamedTuple):
    """One clip's."""

    times: np.ndarray  #: The borders in seconds, rising.
    levels: np.ndarray  #: `[step, class]`, between them.


def steps_of(scores: ScoreSet, durations: Sequence[float], settings: DecodeSettings) -> Iterator[Steps]:
    """The gated and smoothed scores. A peak is level at its confidence."""
    if not settings.edges:
        for duration, levels in zip(durations, scores.levels(settings, sweep=True), strict=True):
            times = frame_times(np.arange(len(levels) + 1), scores.grid, duration)
            yield Steps(np.unique(times), levels[times[:-1] < times[1:]])
        return
    peaks: list[list[tuple[int, float, float, float]]] = [[] for _ in durations]
    for column, label in enumerate(scores.labels):
        table, confidences = scores.peaks(column, settings)
        is_long = (table.offset - table.onset).round(3) >= settings.windows[label]
        rows = (values[is_long].tolist() for values in (table.clip, table.onset, table.offset, confidences))
        for number, onset, offset, confidence in zip(*rows, strict=True):
            peaks[number].append((column, onset, offset, confidence))
    for duration, found in zip(durations, peaks, strict=True):
        spans = np.array([peak[1:3] for peak in found]).reshape(-1, 2)
        times = np.unique([0, round(duration, 3), *spans.ravel()])
        levels = np.zeros((len(times) - 1, len(scores.labels)), np.float32)
        for (column, *_, confidence), (first, stop) in zip(found, np.searchsorted(times, spans), strict=True):
            levels[first:stop, column] = confidence
        yield Steps(times, levels)
