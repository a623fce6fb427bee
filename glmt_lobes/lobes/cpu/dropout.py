"""Dropout with cheap random numbers on the CPU, where PyTorch's take longer than the convolutions."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from glmt_lobes.lobes.cpu import cpu_kernel, is_stock

_LEVELS = 1 << 16
_CLOSED = -1e4  # Its sigmoid is exactly 0.


def dropped_like(tensor: Tensor, rate: float) -> Tensor:
    """1 where a value is dropped, else 0. The rate is exact to 1 in 65,536, and torch's seed decides."""
    words = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(tensor.numel() // 4 + 1)
    draws = torch.from_numpy(words.view(np.int16))
    dropped = draws.lt_(min(round(rate * _LEVELS), _LEVELS - 1) - _LEVELS // 2)
    # Laid out in memory as the input is, which keeps what follows vectorised.
    mask = torch.empty_like(tensor)
    return mask.copy_(dropped.as_strided(mask.shape, mask.stride()))


def dropout(tensor: Tensor, rate: float, training: bool) -> Tensor:
    if training and 0 < rate < 1:
        return tensor * dropped_like(tensor, 1 - rate).div_(1 - rate)
    return functional.dropout(tensor, rate, training)


class Dropout(nn.Dropout):
    forward = cpu_kernel(lambda layer, tensor: dropout(tensor, layer.p, layer.training))(nn.Dropout.forward)


def dropout_as_closed_gate(block: Any, maps: Tensor, lengths: Tensor | None) -> Tensor | None:
    """The baseline's gate, dropout and pooling, in fewer passes over the large maps."""
    if not (is_stock(block.gate, nn.Linear) and is_stock(block.dropout, nn.Dropout) and block.dropout.p < 1):
        return None
    linear = functional.conv2d(maps, block.gate.weight[..., None, None], block.gate.bias)
    if not (block.dropout.training and block.dropout.p):
        return block.pooled(linear * maps.sigmoid(), lengths)
    maps = dropped_like(maps, block.dropout.p).mul_(_CLOSED).add_(maps)
    return block.pooled(linear * maps.sigmoid(), lengths) / (1 - block.dropout.p)
