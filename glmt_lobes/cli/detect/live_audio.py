"""Audio that arrives through a pipe: WAV, or bare 16-bit samples."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import soundfile

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.audio import to_mono_at_rate

_NAME = "standard input"
_SAMPLE_BYTES = {
    "PCM_U8": 1,
    "ULAW": 1,
    "ALAW": 1,
    "PCM_16": 2,
    "PCM_24": 3,
    "PCM_32": 4,
    "FLOAT": 4,
    "DOUBLE": 8,
}
_LONGEST_HEADER = 2**24
#: A program that cannot know the length writes 0, or a number near 2 or 4 GB.
_PLACEHOLDER_SIZE = 0x7FF00000
_NOT_WAV = (
    f"{_NAME} is not uncompressed WAV. Pipe it through `ffmpeg -i - -f wav -`, "
    "or give --rate for bare 16-bit samples"
)


@dataclass(frozen=True)
class _Encoding:
    rate: int
    channels: int
    subtype: str = "PCM_16"
    size: int | None = None  #: In bytes; None runs to the end of the stream.


def stream_pipe(
    pipe: io.BufferedIOBase, sample_rate: int, raw_rate: int | None = None, raw_channels: int = 1
) -> Iterator[np.ndarray]:
    """Mono samples at `sample_rate`, as soon as they arrive. With `raw_rate`, no header is expected."""
    encoding = _Encoding(raw_rate, raw_channels) if raw_rate else _read_header(pipe)
    yield from to_mono_at_rate(_blocks(pipe, encoding), encoding.rate, sample_rate, _NAME)


def _read_header(pipe: io.BufferedIOBase) -> _Encoding:
    """Given the pipe itself, libsndfile would take a placeholder size at its word, and stop within hours."""
    header = pipe.read(12)
    if not header:
        raise GlmtError(f"{_NAME} holds no audio")
    if header[8:] != b"WAVE":
        raise GlmtError(_NOT_WAV)
    while True:
        chunk = pipe.read(8)
        header += chunk
        size = int.from_bytes(chunk[4:], "little")
        if chunk.startswith(b"data"):
            break
        if not chunk[:4].strip(b"\0") or len(header) + size > _LONGEST_HEADER:
            raise GlmtError(_NOT_WAV)
        header += pipe.read(size + size % 2)
    try:
        info = soundfile.info(io.BytesIO(header))
    except soundfile.SoundFileError:
        raise GlmtError(_NOT_WAV) from None
    if info.subtype not in _SAMPLE_BYTES:
        raise GlmtError(_NOT_WAV)
    return _Encoding(
        info.samplerate, info.channels, info.subtype, size if 0 < size < _PLACEHOLDER_SIZE else None
    )


def _blocks(pipe: io.BufferedIOBase, encoding: _Encoding) -> Iterator[np.ndarray]:
    frame_bytes = encoding.channels * _SAMPLE_BYTES[encoding.subtype]
    left = encoding.size or 2**63
    pending = b""
    while left and (arrived := pipe.read1(min(left, 2**18))):
        left -= len(arrived)
        pending += arrived
        whole = len(pending) - len(pending) % frame_bytes
        if whole:
            yield soundfile.read(
                io.BytesIO(pending[:whole]),
                dtype="float32",
                always_2d=True,
                format="RAW",
                subtype=encoding.subtype,
                endian="LITTLE",
                samplerate=encoding.rate,
                channels=encoding.channels,
            )[0]
        pending = pending[whole:]
