from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import median_filter

from glmt_lobes.core.types import ClipScores, Event, FrameGrid
from glmt_lobes.decoding.decode import SWEEP_THRESHOLDS, ScoreSet, decode
from glmt_lobes.decoding.levels import context_frames, from_steps, to_steps
from glmt_lobes.decoding.settings import build_settings

GRID = FrameGrid(100, 1000)
LABELS = ("a", "b")
seeds = st.integers(0, 2**32)
gaps = st.sampled_from([None, None, 0, 0.2, 0.5, 1.2])
gates = st.sampled_from(["hard", "soft", "none"])


def one_class(frames, clip=1.0, duration=None):
    frames = np.array(frames, np.float32)[:, None]
    return ClipScores(frames, np.array([clip], np.float32), ("a",), GRID, duration or len(frames) / 10)


def settings_for(labels=("a",), **spec):
    return build_settings({"window": 0, **spec}, labels, [])


def random_scores(seed, length, local_gate=False):
    random = np.random.default_rng(seed)

    def walk():
        return (np.sin(random.normal(0, 0.6, (length, 2)).cumsum(0)) * 64 + 64).round().astype(
            np.float32
        ) / 128

    clip = walk() if local_gate else random.integers(0, 9, 2).astype(np.float32) / 8
    return ClipScores(walk(), clip, LABELS, GRID, length / 10)


def as_in_the_paper(scores, settings):
    """Gate, median, threshold, median, runs: one step at a time."""
    events = []
    for column, label in enumerate(scores.labels):
        frames, clip = scores.frames[:, column], scores.clip[..., column]
        frames = (
            frames * {"hard": clip > settings.clip_thresholds[label], "soft": clip, "none": 1}[settings.gate]
        )
        size = max(1, round(settings.windows[label] * 10))
        if settings.median_passes == 2:
            frames = median_filter(frames[:, None], (size, 1))[:, 0]
        active = (frames > np.float32(settings.thresholds[label])).astype(int)
        active = median_filter(active[:, None], (size, 1))[:, 0]
        edges = np.flatnonzero(np.diff(active, prepend=0, append=0)).reshape(-1, 2)
        events += [Event(label, first / 10, stop / 10) for first, stop in edges]
    return sorted(events, key=lambda event: event.onset)


@given(seeds, st.integers(8, 60), st.integers(1, 16), gates, st.sampled_from([1, 2]), st.booleans())
def test_decoding_equals_the_papers_steps(seed, length, size, gate, passes, local_gate):
    scores = random_scores(seed, length, local_gate)
    settings = settings_for(LABELS, gate=gate, window=size / 10, median_passes=passes, threshold=0.4)
    assert decode(scores, settings) == as_in_the_paper(scores, settings)


@given(seeds, st.lists(st.integers(1, 12), min_size=1, max_size=6), gates)
def test_a_set_decodes_as_its_clips_do_alone(seed, lengths, gate):
    clips = [random_scores(seed + n, 3 * length, local_gate=n == 2) for n, length in enumerate(lengths)]
    settings = settings_for(LABELS, gate=gate, window=0.4)
    together = ScoreSet(clips).decode(settings).to_events(len(clips), LABELS)
    assert together == [decode(clip, settings) for clip in clips]


@given(seeds, st.integers(1, 60), st.integers(1, 12), st.integers(1, 12), gates, st.booleans())
def test_bridging_fills_short_gaps_and_then_drops_short_events(seed, length, gap, shortest, gate, local_gate):
    scores = random_scores(seed, length, local_gate)
    raw = decode(scores, settings_for(LABELS, gate=gate))
    expected = []
    for label in LABELS:
        spans = []
        for first, stop in ((round(e.onset * 10), round(e.offset * 10)) for e in raw if e.label == label):
            if spans and first - spans[-1][1] < gap:
                spans[-1][1] = stop
            else:
                spans.append([first, stop])
        if spans and 2 * spans[0][0] < gap:
            spans[0][0] = 0
        if spans and 2 * (length - spans[-1][1]) < gap:
            spans[-1][1] = length
        for first, stop in spans:
            ends_touched = (first == 0) + (stop == length)
            if ends_touched == 2 or (stop - first) * (1 + ends_touched) >= shortest:
                expected.append(Event(label, first / 10, stop / 10))
    bridged = decode(scores, settings_for(LABELS, gate=gate, gap=gap / 10, window=shortest / 10))
    assert bridged == sorted(expected, key=lambda event: event.onset)


