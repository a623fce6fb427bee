"""Step 2, and the baseline: a student learns from labels and from its own running average."""

from copy import deepcopy
from dataclasses import replace
from itertools import islice
from typing import Any

import torch
from speechbrain import Stage
from torch import Tensor, nn

from glmt_lobes.core.errors import check_numbers
from glmt_lobes.data.batches import Batch
from glmt_lobes.training.augment.mixup import joined_scores
from glmt_lobes.training.augment.noise import add_mel_noise
from glmt_lobes.training.brain import EventBrain
from glmt_lobes.training.losses.terms import Outputs

#: Noise this far under a band's level leaves BatchNorm's statistics as they are.
_HARMLESS_SNR_DB = 80
_BATCHES_FOR_STATISTICS = 10


@torch.no_grad()
def average_into(teacher: nn.Module, student: nn.Module, steps_done: int, decay: float) -> None:
    """Parameters only: the teacher keeps its own BatchNorm statistics."""
    decay = min(1 - 1 / (steps_done + 1), decay)
    torch._foreach_lerp_(list(teacher.parameters()), list(student.parameters()), 1 - decay)


class MeanTeacher(EventBrain):
    """Adds the module `teacher`, a running average of `student`. The losses get the scores of both.

    Arguments
    ---------
    modules, opt_class, hparams, run_opts, checkpointer
        As for `EventBrain`. It reads `teacher_decay` and `teacher_snr_db` from `hparams`.

    Example
    -------
    >>> class HalfTheNoise(MeanTeacher):
    ...     def noisy(self, features, batch):
    ...         return (features + super().noisy(features, batch)) / 2
    """

    def __init__(self, modules: Any, *arguments: Any, **named: Any) -> None:
        # Copied here, after step 1's weights are in: a YAML `!copy` would have weights of its own.
        teacher = deepcopy(modules["student"]).requires_grad_(False)
        super().__init__({**modules, "teacher": teacher}, *arguments, **named)
        check_numbers(0.0, 1, teacher_decay=self.hparams.teacher_decay)

    def noisy(self, features: Tensor, batch: Batch) -> Tensor:
        return add_mel_noise(features, batch.lengths, self.hparams.teacher_snr_db)

    def compute_forward(self, batch: Batch, stage: Stage) -> Outputs:
        student = self.modules.student(self.view(batch), batch.lengths)
        with torch.no_grad():
            # Distorted too, so that the teacher's BatchNorm statistics suit the student's weights.
            unmixed = self.view(batch.unmixed or batch, lambda features: self.noisy(features, batch))
            teacher = self.networks.teacher(unmixed, batch.lengths)
            return Outputs(student, joined_scores(teacher, batch.partners), teacher)

    def after_step(self) -> None:
        average_into(
            self.networks.teacher, self.networks.student, self.optimizer_step, self.hparams.teacher_decay
        )

    def on_stage_end(self, stage: Stage, stage_loss: float, epoch: Any = None) -> None:
        is_noisy = self.hparams.teacher_snr_db < _HARMLESS_SNR_DB
        if stage == Stage.TRAIN and is_noisy and "teacher" in self.scoring.whole:
            self.renew_teacher_statistics(epoch)
        super().on_stage_end(stage, stage_loss, epoch)

    @torch.no_grad()
    def renew_teacher_statistics(self, epoch: int) -> None:
        """The teacher detects on clean input, so the statistics of its noisy input would mislead it.

        Training goes by each batch's own statistics, and does not change.
        """
        teacher = self.networks.teacher
        momenta = {layer: layer.momentum for layer in teacher.modules() if hasattr(layer, "running_mean")}
        self.seek(epoch, 0)
        for count, batch in enumerate(islice(self.train_set, _BATCHES_FOR_STATISTICS), 1):
            for layer in momenta:
                layer.momentum = 1 / count  # The mean over these batches, and nothing of earlier ones.
            batch = batch.to(self.device)
            with self.training_ctx:
                teacher(self.view(batch), batch.lengths)
        for layer, momentum in momenta.items():
            layer.momentum = momentum


class FrozenMeanTeacher(MeanTeacher):
    """The authors' code: step 1's lobes are frozen, and the teacher scores the student's sequence with noise.

    Arguments
    ---------
    modules, opt_class, hparams, run_opts, checkpointer
        As for `MeanTeacher`. It also reads `teacher_feature_noise` from `hparams`.

    Example
    -------
    >>> from hyperpyyaml import load_hyperpyyaml
    >>> load_hyperpyyaml("brain: !name:glmt_lobes.FrozenMeanTeacher")["brain"].needs_step_1
    True
    """

    needs_step_1 = True

    def __init__(self, modules: Any, *arguments: Any, **named: Any) -> None:
        super().__init__(modules, *arguments, **named)
        for lobe in self.hparams.step_1["lobes"]:
            getattr(modules["student"], lobe).requires_grad_(False)

    def compute_forward(self, batch: Batch, stage: Stage) -> Outputs:
        def half_noisy(features: Tensor) -> Tensor:
            noisy = self.noisy(features, batch)
            return torch.where(torch.rand_like(features[:, :1, :1]) < 0.5, noisy, features)

        student = self.modules.student(self.view(batch, half_noisy), batch.lengths)
        with torch.no_grad():
            noise = torch.randn_like(student.sequence) * self.hparams.teacher_feature_noise
            teacher = self.networks.teacher.score(student.sequence + noise, student.lengths)
        return Outputs(replace(student, embedding_clip=None), teacher)  # A frozen eATP has no loss.

    def after_step(self) -> None:
        super().after_step()
        # One front end serves both, and its statistics keep moving.
        teacher, student = self.networks.teacher.front_end, self.networks.student.front_end
        torch._foreach_copy_(list(teacher.buffers()), list(student.buffers()))

    def renew_teacher_statistics(self, epoch: int) -> None:
        """The teacher has the student's."""
