"""What the convolutional front ends share."""

import math
from collections.abc import Sequence

from torch import Tensor

from glmt_lobes.core.errors import check_numbers


def bands_left(n_mels: int, pooling: Sequence[int]) -> int:
    check_numbers(1, n_mels=n_mels, band_pooling=pooling)
    bands = n_mels // math.prod(pooling)
    if bands < 1:
        raise ValueError(f"pooling bands by {list(pooling)} needs {math.prod(pooling)} of them, not {n_mels}")
    return bands


def as_maps(features: Tensor) -> Tensor:
    """`[batch, time, band]` to channels-last `[batch, 1, time, band]`."""
    return features.contiguous()[..., None].permute(0, 3, 1, 2)


def as_sequence(maps: Tensor) -> Tensor:
    """`[batch, channel, time, band]` to `[batch, time, band * channel]`."""
    return maps.permute(0, 2, 3, 1).flatten(2)
