import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch

from glmt_lobes import GuidedLearning, SoundEventDetector, cli
from glmt_lobes.core.yaml_trees import SHIPPED
from tests.recipe.runs import assert_same_run, checkpoint, read_json, train

RECIPE = Path(__file__).parents[2] / "recipes" / "DCASE2020" / "GLMT"


@pytest.fixture(scope="module")
def step_one(toy_corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run") / "gl"
    assert train("gl", toy_corpus, folder, "--tensorboard") == 0
    return folder


def last_line(capsys):
    return capsys.readouterr().err.splitlines()[-1]


def test_the_three_commands_train_validate_and_save_at_the_papers_sizes(toy_corpus, tmp_path):
    shutil.copytree(RECIPE, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("results"))
    short = [f"--data_folder={toy_corpus}", "--number_of_epochs", "1", "--max_steps_per_epoch", "1"]
    commands = {
        "gl": "train_gl.py hparams/gl.yaml",
        "mt": "train_mt.py hparams/mt.yaml --pretrained_ps",
        "baseline": "train_mt.py hparams/baseline.yaml",
    }
    detectors = []
    for stage, command in commands.items():
        done = subprocess.run(
            [sys.executable, *command.split(), *short], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        assert ("Starting from the front_end" in done.stderr) == (stage == "mt")
        results = read_json(tmp_path / "results" / "1" / stage / "results.json")
        for split in ("validation", "eval"):
            assert all(
                0 <= results[split][metric] <= 1 for metric in ("event_f1", "segment_f1", "psds1", "psds2")
            )
        detectors += results["detectors"]
        assert len(SoundEventDetector.from_hparams(tmp_path / "results" / "1" / stage / "model").labels) == 4
    assert detectors == ["GL-ps", "GL-MT-ps", "GL-MT-ms", "GL-MT-ema", "Baseline"]


def test_a_run_records_what_made_it(step_one):
    record = read_json(step_one / "run.json")
    assert (record["seed"], record["settings"]["n_mels"], record["versions"]["torch"]) == (
        1,
        32,
        torch.__version__.split("+")[0],
    )
    assert {"strong", "weak", "unlabelled", "validation", "eval"} <= set(record["data"])
    assert [epoch["steps"] for epoch in read_json(step_one / "history.json")["epochs"]] == [3, 6]
    assert len((step_one / "train_log.txt").read_text().splitlines()) == 2
    assert record["settings"]["precision"] == "auto" and record["used"]["precision"] in ("fp32", "bf16")
    first = read_json(step_one / "history.json")["epochs"][0]
    assert list(first["losses"]) == ["pt_clip", "ps_clip", "pt_teaches_ps"]
    assert sum(first["losses"].values()) == pytest.approx(first["loss"])
    assert "train pt_teaches_ps: " in (step_one / "train_log.txt").read_text()
    assert list((step_one / "tensorboard").glob("events.*"))


def test_released_step_two_keeps_the_front_end_of_the_gl_beside_it(toy_corpus, step_one):
    folder = step_one.parent / "mt"
    assert train("mt", toy_corpus, folder, "--preset=released", "--pretrained_ps") == 0
    first, second = (
        safetensors.torch.load_file(run / "model/weights.safetensors") for run in (step_one, folder)
    )
    for name in ("front_end.blocks.1.conv.weight", "embedding_pooling.weight", "event_scorers.weight"):
        assert torch.equal(first[f"network.{name}"], second[f"network.{name}"])


def test_the_released_baseline_trains_without_its_held_out_clips(toy_corpus, tmp_path):
    means = []
    for name, overrides in {"all": [], "official": ["--preset=released"]}.items():
        assert train("baseline", toy_corpus, tmp_path / name, *overrides) == 0
        means.append(checkpoint(tmp_path / name)["normalizer.mean"])
    assert not torch.equal(*means)


def test_without_the_flag_step_two_starts_from_scratch_and_says_so(toy_corpus, tmp_path, capsys):
    assert train("mt", toy_corpus, tmp_path) == 0
    assert "starts from scratch" in capsys.readouterr().err
    assert read_json(tmp_path / "results.json")["system"] == "toy without step 1"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["--pretrained_ps"], "step 1 has left no model"),
        (["--pretrained_ps=nowhere"], "no trained weights in nowhere"),
        (["--pretrained_ps={}", "--hop_length=500"], "other features"),
        (["--pretrained_ps={}", "--ps_size=16"], "another shape"),
        (["--pretrained_ps={}", "--ps_front_end={{band_pooling: [2, 4, 4]}}"], "another shape"),
        (["--pretrained_ps={}", "--subsets={{validation: null}}"], "another validation set"),
        (["--preset=released"], "needs step 1"),
        (["--guide_weight=1"], "guide_weight needs step 1"),
    ],
)
def test_missing_or_unfit_weights_stop_the_run(
    toy_corpus, step_one, tmp_path, monkeypatch, capsys, overrides, message
):
    monkeypatch.chdir(tmp_path)
    assert train("mt", toy_corpus, tmp_path / "mt", *(text.format(step_one) for text in overrides)) == 1
    assert message in last_line(capsys)


