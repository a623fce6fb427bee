"""What one run hands to another: step 1's weights and PT's tags, or just a front end."""

import hashlib
import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from glmt_lobes.core.corpus import Corpus
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.files import replacing
from glmt_lobes.core.types import Clip
from glmt_lobes.data.feature_cache import audio_key
from glmt_lobes.inference.model_folder import MANIFEST, load_model
from glmt_lobes.lobes.network import NetworkAverage
from glmt_lobes.recipe.run_record import identity, read_record

logger = logging.getLogger(__name__)

TAGS, TAGS_FORMAT = "pt_tags.npz", 1
_STEP_ONE_LOBES = ("front_end", "embedding_pooling", "event_scorers")


@dataclass(frozen=True)
class Source:
    """The run whose weights this one starts from."""

    folder: Path
    weights: str  #: A digest of what was taken.
    record: Mapping[str, Any] | None  #: None for a model folder without its run.

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.record["settings"] if self.record else {}

    @property
    def digest(self) -> str:
        """Stays the same when that run is given more epochs."""
        return _digest(json.dumps(identity(self.record)).encode()) if self.record else self.weights


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def outside_data(settings: Mapping[str, Any], source: Source | None) -> str | None:
    """What a run has learnt from besides its corpus, by its flat settings and those of its source."""
    encoder = settings.get("tag_encoder.source") or settings.get("tag_encoder")
    inherited = source.record.get("outside_data") if source and source.record else None
    return listed_once([settings["outside_data"], encoder, inherited])


def listed_once(lists: Iterable[str | None]) -> str | None:
    return "; ".join(dict.fromkeys(item for text in lists if text for item in text.split("; "))) or None


def step_one_folder(hparams: Mapping[str, Any]) -> Path:
    """For a bare `--pretrained_ps`: the `gl` beside this run's folder, or else step 1's default folder."""
    if hparams["pretrained_ps"] is not True:
        return Path(hparams["pretrained_ps"]).expanduser()
    places = [Path(hparams["output_folder"]).parent / "gl", Path("results", str(hparams["seed"]), "gl")]
    for place in places:
        if (place / "model" / MANIFEST).exists():
            return place
    looked = " or ".join(dict.fromkeys(map(str, places)))
    raise GlmtError(
        f"step 1 has left no model in {looked}; train it first, or give --pretrained_ps its folder"
    )


def load_starting_weights(hparams: Mapping[str, Any], corpus: Corpus) -> Source | None:
    network = hparams["modules"]["ps" if hparams["stage"] == "gl" else "student"]
    if hparams.get("pretrained_ps") and hparams["pretrained_front_end"]:
        raise GlmtError("give either --pretrained_ps or --pretrained_front_end, not both")
    if hparams.get("pretrained_ps"):
        source = _load(step_one_folder(hparams), hparams, network, _STEP_ONE_LOBES, corpus.labels)
        for split in corpus.test_sets:
            if source.record and source.record["data"].get(split) != corpus.fingerprint[split]:
                raise GlmtError(
                    f"{source.folder} had another {split} set, so it may have trained on this one's clips;"
                    " train step 1 on this corpus"
                )
        return source
    for key in ("freeze_front_end", "guide_weight"):
        if hparams.get(key):
            raise GlmtError(f"{key} needs step 1: add --pretrained_ps, or turn {key} off")
    if hparams["pretrained_front_end"]:
        return _load(
            Path(hparams["pretrained_front_end"]).expanduser(), hparams, network, ["front_end"], None
        )
    if hparams["stage"] == "mt":
        logger.warning("No --pretrained_ps: the front end starts from scratch, without Guided Learning")
    return None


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
    if repr(saved.detector.features) != repr(hparams["compute_features"]):
        raise GlmtError(
            f"{folder} was trained on other features: {saved.detector.features},"
            f" not {hparams['compute_features']}"
        )
    if labels is not None and saved.labels != tuple(labels):
        different = ", ".join(sorted(set(saved.labels) ^ set(labels))[:5])
        raise GlmtError(
            f"{folder} was trained on other classes ({different});"
            " --pretrained_front_end takes its front end alone"
        )
    if isinstance(saved.detector.network, NetworkAverage):
        raise GlmtError(f"{folder} is an average, with no single front end; give one of its members")
    weights: dict[str, Tensor] = {}
    for name in lobes:
        theirs, ours = getattr(saved.detector.network, name), getattr(network, name)
        if theirs is None or _shape(theirs) != _shape(ours):
            raise GlmtError(
                f"the {name} in {folder} has another shape than this run's; are the presets the same?"
            )
        ours.load_state_dict(theirs.state_dict())
        weights |= {f"{name}.{key}": value.contiguous() for key, value in theirs.state_dict().items()}
    logger.info("Starting from the %s in %s", ", ".join(lobes), folder)
    run = folder.resolve().parent if (folder / MANIFEST).exists() else folder
    tags = (run / TAGS).read_bytes() if hparams.get("guide_weight") and (run / TAGS).exists() else b""
    return Source(run, _digest(safetensors.torch.save(weights) + tags), read_record(run))


def _shape(lobe: nn.Module) -> list[Any]:
    """Pooling has no weights, so equal weight shapes alone would let a different one through."""
    pooling = [getattr(module, "pool", None) for module in lobe.modules()]
    return [type(lobe), pooling, {key: value.shape for key, value in lobe.state_dict().items()}]


def write_tags(folder: Path, clips: Sequence[Clip], tags: np.ndarray) -> None:
    with replacing(folder / TAGS) as partial:
        np.savez(partial, format_version=TAGS_FORMAT, keys=[audio_key(clip) for clip in clips], tags=tags)


def read_tags(folder: Path, clips: Sequence[Clip]) -> Tensor:
    """PT's scores for `clips`, `[clip, class]`. Labelled clips need none, and get zeros."""
    path = folder / TAGS
    try:
        with np.load(path) as stored:
            version, rows, tags = int(stored["format_version"]), stored["keys"], stored["tags"]
    except FileNotFoundError:
        raise GlmtError(
            f"guide_weight needs PT's tags, and {path} is missing; give step 1's run folder"
        ) from None
    except (ValueError, KeyError, EOFError, BadZipFile):
        raise GlmtError(f"{path} is damaged") from None
    if version > TAGS_FORMAT:
        raise GlmtError(f"{path} has a newer format than this glmt reads: upgrade glmt")
    by_key = dict(zip(rows, tags, strict=True))
    guide = np.zeros((len(clips), tags.shape[1]), np.float32)
    for row, clip in enumerate(clips):
        if clip.tags is None:
            if audio_key(clip) not in by_key:
                raise GlmtError(f"step 1 in {folder} did not tag {clip.name}; train it on the same corpus")
            guide[row] = by_key[audio_key(clip)]
    return torch.from_numpy(guide)
