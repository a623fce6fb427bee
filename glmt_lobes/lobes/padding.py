"""Keeping padding out of results.

`lengths` are SpeechBrain's relative lengths, or None when no clip is padded. Leave them on the CPU:
masks and indices are then built without waiting for the GPU.
"""

import torch
from torch import Tensor, nn

from glmt_lobes.gpu import upload


def frame_counts(lengths: Tensor, frames: int) -> Tensor:
    return (lengths.cpu().double() * frames).round().long().clamp(1, frames)


def counts_of(sequence: Tensor, lengths: Tensor | None) -> Tensor:
    """How many real frames each clip of a `[batch, time, feature]` tensor has."""
    return frame_counts(torch.ones(len(sequence)) if lengths is None else lengths, sequence.shape[1])


def frame_mask(lengths: Tensor, frames: int) -> Tensor:
    """`[batch, time]` on the CPU, true for a clip's own frames. Such a mask can stand for `lengths`."""
    if lengths.dtype == torch.bool:
        return lengths
    return torch.arange(frames) < frame_counts(lengths, frames)[:, None]


def mask_for(sequence: Tensor, lengths: Tensor | None) -> Tensor:
    """The frame mask of a `[batch, time, feature]` tensor, ready to broadcast over it."""
    if lengths is None:
        return torch.ones_like(sequence[..., :1], dtype=torch.bool)
    return upload(frame_mask(lengths, sequence.shape[1])[..., None], sequence.device)


def pooled_lengths(lengths: Tensor | None, frames: int, factor: int) -> Tensor | None:
    """The lengths after pooling `frames` by `factor`, keeping a last, partial window."""
    if lengths is None or factor == 1:
        return lengths
    return torch.ceil(frame_counts(lengths, frames) / factor) / -(-frames // factor)


def zero_padding(maps: Tensor, lengths: Tensor | None) -> Tensor:
    """Zero the padded frames of `[batch, channel, time, band]`."""
    if lengths is None:
        return maps
    mask = frame_mask(lengths, maps.shape[2])[:, None, :, None]
    return maps * upload(mask, maps.device)


def masked_batch_norm(norm: nn.Module, maps: Tensor, lengths: Tensor | None) -> Tensor:
    """Normalise `[batch, channel, time, band]` by its real frames; padded frames come out as zeros."""
    if lengths is None or not norm.training:
        return zero_padding(norm(maps), lengths)
    batch, _, frames, _ = maps.shape
    kept = upload(frame_mask(lengths, frames).flatten().nonzero()[:, 0], maps.device)
    rows = maps.permute(0, 2, 3, 1).flatten(0, 1)
    normalised = norm(rows.index_select(0, kept)[None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1)[0]
    rows = normalised.new_zeros(rows.shape).index_copy_(0, kept, normalised)
    return rows.unflatten(0, (batch, frames)).permute(0, 3, 1, 2)
