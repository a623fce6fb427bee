import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import DecodeSettings, Event, FrameGrid
from glmt_lobes.decoding.decode import decode
from glmt_lobes.inference.windows import WindowScorer, joined

GRID = FrameGrid(hop=3, sample_rate=100)


def echo(samples):
    """A frame's score is the sample at its start, and the clip's is the highest sample."""
    return np.append(samples, 0)[:: GRID.hop, None].astype(np.float32), samples.max(keepdims=True)


def score(samples, cuts=(), score_clip=echo, **options):
    scorer = WindowScorer(score_clip, ("A",), GRID, 1.0, **options)
    return joined(list(scorer.pieces(np.split(np.float32(samples), sorted(cuts)), "the input")))


@given(st.integers(1, 700), st.lists(st.integers(0, 700), max_size=6))
@example(150, [])
@example(151, [])
@example(152, [])
@example(153, [152])
def test_each_frame_lands_where_one_pass_would_put_it(length, cuts):
    samples = np.random.default_rng(length).random(length, np.float32)
    scores = score(samples, cuts)
    np.testing.assert_array_equal(scores.frames, echo(samples)[0])
    assert scores.duration == length / 100
    assert scores.clip.shape == ((1,) if length <= 150 else scores.frames.shape)


def test_windows_are_cross_faded():
    numbers = iter(range(9))

    def numbered(samples):
        number = np.float32([next(numbers)])
        return echo(samples)[0] * 0 + number, number

    frames = score(np.zeros(200), score_clip=numbered).frames[:, 0]
    np.testing.assert_allclose(frames, [*[0] * 17, *np.linspace(0, 1, 17), *np.linspace(1, 2, 17), *[2] * 16])


def test_a_loud_start_does_not_open_the_gate_later():
    samples = np.zeros(3000)
    samples[30:60], samples[2700:2730] = 0.9, 0.4
    settings = DecodeSettings("hard", {"A": 0.3}, {"A": 0.5}, {"A": 0.0})
    assert decode(score(samples), settings) == [Event("A", 0.3, 0.6)]


def scene_windows(samples):
    """The length of each window, in seconds, and the joined scores."""
    lengths = []

    def score_clip(window):
        lengths.append(len(window) / 16000)
        return np.append(window, 0)[::255, None].astype(np.float32), np.float32([window.std()])

    scorer = WindowScorer(score_clip, ("A",), FrameGrid(255, 16000), 10.0)
    scores = joined(list(scorer.pieces(np.array_split(np.float32(samples), 50), "the input")))
    np.testing.assert_array_equal(scores.frames[:, 0], np.append(np.float32(samples), 0)[::255])
    return lengths, scores


@pytest.mark.parametrize("change", [3.0, 9.9, 10.1, 12.7, 23.5])
@pytest.mark.parametrize("gain", [0.0, 0.2, 5.0])
def test_no_window_spans_a_change_of_background(change, gain):
    samples = np.random.default_rng(0).normal(0, 0.05, 27 * 16000)
    samples[round(change * 16000) :] *= gain
    _, scores = scene_windows(samples)
    before, after = (scores.grid.frames(change + margin) for margin in (-0.3, 0.3))
    np.testing.assert_allclose(scores.clip[:before], 0.05, atol=0.015)
    np.testing.assert_allclose(scores.clip[after:], 0.05 * gain, atol=0.015)


def test_a_bark_or_a_slow_swell_is_no_change_of_background():
    samples = np.random.default_rng(0).normal(0, 1, 27 * 16000) * np.geomspace(0.01, 0.05, 27 * 16000)
    samples[12 * 16000 : 13 * 16000] *= 30
    assert scene_windows(samples)[0] == pytest.approx([10, 10, 10, 10, 7], abs=0.02)


def test_no_audio_is_a_fault():
    with pytest.raises(GlmtError, match="holds no audio"):
        score([])
