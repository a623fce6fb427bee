"""The steps that get each of DESED's subsets. What is already there and sound is kept."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.files import exclusive, replacing, write_text
from glmt_lobes.core.text import inert
from glmt_lobes.data.download import clips, rendering
from glmt_lobes.data.download.archives import Archives, find_in, zenodo_file
from glmt_lobes.data.download.youtube import BLOCKED, YouTube, is_gone
from glmt_lobes.data.formats.labels import read_labels
from glmt_lobes.data.layout import DESED_PLACES, desed_place
from glmt_lobes.data.probe import Prober

log = logging.getLogger(__name__)

YOUTUBE_SUBSETS = ("weak", "unlabelled", "validation")
_LABELS = zenodo_file(4639776, "audioset_metadata.tar.gz")
_PACKED = {
    "eval": zenodo_file(4560759, "DESED_public_eval.tar.gz"),
    "synthetic": zenodo_file(6026841, "dcase_synth.zip"),
}
#: Estimates, from 1.8 MB for ten seconds of stereo, with the archives that lie on disk at one time.
_GIGABYTES = {"eval": 3, "validation": 2, "weak": 3, "unlabelled": 26, "synthetic": 20}
_GIGABYTES_2021 = 40


@dataclass
class Outcome:
    """Where a subset stands."""

    listed: int = 0
    missing: dict[str, str] = field(default_factory=dict)  #: Each missing clip, and why.
    failure: str | None = None  #: What stopped the subset as a whole.
    #: How many of the missing ones are deleted videos, which no second try will bring.
    gone: int = 0

    @property
    def is_finished(self) -> bool:
        return not self.failure and len(self.missing) == self.gone < self.listed


class Download:
    def __init__(self, folder: Path, jobs: int, mirror: str | None, year: int, youtube: YouTube) -> None:
        self.folder, self.jobs, self.year, self.youtube = folder.absolute(), jobs, year, youtube
        self.work = self.folder / ".download"
        self.archives = Archives(self.work / "archives", mirror)

    def gigabytes_needed(self, subsets: Sequence[str]) -> float:
        needed = 0.0
        for name in subsets:
            whole = _GIGABYTES_2021 if (name, self.year) == ("synthetic", 2021) else _GIGABYTES[name]
            audio, labels = self._place(name)
            listed = len(read_labels(labels).names) if labels.exists() else 0
            needed += whole * (1 - min(len(list(audio.glob("*.wav"))) / listed, 1) if listed else 1)
        held = sum(path.stat().st_size for path in self.work.rglob("*") if path.is_file())
        return max(needed - held / 1e9, 0)

    def run(self, subsets: Sequence[str]) -> dict[str, Outcome]:
        """Get what is missing of each subset, and list what still is in `missing/`."""
        if "synthetic" in subsets and self.year == 2020:
            rendering.check_can_render()  # Now, and not after hours of other subsets.
        with exclusive(self.work / "lock", f"another download into {self.folder} is running"):
            shutil.rmtree(self.work / "scratch", ignore_errors=True)  # What a killed run left half written.
            return {name: self._subset(name) for name in subsets}

    def _place(self, name: str) -> tuple[Path, Path]:
        audio, labels = desed_place(self.folder, name, self.year if name == "synthetic" else None)
        if name == "synthetic" and not any(audio.glob("*.wav")):
            audio, labels = (self.folder / path for path in DESED_PLACES[name][1 if self.year == 2020 else 2])
        return audio, labels

    def _subset(self, name: str) -> Outcome:
        (audio, labels), outcome = self._place(name), Outcome()
        try:
            if not labels.exists():
                with replacing(labels) as staged:
                    self._write_labels(name, labels, staged)
            names = read_labels(labels).names
            probes = Prober(self.work).probe((audio / clip for clip in names), name)
            wanted = [clip for clip in names if clips.flaw(probes[audio / clip])]
            outcome = Outcome(len(names), dict.fromkeys(wanted, "not fetched"))
            if wanted:
                log.info("%s: getting %d of %d clips", name, len(wanted), len(names))
                outcome.missing = self._make(name, wanted, audio)
            if name in YOUTUBE_SUBSETS:
                outcome.gone = sum(map(is_gone, outcome.missing.values()))
                outcome.failure = BLOCKED if self.youtube.is_blocked and outcome.missing else None
        except GlmtError as error:
            outcome.failure = str(error)
        self._list_missing(name, outcome)
        return outcome

    def _is_rendered(self, name: str) -> bool:
        return name == "synthetic" and self.year == 2020

    def _unpacked(self, name: str, place: Path) -> Path:
        """Where an archive has what belongs at `place`."""
        folder = self.work / (name if name in _PACKED else "labels")
        self.archives.unpack(_PACKED.get(name, _LABELS), folder)
        return find_in(folder, Path(str(place.relative_to(self.folder)).removesuffix("_16k")))

    def _write_labels(self, name: str, labels: Path, target: Path) -> None:
        if self._is_rendered(name):
            rendering.write_labels(rendering.jams_folder(self.archives, self.work), target)
        else:
            shutil.copyfile(self._unpacked(name, labels), target)

    def _make(self, name: str, wanted: list[str], audio: Path) -> dict[str, str]:
        make = partial(clips.make_clips, names=wanted, folder=audio, scratch=self.work / "scratch")
        if name in YOUTUBE_SUBSETS:
            return make(self.youtube.fetch, jobs=self.jobs)
        if self._is_rendered(name):
            if audio != self.folder / DESED_PLACES[name][1][0]:
                raise GlmtError(
                    f"{audio} came from elsewhere, and may not match these JAMS files: move it away"
                )
            jams = rendering.jams_folder(self.archives, self.work)
            render = partial(rendering.render, jams, rendering.soundbank(self.archives, self.work))
            return make(render, jobs=self.jobs, in_processes=True)
        missing = make(partial(clips.take_from, self._unpacked(name, audio)))
        shutil.rmtree(self.work / name)
        return missing

    def _list_missing(self, name: str, outcome: Outcome) -> None:
        path = self.folder / "missing" / f"{name}.tsv"
        if not outcome.missing:
            path.unlink(missing_ok=True)
            return
        rows = ["\t".join(map(inert, row)).replace('"', "'") for row in sorted(outcome.missing.items())]
        write_text(path, "\n".join(["filename\treason", *rows, ""]))
