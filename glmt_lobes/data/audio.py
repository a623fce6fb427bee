"""Audio files as mono float32 at a chosen rate."""

from pathlib import Path

import numpy as np
import soundfile
import soxr

from glmt_lobes.core.errors import GlmtError


def read_audio(path: Path, sample_rate: int, start: float = 0.0, duration: float | None = None) -> np.ndarray:
    """The channel mean of a file, or of `duration` seconds from `start`."""
    try:
        with soundfile.SoundFile(path) as file:
            file_rate = file.samplerate
            if start:
                file.seek(round(start * file_rate))
            count = -1 if duration is None else round(duration * file_rate)
            samples = file.read(count, dtype="float32", always_2d=True).mean(axis=1)
    except soundfile.SoundFileError as error:
        raise GlmtError(f"cannot read {path}: {error}") from None
    return samples if file_rate == sample_rate else soxr.resample(samples, file_rate, sample_rate)
