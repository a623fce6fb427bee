"""The recordings that a list of files, folders and patterns means, and their names in the output."""

import glob
import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.text import printable
from glmt_lobes.data.findings import counted
from glmt_lobes.data.names import AUDIO_SUFFIXES, PassedOver, find_files

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recording:
    name: str
    path: Path | None  #: None for standard input.


STANDARD_INPUT = Recording("stdin", None)


def find_recordings(inputs: Iterable[str]) -> tuple[list[Recording], list[str]]:
    """Each recording once, and a message for each input that has none.

    A name is the path from the deepest folder that holds all the inputs. So one folder's files keep
    the bare names that label files use, and `site1/a.wav` stays apart from `site2/a.wav`.
    """
    paths: dict[Path, Path] = {}
    folders, problems, passed_over = set(), [], PassedOver()
    for text in inputs:
        found = []
        for match in _matches(text, passed_over):
            inside = find_files(match, AUDIO_SUFFIXES, passed_over) if os.path.isdir(match) else [match]  # noqa: PTH112
            if inside:
                folders.add(_absolute(match.parent if inside == [match] else match))
            found += inside
        if not found:
            problems.append(
                f"no audio file matches {text}" if not os.path.lexists(text) else f"{text} has no audio files"
            )
        for path in found:
            paths.setdefault(_absolute(path), path)
    problems += (f"cannot read {folder}" for folder in passed_over.unreadable)
    if kinds := passed_over.suffixes:
        listing = ", ".join(f"{count:,} {suffix or 'with none'}" for suffix, count in kinds.most_common(8))
        log.info("Passed over %s by the ending: %s", counted(kinds.total(), "other file"), printable(listing))
    root = os.path.commonpath(folders) if folders else ""
    recordings = [Recording(absolute.relative_to(root).as_posix(), path) for absolute, path in paths.items()]
    return recordings, problems


def require_recordings(inputs: str | Path | Iterable[str | Path]) -> list[Recording]:
    """An input that has none is named in the log, and it is an error if all are so."""
    texts = [inputs] if isinstance(inputs, str | Path) else inputs
    recordings, problems = find_recordings(os.path.expanduser(text) for text in texts)  # noqa: PTH111
    if not recordings:
        raise GlmtError(printable(problems[0]) if problems else "no audio is given")
    for problem in problems:
        log.warning("%s", printable(problem))
    return recordings


def _matches(text: str, passed_over: PassedOver) -> list[Path]:
    if os.path.lexists(text):
        return [Path(text)]
    matches = []
    for path in map(Path, sorted(glob.glob(text, recursive=True))):  # noqa: PTH207
        if path.is_dir() or path.suffix.lower() in AUDIO_SUFFIXES:
            matches.append(path)
        else:
            passed_over.suffixes[path.suffix.lower()] += 1
    return matches


def _absolute(path: Path) -> Path:
    """Links keep the names that the user knows them by."""
    return Path(os.path.abspath(path))  # noqa: PTH100
