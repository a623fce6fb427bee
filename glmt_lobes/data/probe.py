"""Decode each audio file once, to learn its length, whether it is sound, and what identifies it."""

import hashlib
import os
import uuid
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.files import read_versioned_json, write_json
from glmt_lobes.data.audio import to_mono
from glmt_lobes.data.decoders.audio_file import open_audio

SHORTEST_SECONDS = 0.01
_FORMAT_VERSION = 2
_FILES_PER_SAVE = 256


class Probe(NamedTuple):
    duration: float = 0.0
    digest: str = ""  #: Of the decoded sound, so a lossless copy in another format has the same one.
    silent: bool = False
    fault: str | None = None  #: Why it can't be used.
    shortfall: str | None = None  #: What is missing of a file that can.
    rate: int = 0


def probe_file(path: Path, channel: int | None = None) -> Probe:
    """Read the whole file as training and detection will, so that what passes here cannot fail there."""
    digest, frames, silent = hashlib.sha256(), 0, True
    with suppress(OSError):
        if path.stat().st_size == 0:
            return Probe(fault="is empty")
    try:
        with open_audio(path) as file:
            for block in to_mono(file.blocks(), file.rate, str(path), channel):
                digest.update(block.data)
                frames, silent = frames + len(block), silent and not block.any()
            shortfall = file.shortfall
    except GlmtError as error:
        cause = str(error).removeprefix(f"cannot read {path}").strip(": ")
        return Probe(fault=f"is unreadable ({cause})")
    if frames < SHORTEST_SECONDS * file.rate:
        return Probe(fault="is empty")
    digest.update(str(file.rate).encode())
    return Probe(frames / file.rate, digest.hexdigest()[:32], silent, None, shortfall, file.rate)


class Prober:
    """Probes files, and remembers the sound ones in a cache folder by path, size and time of change.

    Each batch of results is a new file, put in place whole. So runs that share the folder need
    no lock, and a killed one loses only its last batch.
    """

    def __init__(self, cache_folder: Path | None, channel: int | None = None) -> None:
        self.channel = channel
        self._folder = None if cache_folder is None else cache_folder / f"audio-checks-{_FORMAT_VERSION}"
        self._known: dict[str, Probe] = {}
        for batch in self._folder.glob("[!.]*.json") if self._folder else ():
            with suppress(GlmtError, KeyError, TypeError):  # A damaged batch is worked out again.
                saved = read_versioned_json(batch, _FORMAT_VERSION)["files"]
                self._known |= {key: Probe(*values) for key, values in saved.items()}

    def probe(self, paths: Iterable[Path], title: str) -> dict[Path, Probe]:
        keys = {path: _key(path, self.channel) for path in paths}
        new = [path for path, key in keys.items() if key not in self._known]
        progress = tqdm(
            total=len(new), desc=f"Checking {title}", unit="file", delay=1, disable=None, leave=False
        )
        with progress, ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            for first in range(0, len(new), _FILES_PER_SAVE):
                paths = new[first : first + _FILES_PER_SAVE]
                probes = zip(paths, pool.map(probe_file, paths, repeat(self.channel)), strict=True)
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


def _key(path: Path, channel: int | None) -> str:
    state = ""
    with suppress(OSError):
        status = path.stat()
        state = f"{status.st_size} {status.st_mtime_ns}"
    return hashlib.sha256(os.fsencode(f"{path.absolute()}\0{state} {channel}")).hexdigest()[:32]
