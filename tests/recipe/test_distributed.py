import subprocess
import sys
from pathlib import Path

import torch

from tests.recipe.runs import arguments, read_json


def test_two_gloo_processes_train_every_stage(toy_corpus, tmp_path):
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc_per_node=2",
    ]
    # An odd batch, so that the processes get unequal shares.
    overrides = ["--batch_mix={weak: 3, strong: 1, unlabelled: 5}", f"--cache_folder={tmp_path / 'cache'}"]
    command = [
        Path(__file__).with_name("in_each_process.py"),
        tmp_path,
        *arguments("all", toy_corpus, tmp_path, *overrides),
    ]
    done = subprocess.run([*torchrun, *command], capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("GL-ps") == done.stderr.count("Training gl") == 1

    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2))
    validation_clips = len(list((toy_corpus / "audio" / "validation").glob("*.wav")))
    for stage in ("gl", "mt", "baseline"):
        torch.testing.assert_close(first[stage]["weights"], second[stage]["weights"], rtol=0, atol=0)
        mixes = torch.tensor(first[stage]["mixes"]) + torch.tensor(second[stage]["mixes"])
        assert mixes[:, 0].tolist() == [16] * 6 if stage == "gl" else mixes.tolist() == [[9, 4, 1]] * 6
        assert read_json(tmp_path / stage / "results.json")["validation"]["clips"] == validation_clips
    assert any(name.startswith("teacher.") for name in first["mt"]["weights"])
