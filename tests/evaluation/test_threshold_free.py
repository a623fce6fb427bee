import json

import numpy as np
import pytest
from sed_scores_eval import intersection_based
from sed_scores_eval.base_modules.scores import create_score_dataframe

from glmt_lobes import cli
from glmt_lobes.decoding.steps import Steps
from glmt_lobes.decoding.table import EventTable
from glmt_lobes.evaluation.threshold_free import Curves, stretches_by_class, threshold_free_psds
from glmt_lobes.runs.results import Run
from tests.data.corpora import write_lines
from tests.evaluation.runs import make_clips, make_run, make_scores

pytestmark = pytest.mark.filterwarnings("ignore")

OFFICIAL = {
    "psds1_ti": {"dtc_threshold": 0.7, "gtc_threshold": 0.7},
    "psds2_ti": {"dtc_threshold": 0.1, "gtc_threshold": 0.1, "cttc_threshold": 0.3, "alpha_ct": 0.5},
}


def official(folder, clips):
    names = [clip.name.removesuffix(".wav") for clip in clips]
    truth = {
        name: sorted((e.onset, e.offset, e.label) for e in clip.events)
        for name, clip in zip(names, clips, strict=True)
    }
    durations = {name: clip.duration for name, clip in zip(names, clips, strict=True)}
    return {
        metric: intersection_based.psds(str(folder), truth, durations, alpha_st=1, **settings)[0]
        for metric, settings in OFFICIAL.items()
    }


@pytest.mark.parametrize("seed", range(6))
def test_it_equals_sed_scores_eval(seed, tmp_path):
    """Coarse scores, so that many are equal."""
    labels, random = ("A", "B", "C"), np.random.default_rng(seed)
    clips, curves = make_clips("validation", 60, labels), []
    for clip in clips:
        times = np.unique([0, clip.duration, *random.uniform(0, clip.duration, 30).round(2)])
        levels = random.beta(1, 5, (len(times) - 1, 3))
        for event in clip.events:
            levels[(times[1:] > event.onset) & (times[:-1] < event.offset), labels.index(event.label)] += (
                random.random()
            )
        curves.append(Steps(times, levels.round(1 + seed % 3).astype(np.float32)))
    truth = EventTable.from_events([clip.events for clip in clips], labels)
    ours = threshold_free_psds(
        truth, [clip.duration for clip in clips], stretches_by_class(Curves(labels, curves), labels)
    )
    for clip, (times, levels) in zip(clips, curves, strict=True):
        table = create_score_dataframe(levels, times, list(labels))
        table.to_csv(tmp_path / clip.name.replace(".wav", ".tsv"), sep="\t", index=False)
    theirs = official(tmp_path, clips)
    assert ours == pytest.approx(theirs, abs=1e-9) and 0.02 < ours["psds2_ti"] < 0.999


@pytest.mark.parametrize("decoding", [{}, {"edge": 0.5, "gate": "none"}], ids=["paper", "peaks"])
def test_a_runs_score_files_give_its_figures_here_and_there(tmp_path, capsys, decoding):
    labels = ("A", "B", "C")
    clips = make_clips("validation", 40, labels)
    detectors = {"GL-ps": {"validation": make_scores(clips, labels, height=0.5, noise=0.3)}}
    make_run(tmp_path / "run", detectors, test_sets={"validation": clips}, labels=labels, decoding=decoding)
    folder, reported = tmp_path / "run/sed_scores/validation", Run(tmp_path / "run").results["validation"]
    assert official(folder, clips) == pytest.approx(
        {metric: reported[metric] for metric in OFFICIAL}, abs=1e-3
    )

    rows = (f"{clip.name}\t{e.onset}\t{e.offset}\t{e.label}" for clip in clips for e in clip.events)
    reference = write_lines(tmp_path / "truth.tsv", *rows)
    assert cli.main(["evaluate", "--reference", str(reference), "--scores", str(folder), "--json"]) == 0
    read = json.loads(capsys.readouterr().out)
    for metric in (*OFFICIAL, "psds1", "psds2"):
        assert read[metric] == pytest.approx(reported[metric], abs=1e-3) and read[metric] > 0
    assert cli.main(["compare", str(tmp_path / "run"), f"Theirs={folder}", "--format=csv"]) == 0
    assert any(line.count("Theirs") and "psds1_ti" in line for line in capsys.readouterr().out.splitlines())


def test_a_table_with_a_gap_in_time_is_named(tmp_path, capsys):
    write_lines(tmp_path / "scores/a.tsv", "onset\toffset\tDog", "0\t1\t0.2", "2\t3\t0.9")
    reference = write_lines(tmp_path / "truth.tsv", "a.wav\t2\t3\tDog")
    assert cli.main(["evaluate", "--reference", str(reference), "--scores", str(tmp_path / "scores")]) == 1
    assert "a.tsv as a table of scores: each row must begin" in capsys.readouterr().err
