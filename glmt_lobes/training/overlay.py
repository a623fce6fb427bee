"""Mixup as sound does it: two clips play at once, and each class of either is there in full."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from glmt_lobes.data.batches import Batch
from glmt_lobes.lobes.padding import mask_for

#: The added clip's mean power against the other's, in dB.
_QUIETEST, _LOUDEST = -7.0, 3.0
_DB_PER_LOG_POWER = 10 / math.log(10)


@dataclass(frozen=True)
class Overlay:
    """Which clip of a batch is added to which. A clip that is its own partner stays as it is."""

    partners: Tensor | None = None

    @classmethod
    def draw(cls, batch: Batch, share: float) -> "Overlay":
        """A partner has like labels, so the sum's are known, and is no longer, so all of it is heard."""
        if not share:
            return cls()
        kind = batch.synthetic + 2 * batch.has_tags + 4 * batch.has_frames
        clips = len(kind)
        suits = kind[:, None] == kind
        if batch.lengths is not None:
            suits &= (batch.lengths[:, None] >= batch.lengths).to(kind.device, non_blocking=True)
        suits &= torch.rand(clips, 1, device=kind.device) < share
        merit = torch.rand(clips, clips, device=kind.device).where(suits, -2)
        return cls(merit.fill_diagonal_(-1).argmax(dim=1))

    @property
    def alone(self) -> Tensor | None:
        """Which clips stay as they are; None for all."""
        if self.partners is None:
            return None
        return self.partners == torch.arange(len(self.partners), device=self.partners.device)

    def union(self, targets: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Clip or frame targets of the sums. With `lengths`, padding adds nothing."""
        if self.partners is None:
            return targets
        audible = targets if lengths is None else targets * mask_for(targets, lengths)
        return torch.maximum(targets, audible[self.partners])

    def applied(self, batch: Batch) -> Batch:
        if self.partners is None or (alone := self.alone) is None:
            return batch
        summed = _summed(batch.features, batch.lengths, self.partners)
        return replace(
            batch,
            features=torch.where(alone[:, None, None], batch.features, summed),
            tags=self.union(batch.tags),
            frames=self.union(batch.frames),
            guide=None if batch.guide is None else self.union(batch.guide),
        )


def _summed(features: Tensor, lengths: Tensor | None, partners: Tensor) -> Tensor:
    power = (features / _DB_PER_LOG_POWER).exp()
    real = torch.ones_like(power[..., :1]) if lengths is None else mask_for(power, lengths)
    level = (power * real).sum(dim=(1, 2), keepdim=True) / real.sum(dim=1, keepdim=True)
    gain = 10 ** (torch.empty_like(level).uniform_(_QUIETEST, _LOUDEST) / 10) * level / level[partners]
    return (power + gain * (power * real)[partners]).log() * _DB_PER_LOG_POWER
