from dataclasses import replace

import numpy as np
import pytest
import torch

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.decoding.decode import decode
from glmt_lobes.inference.clip_scorer import window_scorer
from glmt_lobes.inference.loading import open_model
from glmt_lobes.inference.many import Source, detect_each, score_each
from glmt_lobes.inference.model_folder import load_model
from glmt_lobes.inference.windows import joined
from tests.inference.tiny import FRONT_ENDS, TOY_MODEL, architecture, save_untrained, sounds

LONG = sounds(33, ("Hum", 9.3, 17.0), ("Beep", 25.0, 25.5)) * np.repeat(np.float32([1, 4, 1]), 11 * 16000)


def scores_of(scorer, samples, **changes):
    return joined(list(replace(scorer, **changes).pieces(np.array_split(samples, 7), "")))


def assert_close(first, second):
    np.testing.assert_allclose(first.frames, second.frames, atol=2e-5)
    np.testing.assert_allclose(first.clip, second.clip, atol=2e-5)


def test_workers_batches_and_reading_ahead_change_no_score():
    scorer, threads = open_model(TOY_MODEL, "cpu")[0], torch.get_num_threads()
    few = replace(scorer.network, frames_at_once=300)
    for changes in ({"workers": 3, "model": few}, {"is_live": True}):
        assert_close(scores_of(scorer, LONG, **changes), scores_of(scorer, LONG, workers=1))
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize(
    "front_end",
    [FRONT_ENDS["ps"].replace("}", ", dilations: [2, 4]}"), FRONT_ENDS["baseline"]],
    ids=["ps", "baseline"],
)
@pytest.mark.parametrize("seconds", [3.1, 4.0, 33])
def test_windows_get_the_frames_of_one_pass_through_the_convolutions(tmp_path, front_end, seconds):
    detector, samples = save_untrained(tmp_path, architecture(front_end)), LONG[: round(seconds * 16000)]
    scorer = open_model(tmp_path, "cpu")[0]
    with torch.no_grad():
        whole = detector.encode(torch.from_numpy(samples)[None])[0].numpy()
    echo = scorer.network.halves._replace(score=lambda windows: [(frames, frames[0]) for frames in windows])
    found = scores_of(scorer, samples, model=replace(scorer.network, halves=echo))
    np.testing.assert_allclose(found.frames, whole, atol=1e-4)


def test_recordings_together_give_what_each_gives_alone(monkeypatch):
    monkeypatch.setattr("glmt_lobes.inference.many._GROUP_FILES", 7)
    scorer, settings = open_model(TOY_MODEL, "cpu")
    lengths = [*np.random.default_rng(0).integers(1, 96000, 30), *[16000] * 5, 0, 200_000]
    clips = [LONG[140_000:][:length] for length in lengths]
    sources = [Source("clip", [clip], 0) for clip in clips]
    together = zip(
        score_each(replace(scorer, workers=2), sources), detect_each(scorer, sources, settings), strict=True
    )
    for clip, (scores, events) in zip(clips, together, strict=True):
        if len(clip):
            assert_close(scores, alone := scores_of(scorer, clip))
            assert events == decode(alone, settings)
        else:
            assert "holds no audio" in str(events)


def test_a_live_stream_is_not_read_ahead():
    scorer = replace(open_model(TOY_MODEL, "cpu")[0], is_live=True)
    pieces = scorer.pieces(np.split(sounds(12), 12), "")
    assert [next(pieces).duration for _ in range(3)] == [7, 9, 10]


def test_nan_is_a_fault_and_not_silence():
    saved = load_model(TOY_MODEL)
    saved.detector.network.frame_scorer.linear.bias.data[0] = np.nan
    with pytest.raises(GlmtError, match="NaN"):
        scores_of(window_scorer(saved.detector, saved.labels, 4, saved.decoding), sounds(9))
