"""DESED's clips from YouTube, which deletes videos and blocks an address that asks for many."""

import io
import logging
import re
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
import yt_dlp

from glmt_lobes.core.errors import GlmtError, one_line
from glmt_lobes.data.decoders.audio_file import open_audio

log = logging.getLogger(__name__)

#: Seconds to wait after each refusal in a row.
BLOCK_PAUSES = (60, 300)
BLOCKED = (
    "YouTube is blocking this address. Wait an hour and try --jobs 1, or sign in with --cookies FILE or"
    " --cookies_from_browser NAME. DESED's organisers also send missing clips on request"
)
_RATE = 44100
_CLIP_NAME = re.compile(r"Y([\w-]{11})_([\d.]+)_([\d.]+)\.wav")
_BLOCK = re.compile(
    r"not a bot|captcha|rate.?limit|too many requests|HTTP Error 429|try again later", re.IGNORECASE
)
_GONE = re.compile(
    "unavailable|not available|no longer available|private|removed|terminated|copyright|your age|members"
    "|your country|inappropriate|video is too short",
    re.IGNORECASE,
)


def is_gone(reason: str) -> bool:
    """Whether a clip failed for good, so that another try would not help."""
    return bool(_GONE.search(reason)) and not _BLOCK.search(reason) and "HTTP Error 5" not in reason


@dataclass
class YouTube:
    """Threads share one, so that all of them wait when any is refused."""

    cookies: str | None = None  #: The text of a cookie file, which yt-dlp would otherwise rewrite.
    browser: str | None = None
    is_blocked: bool = False
    _refusals: int = 0
    _pauses_done: int = 0
    _pausing: Any = field(default_factory=threading.Lock)

    def fetch(self, name: str, scratch: Path) -> None:
        """Write the clip of this name into `scratch`."""
        if not (match := _CLIP_NAME.fullmatch(name)):
            raise GlmtError("not the name of a span of a video")
        self._download(match[1], scratch)
        [video] = scratch.iterdir()
        with open_audio(video) as file:
            first, last = (round(float(seconds) * file.rate) for seconds in match.group(2, 3))
            blocks = list(file.blocks(first, last - first))
        if not blocks:
            raise GlmtError("the video is too short")
        samples = soxr.resample(np.concatenate(blocks), file.rate, _RATE)
        soundfile.write(scratch / name, samples.clip(-1, 1), _RATE, "PCM_16")

    def _download(self, video: str, scratch: Path) -> None:
        while True:
            with self._pausing:
                if self.is_blocked:
                    raise GlmtError("not fetched")
                pauses_before = self._pauses_done
            try:
                with yt_dlp.YoutubeDL(self._options(scratch)) as session:
                    session.extract_info(f"https://www.youtube.com/watch?v={video}", download=True)
            except yt_dlp.DownloadError as error:
                if not _BLOCK.search(one_line(error)):
                    raise
                self._back_off(pauses_before)
            else:
                self._refusals = 0
                return

    def _back_off(self, pauses_before: int) -> None:
        with self._pausing:
            if self._pauses_done > pauses_before:  # Another thread has waited since this one asked.
                return
            self.is_blocked = self._refusals == len(BLOCK_PAUSES)
            if not self.is_blocked:
                log.warning("YouTube refuses this address; waiting %d s", BLOCK_PAUSES[self._refusals])
                time.sleep(BLOCK_PAUSES[self._refusals])
                self._refusals, self._pauses_done = self._refusals + 1, self._pauses_done + 1

    def _options(self, scratch: Path) -> dict[str, Any]:
        silent = logging.Logger("yt-dlp", logging.CRITICAL)  # Its errors come as exceptions too.
        template = str(scratch).replace("%", "%%") + "/%(id)s.%(ext)s"
        options = {"format": "bestaudio/best", "outtmpl": template, "noplaylist": True, "logger": silent}
        options |= {"fixup": "never", "noprogress": True, "cachedir": False}
        if self.cookies is not None:
            options["cookiefile"] = io.StringIO(self.cookies)
        if self.browser:
            options["cookiesfrombrowser"] = (self.browser,)
        return options
