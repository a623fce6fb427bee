"""Corpora and folders as people keep them, through the commands."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from glmt_lobes import cli
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.toy import make_toy_corpus
from tests.data.corpora import add_strong, dogs, names, prepare, write_lines, write_media, write_noise
from tests.inference.tiny import FORMAT_1, TOY_MODEL


@pytest.fixture
def run(capsys, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))

    def run(*arguments):
        status = cli.main(list(map(str, arguments)))
        return status, *capsys.readouterr()

    return run


def tracks(folder, labelled, silent, line="0.1\t0.5", ending=".txt"):
    for number in range(labelled + silent):
        write_noise(folder / f"r{number}.wav")
        if number < labelled:
            write_lines(folder / f"r{number}{ending}", line)


def test_many_recordings_with_no_labels_need_a_meaning(tmp_path, run):
    tracks(tmp_path / "strong", 4, 5)
    add_strong(tmp_path, "validation", {"v.wav": [(0.1, 0.5, "")]})
    status, _, error = run("check", tmp_path)
    assert status == 1 and "--missing_labels no_events" in error and "--missing_labels unlabelled" in error
    silent, unlabelled = (
        prepare(tmp_path, missing_labels=meaning) for meaning in ("no_events", "unlabelled")
    )
    assert (silent.labels, [len(clip.events) for clip in silent.strong]) == (("Event",), [1] * 4 + [0] * 5)
    assert (len(unlabelled.strong), len(unlabelled.unlabelled)) == (4, 5)


def test_a_test_recording_with_no_labels_is_never_trained_on(tmp_path):
    tracks(tmp_path / "strong", 3, 0)
    tracks(tmp_path / "eval", 1, 5)
    corpus = prepare(tmp_path, missing_labels="unlabelled")
    assert (corpus.unlabelled, names(corpus.test_sets["eval"])) == ((), ["r0.wav"])


def test_an_unnamed_track_among_named_ones_is_no_new_class(tmp_path):
    tracks(tmp_path / "strong", 3, 0, "0.1\t0.5\tDog")
    write_lines(tmp_path / "strong/r0.txt", "0.1\t0.5")
    with pytest.raises(GlmtError, match=r"r0\.txt.*--skip_unnamed_events"):
        prepare(tmp_path)


@pytest.mark.parametrize("ending", [".BirdNET.results.csv", "_labels.txt", ".wav.csv", ".checked.v2.txt"])
def test_side_files_are_noted_and_an_infix_hides_no_recording(tmp_path, run, ending):
    tracks(tmp_path / "strong", 3, 0, "0.1\t0.5\tDog", ending)
    write_lines(tmp_path / "strong/CONFIG.TXT", "Device ID : 0", "Sample rate (Hz) : 48000")
    write_lines(
        tmp_path / "strong/S4_Summary.txt", "DATE,TIME,LAT,LON,TEMP(C)", "2024-May-01,05:00:00,0.0,5.9,12"
    )
    write_lines(tmp_path / "strong/battery.csv", "filename,volts", "r0.wav,4.1")
    status, text, _ = run("check", tmp_path)
    assert status == 0 and "3 files passed over" in text and prepare(tmp_path).labels == ("Dog",)


@pytest.mark.parametrize("box", ["", "\n\\\t40000\t50000"])
def test_ultrasound_is_named_by_check_and_refused_by_settings_that_are_deaf_to_it(tmp_path, run, box):
    for number in range(3):
        samples = np.random.default_rng(number).normal(0, 0.001, 192_000)
        samples[48000:52000] += 0.2 * np.sin(2 * np.pi * 45000 * np.arange(4000) / 192_000)
        write_lines(tmp_path / f"strong/{number}.txt", f"0.25\t0.27\tPip{box}")
        soundfile.write(tmp_path / f"strong/{number}.wav", samples, 192_000)
    assert "stop at 8 kHz, and can't hear Pip" in run("check", tmp_path)[1]
    with pytest.raises(GlmtError, match="glmt fit"):
        prepare(tmp_path)


@pytest.mark.parametrize("top", ["", "dcase_synth"])
@pytest.mark.parametrize("keeps_originals", [False, True])
def test_a_desed_task_folder_keeps_its_strong_labels(tmp_path, run, top, keeps_originals):
    make_toy_corpus(tmp_path, scale=0.01)
    before = prepare(tmp_path)
    for part in ("audio", "metadata"):
        (tmp_path / top / part / "train").mkdir(parents=True, exist_ok=True)
        (tmp_path / part / "train/synthetic20").rename(tmp_path / top / part / "train/synthetic21_train")
    write_noise(tmp_path / "audio/train/strong_label_real/real.wav")
    write_lines(tmp_path / "metadata/train/audioset_strong.tsv", "real.wav\t0\t1\tBeep")
    write_noise(tmp_path / top / "audio/train/synthetic21_validation/soundscapes/0.wav")
    for name in ("strong_label_real", "weak", "unlabel_in_domain", "synthetic21_train/soundscapes", "public"):
        (folder,) = (path for path in tmp_path.rglob(name) if path.is_dir())
        (shutil.copytree if keeps_originals else shutil.move)(folder, f"{folder}_16k")
    after = prepare(tmp_path)
    assert names(after.strong) == ["real.wav", *names(before.strong)] and not after.strong[0].synthetic
    assert (names(after.weak), after.listed_clips) == (names(before.weak), before.listed_clips)
    assert "audio/train/synthetic21_validation\n" in run("check", tmp_path)[1]


def test_a_corpus_can_pick_a_channel(tmp_path):
    add_strong(tmp_path, "strong", dogs("s", 3))
    mono = prepare(tmp_path).fingerprint
    for path in tmp_path.rglob("*.wav"):
        samples, rate = soundfile.read(path, dtype="int16")
        soundfile.write(path, np.stack([-samples, samples], axis=1), rate)
    with pytest.raises(GlmtError, match="--channel 1"):
        prepare(tmp_path)
    assert prepare(tmp_path, channel=2).fingerprint == mono


def test_a_folder_search_reads_what_it_can_and_counts_the_rest(tmp_path, run, monkeypatch):
    samples, rate = soundfile.read(FORMAT_1 / "clip.flac")
    for name in ("a.rf64", "b.caf", "locked/c.wav", "z/d.wav"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        soundfile.write(tmp_path / name, samples, rate)
    write_media(tmp_path / "e.avi", samples, rate, "pcm_s16le", with_video=True)
    write_lines(tmp_path / "CONFIG.TXT")
    scandir = os.scandir

    def refusing(path):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    status, table, errors = run("detect", TOY_MODEL, tmp_path)
    assert (
        status == 1
        and "locked: Permission denied" in errors
        and "1 other file" in errors
        and "4 of 4" in errors
    )
    rows = [line.split("\t", 1) for line in table.splitlines()[1:]]
    assert len(rows) == 12 and len({event for _, event in rows}) == 3


def test_evaluate_stops_at_class_twins_and_takes_unnamed_events_for_the_one_class(tmp_path, run):
    twins = write_lines(tmp_path / "twins.tsv", "a.wav\t1\t2\tDog", "b.wav\t1\t2\tdog")
    assert "differ only in case" in run("evaluate", "--reference", twins, "--predictions", twins)[2]
    write_lines(tmp_path / "truth/a.txt", "1.0\t2.0")
    found = write_lines(tmp_path / "found.tsv", "a.wav\t1\t2\tCough", "b.wav\t1\t2\tCough")
    command = ["evaluate", "--reference", tmp_path / "truth", "--predictions", found, "--json"]
    assert "--missing_labels no_events" in run(*command)[2]
    assert json.loads(run(*command, "--missing_labels=no_events")[1])["event_f1"] == pytest.approx(2 / 3)


def test_closed_and_narrow_streams_and_a_folder_that_cannot_be_written(tmp_path, run, monkeypatch):
    labels = write_lines(tmp_path / "a.txt", "1\t2\t犬")
    command = [sys.executable, "-m", "glmt_lobes", "evaluate", "--reference", labels, "--predictions", labels]
    narrow = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    closed = subprocess.run(command, preexec_fn=lambda: os.close(1), stderr=subprocess.PIPE)
    assert (narrow.returncode, closed.returncode, closed.stderr) == (
        0,
        0,
        b"",
    ) and b"\\u72ac" in narrow.stdout

    def refuse():
        raise PermissionError(13, "Permission denied", str(tmp_path / ".partial-1f.tsv"))

    monkeypatch.setattr("glmt_lobes.cli.check.main", lambda _: refuse())
    assert run("check")[2] == f"glmt: cannot write in {tmp_path}: Permission denied\n"
