"""Uncompressed samples, found by where they lie in a file and not by the length in its header."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import soundfile

SAMPLE_BYTES = {"PCM_U8": 1, "PCM_S8": 1, "ULAW": 1, "ALAW": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4}
SAMPLE_BYTES |= {"FLOAT": 4, "DOUBLE": 8}
#: A program that cannot know the length writes 0, or a number near 2 or 4 GB.
PLACEHOLDER_SIZE = 0x7F000000
#: The containers, and the byte order that each has unless it states another.
BYTE_ORDERS = dict.fromkeys(("WAV", "WAVEX", "RF64", "W64"), "LITTLE")
BYTE_ORDERS |= dict.fromkeys(("AIFF", "CAF", "AU"), "BIG")
_LONGEST_HEADER = 2**24
_CHUNK_NAME = re.compile(rb"[\w ]{4}")


@dataclass(frozen=True)
class Encoding:
    rate: int
    channels: int
    subtype: str = "PCM_16"
    endian: str = "LITTLE"

    @property
    def frame_bytes(self) -> int:
        return self.channels * SAMPLE_BYTES[self.subtype]

    def decode(self, content: bytes) -> np.ndarray:
        layout = {"samplerate": self.rate, "channels": self.channels, "subtype": self.subtype}
        file = io.BytesIO(content)
        return soundfile.read(
            file, dtype="float32", always_2d=True, format="RAW", endian=self.endian, **layout
        )[0]


def read_wav_header(stream: BinaryIO | io.BufferedIOBase) -> tuple[Encoding, int] | None:
    """Read up to the samples. Gives their stated size, 0 for a placeholder, or None for anything but plain
    WAV.
    """
    header = stream.read(12)
    if header[8:] != b"WAVE":
        return None
    while True:
        chunk = stream.read(8)
        header += chunk
        size = int.from_bytes(chunk[4:], "little")
        if chunk.startswith(b"data"):
            break
        if not chunk[:4].strip(b"\0") or len(header) + size > _LONGEST_HEADER:
            return None
        header += stream.read(size + size % 2)
    with suppress(soundfile.SoundFileError):
        if (info := soundfile.info(io.BytesIO(header))).subtype in SAMPLE_BYTES:
            return Encoding(
                info.samplerate, info.channels, info.subtype
            ), size if size < PLACEHOLDER_SIZE else 0
    return None


def sample_bytes(raw: BinaryIO, stated: range, file_size: int, container: str) -> list[range]:
    """Where the samples lie. What follows the `stated` ones is metadata, a joined file, or more sound.

    A recorder that dies leaves an old length in the header, and past 4 GB a WAV's length wraps around.
    """
    found, place = [stated], stated.stop + len(stated) % 2
    after_samples = True
    while place + 8 <= file_size:
        raw.seek(place)
        head = raw.read(8)
        name, size = head[:4], int.from_bytes(head[4:], "big" if container in ("AIFF", "CAF") else "little")
        is_named = bool(_CHUNK_NAME.fullmatch(name))
        if head.startswith((b"ID3", b"TAG", b"APETAGEX")) or (is_named and container == "W64"):
            break
        if name == b"RIFF":
            size = 4  # Its own chunks follow.
        elif name == b"fmt ":
            layout = raw.read(16)
            raw.seek(0)
            if layout not in raw.read(stated.start):
                raise ValueError("it is several WAV files joined, in different formats")
        elif name == b"data":
            found.append(range(place + 8, min(place + 8 + size, file_size)))
        elif not is_named or place + size > file_size:
            if after_samples:
                found[-1] = range(found[-1].start, file_size)
            break
        after_samples = name == b"data"
        place += 8 + size + size % 2
    return found


def blocks_at(
    raw: BinaryIO, places: list[range], encoding: Encoding, first: int, block_frames: int
) -> Iterator[np.ndarray]:
    """The samples at `places`, from the frame `first` on."""
    size = encoding.frame_bytes
    for place in places:
        frames = len(place) // size
        for start in range(first, frames, block_frames):
            raw.seek(place.start + start * size)
            yield encoding.decode(raw.read(min(block_frames, frames - start) * size))
        first = max(first - frames, 0)
