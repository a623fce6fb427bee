"""A peer's posteriors through glmt's tuner and scorer, with the best of several decoders on validation."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from scipy.ndimage import find_objects, label

from glmt_lobes.core.corpus import Corpus
from glmt_lobes.core.types import ClipScores, FrameGrid
from glmt_lobes.decoding.decode import ScoreSet
from glmt_lobes.decoding.settings import build_settings
from glmt_lobes.evaluation.metrics import Figures, Output, score
from glmt_lobes.evaluation.reference import Reference
from glmt_lobes.evaluation.search import fit_decoding

#: fit's peaks, and the threshold with gaps filled and short events dropped that both peers use.
DECODERS = ({"gate": "none", "edge": 0.5, "threshold": 0.4}, {"gate": "none", "gap": 0.0, "window": 0.0})


def majority_vote(scores: ClipScores) -> ClipScores:
    """Both peers' clean-up: a stretch that is not background goes to the class that most of it has."""
    sound, frames = scores.frames.sum(axis=1), np.zeros_like(scores.frames)
    for (stretch,) in find_objects(label(scores.frames.max(axis=1) > 1 - sound)[0]):
        frames[stretch, np.bincount(scores.frames[stretch].argmax(axis=1)).argmax()] = sound[stretch]
    return replace(scores, frames=frames)


def score_peer(posteriors: Path, corpus: Corpus) -> dict[str, Figures]:
    with np.load(posteriors) as saved:
        labels, grid = (
            tuple(saved["labels"].tolist()),
            FrameGrid(int(saved["hop"]), int(saved["sample_rate"])),
        )
        times, raw = {key: float(saved[key]) for key in ("cpu_minutes", "detect_seconds")}, {}
        for split, clips in corpus.test_sets.items():
            curves = (saved[f"{split}/{clip.name}"].astype(np.float32) for clip in clips)
            raw[split] = [
                ClipScores(frames, frames.max(axis=0), labels, grid, clip.duration)
                for frames, clip in zip(curves, clips, strict=True)
            ]
    voted = {split: list(map(majority_vote, scores)) for split, scores in raw.items()}
    events = [event for clip in corpus.strong for event in clip.events]
    fits = []
    for scores, decoder in product((raw, voted), DECODERS):
        untuned = build_settings(decoder, labels, events)
        fits.append((fit_decoding(corpus.test_sets["validation"], scores["validation"], untuned), scores))
    fit, scores = max(fits, key=lambda pair: max(pair[0].held_out, pair[0].untuned))
    reference = Reference.from_clips(corpus.test_sets["eval"])
    output = Output.from_scores(ScoreSet(scores["eval"]), fit.settings, reference)
    return {"eval": score(reference, output), **times}
