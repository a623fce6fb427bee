"""Where the background of a recording changes at a stroke, as at an edit or when a machine starts.

A model learns from clips with one background each. Its clip scores pool a whole window, so in a
window that spans two backgrounds they sink, and the gate shuts on real events. Windows end here instead.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.ndimage import maximum_filter1d

from glmt_lobes.core.types import FrameGrid

_SLICE_SECONDS = 0.064
_BANDS = 20
#: A change is sudden if it is complete within this many slices.
_SUDDEN_SLICES = 4
#: The least change, as a mean over the bands. Chosen on validation clips; 2 to 6 dB do about equally well.
_LEAST_CHANGE_DB = 5.0


def scene_changes(samples: np.ndarray, grid: FrameGrid, reach: int) -> np.ndarray:
    """The frames at which the quietest level of the `reach` frames before and after differs suddenly.

    Each is the strongest change within `reach` of it, so it depends on `2 * reach` frames either side.
    """
    frames_per_slice = max(1, grid.frames(_SLICE_SECONDS))
    span = reach // frames_per_slice
    levels = _band_levels(samples, frames_per_slice * grid.hop)
    if span < _SUDDEN_SLICES or len(levels) < 2 * span:
        return np.zeros(0, int)
    places = np.arange(span, len(levels) - span + 1)
    floors = sliding_window_view(levels, span, axis=0).min(axis=2)
    means = sliding_window_view(levels, _SUDDEN_SLICES, axis=0).mean(axis=2)
    lasting = floors[places] - floors[places - span]
    sudden = means[places] - means[places - _SUDDEN_SLICES]
    change = np.clip(sudden * np.sign(lasting), 0, np.abs(lasting)).mean(axis=1)
    strongest = change == maximum_filter1d(change, 2 * span + 1)
    return places[strongest & (change > _LEAST_CHANGE_DB)] * frames_per_slice


def _band_levels(samples: np.ndarray, size: int) -> np.ndarray:
    """`[slice, band]` in dB. The top tenth of the spectrum is left out, as resamplers differ there."""
    slices = samples[: len(samples) // size * size].reshape(-1, size)
    spectra = fft.rfft(slices * np.hanning(size).astype(np.float32))
    edges = np.unique(np.geomspace(0.003 * size, 0.45 * size, _BANDS + 1).astype(int))
    power = np.add.reduceat(spectra.real**2 + spectra.imag**2, edges, axis=1)[:, :-1]
    return 10 * np.log10(power + 1e-10)
