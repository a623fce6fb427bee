import math

import pytest
import torch
from torch import nn, tensor

from glmt_lobes import Schedule
from glmt_lobes.training import losses
from glmt_lobes.training.mean_teacher import average_into
from glmt_lobes.training.noise import add_log_noise, add_mel_noise

SCORES, TARGETS = tensor([[0.8, 0.4], [0.1, 0.3]]), tensor([[1.0, 0.0], [1.0, 1.0]])
FIRST = tensor([True, False])


def mean(term):
    return pytest.approx((term.total / term.elements).item(), rel=1e-5)


def test_clip_loss_averages_over_the_counted_clips():
    assert mean(losses.clip_loss(SCORES, TARGETS, FIRST)) == -math.log(0.8 * 0.6) / 2


def test_guided_learning_averages_over_the_whole_batch():
    assert mean(losses.whole_batch_clip_loss(SCORES, TARGETS, FIRST)) == -math.log(0.8 * 0.6) / 4


def test_the_guides_scores_become_tags_at_one_half():
    guide = tensor([[0.0, 0.0], [0.51, 0.49]])
    assert mean(losses.guided_loss(SCORES, guide, ~FIRST)) == -math.log(0.1 * 0.7) / 4


def test_frame_loss_leaves_out_padding_and_clips_without_frames():
    scores = tensor([[[0.9], [0.2], [0.99]], [[0.5], [0.5], [0.5]]])
    targets = tensor([[[1.0], [0.0], [0.0]], [[1.0], [1.0], [1.0]]])
    assert mean(losses.frame_loss(scores, targets, FIRST, tensor([2 / 3, 1]))) == -math.log(0.9 * 0.8) / 2


def test_consistency_is_the_mse_of_real_frames():
    student = tensor([[[0.5], [0.9]], [[0.2], [0.4]]])
    term = losses.consistency_loss(student, torch.full_like(student, 0.1), tensor([0.5, 1]))
    assert mean(term) == (0.16 + 0.01 + 0.09) / 3


def test_saturated_scores_have_a_finite_loss():
    assert losses.cross_entropy(tensor([0.0, 1.0, 1.0000002]), tensor([1.0, 0.0, 0.0])).isfinite().all()


def test_pooled_targets_keep_a_last_partial_frame():
    frames = tensor([1.0, 1, 0, 1, 1])[None, :, None]
    assert losses.pool_targets(frames, 2).flatten().tolist() == [1, 0.5, 1]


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


def test_pseudo_labels_go_by_each_classs_own_peak_outside_the_padding():
    frames = torch.tensor([[[0.01, 0.9], [0.08, 0.4], [0.1, 0.5], [1.0, 1.0]]])
    labels = losses.pseudo_labels(frames, torch.tensor([[1.0, 0.25]]), torch.tensor([0.75]))
    assert labels[0].tolist() == [[0, 0.25], [1, 0], [1, 0.25], [0, 0]]
