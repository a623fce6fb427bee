"""Events found by their shape, each with one confidence.

An event is a stretch whose levels all exceed `edge` times its own highest one, and whose neighbours don't.
No threshold has a part in that, so a lower threshold only adds events, and a dip between two sounds that
touch keeps them apart however sure the model is of both.
"""

from typing import NamedTuple

import numpy as np

#: Lower peaks are not worth a look.
LEAST_PEAK = 0.01


class Extents(NamedTuple):
    """Edges in frames, interpolated: frame i covers i to i + 1."""

    first: np.ndarray
    stop: np.ndarray
    confidence: np.ndarray  #: The mean level. The highest would be 1 for most events, and rank none.


def find_extents(curve: np.ndarray, edge: float) -> Extents:
    """Levels beyond the curve's ends count as 0."""
    levels = np.pad(curve.astype(float), 1)
    middle = levels[1:-1]
    peaks = 1 + np.flatnonzero((middle > levels[:-2]) & (middle >= levels[2:]) & (middle >= LEAST_PEAK))
    if not len(peaks):
        return Extents(*np.zeros((3, 0)))
    # A peak is part of a higher neighbour's stretch, unless the dip between them parts them.
    while len(peaks) > 1:
        heights, dips = levels[peaks], np.minimum.reduceat(levels, peaks)[:-1]
        joined = dips > edge * np.minimum(heights[:-1], heights[1:])
        if not joined.any():
            break
        is_left_lower = heights[:-1] < heights[1:]
        peaks = peaks[~(np.append(joined & is_left_lower, False) | np.append(False, joined & ~is_left_lower))]
    # Each peak now falls to its edge before it meets a neighbour.
    bounds, spans = edge * levels[peaks], np.diff(peaks, prepend=0, append=len(levels))
    below_next = np.flatnonzero(levels <= np.repeat(np.append(bounds, 0), spans))
    below_last = np.flatnonzero(levels <= np.repeat(np.append(0, bounds), spans))
    before, after = (
        below_next[np.searchsorted(below_next, peaks) - 1],
        below_last[np.searchsorted(below_last, peaks)],
    )
    left = before + (bounds - levels[before]) / (levels[before + 1] - levels[before])
    right = after - (bounds - levels[after]) / (levels[after - 1] - levels[after])
    inside = np.stack([before + 1, after], axis=1)
    # A peak that was dropped may be higher than one that it joins, which is then only its shoulder.
    highest, totals = (function.reduceat(levels, inside.ravel())[::2] for function in (np.maximum, np.add))
    is_event = highest <= levels[peaks]
    confidence = totals / (inside[:, 1] - inside[:, 0])
    return Extents(left[is_event] - 0.5, right[is_event] - 0.5, confidence[is_event].round(4))


class ExtentStream:
    """`find_extents` for a curve that arrives in pieces. It holds only what may still be part of an event."""

    def __init__(self, edge: float) -> None:
        self._edge = edge
        self._held: list[np.ndarray] = []
        self._held_from = self._seen = self._reported = 0
        self._lowest, self._highest = np.inf, 0.0

    def add(self, piece: np.ndarray, is_last: bool = False) -> Extents:
        """The events that have ended by now and were not given before."""
        self._held.append(piece := piece.astype(float))
        self._seen += len(piece)
        self._lowest, self._highest = piece.min(initial=self._lowest), piece.max(initial=self._highest)
        if self._lowest > self._edge * max(self._highest, LEAST_PEAK) and not is_last:
            return Extents(*np.zeros((3, 0)))  # One long stretch goes on.
        curve = np.concatenate(self._held)
        first, stop, confidence = find_extents(curve, self._edge)
        first, stop = first + self._held_from, stop + self._held_from
        # An edge past the middle of the newest frame was found against the padding, and not a real level.
        is_new = (stop > self._reported - 0.5) & ((stop <= self._seen - 0.5) | is_last)
        self._reported = self._seen
        lowest, highest = np.minimum.accumulate(curve[::-1]), np.maximum.accumulate(curve[::-1])
        open_frames = np.count_nonzero(lowest > self._edge * np.maximum(highest, LEAST_PEAK))
        self._lowest = lowest[open_frames - 1] if open_frames else np.inf
        self._highest = highest[open_frames - 1] if open_frames else 0.0
        # The frame before gives an event its edge, or shows that it is a shoulder.
        self._held = [curve[-open_frames - 1 :]]
        self._held_from = self._seen - len(self._held[0])
        return Extents(first[is_new], stop[is_new], confidence[is_new])
