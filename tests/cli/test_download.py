"""The real desed package against a local server. Only YouTube has a stand-in."""

import shutil
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import soundfile
from filelock import FileLock

from glmt_lobes import cli
from glmt_lobes.core.types import Event
from glmt_lobes.data.download import archives
from glmt_lobes.data.formats.labels import read_labels
from tests.data.corpora import STRONG_HEADER, names, prepare, write_lines, write_noise
from tests.data.download.server import serving, tar_of, zip_of

WEAK = ["Yweak-000001_1.000_2.000.wav", "Ygone-000001_0.000_1.000.wav", "Ycrash-00001_0.000_1.000.wav"]
UNLABELLED, VALIDATION = "Yunlabelled1_0.000_1.000.wav", "Yvalidation1_0.000_1.000.wav"
SINS, TUT = "DCASE2018-task5-dev", "TUT-acoustic-scenes-2017-development"
EVAL_ARCHIVE = "DESED_public_eval.tar.gz"

pytestmark = pytest.mark.filterwarnings("ignore")


def make_soundscapes(folder):
    """Two JAMS files over a soundbank of noise, with the audio that scaper first made from them."""
    scaper = pytest.importorskip("scaper")
    backgrounds = ("sins", "tut-scenes-2017-dev")
    for name in ("foreground/Dog_nOn/dog.wav", *(f"background/{name}/room.wav" for name in backgrounds)):
        write_noise(folder / name, 2, rate=44100)
    for index, background in enumerate(backgrounds):
        scape = scaper.Scaper(2.0, str(folder / "foreground"), str(folder / "background"), random_state=index)
        scape.ref_db = -40
        scape.add_background(("const", background), ("choose", []), ("const", 0))
        timing = [("const", seconds) for seconds in (0, 0.5, 1)]
        scape.add_event(("const", "Dog_nOn"), ("choose", []), *timing, ("const", 6), None, None)
        scape.generate(str(folder / f"{index}.wav"), str(folder / f"{index}.jams"))


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    pytest.importorskip("desed")
    folder = tmp_path_factory.mktemp("originals")
    with mock.patch.object(np, "Inf", np.inf, create=True):  # Scaper's generator predates numpy 2.
        make_soundscapes(folder)
    write_noise(folder / "eval.wav")
    return folder


@pytest.fixture(scope="module")
def zenodo_files(originals):
    def text(*lines):
        return "\n".join(lines).encode()

    def file(name):
        return (originals / name).read_bytes()

    files = {
        "audioset_metadata.tar.gz": tar_of(
            {
                "metadata/train/weak.tsv": text("filename\tevent_labels", *(f"{n}\tDog" for n in WEAK)),
                "metadata/train/unlabel_in_domain.tsv": text("filename", UNLABELLED),
                "metadata/validation/validation.tsv": text(STRONG_HEADER, f"{VALIDATION}\t0\t1\tDog"),
            }
        ),
        EVAL_ARCHIVE: tar_of(
            {
                "dataset/audio/eval/public/-e.wav": file("eval.wav"),
                "dataset/metadata/eval/public.tsv": text(STRONG_HEADER, "-e.wav\t0\t1\tDog"),
            }
        ),
        "DESED_synth_dcase20_train_val_jams.tar.gz": tar_of(
            {f"audio/train/synthetic20_train/soundscapes/{n}.jams": file(f"{n}.jams") for n in (0, 1)}
        ),
        "DESED_synth_soundbank.tar.gz": tar_of(
            {"audio/train/soundbank/foreground/Dog_nOn/dog.wav": file("foreground/Dog_nOn/dog.wav")}
        ),
    }
    for name, scene, background, parts in [
        (SINS, "other", "sins", 23),
        (TUT, "home", "tut-scenes-2017-dev", 10),
    ]:
        files[f"{name}.meta.zip"] = zip_of({f"{name}/meta.txt": text(f"audio/room.wav\t{scene}")})
        files |= {
            f"{name}.audio.{n}.zip": zip_of({f"{name}/audio/{n}.wav": b""}) for n in range(2, parts + 1)
        }
        files[f"{name}.audio.1.zip"] = zip_of(
            {f"{name}/audio/room.wav": file(f"background/{background}/room.wav")}
        )
    return files


@pytest.fixture
def youtube(originals, monkeypatch):
    """Every video is three seconds of noise of its own. Yields the videos asked for in this process."""
    yt_dlp = pytest.importorskip("yt_dlp")
    asked = []

    def extract_info(self, url, download):
        video = url.rpartition("=")[2]
        asked.append(video)
        if video.startswith("gone"):
            raise yt_dlp.DownloadError("=Video\nunavailable")
        if video.startswith("crash"):
            raise RuntimeError("an error that desed does not expect")
        shutil.copy(
            write_noise(originals / f"{video}.wav", 3, rate=44100),
            self.template % {"id": video, "ext": "wav"},
        )
        return {"formats": [{"vcodec": "none", "ext": "wav"}]}

    class YoutubeDL(nullcontext):
        def __init__(self, options):
            super().__init__(self)
            self.template = options["outtmpl"]

    YoutubeDL.extract_info = extract_info
    monkeypatch.setattr(yt_dlp, "YoutubeDL", YoutubeDL)
    return asked


