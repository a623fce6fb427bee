"""For torchrun: trains as `glmt` does, and saves what this process saw in the folder named first."""

import os
import sys
from copy import deepcopy

import torch

from glmt_lobes import EventBrain, cli

seen = {}
fit_batch, on_evaluate_start = EventBrain.fit_batch, EventBrain.on_evaluate_start


def watched_batch(stage, batch):
    mix = [len(batch.features), int(batch.has_tags.sum()), int(batch.has_frames.sum())]
    seen.setdefault(stage.hparams.stage, {"mixes": []})["mixes"].append(mix)
    return fit_batch(stage, batch)


def watched_end(stage, **keys):
    seen[stage.hparams.stage].setdefault("weights", deepcopy(stage.networks.state_dict()))
    on_evaluate_start(stage, **keys)


EventBrain.fit_batch, EventBrain.on_evaluate_start = watched_batch, watched_end
status = cli.main(sys.argv[2:])
torch.save(seen, f"{sys.argv[1]}/rank{os.environ['RANK']}.pt")
sys.exit(status)
