"""Every stage on a stand-in for a GPU, with clips of unequal length so that each mask is used."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile

from glmt_lobes import cli
from glmt_lobes.data.toy import make_toy_corpus
from tests.recipe.runs import arguments, read_json

ROOT = Path(__file__).parents[2]
ENCODER = [
    "--tag_encoder=!new:glmt_lobes.LogMel {hop_length: 3200, n_mels: 6}",
    "--encoder_size=6",
]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uneven")
    make_toy_corpus(folder, scale=0.04)
    for path in sorted(folder.rglob("*.wav"))[::2]:
        samples, rate = soundfile.read(path)
        soundfile.write(path, samples[: round(3.7 * rate)], rate)
    return folder


def on_the_standin(command, package=ROOT):
    script = (ROOT / "tests/recipe/standin.py").read_text()
    command = [sys.executable, "-c", script, *map(str, command), "--device=standin"]
    return subprocess.run(command, cwd=package, capture_output=True, text=True)


def assert_ran(command):
    done = on_the_standin(command)
    assert done.returncode == 0, done.stderr
    assert int(re.search(r"(\d+) operations", done.stderr)[1]) > 100
    return done


def short(stage, corpus, folder, *overrides):
    cache = f"--cache_folder={corpus.parent / 'standin cache'}"  # Its features round unlike the CPU kernel's.
    return arguments(stage, corpus, folder, cache, "--num_workers=0", "--max_steps_per_epoch=2", *overrides)


def test_every_stage_trains_continues_and_detects(corpus, tmp_path, capsys):
    presets = ["--preset=plus,pretrained", *ENCODER]
    assert_ran(short("all", corpus, tmp_path, *presets, "--number_of_epochs=1"))
    more = assert_ran(
        short("all", corpus, tmp_path, *presets, "--number_of_epochs=1", "--mt.number_of_epochs=2")
    )
    assert "Continuing from the checkpoint after step 2" in more.stderr
    assert read_json(tmp_path / "mt/run.json")["used"]["device"] == "standin"

    detect = ["detect", str(tmp_path / "mt"), str(corpus / "audio/validation"), "--sensitivity=0.6"]
    capsys.readouterr()
    assert cli.main([*detect, "--device=cpu"]) == 0
    assert assert_ran(detect).stdout == capsys.readouterr().out


def test_the_papers_noise_and_the_frozen_front_end(corpus, tmp_path):
    assert_ran(short("all", corpus, tmp_path, "--preset=released", "--number_of_epochs=1"))


@pytest.mark.parametrize(
    ("file", "right", "wrong", "fault"),
    [
        (
            "lobes/padding.py",
            "upload(frame_mask(lengths, sequence.shape[1])[..., None], sequence.device)",
            "frame_mask(lengths, sequence.shape[1])[..., None]",
            "two devices",
        ),
        ("training/guard.py", 'if optimizer.defaults.get("fused")', "if False", "makes the host wait"),
    ],
)
def test_it_catches_a_removed_move_and_a_read_by_the_host(corpus, tmp_path, file, right, wrong, fault):
    for folder in ("glmt_lobes", "hparams"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    source = tmp_path / "glmt_lobes" / file
    assert right in source.read_text()
    source.write_text(source.read_text().replace(right, wrong))
    done = on_the_standin(short("mt", corpus, tmp_path / "run"), package=tmp_path)
    assert done.returncode and fault in done.stderr.splitlines()[-1]