@given(seeds, gates, st.integers(0, 49), st.booleans(), gaps)
def test_an_operating_point_is_the_decoder_with_both_thresholds_at_its_value(
    seed, gate, point, local_gate, gap
):
    scores, settings = (
        random_scores(seed, 50, local_gate),
        settings_for(LABELS, gate=gate, window=0.3, gap=gap),
    )
    sweep = ScoreSet([scores]).sweep(settings)
    both = dict.fromkeys(LABELS, float(SWEEP_THRESHOLDS[point]))
    expected = decode(scores, replace(settings, thresholds=both, clip_thresholds=both))
    assert sweep[sweep.point == point].to_events(1, LABELS) == [expected]


@given(seeds, st.integers(1, 12), gates, gaps)
def test_nothing_beyond_the_context_changes_a_frame(seed, size, gate, gap):
    settings = settings_for(LABELS, gate=gate, window=size / 10, gap=gap)
    context = context_frames(settings, GRID)
    scores = random_scores(seed, 2 * context + 200, local_gate=True)
    whole = ScoreSet([scores]).levels(settings)[0]
    piece = replace(scores, frames=scores.frames[50:-50], clip=scores.clip[50:-50])
    part = ScoreSet([piece]).levels(settings)[0]
    assert np.array_equal(part[context : context + 100], whole[context + 50 : context + 150])


def test_the_two_gates_of_equation_1():
    scores = one_class([0, 0.8, 0.8, 0], clip=0.6)
    assert decode(scores, settings_for(gate="hard")) == [Event("a", 0.1, 0.3)]
    assert decode(scores, settings_for(gate="soft")) == []  # 0.8 * 0.6 is under 0.5
    assert decode(scores, settings_for(gate="hard", clip_threshold=0.7)) == []
    assert decode(scores, settings_for(gate="none", clip_threshold=0.7)) == [Event("a", 0.1, 0.3)]


def test_a_score_must_be_above_the_threshold():
    assert decode(one_class([0.5, 0.5]), settings_for()) == []
    assert decode(one_class([0.500001, 0.5]), settings_for()) == [Event("a", 0, 0.1)]


def test_times_stay_inside_the_audio():
    assert decode(one_class([0, 1, 1], duration=0.2567), settings_for()) == [Event("a", 0.1, 0.256)]
    assert decode(one_class([0, 0, 1], duration=0.2), settings_for()) == []


def test_confidence_is_the_highest_smoothed_score():
    [event] = decode(one_class([0, 0, 0.6, 1.0, 0.75, 0.6, 0, 0]), settings_for(window=0.3, median_passes=1))
    assert event.confidence == 0.75


@pytest.mark.parametrize("gap", [None, 1])
def test_a_window_may_be_longer_than_the_clip(gap):
    assert decode(one_class([1, 0, 1]), settings_for(window=30, gap=gap)) == [Event("a", 0, 0.3)]


@pytest.mark.parametrize("gate", ["hard", "soft", "none"])
def test_scores_that_are_no_numbers_give_no_events(gate):
    assert decode(one_class([np.nan] * 5, clip=np.nan), settings_for(gate=gate, window=0.3)) == []


def test_stored_scores_survive_storing_again():
    steps = np.arange(2**15 + 1, dtype=np.uint16)
    assert np.array_equal(to_steps(from_steps(steps)), steps)
