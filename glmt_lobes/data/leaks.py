"""Recordings that are copies of held-out ones, by content or by name."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from glmt_lobes.core.lineage import source_of
from glmt_lobes.core.types import Clip
from glmt_lobes.data.audio import read_clip
from glmt_lobes.data.names import index_names, name_parts
from glmt_lobes.data.subset import Subset

_COMPARED_RATE, _COMPARED_SECONDS = 8000, 10.0
_COPY_CORRELATION = 0.98
#: A YouTube video and a span of it. DESED's public evaluation set leaves out the Y and the decimals.
_VIDEO_SPAN = re.compile(r"Y?([\w-]{11})_(\d{1,5}(?:\.000)?)_(\d{1,5}(?:\.000)?)")


def find_copies(subset: Subset, held_out: Subset) -> dict[str, str]:
    """Map the name of each recording in `subset` that `held_out` also has to its name there."""
    # An excerpt counts as its source recording, and a renamed one still as itself.
    known = {key: clip.name for clip in held_out.recordings for key in (clip.digest, source_of(clip))}
    copies = {
        clip.name: known[key]
        for clip in subset.recordings
        for key in (source_of(clip), clip.digest)
        if key in known
    }
    copies = dict(_video_overlaps(subset, held_out)) | copies
    namesakes = list(_namesakes(subset, held_out))
    # Where most names recur, both sets are numbered from the start, and only the sound can tell.
    are_numbered = 2 * len(namesakes) > min(len(subset.recordings), len(held_out.listed))
    originals = {clip.name: clip for clip in held_out.recordings}
    for clip, name in namesakes:
        if clip.name in copies:
            continue
        if not are_numbered or (name in originals and _sound_alike(clip, originals[name])):
            copies[clip.name] = name
    return copies


def _video_overlaps(subset: Subset, held_out: Subset) -> Iterator[tuple[str, str]]:
    spans = defaultdict(list)
    for entry in held_out.listed:
        if span := _video_span(entry.name):
            spans[span[0]].append((entry.name, *span[1:]))
    for clip in subset.recordings:
        if span := _video_span(clip.name):
            video, start, end = span
            yield from (
                (clip.name, name) for name, first, last in spans[video] if first < end and start < last
            )


def _video_span(name: str) -> tuple[str, float, float] | None:
    match = _VIDEO_SPAN.fullmatch("".join(name_parts(name)[-1:]))
    return (match[1], float(match[2]), float(match[3])) if match else None


def _namesakes(subset: Subset, held_out: Subset) -> Iterator[tuple[Clip, str]]:
    """Pairs in which one path ends with the other. A test clip counts even if its audio is missing."""
    known = [entry.name for entry in held_out.listed] + [clip.name for clip in held_out.recordings]
    whole, endings = index_names(known)
    for clip in subset.recordings:
        parts = name_parts(clip.name)
        shorter = [whole[parts[first:]][-1] for first in range(len(parts)) if parts[first:] in whole]
        if names := shorter or endings.get(parts):
            yield clip, names[0]


def _sound_alike(first: Clip, second: Clip) -> bool:
    """True for a resampled, louder or compressed copy."""
    seconds = min(first.duration, second.duration, _COMPARED_SECONDS)
    one, other = (read_clip(clip, _COMPARED_RATE, 0.0, seconds) for clip in (first, second))
    count = min(len(one), len(other))
    one, other = (samples[:count] - samples[:count].mean(dtype=np.float64) for samples in (one, other))
    return bool(one @ other > _COPY_CORRELATION * np.linalg.norm(one) * np.linalg.norm(other))
