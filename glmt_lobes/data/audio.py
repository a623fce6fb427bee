"""Audio files as mono float32 at a chosen rate."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import soxr

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.text import printable
from glmt_lobes.core.types import Clip
from glmt_lobes.data.decoders.audio_file import open_audio

log = logging.getLogger(__name__)

LOWEST_RATE, HIGHEST_RATE = 1000, 10**7
#: Float recorders may pass full scale, but not by 60 dB: such samples are unscaled integers.
_LOUDEST = 1000.0
#: Unrelated channels keep their energy in a sum. Ones that keep under this share are wired in opposite phase.
_CANCELLED_SHARE = 0.2
#: A stream has no end at which to judge that, so it is judged from here on.
_JUDGED_SECONDS = 60


def to_mono(
    blocks: Iterable[np.ndarray], rate: int, name: str, channel: int | None = None, is_whole: bool = True
) -> Iterator[np.ndarray]:
    """The mean of the channels of `[time, channel]` blocks, or one `channel`, counted from 1."""
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise GlmtError(f"cannot read {name}: its rate is {rate} Hz, and the limits are 1 kHz and 10 MHz")
    heard, apart, summed = 0, 0.0, 0.0

    def refuse_cancelled() -> None:
        if is_whole and summed < _CANCELLED_SHARE * apart:
            raise GlmtError(f"cannot read {name}: its channels cancel each other. Pick one with --channel 1")

    for block in blocks:
        if channel is not None:
            if not 1 <= channel <= block.shape[1]:
                raise GlmtError(
                    f"cannot read {name}: it has no channel {channel}, only 1 to {block.shape[1]}"
                )
            block = block[:, channel - 1 : channel]
        if not max(block.max(initial=0.0), -block.min(initial=0.0)) <= _LOUDEST:
            raise GlmtError(f"cannot read {name}: it has samples that are NaN, or far outside -1 to 1")
        if block.shape[1] == 1:
            yield np.ascontiguousarray(block[:, 0])
            continue
        # Quicker than sum(axis=1), whose inner loop would run over the few channels.
        total = sum(block.T[1:], start=block[:, 0])
        apart, summed = (
            apart + float(np.einsum("tc,tc", block, block)),
            summed + float(np.einsum("t,t", total, total)),
        )
        if (heard := heard + len(block)) > _JUDGED_SECONDS * rate:
            refuse_cancelled()
        yield total / np.float32(block.shape[1])
    refuse_cancelled()


def at_rate(blocks: Iterable[np.ndarray], rate: int, new_rate: int) -> Iterator[np.ndarray]:
    """Where the blocks are cut changes no sample."""
    if rate == new_rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(rate, new_rate, 1)
    yield from map(resampler.resample_chunk, blocks)
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def stream_audio(
    path: Path,
    sample_rate: int,
    start: float = 0.0,
    duration: float | None = None,
    channel: int | None = None,
) -> Iterator[np.ndarray]:
    """The samples of `read_audio`, a block at a time. A file that is cut short is named in the log."""
    with open_audio(path) as file:
        count = None if duration is None else round(duration * file.rate)
        blocks = file.blocks(round(start * file.rate), count)
        yield from at_rate(
            to_mono(blocks, file.rate, str(path), channel, count is None), file.rate, sample_rate
        )
        if count is None and file.shortfall:
            log.warning("%s %s", printable(str(path)), file.shortfall)


def read_audio(
    path: Path,
    sample_rate: int,
    start: float = 0.0,
    duration: float | None = None,
    channel: int | None = None,
) -> np.ndarray:
    """A file's sound, or `duration` seconds of it from `start`."""
    return np.concatenate(
        [np.zeros(0, np.float32), *stream_audio(path, sample_rate, start, duration, channel)]
    )


def read_clip(clip: Clip, sample_rate: int, start: float = 0.0, duration: float | None = None) -> np.ndarray:
    """A clip's sound, or part of it."""
    duration = clip.duration - start if duration is None else duration
    return read_audio(clip.audio, sample_rate, clip.start + start, duration, clip.channel)
