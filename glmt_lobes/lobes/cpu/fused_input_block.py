"""PS's first block on the CPU, without ever holding the convolution's whole output.

The block is BatchNorm, a convolution of one input channel, BatchNorm, ReLU and max-pooling over bands.

- The second BatchNorm's statistics follow from the covariance of the input patches, so it folds into
  the convolution's weights, and autograd differentiates the fold.
- ReLU commutes with max-pooling, so cache-sized pieces are convolved and pooled at once.
- Only the patch that won each maximum adds to the weights' gradient, which is a weighted table look-up.

The first BatchNorm's output is `weight * standardised + bias * inside`, where `inside` is 1 on the clip
and 0 on its zero padding. Keeping those two *planes* apart gives both parameters their gradient without a
gradient for the input. A frame's *columns* are `[padded band, plane, kernel time]`, so that a patch is
one contiguous run of them.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from glmt_lobes.lobes.cpu import is_stock, is_stock_convolution
from glmt_lobes.lobes.padding import frame_mask
from glmt_lobes.lobes.precision import compute_dtype, without_autocast

_PLANES = 2
_PIECE_VALUES = 1 << 20
_MOST_PATCHES = torch.iinfo(torch.int16).max


def _is_stock_norm(norm: nn.BatchNorm2d) -> bool:
    return is_stock(norm, nn.BatchNorm2d) and norm.affine and norm.track_running_stats and bool(norm.momentum)


def fused_input_block(front_end: Any, features: Tensor, lengths: Tensor | None) -> Tensor | None:
    """`[batch, time, band]` to channels-last `[batch, channel, time, band / pool]`."""
    input_norm, block = front_end.input_norm, front_end.blocks[0]
    is_detecting = not (torch.is_grad_enabled() or front_end.training)  # Then the folded block is quicker.
    if is_detecting or features.requires_grad or not is_stock(block, front_end.block_class):
        return None
    conv, norm, pool = block.conv, block.norm, block.pool
    is_square = is_stock_convolution(conv) and conv.kernel_size[0] == conv.kernel_size[1]
    if not (is_square and _is_stock_norm(input_norm) and _is_stock_norm(norm)):
        return None
    features = features.to(input_norm.weight.dtype)
    batch, frames, _ = features.shape
    kept = None if lengths is None else frame_mask(lengths, frames).flatten().nonzero()[:, 0]
    dtype = compute_dtype(features)
    with without_autocast(features):
        columns = _columns(features, kept, input_norm, conv.kernel_size[0])
        mix = torch.cat([input_norm.weight, input_norm.bias])
        kernels = conv.weight[:, 0].transpose(1, 2)
        if norm.training:
            mean, variance = _batch_statistics(columns, kernels, mix, conv.bias, norm)
        else:
            mean, variance = norm.running_mean, norm.running_var
        scale = norm.weight * torch.rsqrt(variance + norm.eps)
        bias = norm.bias + (conv.bias - mean) * scale
        rows = _ConvolveAndPool.apply(columns, mix, kernels * scale[:, None, None], bias, pool, dtype)
    if kept is not None:
        rows = rows.new_zeros(batch * frames, *rows.shape[1:]).index_copy_(0, kept, rows)
    return rows.unflatten(0, (batch, frames)).permute(0, 3, 1, 2)


def _columns(features: Tensor, kept: Tensor | None, input_norm: nn.BatchNorm2d, size: int) -> Tensor:
    """`[real frame, padded band, plane, kernel time]`."""
    batch, frames, bands = features.shape
    real = slice(None) if kept is None else kept
    values = features.flatten(0, 1)[real]
    if input_norm.training:
        variance, mean = torch.var_mean(values, correction=0)
        _track(input_norm, mean[None], variance[None], values.numel())
    else:
        assert input_norm.running_mean is not None and input_norm.running_var is not None
        mean, variance = input_norm.running_mean, input_norm.running_var
    planes = features.new_zeros(batch * frames, bands, _PLANES)
    planes[real, :, 0] = (values - mean) * torch.rsqrt(variance + input_norm.eps)
    planes[real, :, 1] = 1
    padded = functional.pad(planes.view(batch, frames, bands, _PLANES), (0, 0, *[size // 2] * 4))
    return torch.stack([padded[:, shift : shift + frames] for shift in range(size)], -1).flatten(0, 1)[real]


def _batch_statistics(
    columns: Tensor, kernels: Tensor, mix: Tensor, conv_bias: Tensor, norm: nn.BatchNorm2d
) -> tuple[Tensor, Tensor]:
    """Each channel's mean and variance after the convolution."""
    size = kernels.shape[1]
    gram = _patch_gram(columns)
    sums = gram[_centre_of_inside(size)]
    count = len(columns) * (columns.shape[1] - size + 1)
    covariance = gram / count - torch.outer(sums, sums) / count**2
    weights = (kernels[:, :, None] * mix[:, None]).flatten(1).double()
    mean = (weights @ sums / count).to(kernels.dtype) + conv_bias
    variance = ((weights @ covariance) * weights).sum(1).clamp_min(0).to(kernels.dtype)
    _track(norm, mean, variance, count)
    return mean, variance


