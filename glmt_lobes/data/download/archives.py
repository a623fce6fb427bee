"""Fetch and unpack an archive, with resume, retries and a checksum."""

import gzip
import logging
import shutil
import tarfile
import time
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import IO
from urllib.parse import urlsplit

import requests
from tqdm import tqdm
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from glmt_lobes import __version__
from glmt_lobes.core.errors import GlmtError

log = logging.getLogger(__name__)

ZENODO = "https://zenodo.org"
#: Seconds to wait before each try. A try that gets further than any before it is not counted.
RETRY_PAUSES = (0, 2, 10, 60)
_TIMEOUT_SECONDS, _LONGEST_WAIT_SECONDS = 60, 3600
_CHUNK_BYTES = 2**16
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError)


def zenodo_file(record: int, name: str) -> str:
    return f"/record/{record}/files/{name}?download=1"


def find_in(unpacked: Path, relative: Path) -> Path:
    """Archives differ in how many folders stand above their content."""
    if found := sorted(unpacked.rglob(str(relative))):
        return found[0]
    raise GlmtError(f"the archive unpacked in {unpacked} has no {relative}")


class Archives:
    """Keeps part-fetched archives in `folder`, and a mark for each one that is unpacked."""

    def __init__(self, folder: Path, mirror: str | None = None) -> None:
        self._folder = folder
        self._mirror = (mirror or ZENODO).rstrip("/")

    def unpack(self, file: str, destination: Path, only: Collection[str] | None = None) -> None:
        """With `only`, just the files of those names, and without their folders."""
        name = Path(urlsplit(file).path).name
        mark = destination / f".unpacked-{name}"
        if mark.exists():
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        archive = self._folder / f"{name}.part"
        url = self._mirror + file
        log.info("Getting %s", name)
        failures, furthest, problem, wait = 0, _size(archive), "", 0.0
        while failures < len(RETRY_PAUSES):
            time.sleep(max(RETRY_PAUSES[failures], wait))
            try:
                _fetch(url, archive)
                _extract(archive, destination, name.endswith(".zip"), only)
            except requests.RequestException as error:
                problem, wait = _describe(error), _asked_wait(error)
                if wait > _LONGEST_WAIT_SECONDS:
                    raise GlmtError(
                        f"cannot get {url}: {problem}, and asks to wait {wait / 3600:.1f} hours"
                    ) from None
            except _DAMAGE:
                problem, wait = "the archive is damaged", 0
                archive.unlink()
            else:
                mark.touch()
                archive.unlink()
                return
            log.info("%s: %s", name, problem)
            failures = 0 if _size(archive) > furthest else failures + 1
            furthest = max(furthest, _size(archive))
        raise GlmtError(f"cannot get {url}: {problem}")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _describe(error: requests.RequestException) -> str:
    if error.response is not None:
        return f"the server answered {error.response.status_code} {error.response.reason}"
    return f"the connection failed ({type(error).__name__})"


def _asked_wait(error: requests.RequestException) -> float:
    try:
        return (
            Retry().parse_retry_after(error.response.headers["Retry-After"])
            if error.response is not None
            else 0
        )
    except (KeyError, InvalidHeader):
        return 0


def _fetch(url: str, archive: Path) -> None:
    have = _size(archive)
    headers = {"User-Agent": f"glmt/{__version__}", "Accept-Encoding": "identity"}
    headers |= {"Range": f"bytes={have}-"} if have else {}
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        if have and response.status_code == requests.codes.range_not_satisfiable:
            return  # Nothing is left to fetch; unpacking shows whether it is sound.
        response.raise_for_status()
        if response.status_code != requests.codes.partial_content:
            have = 0
        total = have + int(response.headers.get("Content-Length", 0))
        progress = tqdm(initial=have, total=total, unit="B", unit_scale=True, disable=None, leave=False)
        with progress, archive.open("ab" if have else "wb") as file:
            for chunk in response.iter_content(_CHUNK_BYTES):
                progress.update(file.write(chunk))


def _extract(archive: Path, destination: Path, is_zip: bool, only: Collection[str] | None) -> None:
    """Plain files only, and none outside `destination`."""

    def save(name: str, content: IO[bytes]) -> None:
        path = PurePosixPath(name)
        target = destination / (path if only is None else path.name)
        if not target.resolve().is_relative_to(destination.resolve()):
            raise tarfile.TarError(name)
        if only is None or path.name in only:
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                shutil.copyfileobj(content, file)

    destination.mkdir(parents=True, exist_ok=True)
    if is_zip:
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    save(entry.filename, zipped.open(entry))
        return
    with gzip.open(archive) as stream:
        with tarfile.open(fileobj=stream, mode="r|") as tar:
            for member in tar:
                if member.isfile() and (content := tar.extractfile(member)):
                    save(member.name, content)
        # gzip compares its checksum only at the very end, where tarfile does not go.
        while stream.read(_CHUNK_BYTES):
            pass
