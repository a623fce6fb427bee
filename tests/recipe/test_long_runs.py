"""Each test really causes its fault."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from glmt_lobes import cli
from glmt_lobes.core.files import exclusive
from glmt_lobes.runs.results import find_runs
from tests.recipe.runs import GLMT, arguments, assert_same_run, checkpoint, read_json, train

#: Runs glmt, and kills it with SIGKILL in the nth call of a function, once that has written its file.
KILLER = """
import os, pydoc, signal, sys
from glmt_lobes import cli
owner, _, name = sys.argv[1].rpartition(".")
owner, calls = pydoc.locate(owner), []
original = getattr(owner, name)
def dying(*arguments, **options):
    result = original(*arguments, **options)
    calls.append(None)
    if len(calls) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
    return result
setattr(owner, name, dying)
cli.main(sys.argv[3:])
"""


@pytest.fixture(scope="module")
def unbroken(toy_corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    assert train("mt", toy_corpus, folder) == 0
    return folder


@pytest.fixture
def finished(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "finished")


def test_kills_in_the_cache_a_save_and_the_final_scoring_change_no_weight(toy_corpus, unbroken, tmp_path):
    overrides = [f"--cache_folder={tmp_path / 'cache'}", "--ckpt_interval_minutes=1e-9"]
    command = arguments("mt", toy_corpus, tmp_path / "run", *overrides)
    for function, call in [
        ("numpy.save", 20),
        ("torch.save", 8),
        ("torch.save", 4),
        ("numpy.savez_compressed", 2),
    ]:
        killed = subprocess.run(
            [sys.executable, "-c", KILLER, function, str(call), *command], capture_output=True
        )
        assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert train("mt", toy_corpus, tmp_path / "run", *overrides) == 0
    assert_same_run(tmp_path / "run", unbroken)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_a_checkpoint_within_the_epoch(toy_corpus, tmp_path, number):
    endless = ["--min_steps_per_epoch=100000", "--max_steps_per_epoch=null", "--num_workers=2"]
    process = subprocess.Popen(
        [
            *GLMT,
            *arguments(
                "gl", toy_corpus, tmp_path, *endless, "--ckpt_interval_minutes=0.01", "--noprogressbar=false"
            ),
        ],
        stderr=subprocess.PIPE,
        text=True,
    )
    while not any(tmp_path.glob("save/CKPT*")):
        assert process.poll() is None
        time.sleep(0.05)
    workers = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    assert len(workers) >= 2
    for pid in [*workers, process.pid]:  # As SLURM does.
        os.kill(int(pid), number)
    errors = process.stderr.read()
    assert process.wait() == 130
    assert "the same command continues" in errors and "Traceback" not in errors and "it/s" not in errors
    assert checkpoint(tmp_path, "progress")["loss_sum"][1] >= 1


def test_more_epochs_continue_to_the_same_weights(toy_corpus, tmp_path):
    assert train("all", toy_corpus, tmp_path / "extended", "--number_of_epochs=1") == 0
    assert train("all", toy_corpus, tmp_path / "extended", "--num_workers=1") == 0
    assert train("all", toy_corpus, tmp_path / "whole") == 0
    for stage in ("gl", "mt", "baseline"):
        assert_same_run(tmp_path / "extended" / stage, tmp_path / "whole" / stage)
    assert read_json(tmp_path / "extended/mt/earlier/1/run.json")["finished_epochs"] == 1
    assert [run.folder.name for run in find_runs(tmp_path / "extended")] == ["baseline", "gl", "mt"]
    assert [run.folder.name for run in find_runs(tmp_path / "extended/mt/earlier/1")] == ["1"]


def test_tuning_can_be_added_to_a_finished_run(toy_corpus, finished):
    assert train("mt", toy_corpus, finished, "--tune_decoding") == 0
    assert read_json(finished / "results.json")["tuning"]["metric"] == "event_f1"


def test_a_full_disk_keeps_the_last_checkpoint_and_the_model(toy_corpus, unbroken, finished):
    def files_of_20_kb_at_most():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    command = [*GLMT, *arguments("mt", toy_corpus, finished, "--number_of_epochs=3")]
    failed = subprocess.run(command, capture_output=True, text=True, preexec_fn=files_of_20_kb_at_most)
    assert failed.returncode == 1 and "Traceback" not in failed.stderr
    assert "cannot save a checkpoint" in failed.stderr.splitlines()[-1]
    assert_same_run(finished, unbroken)
    assert cli.main(["compare", str(finished)]) == 1  # Its results are those of two epochs, not three.
    assert train("mt", toy_corpus, finished, "--number_of_epochs=3") == 0


def test_a_diverging_run_keeps_finite_weights(toy_corpus, tmp_path, capsys):
    assert train("gl", toy_corpus, tmp_path, "--opt_class={lr: 1e30}") == 1
    assert "finite" in capsys.readouterr().err.splitlines()[-1]
    assert all(value.isfinite().all() for value in checkpoint(tmp_path).values())


@pytest.mark.parametrize(
    ("stage", "override", "message"),
    [
        ("mt", "--lr=0.1", "lr was 0.005 and is now 0.1"),
        ("mt", "--seed=2", "seed was 1 and is now 2"),
        ("mt", "--decoding={gate: soft}", "decoding.gate was 'hard' and is now 'soft'"),
        ("mt", "--number_of_epochs=1", "already had 2 epochs"),
        ("gl", "--seed=1", "stage was 'mt' and is now 'gl'"),
    ],
)
def test_other_settings_are_refused_by_name(toy_corpus, unbroken, finished, capsys, stage, override, message):
    assert train(stage, toy_corpus, finished, override) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert (finished / "run.json").read_bytes() == (unbroken / "run.json").read_bytes()


def test_a_moved_corpus_is_the_same_data_and_an_edited_one_is_not(toy_corpus, finished, tmp_path, capsys):
    corpus = shutil.copytree(toy_corpus, tmp_path / "moved")
    assert train("mt", corpus, finished) == 0
    assert "already finished" in capsys.readouterr().err
    table = corpus / "metadata/train/weak.tsv"
    table.write_text(table.read_text().replace("Beep", "Hum", 1))
    assert train("mt", corpus, finished) == 1
    assert "the weak data changed" in capsys.readouterr().err


def test_a_damaged_checkpoint_is_named(toy_corpus, finished, capsys):
    next(finished.glob("save/CKPT*/networks.ckpt")).write_bytes(b"rubbish")
    assert train("mt", toy_corpus, finished, "--number_of_epochs=3") == 1
    assert "is damaged" in capsys.readouterr().err.splitlines()[-1]


def test_two_runs_cannot_share_an_output_folder(toy_corpus, tmp_path, capsys):
    with exclusive(tmp_path / ".lock", ""):
        assert train("gl", toy_corpus, tmp_path) == 1
    assert "another run is using" in capsys.readouterr().err


def test_two_runs_can_fill_one_cache_together(toy_corpus, unbroken, tmp_path):
    commands = [
        arguments("mt", toy_corpus, tmp_path / name, f"--cache_folder={tmp_path / 'cache'}") for name in "ab"
    ]
    runs = [subprocess.Popen([*GLMT, *command]) for command in commands]
    assert [run.wait() for run in runs] == [0, 0]
    for name in "ab":
        assert_same_run(tmp_path / name, unbroken)
