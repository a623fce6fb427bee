"""Decode each audio file once, to learn its length, whether it is sound, and what identifies it."""

import hashlib
import os
import re
import uuid
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import soundfile
from tqdm import tqdm

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.files import read_versioned_json, write_json
from glmt_lobes.data.audio import stream_audio

SHORTEST_SECONDS = 0.01
_FORMAT_VERSION = 1
_FILES_PER_SAVE = 256
_UNSTATED_FRAMES = 2**62
_SHORT_CHUNK = re.compile(r"^\s*(?:data|SSND|riff)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)
_STREAMED_SIZE = 0x7F000000  # Programs that write to a pipe declare about 2 or 4 GB.


class Probe(NamedTuple):
    duration: float = 0.0
    digest: str = ""  #: Of the decoded sound, so a lossless copy in another format has the same one.
    silent: bool = False
    fault: str | None = None


def probe_file(path: Path) -> Probe:
    """Read the whole file as training will, so that what passes here cannot fail there."""
    digest, frames, silent = hashlib.sha256(), 0, True
    try:
        if path.stat().st_size == 0:
            return Probe(fault="is empty")
        header = soundfile.info(path)
        for block in stream_audio(path, header.samplerate):
            digest.update(block.data)
            frames, silent = frames + len(block), silent and not block.any()
    except (soundfile.SoundFileError, OSError, UnicodeError):
        return Probe(fault="is unreadable")
    except GlmtError as error:
        cause = str(error).removeprefix(f"cannot read {path}").strip(": ")
        return Probe(fault=f"is unreadable ({cause})")
    if frames < SHORTEST_SECONDS * header.samplerate:
        return Probe(fault="is empty")
    # The length of an MP3 file can be an estimate.
    expected = 0.95 * header.frames - 2304 if header.format == "MP3" else header.frames
    if _log_tells_of_cut(header.extra_info) or frames < expected < _UNSTATED_FRAMES:
        return Probe(fault="is cut short")
    digest.update(str(header.samplerate).encode())
    return Probe(frames / header.samplerate, digest.hexdigest()[:32], silent)


def _log_tells_of_cut(log: str) -> bool:
    """libsndfile reads a cut WAV, AIFF or Ogg file as a short one, and says so only in its log."""
    if chunk := _SHORT_CHUNK.search(log):
        declared, present = map(int, chunk.groups())
        return present + 1 < declared < _STREAMED_SIZE  # The last byte may be padding.
    return "wasn't closed properly" in log or ("lacks an end-of-stream" in log and "Junk after" in log)


class Prober:
    """Probes files, and remembers the sound ones in a cache folder by path, size and time of change.

    Each batch of results is a new file, put in place whole. So runs that share the folder need
    no lock, and a killed one loses only its last batch.
    """

    def __init__(self, cache_folder: Path | None) -> None:
        self._folder = None if cache_folder is None else cache_folder / f"audio-checks-{_FORMAT_VERSION}"
        self._known: dict[str, Probe] = {}
        for batch in self._folder.glob("[!.]*.json") if self._folder else ():
            with suppress(GlmtError, KeyError, TypeError):  # A damaged batch is worked out again.
                saved = read_versioned_json(batch, _FORMAT_VERSION)["files"]
                self._known |= {key: Probe(*values) for key, values in saved.items()}

    def probe(self, paths: Iterable[Path], title: str) -> dict[Path, Probe]:
        keys = {path: _key(path) for path in paths}
        new = [path for path, key in keys.items() if key not in self._known]
        progress = tqdm(
            total=len(new), desc=f"Checking {title}", unit="file", delay=1, disable=None, leave=False
        )
        with progress, ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            for first in range(0, len(new), _FILES_PER_SAVE):
                paths = new[first : first + _FILES_PER_SAVE]
                probes = zip(paths, pool.map(probe_file, paths), strict=True)
                self._remember({keys[path]: probe for path, probe in probes})
                progress.update(len(paths))
        return {path: self._known[key] for path, key in keys.items()}

    def _remember(self, batch: dict[str, Probe]) -> None:
        self._known |= batch
        # A fault may pass, as a lack of permission does, so it is not saved.
        sound = {key: probe for key, probe in batch.items() if probe.fault is None}
        if self._folder and sound:
            content = {"format_version": _FORMAT_VERSION, "files": sound}
            with suppress(OSError):  # A cache that is full or read-only costs only time.
                write_json(self._folder / f"{uuid.uuid4().hex}.json", content)


def _key(path: Path) -> str:
    state = ""
    with suppress(OSError):
        status = path.stat()
        state = f"{status.st_size} {status.st_mtime_ns}"
    return hashlib.sha256(os.fsencode(f"{path.absolute()}\0{state}")).hexdigest()[:32]
