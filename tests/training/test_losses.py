"""Each stage's losses, as its YAML file builds them, against values worked by hand."""

import math
from dataclasses import replace
from math import log

import pytest
import torch
from torch import nn, tensor

from glmt_lobes import FrameLoss, Outputs, Schedule, SelfTrainingLoss, cross_entropy
from glmt_lobes.data.batches import Batch
from glmt_lobes.lobes.network import HeadScores
from glmt_lobes.recipe.command_line import plan
from glmt_lobes.training.augment.noise import add_log_noise, add_mel_noise
from glmt_lobes.training.losses.terms import active
from glmt_lobes.training.stages.mean_teacher import average_into

LENGTHS = tensor([1, 1, 0.5])


def column(*values):
    return tensor(values)[..., None]


def scores(frames, embedding_clip, instance_clip):
    return HeadScores(
        torch.zeros(3, 2, 1), LENGTHS, column(*frames), column(*embedding_clip), column(*instance_clip)
    )


#: One class and two frames. The clips are strong, weak and unlabelled; the last has one frame of padding.
BATCH = Batch(
    torch.zeros(3, 2, 1),
    LENGTHS,
    synthetic=tensor([True, False, False]),
    tags=column(1.0, 0.0, 0.0),
    has_tags=tensor([True, True, False]),
    frames=column([1.0, 0.0], [0.0, 0.0], [0.0, 0.0]),
    has_frames=tensor([True, False, False]),
    guide=column(0.0, 0.0, 0.9),
)
STUDENT = scores([[0.8, 0.3], [0.2, 0.1], [0.6, 0.99]], [0.9, 0.4, 0.2], [0.7, 0.2, 0.4])
TEACHER = scores([[0.5, 0.5], [0.1, 0.3], [0.2, 0.9]], [0.6, 0.1, 0.8], [0.8, 0.3, 0.6])


def means(stage, *overrides, epochs_done):
    losses = active(plan([stage], overrides)[0].build(1)["losses"])
    batch = replace(BATCH, epochs_done=epochs_done)
    terms = {name: loss(Outputs(STUDENT, TEACHER), batch) for name, loss in losses.items()}
    return pytest.approx({name: float(term.total / term.count) for name, term in terms.items()}, rel=1e-4)


def test_guided_learning():
    # The clip scores are the means of both heads: 0.8, 0.3, 0.3 for PS, and 0.7, 0.2, 0.7 for PT.
    paper = {"pt_clip": -log(0.7 * 0.8) / 3, "ps_clip": -log(0.8 * 0.7) / 3, "pt_teaches_ps": -log(0.3) / 3}
    assert means("gl", epochs_done=6.5) == paper
    returned = -log(1 - 0.7) / 3 * (1 - 0.996**2)
    assert means("gl", "--ps_teaches_pt", epochs_done=6.5) == {**paper, "ps_teaches_pt": returned}


def mean_teacher_terms(ramp):
    return {
        "clip": -log(0.7 * 0.8) / 2,
        "frame": -log(0.8 * 0.7) / 2,
        "frame_consistency": 2 * ramp * (0.09 + 0.04 + 0.01 + 0.04 + 0.16) / 5,
        "clip_consistency": 2 * ramp * (0.01 + 0.01 + 0.04) / 3,
    }


def test_mean_teacher():
    expected = {**mean_teacher_terms(math.exp(-1.25)), "embedding_clip": -log(0.9 * 0.6) / 2}
    assert means("mt", epochs_done=12.5) == expected


def test_the_baseline_has_no_clip_loss_on_strong_clips():
    assert means("baseline", epochs_done=25) == {**mean_teacher_terms(math.exp(-1.25)), "clip": -log(0.8)}


