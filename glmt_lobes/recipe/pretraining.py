"""The weights that a run starts from: step 1's, an earlier model's, or just a front end."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch
from torch import Tensor, nn

from glmt_lobes.core.corpus import Corpus
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.lineage import Lineage, read_lineage
from glmt_lobes.inference.model_folder import MANIFEST, load_model
from glmt_lobes.lobes.features import feature_grid
from glmt_lobes.lobes.network import NetworkAverage
from glmt_lobes.recipe.continuing import take_weights
from glmt_lobes.recipe.dry_run import probe
from glmt_lobes.runs.record import Record, read_record
from glmt_lobes.runs.tags import TAGS
from glmt_lobes.training.losses.terms import needing

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """A run that this one learns from: by starting from its weights, or from its pseudo-labels."""

    folder: Path
    weights: str  #: A digest of what was taken.
    record: Record  #: Empty for a model folder without its run.
    lineage: Lineage | None

    @classmethod
    def of(cls, folder: Path, weights: str) -> Self:
        return cls(run_of(folder), weights, read_record(run_of(folder)) or {}, read_lineage(folder))

    def check_unseen(self, corpus: Corpus) -> None:
        for split, clips in corpus.test_sets.items():
            if self.lineage and (seen := next(filter(self.lineage.has_trained_on, clips), None)):
                raise GlmtError(
                    f"{self.folder} trained on {seen.name} of the {split} set: add --split_from {self.folder}"
                )


def load_starting_weights(hparams: Mapping[str, Any], brain_class: Any, corpus: Corpus) -> Source | None:
    given = [key for key in ("start_from", "pretrained_ps", "pretrained_front_end") if hparams.get(key)]
    if len(given) > 1:
        raise GlmtError(f"give either --{given[0]} or --{given[1]}, not both")
    if source := _starting_weights(hparams, brain_class, corpus):
        source.check_unseen(corpus)
    return source


def _starting_weights(hparams: Mapping[str, Any], brain_class: Any, corpus: Corpus) -> Source | None:
    network = hparams["modules"][brain_class.student]
    if hparams.get("start_from"):
        folder = Path(hparams["start_from"]).expanduser()
        return Source.of(folder, take_weights(hparams, network, corpus.labels))
    if hparams.get("pretrained_ps"):
        source = _load(_step_one_folder(hparams), hparams, network, hparams["step_1"]["lobes"], corpus.labels)
        for split in corpus.test_sets:
            if source.record and source.record["data"].get(split) != corpus.fingerprint[split]:
                raise GlmtError(
                    f"{source.folder} had another {split} set, so it may have trained on this one's clips;"
                    " train step 1 on this corpus, or pass its folder as --split_from"
                )
        return source
    if needing("guide", hparams["losses"]):
        raise GlmtError("guide_weight needs step 1: add --pretrained_ps, or --guide_weight 0")
    if brain_class.needs_step_1:
        raise GlmtError(f"{brain_class.__name__} needs step 1: add --pretrained_ps")
    if hparams["pretrained_front_end"]:
        return _load(
            Path(hparams["pretrained_front_end"]).expanduser(), hparams, network, ["front_end"], None
        )
    if hparams["step_1"]:
        logger.warning("No --pretrained_ps: the front end starts from scratch, without step 1")
    return None


def _step_one_folder(hparams: Mapping[str, Any]) -> Path:
    """For a bare `--pretrained_ps`: the one beside this run's folder, or else step 1's default folder."""
    if hparams["pretrained_ps"] is not True:
        return Path(str(hparams["pretrained_ps"])).expanduser()
    parents = dict.fromkeys([Path(hparams["output_folder"]).parent, Path("results", str(hparams["seed"]))])
    places = [parent / hparams["step_1"]["stage"] for parent in parents]
    for place in places:
        if (place / "model" / MANIFEST).exists():
            return place
    looked = " or ".join(map(str, places))
    raise GlmtError(
        f"step 1 has left no model in {looked}; train it first, or give --pretrained_ps its folder"
    )


def are_same_features(first: nn.Module, second: nn.Module) -> bool:
    grid = feature_grid(first)
    outputs = [probe(extractor, grid.sample_rate) for extractor in (first, second)]
    return grid == feature_grid(second) and torch.equal(*outputs)


def _load(
    folder: Path,
    hparams: Mapping[str, Any],
    network: nn.Module,
    lobes: Sequence[str],
    labels: Sequence[str] | None,
) -> Source:
    if not any((place / MANIFEST).exists() for place in (folder, folder / "model")):
        raise GlmtError(
            f"there are no trained weights in {folder}; give a finished run's folder or its model"
        )
    saved = load_model(folder, hparams["trust_code"])
    if not are_same_features(saved.detector.features, hparams["compute_features"]):
        raise GlmtError(f"{folder} was trained on other features; see its model's hyperparams.yaml")
    if labels is not None and saved.labels != tuple(labels):
        different = ", ".join(sorted(set(saved.labels) ^ set(labels))[:5])
        raise GlmtError(f"{folder} was trained on other classes ({different}); use --pretrained_front_end")
    if isinstance(saved.detector.network, NetworkAverage):
        raise GlmtError(f"{folder} is an average, with no single front end; give one of its members")
    weights: dict[str, Tensor] = {}
    for name in lobes:
        theirs, ours = getattr(saved.detector.network, name, None), getattr(network, name, None)
        if theirs is None or ours is None or _shape(theirs) != _shape(ours):
            raise GlmtError(
                f"the {name} in {folder} has another shape than this run's; are the presets the same?"
            )
        ours.load_state_dict(theirs.state_dict())
        weights |= {f"{name}.{key}": value.contiguous() for key, value in theirs.state_dict().items()}
    logger.info("Starting from the %s in %s", ", ".join(lobes), folder)
    run = run_of(folder)
    tags = (run / TAGS).read_bytes() if needing("guide", hparams["losses"]) and (run / TAGS).exists() else b""
    return Source.of(folder, hashlib.sha256(safetensors.torch.save(weights) + tags).hexdigest()[:16])


def run_of(folder: Path) -> Path:
    return folder.resolve().parent if (folder / MANIFEST).exists() else folder


def _shape(lobe: nn.Module) -> list[Any]:
    """Pooling has no weights, so equal weight shapes alone would let a different one through."""
    pooling = [getattr(module, "pool", None) for module in lobe.modules()]
    return [type(lobe).__name__, pooling, {key: value.shape for key, value in lobe.state_dict().items()}]
