"""The promising student's front end, which keeps every frame."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from glmt_lobes.core.errors import check_numbers
from glmt_lobes.lobes.cpu import cpu_kernel, is_stock
from glmt_lobes.lobes.cpu.band_convolution import convolve
from glmt_lobes.lobes.cpu.folded_block import folded_block
from glmt_lobes.lobes.cpu.fused_input_block import fused_input_block
from glmt_lobes.lobes.cpu.packing import through_packed
from glmt_lobes.lobes.front_end import as_maps, as_sequence, bands_left
from glmt_lobes.lobes.padding import masked_batch_norm


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, size: int, pool: int, momentum: float) -> None:
        super().__init__()
        if size % 2 == 0:
            raise ValueError(f"kernel sizes must be odd, not {size}")
        self.conv = nn.Conv2d(inputs, outputs, size, padding=size // 2)
        self.norm = nn.BatchNorm2d(outputs, eps=1e-3, momentum=momentum)
        self.pool = pool

    @property
    def reach(self) -> int:
        return int(self.conv.padding[0])

    @cpu_kernel(folded_block)
    def forward(self, maps: Tensor, lengths: Tensor | None) -> Tensor:
        maps = masked_batch_norm(self.norm, convolve(self.conv, maps), lengths)
        # ReLU commutes with the maximum, and is cheaper after it.
        return functional.max_pool2d(maps, (1, self.pool)).relu()


class _ContextBlock(nn.Module):
    """Adds to each frame what it learns from the frames `dilation` before and after."""

    def __init__(self, size: int, dilation: int, momentum: float) -> None:
        super().__init__()
        self.linear = nn.Linear(3 * size, size, bias=False)
        self.norm = nn.BatchNorm2d(size, momentum=momentum)
        self.reach = dilation

    def forward(self, sequence: Tensor, lengths: Tensor | None) -> Tensor:
        # A dilated convolution, which as one matrix product is three times quicker on a CPU.
        reach = self.reach
        padded = functional.pad(sequence, (0, 0, reach, reach))
        mixed = self.linear(torch.cat([padded[:, : -2 * reach], sequence, padded[:, 2 * reach :]], dim=2))
        maps = masked_batch_norm(self.norm, mixed[:, :, None].permute(0, 3, 1, 2), lengths)
        return sequence + as_sequence(maps).relu()


_STOCK = (_Block, _ContextBlock, nn.Conv2d, nn.BatchNorm2d)


class PSFrontEnd(nn.Module):
    """BatchNorm, then blocks of convolution, BatchNorm, ReLU and max-pooling over bands only.

    Maps `[batch, time, band]` to `[batch, time, output_size]`.

    Arguments
    ---------
    n_mels : int
        Bands in the input.
    filters, kernel_sizes, band_pooling : list of int
        Each block's channels, the odd side of its kernel, and how many bands it pools into one.
    momentum : float
        BatchNorm's, in PyTorch's sense.
    dilations : list of int
        For each, a residual convolution along time ends the front end. They see a sound's whole shape.

    Example
    -------
    >>> PSFrontEnd()(torch.rand(2, 20, 128)).shape
    torch.Size([2, 20, 160])
    """

    time_pooling, block_class = 1, _Block

    def __init__(
        self,
        n_mels: int = 128,
        filters: Sequence[int] = (160, 160, 160),
        kernel_sizes: Sequence[int] = (5, 5, 3),
        band_pooling: Sequence[int] = (8, 4, 4),
        momentum: float = 0.1,
        dilations: Sequence[int] = (),
    ) -> None:
        super().__init__()
        check_numbers(1, filters=filters, dilations=dilations)
        check_numbers(0.0, 1, momentum=momentum)
        self.output_size = filters[-1] * bands_left(n_mels, band_pooling)
        self.input_norm = nn.BatchNorm2d(1, eps=1e-3, momentum=momentum)
        shapes = zip([1, *filters[:-1]], filters, kernel_sizes, band_pooling, strict=True)
        self.blocks = nn.ModuleList(_Block(*shape, momentum) for shape in shapes)
        self.context = nn.ModuleList(_ContextBlock(self.output_size, each, momentum) for each in dilations)

    @property
    def reach(self) -> int:
        """How many frames, on either side, an output frame depends on."""
        blocks: Any = [*self.blocks, *self.context]
        return sum(block.reach for block in blocks)

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self._later_blocks(self._first_block(features, lengths), lengths)

    def _packed(self, maps: Tensor, lengths: Tensor | None) -> Tensor | None:
        blocks: Any = [*self.blocks, *self.context]
        # Whoever hooks or changes a layer expects it to get the batch as it is.
        if lengths is None or not all(
            is_stock(layer, *_STOCK) for block in blocks for layer in block.modules()
        ):
            return None
        return through_packed(self._layers, maps, lengths, max(block.reach for block in blocks))

    @cpu_kernel(_packed)
    def _later_blocks(self, maps: Tensor, lengths: Tensor | None) -> Tensor:
        return self._layers(maps, lengths)

    def _layers(self, maps: Tensor, lengths: Tensor | None) -> Tensor:
        for block in list(self.blocks)[1:]:
            maps = block(maps.contiguous(memory_format=torch.channels_last), lengths)
        sequence = as_sequence(maps)
        for block in self.context:
            sequence = block(sequence, lengths)
        return sequence

    @cpu_kernel(fused_input_block)
    def _first_block(self, features: Tensor, lengths: Tensor | None) -> Tensor:
        return self.blocks[0](masked_batch_norm(self.input_norm, as_maps(features), lengths), lengths)
