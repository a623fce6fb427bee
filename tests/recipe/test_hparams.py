"""The shipped YAML files against the published method."""

import math

import pytest
import torch
from hyperpyyaml import load_hyperpyyaml
from torch import nn

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.recipe import chain
from glmt_lobes.recipe.dry_run import check_settings
from glmt_lobes.recipe.settings import HPARAMS, STAGES


@pytest.fixture(scope="module")
def built():
    return {stage: load_hyperpyyaml((HPARAMS / f"{stage}.yaml").read_text()) for stage in STAGES}


def layers(module, kind):
    return [layer for layer in module.modules() if isinstance(layer, kind)]


def test_the_common_block_is_the_same_in_every_file():
    assert len({(HPARAMS / f"{stage}.yaml").read_text().split("# ----")[1] for stage in STAGES}) == 1


def test_features(built):
    settings = "sample_rate=16000, n_fft=2048, hop_length=255, n_mels=128, f_min=0.0, f_max=8000.0"
    assert built["gl"]["compute_features"].extra_repr() == settings
    assert [built[stage]["normalizer"].separate for stage in STAGES] == [True, True, False]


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
    stages = chain.plan("all", ["--preset", ",".join(base + presets)])
    systems = [check_settings(settings)["system"] for settings in stages]
    baseline = base + presets * (presets == ["released"])
    assert systems == [",".join(base + presets)] * 2 + [",".join(baseline) or "paper"]


@pytest.mark.parametrize("preset", ["small", "toy"])
def test_the_baseline_gets_as_many_steps_as_both_stages(preset):
    trees = [settings.tree for settings in chain.plan("all", ["--preset", preset])]
    assert all(tree["min_steps_per_epoch"] == tree["max_steps_per_epoch"] for tree in trees)
    gl, mt, baseline = (tree["number_of_epochs"] * tree["max_steps_per_epoch"] for tree in trees)
    assert gl + mt == baseline


def test_a_setting_that_refers_to_itself_scales_its_earlier_value():
    scaled = ["--preset=small", "--rnn_size=!ref <rnn_size> * 3 // 2"]
    assert check_settings(chain.plan("mt", scaled)[0])["student"].frame_scorer.rnn.hidden_size == 96
    with pytest.raises(GlmtError, match="cannot work out rnn_size"):
        chain.plan("mt", ["--rnn_size=!ref <rnn_size> // 0"])


@pytest.mark.parametrize("base", [[], ["small"]], ids=str)
def test_plus_takes_no_more_epochs_than_what_it_follows(base):
    def epochs(presets):
        stages = chain.plan("all", ["--preset", ",".join(presets)] if presets else [])
        return sum(settings.tree["number_of_epochs"] for settings in stages[:2])

    assert epochs([*base, "plus"]) <= epochs(base)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--preset=plus,small"], "small goes before"),
        (["--preset=toy,plus", "--opt_class={betas: [0.9, 0.99]}"], "cannot build opt_class"),
        (["--preset=toy,pretrained", "--imitator={input_size: 7}"], "do not fit together"),
        (["--preset=toy,pretrained", "--tag_encoder=null"], "an imitator needs a tag_encoder"),
    ],
)
def test_mistakes_around_the_presets_show_before_any_data_is_read(arguments, message):
    with pytest.raises(GlmtError, match=message):
        check_settings(chain.plan("mt", arguments)[0])


def test_imitation_can_be_turned_off():
    assert (
        check_settings(chain.plan("mt", ["--preset=toy,pretrained", "--imitator=null"])[0])["imitator"]
        is None
    )
