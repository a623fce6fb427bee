"""Augmentation of log-mel batches, on their device. Every part is off by default."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from glmt_lobes.data.batches import Batch
from glmt_lobes.lobes.padding import frame_counts


@dataclass(frozen=True)
class Augmenter:
    """`rearrange` changes what is heard when, so it moves the targets too, and student and teacher share its
    result. `distort` changes only how it sounds, so each network may get its own.
    """

    time_shift: bool = False
    band_gain_db: float = 0.0  #: FilterAugment: a random, smooth gain curve within this many dB.
    band_shift: float = 0.0  #: The largest shift along the bands, as a share of them.

    def __post_init__(self) -> None:
        if self.band_gain_db < 0 or not 0 <= self.band_shift <= 1:
            raise ValueError(f"band_shift must be from 0 to 1, and band_gain_db positive: {self}")

    def rearrange(self, batch: Batch) -> Batch:
        return _rolled(batch) if self.time_shift else batch

    def distort(self, features: Tensor) -> Tensor:
        clips, _, bands = features.shape
        device = features.device
        if self.band_shift:
            shift = (torch.rand(clips, 1, 1, device=device) * 2 - 1) * self.band_shift * bands
            source = (torch.arange(bands, device=device) + shift.round().long()).clamp(0, bands - 1)
            features = features.gather(2, source.expand_as(features))
        if self.band_gain_db:
            knots = torch.rand(clips, 1, int(torch.randint(3, 8, ())), device=device) * 2 - 1
            features = features + self.band_gain_db * functional.interpolate(knots, bands, mode="linear")
        return features


def _rolled(batch: Batch) -> Batch:
    """Rotate each clip in time, within its own length."""
    shares = torch.rand(len(batch.features), 1)

    def roll(sequence: Tensor, lengths: Tensor | None) -> Tensor:
        clips, steps, _ = sequence.shape
        counts = frame_counts(torch.ones(clips) if lengths is None else lengths, steps)[:, None]
        time = torch.arange(steps)
        source = torch.where(time < counts, (time + (shares * counts).long()) % counts, time)
        source = source.to(sequence.device, non_blocking=True)
        return sequence[torch.arange(clips, device=source.device)[:, None], source]

    return replace(
        batch,
        features=roll(batch.features, batch.lengths),
        frames=roll(batch.frames, batch.lengths),
        embeddings=None if batch.embeddings is None else roll(batch.embeddings, batch.embedding_lengths),
    )
