"""Trying each object of a stage before training, so that one that can't fit is named at once."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import speechbrain
import torch
from speechbrain.utils.run_opts import RunOptions
from torch import Tensor

from glmt_lobes.core.corpus import Corpus
from glmt_lobes.core.errors import GlmtError, reporting
from glmt_lobes.core.options import OPTIONS
from glmt_lobes.core.types import Clip
from glmt_lobes.data.batches import collate
from glmt_lobes.decoding.settings import build_settings
from glmt_lobes.lobes.features import feature_grid
from glmt_lobes.lobes.pretrained_encoder import PretrainedEncoder
from glmt_lobes.recipe.settings import Settings
from glmt_lobes.training.brain import EventBrain
from glmt_lobes.training.losses.terms import Term, needing
from glmt_lobes.training.schedule import RateSetter

_NEEDS = {
    "brain": "!name: of a subclass of glmt_lobes.EventBrain",
    "compute_features": "a module from [batch, samples] to [batch, time, band], with a sample_rate,"
    " a hop_length in samples, and a frame centred on each hop",
    "tag_encoder": "a module with a sample_rate, from [1, samples] to [1, time, encoder_size]",
    "augmenter": "a glmt_lobes.Augmenter, or a module that keeps the shape of [batch, time, band]",
    "batch_plan": "an object such as glmt_lobes.MixedBatches, from a corpus to its streams",
    "opt_class": "!name: of an optimizer, with all its arguments but the parameters",
    "lr_schedule": "a function from epochs to a factor, a SpeechBrain scheduler, or !name: of a PyTorch one",
    "losses": "an object that is called as loss(outputs, batch) and returns a glmt_lobes.Term of two scalars",
}
_CLIP = Clip("probe", Path(), "", 0.0, 1.0, tags=frozenset(), events=())


def _slot(name: str) -> AbstractContextManager[None]:
    return reporting(f"{name} needs {_NEEDS[name.split('.')[0]]}")


def _check(holds: bool, found: object) -> None:
    if not holds:
        raise ValueError(f"it gives {found}")


@torch.no_grad()
def probe(extractor: Any, sample_rate: int) -> Tensor:
    """What an extractor makes of a fixed second of noise, which tells two of them apart."""
    noise = torch.rand(1, sample_rate, generator=torch.Generator().manual_seed(0)) - 0.5
    output: Tensor = extractor.eval()(noise)
    _check(output.ndim == 3, f"the shape {list(output.shape)}")
    return output[0].float()


def check_settings(settings: Settings, n_classes: int | None = None) -> dict[str, Any]:
    """Build the stage and run a batch through it. Losses are tried only once the classes are known."""
    hparams = settings.build(n_classes or 1)
    for name, default in RunOptions().as_dict().items():
        if name not in OPTIONS and hparams.get(name, default) != default:
            raise GlmtError(f"glmt does not support SpeechBrain's run option {name}: remove it from the YAML")
    build_settings(hparams["decoding"], ["any class"], [])
    if hparams.get("tag_encoder") is None and (names := needing("embeddings", hparams["losses"])):
        raise GlmtError(f"the loss {names[0]} needs a tag_encoder")
    with _slot("batch_plan"):
        list(hparams["batch_plan"](Corpus((), (_CLIP,), (_CLIP,), (_CLIP,), {}, {}, {}, (_CLIP,))).streams)
    with _slot("opt_class"):
        optimizer = hparams["opt_class"]([torch.nn.Parameter(torch.zeros(2, 2))])
        optimizer.step()
    with _slot("lr_schedule"):
        rates = RateSetter(hparams["lr_schedule"], optimizer)
        rates.before_step(0, 0.0)
        rates.after_epoch(hparams["number_of_epochs"], 1.0)
    with _slot("brain"):
        _check(issubclass(getattr(hparams["brain"], "func", hparams["brain"]), EventBrain), hparams["brain"])
    example = _example(hparams)
    with reporting(f"cannot build the brain of {settings.stage}"):
        options = {"device": "cpu", "precision": "fp32"}
        brain = hparams["brain"](hparams["modules"], hparams["opt_class"], hparams, options)
    _try_a_batch(brain, example, settings.stage, brain.losses if n_classes else {})
    return hparams


def _example(hparams: Mapping[str, Any]) -> dict[str, Any]:
    with _slot("compute_features"):
        grid = feature_grid(hparams["compute_features"])
        features = probe(hparams["compute_features"], grid.sample_rate)
        _check(len(features) == grid.sample_rate // grid.hop + 1, f"{len(features)} frames for a second")
    frames = torch.ones(len(features), hparams["n_classes"])
    example = {"clip": _CLIP, "features": features, "frames": frames, "tags": frames[0], "guide": frames[0]}
    if (encoder := hparams.get("tag_encoder")) is not None:
        with _slot("tag_encoder"):
            # A run whose cache is full must not need this one's weights.
            is_lazy = isinstance(encoder, PretrainedEncoder)
            steps = torch.rand(4, hparams["encoder_size"]) if is_lazy else probe(encoder, encoder.sample_rate)
            _check(hparams["encoder_size"] in (None, steps.shape[1]), f"{steps.shape[1]} features")
            example["embeddings"] = steps
    return example


@torch.no_grad()
def _try_a_batch(brain: EventBrain, example: dict[str, Any], stage: str, losses: Mapping[str, Any]) -> None:
    batch = collate([example] * 4)
    with _slot("augmenter"):
        shape = brain.augmenter.transform(batch.features.clone(), None).shape
        _check(shape == batch.features.shape, f"{list(shape)} for {list(batch.features.shape)}")
    brain.modules.eval()
    with reporting(f"the modules of {stage} do not fit together"):
        batch = brain.augment(batch)
        outputs = brain.compute_forward(batch, speechbrain.Stage.TRAIN)
    for name, loss in losses.items():
        with _slot(f"losses.{name}"):
            if (term := loss(outputs, batch)) is not None:
                _check(isinstance(term, Term), f"a {type(term).__name__}")
                _check(term.total.ndim == torch.as_tensor(term.count).ndim == 0, "more than one number")