def test_new_classes_can_take_only_the_front_end(toy_corpus, step_one, tmp_path, capsys):
    corpus = Path(shutil.copytree(toy_corpus, tmp_path / "corpus"))
    for table in corpus.rglob("*.tsv"):
        table.write_text(table.read_text().replace("Hum", "Hiss").replace("Beep", "ピー"), encoding="utf-8")
    assert train("mt", corpus, tmp_path / "mt", f"--pretrained_ps={step_one}") == 1
    assert "other classes" in last_line(capsys)
    assert train("gl", corpus, tmp_path / "gl", f"--pretrained_front_end={step_one}", "--lr=1e-12") == 0
    assert SoundEventDetector.from_hparams(tmp_path / "gl" / "model").labels == ("Hiss", "Siren", "ピー")
    assert read_json(tmp_path / "gl" / "results.json")["system"] == "toy from a pretrained front end"
    source = safetensors.torch.load_file(step_one / "model/weights.safetensors")
    name = "front_end.blocks.1.conv.weight"
    torch.testing.assert_close(checkpoint(tmp_path / "gl")[f"ps.{name}"], source[f"network.{name}"])


@pytest.mark.parametrize(("kept", "metric"), [("weak", "tagging_f1"), ("synthetic20", "event_f1")])
def test_one_kind_of_label_and_no_validation_set_is_enough(toy_corpus, tmp_path, kept, metric):
    corpus = tmp_path / "corpus"
    for part in ("audio", "metadata"):
        (corpus / part / "train").mkdir(parents=True)
        for path in (toy_corpus / part / "train").glob(f"{kept}*"):
            (shutil.copytree if path.is_dir() else shutil.copy)(path, corpus / part / "train" / path.name)
    assert train("all", corpus, tmp_path / "run") == 0
    results = read_json(tmp_path / "run" / "mt" / "results.json")
    assert 0 <= results["validation"][metric] <= 1 and results["eval"] is None
    assert (results["validation"]["event_f1"] is None) == (kept == "weak")


def test_debug_runs_in_a_folder_of_its_own(toy_corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli.main(["train", "gl", "--debug", "--preset", "toy", "--data_folder", str(toy_corpus)]) == 0
    assert read_json(tmp_path / "results/debug/gl/history.json")["epochs"][-1]["steps"] == 4


def test_plus_trains_at_the_papers_sizes(toy_corpus, tmp_path):
    short = [
        "--preset=plus",
        f"--data_folder={toy_corpus}",
        "--number_of_epochs=1",
        "--max_steps_per_epoch=1",
    ]
    assert cli.main(["train", "gl", *short, f"--output_folder={tmp_path / 'gl'}"]) == 0
    assert cli.main(["train", "mt", *short, f"--output_folder={tmp_path / 'mt'}", "--pretrained_ps"]) == 0
    assert read_json(tmp_path / "mt" / "results.json")["tuning"]["metric"] == "event_f1"
    assert checkpoint(tmp_path / "mt")["student.embedding_pooling.weight"].shape == (4, 426)


def test_without_strong_labels_self_training_changes_nothing(toy_corpus, tmp_path, capsys):
    for weight in (0, 2):
        overrides = ["--subsets={synthetic: null}", f"--self_training_weight={weight}"]
        assert train("mt", toy_corpus, tmp_path / str(weight), *overrides) == 0
    assert "self_training is off" in capsys.readouterr().err
    assert_same_run(tmp_path / "0", tmp_path / "2")


@pytest.mark.parametrize(("keep_last_ps", "kept"), [("false", 2), ("true", 4)])
def test_the_saved_model_is_the_best_epochs(toy_corpus, tmp_path, monkeypatch, keep_last_ps, kept):
    weights = []

    def figures(brain, clips):
        weights.append(brain.networks.ps.event_scorers.weight.clone())
        return {"ps": [0.2, 0.5, float("nan"), 0.4][len(weights) - 1]}

    monkeypatch.setattr(GuidedLearning, "validation_figures", figures)
    assert train("gl", toy_corpus, tmp_path, "--number_of_epochs=4", f"--keep_last_ps={keep_last_ps}") == 0
    saved = safetensors.torch.load_file(tmp_path / "model/weights.safetensors")[
        "network.event_scorers.weight"
    ]
    assert [epoch for epoch, weight in enumerate(weights, 1) if torch.equal(weight, saved)] == [kept]


def test_the_output_folder_can_be_a_reference(toy_corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = SHIPPED["gl"].read_text().replace("output_folder: null", "output_folder: !ref results/<seed>")
    Path("mine.yaml").write_text(text)
    short = ["--preset=toy", "--debug", "--seed=7", f"--data_folder={toy_corpus}"]
    assert cli.main(["train", "mine.yaml", *short]) == 0
    assert read_json(Path("results/7/results.json"))["seed"] == 7
