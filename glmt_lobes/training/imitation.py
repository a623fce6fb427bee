"""A front end learns to give a pretrained encoder's embeddings, which say far more than PT's tags."""

import torch
from torch import Tensor, nn

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.batches import Batch
from glmt_lobes.lobes.network import HeadScores
from glmt_lobes.lobes.padding import frame_counts
from glmt_lobes.training.losses import Term


def _counts(sequence: Tensor, lengths: Tensor | None) -> Tensor:
    clips, steps, _ = sequence.shape
    counts = frame_counts(torch.ones(clips) if lengths is None else lengths, steps)
    return counts[:, None].to(sequence.device, non_blocking=True)


class Imitator(nn.Module):
    """A linear map from the front end to the encoder's standardised embeddings. The model doesn't keep it."""

    def __init__(self, input_size: int, encoder_size: int, weight: float = 1.0) -> None:
        super().__init__()
        self.linear, self.loss_weight = nn.Linear(input_size, encoder_size), weight

    def forward(self, scores: HeadScores, batch: Batch, counted: Tensor | None = None) -> Term:
        """The weighted squared error, over the real steps of the `counted` clips."""
        assert batch.embeddings is not None
        clips, steps, size = batch.embeddings.shape
        if size != self.linear.out_features:
            raise GlmtError(
                f"the encoder gives {size} features, and encoder_size is {self.linear.out_features}"
            )
        own_steps = _counts(batch.embeddings, batch.embedding_lengths)
        own_frames = _counts(scores.sequence, scores.lengths)
        step = torch.arange(steps, device=own_steps.device)
        middles = ((2 * step + 1) * own_frames // (2 * own_steps)).minimum(own_frames - 1)
        guesses = self.linear(scores.sequence[torch.arange(clips, device=step.device)[:, None], middles])
        real = step < own_steps
        errors = (guesses - _standardised(batch.embeddings, real)).square().mean(dim=2)
        mask = real if counted is None else real & counted[:, None]
        return Term((errors * mask).sum() * self.loss_weight, mask.sum().float())


def _standardised(embeddings: Tensor, real: Tensor) -> Tensor:
    with torch.autocast(embeddings.device.type, enabled=False):
        shares, rows = real.flatten() / real.sum(), embeddings.flatten(0, 1).to(torch.float32, copy=True)
        rows -= shares @ rows
        return rows.mul_((shares @ rows.square() + 1e-5).rsqrt()).view(embeddings.shape)
