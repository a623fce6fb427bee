"""`run.json`: what a run was made from, which keeps an output folder from mixing two runs."""

import itertools
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from glmt_lobes import __version__
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.files import read_versioned_json, write_json

FORMAT_VERSION = 1
RECORD, SAVE = "run.json", "save"
_PACKAGES = (
    "speechbrain",
    "torch",
    "torchaudio",
    "numpy",
    "scipy",
    "soundfile",
    "soxr",
    "sed_eval",
    "psds_eval",
)
#: Settings that may change when a run continues: where and how it runs, and for how long.
#: The data and the starting weights are compared by content instead of by path.
FREE_SETTINGS = {
    *("data_folder", "subsets", "output_folder", "cache_folder", "pretrained_ps", "pretrained_front_end"),
    *("device", "precision", "distributed_backend", "num_workers", "trust_code"),
    *("number_of_epochs", "noprogressbar", "tensorboard", "ckpt_interval_minutes", "tune_decoding"),
}


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Hold an output folder. The system frees the lock however the process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise GlmtError(f"another run is using {folder}; give this one its own --output_folder") from None
    with lock:
        yield


def new_record(
    settings: Mapping[str, Any], data: Mapping[str, str], started_from: str | None
) -> dict[str, Any]:
    versions = {"glmt": __version__, "python": platform.python_version()}
    return {
        "format_version": FORMAT_VERSION,
        "stage": settings["stage"],
        "seed": settings["seed"],
        "settings": dict(settings),
        "data": dict(data),
        "started_from": started_from,
        "versions": versions | {package: version(package) for package in _PACKAGES},
        "finished_epochs": None,
    }


def read_record(folder: Path) -> dict[str, Any] | None:
    if not (folder / RECORD).exists():
        return None
    record = read_versioned_json(folder / RECORD, FORMAT_VERSION)
    if not all(isinstance(record.get(key), dict) for key in ("settings", "data")):
        raise GlmtError(f"{folder / RECORD} is damaged: it lacks the run's settings or data")
    return record


def write_record(folder: Path, record: Mapping[str, Any]) -> None:
    write_json(folder / RECORD, record)


def identity(record: Mapping[str, Any]) -> dict[str, Any]:
    """Everything that must stay the same within one run."""
    return {
        "stage": record["stage"],
        **{key: value for key, value in record["settings"].items() if key.split(".")[0] not in FREE_SETTINGS},
        **{f"the {subset} data": digest for subset, digest in record["data"].items()},
        "the starting weights": record.get("started_from"),
    }


def earlier_run(folder: Path, record: Mapping[str, Any]) -> dict[str, Any] | None:
    """The run that `record` continues, if the folder holds any work; any other is refused."""
    earlier = read_record(folder)
    if not (
        any((folder / SAVE).glob("CKPT+*"))
        or (folder / "results.json").exists()
        or (folder / "model").exists()
    ):
        return None
    if earlier is None:
        raise GlmtError(f"{folder} holds a model or results but no {RECORD}; choose another --output_folder")
    before, now = identity(earlier), identity(record)
    differences = [
        f"{key} changed"
        if key.startswith("the ")
        else f"{key} was {before.get(key)!r} and is now {now.get(key)!r}"
        for key in {**before, **now}
        if before.get(key) != now.get(key)
    ]
    if differences:
        listed = "; ".join(differences[:4]) + "; and more" * (len(differences) > 4)
        raise GlmtError(f"{folder} holds another run ({listed}); choose another --output_folder")
    return earlier


def set_aside(folder: Path) -> Path:
    """Move a run's files into a subfolder. The record goes last, so that a kill midway loses nothing."""
    places = (folder / "earlier" / str(number) for number in itertools.count(1))
    place = next(place for place in places if not (place / RECORD).exists())
    place.mkdir(parents=True, exist_ok=True)
    for path in sorted(folder.iterdir(), key=lambda path: path.name == RECORD):
        if path.name not in ("earlier", ".lock"):
            path.rename(place / path.name)
    return place


def is_finished(folder: Path, earlier: Mapping[str, Any], epochs: int) -> bool:
    finished = earlier.get("finished_epochs") or 0
    if epochs < finished:
        raise GlmtError(f"{folder} has already had {finished} epochs, and number_of_epochs is now {epochs}")
    if epochs == finished and (folder / "results.json").exists() and (folder / "model").exists():
        return True
    if finished and not any((folder / SAVE).glob("CKPT+*")):
        raise GlmtError(f"{folder} has no checkpoint to continue from; choose another --output_folder")
    return False
