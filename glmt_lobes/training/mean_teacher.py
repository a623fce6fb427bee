"""Step 2, and the baseline: a student learns from labels and from its own running average."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, NamedTuple

import speechbrain
import torch
from torch import Tensor, nn

from glmt_lobes.data.batches import Batch
from glmt_lobes.lobes.network import HeadScores
from glmt_lobes.training import losses
from glmt_lobes.training.noise import add_mel_noise
from glmt_lobes.training.overlay import Overlay
from glmt_lobes.training.stage import Runtime, Stage


class TeacherTargets(NamedTuple):
    frames: Tensor
    instance_clip: Tensor
    labels: Tensor  #: Frame pseudo-labels.


class Predictions(NamedTuple):
    student: HeadScores
    teacher: TeacherTargets
    imitation: list[losses.Term]


def _targets(teacher: HeadScores, heard: Batch, overlay: Overlay) -> TeacherTargets:
    """What the teacher made of the clips that it `heard`, for a student who hears them overlaid."""
    assert teacher.instance_clip is not None
    guessed = teacher.clip if heard.guide is None else (teacher.clip + heard.guide) / 2
    present = torch.where(heard.has_tags[:, None], heard.tags, guessed)
    return TeacherTargets(
        overlay.union(teacher.frames, teacher.lengths),
        overlay.union(teacher.instance_clip),
        overlay.union(losses.pseudo_labels(teacher.frames, present, teacher.lengths)),
    )


@torch.no_grad()
def average_into(teacher: nn.Module, student: nn.Module, steps_done: int, decay: float) -> None:
    """Parameters only: the teacher keeps its own BatchNorm statistics."""
    decay = min(1 - 1 / (steps_done + 1), decay)
    torch._foreach_lerp_(list(teacher.parameters()), list(student.parameters()), 1 - decay)


class MeanTeacher(Stage):
    trained = ("student",)

    def __init__(self, hparams: Mapping[str, Any], runtime: Runtime) -> None:
        student = hparams["modules"]["student"]
        self.frozen = hparams.get("freeze_front_end", False)
        if self.frozen:
            for lobe in (student.front_end, student.embedding_pooling, student.event_scorers):
                lobe.requires_grad_(False)
        # Copied here, after step 1's weights are in: a YAML `!copy` would have weights of its own.
        teacher = deepcopy(student).requires_grad_(False)
        super().__init__({**hparams, "modules": {**hparams["modules"], "teacher": teacher}}, runtime)

    def compute_forward(self, batch: Batch, stage: speechbrain.Stage) -> tuple[Predictions, Batch]:
        settings, normalize = self.hparams, self.networks.normalizer
        batch = settings.augmenter.rearrange(batch)
        overlay = Overlay.draw(batch, settings.overlay_share)
        mixed = overlay.applied(batch)
        features = settings.augmenter.distort(mixed.features)
        if self.frozen:
            noisy = add_mel_noise(features, batch.lengths, settings.teacher_snr_db)
            features = torch.where(torch.rand_like(features[:, :1, :1]) < 0.5, noisy, features)
        student = self.modules.student(normalize(features, batch.synthetic), batch.lengths)
        imitation = self.imitation(student, batch, overlay.alone)  # The encoder never heard the sums.
        with torch.no_grad():
            if self.frozen:
                noise = torch.randn_like(student.sequence) * settings.teacher_feature_noise
                teacher = self.networks.teacher.score(student.sequence + noise, student.lengths)
                return Predictions(student, _targets(teacher, mixed, Overlay()), imitation), mixed
            # Its own distortion, not none: its BatchNorm statistics must suit the student's weights.
            distorted = settings.augmenter.distort(batch.features)
            noisy = add_mel_noise(distorted, batch.lengths, settings.teacher_snr_db)
            teacher = self.networks.teacher(normalize(noisy, batch.synthetic), batch.lengths)
            return Predictions(student, _targets(teacher, batch, overlay), imitation), mixed

    def compute_objectives(
        self, predictions: Predictions, batch: Batch, stage: speechbrain.Stage
    ) -> list[losses.Term]:
        (student, teacher, imitation), settings = predictions, self.hparams
        assert student.instance_clip is not None
        tagged = batch.has_tags if settings.clip_loss_on_strong else batch.has_tags & ~batch.has_frames
        frames = losses.pool_targets(batch.frames, self.networks.student.time_pooling)
        ramp = settings.consistency_schedule(self.epochs_done)
        weight = settings.consistency_weight * ramp
        terms = [
            losses.clip_loss(student.instance_clip, batch.tags, tagged),
            losses.frame_loss(student.frames, frames, batch.has_frames, student.lengths).times(
                settings.frame_weight
            ),
            losses.consistency_loss(student.frames, teacher.frames, student.lengths).times(weight),
            losses.consistency_loss(student.instance_clip, teacher.instance_clip).times(weight),
        ]
        if settings.self_training_weight:
            term = losses.frame_loss(student.frames, teacher.labels, ~batch.has_frames, student.lengths)
            terms.append(term.times(settings.self_training_weight * ramp))
        clip_heads = [student.instance_clip]
        if student.embedding_clip is not None and not self.frozen:
            # Under a front end that moves, an untrained eATP goes stale, and Equation 1 needs it.
            terms.append(losses.clip_loss(student.embedding_clip, batch.tags, batch.has_tags))
            clip_heads.append(student.embedding_clip)
        if batch.guide is not None:
            guided = (losses.clip_loss(scores, batch.guide, ~batch.has_tags) for scores in clip_heads)
            terms += [term.times(settings.guide_weight) for term in guided]
        return terms + imitation

    def after_step(self) -> None:
        teacher, student = self.networks.teacher, self.networks.student
        average_into(teacher, student, self.optimizer_step + 1, self.hparams.teacher_decay)
        if self.frozen:
            # One front end serves both, and its statistics keep moving.
            torch._foreach_copy_(list(teacher.front_end.buffers()), list(student.front_end.buffers()))
