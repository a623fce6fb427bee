from dataclasses import replace

import numpy as np
import pytest

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.inference.clip_scorer import command_scorer, one_window_per_core
from glmt_lobes.inference.model_folder import load_model
from glmt_lobes.inference.windows import joined
from tests.inference.tiny import TOY_MODEL, sounds


def test_workers_change_no_score():
    scorer = command_scorer(load_model(TOY_MODEL), "cpu")
    samples = sounds(33, ("Hum", 9.3, 17.0), ("Beep", 25.0, 25.5))
    alone, shared = (
        joined(list(replace(scorer, map_windows=way).pieces([samples], "")))
        for way in (map, one_window_per_core(3))
    )
    np.testing.assert_array_equal(shared.frames, alone.frames)
    np.testing.assert_array_equal(shared.clip, alone.clip)


def test_a_live_stream_is_not_read_ahead():
    scorer = command_scorer(load_model(TOY_MODEL), "cpu", live=True)
    pieces = scorer.pieces(np.split(sounds(12), 12), "")
    assert [next(pieces).duration for _ in range(3)] == [7, 8, 10]


def test_nan_is_a_fault_and_not_silence():
    saved = load_model(TOY_MODEL)
    saved.detector.network.frame_scorer.linear.bias.data[0] = np.nan
    with pytest.raises(GlmtError, match="NaN"):
        list(command_scorer(saved, "cpu").pieces([sounds(9)], ""))
