"""Where a corpus keeps each subset's audio and labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.formats.labels import LABEL_SUFFIXES

TRAINING_SUBSETS = ("strong", "synthetic", "weak", "unlabelled")
TEST_SUBSETS = ("validation", "eval")
SUBSETS = TRAINING_SUBSETS + TEST_SUBSETS

#: DESED's audio folders with their label files: the 2020 baseline's place, then the desed package's.
DESED_PLACES = {
    "synthetic": [
        ("audio/train/synthetic20/soundscapes", "metadata/train/synthetic20/soundscapes.tsv"),
        ("audio/train/synthetic20_train/soundscapes", "metadata/train/synthetic20_train/soundscapes.tsv"),
    ],
    "weak": [("audio/train/weak", "metadata/train/weak.tsv")],
    "unlabelled": [("audio/train/unlabel_in_domain", "metadata/train/unlabel_in_domain.tsv")],
    "validation": [
        ("audio/validation", "metadata/validation/validation.tsv"),
        ("audio/validation/validation", "metadata/validation/validation.tsv"),
    ],
    "eval": [("audio/eval/public", "metadata/eval/public.tsv")],
}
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
        if (name := _subset_called(str(key))) is None:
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


def _subset_called(text: str) -> str | None:
    name = _OTHER_SPELLINGS.get(text.lower(), text.lower())
    return name if name in SUBSETS else None


def desed_place(folder: Path, name: str) -> tuple[Path, Path]:
    """A DESED subset's audio folder and label file, in whichever layout holds more of it."""
    places = [(folder / audio, folder / labels) for audio, labels in DESED_PLACES[name]]
    return max(places, key=lambda place: (len(list(place[0].glob("[!.]*.*"))), place[1].exists()))


def _desed_sources(folder: Path) -> dict[str, Source]:
    sources = {}
    for name in DESED_PLACES:
        audio, labels = desed_place(folder, name)
        if labels.exists() or any(audio.glob("[!.]*.*")):
            sources[name] = Source(audio, labels if labels.exists() or name != "unlabelled" else None)
    return sources


def _own_sources(folder: Path) -> dict[str, Source]:
    audio: dict[str, Path] = {}
    labels: dict[str, Path] = {}
    for path in sorted([*folder.iterdir(), *(folder / "labels").glob("*")]):
        name = _subset_called(path.stem if path.suffix.lower() in LABEL_SUFFIXES else path.name)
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
    return Source(found.audio, given.get("labels") if "labels" in paths else found.labels)