def test_plus():
    # The weak clip's tag is 0. The unlabelled one's frame gets the mean of the teacher's 0.7 and PT's 0.9.
    pseudo_labels = -(log(0.8 * 0.9) + 0.8 * log(0.6) + 0.2 * log(0.4)) / 3
    assert means("mt", "--preset=small,plus", "--pretrained_ps", epochs_done=3) == {
        **mean_teacher_terms(math.exp(-1.25)),
        "frame": 4 * -log(0.8 * 0.7) / 2,
        "self_training": 2 * math.exp(-1.25) * pseudo_labels,
        "embedding_clip": -log(0.9 * 0.6) / 2,
        "guide": -(0.9 * log(0.4) + 0.1 * log(0.6)),
        "embedding_guide": -(0.9 * log(0.2) + 0.1 * log(0.8)),
    }


def test_pseudo_labels_go_by_each_clips_own_peak_and_are_joined_after_mixup():
    # Each teacher's clip peaks in another frame, one of them faintly. The sum has both.
    flags, teacher = (
        tensor([True, True]),
        HeadScores(None, None, column([0.1, 0.04, 0.0], [0.0, 0.1, 0.9]), column(1.0, 1.0)),
    )
    unmixed = Batch(None, None, ~flags, column(1.0, 1.0), flags, None, ~flags)
    student = HeadScores(None, None, column([0.5, 0.2, 0.8], [0.1, 0.3, 0.6]))
    batch = replace(unmixed, partners=tensor([1, 1]), unmixed=unmixed)
    term = SelfTrainingLoss()(Outputs(student, None, teacher), batch)
    assert term.total.item() == pytest.approx(-log(0.5 * 0.8 * 0.8 * 0.9 * 0.7 * 0.6), rel=1e-5)


def test_pooled_targets_are_shares_and_keep_a_last_partial_frame():
    student = HeadScores(None, None, column([0.9, 0.2, 0.7]), time_pooling=2)
    batch = replace(BATCH, frames=column([1.0, 1, 0, 1, 1]), has_frames=tensor([True]))
    expected = -(log(0.9) + log(0.2 * 0.8) / 2 + log(0.7))
    assert FrameLoss()(Outputs(student), batch).total.item() == pytest.approx(expected, rel=1e-5)


def test_saturated_scores_have_a_finite_loss():
    assert cross_entropy(tensor([0.0, 1.0, 1.0000002]), tensor([1.0, 0.0, 0.0])).isfinite().all()


@pytest.mark.parametrize(("steps_done", "expected"), [(1, 0.5), (3, 0.25), (5000, 0.001)])
def test_the_teacher_averages_parameters_and_keeps_its_statistics(steps_done, expected):
    teacher, student = nn.BatchNorm1d(1), nn.BatchNorm1d(1)
    student.bias.data.fill_(1)
    student.running_mean.fill_(7)
    average_into(teacher, student, steps_done, decay=0.999)
    assert teacher.bias.item() == pytest.approx(expected)
    assert teacher.running_mean.item() == 0


def test_schedules():
    ramp, decay = Schedule(ramp_up_epochs=25), Schedule(decay=0.8, decay_epochs=10)
    assert [ramp(t) for t in (0, 12.5, 25, 80)] == pytest.approx([math.exp(-5), math.exp(-1.25), 1, 1])
    assert [decay(t) for t in (0, 9.99, 10, 25)] == pytest.approx([1, 1, 0.8, 0.64])


def test_mel_noise_is_30_db_under_each_bands_rms_whatever_the_padding():
    torch.manual_seed(0)
    features = tensor([0.0, 20.0]).repeat(1, 20000, 1)
    features[:, 10000:] = 60
    noisy = 10 ** (add_mel_noise(features, tensor([0.5]), 30)[0, :10000] / 20)
    assert noisy.std(dim=0).tolist() == pytest.approx([10**-1.5, 10**-0.5], rel=0.03)


def test_pt_noise_is_in_natural_log_units():
    torch.manual_seed(0)
    magnitudes = 10 ** (add_log_noise(torch.zeros(1, 20000, 1), 0.15) / 20)
    assert magnitudes.log().std().item() == pytest.approx(0.15, rel=0.03)
