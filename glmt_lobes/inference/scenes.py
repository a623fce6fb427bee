"""Where the background of a recording changes at a stroke, as at an edit or when a machine starts.

A model learns from clips with one background each. Its clip scores pool a whole window, so in a
window that spans two backgrounds they sink, and the gate shuts on real events. Windows end here instead.
"""

import math
from collections import deque

import numpy as np
from bottleneck import move_max, move_mean, move_min

from glmt_lobes.core.types import FrameGrid
from glmt_lobes.inference.backlog import Backlog

_SLICE_SECONDS = 0.064
_BANDS = 20
#: A shorter slice has no bands to compare.
_LEAST_SLICE_SAMPLES = 8
#: A change is sudden if it is complete within this many slices.
_SUDDEN_SLICES = 4
#: The least change, as a mean over the bands. Chosen on validation clips; 2 to 6 dB do about equally well.
_LEAST_CHANGE_DB = 5.0


class SceneChanges:
    """The frames at which the quietest level, for half a `step` before and after, differs suddenly.

    Each is the strongest change within half a step of it, so it depends on a step of audio either side.
    `read_ahead` more frames are examined at a time, which changes no result.
    """

    def __init__(self, audio: Backlog, grid: FrameGrid, step: int, read_ahead: int) -> None:
        self._audio, self._hop, self._step, self._read_ahead = audio, grid.hop, step, read_ahead
        self._slice = max(1, grid.frames(_SLICE_SECONDS))
        self._span = step // 2 // self._slice
        self._found: deque[int] = deque()
        self._known = 0

    def first_within(self, after: int, until: int) -> int | None:
        if self._known < until and self._span >= _SUDDEN_SLICES:
            first = max((self._known - self._step) // self._slice, 0) * self._slice
            known = until + self._read_ahead
            samples = self._audio.between(first * self._hop, (known + self._step) * self._hop)
            frames = first + self._slice * _changes(samples, self._slice * self._hop, self._span)
            self._found += frames[(frames > self._known) & (frames <= known)].tolist()
            self._known = known
        while self._found and self._found[0] <= after:
            self._found.popleft()
        return self._found[0] if self._found and self._found[0] <= until else None


def _changes(samples: np.ndarray, size: int, span: int) -> np.ndarray:
    """In slices of `size` samples."""
    if len(samples) < 2 * span * size or size < _LEAST_SLICE_SAMPLES:
        return np.zeros(0, int)
    levels = _band_levels(samples, size)
    places = np.arange(span, len(levels) - span + 1)
    # Of the slices from each one on.
    floors = move_min(levels, span, axis=0)[span - 1 :]
    means = move_mean(levels.astype(float), _SUDDEN_SLICES, axis=0)[_SUDDEN_SLICES - 1 :]
    lasting = floors[places] - floors[places - span]
    sudden = means[places] - means[places - _SUDDEN_SLICES]
    change = np.clip(sudden * np.sign(lasting), 0, np.abs(lasting)).mean(axis=1)
    strongest = move_max(np.pad(change, span), 2 * span + 1)[2 * span :]
    return places[(change == strongest) & (change > _LEAST_CHANGE_DB)]


def _band_levels(samples: np.ndarray, size: int) -> np.ndarray:
    """`[slice, band]` in dB. The top tenth of the spectrum is left out, as resamplers differ there."""
    length = 2 ** round(math.log2(size) - 1)  # A slice's start is enough, and this length is quick.
    slices = samples[: len(samples) // size * size].reshape(-1, size)[:, :length]
    edges = np.unique(np.geomspace(max(0.003 * length, 1), 0.45 * length, _BANDS + 1).astype(int))
    spectra = np.fft.rfft(slices * np.hanning(length).astype(np.float32))
    squares = np.square(spectra.view(np.float32))  # Of the real and imaginary parts, by turns.
    return 10 * np.log10(np.add.reduceat(squares, 2 * edges, axis=1)[:, :-1] + 1e-10)
