"""What one step of each stage does to the weights."""

from copy import deepcopy
from dataclasses import replace

import pytest
import speechbrain
import torch

from glmt_lobes.core.corpus import Corpus
from glmt_lobes.data.batches import Batch
from glmt_lobes.recipe.command_line import plan

MUON = "!name:glmt_lobes.Muon {lr: 0.005}"


def make_stage(name, *overrides):
    hparams = plan([name], ["--preset", "toy", *overrides])[0].build(3)
    options = {"device": "cpu", "precision": "fp32"}
    stage = hparams["brain"](hparams["modules"], hparams["opt_class"], hparams, options)
    stage.on_fit_start()
    return stage


@pytest.fixture
def batch():
    """Unlabelled, strong, unlabelled, weak: no loss may go by a clip's place."""
    torch.manual_seed(0)
    strong, tagged = torch.tensor([False, True, False, False]), torch.tensor([False, True, False, True])
    tags = torch.tensor([1.0, 0, 1]) * tagged[:, None]
    frames = torch.ones(4, 20, 3) * strong[:, None, None]
    return Batch(torch.randn(4, 20, 32), None, strong, tags, tagged, frames, strong)


def outputs_of(stage, batch):
    batch = replace(stage.augment(batch), epochs_done=stage.epochs_done)
    return stage.compute_forward(batch, speechbrain.Stage.TRAIN), batch


def terms_of(stage, batch):
    arguments = outputs_of(stage, batch)
    return [term for loss in stage.losses.values() if (term := loss(*arguments))]


def lobes_reached(stage, batch):
    """For each term of the loss, the lobes that it sends a gradient to."""
    reached = []
    for term in terms_of(stage, batch):
        stage.networks.zero_grad()
        term.total.backward(retain_graph=True)
        moved = [name for name, p in stage.networks.named_parameters() if p.grad is not None and p.grad.any()]
        reached.append({".".join(name.split(".")[:2]) for name in moved})
    return reached


def named(network, *lobes):
    return {f"{network}.{lobe}" for lobe in lobes}


EMBEDDING = ("front_end", "embedding_pooling", "event_scorers")
FRAME, INSTANCE = ("front_end", "frame_scorer"), ("front_end", "frame_scorer", "instance_pooling")


def test_guidance_reaches_ps_and_never_pt(batch):
    pt, ps = named("pt", *EMBEDDING), named("ps", *EMBEDDING)
    assert lobes_reached(make_stage("gl"), batch) == [pt, ps, ps]


@pytest.mark.parametrize(("epochs_done", "reached"), [(4, set()), (5, named("pt", *EMBEDDING))])
def test_ps_teaches_pt_only_after_epoch_five(batch, epochs_done, reached):
    stage = make_stage("gl", "--ps_teaches_pt")
    stage.optimizer_step = epochs_done
    assert lobes_reached(stage, batch)[3] == reached


def test_each_mean_teacher_loss_reaches_only_its_lobes(batch):
    expected = [named("student", *lobes) for lobes in (INSTANCE, FRAME, FRAME, INSTANCE, EMBEDDING)]
    assert lobes_reached(make_stage("mt"), batch) == expected


def test_clips_counted_by_each_loss(batch):
    def counts(stage, batch):
        return [float(term.count) / 3 for term in terms_of(stage, batch)]

    assert counts(make_stage("mt"), batch) == [2, 20, 80, 4, 2]
    assert counts(make_stage("baseline"), batch) == [1, 10, 40, 4]
    assert counts(make_stage("mt", "--guide_weight=1"), replace(batch, guide=torch.rand(4, 3)))[5:] == [2, 2]


def test_self_training_counts_the_frames_of_all_but_strong_clips(batch):
    stage = make_stage("mt", "--self_training_weight", "1")
    assert terms_of(stage, batch)[4].count == 3 * 20 * 3
    assert lobes_reached(stage, batch)[4] == named("student", *FRAME)


