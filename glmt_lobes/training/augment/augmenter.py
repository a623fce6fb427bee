"""Augmentation of log-mel batches, on their device. Every part is off by default."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from glmt_lobes.core.errors import check_numbers
from glmt_lobes.data.batches import Batch
from glmt_lobes.gpu import upload
from glmt_lobes.lobes.padding import counts_of, mask_for


@dataclass(frozen=True)
class Augmenter:
    """`rearrange` moves the targets with the sound, and student and teacher share its result. `distort` and
    `transform` change only how it sounds, so each network gets its own.

    Arguments
    ---------
    time_shift : bool
        Rotate each clip in time.
    band_gain_db : float
        FilterAugment: a random, smooth gain curve within this many dB.
    band_shift : float
        The largest shift along the bands, as a share of them.
    gain_db : float
        A random change of level, of up to this many dB either way.
    band_mask, time_mask : float
        SpecAugment: one span of up to this share of the bands, or of the clip, takes the clip's mean.
    transforms : list of torch.nn.Module
        Such as SpeechBrain's `SpectrogramDrop`. They get normalised features, and must move no sound in time.

    Example
    -------
    >>> Augmenter(band_gain_db=6).distort(torch.zeros(2, 20, 64)).abs().max() <= 6
    tensor(True)
    """

    time_shift: bool = False
    band_gain_db: float = 0.0
    band_shift: float = 0.0
    gain_db: float = 0.0
    band_mask: float = 0.0
    time_mask: float = 0.0
    transforms: Sequence[Any] = ()

    def __post_init__(self) -> None:
        check_numbers(0.0, band_gain_db=self.band_gain_db, gain_db=self.gain_db)
        check_numbers(0.0, 1, band_shift=self.band_shift, band_mask=self.band_mask, time_mask=self.time_mask)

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
        if self.gain_db:
            features = features + self.gain_db * (torch.rand(clips, 1, 1, device=device) * 2 - 1)
        return features

    def transform(self, features: Tensor, lengths: Tensor | None) -> Tensor:
        if self.band_mask or self.time_mask:
            features = _masked(features, lengths, self.time_mask, self.band_mask)
        for module in filter(None, self.transforms):
            if "lengths" in inspect.signature(getattr(module, "forward", module)).parameters:
                shares = torch.ones(len(features)) if lengths is None else lengths
                features = module(features, upload(shares, features.device))
            else:
                features = module(features)
            features = features[0] if isinstance(features, tuple) else features
        return features


def _masked(features: Tensor, lengths: Tensor | None, time_share: float, band_share: float) -> Tensor:
    """SpeechBrain's `SpectrogramDrop` fills in one value for the whole batch, whatever each clip's level."""
    (clips, frames, bands), device = features.shape, features.device
    real = mask_for(features, lengths)
    counts = real.sum(dim=1, keepdim=True)

    def span(places: Tensor, size: Tensor | int, share: float) -> Tensor:
        width, start = torch.rand(2, clips, 1, 1, device=device)
        width = width * share * size
        start = start * (size - width)
        return (places >= start) & (places < start + width)

    hidden = span(torch.arange(frames, device=device)[:, None], counts, time_share)
    hidden = hidden | span(torch.arange(bands, device=device), bands, band_share)
    return torch.where(hidden, (features * real).sum(dim=(1, 2), keepdim=True) / (counts * bands), features)


def _rolled(batch: Batch) -> Batch:
    """Rotate each clip in time, within its own length."""
    shares = torch.rand(len(batch.features), 1)

    def roll(sequence: Tensor, lengths: Tensor | None) -> Tensor:
        clips, steps, _ = sequence.shape
        counts = counts_of(sequence, lengths)[:, None]
        time = torch.arange(steps)
        source = torch.where(time < counts, (time + (shares * counts).long()) % counts, time)
        source = upload(source, sequence.device)
        return sequence[torch.arange(clips, device=source.device)[:, None], source]

    return replace(
        batch,
        features=roll(batch.features, batch.lengths),
        frames=roll(batch.frames, batch.lengths),
        embeddings=None if batch.embeddings is None else roll(batch.embeddings, batch.embedding_lengths),
    )
