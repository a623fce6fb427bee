"""The convolutional half of the DCASE 2020 task 4 baseline."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from glmt_lobes.core.errors import check_numbers
from glmt_lobes.lobes.cpu import cpu_kernel
from glmt_lobes.lobes.cpu.band_convolution import convolve
from glmt_lobes.lobes.cpu.dropout import dropout_as_closed_gate
from glmt_lobes.lobes.front_end import as_maps, as_sequence, bands_left
from glmt_lobes.lobes.padding import masked_batch_norm, pooled_lengths, zero_padding


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, time: int, bands: int, dropout: float, momentum: float):
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, padding=1)
        self.norm = nn.BatchNorm2d(outputs, eps=1e-3, momentum=momentum)
        self.gate = nn.Linear(outputs, outputs)
        self.dropout = nn.Dropout(dropout)
        self.pool = (time, bands)

    def forward(self, maps: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
        maps = masked_batch_norm(self.norm, convolve(self.conv, maps), lengths)
        return self._gate_and_pool(maps, lengths), pooled_lengths(lengths, maps.shape[2], self.pool[0])

    @cpu_kernel(dropout_as_closed_gate)
    def _gate_and_pool(self, maps: Tensor, lengths: Tensor | None) -> Tensor:
        gated = self.gate(maps.movedim(1, 3)).movedim(3, 1) * maps.sigmoid()
        return self.pooled(self.dropout(gated), lengths)

    def pooled(self, maps: Tensor, lengths: Tensor | None) -> Tensor:
        maps = zero_padding(maps, lengths)
        # A last, partial window is filled with zeros, as it would be in a padded batch.
        if self.pool[0] > 1 and (torch.compiler.is_exporting() or maps.shape[2] % self.pool[0]):
            maps = functional.pad(maps, (0, 0, 0, self.pool[0] - 1))
        return functional.avg_pool2d(maps, self.pool)


class BaselineFrontEnd(nn.Module):
    """Blocks of convolution, BatchNorm, a gated linear unit, dropout and average pooling.

    Maps `[batch, time, band]` to `[batch, time / time_pooling, output_size]`.

    Arguments
    ---------
    n_mels : int
        Bands in the input.
    filters, time_pooling, band_pooling : list of int
        Each block's channels, and how many frames and bands it pools into one.
    dropout : float
        The rate in each block.
    momentum : float
        BatchNorm's, in PyTorch's sense.

    Example
    -------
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
        check_numbers(1, filters=filters, time_pooling=time_pooling)
        check_numbers(0.0, 0.999, dropout=dropout)
        check_numbers(0.0, 1, momentum=momentum)
        self.time_pooling = math.prod(time_pooling)
        self.output_size = filters[-1] * bands_left(n_mels, band_pooling)
        shapes = zip([1, *filters[:-1]], filters, time_pooling, band_pooling, strict=True)
        self.blocks = nn.ModuleList(_Block(*shape, dropout, momentum) for shape in shapes)
        self.to(memory_format=torch.channels_last)

    @property
    def reach(self) -> int:
        """At most this many output frames, on either side, have a part in one."""
        return len(self.blocks)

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
