"""Hours and counts of a corpus, per subset and class, as plain tables."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from glmt_lobes.core.text import aligned
from glmt_lobes.core.types import Clip
from glmt_lobes.data.label_files import Entry
from glmt_lobes.data.layout import SUBSETS
from glmt_lobes.data.subset import Subset


def summarize(subsets: Mapping[str, Subset]) -> str:
    """A row for each subset, then for each class of each labelled subset."""
    sizes: list[list[str]] = []
    classes: list[list[str]] = []
    for name in filter(subsets.__contains__, SUBSETS):
        subset = subsets[name]
        seconds = sum(clip.duration for clip in subset.recordings)
        sizes.append([name, f"{len(subset.listed):,}", f"{len(subset.recordings):,}", _hours(seconds)])
        title = name if subset.recordings else f"{name} (labels only)"
        classes += ([title, *row] for row in _class_rows(subset.recordings or subset.listed))
    by_class = aligned(["Subset", "Class", "Clips", "Events", "Hours"], classes, 2, "plain")
    return f"{aligned(['Subset', 'Listed', 'Usable', 'Hours'], sizes, 1, 'plain')}\n\n{by_class}"


def _class_rows(recordings: Sequence[Clip | Entry]) -> list[list[str]]:
    """Hours are those of a class's events or, where there are only tags, of the clips that have it."""
    clips: Counter[str] = Counter()
    events: Counter[str] = Counter()
    seconds: dict[str, float] = {}
    for clip in recordings:
        clips.update(clip.tags or ())
        end = clip.duration if isinstance(clip, Clip) else math.inf
        spans = [(e.label, max(0, min(e.offset, end) - max(e.onset, 0))) for e in clip.events or ()]
        events.update(label for label, _ in spans)
        if clip.events is None and isinstance(clip, Clip):
            spans = [(label, clip.duration) for label in clip.tags or ()]
        for label, length in spans:
            seconds[label] = seconds.get(label, 0) + length
    counts = {name: f"{count:,}" for name, count in events.items()}
    hours = {name: _hours(length) for name, length in seconds.items()}
    return [[name, f"{clips[name]:,}", counts.get(name, "-"), hours.get(name, "-")] for name in sorted(clips)]


def _hours(seconds: float) -> str:
    return f"{seconds / 3600:.3f}"
