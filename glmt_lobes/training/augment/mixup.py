"""Mixup that adds two clips' power and takes the union of their labels."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from glmt_lobes.core.errors import check_numbers
from glmt_lobes.data.batches import Batch
from glmt_lobes.gpu import upload
from glmt_lobes.lobes.network import HeadScores
from glmt_lobes.lobes.padding import mask_for

#: The added clip's mean power against the other's, in dB.
_QUIETEST, _LOUDEST = -7.0, 3.0
_DB_PER_LOG_POWER = 10 / math.log(10)


@dataclass(frozen=True)
class Mixup:
    """Adds to some clips a partner from the batch, which has the same kind of labels and is no longer.

    The batch that it returns has `partners`, where a clip that stays as it is names itself, and `unmixed`.

    Arguments
    ---------
    share : float
        The chance that a clip gets a partner.

    Example
    -------
    >>> Mixup(0.0)("a batch")
    'a batch'
    """

    share: float = 0.0

    def __post_init__(self) -> None:
        check_numbers(0.0, 1, share=self.share)

    def __call__(self, batch: Batch) -> Batch:
        if not self.share:
            return batch
        kind = batch.synthetic + 2 * batch.has_tags + 4 * batch.has_frames
        clips, device = len(kind), kind.device
        suits = kind[:, None] == kind
        if batch.lengths is not None:
            suits &= upload(batch.lengths[:, None] >= batch.lengths, device)
        suits &= torch.rand(clips, 1, device=device) < self.share
        partners = torch.rand(clips, clips, device=device).where(suits, -2).fill_diagonal_(-1).argmax(dim=1)
        alone = partners == torch.arange(clips, device=device)
        return replace(
            batch,
            features=torch.where(alone[:, None, None], batch.features, _summed(batch, partners)),
            tags=union(batch.tags, partners),
            frames=union(batch.frames, partners),
            guide=None if batch.guide is None else union(batch.guide, partners),
            partners=partners,
            unmixed=batch,
        )


def union(targets: Tensor, partners: Tensor | None) -> Tensor:
    return targets if partners is None else torch.maximum(targets, targets[partners])


def joined_scores(scores: HeadScores, partners: Tensor | None) -> HeadScores:
    """The scores of unmixed clips, as targets for their sums. Padding adds nothing."""
    if partners is None:
        return scores
    heads = {"embedding_clip": scores.embedding_clip, "instance_clip": scores.instance_clip}
    joined = {name: union(clip, partners) for name, clip in heads.items() if clip is not None}
    return replace(scores, frames=union(scores.frames * scores.mask, partners), **joined)  # type: ignore[arg-type]


def _summed(batch: Batch, partners: Tensor) -> Tensor:
    power, real = (batch.features / _DB_PER_LOG_POWER).exp(), mask_for(batch.features, batch.lengths)
    level = (power * real).sum(dim=(1, 2), keepdim=True) / real.sum(dim=1, keepdim=True)
    gain = 10 ** (torch.empty_like(level).uniform_(_QUIETEST, _LOUDEST) / 10) * level / level[partners]
    return (power + gain * (power * real)[partners]).log() * _DB_PER_LOG_POWER
