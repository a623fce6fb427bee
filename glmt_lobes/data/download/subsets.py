"""The steps that get each of DESED's subsets. What is already there and sound is kept."""

import logging
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from unittest import mock

import desed

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.files import exclusive, replacing, write_text
from glmt_lobes.core.text import inert
from glmt_lobes.data.download import clips
from glmt_lobes.data.download.archives import ZENODO, Archives
from glmt_lobes.data.formats.labels import read_labels
from glmt_lobes.data.layout import DESED_PLACES, desed_place
from glmt_lobes.data.probe import Prober

log = logging.getLogger(__name__)

YOUTUBE_SUBSETS = ("weak", "unlabelled", "validation")
_JAMS_URL = f"{ZENODO}/record/4560938/files/DESED_synth_dcase20_train_val_jams.tar.gz?download=1"


@dataclass
class Outcome:
    """Where a subset stands."""

    listed: int = 0
    missing: dict[str, str] = field(default_factory=dict)  #: Each missing clip, and why.
    failure: str | None = None  #: What stopped the subset as a whole.


def download_desed(folder: Path, subsets: Sequence[str], jobs: int, mirror: str | None) -> dict[str, Outcome]:
    """Get what is missing of each subset, and list what still is in `folder/missing`."""
    if set(subsets) & set(YOUTUBE_SUBSETS) and shutil.which("ffmpeg") is None:
        raise GlmtError("ffmpeg is needed to read YouTube's audio: install it (Debian: apt install ffmpeg)")
    download = _Download(folder.absolute(), jobs, mirror or ZENODO)
    with download.session():
        return {name: download.subset(name) for name in subsets}


class _Download:
    def __init__(self, folder: Path, jobs: int, mirror: str) -> None:
        self.folder, self.jobs = folder, jobs
        self.work = folder / ".download"
        self.scratch = self.work / "scratch"
        self.archives = Archives(self.work / "archives", mirror)
        self.prober = Prober(self.work)

    @contextmanager
    def session(self) -> Iterator[None]:
        with exclusive(self.work / "lock", f"another download into {self.folder} is running"):
            shutil.rmtree(self.scratch, ignore_errors=True)  # What a killed run left half written.
            with (
                clips.in_scratch_folder(self.scratch),
                redirect_stdout(sys.stderr),
                mock.patch.object(desed.download, "download_and_unpack_archive", self.archives.unpack),
            ):
                yield

    def subset(self, name: str) -> Outcome:
        audio, labels = desed_place(self.folder, name)
        if name == "synthetic" and not any(audio.glob("*.wav")):
            audio, labels = (self.folder / path for path in DESED_PLACES[name][-1])
        outcome = Outcome()
        try:
            if not labels.exists():
                with replacing(labels) as staged:
                    self._write_labels(name, labels.relative_to(self.folder), staged)
            names = read_labels(labels).names
            probes = self.prober.probe((audio / clip for clip in names), name)
            wanted = [clip for clip in names if probes[audio / clip].fault]
            outcome = Outcome(len(names), dict.fromkeys(wanted, "not fetched"))
            if wanted:
                log.info("%s: getting %d of %d clips", name, len(wanted), len(names))
                outcome.missing = self._make(name, wanted, audio)
        except GlmtError as error:
            outcome.failure = str(error)
        self._list_missing(name, outcome)
        return outcome

    def _write_labels(self, name: str, relative: Path, target: Path) -> None:
        if name == "synthetic":
            desed.generate_tsv_from_jams(sorted(map(str, self._jams_folder().glob("*.jams"))), str(target))
        elif name == "eval":
            shutil.copyfile(_find(self._public_eval(), relative), target)
        else:
            unpacked = self.work / "labels"
            desed.download_audioset_data(str(unpacked), weak=False, unlabel_in_domain=False, validation=False)
            shutil.copyfile(_find(unpacked, relative), target)

    def _make(self, name: str, wanted: list[str], audio: Path) -> dict[str, str]:
        make = partial(clips.make_clips, names=wanted, folder=audio, scratch=self.scratch)
        if name in YOUTUBE_SUBSETS:
            return make(clips.fetch_from_youtube, jobs=self.jobs)
        if name == "synthetic":
            if audio != self.folder / DESED_PLACES[name][-1][0]:
                raise GlmtError(
                    f"{audio} came from elsewhere, and may not match these JAMS files: move it away"
                )
            return make(
                partial(clips.render_soundscape, self._jams_folder(), self._soundbank()), jobs=self.jobs
            )
        unpacked = self._public_eval()
        missing = make(partial(clips.take_from, _find(unpacked, audio.relative_to(self.folder))), jobs=1)
        shutil.rmtree(unpacked)
        return missing

    def _public_eval(self) -> Path:
        desed.download.download_eval_public(str(self.work / "eval"))
        return self.work / "eval"

    def _jams_folder(self) -> Path:
        self.archives.unpack(_JAMS_URL, str(self.work / "jams"))
        return _find(self.work / "jams", Path("synthetic20_train/soundscapes"))

    def _soundbank(self) -> Path:
        """The steps of `download_desed_soundbank`, which as a whole can't be run a second time."""
        root = self.work / "soundbank"
        desed.download.download_zenodo_soundbank(str(root))
        soundbank = root / "audio/train/soundbank"
        sins = partial(desed.download.filter_sins, rm_original_sins=False)
        tut = partial(desed.download.filter_tut, rm_original_tut=False)
        self._background(soundbank / "background/sins", desed.download.download_sins, sins)
        self._background(soundbank / "background/tut-scenes-2017-dev", desed.download.download_tut, tut)
        return soundbank

    def _background(self, target: Path, fetch: Callable[[str], str], choose: Callable[..., None]) -> None:
        """Keep the few scenes that DESED uses of a large set, and delete the rest."""
        whole_set, done = self.work / target.name, target / ".complete"
        if not done.exists():
            choose(fetch(str(whole_set)), str(target))
            done.touch()
        shutil.rmtree(whole_set, ignore_errors=True)

    def _list_missing(self, name: str, outcome: Outcome) -> None:
        path = self.folder / "missing" / f"{name}.tsv"
        if not outcome.missing:
            path.unlink(missing_ok=True)
            return
        rows = ["\t".join(map(inert, row)).replace('"', "'") for row in sorted(outcome.missing.items())]
        write_text(path, "\n".join(["filename\treason", *rows, ""]))


def _find(unpacked: Path, relative: Path) -> Path:
    """Archives differ in how many folders stand above their content."""
    if found := sorted(unpacked.rglob(str(relative))):
        return found[0]
    raise GlmtError(f"the archive unpacked in {unpacked} has no {relative}")
