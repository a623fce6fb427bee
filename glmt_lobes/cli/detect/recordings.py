"""The recordings that a list of files, folders and patterns means, and their names in the output."""

import glob
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from glmt_lobes.data.names import AUDIO_SUFFIXES, OTHER_MEDIA_SUFFIXES, find_files

# Formats that cannot be read are found too, so that each gets a message instead of being passed over.
_SUFFIXES = AUDIO_SUFFIXES | OTHER_MEDIA_SUFFIXES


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
    folders, problems = set(), []
    for text in inputs:
        found = []
        try:
            for match in _matches(text):
                inside = find_files(match, _SUFFIXES) if match.is_dir() else [match]
                if inside:
                    folders.add(_absolute(match if match.is_dir() else match.parent))
                found += inside
        except OSError as error:
            problems.append(f"cannot read {error.filename}: {error.strerror}")
            continue
        if not found:
            problems.append(
                f"{text} has no audio files" if Path(text).is_dir() else f"no audio file matches {text}"
            )
        for path in found:
            paths.setdefault(_absolute(path), path)
    root = os.path.commonpath(folders) if folders else ""
    recordings = [Recording(absolute.relative_to(root).as_posix(), path) for absolute, path in paths.items()]
    return recordings, problems


def _matches(text: str) -> list[Path]:
    if os.path.lexists(text):
        return [Path(text)]
    matches = map(Path, sorted(glob.glob(text, recursive=True)))  # noqa: PTH207
    return [path for path in matches if path.is_dir() or path.suffix.lower() in _SUFFIXES]


def _absolute(path: Path) -> Path:
    """Links keep the names that the user knows them by."""
    return Path(os.path.abspath(path))  # noqa: PTH100
