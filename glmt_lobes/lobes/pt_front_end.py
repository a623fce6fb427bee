"""The professional teacher's front end, which pools time away to tag well."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from glmt_lobes.core.errors import check_numbers
from glmt_lobes.lobes.cpu.dropout import Dropout
from glmt_lobes.lobes.front_end import as_maps, as_sequence, bands_left
from glmt_lobes.lobes.padding import masked_batch_norm, pooled_lengths, zero_padding


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, time: int, bands: int, dropout: float, momentum: float):
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, padding=1)
        self.norm1 = nn.BatchNorm2d(outputs, eps=1e-3, momentum=momentum)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1)
        self.norm2 = nn.BatchNorm2d(outputs, eps=1e-3, momentum=momentum)
        self.dropout = Dropout(dropout)
        self.pool = (time, bands)

    def forward(self, maps: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
        maps = masked_batch_norm(self.norm1, self.conv1(maps), lengths).relu_()
        maps = masked_batch_norm(self.norm2, self.conv2(maps), lengths)
        whole_bands = maps.shape[3] // self.pool[1]
        # ReLU commutes with the maximum, and is cheaper after it. It also makes zero padding harmless.
        pooled = functional.max_pool2d(maps, self.pool, ceil_mode=True)[..., :whole_bands].relu()
        return self.dropout(pooled), pooled_lengths(lengths, maps.shape[2], self.pool[0])


class PTFrontEnd(nn.Module):
    """BatchNorm, blocks of two convolutions with max-pooling and dropout, then a 1x1 convolution.

    Maps `[batch, time, band]` to `[batch, time / time_pooling, output_size]`.

    Arguments
    ---------
    n_mels : int
        Bands in the input.
    filters, time_pooling, band_pooling : list of int
        Each block's channels, and how many frames and bands it pools into one.
    projection : int
        Channels of the last convolution.
    dropout : float
        The rate after each block.
    momentum : float
        BatchNorm's, in PyTorch's sense.

    Example
    -------
    >>> PTFrontEnd()(torch.rand(2, 628, 128)).shape
    torch.Size([2, 7, 256])
    """

    def __init__(
        self,
        n_mels: int = 128,
        filters: Sequence[int] = (16, 32, 64, 128),
        time_pooling: Sequence[int] = (5, 5, 2, 2),
        band_pooling: Sequence[int] = (4, 4, 4, 2),
        projection: int = 256,
        dropout: float = 0.3,
        momentum: float = 0.1,
    ) -> None:
        super().__init__()
        check_numbers(1, filters=filters, time_pooling=time_pooling, projection=projection)
        check_numbers(0.0, 1, momentum=momentum)
        self.time_pooling = math.prod(time_pooling)
        self.output_size = projection * bands_left(n_mels, band_pooling)
        self.input_norm = nn.BatchNorm2d(1, eps=1e-3, momentum=momentum)
        shapes = zip([1, *filters[:-1]], filters, time_pooling, band_pooling, strict=True)
        self.blocks = nn.ModuleList(_Block(*shape, dropout, momentum) for shape in shapes)
        self.projection = nn.Conv2d(filters[-1], projection, 1)
        self.to(memory_format=torch.channels_last)

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Tensor:
        maps = as_maps(masked_batch_norm(self.input_norm, features[:, None], lengths)[:, 0])
        for block in self.blocks:
            maps, lengths = block(maps, lengths)
        return as_sequence(zero_padding(self.projection(maps), lengths))
