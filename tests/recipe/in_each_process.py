"""For torchrun: trains as `glmt` does, and saves what this process saw in the folder named first."""

import os
import sys

import torch

from glmt_lobes import cli
from glmt_lobes.training.stage import Stage

seen = {}
fit_batch, restore_best = Stage.fit_batch, Stage.restore_best


def watched_batch(stage, batch):
    mix = [len(batch.features), int(batch.has_tags.sum()), int(batch.has_frames.sum())]
    seen.setdefault(stage.hparams.stage, {"mixes": []})["mixes"].append(mix)
    return fit_batch(stage, batch)


def watched_end(stage):
    seen[stage.hparams.stage]["weights"] = stage.networks.state_dict()
    restore_best(stage)


Stage.fit_batch, Stage.restore_best = watched_batch, watched_end
status = cli.main(sys.argv[2:])
torch.save(seen, f"{sys.argv[1]}/rank{os.environ['RANK']}.pt")
sys.exit(status)