def test_the_teacher_hears_mixed_clips_apart_and_its_targets_are_joined(batch):
    stage, heard = make_stage("mt", "--overlay_share", "1"), []
    stage.networks.teacher.register_forward_hook(lambda *call: heard.append(call[2]))
    (_, targets, _), mixed = outputs_of(stage, batch)
    apart = heard[0].frames
    torch.testing.assert_close(targets.frames, torch.maximum(apart, apart[[2, 1, 0, 3]]))
    assert (mixed.features != batch.features).flatten(1).any(dim=1).tolist() == [True, False, True, False]


@pytest.mark.parametrize(("name", "network", "clips"), [("gl", "ps", 4), ("mt", "student", 2)])
def test_distillation_trains_the_front_end_on_clips_that_are_not_mixed(batch, name, network, clips):
    overlay = ["--overlay_share=1"] * (name == "mt")
    stage = make_stage(name, "--preset=pretrained", "--encoder_size=16", *overlay)
    batch = replace(batch, embeddings=torch.randn(4, 5, 16))
    assert terms_of(stage, batch)[-1].count == clips * 5
    assert lobes_reached(stage, batch)[-1] == {f"{network}.front_end", "distillation.linear"}
    before = stage.networks.distillation.linear.weight.clone()
    stage.fit_batch(batch)
    assert not torch.equal(stage.networks.distillation.linear.weight, before)


def test_released_freezes_the_front_end_but_not_its_statistics(batch):
    stage = make_stage("mt", "--preset", "released")
    assert set().union(*lobes_reached(stage, batch)) == named("student", *INSTANCE[1:])
    student, teacher = stage.networks.student.front_end, stage.networks.teacher.front_end
    before = deepcopy(student.state_dict())
    stage.fit_batch(replace(batch, features=batch.features * 2))
    for name, value in student.state_dict().items():
        assert torch.equal(value, before[name]) == name.endswith(("weight", "bias")), name
    torch.testing.assert_close(teacher.state_dict(), student.state_dict(), rtol=0, atol=0)


def test_the_teacher_starts_as_the_student_and_then_is_their_mean(batch):
    stage = make_stage("mt", "--ramp_up_epochs", "0")
    start = deepcopy(list(stage.networks.student.parameters()))
    stage.fit_batch(batch)
    means = [(old + new) / 2 for old, new in zip(start, stage.networks.student.parameters(), strict=True)]
    torch.testing.assert_close(list(stage.networks.teacher.parameters()), means)


@pytest.mark.parametrize("overrides", [[], ["--opt_class", "{fused: false}"], ["--opt_class", MUON]])
@pytest.mark.parametrize("name", ["gl", "mt", "baseline"])
def test_a_nan_batch_leaves_no_trace(batch, name, overrides):
    stage = make_stage(name, *overrides)
    stage.fit_batch(batch)

    def state():
        weights = {key: value for key, value in stage.networks.state_dict().items() if "tracked" not in key}
        # The teacher goes on moving toward the student.
        kept = {key: value for key, value in weights.items() if "teacher" not in key or "running" in key}
        return deepcopy([kept, stage.optimizer.state_dict()["state"], stage.progress.loss_sum])

    before = state()
    assert stage.fit_batch(replace(batch, features=batch.features * torch.nan)).isnan()
    torch.testing.assert_close(state(), before, rtol=0, atol=0)
    assert stage.fit_batch(batch).isfinite()
    assert all(value.isfinite().all() for value in stage.networks.state_dict().values())


def test_pt_tags_synthetic_clips_by_the_real_statistics_as_every_detector_does(batch):
    stage = make_stage("gl")
    stage.networks.normalizer.mean[1] = 50
    assert (stage.tag([batch]) == stage.tag([replace(batch, synthetic=~batch.synthetic)])).all()