@pytest.fixture
def server(zenodo_files, monkeypatch):
    monkeypatch.setattr(archives, "RETRY_PAUSES", (0, 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(zenodo_files) as server:
        yield server


@pytest.fixture
def download(server, youtube, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def download(*subsets, jobs=1):
        arguments = [
            "--mirror",
            server.url,
            "--jobs",
            str(jobs),
            *(("--subsets", *subsets) if subsets else ()),
        ]
        return cli.main(["download", "data", *arguments]), capsys.readouterr().out.splitlines()

    return download


def test_everything_despite_errors_and_cut_archives(download, server, originals, tmp_path):
    own_file = write_lines(tmp_path / "tmp/thesis.txt", "mine")
    server.faults["audioset_metadata.tar.gz"] += [503]
    server.faults[EVAL_ARCHIVE] += ["short"]
    server.faults["DESED_synth_soundbank.tar.gz"] += ["dropped"]
    assert download(jobs=2) == (
        0,
        [
            "eval: 1 of 1 clips",
            "validation: 1 of 1 clips",
            "weak: 1 of 3 clips; the 2 missing are listed in data/missing/weak.tsv",
            "unlabelled: 1 of 1 clips",
            "synthetic: 2 of 2 clips",
        ],
    )
    assert own_file.read_text() == "mine\n"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "tmp"]
    assert Path("data/missing/weak.tsv").read_text().splitlines()[1:] == [
        f"{WEAK[2]}\tan error that desed does not expect",
        f"{WEAK[1]}\t'=Video unavailable",
    ]

    corpus = prepare(tmp_path / "data")
    assert (names(corpus.weak), corpus.listed_clips) == (WEAK[:1], {"validation": 1, "eval": 1})
    video = soundfile.read(originals / "weak-000001.wav")[0]
    np.testing.assert_allclose(soundfile.read(corpus.weak[0].audio)[0], video[44100:88200], atol=1e-4)
    assert [clip.events for clip in corpus.strong] == [(Event("Dog", 0.5, 1.5),)] * 2
    for clip in corpus.strong:
        np.testing.assert_allclose(
            soundfile.read(clip.audio)[0], soundfile.read(originals / clip.name)[0], atol=1e-4
        )


def test_a_second_run_gets_only_partial_and_missing_clips(download, server, youtube):
    download("weak,eval", "validation")
    assert not Path("data/metadata/train/unlabel_in_domain.tsv").exists()
    clips = [Path("data/audio/train/weak", WEAK[0]), Path("data/audio/eval/public/-e.wav")]
    whole = [clip.read_bytes() for clip in clips]
    for clip, content in zip(clips, whole, strict=True):
        clip.write_bytes(content[:2000])
    youtube.clear()
    server.requests.clear()
    assert download("weak,eval", "validation")[0] == 0
    assert [clip.read_bytes() for clip in clips] == whole
    assert (youtube, server.requests) == ([name[1:12] for name in WEAK], [(EVAL_ARCHIVE, 0)])


def test_a_failed_archive_stops_only_its_subset_and_the_next_run_continues_there(download, server):
    server.faults[f"{TUT}.audio.3.zip"] += [500, 500]
    status, lines = download("synthetic", "eval")
    assert (status, lines[0]) == (1, "eval: 1 of 1 clips")
    assert lines[1].startswith("synthetic: 0 of 2 clips") and "answered 500" in lines[1]
    server.requests.clear()
    assert download("synthetic", "eval") == (0, ["eval: 1 of 1 clips", "synthetic: 2 of 2 clips"])
    assert [name for name, _ in server.requests] == [f"{TUT}.audio.{n}.zip" for n in range(3, 11)]
    assert not Path("data/missing/synthetic.tsv").exists()


def test_an_interrupted_clip_is_not_kept(download):
    def write_half_and_stop(file, data, **options):
        Path(file).write_bytes(write_noise(Path("half.flac"), 0.5).read_bytes())
        raise KeyboardInterrupt

    with mock.patch("dcase_util.containers.audio.soundfile", wraps=soundfile, write=write_half_and_stop):
        assert download("unlabelled")[0] == 130
    assert not any(Path("data").rglob("*.wav"))
    assert download("unlabelled") == (0, ["unlabelled: 1 of 1 clips"])


def test_files_that_are_already_there_keep_their_place_and_content(download):
    mine = "Yvalidation2_0.000_1.000.wav"
    labels = write_lines(Path("data/metadata/validation/validation.tsv"), f"{mine}\t0\t1\tCat", VALIDATION)
    write_noise(Path("data/audio/validation/validation", mine))
    assert download("validation") == (0, ["validation: 2 of 2 clips"])
    assert Path("data/audio/validation/validation", VALIDATION).exists()
    assert read_labels(labels).tags[mine] == {"Cat"}


def test_another_rendering_of_the_synthetic_set_is_not_topped_up(download, server):
    write_lines(
        Path("data/metadata/train/synthetic20/soundscapes.tsv"), "0.wav\t0\t1\tCat", "1.wav\t0\t1\tCat"
    )
    write_noise(Path("data/audio/train/synthetic20/soundscapes/0.wav"))
    status, (line,) = download("synthetic")
    assert (status, server.requests) == (1, [])
    assert "1 of 2 clips" in line and "came from elsewhere" in line


def test_two_downloads_cannot_share_a_folder(download, server):
    Path("data/.download").mkdir(parents=True)
    with FileLock("data/.download/lock"):
        assert (download("eval"), server.requests) == ((1, []), [])


def test_without_the_extra_the_message_says_what_to_install(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "desed", None)
    monkeypatch.delitem(sys.modules, "glmt_lobes.data.download.subsets", raising=False)
    with serving({}) as server:
        assert cli.main(["download", str(tmp_path), "--subsets", "eval", "--mirror", server.url]) == 1
    assert "libsox-dev ffmpeg, then pip install '.[desed]'" in capsys.readouterr().err
