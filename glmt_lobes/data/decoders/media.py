"""FLAC, phones' and cameras' files, and whatever else FFmpeg's libraries decode."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, BinaryIO

import av
import numpy as np

#: A codec needs a little sound from before a place to decode it.
_RUN_UP_SECONDS = 1.0
#: A shorter jump in the timestamps is rounding. A longer one is a clock that was set, and no dropout.
_LEAST_GAP, _LONGEST_GAP = 0.03, 600.0
#: Before version 19, which needs Python 3.12, a title that is not UTF-8 would stop the reading.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}


class Media:
    """A file's first sound track. Times count from the file's start, as in a player."""

    def __init__(self, raw: BinaryIO) -> None:
        self._raw = raw
        self._open()

    def _open(self) -> None:
        (raw := self._raw).seek(0)
        try:
            # Without a whitelist, a playlist under an audio file's name could open other files and hosts.
            self._container = av.open(raw, "r", options={"protocol_whitelist": ""}, **_ANY_TAGS)
        except av.FFmpegError:
            raise ValueError("it is not audio or video in a known format, or its start is damaged") from None
        tracks = self._container.streams.audio
        if not tracks or not tracks[0].codec_context or not tracks[0].codec_context.sample_rate:
            raise ValueError("it has no sound that can be decoded")
        self._track: Any = tracks[0]
        self.rate: int = self._track.codec_context.sample_rate
        self._origin = (self._container.start_time or 0) / av.time_base
        self.is_damaged = False

    @property
    def stated_seconds(self) -> float | None:
        """None where the length is only a guess from the bit rate."""
        if self._container.format.name in ("mp3", "aac", "amr", "ac3", "mpegts", "mpeg"):
            return None
        if self._container.format.name == "avi" and self._track.frames:
            return float(self._track.frames * self._track.time_base)
        if self._track.duration is not None:
            return float(self._track.duration * self._track.time_base)
        is_alone = len(self._container.streams) == 1 and self._container.duration
        return (self._container.duration or 0) / av.time_base if is_alone else None

    def packet_seconds(self) -> float:
        """The length by the packets that are there, with nothing decoded."""
        return float(sum(packet.duration or 0 for packet in self._packets()) * self._track.time_base)

    def _packets(self) -> Iterator[Any]:
        try:
            for packet in self._container.demux(self._track):
                self.is_damaged |= packet.is_corrupt
                yield packet
        except av.FFmpegError:
            self.is_damaged = True

    def _frames(self) -> Iterator[Any]:
        for packet in self._packets():
            try:
                yield from packet.decode()
            except av.FFmpegError:
                self.is_damaged = True

    def _frames_near(self, seconds: float) -> tuple[Iterator[Any], int]:
        """The frames from a little before a time, and the place of the first."""
        # The times in joined Ogg files start again.
        if seconds > _RUN_UP_SECONDS and self._container.format.name != "ogg":
            with suppress(av.FFmpegError):
                place = (self._origin + seconds - _RUN_UP_SECONDS) / self._track.time_base
                self._container.seek(int(place), stream=self._track)
                frame = next(frames := self._frames(), None)
                landed = math.inf if frame is None or frame.time is None else frame.time - self._origin
                # FLAC seeks exactly, so a far landing is in another file that was joined to it.
                reach = 3 * _RUN_UP_SECONDS if self._container.format.name == "flac" else math.inf
                if 0 < seconds - landed < reach:
                    return chain([frame], frames), round(landed * self.rate)
            self._open()
        return self._frames(), 0

    def blocks(self, first: int, block_frames: int) -> Iterator[np.ndarray]:
        """From the frame `first` on. Where sound is missing, silence keeps what follows in its place."""
        frames, heard = self._frames_near(first / self.rate)
        parts, held, lead = list[np.ndarray](), 0, 0
        converter: Any = None
        kind = layout = None
        for frame in frames:
            if (frame.format.name, frame.layout.name, frame.rate) != kind:
                kind = frame.format.name, frame.layout.name, frame.rate
                layout = layout or frame.layout
                converter = av.AudioResampler("flt", layout, self.rate)
            place = heard if frame.time is None else round((frame.time - self._origin) * self.rate) + lead
            missing = place - heard
            if not -_LEAST_GAP < missing / self.rate < _LONGEST_GAP:
                lead, missing = lead - missing, 0
            for converted in converter.resample(frame):
                samples = converted.to_ndarray().reshape(converted.samples, -1)
                if missing > _LEAST_GAP * self.rate or (missing > 0 and not heard):
                    samples, missing = np.pad(samples, ((missing, 0), (0, 0))), 0
                parts.append(samples[max(first - heard, 0) :])
                heard, held = heard + len(samples), held + len(parts[-1])
            if held >= block_frames:
                yield np.concatenate(parts)
                parts, held = [], 0
        if held:
            yield np.concatenate(parts)
