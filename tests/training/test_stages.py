"""What one step of each stage does to the weights."""

from copy import deepcopy
from dataclasses import replace

import pytest
import speechbrain
import torch

from glmt_lobes.data.batches import Batch
from glmt_lobes.data.sampler import Stream, StreamBatchSampler
from glmt_lobes.recipe import chain
from glmt_lobes.training.checkpoints import Progress
from glmt_lobes.training.guided_learning import GuidedLearning
from glmt_lobes.training.mean_teacher import MeanTeacher
from glmt_lobes.training.stage import Runtime

MUON = "!name:glmt_lobes.Muon {lr: 0.005}"


@pytest.fixture
def make_stage(tmp_path):
    def make(name, *overrides):
        hparams = chain.plan(name, ["--preset", "toy", *overrides])[0].build(3)
        sampler = StreamBatchSampler([Stream(range(4), 4)], steps=1, seed=0)
        runtime = Runtime("cpu", "fp32", tmp_path, sampler, lambda _: {})
        stage = (GuidedLearning if name == "gl" else MeanTeacher)(hparams, runtime)
        stage.on_fit_start()
        return stage

    return make


@pytest.fixture
def batch():
    """Unlabelled, strong, unlabelled, weak: no loss may go by a clip's place."""
    torch.manual_seed(0)
    strong, tagged = torch.tensor([False, True, False, False]), torch.tensor([False, True, False, True])
    tags = torch.tensor([1.0, 0, 1]) * tagged[:, None]
    frames = torch.ones(4, 20, 3) * strong[:, None, None]
    return Batch(torch.randn(4, 20, 32), None, strong, tags, tagged, frames, strong)


def terms_of(stage, batch):
    return stage.compute_objectives(
        *stage.compute_forward(batch, speechbrain.Stage.TRAIN), speechbrain.Stage.TRAIN
    )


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


def test_guidance_reaches_ps_and_never_pt(make_stage, batch):
    pt, ps = named("pt", *EMBEDDING), named("ps", *EMBEDDING)
    assert lobes_reached(make_stage("gl"), batch) == [pt, ps, ps]


@pytest.mark.parametrize(("epochs_done", "reached"), [(4, set()), (5, named("pt", *EMBEDDING))])
def test_ps_teaches_pt_only_after_epoch_five(make_stage, batch, epochs_done, reached):
    stage = make_stage("gl", "--ps_teaches_pt")
    stage.optimizer_step = epochs_done
    assert lobes_reached(stage, batch)[3] == reached


def test_each_mean_teacher_loss_reaches_only_its_lobes(make_stage, batch):
    expected = [named("student", *lobes) for lobes in (INSTANCE, FRAME, FRAME, INSTANCE, EMBEDDING)]
    assert lobes_reached(make_stage("mt"), batch) == expected


def test_clips_counted_by_each_loss(make_stage, batch):
    def counts(stage, batch):
        return [term.elements.item() / 3 for term in terms_of(stage, batch)]

    assert counts(make_stage("mt"), batch) == [2, 20, 80, 4, 2]
    assert counts(make_stage("baseline"), batch) == [1, 10, 40, 4]
    assert counts(make_stage("mt"), replace(batch, guide=torch.rand(4, 3)))[5:] == [2, 2]


def test_self_training_counts_the_frames_of_all_but_strong_clips(make_stage, batch):
    stage = make_stage("mt", "--self_training_weight", "1")
    assert terms_of(stage, batch)[4].elements == 3 * 20 * 3
    assert lobes_reached(stage, batch)[4] == named("student", *FRAME)


def test_pseudo_labels_peak_at_the_known_tags_or_else_between_teacher_and_pt(make_stage, batch):
    stage, heard = make_stage("mt"), []
    stage.networks.teacher.register_forward_hook(lambda *call: heard.append(call[2]))
    batch = replace(batch, guide=torch.rand(4, 3))
    (_, targets, _), _ = stage.compute_forward(batch, speechbrain.Stage.TRAIN)
    peaks = targets.labels.amax(dim=1)
    assert peaks[3].tolist() == [1, 0, 1]
    torch.testing.assert_close(peaks[[0, 2]], (heard[0].clip + batch.guide)[[0, 2]] / 2)


def test_the_teacher_hears_overlaid_clips_apart_and_its_targets_are_joined(make_stage, batch):
    stage, heard = make_stage("mt", "--overlay_share", "1"), []
    stage.networks.teacher.register_forward_hook(lambda *call: heard.append(call[2]))
    (_, targets, _), mixed = stage.compute_forward(batch, speechbrain.Stage.TRAIN)
    apart = heard[0].frames
    torch.testing.assert_close(targets.frames, torch.maximum(apart, apart[[2, 1, 0, 3]]))
    assert (mixed.features != batch.features).flatten(1).any(dim=1).tolist() == [True, False, True, False]


@pytest.mark.parametrize(("name", "network", "clips"), [("gl", "ps", 4), ("mt", "student", 2)])
def test_imitation_trains_the_front_end_on_clips_that_are_not_overlaid(
    make_stage, batch, name, network, clips
):
    overlay = ["--overlay_share=1"] * (name == "mt")
    stage = make_stage(name, "--preset=pretrained", "--encoder_size=16", *overlay)
    batch = replace(batch, embeddings=torch.randn(4, 5, 16))
    assert terms_of(stage, batch)[-1].elements == clips * 5
    assert lobes_reached(stage, batch)[-1] == {f"{network}.front_end", "imitator.linear"}
    before = stage.networks.imitator.linear.weight.clone()
    stage.fit_batch(batch)
    assert not torch.equal(stage.networks.imitator.linear.weight, before)


def test_released_freezes_the_front_end_but_not_its_statistics(make_stage, batch):
    stage = make_stage("mt", "--preset", "released")
    assert set().union(*lobes_reached(stage, batch)) == named("student", *INSTANCE[1:])
    student, teacher = stage.networks.student.front_end, stage.networks.teacher.front_end
    before = deepcopy(student.state_dict())
    stage.fit_batch(replace(batch, features=batch.features * 2))
    for name, value in student.state_dict().items():
        assert torch.equal(value, before[name]) == name.endswith(("weight", "bias")), name
    torch.testing.assert_close(teacher.state_dict(), student.state_dict(), rtol=0, atol=0)


def test_the_teacher_starts_as_the_student_and_then_is_their_mean(make_stage, batch):
    stage = make_stage("mt", "--ramp_up_epochs", "0")
    start = deepcopy(list(stage.networks.student.parameters()))
    stage.fit_batch(batch)
    means = [(old + new) / 2 for old, new in zip(start, stage.networks.student.parameters(), strict=True)]
    torch.testing.assert_close(list(stage.networks.teacher.parameters()), means)


@pytest.mark.parametrize("overrides", [[], ["--opt_class", "{fused: false}"], ["--opt_class", MUON]])
@pytest.mark.parametrize("name", ["gl", "mt", "baseline"])
def test_a_nan_batch_leaves_no_trace(make_stage, batch, name, overrides):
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


def test_a_nan_metric_does_not_replace_the_best_weights():
    progress, network = Progress(), torch.nn.Linear(1, 1)
    for epoch, score in enumerate([0.2, 0.5, float("nan"), 0.4], start=1):
        network.bias.data.fill_(epoch)
        progress.offer("network", network, score, epoch)
    assert progress.best["network"]["weights"]["bias"].item() == 2


@pytest.mark.parametrize("limit", [-1, 0.001])
def test_max_grad_norm_clips_each_network_alone_and_minus_one_turns_it_off(make_stage, batch, limit):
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
