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

import numpy as np
import soundfile
from tqdm import tqdm

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.files import read_versioned_json, write_json

SHORTEST_SECONDS = 0.01
_FORMAT_VERSION = 1
_FILES_PER_SAVE = 256
_BLOCK_FRAMES = 2**16
_LOUDEST = 1e12  # Beyond any scale that audio is stored in; its square still fits a float32.
#: libsndfile reads a cut WAV or AIFF file as a short one, and says so only in its log.
_SHORT_CHUNK = re.compile(r"^\s*(?:data|SSND)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)
_STREAMED_SIZE = 0x7F000000  # Programs that write to a pipe declare about 2 or 4 GB.


class Probe(NamedTuple):
    duration: float = 0.0
    digest: str = ""  #: Of the decoded sound, so a lossless copy in another format has the same one.
    silent: bool = False
    fault: str | None = None


def probe_file(path: Path) -> Probe:
    try:
        if path.stat().st_size == 0:
            return Probe(fault="is empty")
        with soundfile.SoundFile(path) as file:
            return _decode(file)
    except (soundfile.SoundFileError, OSError, UnicodeError):
        return Probe(fault="is unreadable")


def _decode(file: soundfile.SoundFile) -> Probe:
    digest = hashlib.sha256(str(file.samplerate).encode())
    frames, silent = 0, True
    while len(block := file.read(_BLOCK_FRAMES, dtype="float32", always_2d=True)):
        peak = np.abs(block).max()
        if not peak < _LOUDEST:
            return Probe(fault="holds NaN or infinite samples")
        digest.update(np.asarray(sum(block.T) / file.channels))
        frames, silent = frames + len(block), silent and not peak
    if _is_cut_short(file, frames):
        return Probe(fault="is cut short")
    if frames < SHORTEST_SECONDS * file.samplerate:
        return Probe(fault="is empty")
    return Probe(frames / file.samplerate, digest.hexdigest()[:32], silent)


def _is_cut_short(file: soundfile.SoundFile, frames_read: int) -> bool:
    if chunk := _SHORT_CHUNK.search(file.extra_info):
        declared, present = map(int, chunk.groups())
        return present + 1 < declared < _STREAMED_SIZE  # The last byte may be padding.
    # An MP3 file's declared length can be an estimate.
    return frames_read < file.frames * (0.95 if file.format == "MP3" else 1)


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
                self._remember(
                    dict(zip(map(keys.__getitem__, paths), pool.map(probe_file, paths), strict=True))
                )
                progress.update(len(paths))
        return {path: self._known[key] for path, key in keys.items()}

    def _remember(self, batch: dict[str, Probe]) -> None:
        self._known |= batch
        # A fault may pass, as a lack of permission does, so it is not saved.
        sound = {key: probe for key, probe in batch.items() if probe.fault is None}
        if self._folder and sound:
            content = {"format_version": _FORMAT_VERSION, "files": sound}
            write_json(self._folder / f"{uuid.uuid4().hex}.json", content)


def _key(path: Path) -> str:
    state = ""
    with suppress(OSError):
        status = path.stat()
        state = f"{status.st_size} {status.st_mtime_ns}"
    return hashlib.sha256(os.fsencode(f"{path.absolute()}\0{state}")).hexdigest()[:32]
