"""The shipped YAML files against the published method."""

import math

import pytest
import torch
from hyperpyyaml import load_hyperpyyaml
from torch import nn

from glmt_lobes.cli.train import ALL
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.yaml_trees import HPARAMS
from glmt_lobes.recipe.command_line import plan
from glmt_lobes.recipe.dry_run import check_settings


@pytest.fixture(scope="module")
def built():
    return {stage: load_hyperpyyaml((HPARAMS / f"{stage}.yaml").read_text()) for stage in ALL}


def layers(module, kind):
    return [layer for layer in module.modules() if isinstance(layer, kind)]


def test_the_common_block_is_the_same_in_every_file():
    assert len({(HPARAMS / f"{stage}.yaml").read_text().split("# ----")[1] for stage in ALL}) == 1


def test_features(built):
    settings = "sample_rate=16000, n_fft=2048, hop_length=255, n_mels=128, f_min=0.0, f_max=8000.0"
    assert built["gl"]["compute_features"].extra_repr() == settings
    assert [built[stage]["normalizer"].separate for stage in ALL] == [True, True, False]


@pytest.mark.parametrize("stage", ["gl", "mt"])
def test_ps_front_end(built, stage):
    front_end = built[stage]["ps_front_end"]
    shapes = [tuple(conv.weight.shape) for conv in layers(front_end, nn.Conv2d)]
    assert shapes == [(160, 1, 5, 5), (160, 160, 5, 5), (160, 160, 3, 3)]
    assert [block.pool for block in front_end.blocks] == [8, 4, 4]
    assert {(norm.eps, norm.momentum) for norm in layers(front_end, nn.BatchNorm2d)} == {(1e-3, 0.1)}


def test_guided_learning(built):
    gl = built["gl"]
    pt = gl["pt"].front_end
    assert [conv.out_channels for conv in layers(pt, nn.Conv2d)] == [16, 16, 32, 32, 64, 64, 128, 128, 256]
    assert [block.pool for block in pt.blocks] == [(5, 4), (5, 4), (2, 4), (2, 2)]
    assert {layer.p for layer in layers(pt, nn.Dropout)} == {0.3}
    assert not gl["ps"].embedding_pooling.weight.any()
    assert (gl["batch_size"], gl["epoch_counter"].limit, gl["pt_noise"]) == (32, 100, 0.15)
    assert (gl["opt_class"].func, gl["opt_class"].keywords["lr"]) == (torch.optim.Adam, 0.0018)
    assert gl["lr_schedule"](20) == pytest.approx(0.64) and not gl["ps_teaches_pt"]


@pytest.mark.parametrize(
    ("stage", "epochs", "ramp", "rnn", "dropouts"),
    [("mt", 100, 25, nn.LSTM, (0.5, 0)), ("baseline", 200, 50, nn.GRU, (0, 0.5))],
)
def test_mean_teacher(built, stage, epochs, ramp, rnn, dropouts):
    hparams = built[stage]
    assert hparams["batch_mix"] == {"weak": 6, "strong": 6, "unlabelled": 12}
    assert (hparams["epoch_counter"].limit, hparams["opt_class"].keywords["lr"]) == (epochs, 0.001)
    for schedule in (hparams["lr_schedule"], hparams["consistency_schedule"]):
        assert (schedule(ramp / 2), schedule(epochs)) == pytest.approx((math.exp(-1.25), 1))
    assert [hparams[key] for key in ("consistency_weight", "teacher_decay", "teacher_snr_db")] == [
        2,
        0.999,
        30,
    ]
    assert hparams["clip_loss_on_strong"] == (stage == "mt")
    scorer = hparams["student"].frame_scorer
    assert (type(scorer.rnn), scorer.rnn.hidden_size, scorer.rnn.num_layers) == (rnn, 128, 2)
    assert (scorer.rnn.dropout, scorer.dropout.p) == dropouts
    assert not hparams["student"].instance_pooling.over_time


def test_the_baseline_is_the_official_one(built):
    student = built["baseline"]["student"]
    assert sum(parameter.numel() for parameter in student.parameters()) == 1_112_420
    assert student(torch.zeros(1, 628, 128)).frames.shape == (1, 157, 10)
    assert {norm.momentum for norm in layers(student, nn.BatchNorm2d)} == {0.99}
    recurrent = student.frame_scorer.rnn.weight_hh_l0
    torch.testing.assert_close(recurrent.T @ recurrent, torch.eye(128), atol=1e-5, rtol=0)
    assert student.frame_scorer.linear.weight.std().item() == pytest.approx(0.01, rel=0.1)
    decoding = built["baseline"]["decoding"]
    assert (decoding["gate"], decoding["median_passes"]) == ("none", 1)
    assert decoding["window"] == pytest.approx(7 * 4 * 255 / 16000)


