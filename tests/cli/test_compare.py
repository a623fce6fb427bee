import csv
import io
import json
import shutil
from dataclasses import replace
from statistics import fmean, stdev

import pytest

from glmt_lobes import cli
from glmt_lobes.decoding.settings import DESED_WINDOWS
from glmt_lobes.evaluation.reference import Reference
from glmt_lobes.reporting.comparison import compare
from glmt_lobes.reporting.published import published_figures
from glmt_lobes.reporting.tables import as_csv, as_text
from glmt_lobes.runs.tuning import tune_run
from tests.evaluation.runs import make_clips, make_run, make_scores

WEAK, STRONG = {"height": 0.5, "noise": 0.2}, {"height": 0.7, "noise": 0.2}
UNGATED = {"gate": "none", "median_passes": 1, "window": 0.2}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for seed in (1, 2):
        stages = folder / f"seed{seed}"
        make_run(stages / "baseline", {"Baseline": WEAK}, seed=seed, decoding=UNGATED)
        own = {"seed": seed, "output_folder": str(stages), "pretrained_ps": str(stages / "gl")}
        make_run(stages / "mt", {"GL-MT-ms": WEAK, "GL-MT-ema": STRONG}, seed=seed, settings=own)
    return folder


def by_row(out, metric):
    """The CSV's figures for eval, by table, model and decoding."""
    return {
        (
            row["table"].split()[0].rstrip(":") + " difference" * bool(row["low"]),
            row["model"],
            row["decoding"],
        ): row
        for row in csv.DictReader(io.StringIO(out))
        if (row["set"], row["metric"]) == ("eval", metric)
    }


@pytest.fixture
def figures(capsys):
    """The command's figures `by_row`, or the message of a failure."""

    def run(*arguments, metric="event_f1"):
        status = cli.main(["compare", *map(str, arguments), "--format", "csv"])
        out, err = capsys.readouterr()
        if status:
            assert out == "" and err.count("\n") == 1
            return err
        return by_row(out, metric)

    return run


def stored(runs, stage, metric="event_f1"):
    return [
        json.loads(path.read_text())["eval"][metric] for path in sorted(runs.glob(f"*/{stage}/results.json"))
    ]


def value(row, column="value"):
    return pytest.approx(float(row[column]), abs=1e-6)


@pytest.fixture(scope="module")
def all_runs_csv(runs):
    [comparison] = compare([runs, runs / "seed1/mt"])
    return as_csv(comparison.tables())


@pytest.mark.parametrize("metric", ["event_f1", "segment_f1", "psds1"])
def test_seeds_are_grouped_and_agree_with_the_official_scorers(runs, all_runs_csv, metric):
    found = by_row(all_runs_csv, metric)
    ours, baseline = stored(runs, "mt", metric), stored(runs, "baseline", metric)
    row = found["Models", "GL-MT", "untuned"]
    assert (fmean(ours), stdev(ours), "2") == (value(row), value(row, "deviation"), row["seeds"])
    assert fmean(ours) == value(found["Adaptive", "GL-MT-ema", "adaptive"])
    assert fmean(ours) != value(found["Fixed", "GL-MT-ema", "fixed"])
    assert fmean(baseline) == value(found["Fixed", "Baseline", "fixed"])
    difference = found["Models difference", "GL-MT", "untuned"]
    assert fmean(ours) - fmean(baseline) == value(difference)
    assert 0 < float(difference["low"]) < float(difference["value"]) < float(difference["high"])


def test_tuned_rows_are_what_tune_gives_and_tuning_changes_no_row(runs, figures, tmp_path):
    stages = shutil.copytree(runs / "seed1", tmp_path / "seed1")
    before = figures(stages)
    tuned = {stage: tune_run(stages / stage)["eval"]["event_f1"] for stage in ("mt", "baseline")}
    assert figures(stages) == before
    assert tuned["baseline"] == value(before["Models", "Baseline", "tuned"])
    assert tuned["mt"] - tuned["baseline"] == value(before["Models difference", "GL-MT", "tuned"])


def test_the_bootstrap_is_paired(runs, figures):
    baseline = runs / "seed1/baseline"
    row = figures(baseline, f"Copy={baseline}/predictions/eval.tsv")["Models difference", "Copy", "as given"]
    assert [float(row[column]) for column in ("value", "low", "high")] == [0, 0, 0]


def test_outside_predictions_join_the_tables(runs, figures, tmp_path):
    files = runs / "seed2/mt/predictions"
    (tmp_path / "points").mkdir()
    shutil.copy(files / "eval.tsv", tmp_path / "points")
    arguments = [
        runs / "seed1/baseline",
        f"Other={files}/eval.tsv",
        f"Other@validation={files}/validation.tsv",
    ]
    found = figures(*arguments, "--baseline", "Other")
    assert stored(runs, "mt")[1] == value(found["Fixed", "Other", "as given"])
    assert float(found["Models difference", "Baseline", "untuned"]["value"]) < 0
    found = figures(*arguments, "--operating_points", files / "eval.tsv", tmp_path / "points", metric="psds1")
    assert float(found["Models", "Other", "as given"]["value"]) > 0.5


