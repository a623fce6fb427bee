"""One clip as a spectrogram, over its true events, the model's scores and its detections."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from glmt_lobes.core.files import replacing
from glmt_lobes.core.types import Clip, ClipScores, Event
from glmt_lobes.data.audio import read_clip
from glmt_lobes.data.probe import probe_file
from glmt_lobes.decoding.decode import ScoreSet, decode
from glmt_lobes.evaluation.selection import quick_counts
from glmt_lobes.reporting.drawing import WIDTH, drawing
from glmt_lobes.reporting.spectrogram import band_levels, draw_levels
from glmt_lobes.runs.results import Run

_TRUTH, _DETECTED, _SCORE = "#b7e0bd", "#d9480f", "#1c4f8c"
_MOST_FRAMES = 2000  # Only the start of a long recording is shown.


@dataclass(frozen=True)
class Example:
    clip: Clip
    scores: ClipScores
    detected: list[Event]
    hits: int
    false_positives: int
    misses: int
    samples: np.ndarray | None  #: None if the file has gone, or is no longer the one that was scored.


def shown_labels(example: Example) -> list[str]:
    shown = sorted({*(example.clip.tags or ()), *(event.label for event in example.detected)})
    return shown or [example.scores.labels[int(example.scores.frames.max(axis=0).argmax())]]


def shown_truth(clip: Clip) -> Sequence[Event]:
    return [Event(tag, 0, clip.duration) for tag in clip.tags or ()] if clip.events is None else clip.events


def best_and_worst(run: Run, count: int) -> tuple[list[Example], list[Example]]:
    """Clips of the run's last test set, by hits less errors, under the model's decoding."""
    split, settings = run.splits[-1], run.settings("decoding")
    clips, scores = run.clips(split), run.scores(run.detector, split)
    counts = quick_counts(clips, ScoreSet(scores), settings, run.collar)
    hits, predicted, actual = (part.sum(axis=1) for part in (counts.hits, counts.predicted, counts.actual))
    false_positives, misses = predicted - hits, actual - hits
    order = np.argsort(false_positives + misses - hits, kind="stable").tolist()

    def example(number: int) -> Example:
        clip, item, samples = clips[number], scores[number], None
        clip = replace(clip, duration=min(clip.duration, item.grid.seconds(_MOST_FRAMES)))
        if clip.audio.is_file() and probe_file(clip.audio, clip.channel).digest == clip.digest:
            samples = read_clip(clip, item.grid.sample_rate)
        tallies = (int(hits[number]), int(false_positives[number]), int(misses[number]))
        return Example(clip, item, decode(item, settings), *tallies, samples)

    count = min(count, (len(clips) + 1) // 2)
    return list(map(example, order[:count])), list(map(example, order[count:][::-1][:count]))


def clip_figure(example: Example) -> Figure:
    clip, scores = example.clip, example.scores
    shown, truth = shown_labels(example), shown_truth(clip)
    heights = [1.7] * (example.samples is not None) + [0.5] * len(shown)
    figure = Figure((WIDTH, sum(heights) + 0.8))
    rows = list(figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0])
    rows[-1].set(xlabel="Seconds", xlim=(0, clip.duration))
    if example.samples is not None:
        levels = band_levels(example.samples, len(example.samples) // 1000 + 1)
        draw_levels(rows.pop(0), levels, clip.duration, scores.grid.sample_rate)
    times = [scores.grid.seconds(frame + 0.5) for frame in range(min(len(scores.frames), _MOST_FRAMES))]
    for label, axes in zip(shown, rows, strict=True):
        for events, band, colour in ((truth, (0, 1), _TRUTH), (example.detected, (-0.3, 0.2), _DETECTED)):
            spans = [(event.onset, event.offset - event.onset) for event in events if event.label == label]
            axes.broken_barh(spans, band, color=colour, linewidth=0)
        axes.plot(times, scores.frames[: len(times), scores.labels.index(label)], color=_SCORE, lw=1)
        axes.set(ylim=(-0.35, 1.05), yticks=(0, 1))
        axes.set_ylabel(label, rotation=0, ha="right", va="center")
    handles = [Patch(color=_TRUTH), Line2D([], [], color=_SCORE), Patch(color=_DETECTED)]
    names = ["Tagged" if clip.events is None else "Truth", "Frame score", "Detected"]
    figure.legend(handles, names, loc="outside upper right", ncols=3)
    return figure


def save_clip_picture(run_folder: Path, path: Path) -> None:
    """Draw the run's best test clip, in the format that the file's ending names."""
    [best], _ = best_and_worst(Run(run_folder), 1)
    with drawing(), replacing(Path(path)) as partial:
        clip_figure(best).savefig(partial, dpi=100)
