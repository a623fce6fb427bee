"""`glmt fit --start_from`: an earlier model's features, network and weights, and its figures beside the new
ones.
"""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.yaml_trees import parse, read_tree
from glmt_lobes.decoding.decode import ScoreSet
from glmt_lobes.evaluation.metrics import Output, score
from glmt_lobes.inference.loading import open_model
from glmt_lobes.inference.many import score_clips
from glmt_lobes.inference.model_folder import ARCHITECTURE, SavedModel, load_model, model_folder_in
from glmt_lobes.lobes.network import NetworkAverage
from glmt_lobes.runs.results import Run

#: The parts of a network whose weights have a row for each class.
_BY_CLASS = ("frame_scorer.linear.", "instance_pooling.", "embedding_pooling.", "event_scorers.")


def earlier_model(settings: Any) -> SavedModel:
    saved = load_model(Path(settings["start_from"]).expanduser(), settings["trust_code"])
    if isinstance(saved.detector.network, NetworkAverage):
        raise GlmtError(
            f"{settings['start_from']} is an average, and not one network; give one of its members"
        )
    return saved


def earlier_objects(settings: Any) -> dict[str, Any]:
    """The model's YAML as settings, for any number of classes."""
    model = read_tree(model_folder_in(Path(settings["start_from"]).expanduser()) / ARCHITECTURE)["model"]
    for lobe in model["network"].values():
        if isinstance(lobe, dict) and "n_classes" in lobe:
            lobe["n_classes"] = parse("!ref <n_classes>", "n_classes")
    return {
        "compute_features": model["features"],
        "normalizer": model["normalizer"],
        "student": model["network"],
    }


def take_weights(hparams: Mapping[str, Any], network: Any, labels: Sequence[str]) -> str:
    """All of them, the feature statistics too. A new class keeps its fresh rows. Returns their digest."""
    saved = earlier_model(hparams)
    theirs, ours = saved.detector.network.state_dict(), network.state_dict()
    shared = [label for label in labels if label in saved.labels]
    rows, their_rows = ([names.index(label) for label in shared] for names in (labels, saved.labels))
    for name in {**theirs, **ours}:
        first = int(name.startswith(_BY_CLASS))
        if name not in theirs or name not in ours or theirs[name].shape[first:] != ours[name].shape[first:]:
            raise GlmtError(
                f"{hparams['start_from']} has another network than this run's: its {name} differs"
            )
        if first:
            ours[name][rows] = theirs[name][their_rows]
        else:
            ours[name].copy_(theirs[name])
    hparams["modules"]["normalizer"].load_state_dict(saved.detector.normalizer.state_dict())
    content = safetensors.torch.save({name: tensor.contiguous() for name, tensor in theirs.items()})
    return hashlib.sha256(content).hexdigest()[:16]


def score_earlier_model(run: Run, settings: Any) -> None:
    """Put its figures on the run's test recordings in the run's results."""
    if run.results.get("earlier_model"):
        return
    scorer, decoding = open_model(
        Path(settings["start_from"]).expanduser(), settings["device"], settings["trust_code"]
    )
    figures: dict[str, Any] = {"validation": None, "eval": None}
    for split in run.splits:
        scores, reference = list(score_clips(scorer, run.clips(split))), run.reference(split)
        figures[split] = score(reference, Output.from_scores(ScoreSet(scores), decoding, reference))
    run.add_results(earlier_model=figures)
