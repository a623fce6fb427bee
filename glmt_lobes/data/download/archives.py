"""Fetch and unpack an archive, with the status check, resume and checksum that desed's own lacks."""

import gzip
import logging
import tarfile
import time
import zipfile
import zlib
from pathlib import Path
from urllib.parse import urlsplit

import requests
from tqdm import tqdm

from glmt_lobes.core.errors import GlmtError

log = logging.getLogger(__name__)

ZENODO = "https://zenodo.org"
#: Seconds to wait before each try. A try that gets further than any before it is not counted.
RETRY_PAUSES = (0, 2, 10, 60)
_TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 2**16
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError)


class Archives:
    """Keeps part-fetched archives in `folder`, and a mark for each one that is unpacked."""

    def __init__(self, folder: Path, mirror: str = ZENODO) -> None:
        self._folder = folder
        self._mirror = mirror.rstrip("/")

    def unpack(self, url: str, destination_folder: str, archive_format: str = "gztar") -> None:
        """Stands in for desed's `download_and_unpack_archive`, whose arguments it takes."""
        name = Path(urlsplit(url).path).name
        destination = Path(destination_folder)
        mark = destination / f".unpacked-{name}"
        if mark.exists():
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        archive = self._folder / f"{name}.part"
        url = self._mirror + url.removeprefix(ZENODO)
        log.info("Getting %s", name)
        failures, furthest, problem = 0, _size(archive), ""
        while failures < len(RETRY_PAUSES):
            time.sleep(RETRY_PAUSES[failures])
            try:
                _fetch(url, archive)
                _extract(archive, destination, archive_format)
            except requests.RequestException as error:
                problem = _describe(error)
            except _DAMAGE:
                problem = "the archive is damaged"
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


def _fetch(url: str, archive: Path) -> None:
    have = _size(archive)
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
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


def _extract(archive: Path, destination: Path, archive_format: str) -> None:
    if archive_format == "zip":
        with zipfile.ZipFile(archive) as zipped:
            zipped.extractall(destination)
        return
    with gzip.open(archive) as stream:
        with tarfile.open(fileobj=stream, mode="r|") as tar:
            tar.extractall(destination, filter="data")
        # gzip compares its checksum only at the very end, where tarfile does not go.
        while stream.read(_CHUNK_BYTES):
            pass