@pytest.mark.parametrize(
    ("name", "undone"),
    [
        *((name, "--lr=0.001") for name in ("gl", "mt")),
        *((name, "--lr_schedule={anneal_epochs: .inf}") for name in ("gl", "mt")),
        *((name, "--opt_class=!name:torch.optim.Adam {lr: 0.005}") for name in ("gl", "mt")),
        *((name, "--augmenter={band_gain_db: 0}") for name in ("gl", "mt")),
        *((name, "--augmenter={band_shift: 0}") for name in ("gl", "mt")),
        *((name, "--attention_temperature=null") for name in ("gl", "mt")),
        ("gl", "--pt_noise=0.15"),
        ("mt", "--augmenter={time_shift: false}"),
        ("mt", "--overlay_share=0"),
        ("mt", "--consistency_schedule={ramp_up_epochs: 1}"),
        ("mt", "--teacher_snr_db=30"),
        ("mt", "--frame_weight=1"),
        ("mt", "--self_training_weight=0"),
        ("mt", "--guide_weight=0"),
        ("mt", "--rnn_dropout=0.5"),
        ("mt", "--attention_softmax=classes"),
    ],
)
def test_each_setting_of_plus_changes_the_weights(batch, name, undone):
    batch = replace(batch, guide=torch.rand(4, 3))
    assert not torch.equal(weights_after(name, batch, undone), weights_after(name, batch))


@pytest.mark.parametrize("name", ["gl", "mt"])
def test_a_setting_with_no_part_in_a_step_changes_no_weight(batch, name):
    assert torch.equal(weights_after(name, batch, "--num_workers=2"), weights_after(name, batch))


def weights_after(name, batch, *overrides):
    step_1 = ["--pretrained_ps"] if name == "mt" else []
    stage = make_stage(name, "--preset=plus", *step_1, *overrides)
    for _ in range(3):
        stage.fit_batch(batch)
    return torch.cat([weight.flatten() for weight in stage.networks.parameters()])


def test_plus_fills_three_quarters_of_step_ones_batches_with_labels():
    corpus = Corpus((), ("strong",) * 5, (), ("unlabelled",) * 95, {}, {}, {})
    batch_plan = make_stage("gl", "--preset=plus").hparams.batch_plan
    assert [stream.per_batch for stream in batch_plan(corpus).streams] == [12, 4]


@pytest.mark.parametrize("limit", [-1, 0.001])
def test_max_grad_norm_clips_each_network_alone_and_minus_one_turns_it_off(batch, limit):
    def steps(max_grad_norm):
        sgd = "!name:torch.optim.SGD {lr: 1.0}"
        stage = make_stage("gl", "--opt_class", sgd, "--max_grad_norm", str(max_grad_norm))
        weights = [
            lambda name=name: torch.cat([p.flatten() for p in stage.networks[name].parameters()])
            for name in ("pt", "ps")
        ]
        before = [read() for read in weights]
        stage.fit_batch(batch)
        return [read() - old for read, old in zip(weights, before, strict=True)]

    for free, limited in zip(steps("null"), steps(limit), strict=True):
        torch.testing.assert_close(
            limited, free if limit < 0 else free * limit / free.norm(), atol=1e-6, rtol=1e-3
        )


def test_the_teacher_ends_an_epoch_with_the_statistics_of_clean_input(batch):
    stage = make_stage("mt", "--teacher_snr_db=0")
    batches = [replace(batch, features=20 * batch.features + shift) for shift in (0, 5, -20)]
    stage.train_set, stage.valid_set = torch.utils.data.DataLoader(batches, batch_size=None), []
    for each in batches:
        stage.fit_batch(each)
    student, norm = deepcopy(stage.networks.student.state_dict()), stage.networks.teacher.front_end.input_norm
    clean = torch.stack([stage.networks.normalizer(each.features, each.synthetic) for each in batches])
    stage.on_stage_end(speechbrain.Stage.TRAIN, 0.0, 1)
    assert norm.running_mean.item() == pytest.approx(clean.mean().item(), rel=1e-4)
    assert norm.running_var.item() == pytest.approx(clean.flatten(1).var(dim=1).mean().item(), rel=1e-3)
    assert norm.momentum == 0.1
    torch.testing.assert_close(stage.networks.student.state_dict(), student, rtol=0, atol=0)
