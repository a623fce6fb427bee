"""What users stored with 3e7822b still opens."""

import shutil
from pathlib import Path

import pytest

from glmt_lobes import cli
from glmt_lobes.recipe.command_line import plan
from glmt_lobes.runs.record import comparable
from tests.recipe.runs import checkpoint, read_json

STORED = Path(__file__).with_name("format1")
PLUS = ["--preset=toy,plus,tiny.yaml"]
STOPPED = [
    "--preset=toy,released,tiny.yaml",
    "--pretrained_ps=finished/gl",
    "--guide_weight=1",
    "--tag_encoder=!new:glmt_lobes.LogMel {sample_rate: 4000, n_fft: 256, hop_length: 800, n_mels: 5}",
    "--imitator=!new:glmt_lobes.DistillationLoss {input_size: 4, encoder_size: 5, weight: 0.5}",
]


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))


def train(stage, folder, *overrides):
    command = ["train", stage, "--data_folder=corpus", f"--output_folder={folder}", "--device=cpu"]
    return cli.main([*command, *overrides])


def losses(path):
    return [epoch["loss"] for epoch in read_json(Path(path))["epochs"]]


def test_they_compare_tune_and_detect(capsys):
    before = read_json(Path("finished/mt/results.json"))
    assert cli.main(["compare", "finished", "--output_folder", "report"]) == 0
    assert "GL-MT-ema (toy,plus,tiny)" in capsys.readouterr().out
    assert cli.main(["tune", "finished"]) == 0
    after = read_json(Path("finished/mt/results.json"))
    assert after["decoding"] == {**before["decoding"], "edges": {}}
    assert after["validation"]["segment_f1"] == before["validation"]["segment_f1"] > 0
    capsys.readouterr()
    assert cli.main(["detect", "finished/mt", "corpus/validation", "--sensitivity=0.8"]) == 0
    assert capsys.readouterr().out == Path("events.tsv").read_text()


@pytest.mark.parametrize(
    ("run", "history"),
    [
        ("finished/gl", "finished/gl/history.json"),
        ("finished/mt", "finished/mt/history.json"),
        ("stopped", "unbroken-history.json"),
    ],
)
def test_they_repeat_from_their_hyperparams(run, history):
    step_1 = [] if run.endswith("gl") else ["--pretrained_ps=finished/gl"]
    assert train(f"{run}/hyperparams.yaml", "again", *step_1) == 0
    assert losses("again/history.json") == pytest.approx(losses(history), rel=1e-3)


@pytest.mark.parametrize("command", [["mt", "stopped", *STOPPED], ["stopped/hyperparams.yaml", "stopped"]])
def test_a_stopped_run_trains_on_to_where_an_unbroken_one_came(command, capsys):
    before = checkpoint(Path("stopped"))["imitator.linear.weight"]
    assert train(*command) == 0
    assert "Continuing from the checkpoint after step 4" in capsys.readouterr().err
    assert losses("stopped/history.json") == pytest.approx(losses("unbroken-history.json"), rel=1e-3)
    assert 0 < (checkpoint(Path("stopped"))["distillation.linear.weight"] - before).abs().max() < 0.02


def test_finished_runs_are_left_alone_or_given_more_epochs(capsys):
    assert train("mt", "finished/mt", *PLUS, "--pretrained_ps") == 0
    assert "already finished" in capsys.readouterr().err
    assert train("mt", "finished/mt", *PLUS, "--pretrained_ps", "--number_of_epochs=3") == 0
    assert losses("finished/mt/history.json")[:2] == losses(STORED / "finished/mt/history.json")
    assert train("gl", "finished/gl", *PLUS, "--number_of_epochs=3") == 0
    assert train("mt", "finished/mt", *PLUS, "--pretrained_ps") == 0
    assert "its old run is in finished/mt/earlier/1" in capsys.readouterr().err


def test_a_new_seed_shares_a_row_with_a_stored_one(capsys):
    assert train("gl", "second/gl", *PLUS, "--seed=2") == 0
    assert train("mt", "second/mt", *PLUS, "--seed=2", "--pretrained_ps") == 0
    capsys.readouterr()
    assert cli.main(["compare", "finished/mt", "second/mt", "--format=csv"]) == 0
    assert '"GL-MT (toy,plus,tiny)",untuned,2,' in capsys.readouterr().out


@pytest.mark.parametrize("path", sorted((STORED / "settings").iterdir()), ids=lambda path: path.stem)
def test_the_shipped_presets_still_mean_what_they_did(path):
    for stage, stored in read_json(path).items():
        step_1 = ["--pretrained_ps"] if stage == "mt" else []
        (settings,) = plan([stage], ["--preset", path.stem.replace("-", ","), *step_1])
        then, now = (comparable(each, lambda option: option.compared) for each in (stored, settings.flat()))
        assert then == now
