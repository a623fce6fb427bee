"""Self-training: a finished model's events become the labels of the clips that have none."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from glmt_lobes.core.corpus import Corpus
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import Clip, ClipScores, DecodeSettings
from glmt_lobes.data.findings import counted
from glmt_lobes.decoding.decode import decode
from glmt_lobes.decoding.settings import with_sensitivity
from glmt_lobes.inference.clip_scorer import window_scorer
from glmt_lobes.inference.many import score_clips
from glmt_lobes.inference.model_folder import WEIGHTS, SavedModel, load_model, model_folder_in
from glmt_lobes.recipe.pretraining import Source, run_of
from glmt_lobes.runs.tags import tags_by_sound
from glmt_lobes.training import processes

logger = logging.getLogger(__name__)

#: A model is less sure of sounds that it has not met, and each one that it misses would be taught as absent.
SENSITIVITY = 0.7


@dataclass(frozen=True)
class Teacher:
    source: Source
    model: SavedModel
    guides: Mapping[str, np.ndarray]  #: The scores of its run's PT, if it had one, by each clip's sound.


def find_teacher(hparams: Mapping[str, Any], corpus: Corpus) -> Teacher | None:
    if not hparams.get("pseudo_labels_from"):
        return None
    folder = Path(hparams["pseudo_labels_from"]).expanduser()
    saved = load_model(folder, hparams["trust_code"])
    if unknown := set(corpus.labels) - set(saved.labels):
        raise GlmtError(f"{folder} does not know {min(unknown)}, so its labels would teach that it is absent")
    guides = tags_by_sound(run_of(folder))
    content = (model_folder_in(folder) / WEIGHTS).read_bytes() + repr(saved.decoding).encode()
    content += b"".join(guide.tobytes() for guide in guides.values())
    source = Source.of(folder, hashlib.sha256(content).hexdigest()[:16])
    source.check_unseen(corpus)
    return Teacher(source, saved, guides)


def with_pseudo_labels(corpus: Corpus, teacher: Teacher, hparams: Mapping[str, Any]) -> Corpus:
    """Weak and unlabelled clips keep their places in the batches, and are trained on as strong ones are."""
    model, wants_unlabelled = teacher.model, hparams["batch_mix"].get("unlabelled")
    clips = corpus.weak + (corpus.unlabelled if wants_unlabelled else ())
    detector = model.detector.to(hparams["device"])
    scorer = window_scorer(detector, model.labels, model.window_seconds, model.decoding)
    share = [clips[row] for row in processes.own_share(len(clips))]
    labelled = processes.joined(
        [
            pseudo_labelled(clip, scores, teacher.guides.get(clip.sound_key), model.decoding, corpus.labels)
            for clip, scores in zip(share, score_clips(scorer, share), strict=True)
        ]
    )
    events = counted(sum(len(clip.events) for clip in labelled), "event")
    logger.info("Pseudo-labels from %s: %s in %s", teacher.source.folder, events, counted(len(clips), "clip"))
    return replace(
        corpus,
        weak=tuple(labelled[: len(corpus.weak)]),
        unlabelled=tuple(labelled[len(corpus.weak) :]) or corpus.unlabelled,
        recordings=(*(clip for clip in corpus.recordings if clip.events is not None), *labelled),
    )


def pseudo_labelled(
    clip: Clip, scores: ClipScores, guide: np.ndarray | None, decoding: DecodeSettings, labels: Sequence[str]
) -> Clip:
    """The teacher says when a class sounds. Whether it does is for the clip's tags, or PT's too, to say."""
    decoding = with_sensitivity(decoding, SENSITIVITY)
    if clip.tags is not None:
        present = np.array([label in clip.tags for label in scores.labels], np.float32)
        scores = replace(scores, frames=_given_tags(scores.frames, present), clip=present)
        decoding = replace(decoding, thresholds=dict.fromkeys(scores.labels, 0.5))
    elif guide is not None:
        peaks = _peaks(scores.frames)
        frames = scores.frames / peaks * (peaks + guide) / 2
        scores = replace(scores, frames=frames, clip=(scores.clip + guide) / 2)
    events = tuple(event for event in decode(scores, decoding) if event.label in labels)
    return replace(clip, events=events, tags=frozenset(event.label for event in events))


def _given_tags(frames: np.ndarray, present: np.ndarray) -> np.ndarray:
    """A sound that the teacher took for an absent class is one of the tagged ones, so they share its score.

    Each class then counts by its own peak, and the root lifts its fainter events, which are mostly true.
    """
    tagged = frames * present
    shares = tagged / tagged.sum(axis=1, keepdims=True).clip(1e-12)
    shared = (frames.sum(axis=1, keepdims=True) * shares).clip(max=1)
    return np.sqrt(shared / _peaks(shared))


def _peaks(frames: np.ndarray) -> np.ndarray:
    return frames.max(axis=0).clip(1e-6)
