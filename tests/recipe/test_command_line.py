import shlex

import pytest
from hyperpyyaml import load_hyperpyyaml

from glmt_lobes import cli
from glmt_lobes.cli.train import ALL
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.yaml_trees import HPARAMS
from glmt_lobes.recipe.command_line import plan


def built(stage, *arguments):
    return plan([stage], arguments)[0].build(2)


@pytest.mark.parametrize(
    "folder", ["/a/lr=0.1/b", "001", "1e3", "a: b", "<seed>/2", "null", "(x)", "données #1"]
)
def test_a_path_arrives_as_typed(folder):
    assert built("gl", "--preset=toy", "--data_folder", folder)["data_folder"] == folder
    assert built("mt", "--preset=toy", f"--pretrained_ps={folder}")["pretrained_ps"] == folder


@pytest.mark.parametrize(
    "arguments", [["--pretrained_ps"], ["--pretrained_ps", "--seed", "3"], ["--pretrained_ps=True"]]
)
def test_a_bare_pretrained_ps_is_true(arguments):
    assert built("mt", "--preset=toy", *arguments)["pretrained_ps"] is True


def test_overrides_come_after_presets_and_reach_the_modules():
    hparams = built(
        "gl", "--n_mels", "48", "--preset", "small,toy", "--lr", "1e-5", "--decoding", "{gate: soft}"
    )
    assert hparams["compute_features"].n_mels == hparams["normalizer"].mean.shape[1] == 48
    assert hparams["opt_class"].keywords["lr"] == 1e-5
    assert (hparams["decoding"]["gate"], hparams["decoding"]["window"]) == ("soft", "adaptive")


def test_no_is_not_taken_for_true_inside_a_module():
    with pytest.raises(GlmtError, match="time_shift must be true or false"):
        built("gl", "--augmenter", "{time_shift: no}")


@pytest.mark.parametrize("flag", ["--pretrained_ps", "--mt.pretrained_ps"])
def test_all_can_leave_step_one_out_of_step_two(flag):
    assert plan(ALL, [flag, "false"])[1]["pretrained_ps"] is False


@pytest.mark.parametrize(
    ("arguments", "weight"), [([], 0), (["--pretrained_ps"], 1), (["--guide_weight=2"], 2)]
)
def test_plus_uses_step_ones_tags_only_where_there_is_a_step_one(arguments, weight):
    assert plan(["mt"], ["--preset=small,plus", *arguments])[0]["guide_weight"] == weight


def test_a_guide_weight_in_your_own_preset_is_not_dropped(tmp_path):
    (preset := tmp_path / "mine.yaml").write_text("mt: {guide_weight: 1.0}")
    assert plan(["mt"], [f"--preset=small,plus,{preset}"])[0]["guide_weight"] == 1


def test_the_recorded_yaml_is_whole():
    text = plan(["mt"], ["--preset", "toy,released", "--rnn_size", "5"])[0].text()
    assert load_hyperpyyaml(text)["student"].frame_scorer.rnn.extra_repr().startswith("24, 5,")


def test_all_chains_the_stages_and_gives_each_its_own_overrides():
    arguments = ["--output_folder", "o", "--mt.lr", "0.5", "--lr", "0.25", "--batch_size", "4"]
    gl, mt, baseline = (settings for settings in plan(ALL, arguments))
    assert [tree["output_folder"] for tree in (gl, mt, baseline)] == ["o/gl", "o/mt", "o/baseline"]
    assert [gl["lr"], mt["lr"], baseline["lr"], gl["batch_size"], mt["pretrained_ps"]] == [
        0.25,
        0.5,
        0.25,
        4,
        "o/gl",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gl", "glmt download"),
        ("gl --data_folder nowhere", "glmt download"),
        ("gl --prec bf16", "no setting prec; did you mean precision?"),
        ("all --number_of_epoch 3", "did you mean number_of_epochs?"),
        ("gl --number_of_epochs 2.5", "number_of_epochs must be a whole number"),
        ("gl --lr 0,01", "lr must be a number"),
        ("gl --precision fp16", "precision must be one of"),
        ("gl --tensorboard maybe", "true or false"),
        ("gl --data_folder", "--data_folder needs a value"),
        ("gl --data_folder my data", "quote a value"),
        ("gl --preset smal", "no preset 'smal'"),
        ("gl --mt.lr 1", "does not train"),
        ("gl --decoding.gate soft", "{gate: ...}"),
        ("gl --decoding={gat:soft}", "decoding has no setting"),
        ("gl --n_mels 64", "needs 128 of them, not 64"),
        ("gl --n_mels 256", "do not fit together"),
        ("gl --n_classes 3", "no setting n_classes"),
        ("gl --lr [1", "not valid YAML"),
        ("gl --device abacus", "cannot use the device"),
        ("all --preset toy --mt.rnn elman", "rnn must be lstm or gru"),
        ("baseline --pretrained_ps", "baseline has no setting pretrained_ps"),
        ("gl --device 0", "cannot use the device"),
        ("gl --detectors '{X: {}}'", "the detector X needs a network"),
        ("mt --losses={frames}", "losses has no frames to take out; it has clip, frame,"),
        ("step1", "neither a YAML file"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert cli.main(["train", *shlex.split(arguments)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_a_yaml_file_saved_on_windows_is_read(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text((HPARAMS / "gl.yaml").read_text(), encoding="utf-8-sig", newline="\r\n")
    assert plan([str(path)], [])[0].flat() == plan(["gl"], [])[0].flat()
