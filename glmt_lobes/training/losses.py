"""The losses, as pure functions. Which clips count comes from the clips' own flags."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from glmt_lobes.lobes.padding import mask_for

_EPSILON = 1e-7


class Term(NamedTuple):
    """A mean, as its sum and count, so that several processes can share one denominator."""

    total: Tensor
    elements: Tensor

    def times(self, weight: float) -> "Term":
        return Term(self.total * weight, self.elements)


def cross_entropy(scores: Tensor, targets: Tensor) -> Tensor:
    """Binary cross-entropy. PyTorch's raises on a NaN score; here the step is skipped instead."""
    scores = scores.clamp(0, 1)
    return -(targets * (scores + _EPSILON).log() + (1 - targets) * (1 - scores + _EPSILON).log())


def _mean(values: Tensor, mask: Tensor) -> Term:
    mask = mask.expand_as(values)
    return Term((values * mask).sum(), mask.sum().float())


def _real_frames(scores: Tensor, lengths: Tensor | None) -> Tensor:
    return scores.new_ones((), dtype=torch.bool) if lengths is None else mask_for(scores, lengths)


def clip_loss(scores: Tensor, targets: Tensor, counted: Tensor) -> Term:
    """BCE, averaged over the `counted` clips."""
    return _mean(cross_entropy(scores, targets), counted[:, None])


def whole_batch_clip_loss(scores: Tensor, targets: Tensor, counted: Tensor) -> Term:
    """BCE of the `counted` clips, averaged over the whole batch, as Guided Learning does."""
    return Term(clip_loss(scores, targets, counted).total, scores.new_full((), scores.numel()))


def guided_loss(learner: Tensor, guide: Tensor, unlabelled: Tensor) -> Term:
    """BCE against the guide's 0/1 tags, which pass no gradient back."""
    return whole_batch_clip_loss(learner, (guide > 0.5).to(learner.dtype), unlabelled)


def frame_loss(scores: Tensor, targets: Tensor, counted: Tensor, lengths: Tensor | None) -> Term:
    """BCE, averaged over the real frames of the `counted` clips."""
    return _mean(cross_entropy(scores, targets), counted[:, None, None] & _real_frames(scores, lengths))


def consistency_loss(student: Tensor, teacher: Tensor, lengths: Tensor | None = None) -> Term:
    """MSE over all clips, and for frame scores over their real frames."""
    return _mean((student - teacher.detach()).square(), _real_frames(student, lengths))


def pseudo_labels(frames: Tensor, present: Tensor, lengths: Tensor | None) -> Tensor:
    """Frame targets from a teacher's scores: `present`, `[clip, class]`, where a class is over half its peak.

    A teacher's score for an unfamiliar sound is low throughout, but still rises and falls with it.
    """
    frames = frames * _real_frames(frames, lengths)
    return (frames > frames.amax(dim=1, keepdim=True) / 2) * present[:, None]


def pool_targets(frames: Tensor, factor: int) -> Tensor:
    """Frame targets on a grid `factor` times coarser: the share of each frame that the event covers."""
    if factor == 1:
        return frames
    return functional.avg_pool1d(frames.transpose(1, 2), factor, ceil_mode=True).transpose(1, 2)
