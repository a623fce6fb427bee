"""Step 1: PT and PS learn the tags, and PT teaches PS on the unlabelled clips."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from speechbrain import Stage

from glmt_lobes.core.errors import check_numbers
from glmt_lobes.core.types import Clip
from glmt_lobes.data.batches import Batch
from glmt_lobes.evaluation.selection import tagging_f1
from glmt_lobes.training import processes
from glmt_lobes.training.augment.mixup import joined_scores
from glmt_lobes.training.augment.noise import add_log_noise
from glmt_lobes.training.brain import EventBrain
from glmt_lobes.training.losses.terms import Outputs


class GuidedLearning(EventBrain):
    """The losses get the module `ps`'s scores as `outputs.student`, and `pt`'s as `outputs.teacher`.

    Arguments
    ---------
    modules, opt_class, hparams, run_opts, checkpointer
        As for `EventBrain`. It reads `pt_noise` and `keep_last_ps` from `hparams`.

    Example
    -------
    >>> class Quiet(GuidedLearning):
    ...     def view(self, batch, noise=None):
    ...         return super().view(batch)
    """

    student = "ps"

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        check_numbers(0.0, pt_noise=self.hparams.pt_noise)

    def compute_forward(self, batch: Batch, stage: Stage) -> Outputs:
        if batch.embeddings is None:
            noisy = self.view(batch, lambda features: add_log_noise(features, self.hparams.pt_noise))
            pt = self.modules.pt(noisy, batch.lengths)
        else:
            pt = self.modules.pt(batch.embeddings, batch.embedding_lengths)
            pt = joined_scores(pt, batch.partners)  # The encoder heard the clips before mixup.
        return Outputs(self.modules[self.student](self.view(batch), batch.lengths), pt)

    @torch.no_grad()
    def tag(self, batches: Iterable[Batch]) -> np.ndarray:
        """PT's clip scores, `[clip, class]`. Those of the unlabelled clips are saved for step 2."""
        pt, share = self.networks.pt.eval(), []
        for batch in batches:
            batch = batch.to(self.device)
            if batch.embeddings is None:
                scores = pt(self.networks.normalizer(batch.features), batch.lengths)
            else:
                scores = pt(batch.embeddings, batch.embedding_lengths)
            share += list(scores.clip.cpu().numpy())
        return np.array(processes.joined(share))

    def validation_figures(self, clips: Sequence[Clip]) -> dict[str, float]:
        windows = self.hparams.validation_windows  # PT tags clips, and not whole recordings.
        with self.training_ctx:
            tags, tagged = self.tag(windows), processes.joined(windows.dataset.dataset.clips)
        return {**super().validation_figures(clips), "pt": tagging_f1(tagged, tags, self.hparams.labels)}

    def keeps_best_epoch(self, network: str) -> bool:
        return not (network == "ps" and self.hparams.keep_last_ps)


class GuidedFit(GuidedLearning):
    """Trains PT beside `fit`'s module `student`. PT's tags then guide the next round's pseudo-labels.

    Arguments
    ---------
    modules, opt_class, hparams, run_opts, checkpointer
        As for `GuidedLearning`.

    Example
    -------
    >>> GuidedFit.student
    'student'
    """

    student = "student"
    keeps_best_epoch = EventBrain.keeps_best_epoch
