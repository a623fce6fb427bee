"""Where a corpus keeps each subset's audio and labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.formats.labels import LABEL_SUFFIXES
from glmt_lobes.data.names import PassedOver, find_audio

TRAINING_SUBSETS = ("strong", "synthetic", "weak", "unlabelled")
TEST_SUBSETS = ("validation", "eval")
SUBSETS = TRAINING_SUBSETS + TEST_SUBSETS

#: DESED's audio folders with their label files: the 2020 baseline's place, then those of the desed package
#: and DESED_task. Each audio folder may have a resampled copy beside it, or be one.
DESED_PLACES = {
    "strong": [("audio/train/strong_label_real", "metadata/train/audioset_strong.tsv")],
    "synthetic": [
        (f"{top}audio/train/{name}/soundscapes", f"{top}metadata/train/{name}/soundscapes.tsv")
        for top, name in [
            ("", "synthetic20"),
            ("", "synthetic20_train"),
            ("", "synthetic21_train"),
            ("dcase_synth/", "synthetic21_train"),
        ]
    ],
    "weak": [("audio/train/weak", "metadata/train/weak.tsv")],
    "unlabelled": [("audio/train/unlabel_in_domain", "metadata/train/unlabel_in_domain.tsv")],
    "validation": [
        ("audio/validation", "metadata/validation/validation.tsv"),
        ("audio/validation/validation", "metadata/validation/validation.tsv"),
    ],
    "eval": [("audio/eval/public", "metadata/eval/public.tsv")],
}
_RESAMPLED = "_16k"
_OTHER_SPELLINGS = {"unlabeled": "unlabelled", "val": "validation", "valid": "validation", "test": "eval"}
_HOW_TO_GET_DATA = (
    "get DESED with `glmt download DATA` and pass --data_folder DATA, try `glmt demo`,"
    " or lay out your own recordings as in docs/own-corpus.md"
)


@dataclass(frozen=True)
class Source:
    """One subset on disk. Either path may turn out not to exist."""

    audio: Path
    labels: Path | None  #: A label file or a folder of them; None where they lie with the audio.
    is_published: bool = False  #: It is in one of DESED's places.
    is_given: bool = False  #: Its paths are the user's own.


def find_sources(data_folder: Path | None, subsets: Mapping[str, Any] | None) -> dict[str, Source]:
    """The subsets in a data folder, changed by the YAML's `subsets` entry."""
    if data_folder is None and not subsets:
        raise GlmtError(f"no data folder is given: {_HOW_TO_GET_DATA}")
    if data_folder is not None and not data_folder.is_dir():
        raise GlmtError(f"there is no data folder at {data_folder}: {_HOW_TO_GET_DATA}")
    sources = {} if data_folder is None else _desed_sources(data_folder) | _own_sources(data_folder)
    if not isinstance(subsets or {}, Mapping):
        raise GlmtError("subsets must be a mapping, such as {weak: {audio: FOLDER, labels: FILE}}")
    for key, paths in (subsets or {}).items():
        if (name := subset_called(str(key))) is None:
            raise GlmtError(f"subsets has the unknown entry {key!r}; the subsets are {', '.join(SUBSETS)}")
        found = sources.pop(name, None)
        if paths is not None:
            sources[name] = _with_paths(name, found, paths)
    if not sources:
        raise GlmtError(
            f"{data_folder or 'subsets'} holds neither DESED's audio/ and metadata/ nor any of the folders"
            f" {', '.join(SUBSETS)}: {_HOW_TO_GET_DATA}"
        )
    return {name: sources[name] for name in SUBSETS if name in sources}


def subset_called(text: str) -> str | None:
    name = _OTHER_SPELLINGS.get(text.lower(), text.lower())
    return name if name in SUBSETS else None


def desed_place(folder: Path, name: str, year: int | None = None) -> tuple[Path, Path]:
    """A DESED subset's audio folder and label file, in whichever layout holds more of it.

    The paper's synthetic set, of 2020, goes before that of 2021, unless `year` picks one.
    """

    def merit(place: tuple[Path, Path]) -> tuple[bool, int, bool]:
        count = len(list(place[0].glob("[!.]*.*")))
        return count > 0 and "synthetic21" not in place[1].parent.name, count, place[1].exists()

    places = [
        (folder / f"{audio}{ending}", folder / labels)
        for audio, labels in DESED_PLACES[name]
        for ending in ("", _RESAMPLED)
        if year is None or f"synthetic{year % 100}" in audio
    ]
    return max(places, key=merit)


def _desed_sources(folder: Path) -> dict[str, Source]:
    sources = {}
    for name in DESED_PLACES:
        audio, labels = desed_place(folder, name)
        # The real strong set is optional, and its labels come with the others'.
        if any(audio.glob("[!.]*.*")) or (labels.exists() and name != "strong"):
            sources[name] = Source(audio, labels if labels.exists() or name != "unlabelled" else None, True)
    return sources


def unused_audio(folder: Path, sources: Mapping[str, Source]) -> list[str]:
    """The topmost folders under `folder` whose audio is in no subset."""
    used = {source.audio.resolve() for source in sources.values()}
    above = {parent for path in used for parent in path.parents}
    above |= {parent.resolve() for source in sources.values() for parent in source.audio.parents}
    unused, pending = [], [folder]
    for parent in pending:
        for path in sorted(parent.glob("[!.]*/")):
            if path.resolve() in used:
                continue
            if path.resolve() in above and not path.is_symlink():
                pending.append(path)
            elif path.resolve() not in above and find_audio(path, PassedOver()):
                unused.append(path.relative_to(folder).as_posix())
    return sorted(unused)


def _own_sources(folder: Path) -> dict[str, Source]:
    audio: dict[str, Path] = {}
    labels: dict[str, Path] = {}
    for path in sorted([*folder.iterdir(), *(folder / "labels").glob("*")]):
        name = subset_called(path.stem if path.suffix.lower() in LABEL_SUFFIXES else path.name)
        if name is not None:
            found = audio if path.parent == folder and path.is_dir() else labels
            if found.setdefault(name, path) != path:
                raise GlmtError(f"both {found[name]} and {path} could be the {name} subset's: keep one")
    return {name: Source(audio.get(name, folder / name), labels.get(name)) for name in audio | labels}


def _with_paths(name: str, found: Source | None, paths: Any) -> Source:
    is_valid = isinstance(paths, Mapping) and set(paths) <= {"audio", "labels"}
    if not is_valid or not (found or paths.get("audio")):
        raise GlmtError(
            f"subsets.{name} must be {{audio: FOLDER, labels: FILE_OR_FOLDER}} or null, not {paths}"
        )
    given = {key: Path(str(path)).expanduser() for key, path in paths.items() if path is not None}
    if found is None or "audio" in given:
        found = Source(given["audio"], found.labels if found and "labels" not in paths else None)
    return Source(found.audio, given.get("labels") if "labels" in paths else found.labels, is_given=True)
