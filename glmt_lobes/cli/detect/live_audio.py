"""Audio that arrives through a pipe: WAV, or bare 16-bit samples."""

import io
import re
from collections.abc import Iterator

import numpy as np

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.audio import at_rate, to_mono
from glmt_lobes.data.decoders.pcm import Encoding, read_wav_header

_NAME = "standard input"
#: A tag, or a chunk of under 16 MB.
_METADATA = re.compile(rb"ID3|TAG|LIST|[\w ]{4}...\0", re.DOTALL)
_NOT_WAV = (
    f"{_NAME} holds no audio, or is not uncompressed WAV. Pipe it through `ffmpeg -i - -f wav -`, "
    "or give --rate for bare 16-bit samples"
)


def stream_pipe(
    pipe: io.BufferedIOBase, sample_rate: int, raw: Encoding | None = None, channel: int | None = None
) -> Iterator[np.ndarray]:
    """Mono samples at `sample_rate`, as soon as they arrive. With `raw`, no header is expected."""
    # Given the pipe itself, libsndfile would take a placeholder size at its word, and stop within hours.
    if not (found := (raw, 0) if raw else read_wav_header(pipe)):
        raise GlmtError(_NOT_WAV)
    encoding, size = found
    samples = to_mono(_blocks(pipe, encoding, size), encoding.rate, _NAME, channel)
    yield from at_rate(samples, encoding.rate, sample_rate)


def _blocks(pipe: io.BufferedIOBase, encoding: Encoding, size: int) -> Iterator[np.ndarray]:
    """After a `size` in bytes comes metadata, or else the header was out of date and the sound goes on."""
    left, pending = size or 2**63, b""
    while arrived := pipe.read1(min(left, 2**18)):
        left, pending = left - len(arrived), pending + arrived
        if not left:
            following = pipe.read(9)
            if len(following) == 9 and not _METADATA.match(following[size % 2 :]):
                left, pending = 2**63, pending + following
        if whole := len(pending) - len(pending) % encoding.frame_bytes:
            yield encoding.decode(pending[:whole])
        pending = pending[whole:]
