from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glmt_lobes import RandomCrops
from glmt_lobes.core.corpus import Corpus
from glmt_lobes.core.types import Clip, Event, FrameGrid
from glmt_lobes.data.batches import ClipDataset, collate
from glmt_lobes.data.crops import parted
from glmt_lobes.data.split import split_in_time

GRID = FrameGrid(10, 1000)


class Clock:
    """A cache whose one feature is each frame's time in its recording."""

    def open(self, block):
        return np.float32(block.start + np.arange(int(block.duration * 100) + 1) / 100)[:, None]


def recording(seconds, *events):
    return Clip(
        "a.wav", Path("a.wav"), "a", 0.0, seconds, tags=frozenset(e.label for e in events), events=events
    )


def batch_of(clip, count, **options):
    corpus = Corpus(("A", "B"), (clip,), (), (), {}, {}, {}, (clip,))
    [stream] = RandomCrops({"strong": count}, crop_seconds=1.0, **options)(corpus).streams
    dataset = ClipDataset((), corpus.labels, GRID, Clock())
    return collate([dataset[crop] for crop in stream.draw(np.random.default_rng(0), count)])


@given(st.sampled_from([0.4, 1.0, 1.1, 23.9, 30.0, 100.0]), st.sampled_from([0, 0.2]))
def test_targets_lie_on_the_sound_and_nothing_is_padded(seconds, stretch):
    events = Event("A", 0.1, 0.3), Event("B", seconds * 0.7, seconds * 0.9)
    batch = batch_of(recording(seconds, *events), 40, stretch=stretch)
    times = batch.features[..., 0] + 0.005
    assert batch.lengths is None and batch.frames.shape == (40, 101, 2) and times.max() <= seconds + 0.011
    for column, event in enumerate(events):
        targets = batch.frames[..., column]
        assert (targets[(times > event.onset + 0.006) & (times < event.offset - 0.006)] > 0.999).all()
        assert not targets[(times < event.onset - 0.006) | (times > event.offset + 0.006)].any()


def test_crops_start_anywhere_and_run_across_the_caches_blocks():
    times = batch_of(recording(50.0), 3000).features[..., 0]
    assert set((times[:, 0] * 5).int().tolist()) >= set(range(49 * 5))
    np.testing.assert_allclose(times.diff(dim=1), 0.01, atol=1e-4)


def test_a_rare_class_is_drawn_as_often_as_a_common_one():
    common = [Event("A", 10.0 * n, 10.0 * n + 0.2) for n in range(200)]
    tags = batch_of(recording(3600.0, *common, Event("B", 3000, 3000.2)), 400, event_share=0.5).tags
    assert tags.mean(dim=0).tolist() == pytest.approx([0.28, 0.25], abs=0.06)


def test_distractors_are_loud_places_outside_events():
    def levels(block):
        times = Clock().open(block)
        return np.where((abs(times - 70) < 0.2) | (abs(times - 55) < 0.2), 0, -100)

    clip = recording(71.0, Event("A", 54.8, 55.2))
    corpus = Corpus(("A",), (clip,), (), (), {}, {}, {}, (clip,))
    plan = RandomCrops({"strong": 1}, crop_seconds=3.0, event_share=0, distractor_share=0.5)
    [stream] = plan(corpus).streams
    stream.listen(levels, GRID)
    starts = np.array([crop.block.start + crop.start for crop in stream.draw(np.random.default_rng(0), 1000)])
    assert (starts > 66.8).mean() == pytest.approx(0.5, abs=0.06)
    assert ((starts > 52) & (starts < 55)).mean() < 0.05


def test_a_frames_target_is_the_share_that_is_covered():
    shares = GRID.coverage([Event("A", 0.012, 0.035), Event("A", 0.05, 0.05)], np.arange(6))
    assert pytest.approx(np.array([[0, 0.8, 1, 0.5, 0, 0], [0, 0, 0, 0, 0.5, 0.5]])) == shares.T


def test_events_that_touch_are_parted_within_their_class():
    events = [Event("A", -2, 3), Event("A", 3, 7), Event("A", 8, 9), Event("B", 5, 7), Event("B", 7, 12)]
    expected = [
        Event("A", -2, 2.5),
        Event("A", 3.5, 7),
        Event("A", 8, 9),
        Event("B", 5, 6.75),
        Event("B", 7.5, 12),
    ]
    assert parted(events, 1.0) == expected


def test_a_lone_recording_is_cut_in_a_pause_after_every_class_was_heard():
    events = [Event("A", 10 * n, 10 * n + 2) for n in range(20)]
    start, end = split_in_time(recording(200.0, *events), 0.15)
    assert (start.duration, end.start, end.duration) == (166, 166, 34)
    assert end.events == (Event("A", 4, 6), Event("A", 14, 16), Event("A", 24, 26))
    start, end = split_in_time(recording(200.0, *events, Event("B", 183, 184)), 0.15)
    assert Counter(event.label for event in start.events) == {"A": 19, "B": 1} and end.tags == {"A"}
    assert split_in_time(recording(200.0, *events[:3]), 0.15) is None
