"""The convolutional half of the DCASE 2020 task 4 baseline."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from glmt_lobes.lobes.band_convolution import convolve
from glmt_lobes.lobes.dropout import dropped_like
from glmt_lobes.lobes.front_end import as_maps, as_sequence, bands_left
from glmt_lobes.lobes.padding import masked_batch_norm, pooled_lengths, zero_padding

_CLOSED = -1e4  # Its sigmoid is exactly 0.


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, time: int, bands: int, dropout: float, momentum: float):
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, padding=1)
        self.norm = nn.BatchNorm2d(outputs, eps=1e-3, momentum=momentum)
        self.gate = nn.Linear(outputs, outputs)
        self.dropout = dropout
        self.pool = (time, bands)

    def forward(self, maps: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
        maps = masked_batch_norm(self.norm, convolve(self.conv, maps), lengths)
        linear = functional.conv2d(maps, self.gate.weight[..., None, None], self.gate.bias)
        dropping = self.training and self.dropout > 0
        if dropping:
            # Dropout as a closed gate, scaled after the pooling: fewer passes over the large maps.
            maps = dropped_like(maps, self.dropout).mul_(_CLOSED).add_(maps)
        gated = zero_padding(linear * maps.sigmoid(), lengths)
        frames = gated.shape[2]
        # A last, partial window is filled with zeros, as it would be in a padded batch.
        if self.pool[0] > 1 and (torch.compiler.is_exporting() or frames % self.pool[0]):
            gated = functional.pad(gated, (0, 0, 0, self.pool[0] - 1))
        pooled = functional.avg_pool2d(gated, self.pool)
        return pooled / (1 - self.dropout) if dropping else pooled, pooled_lengths(
            lengths, frames, self.pool[0]
        )


class BaselineFrontEnd(nn.Module):
    """Blocks of convolution, BatchNorm, a gated linear unit, dropout and average pooling.

    >>> BaselineFrontEnd()(torch.rand(2, 628, 128)).shape
    torch.Size([2, 157, 128])
    """

    def __init__(
        self,
        n_mels: int = 128,
        filters: Sequence[int] = (16, 32, 64, 128, 128, 128, 128),
        time_pooling: Sequence[int] = (2, 2, 1, 1, 1, 1, 1),
        band_pooling: Sequence[int] = (2, 2, 2, 2, 2, 2, 2),
        dropout: float = 0.5,
        momentum: float = 0.99,
    ) -> None:
        super().__init__()
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must be at least 0 and under 1, not {dropout}")
        self.time_pooling = math.prod(time_pooling)
        self.output_size = filters[-1] * bands_left(n_mels, band_pooling)
        shapes = zip([1, *filters[:-1]], filters, time_pooling, band_pooling, strict=True)
        self.blocks = nn.ModuleList(_Block(*shape, dropout, momentum) for shape in shapes)
        self.to(memory_format=torch.channels_last)

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Tensor:
        maps = as_maps(zero_padding(features[:, None], lengths)[:, 0])
        for block in self.blocks:
            maps, lengths = block(maps, lengths)
        return as_sequence(maps)


@torch.no_grad()
def baseline_initialisation(module: nn.Module) -> None:
    """The official baseline's starting weights, for `Module.apply`."""
    if isinstance(module, nn.Conv2d):
        nn.init.xavier_uniform_(module.weight, gain=math.sqrt(2))
    elif isinstance(module, nn.BatchNorm2d):
        nn.init.normal_(module.weight, 1.0, 0.02)
    elif isinstance(module, nn.Linear):
        nn.init.normal_(module.weight, 0.0, 0.01)
    elif isinstance(module, nn.RNNBase):
        for matrix in module.parameters():
            if matrix.dim() > 1:
                nn.init.orthogonal_(matrix)
    if isinstance(module, nn.Conv2d | nn.Linear) and module.bias is not None:
        module.bias.zero_()
