"""Augmentation of log-mel batches, on their device. Every part is off by default."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from glmt_lobes.data.batches import Batch
from glmt_lobes.lobes.padding import frame_counts

_DB_PER_LOG_POWER = 4.342944819032518


@dataclass(frozen=True)
class Augmenter:
    """`rearrange` changes what is heard when, so it moves the targets too, and student and teacher share its
    result. `distort` changes only how it sounds, so each network may get its own.
    """

    mixup: float = 0.0  #: The share of clips to which a second clip of the same kind is added.
    time_shift: bool = False
    band_gain_db: float = 0.0  #: FilterAugment: a random, smooth gain curve within this many dB.
    band_shift: float = 0.0  #: The largest shift along the bands, as a share of them.
    band_mask: float = 0.0  #: The widest flattened run of bands, as a share of them.

    def __post_init__(self) -> None:
        if self.band_gain_db < 0 or not all(
            0 <= x <= 1 for x in (self.mixup, self.band_shift, self.band_mask)
        ):
            raise ValueError(f"shares must be from 0 to 1, and gains positive: {self}")

    def rearrange(self, batch: Batch) -> Batch:
        if self.time_shift:
            batch = _rolled(batch)
        return _mixed(batch, self.mixup) if self.mixup else batch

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
        if self.band_mask:
            start, width = torch.rand(2, clips, 1, 1, device=device) * bands
            band = torch.arange(bands, device=device)
            masked = (band >= start) & (band < start + width * self.band_mask)
            features = torch.where(masked, features[:, :1], features)
        return features


def _rolled(batch: Batch) -> Batch:
    """Rotate each clip in time, within its own length."""
    clips, frames, _ = batch.features.shape
    counts = frame_counts(torch.ones(clips) if batch.lengths is None else batch.lengths, frames)[:, None]
    time = torch.arange(frames)
    source = torch.where(time < counts, (time + (torch.rand(clips, 1) * counts).long()) % counts, time)
    source = source.to(batch.features.device, non_blocking=True)
    rows = torch.arange(clips, device=source.device)[:, None]
    return replace(batch, features=batch.features[rows, source], frames=batch.frames[rows, source])


def _mixed(batch: Batch, share: float) -> Batch:
    """Add the powers of two clips, as a room would; the mixture holds the events of both."""
    clips, device = len(batch.features), batch.features.device
    lengths = torch.ones(clips) if batch.lengths is None else batch.lengths
    lengths = lengths.to(device, non_blocking=True)
    kind = batch.has_tags + 2 * batch.has_frames + 4 * batch.synthetic
    # A partner is labelled in the same way and fits inside the clip. A clip left alone partners itself.
    fits = (kind[:, None] == kind) & (lengths[:, None] >= lengths)
    fits &= torch.rand(clips, 1, device=device) < share
    preference = torch.where(fits, torch.rand(clips, clips, device=device) + 1, 0).fill_diagonal_(0.5)
    partner = preference.argmax(dim=1)
    weight = 0.2 + 0.6 * torch.rand(clips, 1, 1, device=device)
    power = (batch.features / _DB_PER_LOG_POWER).exp()
    return replace(
        batch,
        features=torch.lerp(power, power[partner], weight).log() * _DB_PER_LOG_POWER,
        tags=torch.maximum(batch.tags, batch.tags[partner]),
        frames=torch.maximum(batch.frames, batch.frames[partner]),
        guide=None if batch.guide is None else torch.maximum(batch.guide, batch.guide[partner]),
    )
