"""Self-training: a finished model's events become the labels of the clips that have none."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from glmt_lobes.core.corpus import Corpus
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import Clip, ClipScores, DecodeSettings
from glmt_lobes.data.findings import counted
from glmt_lobes.decoding.decode import decode
from glmt_lobes.decoding.settings import with_sensitivity
from glmt_lobes.inference.loading import open_model
from glmt_lobes.inference.many import score_clips
from glmt_lobes.inference.model_folder import WEIGHTS, load_model, model_folder_in
from glmt_lobes.recipe.pretraining import Source
from glmt_lobes.runs.tags import TAGS, read_tags
from glmt_lobes.training import processes

logger = logging.getLogger(__name__)

#: A model is less sure of sounds that it has not met, and each one that it misses would be taught as absent.
SENSITIVITY = 0.7


def find_teacher(hparams: Mapping[str, Any], corpus: Corpus) -> Source | None:
    if not hparams.get("pseudo_labels_from"):
        return None
    folder = Path(hparams["pseudo_labels_from"]).expanduser()
    saved = load_model(folder, hparams["trust_code"])
    if unknown := set(corpus.labels) - set(saved.labels):
        raise GlmtError(f"{folder} does not know {min(unknown)}, so its labels would teach that it is absent")
    content = (model_folder_in(folder) / WEIGHTS).read_bytes() + repr(saved.decoding).encode()
    teacher = Source.of(folder, hashlib.sha256(content).hexdigest()[:16])
    teacher.check_unseen(corpus)
    return teacher


def with_pseudo_labels(corpus: Corpus, hparams: Mapping[str, Any]) -> Corpus:
    """Weak and unlabelled clips keep their places in the batches, and are trained on as strong ones are."""
    folder = Path(hparams["pseudo_labels_from"]).expanduser()
    scorer, decoding = open_model(folder, hparams["device"], hparams["trust_code"])
    clips = corpus.weak + corpus.unlabelled
    share = [clips[row] for row in processes.own_share(len(clips))]
    guides: Any = read_tags(folder, share) if (folder / TAGS).exists() else [None] * len(share)
    found = zip(share, score_clips(scorer, share), guides, strict=True)
    labelled = processes.joined([pseudo_labelled(*each, decoding, corpus.labels) for each in found])
    events = counted(sum(len(clip.events) for clip in labelled), "event")
    logger.info("Pseudo-labels from %s: %s in %s", folder, events, counted(len(clips), "clip"))
    return replace(
        corpus,
        weak=tuple(labelled[: len(corpus.weak)]),
        unlabelled=tuple(labelled[len(corpus.weak) :]),
        recordings=(*(clip for clip in corpus.recordings if clip.events is not None), *labelled),
    )


def pseudo_labelled(
    clip: Clip, scores: ClipScores, guide: np.ndarray | None, decoding: DecodeSettings, labels: Sequence[str]
) -> Clip:
    """The teacher says when a class sounds. Whether it does is for the clip's tags, or PT's too, to say."""
    peaks, decoding = scores.frames.max(axis=0).clip(1e-6), with_sensitivity(decoding, SENSITIVITY)
    if clip.tags is not None:
        present = np.array([label in clip.tags for label in scores.labels], np.float32)
        scores = replace(scores, frames=scores.frames / peaks * present, clip=present)
        decoding = replace(decoding, thresholds=dict.fromkeys(scores.labels, 0.5))
    elif guide is not None:
        frames = scores.frames / peaks * (peaks + guide) / 2
        scores = replace(scores, frames=frames, clip=(scores.clip + guide) / 2)
    events = tuple(event for event in decode(scores, decoding) if event.label in labels)
    return replace(clip, events=events, tags=frozenset(event.label for event in events))
