"""Tiny training runs."""

import json
import sys

import torch

from glmt_lobes import cli

GLMT = [sys.executable, "-m", "glmt_lobes"]


def arguments(stage, corpus, folder, *overrides):
    tiny = [
        "--preset=toy",
        "--number_of_epochs=2",
        "--max_steps_per_epoch=3",
        "--noprogressbar",
        "--device=cpu",
    ]
    return [
        "train",
        stage,
        f"--data_folder={corpus}",
        f"--output_folder={folder}",
        *tiny,
        *map(str, overrides),
    ]


def train(*parts):
    return cli.main(arguments(*parts))


def read_json(path):
    return json.loads(path.read_text())


def checkpoint(folder, part="networks"):
    return torch.load(max((folder / "save").glob("CKPT+*")) / f"{part}.ckpt")


def assert_same_run(folder, other):
    torch.testing.assert_close(checkpoint(folder), checkpoint(other), rtol=0, atol=0)
    for name in ("history.json", "model/weights.safetensors"):
        assert (folder / name).read_bytes() == (other / name).read_bytes()
