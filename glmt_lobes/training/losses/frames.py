"""Losses on frame scores, which leave padding out."""

import torch
from torch import Tensor
from torch.nn import functional

from glmt_lobes.data.batches import Batch
from glmt_lobes.lobes.network import HeadScores
from glmt_lobes.training.augment.mixup import union
from glmt_lobes.training.losses.terms import Loss, Outputs, Term, cross_entropy


def _frame_term(scores: HeadScores, targets: Tensor, counted: Tensor) -> Term:
    return Term.masked(cross_entropy(scores.frames, targets), counted[:, None, None] & scores.mask)


class FrameLoss(Loss):
    """Cross-entropy of the student's frame scores on clips with events.

    Where the network pools time, a frame's target is the share of it that the event covers.

    Arguments
    ---------
    weight, schedule
        As for `Loss`.

    Example
    -------
    >>> FrameLoss(weight=4).weight
    4
    """

    def term(self, outputs: Outputs, batch: Batch) -> Term:
        targets = batch.frames
        if (factor := outputs.student.time_pooling) > 1:
            targets = functional.avg_pool1d(targets.transpose(1, 2), factor, ceil_mode=True).transpose(1, 2)
        return _frame_term(outputs.student, targets, batch.has_frames)


class ConsistencyLoss(Loss):
    """The squared difference between the student's and the teacher's scores, on all clips.

    Arguments
    ---------
    scores : str
        `frames`, or a head's clip scores, such as `instance_clip`.
    weight, schedule
        As for `Loss`.

    Example
    -------
    >>> from glmt_lobes import Schedule
    >>> ConsistencyLoss("frames", weight=2, schedule=Schedule(ramp_up_epochs=25)).schedule(25)
    1.0
    """

    def __init__(self, scores: str, weight: float = 1.0, schedule: None = None) -> None:
        super().__init__(weight, schedule)
        self.scores = scores

    def term(self, outputs: Outputs, batch: Batch) -> Term:
        errors = (
            getattr(outputs.student, self.scores) - getattr(outputs.teacher, self.scores).detach()
        ).square()
        return (
            Term.masked(errors, outputs.student.mask)
            if errors.ndim == 3
            else Term(errors.sum(), errors.numel())
        )


class SelfTrainingLoss(Loss):
    """Cross-entropy against the teacher's frame pseudo-labels, on clips with no events.

    A class's frames are those where the teacher scores over half its peak in that clip: its score for an
    unfamiliar sound is low throughout, but still rises and falls with it. Their target is the clip's tag, or
    else the teacher's clip score, averaged with PT's if there is one.

    Arguments
    ---------
    weight, schedule
        As for `Loss`.

    Example
    -------
    >>> SelfTrainingLoss(weight=2).needs
    'strong labels'
    """

    needs = "strong labels"

    def term(self, outputs: Outputs, batch: Batch) -> Term:
        teacher, seen = outputs.teacher, batch
        if outputs.unmixed_teacher and batch.unmixed:
            teacher, seen = outputs.unmixed_teacher, batch.unmixed
        guessed = teacher.clip if seen.guide is None else (teacher.clip + seen.guide) / 2
        present = torch.where(seen.has_tags[:, None], seen.tags, guessed)
        frames = teacher.frames * teacher.mask
        labels = (frames > frames.amax(dim=1, keepdim=True) / 2) * present[:, None]
        if seen is not batch:
            labels = union(labels, batch.partners)
        return _frame_term(outputs.student, labels.detach(), ~batch.has_frames)