def _centre_of_inside(size: int) -> int:
    """The place in a patch that is always 1, so that its products are plain sums."""
    return (size // 2 * _PLANES + 1) * size + size // 2


def _patch_gram(columns: Tensor) -> Tensor:
    """The sum of all patches' outer products. Neighbouring patches share most products, done once here."""
    _, padded_bands, _, size = columns.shape
    width = _PLANES * size
    lagged = torch.zeros(padded_bands, width, size * width, dtype=torch.float64)
    for piece in columns.flatten(2).split(256):
        following = functional.pad(piece.flatten(1), (0, (size - 1) * width)).unfold(1, size * width, width)
        lagged += piece.permute(1, 2, 0) @ following.transpose(0, 1)
    gram = lagged.new_zeros(size * width, size * width)
    for tap, block in enumerate(lagged.unfold(0, padded_bands - size + 1, 1).sum(-1)):
        gram[tap * width : (tap + 1) * width, tap * width :] = block[:, : (size - tap) * width]
    return gram.triu() + gram.triu(1).T


@torch.no_grad()
def _track(norm: nn.BatchNorm2d, mean: Tensor, variance: Tensor, count: int) -> None:
    """Update the running statistics as BatchNorm itself would."""
    assert norm.running_mean is not None and norm.running_var is not None
    assert norm.num_batches_tracked is not None and norm.momentum is not None
    norm.running_mean.lerp_(mean, norm.momentum)
    norm.running_var.lerp_(variance * count / max(count - 1, 1), norm.momentum)
    norm.num_batches_tracked += 1


def _patches(columns: Tensor, size: int) -> Tensor:
    """One row per frame and band."""
    width = columns[0, 0].numel()
    return columns.flatten(1).unfold(1, size * width, width).reshape(-1, size * width)


class _ConvolveAndPool(torch.autograd.Function):
    """Columns to `[frame, band / pool, channel]`. Kernels are `[channel, band, time]`."""

    @staticmethod
    def forward(
        ctx: Any, columns: Tensor, mix: Tensor, kernels: Tensor, bias: Tensor, pool: int, dtype: torch.dtype
    ) -> Tensor:
        channels, size, _ = kernels.shape
        bands = columns.shape[1] - size + 1
        ctx.piece_frames = max(min(_PIECE_VALUES // channels, _MOST_PATCHES) // bands, 1)
        matrix, bias = kernels.flatten(1).T.to(dtype).contiguous(), bias.to(dtype)
        mixed = torch.addcmul(columns[:, :, 0] * mix[0], columns[:, :, 1], mix[1]).to(dtype)
        output = columns.new_empty(len(columns), bands // pool, channels, dtype=dtype)
        winners = []
        for piece, result in zip(mixed.split(ctx.piece_frames), output.split(ctx.piece_frames), strict=True):
            maps = (_patches(piece, size) @ matrix).view(1, -1, bands, channels)
            pooled, winner = functional.max_pool2d_with_indices(maps.permute(0, 3, 1, 2), (1, pool))
            torch.add(pooled[0].permute(1, 2, 0), bias, out=result).relu_()
            if any(ctx.needs_input_grad):
                winners.append(winner.permute(0, 2, 3, 1).reshape(-1, channels).to(torch.int16))
        ctx.save_for_backward(columns, mix, kernels, output, *winners)
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        columns, mix, kernels, output, *winners = ctx.saved_tensors
        channels, size, _ = kernels.shape
        total = columns.new_zeros(channels, size * _PLANES * size)
        pieces = (tensor.split(ctx.piece_frames) for tensor in (columns, output, gradients[0]))
        for piece, result, gradient, winner in zip(*pieces, winners, strict=True):
            active = torch.ops.aten.threshold_backward(gradient, result, 0).reshape(-1, channels)
            total += functional.embedding_bag(
                winner.T.contiguous().int(),
                _patches(piece, size),
                per_sample_weights=active.to(total.dtype).T.contiguous(),
                mode="sum",
            )
        by_plane = total.view(channels, size, _PLANES, size)
        mix_gradient = (by_plane * kernels[:, :, None]).sum((0, 1, 3))
        kernel_gradient = (by_plane * mix[:, None]).sum(2)
        return None, mix_gradient, kernel_gradient, total[:, _centre_of_inside(size)], None, None
