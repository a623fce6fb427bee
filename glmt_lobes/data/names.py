"""Audio files under a folder, and which of them a name in a label file means."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from glmt_lobes.core.errors import GlmtError

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".w64"}
)
#: Sound that libsndfile cannot read, but that label files name and folders hold.
OTHER_MEDIA_SUFFIXES = frozenset({".m4a", ".aac", ".wma", ".amr", ".mp4", ".mkv", ".mov", ".webm"})

_Parts = tuple[str, ...]


def find_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Sorted files under a folder. Links are followed, and hidden files and folders are passed over."""
    found: list[Path] = []
    visited = set()
    for parent, folders, files in os.walk(folder, followlinks=True, onerror=_raise):
        real = os.path.realpath(parent)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in files if not name.startswith("."))
        found += (path for path in paths if path.suffix.lower() in suffixes)
    return sorted(found)


def _raise(error: OSError) -> None:
    raise error


def find_audio(folder: Path) -> list[Path]:
    """Sorted audio files under a folder."""
    return find_files(folder, AUDIO_SUFFIXES)


def split_suffix(name: str) -> tuple[str, str]:
    """A name without its audio suffix, and that suffix. `a_0.000_10.000` has none."""
    stem, dot, ending = name.rpartition(".")
    suffix = dot + ending.lower()
    return (stem, suffix) if suffix in AUDIO_SUFFIXES or suffix in OTHER_MEDIA_SUFFIXES else (name, "")


def name_parts(name: str) -> _Parts:
    """A name's folders and stem, the same however the system that wrote it spells paths."""
    stem, _ = split_suffix(unicodedata.normalize("NFC", name).replace("\\", "/"))
    return tuple(part for part in stem.split("/") if part not in ("", ".", ".."))


def index_names(names: Iterable[str]) -> tuple[dict[_Parts, list[str]], dict[_Parts, list[str]]]:
    """The names by their parts, and by each shorter ending of those."""
    whole, ending_with = defaultdict(list), defaultdict(list)
    for name in names:
        parts = name_parts(name)
        whole[parts].append(name)
        for first in range(1, len(parts)):
            ending_with[parts[first:]].append(name)
    return whole, ending_with


def match_names(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Map each name to the known name it means; names that mean none are left out.

    Two names agree when one path ends with the other, whatever their audio suffixes:
    `audio/a.wav`, `a.flac` and `a` agree, but `site1/a.wav` and `site2/a.wav` don't.
    """
    exact = dict.fromkeys(known)
    whole, ending_with = index_names(exact)
    matches: dict[str, str] = {}
    claimed_by: dict[str, str] = {}
    for name in dict.fromkeys(names):
        parts = name_parts(name)
        shorter = (whole[parts[first:]] for first in range(1, len(parts)) if parts[first:] in whole)
        candidates = (
            [name] if name in exact else whole.get(parts) or ending_with.get(parts) or next(shorter, [])
        )
        if not candidates:
            continue
        matches[name] = match = _only_candidate(name, candidates)
        rival = claimed_by.setdefault(match, name)
        if name_parts(rival) != parts or len({split_suffix(rival)[1], split_suffix(name)[1]} - {""}) > 1:
            raise GlmtError(f"both {rival!r} and {name!r} could mean {match!r}: name each file in one way")
    return matches


def _only_candidate(name: str, candidates: list[str]) -> str:
    suffix = split_suffix(name)[1]
    best = [candidate for candidate in candidates if split_suffix(candidate)[1] == suffix] or candidates
    if len(best) > 1:
        raise GlmtError(f"{name!r} could mean {best[0]!r} or {best[1]!r}: give its folder and suffix")
    return best[0]
