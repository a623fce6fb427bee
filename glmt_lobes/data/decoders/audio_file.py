"""One audio file, read by libsndfile where that gives all of its sound."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import soundfile

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.decoders import pcm

_BLOCK_VALUES = 2**18
#: Lengths that differ by less are the same: writers count a header in, and codecs pad.
_SLACK_SECONDS = 0.15
#: libsndfile reads a cut file as a short one, and says so only in its log.
_SHORT_CHUNK = re.compile(r"^\s*(?:data|SSND|riff|Riff size)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)
#: For each compressed file that was seen, whether it goes on after the length that libsndfile finds.
_outlasts_header: dict[tuple[int, ...], bool] = {}


class _SequentialFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        # Otherwise soundfile seeks after each read, which garbles MP3.
        return False


class AudioFile:
    def __init__(self, path: Path, raw: BinaryIO, stack: ExitStack) -> None:
        self._raw, self._status = raw, os.fstat(raw.fileno())
        self._file: Any = None
        self._media: Any = None
        self._places: list[range] = []
        self._stated: float | None = None
        self._reached = 0
        with suppress(soundfile.LibsndfileError):
            self._file = stack.enter_context(_SequentialFile(os.dup(raw.fileno())))
        if self._file is None and self._find_wav_samples():
            self.rate: int = self._encoding.rate
            return
        if self._file is None or self._file.format == "FLAC":  # libsndfile stops at FLAC's stated length.
            self._media = _open_media(raw)
            self._stated = self._media.stated_seconds
        elif self._file.format in pcm.BYTE_ORDERS and self._file.subtype in pcm.SAMPLE_BYTES:
            self._find_samples()
        elif self._file.format in ("MP3", "OGG") and self._goes_on(path):
            self._media = _open_media(raw)
        elif self._file.format == "MP3" and _has_index(path):
            self._stated = self._file.frames / self._file.samplerate
        self.rate = self._media.rate if self._media else self._file.samplerate

    def _find_wav_samples(self) -> bool:
        """libsndfile opens no WAV that has another joined to it."""
        self._raw.seek(0)
        if header := pcm.read_wav_header(self._raw):
            (self._encoding, size), first, end = header, self._raw.tell(), self._status.st_size
            self._places = pcm.sample_bytes(self._raw, range(first, min(first + size, end)), end, "WAV")
        return bool(header)

    def _find_samples(self) -> None:
        file, raw = self._file, self._raw
        endian = file.endian if file.endian in ("LITTLE", "BIG") else pcm.BYTE_ORDERS[file.format]
        self._encoding = pcm.Encoding(file.samplerate, file.channels, file.subtype, endian)
        file.seek(0)
        first, size = raw.tell(), self._encoding.frame_bytes
        stated = range(first, first + file.frames * size)
        if (places := pcm.sample_bytes(raw, stated, self._status.st_size, file.format)) != [stated]:
            self._places = places
        raw.seek(first)

    def _goes_on(self, path: Path) -> bool:
        """As joined files do, and variable-rate MP3 files with no index."""
        status = self._status
        if (
            key := (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)
        ) not in _outlasts_header:
            _outlasts_header[key] = False
            with path.open("rb") as second, suppress(ValueError):
                seconds = _open_media(second).packet_seconds()
                _outlasts_header[key] = (
                    seconds > self._file.frames / self._file.samplerate + 2 * _SLACK_SECONDS
                )
        return _outlasts_header[key]

    def blocks(self, first: int = 0, count: int | None = None) -> Iterator[np.ndarray]:
        """`count` frames as `[time, channel]`, or all that are left. Call it once."""
        left, self._reached = count, first
        frames = _BLOCK_VALUES // (self._file.channels if self._file is not None else 2)
        for block in self._from(first, min(frames, count or frames)) if count != 0 else ():
            block = block[:left]
            self._reached += len(block)
            yield block
            if left is not None and not (left := left - len(block)):
                return

    def _from(self, first: int, frames: int) -> Iterator[np.ndarray]:
        if self._media:
            yield from self._media.blocks(first, frames)
        elif self._places:
            yield from pcm.blocks_at(self._raw, self._places, self._encoding, first, frames)
        elif first < self._file.frames:
            if first:
                self._file.seek(first)
            left = self._file.frames - first
            while left and len(block := self._file.read(min(frames, left), "float32", always_2d=True)):
                left -= len(block)
                yield block

    @property
    def shortfall(self) -> str | None:
        """Once the file is read to its end: what is missing of it, if anything."""
        seconds = self._reached / self.rate
        if self._stated is not None and seconds < self._stated - _SLACK_SECONDS:
            return f"is cut short: {seconds:,.1f} s of {self._stated:,.1f} s were read"
        if self._media:
            return f"is damaged in part: {seconds:,.1f} s were read" if self._media.is_damaged else None
        log = "" if self._places else self._file.extra_info
        if chunk := _SHORT_CHUNK.search(log):
            stated, present = map(int, chunk.groups())
            is_placeholder = stated == 2**31 or stated % 2**31 >= pcm.PLACEHOLDER_SIZE
            whole = seconds * stated / max(present, 1)
            if seconds < whole - _SLACK_SECONDS and not is_placeholder:
                return f"is cut short: {seconds:,.1f} s of {whole:,.1f} s were read"
        if "lacks an end-of-stream" in log and "Junk after" in log:
            return f"is cut short: {seconds:,.1f} s were read"
        return None


def _has_index(mp3: Path) -> bool:
    """Without one in its first frame, an MP3 file's length is a guess."""
    with mp3.open("rb") as file:
        head = file.read(10)
        file.seek(
            sum(byte << 7 * place for place, byte in enumerate(head[:5:-1])) if head[:3] == b"ID3" else 0
        )
        return bool(re.search(b"Xing|Info", file.read(64)))


def _open_media(raw: BinaryIO) -> Any:
    from glmt_lobes.data.decoders.media import Media  # Not at the top, which WAV would wait for.

    return Media(raw)


@contextmanager
def open_audio(path: Path) -> Iterator[AudioFile]:
    """The content decides the format, and not the name."""
    try:
        with ExitStack() as stack:
            raw = stack.enter_context(Path(path).open("rb", buffering=0))
            if not raw.seekable():
                raise ValueError("it is a pipe. `glmt detect MODEL -` reads streams")
            yield AudioFile(Path(path), raw, stack)
    except OSError as error:
        raise GlmtError(f"cannot read {path}: {error.strerror}") from None
    except soundfile.LibsndfileError as error:
        raise GlmtError(f"cannot read {path}: {error.error_string.rstrip('.')}") from None
    except ValueError as error:
        raise GlmtError(f"cannot read {path}: {error}") from None
