"""Dropout with cheap random numbers on the CPU, where PyTorch's take longer than the convolutions."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from glmt_lobes.lobes.dispatch import takes_cpu_path

_LEVELS = 1 << 16


def dropped_like(tensor: Tensor, rate: float) -> Tensor:
    """1 where a value is dropped, else 0. The rate is exact to 1 in 65,536, and torch's seed decides."""
    if not takes_cpu_path(tensor):
        return torch.empty_like(tensor).bernoulli_(rate)
    words = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(tensor.numel() // 4 + 1)
    draws = torch.from_numpy(words.view(np.int16))
    dropped = draws.lt_(min(round(rate * _LEVELS), _LEVELS - 1) - _LEVELS // 2)
    # Laid out in memory as the input is, which keeps what follows vectorised.
    mask = torch.empty_like(tensor)
    return mask.copy_(dropped.as_strided(mask.shape, mask.stride()))


def dropout(tensor: Tensor, rate: float, training: bool) -> Tensor:
    if not (training and 0 < rate < 1 and takes_cpu_path(tensor)):
        return functional.dropout(tensor, rate, training)
    return tensor * dropped_like(tensor, 1 - rate).div_(1 - rate)


class Dropout(nn.Dropout):
    def forward(self, tensor: Tensor) -> Tensor:
        return dropout(tensor, self.p, self.training)
