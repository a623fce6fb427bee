"""Clips of uneven length laid end to end, so that convolutions spend nothing on padding."""

from collections.abc import Callable

import torch
from torch import Tensor

from glmt_lobes.lobes.padding import frame_counts, frame_mask

_LEAST_SAVING = 0.1


def through_packed(
    layers: Callable[[Tensor, Tensor], Tensor], maps: Tensor, lengths: Tensor, gap: int
) -> Tensor | None:
    """`layers` take `[batch, channel, time, band]` to `[batch, time, feature]`, and get a mask for lengths.

    `gap` frames of zeros part the clips, as many as any one layer reaches.
    """
    batch, _, frames, _ = maps.shape
    counts = frame_counts(lengths, frames)
    needed = int(counts.sum()) + gap * (batch - 1)
    # PyTorch builds a kernel for each length that it sees, so it sees few.
    unit = 2 ** max(needed.bit_length() - 4, 0)
    if (total := -(-needed // unit) * unit) > (1 - _LEAST_SAVING) * batch * frames:
        return None
    real = frame_mask(lengths, frames).flatten().nonzero()[:, 0]
    places = torch.arange(len(real)) + gap * torch.arange(batch).repeat_interleave(counts)
    rows = maps.permute(0, 2, 3, 1).flatten(0, 1)
    packed = rows.new_zeros(total, *rows.shape[1:]).index_copy_(0, places, rows.index_select(0, real))
    mask = torch.zeros(1, total, dtype=torch.bool).index_fill_(1, places, True)
    outputs = layers(packed[None].permute(0, 3, 1, 2), mask)[0].index_select(0, places)
    return (
        outputs.new_zeros(batch * frames, outputs.shape[1])
        .index_copy_(0, real, outputs)
        .unflatten(0, (batch, frames))
    )
