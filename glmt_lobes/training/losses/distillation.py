"""Feature distillation: a front end learns to give an encoder's embeddings, which say more than PT's tags."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from glmt_lobes.data.batches import Batch
from glmt_lobes.gpu import upload
from glmt_lobes.lobes.padding import counts_of
from glmt_lobes.training.losses.terms import Loss, Outputs, Term


class DistillationLoss(Loss, nn.Module):
    """The squared error of a linear map from the student's front end to the standardised embeddings.

    Clips that mixup changed don't count, as the encoder never heard them. The model doesn't keep the map.

    Arguments
    ---------
    input_size, encoder_size : int
        Features in a frame of the front end's output, and in a step of the encoder's.
    weight : float
        As for `Loss`.

    Example
    -------
    >>> DistillationLoss(128, 1536, weight=5).linear
    Linear(in_features=128, out_features=1536, bias=True)
    """

    needs = "embeddings"

    def __init__(self, input_size: int, encoder_size: int, weight: float = 1.0) -> None:
        super().__init__(weight)
        self.linear = nn.Linear(input_size, encoder_size)

    def term(self, outputs: Outputs, batch: Batch) -> Term:
        assert batch.embeddings is not None
        sequence, device = outputs.student.sequence, batch.embeddings.device
        own_steps = upload(counts_of(batch.embeddings, batch.embedding_lengths)[:, None], device)
        own_frames = upload(counts_of(sequence, outputs.student.lengths)[:, None], device)
        clip, step = (torch.arange(size, device=device) for size in batch.embeddings.shape[:2])
        middles = ((2 * step + 1) * own_frames // (2 * own_steps)).minimum(own_frames - 1)
        weights = (part.to(sequence.dtype) for part in (self.linear.weight, self.linear.bias))
        guesses, real = functional.linear(sequence[clip[:, None], middles], *weights), step < own_steps
        errors = (guesses - _standardised(batch.embeddings, real)).square().mean(dim=2)
        return Term.masked(
            errors, real if batch.partners is None else real & (batch.partners == clip)[:, None]
        )


def _standardised(embeddings: Tensor, real: Tensor) -> Tensor:
    shares, rows = real.flatten() / real.sum(), embeddings.flatten(0, 1).to(torch.float32, copy=True)
    rows -= shares @ rows
    return rows.mul_((shares @ rows.square() + 1e-5).rsqrt()).view(embeddings.shape)
