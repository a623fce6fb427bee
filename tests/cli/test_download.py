"""Against a local server, and a stand-in for YouTube that serves WebM. Rendering is the real desed's."""

import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import soundfile
import yt_dlp
from filelock import FileLock

from glmt_lobes import cli
from glmt_lobes.core.types import Event
from glmt_lobes.data.download import archives
from glmt_lobes.data.download import youtube as youtube_module
from glmt_lobes.data.formats.labels import read_labels
from tests.data.corpora import STRONG_HEADER, names, prepare, write_lines, write_media, write_noise
from tests.data.download.server import serving, tar_of, zip_of

WEAK = ["Yweak-000001_1.000_2.000.wav", "Ygone-000001_0.000_1.000.wav", "Yprivate0001_0.000_1.000.wav"]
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
    pytest.importorskip("scaper")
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
        "dcase_synth.zip": zip_of(
            {
                "dcase_synth/audio/train/synthetic21_train/soundscapes/7.wav": file("0.wav"),
                "dcase_synth/metadata/train/synthetic21_train/soundscapes.tsv": text(
                    STRONG_HEADER, "7.wav\t0\t1\tDog"
                ),
            }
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


def sweep(video, rate):
    """Three seconds of a rising tone, which differs from video to video."""
    time = np.arange(3 * rate) / rate
    return 0.3 * np.sin(2 * np.pi * (200 + sum(video.encode()) % 200 + 100 * time) * time)


class Videos(list):
    """Those that were asked for. `refusals` are the next answers' errors."""


@pytest.fixture
def youtube(monkeypatch):
    asked = Videos()
    asked.refusals = []

    class YoutubeDL(nullcontext):
        def __init__(self, options):
            super().__init__(self)
            asked.options = self.options = options

        def extract_info(self, url, download):
            asked.append(video := url.rpartition("=")[2])
            if asked.refusals and (refusal := asked.refusals.pop(0)):
                raise refusal
            if video.startswith(("gone", "private")):
                raise yt_dlp.DownloadError(
                    "=Video\nunavailable" if "gone" in video else "Private video. Sign in"
                )
            path = Path(self.options["outtmpl"] % {"id": video, "ext": "webm"})
            write_media(path, sweep(video, 48000), 48000, "libopus")

    monkeypatch.setattr(yt_dlp, "YoutubeDL", YoutubeDL)
    monkeypatch.setattr(youtube_module, "BLOCK_PAUSES", (0, 0))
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
            "--ignore_space",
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
        f"{WEAK[1]}\t'=Video unavailable",
        f"{WEAK[2]}\tPrivate video. Sign in",
    ]

    corpus = prepare(tmp_path / "data")
    assert (names(corpus.weak), corpus.listed_clips) == (WEAK[:1], {"validation": 1, "eval": 1})
    clip, rate = soundfile.read(corpus.weak[0].audio)
    assert rate == 44100 and np.corrcoef(clip, sweep("weak-000001", rate)[rate : 2 * rate])[0, 1] > 0.95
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
    def write_half_and_stop(file, *_):
        Path(file).write_bytes(b"RIFF")
        raise KeyboardInterrupt

    with mock.patch("soundfile.write", write_half_and_stop):
        assert download("unlabelled")[0] == 130
    assert not any(Path("data").rglob("*.wav"))
    assert download("unlabelled") == (0, ["unlabelled: 1 of 1 clips"])


BOT = yt_dlp.DownloadError("Sign in to confirm you\u2019re not a bot")
BUSY = yt_dlp.DownloadError("Video unavailable. This content isn't available, try again later.")


@pytest.mark.parametrize(("refusal", "jobs"), [(BOT, 1), (BUSY, 3)])
def test_a_block_stops_the_asking_and_says_what_to_do(download, youtube, refusal, jobs):
    write_lines(
        Path("data/metadata/train/weak.tsv"), *(f"Yvideo{n:06}_0.000_1.000.wav\tDog" for n in range(200))
    )
    youtube.refusals = [None] + [refusal] * 999
    status, (weak, unlabelled) = download("weak", "unlabelled", jobs=jobs)
    assert (
        status == 1
        and weak.startswith("weak: 1 of 200 clips")
        and "--cookies" in weak
        and "blocking" in unlabelled
    )
    assert len(youtube) <= 1 + 4 * jobs


def test_a_passing_block_is_waited_out_and_cookies_are_handed_on(download, youtube):
    cookies = write_lines(Path("cookies.txt"), "# Netscape HTTP Cookie File")
    youtube.refusals = [BOT, BOT]
    assert download("unlabelled", f"--cookies={cookies}") == (0, ["unlabelled: 1 of 1 clips"])
    assert youtube.options["cookiefile"].getvalue() == cookies.read_text()


def test_a_failure_that_is_no_deleted_video_leaves_the_subset_unfinished(download, youtube):
    youtube.refusals = [None, RuntimeError("the network is down")]
    assert download("weak")[0] == 1
    assert "the network is down" in Path("data/missing/weak.tsv").read_text()


def test_the_rendered_set_of_2021_needs_no_desed(download, server, monkeypatch):
    monkeypatch.setitem(sys.modules, "desed", None)
    assert download("synthetic", "eval") == (1, [])
    assert download("synthetic", "validation", "--synthetic=2021")[0] == 0
    assert names(prepare(Path("data")).strong) == ["7.wav"]
    assert [name for name, _ in server.requests] == ["audioset_metadata.tar.gz", "dcase_synth.zip"]


def test_a_small_disk_is_found_before_anything_is_fetched(server, youtube, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: mock.Mock(free=10e9))
    assert cli.main(["download", str(tmp_path / "data"), "--mirror", server.url]) == 1
    assert "about 54 GB of disk space, and 10 GB are free" in capsys.readouterr().err
    assert not server.requests and not youtube and not (tmp_path / "data").exists()


def test_it_can_render_where_asyncio_has_no_child_watchers(originals):
    script = (
        "import asyncio; vars(asyncio).pop('FastChildWatcher', None)\n"
        "from glmt_lobes.data.download.rendering import check_can_render; check_can_render()"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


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
    monkeypatch.setitem(sys.modules, "yt_dlp", None)
    for module in ("subsets", "youtube"):
        monkeypatch.delitem(sys.modules, f"glmt_lobes.data.download.{module}", raising=False)
    with serving({}) as server:
        assert cli.main(["download", str(tmp_path), "--subsets", "eval", "--mirror", server.url]) == 1
    assert "pip install '.[download]'" in capsys.readouterr().err
