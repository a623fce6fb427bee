"""`run.json`: what a run was made from, which keeps an output folder from mixing two runs."""

import hashlib
import itertools
import json
import platform
import re
from collections.abc import Callable, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hyperpyyaml.core import recursive_resolve

from glmt_lobes import __version__
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.files import read_versioned_json, write_json
from glmt_lobes.core.options import Option, option
from glmt_lobes.core.yaml_trees import SHIPPED, flattened, read_tree
from glmt_lobes.runs.migrations import upgraded_settings

FORMAT_VERSION = 2
RECORD, SAVE, EARLIER, ROUNDS = "run.json", "save", "earlier", "rounds"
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

Record = dict[str, Any]


def new_record(settings: Mapping[str, Any], **facts: Any) -> Record:
    """`settings` are flat, with their references as written."""
    versions = {"glmt": __version__, "python": platform.python_version()}
    versions |= {package: version(package) for package in _PACKAGES}
    return {"format_version": FORMAT_VERSION, **facts, "settings": dict(settings), "versions": versions}


def read_record(folder: Path) -> Record | None:
    if not (folder / RECORD).exists():
        return None
    record = read_versioned_json(folder / RECORD, FORMAT_VERSION)
    if not all(isinstance(record.get(key), dict) for key in ("settings", "data")):
        raise GlmtError(f"{folder / RECORD} is damaged: it lacks the run's settings or data")
    return record


def write_record(folder: Path, record: Record, finished_epochs: int | None = None) -> None:
    write_json(folder / RECORD, {**record, "finished_epochs": finished_epochs})


@cache
def _defaults(stage: str) -> dict[str, Any]:
    return dict(flattened(read_tree(SHIPPED[stage]))) if stage in SHIPPED else {}


def comparable(stored: Mapping[str, Any], counts: Callable[[Option], bool]) -> dict[str, Any]:
    """The settings that count, in one form whichever release wrote them.

    Those that the run lacks take their defaults, and references among them are worked out.
    """
    settings = upgraded_settings(stored)
    given = {key.split(".")[0] for key in settings}
    defaults = _defaults(settings.get("based_on") or settings.get("stage"))
    settings |= {key: value for key, value in defaults.items() if key.split(".")[0] not in given}
    settings = {key: value for key, value in settings.items() if counts(option(key))}
    plain = {key: value for key, value in settings.items() if not str(value).startswith("!")}
    for key, value in settings.items():
        if str(value).startswith("!ref ") and plain.keys() >= set(re.findall("<(.*?)>", value)):
            settings[key] = recursive_resolve(value.removeprefix("!ref "), [], plain)
    return settings


def _identity(record: Record, settings: Mapping[str, Any]) -> dict[str, Any]:
    data = {f"the {subset} data": digest for subset, digest in record["data"].items()}
    return {"stage": record["stage"], **settings, **data, "the starting weights": record.get("started_from")}


def run_id(record: Record) -> str:
    """Names a run to those that start from it. More epochs don't change it."""
    settings = {key: value for key, value in record["settings"].items() if not option(key).may_change}
    return (
        record.get("id") or hashlib.sha256(json.dumps(_identity(record, settings)).encode()).hexdigest()[:16]
    )


def _has_checkpoint(folder: Path) -> bool:
    return any((folder / SAVE).glob("CKPT+*"))


def earlier_run(folder: Path, record: Record) -> Record | None:
    """The run that `record` continues, if the folder holds any work; any other is refused."""
    earlier = read_record(folder)
    if not (_has_checkpoint(folder) or (folder / "results.json").exists() or (folder / "model").exists()):
        return None
    if earlier is None:
        raise GlmtError(f"{folder} holds a model or results but no {RECORD}; choose another --output_folder")
    before, now = (
        _identity(each, comparable(each["settings"], lambda setting: not setting.may_change))
        for each in (earlier, record)
    )
    differences = [
        f"{key} changed" if key.startswith("the ") else f"{key} was {was!r} and is now {now.get(key)!r}"
        for key in {**before, **now}
        if (was := before.get(key)) != now.get(key)
    ]
    if len(differences) > 4:
        differences[4:] = ["and more"]
    if differences:
        raise GlmtError(
            f"{folder} holds another run ({'; '.join(differences)}); choose another --output_folder"
        )
    return earlier


def set_aside(folder: Path) -> Path:
    """Move a run's files into a subfolder. The record goes last, so that a kill midway loses nothing."""
    places = (folder / EARLIER / str(number) for number in itertools.count(1))
    place = next(place for place in places if not (place / RECORD).exists())
    place.mkdir(parents=True, exist_ok=True)
    for path in sorted(folder.iterdir(), key=lambda path: path.name == RECORD):
        if path.name not in (EARLIER, ROUNDS, ".lock"):
            path.rename(place / path.name)
    return place


def is_finished(folder: Path, earlier: Record, epochs: int) -> bool:
    finished = earlier.get("finished_epochs") or 0
    if epochs < finished:
        raise GlmtError(f"{folder} has already had {finished} epochs, and number_of_epochs is now {epochs}")
    if epochs == finished and (folder / "results.json").exists() and (folder / "model").exists():
        return True
    if finished and not _has_checkpoint(folder):
        raise GlmtError(f"{folder} has no checkpoint to continue from; choose another --output_folder")
    return False
