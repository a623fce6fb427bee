"""Step 1: PT and PS learn the tags, and PT teaches PS on the unlabelled clips."""

from typing import NamedTuple

import speechbrain
from torch import Tensor

from glmt_lobes.data.batches import Batch
from glmt_lobes.training import losses
from glmt_lobes.training.noise import add_log_noise
from glmt_lobes.training.stage import Stage

# Lin et al. let PS teach PT with the weight 1 - 0.996^(epoch - 5), after epoch 5.
_RETURN_BASE, _RETURN_AFTER_EPOCH = 0.996, 5


class Predictions(NamedTuple):
    pt: Tensor
    ps: Tensor
    imitation: list[losses.Term]


class GuidedLearning(Stage):
    trained = ("pt", "ps")

    def restore_best(self) -> None:
        if self.hparams.keep_last_ps:
            self.progress.best.pop("ps", None)
        super().restore_best()

    def compute_forward(self, batch: Batch, stage: speechbrain.Stage) -> tuple[Predictions, Batch]:
        normalize, augmenter = self.networks.normalizer, self.hparams.augmenter
        batch = augmenter.rearrange(batch)
        if batch.embeddings is None:
            noisy = add_log_noise(augmenter.distort(batch.features), self.hparams.pt_noise)
            pt = self.modules.pt(normalize(noisy, batch.synthetic), batch.lengths).clip
        else:
            pt = self.modules.pt(batch.embeddings, batch.embedding_lengths).clip
        ps = self.modules.ps(normalize(augmenter.distort(batch.features), batch.synthetic), batch.lengths)
        return Predictions(pt, ps.clip, self.imitation(ps, batch)), batch

    def compute_objectives(
        self, predictions: Predictions, batch: Batch, stage: speechbrain.Stage
    ) -> list[losses.Term]:
        pt, ps, imitation = predictions
        terms = [
            losses.whole_batch_clip_loss(pt, batch.tags, batch.has_tags),
            losses.whole_batch_clip_loss(ps, batch.tags, batch.has_tags),
            losses.guided_loss(ps, pt, ~batch.has_tags),
        ]
        if self.hparams.ps_teaches_pt:
            weight = 1 - _RETURN_BASE ** max(int(self.epochs_done) + 1 - _RETURN_AFTER_EPOCH, 0)
            terms.append(losses.guided_loss(pt, ps, ~batch.has_tags).times(weight))
        return terms + imitation
