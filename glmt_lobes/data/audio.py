"""Audio files as mono float32 at a chosen rate."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
import soxr

from glmt_lobes.core.errors import GlmtError

LOWEST_RATE = 1000
_BLOCK_VALUES = 2**18
#: Float recorders may pass full scale, but not by 60 dB: such samples are unscaled integers.
_LOUDEST = 1000.0
#: How many bytes after the last sample pass for tags.
_TAG_BYTES, _TAG_BYTES_OTHERWISE = {"MP3": 2**13, "OGG": 2**16}, 2**24
_HOW_TO_CONVERT = "convert it with: ffmpeg -i INPUT OUTPUT.flac"


class _SequentialFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        # Otherwise soundfile seeks after each read, which garbles MP3 and fails on FLAC of unstated length.
        return False


@contextmanager
def _opened(path: Path) -> Iterator[_SequentialFile]:
    try:
        with Path(path).open("rb") as raw:
            if not raw.seekable():
                raise GlmtError(f"cannot read {path}: it is a pipe. `glmt detect MODEL -` reads streams")
            with _SequentialFile(os.dup(raw.fileno())) as file:
                yield file
    except OSError as error:
        raise GlmtError(f"cannot read {path}: {error.strerror}") from None
    except soundfile.LibsndfileError as error:
        cause = error.error_string.rstrip(".")
        raise GlmtError(
            f"cannot read {path} as WAV, FLAC, Ogg or MP3 ({cause}). If it is audio, {_HOW_TO_CONVERT}"
        ) from None


def _file_blocks(file: _SequentialFile, path: Path, count: int | None) -> Iterator[np.ndarray]:
    """`count` frames, or all that are left."""
    left = file.frames if count is None else count
    size = _BLOCK_VALUES // file.channels
    while left and len(block := file.read(min(left, size), dtype="float32", always_2d=True)):
        left -= len(block)
        yield block
    # libsndfile stops at the length in the header, or at its guess. That is too early for joined
    # files, for some variable-rate MP3s and for WAVs past 4 GB, and it does not say so.
    descriptor = int(file.name)
    unread = os.fstat(descriptor).st_size - os.lseek(descriptor, 0, os.SEEK_CUR)
    if count is None and unread > _TAG_BYTES.get(file.format, _TAG_BYTES_OTHERWISE):
        advice = (
            _HOW_TO_CONVERT.replace("-i", "-ignore_length 1 -i") if "WAV" in file.format else _HOW_TO_CONVERT
        )
        stated = file.frames / file.samplerate
        raise GlmtError(
            f"cannot read {path}: it goes on after the {stated:.1f} s that its header gives; {advice}"
        )


def to_mono_at_rate(
    blocks: Iterable[np.ndarray], rate: int, new_rate: int, name: str
) -> Iterator[np.ndarray]:
    """Average and resample `[time, channel]` blocks. Where the blocks are cut changes no sample."""
    if rate < LOWEST_RATE:
        raise GlmtError(f"cannot read {name}: its rate is {rate} Hz, and the lowest is {LOWEST_RATE} Hz")
    resampler = soxr.ResampleStream(rate, new_rate, 1) if rate != new_rate else None
    for block in blocks:
        if not np.abs(block).max(initial=0.0) <= _LOUDEST:
            raise GlmtError(f"cannot read {name}: it has samples that are NaN, or far outside -1 to 1")
        # Quicker than mean(axis=1), whose inner loop would run over the few channels.
        samples = sum(block.T[1:], start=block[:, 0]) / np.float32(block.shape[1])
        yield resampler.resample_chunk(samples) if resampler else samples
    if resampler:
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def stream_audio(
    path: Path, sample_rate: int, start: float = 0.0, duration: float | None = None
) -> Iterator[np.ndarray]:
    """The samples of `read_audio`, a block at a time."""
    with _opened(path) as file:
        if start:
            file.seek(round(start * file.samplerate))
        count = None if duration is None else round(duration * file.samplerate)
        yield from to_mono_at_rate(_file_blocks(file, path, count), file.samplerate, sample_rate, str(path))


def read_audio(path: Path, sample_rate: int, start: float = 0.0, duration: float | None = None) -> np.ndarray:
    """The channel mean of a file, or of `duration` seconds from `start`."""
    return np.concatenate([np.zeros(0, np.float32), *stream_audio(path, sample_rate, start, duration)])
