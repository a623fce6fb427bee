"""Audio files under a folder, and which of them a name in a label file means."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from glmt_lobes.core.errors import GlmtError

#: Where a video or a phone's file has a converted copy beside it, the copy has one of these.
PLAIN_AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".w64"}
)
_OTHER_AUDIO = ".rf64 .bwf .aifc .caf .au .snd .sph .voc .wv .ape .tta .mp2 .spx .ac3 .mka .weba .wma"
_PHONES = ".m4a .m4b .aac .amr .awb .3ga .3gp .3g2"
_VIDEO = ".mp4 .m4v .mov .qt .mkv .webm .avi .asf .wmv .flv .ogv .mpg .mpeg .mts .m2ts .ts"
AUDIO_SUFFIXES = PLAIN_AUDIO_SUFFIXES.union(*map(str.split, (_OTHER_AUDIO, _PHONES, _VIDEO)))

_Parts = tuple[str, ...]


@dataclass
class PassedOver:
    """What a search of folders did not take."""

    suffixes: Counter[str] = field(default_factory=Counter)
    unreadable: list[str] = field(default_factory=list)  #: Each folder, with the cause.


def find_files(folder: Path, suffixes: Collection[str], passed_over: PassedOver | None = None) -> list[Path]:
    """Sorted files under a folder. Links are followed, and hidden files and folders are passed over.

    A folder that can't be read is an error, unless there is a `passed_over` to note it in.
    """

    def note(error: OSError) -> None:
        if passed_over is None:
            raise error
        passed_over.unreadable.append(f"{error.filename}: {error.strerror}")

    found: list[Path] = []
    visited = set()
    for parent, folders, files in os.walk(folder, followlinks=True, onerror=note):
        real = os.path.realpath(parent)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in files if not name.startswith(".")):
            if path.suffix.lower() in suffixes:
                found.append(path)
            elif passed_over is not None:
                passed_over.suffixes[path.suffix.lower()] += 1
    return sorted(found)


def find_audio(folder: Path, passed_over: PassedOver | None = None) -> dict[str, Path]:
    """The recordings under a folder by name. A converted copy takes the place of the original beside it."""
    files = find_files(folder, AUDIO_SUFFIXES, passed_over)
    copied = {path.with_suffix("") for path in files if path.suffix.lower() in PLAIN_AUDIO_SUFFIXES}
    return {
        path.relative_to(folder).as_posix(): path
        for path in files
        if path.suffix.lower() in PLAIN_AUDIO_SUFFIXES or path.with_suffix("") not in copied
    }


def split_suffix(name: str) -> tuple[str, str]:
    """A name without its audio suffix, and that suffix. `a_0.000_10.000` has none."""
    stem, dot, ending = name.rpartition(".")
    suffix = dot + ending.lower()
    return (stem, suffix) if suffix in AUDIO_SUFFIXES else (name, "")


def name_parts(name: str) -> _Parts:
    """A name's folders and stem, the same however the system that wrote it spells paths."""
    stem, _ = split_suffix(unicodedata.normalize("NFC", name).replace("\\", "/"))
    return tuple(part for part in stem.split("/") if part not in ("", ".", ".."))


def audio_finder(audio_names: Iterable[str]) -> Callable[[str], bool]:
    """Says whether some recording has a name, in whichever folder."""
    stems = {stem for name in audio_names for stem in name_parts(name)[-1:]}
    return lambda name: not stems.isdisjoint(name_parts(name)[-1:])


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
