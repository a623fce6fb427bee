"""Run folders made from invented scores, with no training."""

import json
from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter1d

from glmt_lobes.core.types import Clip, ClipScores, Event, FrameGrid
from glmt_lobes.decoding.settings import adaptive_windows, build_settings
from glmt_lobes.decoding.store import write_decoding
from glmt_lobes.runs.results import write_results

GRID = FrameGrid(510, 16000)
LABELS = ("Cat", "Dog", "Speech")


def make_clips(split, count, labels=LABELS, folder=Path("gone"), seconds=6.0):
    random = np.random.default_rng(len(split))
    clips = []
    for number in range(count):
        events = []
        for label in map(str, random.choice(labels, 2, replace=False)):
            onset = round(random.uniform(0, seconds - 2.5), 3)
            events.append(Event(label, onset, round(onset + random.uniform(0.6, 2.4), 3)))
        name, tags = f"{split}{number}.wav", frozenset(event.label for event in events)
        clips.append(Clip(name, folder / name, name, 0.0, seconds, tags=tags, events=tuple(events)))
    return tuple(clips)


def make_scores(clips, labels=LABELS, *, height=0.8, noise=0.1, seed=0):
    """Each event as a plateau of about `height`, with smooth noise."""
    random = np.random.default_rng(seed)
    scores = []
    for clip in clips:
        count = GRID.frames(clip.duration) + 1
        frames = np.full((count, len(labels)), 0.02)
        for event in clip.events:
            frames[GRID.span(event, count), labels.index(event.label)] = height
        frames += 3 * noise * uniform_filter1d(random.normal(size=frames.shape), 9, axis=0)
        tags = [0.9 if label in clip.tags else 0.1 for label in labels]
        frames = frames.clip(0, 1).astype(np.float32)
        scores.append(ClipScores(frames, np.array(tags, np.float32), labels, GRID, clip.duration))
    return scores


def make_run(
    folder,
    detectors,
    *,
    system="paper",
    seed=1,
    test_sets=None,
    listed=None,
    labels=LABELS,
    decoding=None,
    outside_data=None,
    settings=None,
):
    """`detectors` maps each name to the keywords of `make_scores`, or to its scores by split."""
    test_sets = test_sets or {split: make_clips(split, 20, labels) for split in ("validation", "eval")}
    listed = {split: len(clips) for split, clips in test_sets.items()} | (listed or {})
    scores = {
        split: {
            name: spec[split] if split in spec else make_scores(clips, labels, seed=seed, **spec)
            for name, spec in detectors.items()
        }
        for split, clips in test_sets.items()
    }
    events = [event for clip in make_clips("strong", 10, labels) for event in clip.events]
    decoding = build_settings(decoding or {}, labels, events)
    facts = {"system": system, "seed": seed, "outside_data": outside_data}
    sized = {split: (clips, listed[split]) for split, clips in test_sets.items()}
    results = write_results(folder, facts, sized, scores, decoding, adaptive_windows(labels, events))
    write_decoding(folder / "model", decoding)
    epochs = [
        {"epoch": n, "steps": 10 * n, "loss": 1 / n, "validation": dict.fromkeys(detectors, n / 10)}
        for n in (1, 2, 3)
    ]
    record = {"stage": "mt", "seed": seed, "settings": {"lr": 0.001, **(settings or {})}, "data": {}}
    (folder / "history.json").write_text(json.dumps({"format_version": 1, "epochs": epochs}))
    (folder / "run.json").write_text(json.dumps({"format_version": 1, **record}))
    return results
