"""Spectrograms to look at. The frequency axis is a square root, which suits voices and birds alike."""

from typing import Any

import numpy as np

BANDS, RANGE_DB = 128, 70.0


def band_levels(samples: np.ndarray, hop: int) -> np.ndarray:
    """`[time, band]` in dB, with a frame in the middle of each whole or begun hop."""
    size = 2 ** int(np.clip(np.round(np.log2(4 * hop)), 8, 12))
    size = max(size, 2 * hop)
    padded = np.pad(samples, ((size - hop) // 2, size))
    frames = np.lib.stride_tricks.sliding_window_view(padded, size)[: len(samples) : hop]
    spectra = np.fft.rfft(frames * np.hanning(size).astype(np.float32))
    first_bins = (np.linspace(0, 1, BANDS, endpoint=False) ** 2 * (size // 2)).round().astype(int)
    power = np.maximum.reduceat(spectra.real**2 + spectra.imag**2, first_bins, axis=1)
    return 10 * np.log10(power / size**2 + 1e-14)


def frequency_ticks(sample_rate: int) -> dict[str, float]:
    """A few round frequencies in kHz, each with its height from 0 to 1."""
    top = sample_rate / 2
    rounded = (float(f"{top * height**2:.1g}") for height in (0.25, 0.5, 0.8))
    return {f"{hertz / 1000:g}": float(np.sqrt(hertz / top)) for hertz in rounded}


def draw_levels(axes: Any, levels: np.ndarray, seconds: float, sample_rate: int) -> None:
    top = levels.max()
    extent = (0, seconds, 0, 1)
    axes.imshow(
        levels.T, "magma", origin="lower", aspect="auto", extent=extent, vmin=top - RANGE_DB, vmax=top
    )
    ticks = frequency_ticks(sample_rate)
    axes.set_yticks(list(ticks.values()), list(ticks))
    axes.set_ylabel("kHz")
