import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.formats.labels import read_labels
from glmt_lobes.decoding.decode import decode
from glmt_lobes.evaluation.metrics import Output, score
from glmt_lobes.reporting.summary import summary_table
from glmt_lobes.runs.results import Run, find_runs
from tests.evaluation.runs import LABELS, make_clips, make_run, make_scores

SETS = {split: make_clips(split, 8) for split in ("validation", "eval")}


def test_the_detector_is_chosen_on_validation_alone(tmp_path):
    good, bad = (
        {s: make_scores(c, height=height, noise=0) for s, c in SETS.items()} for height in (0.9, 0.1)
    )
    detectors = {
        "GL-MT-ms": {**good, "validation": bad["validation"]},
        "GL-MT-ema": {**good, "eval": bad["eval"]},
    }
    results = make_run(tmp_path, detectors, test_sets=SETS, listed={"validation": 1168})
    assert results == json.loads((tmp_path / "results.json").read_text())
    assert results["detector"] == "GL-MT-ema"
    assert (results["validation"]["event_f1"], results["eval"]["event_f1"]) == (1, 0)
    assert results["detectors"]["GL-MT-ms"]["eval"]["psds1"] == 1
    table = summary_table([tmp_path])
    assert "validation: 8 of 1,168 clips" in table and "is GL-MT-ema" in table


@pytest.mark.parametrize("gate", ["hard", "soft"])
def test_saved_scores_and_predictions_give_the_events_that_were_scored(tmp_path, gate):
    scores = {split: make_scores(clips, height=0.6, noise=0.2) for split, clips in SETS.items()}
    results = make_run(tmp_path / "run", {"GL-ps": scores}, test_sets=SETS, decoding={"gate": gate})
    run = Run(shutil.move(tmp_path / "run", tmp_path / "moved"))
    settings = run.settings("decoding")
    events = [decode(item, settings) for item in scores["eval"]]
    assert any(events) and [decode(item, settings) for item in run.scores("GL-ps", "eval")] == events
    written = read_labels(run.folder / "predictions/eval.tsv").events
    assert [list(written.get(clip.name, ())) for clip in SETS["eval"]] == events
    assert score(run.reference("eval"), Output.from_events(events))["event_f1"] == results["eval"]["event_f1"]
    assert (
        (run.folder / "predictions/eval.tsv").read_text().startswith("filename\tonset\toffset\tevent_label\n")
    )


def test_score_tables_are_in_sed_scores_evals_format_and_hold_the_events(tmp_path):
    names = ["-Y0_1.000_2.000.wav", "../up/a.wav", "b.wav", "b.flac"]
    clips = [replace(clip, name=name) for clip, name in zip(SETS["eval"], names, strict=False)]
    make_run(tmp_path, {"GL-ps": {}}, test_sets={"validation": clips})
    folder = tmp_path / "sed_scores/validation"
    expected = {"-Y0_1.000_2.000.tsv", "..%2Fup%2Fa.tsv", "b.wav.tsv", "b.flac.tsv"}
    assert {path.name for path in folder.iterdir()} == expected
    table = pd.read_csv(folder / "b.wav.tsv", sep="\t")
    assert list(table) == ["onset", "offset", *LABELS]
    assert [0, *table.offset] == [*table.onset, 6]
    events = read_labels(tmp_path / "predictions/validation.tsv").events["b.wav"]
    above = [table[table[event.label] > 0.5] for event in events]
    assert events and [(r.onset.min(), r.offset.max()) for r in above] == [
        (e.onset, e.offset) for e in events
    ]


def test_a_set_with_tags_only_gets_tagging_f1_and_nulls(tmp_path):
    scores = {"validation": make_scores(SETS["validation"])}
    tagged = [replace(clip, events=None) for clip in SETS["validation"]]
    results = make_run(tmp_path, {"GL-ps": scores}, test_sets={"validation": tagged})
    figures = results["validation"]
    assert [figures[name] for name in ("tagging_f1", "event_f1", "segment_f1", "psds1")] == [
        1,
        None,
        None,
        None,
    ]
    assert results["eval"] is None and "Tagging F1" in summary_table([tmp_path])


def test_a_class_that_the_test_set_lacks_stays_out_of_every_average(tmp_path):
    scores = {"validation": make_scores(SETS["validation"], noise=0)}
    clips = [
        replace(clip, tags=clip.tags - {"Cat"}, events=tuple(e for e in clip.events if e.label != "Cat"))
        for clip in SETS["validation"]
    ]
    figures = make_run(tmp_path, {"GL-ps": scores}, test_sets={"validation": clips})["validation"]
    assert (figures["event_f1"], figures["psds1"], list(figures["extra_classes"])) == (1, 1, ["Cat"])


def test_diverged_scores_leave_earlier_results_alone(tmp_path):
    results = make_run(tmp_path, {"GL-ps": {}}, test_sets=SETS)
    with pytest.raises(GlmtError, match="GL-ps gives scores that are not numbers"):
        make_run(tmp_path, {"GL-ps": {"height": np.nan}}, test_sets=SETS)
    assert Run(tmp_path).results == results


def test_newer_and_damaged_files_get_a_message(tmp_path):
    with pytest.raises(GlmtError, match="holds no finished run"):
        find_runs(tmp_path)
    make_run(tmp_path, {"GL-ps": {}}, test_sets=SETS)
    path = tmp_path / "scores/eval/GL-ps.npz"
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(GlmtError, match="damaged"):
        Run(tmp_path).scores("GL-ps", "eval")
    np.savez(path, format_version=3)
    with pytest.raises(GlmtError, match="upgrade glmt"):
        Run(tmp_path).scores("GL-ps", "eval")
    for content, cause in (('{"format_version": 3}', "upgrade glmt"), ('{"format_version": 1}', "damaged")):
        (tmp_path / "results.json").write_text(content)
        with pytest.raises(GlmtError, match=cause):
            Run(tmp_path)
