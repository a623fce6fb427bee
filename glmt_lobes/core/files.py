"""Writes that a kill or a full disk cannot leave half done."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from glmt_lobes.core.errors import GlmtError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary file name that replaces `path` once the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `folder` once the block succeeds."""
    folder = folder.resolve()
    partial = folder.with_name(f".partial-{uuid.uuid4().hex}")
    earlier = partial.with_suffix(".earlier")
    partial.mkdir(parents=True)
    try:
        yield partial
        if folder.exists():
            folder.rename(earlier)
        partial.rename(folder)
    finally:
        if earlier.exists() and not folder.exists():
            earlier.rename(folder)
        for leftover in (partial, earlier):
            shutil.rmtree(leftover, ignore_errors=True)


def exclusive(path: Path, busy: str) -> AbstractContextManager[Any]:
    """Hold a lock file, or raise `busy`. The system frees the lock however the process ends."""
    from filelock import FileLock, Timeout  # Not at the top, which `glmt detect` would wait for.

    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(path).acquire(timeout=0)
    except Timeout:
        raise GlmtError(busy) from None


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_versioned_json(path: Path, newest_format: int) -> dict[str, Any]:
    """Read a JSON object that has a `format_version` of at most `newest_format`."""
    try:
        content: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
        version = int(content["format_version"])
    except FileNotFoundError:
        raise GlmtError(f"{path} is missing") from None
    except (ValueError, KeyError, TypeError):
        raise GlmtError(f"{path} is damaged: it is not a JSON object with a format_version") from None
    check_format(path, version, newest_format)
    return content


def check_format(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise GlmtError(f"{path} has format {version}, and this glmt reads up to {newest}: upgrade glmt")
