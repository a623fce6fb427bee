"""The frequencies at which a corpus's labelled sounds stand out."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median_high
from typing import NamedTuple

import numpy as np

from glmt_lobes.core.types import Clip
from glmt_lobes.data.audio import read_clip
from glmt_lobes.data.decoders.audio_file import open_audio

_FILES, _SPOTS, _EXCERPTS, _LEAST_PER_CLASS = 200, 24, 40, 3
_BANDS_PER_OCTAVE, _OCTAVES = 6, 11
_LONGEST_EXCERPT = 4.0  # In seconds.
#: Noise alone rises by a few dB from one frame to another.
_LEAST_RISE_DB = 6.0


def native_rate(recordings: Sequence[Clip]) -> int:
    """The median of some of the files' sample rates."""
    rates = []
    for clip in _spread(recordings, _FILES):
        with open_audio(clip.audio) as file:
            rates.append(file.rate)
    return median_high(rates)


def boxed_classes(recordings: Sequence[Clip]) -> dict[str, float]:
    """For each class whose labels are boxes on a spectrogram, where most of them begin, in Hz."""
    edges = defaultdict(list)
    for event in (event for clip in recordings for event in clip.events or ()):
        if event.lowest_hz is not None:
            edges[event.label].append(event.lowest_hz)
    return {label: median_high(found) for label, found in edges.items()}


class OccupiedRange(NamedTuple):
    """Holds the greater part of each class that stands out anywhere. Both ends are 0 if none does."""

    low: float
    high: float
    is_complete: bool  #: Whether every class does.


def occupied_range(recordings: Sequence[Clip], rate: int) -> OccupiedRange:
    edges = rate / 2 * 2 ** np.linspace(-_OCTAVES, 0, _OCTAVES * _BANDS_PER_OCTAVE + 1)
    by_class = defaultdict(list)
    for clip in recordings:
        for event in clip.events or ():
            by_class[event.label].append((clip, event.onset, event.offset))
        for tag in sorted(clip.tags or ()) if clip.events is None else ():
            by_class[tag].append((clip, 0.0, clip.duration))
    spots = [(clip, clip.duration / 2) for clip in _spread(recordings, _SPOTS)]
    usual = np.median(
        [np.median(_levels(clip, rate, at - 0.5, at + 0.5, 0.05, edges)[1], axis=1) for clip, at in spots],
        axis=0,
    )
    lows, highs = [], []
    for spans in by_class.values():
        chosen = _spread(spans, max(_EXCERPTS // len(by_class), _LEAST_PER_CLASS))
        rise = np.median([_rise(clip, start, end, rate, edges, usual) for clip, start, end in chosen], axis=0)
        if (mass := np.cumsum(np.maximum(rise - max(_LEAST_RISE_DB, rise.max() / 2), 0)))[-1]:
            first, last = np.searchsorted(mass / mass[-1], [0.1, 0.8])
            lows.append(edges[first])
            highs.append(edges[last + 1])
    return OccupiedRange(min(lows, default=0.0), max(highs, default=0.0), len(lows) == len(by_class))


def _spread(items: Sequence, count: int) -> Sequence:
    return items[:: max(len(items) // count, 1)][:count]


def _rise(
    clip: Clip, start: float, end: float, rate: int, edges: np.ndarray, usual: np.ndarray
) -> np.ndarray:
    """For each band, by how many dB an event's start is above what comes before and after it.

    A sound that fills its clip, and a tag, are set against the `usual` shape of the corpus's spectrum too.
    """
    length = min(max(end - start, 0.002), _LONGEST_EXCERPT if clip.events else 4 * _LONGEST_EXCERPT)
    reach, frame = max(2 * length, 0.25), min(length / 2, 0.125 if clip.events else 0.02)
    times, levels = _levels(clip, rate, start - reach, start + length + reach, frame, edges)
    inside = np.abs(times - start - length / 2) <= length / 2 + frame / 4
    if not inside.any():
        return np.zeros(len(usual))
    if inside.mean() < 0.8:
        return np.quantile(levels[:, inside], 0.7, axis=1) - np.median(levels[:, ~inside], axis=1)
    steady = np.median(levels, axis=1)
    return np.maximum(np.quantile(levels, 0.95, axis=1) - steady, steady - usual - np.median(steady - usual))


def _levels(
    clip: Clip, rate: int, start: float, end: float, frame: float, edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The frames' times, and the power density in dB as `[band, frame]`."""
    from scipy.signal import stft  # Not at the top, which every `glmt check` would wait for.

    start, end, size = (
        np.clip(start, 0, clip.duration),
        min(end, clip.duration),
        2 ** max(int(np.log2(frame * rate)), 6),
    )
    samples = read_clip(clip, rate, start, end - start) if end > start else np.zeros(0)
    samples = np.pad(samples, (0, max(size - len(samples), 0)))
    frequencies, times, spectrum = stft(
        samples, rate, nperseg=size, boundary=None, padded=False, scaling="psd"
    )
    summed = np.pad(np.cumsum(np.abs(spectrum).astype(float) ** 2, axis=0), ((1, 0), (0, 0)))
    first = np.searchsorted(frequencies, edges[:-1])
    stop = np.maximum(np.searchsorted(frequencies, edges[1:]), first + 1)
    power = (summed[stop] - summed[first]) / (stop - first)[:, None]
    # A band that a codec or a resampler has emptied rises with any sound, and holds nothing.
    return start + times, 10 * np.log10(power + 1e-7 * power.max() + 1e-30)