@pytest.mark.parametrize("base", [[], ["small"]])
@pytest.mark.parametrize("presets", [["released"], ["plus"], ["plus", "pretrained"], ["pretrained"]], ids=str)
def test_every_preset_builds_at_both_sizes_and_names_only_the_stages_it_changes(base, presets):
    stages = plan(ALL, ["--preset", ",".join(base + presets)])
    systems = [check_settings(settings)["system"] for settings in stages]
    baseline = base + presets * (presets == ["released"])
    assert systems == [",".join(base + presets)] * 2 + [",".join(baseline) or "paper"]


@pytest.mark.parametrize("preset", ["small", "toy"])
def test_the_baseline_gets_as_many_steps_as_both_stages(preset):
    trees = plan(ALL, ["--preset", preset])
    assert all(tree["min_steps_per_epoch"] == tree["max_steps_per_epoch"] for tree in trees)
    gl, mt, baseline = (tree["number_of_epochs"] * tree["max_steps_per_epoch"] for tree in trees)
    assert gl + mt == baseline


def test_a_setting_that_refers_to_itself_scales_its_earlier_value():
    scaled = ["--preset=small", "--rnn_size=!ref <rnn_size> * 3 // 2"]
    assert check_settings(plan(["mt"], scaled)[0])["student"].frame_scorer.rnn.hidden_size == 96
    with pytest.raises(GlmtError, match="cannot work out rnn_size"):
        plan(["mt"], ["--rnn_size=!ref <rnn_size> // 0"])


@pytest.mark.parametrize("base", [[], ["small"]], ids=str)
def test_plus_takes_no_more_epochs_than_what_it_follows(base):
    def epochs(presets):
        stages = plan(ALL, ["--preset", ",".join(presets)] if presets else [])
        return sum(settings["number_of_epochs"] for settings in stages[:2])

    assert epochs([*base, "plus"]) <= epochs(base)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--preset=plus,small"], "small goes before"),
        (["--preset=toy,plus", "--opt_class={betas: [0.9, 0.99]}"], "opt_class needs"),
        (["--preset=toy,pretrained", "--imitator={input_size: 7}"], "losses.distillation needs"),
        (["--preset=toy,pretrained", "--tag_encoder=null"], "distillation needs a tag_encoder"),
    ],
)
def test_mistakes_around_the_presets_show_before_training(arguments, message):
    with pytest.raises(GlmtError, match=message):
        check_settings(plan(["mt"], arguments)[0], n_classes=2)


def test_distillation_can_be_turned_off():
    assert check_settings(plan(["mt"], ["--preset=toy,pretrained", "--imitator=null"])[0])["imitator"] is None


def test_a_preset_of_ones_own_can_have_sizes_for_another_and_must_follow_it(tmp_path):
    (mine := tmp_path / "mine.yaml").write_text("mt: {rnn_size: 200}\nafter: {small: {mt: {rnn_size: 50}}}")
    assert [plan(["mt"], [f"--preset={names}"])[0]["rnn_size"] for names in (mine, f"small,{mine}")] == [
        200,
        50,
    ]
    with pytest.raises(GlmtError, match="small goes before mine"):
        plan(["mt"], [f"--preset={mine},small"])


def test_a_file_takes_what_it_lacks_from_the_stage_that_it_is_based_on(tmp_path):
    (mine := tmp_path / "mine.yaml").write_text("rnn_size: 5\nstage: mine\nbased_on: mt")
    ours, shipped = (plan([name], ["--rnn_size=5"])[0].build(2)["student"] for name in (str(mine), "mt"))
    torch.testing.assert_close(ours.state_dict(), shipped.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("line", ["grad_accumulation_factor: 4", "jit: true", "optimizer_step_limit: 9"])
def test_a_run_option_that_is_not_honoured_is_refused(tmp_path, line):
    (mine := tmp_path / "mine.yaml").write_text(f"stage: gl\n{line}")
    with pytest.raises(GlmtError, match=f"run option {line.split(':')[0]}"):
        check_settings(plan([str(mine)], ["--preset=toy"])[0])