def test_mistakes_get_one_line(runs, figures, tmp_path):
    run, predictions = runs / "seed1/baseline", runs / "seed1/mt/predictions/eval.tsv"
    assert "neither a run folder nor a file" in figures(tmp_path / "typo")
    assert "holds no finished run" in figures(tmp_path)
    assert "glmt evaluate" in figures(predictions)
    assert "no system is called 'X'" in figures(run, "--baseline", "X")
    assert "two files for the eval set" in figures(run, f"X={predictions}", f"X={predictions}")
    assert "already called 'Baseline'" in figures(run, f"Baseline={predictions}")
    (tmp_path / "more.tsv").write_text(predictions.read_text() + "other.wav\t0\t1\tDog\n")
    assert "'other.wav'" in figures(run, tmp_path / "more.tsv")
    assert "seed 1, which would count twice" in figures(run, shutil.copytree(run, tmp_path / "copy"))


def text(*folders, **options):
    return as_text([table for comparison in compare(folders, **options) for table in comparison.tables()])


def test_other_settings_under_one_name_are_averaged_apart(runs, tmp_path):
    make_run(tmp_path, {"Baseline": WEAK}, seed=3, decoding=UNGATED, settings={"lr": 0.1})
    tables = text(runs / "seed1/baseline", tmp_path)
    assert "Baseline (paper #2) is averaged apart, as it has lr=0.1" in tables and "±  " not in tables


def test_outside_data_is_named_beside_every_figure(tmp_path, figures):
    make_run(tmp_path, {"GL-ps": STRONG}, system="small,pretrained", outside_data="an encoder")
    assert {model for _, model, _ in figures(tmp_path)} == {"GL-ps (small,pretrained; outside data)"}
    assert "used outside data: an encoder" in text(tmp_path)


def test_runs_on_other_clips_get_their_own_tables(runs, tmp_path):
    sets = {"validation": make_clips("validation", 20), "eval": make_clips("eval", 20)[:15]}
    make_run(tmp_path, {"GL-ps": STRONG}, test_sets=sets, listed={"eval": 20})
    first, second = compare([runs / "seed1/baseline", tmp_path])
    assert [{row.name for row in side.rows} for side in (first, second)] == [{"Baseline"}, {"GL-ps"}]
    assert all(
        "Test set 2" in table.title and "eval: 15 of 20 clips" in table.title for table in second.tables()
    )
    assert "cannot be compared" in as_text(first.tables())


def test_sets_with_tags_only_are_compared_by_tagging_f1(tmp_path):
    clips = make_clips("validation", 6)
    sets = {"validation": [replace(clip, events=None) for clip in clips]}
    for detector in ("Baseline", "GL-ps"):
        make_run(tmp_path / detector, {detector: {"validation": make_scores(clips)}}, test_sets=sets)
    assert cli.main(["compare", str(tmp_path), "--output_folder", str(tmp_path / "out")]) == 0
    tables = (tmp_path / "out/tables.txt").read_text()
    assert "Tagging F1" in tables and "Event F1" not in tables and "+0.00 [+0.00, +0.00]" in tables


def desed_like(count, listed):
    return Reference(tuple(map(str, range(count))), (frozenset(DESED_WINDOWS),) * count, None, None, listed)


def test_published_figures_stand_only_beside_deseds_full_sets(runs):
    references = {"validation": desed_like(962, 1168), "eval": desed_like(692, 692)}
    expected = {("event_f1", "eval"): 0.485, ("segment_f1", "eval"): 0.7583}
    assert published_figures("adaptive", references)["GL-MT-ema"] == pytest.approx(expected)
    [comparison] = compare([runs / "seed1/baseline"])
    assert "published" not in as_text(comparison.tables())
    comparison.group.references.update(references)
    ours, published, *_ = next(table for table in comparison.tables() if "Table 2" in table.title).texts()
    assert (ours[0], published[:5]) == ("Baseline", ["Baseline, published", "fixed", "-", "-", "38.14"])
    assert "has no record of its training data" in as_text(comparison.tables())
    clips = comparison.group.systems[0].runs[0].results["training_clips"] = {
        "weak": 1578,
        "unlabelled": 14412,
    }
    clips |= {"strong": 3470, "synthetic": 10000}
    assert "3,470 strong clips for 0, 10,000 synthetic clips for 2,584." in " ".join(
        as_text(comparison.tables()).split()
    )
