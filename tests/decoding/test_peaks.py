"""The peak decoder against its definition, written out plainly."""

from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import ClipScores, Event, FrameGrid
from glmt_lobes.decoding.decode import ScoreSet, decode
from glmt_lobes.decoding.peaks import LEAST_PEAK, ExtentStream, find_extents
from glmt_lobes.decoding.settings import build_settings, with_sensitivity
from glmt_lobes.inference.events import by_onset, decode_pieces

GRID, LABELS = FrameGrid(160, 16000), ("B", "A")
PEAKS = {"gate": "none", "edge": 0.5, "window": 0}
#: Few levels, so that ties, plateaus and levels exactly on an edge are common.
curves = st.lists(st.sampled_from([0, 1 / 128, 1 / 64, 0.125, 0.25, 0.375, 0.5, 0.75, 1]), max_size=30).map(
    np.array
)
edges = st.sampled_from([0.25, 0.5, 0.75])


def plain_stretches(curve, edge):
    padded = [0, *curve, 0]
    for first, stop in combinations(range(len(curve) + 1), 2):
        level = edge * max(curve[first:stop])
        is_whole = min(curve[first:stop]) > level >= max(padded[first], padded[stop + 1])
        if is_whole and max(curve[first:stop]) >= LEAST_PEAK:
            yield first, stop


@settings(max_examples=400)
@given(curves, edges)
def test_events_are_the_stretches_above_a_share_of_their_own_peak(curve, edge):
    first, stop, confidence = find_extents(curve, edge)
    expected = list(plain_stretches(curve, edge))
    assert list(zip(np.floor(first + 0.5), np.ceil(stop - 0.5), strict=True)) == expected
    assert confidence == pytest.approx([curve[a:b].mean() for a, b in expected], abs=1e-4)


@settings(max_examples=400)
@given(curves, edges, st.lists(st.integers(0, 30), max_size=8))
def test_a_stream_finds_the_same_however_it_is_cut(curve, edge, cuts):
    stream, pieces = ExtentStream(edge), np.split(curve, sorted(cuts))
    found = [stream.add(piece, is_last=number == len(cuts)) for number, piece in enumerate(pieces)]
    np.testing.assert_allclose(np.concatenate(found, axis=1), find_extents(curve, edge), atol=1e-4)


def scores_of(*levels):
    frames = np.array([levels, np.zeros(len(levels))], np.float32).T
    return ClipScores(frames, np.ones(2, np.float32), LABELS, GRID, GRID.seconds(len(levels)))


def test_sounds_that_touch_stay_apart_and_edges_fall_between_frames():
    events = decode(scores_of(0, 0.25, 1, 1, 0.375, 0.875, 0.875, 0), build_settings(PEAKS, LABELS, []))
    assert events == [Event("B", 0.018, 0.043), Event("B", 0.046, 0.070)]
    assert [event.confidence for event in events] == [1, 0.875]


def test_a_gap_joins_them_and_a_shortest_length_drops_one():
    scores = scores_of(0, 1, 1, 1, 0, 1, 0, 0, 0, 0, 0)
    assert decode(scores, build_settings({**PEAKS, "gap": 0.02}, LABELS, []))[0].offset == 0.06
    assert decode(scores, build_settings({**PEAKS, "window": 0.02}, LABELS, [])) == [Event("B", 0.01, 0.04)]


def random_scores(seed, length=300):
    random = np.random.default_rng(seed)
    slow = np.repeat(random.random((2, 30, 2)), 10, axis=1)[:, :length]
    frames, clip = (0.8 * slow**3 + 0.2 * random.random(slow.shape)).astype(np.float32)
    return ClipScores(frames, clip, LABELS, GRID, GRID.seconds(length - 0.5))


@given(st.integers(0, 999))
def test_a_higher_sensitivity_only_adds_events(seed):
    decoding = build_settings(PEAKS, LABELS, [])
    found = [set(decode(random_scores(seed), with_sensitivity(decoding, s))) for s in (0.2, 0.4, 0.6, 0.9)]
    assert all(fewer <= more for fewer, more in pairwise(found)) and found[0] < found[-1]


@given(
    st.integers(0, 999), st.sampled_from(["soft", "none"]), st.floats(0, 0.2), st.sets(st.integers(1, 299))
)
def test_one_clip_a_set_of_clips_and_a_stream_give_the_same_events(seed, gate, gap, cuts):
    decoding = build_settings(
        {**PEAKS, "gate": gate, "gap": gap, "window": 0.03, "threshold": 0.1}, LABELS, []
    )
    clips = [random_scores(seed), random_scores(seed + 1, 77), random_scores(seed + 2)]
    alone = [decode(clip, decoding) for clip in clips]
    assert ScoreSet(clips).decode(decoding).to_events(3, LABELS) == alone
    whole, borders = clips[0], pairwise([0, *sorted(cuts), 300])
    pieces = [replace(whole, frames=whole.frames[a:b], clip=whole.clip[a:b]) for a, b in borders]
    assert by_onset(decode_pieces(pieces, decoding), LABELS) == alone[0]


def test_an_hour_of_one_sound_is_one_event():
    levels = np.random.default_rng(0).uniform(0.9, 1, 360_000).astype(np.float32)
    stream = ExtentStream(0.5)
    found = np.concatenate(
        [stream.add(piece) for piece in np.split(np.append(levels, [0] * 500), 721)], axis=1
    )
    assert found.T.tolist() == [pytest.approx([0, 360_000, 0.95], abs=0.1)]


def test_a_hard_gate_is_refused():
    with pytest.raises(GlmtError, match="soft or none"):
        build_settings({"edge": 0.5}, LABELS, [])
