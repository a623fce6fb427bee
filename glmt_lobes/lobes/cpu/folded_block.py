"""PS's blocks for detection: BatchNorm folds into the convolution, and pooling keeps no record of winners."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from glmt_lobes.lobes.cpu import is_stock, is_stock_convolution
from glmt_lobes.lobes.cpu.band_convolution import is_worthwhile
from glmt_lobes.lobes.padding import zero_padding

#: A piece is pooled while it is still in the cache.
_PIECE_VALUES = 2**20


def folded_block(block: Any, maps: Tensor, lengths: Tensor | None) -> Tensor | None:
    conv, norm = block.conv, block.norm
    if torch.is_grad_enabled() or norm.training or not (norm.affine and norm.track_running_stats):
        return None
    if not (is_stock_convolution(conv) and is_stock(norm, nn.BatchNorm2d)) or is_worthwhile(conv):
        return None
    scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
    bias = norm.bias + (conv.bias - norm.running_mean) * scale
    weight = (conv.weight * scale[:, None, None, None]).contiguous(memory_format=torch.channels_last)
    (batch, _, frames, bands), (reach, band_padding) = maps.shape, conv.padding
    at_once = max(_PIECE_VALUES // (bands * conv.out_channels), 1)
    if frames <= at_once:
        pieces = [(clips, conv.padding) for clips in maps.split(at_once // frames)]
    else:
        padded = functional.pad(maps, (0, 0, reach, reach))
        pieces = [
            (clip[:, :, first : first + at_once + 2 * reach], (0, band_padding))
            for clip in padded.split(1)
            for first in range(0, frames, at_once)
        ]
    pooled = [
        _highest(functional.conv2d(piece, weight, bias, padding=padding).permute(0, 2, 3, 1), block.pool)
        for piece, padding in pieces
    ]
    rows = torch.cat([piece.flatten(0, 1) for piece in pooled]).unflatten(0, (batch, frames))
    return zero_padding(rows.relu_().permute(0, 3, 1, 2), lengths)


def _highest(rows: Tensor, pool: int) -> Tensor:
    """Max-pooling of `[..., band, channel]` over bands."""
    groups = rows[..., : rows.shape[-2] // pool * pool, :].unflatten(-2, (-1, pool)).unbind(-2)
    highest = groups[0] if pool == 1 else torch.maximum(groups[0], groups[1])
    for group in groups[2:]:
        torch.maximum(highest, group, out=highest)
    return highest
