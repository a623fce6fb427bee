"""A training step on clips of uneven length, against one on even clips of the same total."""

import time
from dataclasses import replace
from statistics import median

import torch

from glmt_lobes.core.allocator import keep_freed_memory
from glmt_lobes.data.batches import Batch
from glmt_lobes.lobes.devices import choose_precision
from glmt_lobes.recipe.command_line import plan

CLIPS, CLASSES, FRAMES, BANDS = 16, 10, 157, 64


def batch_of(frames: int) -> Batch:
    strong, labelled = torch.arange(CLIPS) < CLIPS // 4, torch.arange(CLIPS) < CLIPS // 2
    tags, targets = ((torch.rand(CLIPS, *shape, CLASSES) < 0.2).float() for shape in ([], [frames]))
    batch = Batch(torch.randn(CLIPS, frames, BANDS), None, strong, tags, labelled, targets, strong)
    return replace(batch, guide=tags)


def main() -> None:
    keep_freed_memory()
    print(
        "| Stage of `small,plus` | Shortest clip | Even, s | Uneven, s | Ratio |\n|---|---:|---:|---:|---:|"
    )
    for settings in plan(["gl", "mt"], ["--preset=small,plus"]):
        stage, hparams = settings.stage, settings.build(CLASSES)
        options = {"device": "cpu", "precision": choose_precision("auto", "cpu")}
        brain = hparams["brain"](hparams["modules"], hparams["opt_class"], hparams, options)
        brain.on_fit_start()
        for shortest in (0.2, 0.6):
            times = [], []
            for _ in range(30):
                lengths = torch.empty(CLIPS).uniform_(shortest, 1).index_fill_(0, torch.tensor(0), 1)
                even = batch_of(round(FRAMES * (1 + shortest) / 2))
                for batch, taken in zip(
                    (even, replace(batch_of(FRAMES), lengths=lengths)), times, strict=True
                ):
                    start = time.perf_counter()
                    brain.fit_batch(batch)
                    taken.append(time.perf_counter() - start)
            first, second = map(median, times)
            print(f"| {stage} | {shortest:.0%} | {first:.3f} | {second:.3f} | {first / second:.2f} |")


if __name__ == "__main__":
    main()
