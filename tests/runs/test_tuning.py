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
from glmt_lobes.evaluation.counts import BY_COLLAR
from glmt_lobes.evaluation.folds import Folds
from glmt_lobes.evaluation.grid import Grid
from glmt_lobes.evaluation.search import fit_decoding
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


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize(
    "decoding", [{"gate": "hard"}, {"gate": "soft"}, {"gate": "none"}, {"gate": "soft", "edge": 0.5}], ids=str
)
def test_the_grid_counts_what_its_settings_decode_to(decoding, is_long):
    random, clips = np.random.default_rng(0), CLIPS[:6] if is_long else CLIPS
    scores = make_scores(clips, noise=0.3)
    for number, item in enumerate(scores):
        gates = random.random((4, 3), np.float32).repeat(50, axis=0)[: len(item.frames)]
        scores[number] = replace(item, clip=gates if is_long else gates[0])
    untuned, folds = build_settings(decoding, LABELS, CLIPS[0].events), Folds(clips, by_time=is_long)
    grid = Grid(clips, scores, untuned, folds, BY_COLLAR)
    for _ in range(10):
        cells = tuple(random.integers(len(values), size=3) for values in grid.axes("Cat").values())
        counts = quick_counts(clips, ScoreSet(scores), grid.settings(cells))
        in_all_folds = sum(grid.counts(cells, fold) for fold in range(len(folds)))
        assert np.array_equal(in_all_folds, [counts.hits.sum(axis=0), counts.predicted.sum(axis=0)])


def test_merit_is_f1_plus_the_area_under_the_psd_roc():
    clips = [replace(CLIPS[0], duration=360.0, tags={"Cat"}, events=(Event("Cat", 1, 2.9),))]
    [scores] = make_scores([replace(clips[0], events=(Event("Cat", 1, 2.9), Event("Cat", 8, 9)))], noise=0)
    merit = Grid(clips, [scores], UNTUNED, Folds(clips), BY_COLLAR).merit(np.ones(1, bool))[0, 0, :, 5, 5]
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


def test_a_class_that_validation_lacks_follows_many_timid_others():
    labels = tuple("ABCDEFGHIJZ")
    events = tuple(Event(label, 1, 2) for label in labels[:-1])
    clips = [replace(clip, events=events, tags=frozenset(labels[:-1])) for clip in CLIPS[:10]]
    untuned = build_settings({"gate": "none", "edge": 0.5, "threshold": 0.55}, labels, [])
    tuned = fit_decoding(clips, make_scores(clips, labels, **TIMID), untuned).settings
    assert tuned.thresholds["Z"] < TIMID["height"]


def test_tags_tune_the_clip_thresholds_only():
    scores = [replace(item, clip=item.clip / 3) for item in make_scores(CLIPS, noise=0)]
    fit = fit_decoding([replace(clip, events=None) for clip in CLIPS], scores, UNTUNED)
    assert (fit.metric, fit.untuned, fit.held_out) == ("tagging_f1", 0, 1)
    assert replace(fit.settings, clip_thresholds=UNTUNED.clip_thresholds) == UNTUNED


def assign_folds(clips):
    return Folds(clips).shares.argmax(axis=0)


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


def one_long_recording(length, pause, seconds=120.0):
    onsets = np.arange(0.5, seconds - 1 - length, length + pause).round(3).tolist()
    events = tuple(Event("Cat", onset, round(onset + length, 3)) for onset in onsets)
    clips = [replace(CLIPS[0], duration=seconds, tags={"Cat"}, events=events)]
    [scores] = make_scores(clips, **TIMID)
    return clips, [replace(scores, clip=np.ones_like(scores.frames))]


def test_an_epoch_that_parts_touching_events_beats_a_barely_trained_one():
    clips, [scores] = one_long_recording(0.4, 0.1, seconds=12.0)
    is_inside = scores.frames[:, :1] > 0.2
    sharp, barely = (np.zeros_like(scores.frames) for _ in range(2))
    sharp[:, :1] = np.where(is_inside, 0.99, 0.6)
    barely[:40, :1] = np.where(is_inside[:40], 0.55, 0.45)
    settings = build_settings({"gate": "none", "window": 0.0}, LABELS, [])
    figures = [selection_score(clips, [replace(scores, frames=each)], settings) for each in (sharp, barely)]
    assert figures[0] == pytest.approx(2 / 3) and 0 < figures[1] < 0.1


def test_one_long_recording_is_enough_to_tune_on_and_is_scored_whole():
    clips, scores = one_long_recording(1.5, 1.2)
    fit = fit_decoding(clips, scores, UNTUNED)
    assert fit.untuned < 0.1 and fit.held_out > 0.9 and selection_score(clips, scores, fit.settings) > 0.9


@pytest.mark.parametrize(
    ("length", "longest_gap", "metric"),
    [(0.06, 2.1 / 16, "iou_f1"), (60, 2.1 * 64, "iou_f1"), (1, 2.1, "event_f1")],
)
def test_the_grid_and_the_metric_follow_the_events_length(length, longest_gap, metric):
    clips, scores = one_long_recording(length, 1.0)
    assert max(Grid(clips, scores, UNTUNED, Folds(clips), BY_COLLAR).axes("Cat")["gaps"]) == longest_gap
    assert fit_decoding(clips, scores, UNTUNED).metric == metric


def test_peaks_shorter_than_validations_are_kept_if_training_has_such():
    clips, scores = one_long_recording(2.0, 2.0)
    for start in range(
        90, len(scores[0].frames) - 10, 125
    ):  # Brief false alarms, which a long window would drop.
        scores[0].frames[start : start + 10, 0] = 0.4
    trained_on = [Event("Cat", 0, 0.3), Event("Cat", 1, 1.3), Event("Cat", 2, 4)]
    untuned = build_settings({"gate": "none", "edge": 0.5}, LABELS, trained_on)
    assert fit_decoding(clips, scores, untuned).settings.windows["Cat"] < 0.3


@pytest.mark.parametrize("decoding", [{}, {"gate": "none", "edge": 0.5}], ids=str)
def test_a_ceiling_of_false_alarms_is_kept_on_validation(tmp_path, decoding, capsys):
    make_run(tmp_path, {"GL-ps": {"height": 0.3, "noise": 0.25}}, decoding=decoding)
    free = tune_run(tmp_path)["validation"]
    assert free["false_alarms_per_hour"] > 60
    assert cli.main(["tune", str(tmp_path), "--max_false_alarms", "60"]) == 0
    assert "at most 60 false alarms an hour" in capsys.readouterr().out
    held = Run(tmp_path).results["validation"]
    assert held["false_alarms_per_hour"] <= 60 and 0 < held["event_recall"] <= free["event_recall"]
