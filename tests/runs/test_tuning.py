import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from glmt_lobes import cli
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import Event
from glmt_lobes.data.formats.labels import read_labels
from glmt_lobes.decoding.decode import ScoreSet, decode
from glmt_lobes.decoding.settings import build_settings
from glmt_lobes.decoding.store import read_decoding
from glmt_lobes.evaluation.grid import AXES, Grid
from glmt_lobes.evaluation.search import assign_folds, fit_decoding
from glmt_lobes.evaluation.selection import quick_counts, selection_score
from glmt_lobes.runs.results import Run
from glmt_lobes.runs.tuning import tune_run
from tests.evaluation.runs import LABELS, make_clips, make_run, make_scores

CLIPS = make_clips("validation", 40)
UNTUNED = build_settings({}, LABELS, [])
TIMID = {"height": 0.4, "noise": 0.04}


def test_tune_mends_a_timid_detector_and_loses_nothing(tmp_path, capsys):
    before = make_run(tmp_path / "gl", {"GL-ps": TIMID})
    assert cli.main(["tune", str(tmp_path)]) == 0
    assert "Held-out Event F1" in capsys.readouterr().out
    run, model = Run(tmp_path / "gl"), tmp_path / "gl/model"
    assert before["eval"]["event_f1"] < 0.1 < 0.9 < run.results["eval"]["event_f1"]
    assert run.results["tuning"]["untuned"] == pytest.approx(before["validation"]["event_f1"])
    assert run.results["tuning"]["held_out"] > 0.9
    assert run.results["detectors"] == before["detectors"]
    assert read_decoding(model) == run.settings("decoding")
    written = read_labels(run.folder / "predictions/eval.tsv").events["eval0.wav"]
    assert list(written) == decode(run.scores("GL-ps", "eval")[0], read_decoding(model))

    assert tune_run(run.folder) == run.results
    assert json.loads((model / "decoding.json").read_text())["earlier"] == [before["decoding"]]


def test_the_evaluation_set_has_no_say(tmp_path):
    sets = {"validation": CLIPS[:20], "eval": CLIPS[20:]}
    for name, height in (("a", 0.3), ("b", 0.95)):
        scores = {
            "validation": make_scores(CLIPS[:20], **TIMID),
            "eval": make_scores(CLIPS[20:], height=height),
        }
        make_run(tmp_path / name, {"GL-ps": scores}, test_sets=sets)
    assert tune_run(tmp_path / "a")["decoding"] == tune_run(tmp_path / "b")["decoding"]


@pytest.mark.parametrize("gate", ["hard", "soft", "none"])
def test_the_grid_counts_what_its_settings_decode_to(gate):
    random = np.random.default_rng(0)
    scores = [replace(item, clip=random.random(3, np.float32)) for item in make_scores(CLIPS, noise=0.3)]
    grid = Grid(CLIPS, scores, replace(UNTUNED, gate=gate), np.zeros(len(CLIPS), int))
    for _ in range(10):
        cells = tuple(random.integers(len(values), size=3) for values in AXES.values())
        counts = quick_counts(CLIPS, ScoreSet(scores), grid.settings(cells))
        assert np.array_equal(grid.counts(cells, 0), [counts.hits.sum(axis=0), counts.predicted.sum(axis=0)])


def test_merit_is_f1_plus_the_area_under_the_psd_roc():
    clips = [replace(CLIPS[0], duration=360.0, tags={"Cat"}, events=(Event("Cat", 1, 3),))]
    [scores] = make_scores([replace(clips[0], events=(Event("Cat", 1, 3), Event("Cat", 8, 9)))], noise=0)
    merit = Grid(clips, [scores], UNTUNED, np.zeros(1, int)).merit(np.ones(1, bool))[0, 0, :, 5, 5]
    # One false positive in six minutes costs a tenth of the area, until the window drops it.
    assert merit[[0, 5]] == pytest.approx([2 / 3 + 0.9, 2])


def test_settings_that_cannot_be_bettered_stay():
    fit = fit_decoding(CLIPS, make_scores(CLIPS, noise=0), UNTUNED)
    assert fit.settings == UNTUNED and fit.untuned == fit.held_out == 1


def test_classes_that_need_different_thresholds_get_them():
    scores = make_scores(CLIPS, height=0.3, noise=0.02)
    for item in scores:
        item.frames[:, 0] += 0.6
    fit = fit_decoding(CLIPS, scores, UNTUNED)
    assert fit.held_out > 0.9 and selection_score(CLIPS, scores, fit.settings) > 0.9


def test_the_held_out_figure_is_not_the_fitted_one():
    """With few noisy clips, settings do better on the clips that chose them."""
    gaps = []
    for seed in range(3):
        scores = make_scores(CLIPS[:12], height=0.35, noise=0.25, seed=seed)
        fit = fit_decoding(CLIPS[:12], scores, UNTUNED)
        gaps.append(selection_score(CLIPS[:12], scores, fit.settings) - fit.held_out)
    assert np.mean(gaps) > 0.02


@pytest.mark.parametrize("gate", ["hard", "soft", "none"])
def test_a_class_that_validation_lacks_decodes_as_before(gate):
    labels = (*LABELS, "Zebra")
    untuned = build_settings({"gate": gate, "threshold": 0.55}, labels, [])
    scores = make_scores(CLIPS, labels, **TIMID)
    tuned = fit_decoding(CLIPS, scores, untuned).settings
    zebra = replace(scores[0], frames=make_scores(CLIPS[:1], labels, height=0.7)[0].frames[:, ::-1].copy())
    zebra.frames[20:90, 3] = 0.8
    for clip_score in (0.3, 0.9):
        zebra.clip[3] = clip_score
        before, after = ([e for e in decode(zebra, s) if e.label == "Zebra"] for s in (untuned, tuned))
        assert tuned != untuned and after == before


def test_tags_tune_the_clip_thresholds_only():
    scores = [replace(item, clip=item.clip / 3) for item in make_scores(CLIPS, noise=0)]
    fit = fit_decoding([replace(clip, events=None) for clip in CLIPS], scores, UNTUNED)
    assert (fit.metric, fit.untuned, fit.held_out) == ("tagging_f1", 0, 1)
    assert replace(fit.settings, clip_thresholds=UNTUNED.clip_thresholds) == UNTUNED


def test_pieces_of_a_recording_stay_in_one_fold():
    pieces = [replace(clip, digest=str(number // 2)) for number, clip in enumerate(CLIPS)]
    folds = assign_folds(pieces)
    assert np.array_equal(folds[::2], folds[1::2]) and len(set(folds)) == 10
    assert assign_folds([replace(clip, digest="") for clip in CLIPS]).tolist() == [n // 4 for n in range(40)]


def test_too_few_clips_to_hold_any_out_change_nothing():
    fit = fit_decoding(CLIPS[:1], make_scores(CLIPS[:1], **TIMID), UNTUNED)
    assert fit.settings == UNTUNED and fit.held_out == fit.untuned


def test_a_run_without_its_model_is_left_alone(tmp_path):
    results = make_run(tmp_path, {"GL-ps": TIMID})
    Path(tmp_path / "model").rename(tmp_path / "elsewhere")
    with pytest.raises(GlmtError, match=r"decoding\.json is missing"):
        tune_run(tmp_path)
    assert Run(tmp_path).results == results
