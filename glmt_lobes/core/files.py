"""Writes that a kill or a full disk cannot leave half done."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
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
    if version > newest_format:
        raise GlmtError(
            f"{path} has format {version}, and this glmt reads up to {newest_format}: upgrade glmt"
        )
    return content
