"""Recordings as clips short enough to train on."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from glmt_lobes.core.types import WHOLE_CLIP_WINDOWS, Clip, Event
from glmt_lobes.data.names import split_suffix

_DECIMALS = 6


def is_long(recording: Clip, window_seconds: float) -> bool:
    return recording.duration > WHOLE_CLIP_WINDOWS * window_seconds


def loses_tags(recording: Clip, window_seconds: float) -> bool:
    """Tags say that a sound occurs somewhere, which tells nothing about any one window."""
    return is_long(recording, window_seconds) and recording.events is None and bool(recording.tags)


def in_windows(recordings: Iterable[Clip], window_seconds: float) -> tuple[Clip, ...]:
    """Long recordings cut, and the others with their events as given."""
    cut = (
        cut_recording(whole, window_seconds) if is_long(whole, window_seconds) else [whole]
        for whole in recordings
    )
    return tuple(clip for clips in cut for clip in clips)


def cut_recording(recording: Clip, window_seconds: float) -> list[Clip]:
    """Consecutive windows, or the whole of a short recording, with events clipped to each.

    The last window takes what is left over, so it is between half and one and a half windows long.
    """
    count = max(1, math.ceil(recording.duration / window_seconds - WHOLE_CLIP_WINDOWS) + 1)
    borders = [index * window_seconds for index in range(count)] + [recording.duration]
    events: list[list[Event]] = [[] for _ in range(count)]
    for event in recording.events or ():
        first = max(0, bisect_right(borders, event.onset) - 1)
        last = min(count, max(first + 1, bisect_left(borders, event.offset)))
        for index in range(first, last):
            start, end = borders[index], borders[index + 1]
            onset = max(0.0, round(event.onset - start, _DECIMALS))
            offset = min(end - start, round(event.offset - start, _DECIMALS))
            if offset - onset > 0.1**_DECIMALS / 2 or 0 <= event.onset == event.offset:
                events[index].append(Event(event.label, min(onset, offset), offset))

    clips = []
    for (start, end), found in zip(pairwise(borders), events, strict=True):
        clip = recording
        if count > 1:
            name = f"{split_suffix(clip.name)[0]}@{start:.3f}-{end:.3f}{clip.audio.suffix}"
            # A recording with no tag has none in any window.
            tags = None if clip.tags else clip.tags
            clip = replace(clip, name=name, start=clip.start + start, duration=end - start, tags=tags)
        if recording.events is not None:
            clip = replace(clip, events=tuple(found), tags=frozenset(event.label for event in found))
        clips.append(clip)
    return clips
