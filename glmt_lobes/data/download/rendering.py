"""The synthetic set of 2020, which is published only as recipes (JAMS files) over a soundbank."""

import asyncio
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path, PurePosixPath
from typing import Any

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.download.archives import Archives, find_in, zenodo_file

_JAMS = zenodo_file(4560938, "DESED_synth_dcase20_train_val_jams.tar.gz")
_FOREGROUNDS = zenodo_file(4307908, "DESED_synth_soundbank.tar.gz")
#: Each background's folder, its set's record and name on Zenodo, its number of archives, and the scenes used.
_BACKGROUNDS = [
    ("sins", 1247102, "DCASE2018-task5-dev", 23, {"other"}),
    (
        "tut-scenes-2017-dev",
        400515,
        "TUT-acoustic-scenes-2017-development",
        10,
        {"home", "office", "library"},
    ),
]


@contextmanager
def _desed() -> Iterator[Any]:
    """The desed package, kept quiet."""
    # It imports this name, which it never uses, and which Windows and Python 3.14 lack.
    vars(asyncio).setdefault("FastChildWatcher", None)
    with (
        warnings.catch_warnings(action="ignore"),
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
    ):
        try:
            import desed
        except ImportError as error:
            raise GlmtError(
                f"rendering needs the desed package ({error}): apt install libsox-dev, then pip install"
                " '.[desed]'."
                " Or take the rendered set, with --synthetic 2021"
            ) from None
        yield desed


def check_can_render() -> None:
    with _desed():
        pass


def jams_folder(archives: Archives, work: Path) -> Path:
    archives.unpack(_JAMS, work / "jams")
    return find_in(work / "jams", Path("synthetic20_train/soundscapes"))


def write_labels(jams: Path, target: Path) -> None:
    with _desed() as desed:
        desed.generate_tsv_from_jams(sorted(map(str, jams.glob("*.jams"))), str(target))


def soundbank(archives: Archives, work: Path) -> Path:
    """Of the backgrounds' large sets, only the few scenes that DESED uses are unpacked."""
    archives.unpack(_FOREGROUNDS, work / "soundbank")
    bank = work / "soundbank/audio/train/soundbank"
    for folder, record, name, parts, scenes in _BACKGROUNDS:
        target = bank / "background" / folder
        if (target / ".complete").exists():
            continue
        archives.unpack(zenodo_file(record, f"{name}.meta.zip"), work / folder)
        lines = find_in(work / folder, Path("meta.txt")).read_text(encoding="utf-8").splitlines()
        rows = (line.split("\t") for line in lines if "\t" in line)
        used = {PurePosixPath(file).name for file, scene, *_ in rows if scene in scenes}
        for part in range(1, parts + 1):
            archives.unpack(zenodo_file(record, f"{name}.audio.{part}.zip"), target, only=used)
        (target / ".complete").touch()
    return bank


def render(jams: Path, bank: Path, name: str, scratch: Path) -> None:
    with _desed() as desed:
        recipe = str(jams / Path(name).with_suffix(".jams"))
        desed.generate_files_from_jams(
            [recipe], str(scratch), str(bank / "foreground"), str(bank / "background")
        )
