"""A same-padded convolution with a third of the multiplications, for maps with few bands and many channels.

Along the bands it is a product of discrete Fourier transforms, each complex product taking three real
ones. What remains is one grouped convolution along time. Unlike Winograd's, these transforms are nearly
orthogonal, so bf16 loses little.
"""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from glmt_lobes.lobes.cpu import cpu_kernel, is_stock_convolution
from glmt_lobes.lobes.precision import compute_dtype

# Below this many multiplications per input value, the transforms cost more than they save.
_LEAST_WORTHWHILE = 1000


def is_worthwhile(conv: nn.Conv2d) -> bool:
    return conv.in_channels > 1 and conv.out_channels * math.prod(conv.kernel_size) >= _LEAST_WORTHWHILE


def _where_worthwhile(conv: nn.Conv2d, maps: Tensor) -> Tensor | None:
    if is_stock_convolution(conv) and is_worthwhile(conv):
        return convolve_by_transform(conv, maps)
    return None


@cpu_kernel(_where_worthwhile)
def convolve(conv: nn.Conv2d, maps: Tensor) -> Tensor:
    return conv(maps)


def convolve_by_transform(conv: nn.Conv2d, maps: Tensor) -> Tensor:
    assert conv.bias is not None
    batch, _, frames, bands = maps.shape
    dtype = compute_dtype(maps)
    of_input, of_kernel, of_output = map(torch.from_numpy, _transforms(bands, conv.kernel_size[1]))
    rows = maps.permute(0, 2, 3, 1).flatten(0, 1).to(dtype)
    spectra = torch.bmm(of_input.to(dtype).expand(len(rows), -1, -1), rows)
    with torch.autocast("cpu", enabled=False):
        taps = conv.weight.permute(3, 0, 2, 1).flatten(1)
        kernels = (
            (of_kernel.to(taps.dtype) @ taps).to(dtype).view(-1, 1, conv.kernel_size[0], conv.in_channels)
        )
    # The first product is the zero frequency, which adds equally to every band.
    bias = functional.pad(conv.bias / of_output[0, 0].item(), (0, len(kernels) - conv.out_channels))
    # Time goes last: with time as the height, the weights' gradient takes four times as long.
    products = functional.conv2d(
        spectra.view(batch, 1, frames, -1).permute(0, 3, 1, 2),
        kernels.permute(0, 3, 1, 2),
        bias.to(dtype),
        padding=(0, conv.kernel_size[0] // 2),
        groups=len(of_input),
    )
    rows = products.permute(0, 2, 3, 1).reshape(batch * frames, len(of_input), -1)
    rows = torch.bmm(of_output.to(dtype).expand(len(rows), -1, -1), rows)
    return rows.unflatten(0, (batch, frames)).permute(0, 3, 1, 2)


@cache
def _transforms(bands: int, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Matrices for which `output @ ((input @ x) * (kernel @ w))` correlates x with w."""
    period = bands + size // 2
    products = []
    for frequency in range(period // 2 + 1):
        x = np.exp(-2j * np.pi * frequency * np.arange(bands) / period)
        w = np.exp(2j * np.pi * frequency * (np.arange(size) - size // 2) / period)
        if 2 * frequency % period == 0:
            products.append((x.real, w.real, x.real / period))
        else:
            products.append((x.real + x.imag, w.real, 2 * (x.real + x.imag) / period))
            products.append((x.real, w.imag - w.real, 2 * x.imag / period))
            products.append((x.imag, w.real + w.imag, -2 * x.real / period))
    of_input, of_kernel, of_output = (np.array(rows) for rows in zip(*products, strict=True))
    return of_input, of_kernel, np.ascontiguousarray(of_output.T)
