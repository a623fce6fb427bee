"""The noise that the published methods add to a teacher's input. Features are log-mel in dB."""

import math

import torch
from torch import Tensor

from glmt_lobes.lobes.features import to_decibels
from glmt_lobes.lobes.padding import mask_for

_DB_PER_NATURAL_LOG = 20 / math.log(10)


def add_log_noise(features: Tensor, deviation: float) -> Tensor:
    """Gaussian noise whose `deviation` is in natural-log units of magnitude."""
    if not deviation:
        return features
    return features + torch.randn_like(features) * (deviation * _DB_PER_NATURAL_LOG)


def add_mel_noise(features: Tensor, lengths: Tensor | None, snr_db: float) -> Tensor:
    """Gaussian noise on the linear mel values, `snr_db` under each band's RMS in that clip."""
    magnitudes = (features / _DB_PER_NATURAL_LOG).exp()
    if lengths is None:
        power = magnitudes.square().mean(dim=1, keepdim=True)
    else:
        mask = mask_for(features, lengths)
        magnitudes = magnitudes * mask
        power = magnitudes.square().sum(dim=1, keepdim=True) / mask.sum(dim=1, keepdim=True)
    deviation = power.sqrt() * 10 ** (-snr_db / 20)
    return to_decibels(torch.addcmul(magnitudes, torch.randn_like(magnitudes), deviation).abs_())
