import tracemalloc
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import ClipScores, Event, FrameGrid
from glmt_lobes.decoding.decode import decode
from glmt_lobes.decoding.settings import build_settings, with_sensitivity
from glmt_lobes.inference.events import by_onset, decode_pieces, stream_delay, streaming
from glmt_lobes.inference.windows import WindowScorer

GRID, LABELS = FrameGrid(255, 16000), ("B", "A")


@settings(max_examples=100)
@given(
    seed=st.integers(0, 10**6),
    cuts=st.lists(st.integers(1, 299), max_size=12, unique=True),
    gate=st.sampled_from(["hard", "soft", "none"]),
    windows=st.tuples(st.floats(0, 1), st.floats(0, 1)),
    gaps=st.dictionaries(st.sampled_from(LABELS), st.floats(0.01, 0.5)),
    passes=st.sampled_from([1, 2]),
    last_samples=st.sampled_from([0, 1, 254]),
)
def test_pieces_decode_as_the_whole_does(seed, cuts, gate, windows, gaps, passes, last_samples):
    random = np.random.default_rng(seed)
    slow = np.repeat(random.random((2, 30, 2)), 10, axis=1)
    frames, clip = (0.7 * slow + 0.3 * random.random(slow.shape)).astype(np.float32)
    decoding = build_settings({"gate": gate, "median_passes": passes, "threshold": 0.4}, LABELS, [])
    decoding = replace(decoding, windows=dict(zip(LABELS, windows, strict=True)), gaps=gaps)
    whole = ClipScores(frames, clip, LABELS, GRID, GRID.seconds(299) + last_samples / 16000)
    borders = [0, *sorted(cuts), 300]
    pieces = [replace(whole, frames=frames[a:b], clip=clip[a:b]) for a, b in pairwise(borders)]

    found, expected = by_onset(decode_pieces(pieces, decoding), LABELS), decode(whole, decoding)
    assert found == expected
    assert [event.confidence for event in found] == [event.confidence for event in expected]


def echo(samples):
    frames = np.append(samples, samples[-1])[:: GRID.hop, None]
    return frames, np.ones(1, np.float32)


def test_each_event_comes_within_the_stated_delay():
    scorer, decoding = WindowScorer(echo, ("A",), GRID, 2.0), build_settings({"window": 1.5}, ["A"], [])
    heard = 0.0

    def blocks():
        nonlocal heard
        for tick in range(6000):
            heard = (tick + 1) / 100
            yield np.full(160, tick % 307 < 150, np.float32)

    waits = [heard - event.offset for event in decode_pieces(scorer.pieces(blocks(), ""), decoding)]
    assert len(waits) == 20
    assert stream_delay(scorer, decoding) - 0.2 < max(waits) <= stream_delay(scorer, decoding)


@pytest.mark.parametrize("delay", [0.1, 0.5, 1, 3])
@pytest.mark.parametrize(
    "spec",
    [{"window": 1.5}, {"gap": 0.5, "window": 1}, {"edge": 0.5, "gate": "none", "gap": 1, "window": 0.5}],
)
def test_a_chosen_delay_is_kept_with_time_to_spare(delay, spec):
    scorer, decoding, stated = streaming(
        WindowScorer(echo, ("A",), GRID, 4.0), build_settings(spec, ["A"], []), delay
    )
    heard = 0.0

    def blocks():
        nonlocal heard
        for tick in range(3070):
            heard = (tick + 1) / 100
            yield np.full(160, tick % 307 < 150, np.float32)

    found = [(heard, event) for event in decode_pieces(scorer.pieces(blocks(), ""), decoding)]
    assert [event.offset for _, event in found] == pytest.approx(1.5 + 3.07 * np.arange(10), abs=0.02)
    assert stated == delay and max(heard - event.offset for heard, event in found) < 0.9 * delay + 0.01


def test_a_delay_of_a_few_frames_is_refused():
    with pytest.raises(GlmtError, match=r"0\.096 s or more"):
        streaming(WindowScorer(echo, ("A",), GRID, 4.0), build_settings({}, ["A"], []), 0.05)


def test_an_hour_long_event_is_one_event_in_bounded_memory():
    scorer = WindowScorer(echo, ("A",), GRID, 10.0)
    blocks = (np.ones(16000, np.float32) for _ in range(3600))
    tracemalloc.start()
    try:
        memory = []
        pieces = (memory.append(tracemalloc.get_traced_memory()[0]) or p for p in scorer.pieces(blocks, ""))
        events = list(decode_pieces(pieces, build_settings({}, ["A"], [])))
    finally:
        tracemalloc.stop()
    assert events == [Event("A", 0.0, 3600.0)]
    assert max(memory[-100:]) - max(memory[:100]) < 300_000  # The hour's scores take 1.8 MB.


def test_sensitivity_moves_every_threshold_alike_in_log_odds():
    decoding = build_settings({"clip_thresholds": {"A": 0.8}}, LABELS, [])
    assert with_sensitivity(decoding, 0.5) == decoding
    eager = with_sensitivity(decoding, 0.8)
    assert eager.thresholds == pytest.approx({"A": 0.2, "B": 0.2})
    assert eager.clip_thresholds == pytest.approx({"A": 0.5, "B": 0.2})
    for wrong in (0, 1, 70, float("nan")):
        with pytest.raises(GlmtError, match="sensitivity"):
            with_sensitivity(decoding, wrong)
