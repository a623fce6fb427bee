"""Random crops of whole recordings: nothing is padded, every offset is seen, and rare classes come often."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from glmt_lobes.core.corpus import Corpus
from glmt_lobes.core.errors import check_numbers
from glmt_lobes.core.types import Clip, Event, FrameGrid
from glmt_lobes.data.batches import Crop
from glmt_lobes.data.sampler import BatchPlan, MixedBatches

#: Features are cached in blocks of this many crops. They overlap by one, so each crop lies within a block.
_CROPS_PER_BLOCK = 24
#: Sound within this many frames of an event is likely its own attack or echo.
_EVENT_MARGIN = 10


@dataclass(frozen=True)
class RandomCrops(MixedBatches):
    """A batch plan that crops strong and unlabelled recordings. Tagged clips are taken whole.

    A recording that is shorter than a crop is looped.

    Arguments
    ---------
    batch_mix, in_pairs
        As for `MixedBatches`.
    crop_seconds : float
        The length of a crop.
    event_share : float
        This share of the strong crops holds an event, of a class that is drawn uniformly.
    distractor_share : float
        This share of the others holds a loud place outside every event, where false alarms would be. The
        rest lie anywhere.
    stretch : float
        A crop is played up to this share faster or slower, at the same pitch.
    least_gap : float
        Events of one class that are closer than this many seconds are shortened until they are not, so that
        the network learns to part them.

    Example
    -------
    >>> from pathlib import Path
    >>> hour = Clip("a.wav", Path("a.wav"), "digest", 0.0, 3600.0, events=(Event("Owl", 1000.0, 1001.0),))
    >>> corpus = Corpus(("Owl",), (hour,), (), (), {}, {}, {}, recordings=(hour,))
    >>> [stream] = RandomCrops({"strong": 16}, crop_seconds=4, event_share=1)(corpus).streams
    >>> [crop] = stream.draw(np.random.default_rng(0), 1)
    >>> 996 <= crop.block.start + crop.start <= 1001
    True
    """

    crop_seconds: float = 10.0
    event_share: float = 0.7
    distractor_share: float = 0.0
    stretch: float = 0.0
    least_gap: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_numbers(1e-3, 900, crop_seconds=self.crop_seconds)
        check_numbers(0.0, 1, event_share=self.event_share, stretch=self.stretch)
        check_numbers(0.0, 1, distractor_share=self.distractor_share)
        check_numbers(0.0, least_gap=self.least_gap)

    def __call__(self, corpus: Corpus) -> BatchPlan:
        plan, streams, clips = super().__call__(corpus), [], list[Clip]()
        for stream in plan.streams:
            members = corpus.training[stream.rows.start : stream.rows.stop]
            if members[0].events is None and members[0].tags is not None:
                streams.append(stream)
                clips += members
            else:
                kinds = {(clip.digest, clip.events is None) for clip in members}
                whole = [clip for clip in corpus.recordings if (clip.digest, clip.events is None) in kinds]
                streams.append(crops := CropStream(whole, stream.per_batch, self))
                clips += (block for blocks in crops.blocks for block in blocks)
        return replace(plan, streams=streams, clips=clips)


class CropStream:
    def __init__(self, recordings: Sequence[Clip], per_batch: int, plan: RandomCrops) -> None:
        self.per_batch, self._plan = per_batch, plan
        self._durations = np.array([recording.duration for recording in recordings])
        self._longest = plan.crop_seconds * (1 + plan.stretch)
        self.blocks = [self._blocks(recording) for recording in recordings]
        by_class = defaultdict(list)
        for number, recording in enumerate(recordings):
            for event in recording.events or ():
                by_class[event.label].append((number, event.onset, event.offset))
        self._events = [by_class[label] for label in sorted(by_class)]
        self._distractors = np.zeros((0, 2))

    def _blocks(self, recording: Clip) -> list[Clip]:
        step, blocks = _CROPS_PER_BLOCK * self._longest, []
        events = parted(recording.events or (), self._plan.least_gap)
        spans = np.array([(event.onset, event.offset) for event in events]).reshape(-1, 2)
        for number in range(max(math.ceil((recording.duration - self._longest) / step), 1)):
            start, end = number * step, min((number + 1) * step + self._longest, recording.duration)
            block = replace(recording, start=recording.start + start, duration=end - start, tags=None)
            if recording.events is not None:
                near = (events[row] for row in np.flatnonzero((spans[:, 0] <= end) & (spans[:, 1] >= start)))
                moved = tuple(Event(event.label, event.onset - start, event.offset - start) for event in near)
                block = replace(block, events=moved, tags=recording.tags)
            blocks.append(block)
        return blocks

    def listen(self, features: Callable[[Clip], np.ndarray], grid: FrameGrid) -> None:
        """Once the features are cached, draw frames outside events, by their amplitude within their block."""
        if not (self._events and self._plan.distractor_share):
            return
        random, places = np.random.default_rng(0), []
        for number, blocks in enumerate(self.blocks):
            for block in blocks:
                decibels = features(block).max(axis=1)
                is_drawn = random.random(len(decibels)) < 10 ** ((decibels - decibels.max()) / 20)
                for event in block.events or ():
                    span = grid.span(event, len(decibels))
                    is_drawn[max(span.start - _EVENT_MARGIN, 0) : span.stop + _EVENT_MARGIN] = False
                times = block.start - blocks[0].start + grid.seconds(1) * np.flatnonzero(is_drawn)
                places.append(np.stack([np.full(len(times), number), times], axis=1))
        self._distractors = np.concatenate(places)

    def draw(self, random: np.random.Generator, count: int) -> list[Crop]:
        plan, crops = self._plan, []
        anywhere = random.choice(len(self._durations), count, p=self._durations / self._durations.sum())
        for number in anywhere:
            speed = (1 + plan.stretch) ** random.uniform(-1, 1)
            span, onset, offset = plan.crop_seconds * speed, 0.0, self._durations[number]
            if self._events and random.random() < plan.event_share:
                events = self._events[random.integers(len(self._events))]
                number, onset, offset = events[random.integers(len(events))]
            elif len(self._distractors) and random.random() < plan.distractor_share:
                number, onset = random.choice(self._distractors)
                number, offset = int(number), onset
            duration, blocks = self._durations[number], self.blocks[number]
            if duration < span:
                start = random.uniform(0, duration)
            else:
                start = min(max(random.uniform(onset, offset) - random.uniform(0, span), 0), duration - span)
            place = min(int(start / (_CROPS_PER_BLOCK * self._longest)), len(blocks) - 1)
            start -= blocks[place].start - blocks[0].start
            crops.append(Crop(blocks[place], start, plan.crop_seconds, speed))
        return crops


def parted(events: Sequence[Event], least_gap: float) -> list[Event]:
    """With `least_gap` between neighbours of one class, as far as each can spare an eighth of its length."""
    ordered = sorted(events, key=lambda event: (event.label, event.onset, event.offset))
    result = list(ordered)
    for place, (first, second) in enumerate(pairwise(ordered)):
        missing = least_gap - (second.onset - first.offset)
        if first.label == second.label and missing > 0 and second.offset > first.offset:
            early, late = (min(missing / 2, (event.offset - event.onset) / 8) for event in (first, second))
            result[place] = replace(result[place], offset=first.offset - early)
            result[place + 1] = replace(second, onset=second.onset + late)
    return result
