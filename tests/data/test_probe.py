import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from glmt_lobes.data import probe
from glmt_lobes.data.audio import read_audio
from glmt_lobes.data.probe import Prober, probe_file
from tests.data.corpora import write_noise


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3", "aiff", "w64", "rf64"])
def test_a_cut_file_is_used_and_named_alike_by_check_and_detect(tmp_path, caplog, suffix):
    path = write_noise(tmp_path / f"a.{suffix}", 5, rate=16000)
    whole = probe_file(path)
    assert (whole.duration, whole.fault, whole.shortfall) == (5, None, None)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    cut = probe_file(path)
    assert 2.5 < cut.duration < 4 and cut.shortfall.startswith(f"is cut short: {cut.duration:.1f} s")
    assert len(read_audio(path, 16000)) == round(cut.duration * 16000) and cut.shortfall in caplog.text


def test_a_wav_whose_writer_was_killed_or_counted_its_header_in_is_whole(tmp_path):
    with soundfile.SoundFile(tmp_path / "a.wav", "w", 16000, 1) as file:
        file.write(np.full(16000, 0.1))
        unclosed = probe_file(tmp_path / "a.wav")
    content = bytearray((tmp_path / "a.wav").read_bytes())
    content[40:44] = (32044).to_bytes(4, "little")
    (tmp_path / "a.wav").write_bytes(content)
    assert probe_file(tmp_path / "a.wav") == unclosed and (unclosed.duration, unclosed.shortfall) == (1, None)


def test_a_wav_written_to_a_pipe_passes(tmp_path):
    path = write_noise(tmp_path / "a.wav")
    content = bytearray(path.read_bytes())
    content[4:8] = content[40:44] = b"\xff" * 4
    path.write_bytes(content)
    assert probe_file(path)[::2] == (1, False, None)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_one_bad_sample_late_in_a_file_is_found(tmp_path, value):
    soundfile.write(tmp_path / "a.wav", np.append(np.zeros(300_000), value), 16000, subtype="FLOAT")
    assert "NaN" in probe_file(tmp_path / "a.wav").fault


def test_the_digest_follows_the_sound_and_not_the_format(tmp_path):
    samples, rate = soundfile.read(write_noise(tmp_path / "a.wav"), dtype="int16")
    soundfile.write(tmp_path / "stereo.flac", np.stack([samples, samples], 1), rate)
    samples[-1] += 1
    soundfile.write(tmp_path / "other.wav", samples, rate)
    digests = [probe_file(tmp_path / name).digest for name in ("a.wav", "stereo.flac", "other.wav")]
    assert digests[0] == digests[1] != digests[2]


@pytest.fixture
def decoded(monkeypatch):
    paths = []
    monkeypatch.setattr(probe, "probe_file", lambda path, _: paths.append(path) or probe_file(path))
    return paths


def test_only_changed_and_faulty_files_are_decoded_again(tmp_path, decoded):
    same, longer, touched, broken = paths = [write_noise(tmp_path / f"{n}.wav") for n in range(4)]
    broken.write_text("not audio")
    first = Prober(tmp_path / "cache").probe(paths, "")
    stamp = longer.stat().st_mtime_ns
    os.utime(write_noise(longer, 2), ns=(stamp, stamp))
    os.utime(touched, (1, 1))
    decoded.clear()
    second = Prober(tmp_path / "cache").probe(paths, "")
    assert sorted(decoded) == [longer, touched, broken]
    assert (second[same], second[longer].duration) == (first[same], 2)


def test_two_runs_share_a_cache_and_a_damaged_batch_is_passed_over(tmp_path, decoded):
    paths = [write_noise(tmp_path / f"{n}.wav") for n in range(3)]
    for prober, path in [(Prober(tmp_path / "cache"), path) for path in paths]:
        prober.probe([path], "")
    next((tmp_path / "cache").rglob("*.json")).write_text('{"format_ver')
    decoded.clear()
    assert Prober(tmp_path / "cache").probe(paths, "") == {path: probe_file(path) for path in paths}
    assert len(decoded) == 1


KILLED_IN_SECOND_SAVE = """
import os, pathlib, sys
from glmt_lobes.data import probe
probe._FILES_PER_SAVE, saves, write = 2, [], pathlib.Path.write_text
def write_and_die(path, text, **options):
    saves.append(path)
    write(path, text if len(saves) == 1 else text[:50], **options)
    if len(saves) == 2:
        os.kill(os.getpid(), 9)
pathlib.Path.write_text = write_and_die
folder = pathlib.Path(sys.argv[1])
probe.Prober(folder / "cache").probe(sorted(folder.glob("*.wav")), "")
"""


def test_a_kill_during_a_save_loses_only_that_batch(tmp_path, decoded):
    paths = [write_noise(tmp_path / f"{n}.wav") for n in range(4)]
    assert (
        subprocess.run([sys.executable, "-c", KILLED_IN_SECOND_SAVE, tmp_path]).returncode == -signal.SIGKILL
    )
    assert Prober(tmp_path / "cache").probe(paths, "") == {path: probe_file(path) for path in paths}
    assert sorted(decoded) == paths[2:]
