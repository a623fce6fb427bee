"""Faster ways to compute some layers on a CPU. Each gives what the plain code that it stands in for gives.

`GLMT_CPU_KERNELS=0` in the environment turns them all off.
"""

import os
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch import Tensor, nn

_HOOKS = ("forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks")


def cpu_kernel(kernel: Callable[..., Tensor | None]) -> Callable[[Any], Callable[..., Tensor]]:
    """Decorates plain code that takes a module and a tensor first. It runs wherever `kernel` returns None."""

    def decorate(plain: Callable[..., Tensor]) -> Callable[..., Tensor]:
        @wraps(plain)
        def run(module: nn.Module, tensor: Tensor, *others: Any) -> Tensor:
            traced = torch.compiler.is_compiling() or torch.compiler.is_exporting() or torch.jit.is_tracing()
            wanted = tensor.is_cpu and not traced and os.environ.get("GLMT_CPU_KERNELS") != "0"
            result = kernel(module, tensor, *others) if wanted else None
            return plain(module, tensor, *others) if result is None else result

        return run

    return decorate


def is_stock(layer: nn.Module, *kinds: type) -> bool:
    """Whether a kernel may read the layer's weights instead of calling it: no subclass, and no hooks."""
    hooks = (getattr(layer, f"_{name}") or getattr(nn.modules.module, f"_global_{name}") for name in _HOOKS)
    return type(layer) in kinds and "forward" not in vars(layer) and not any(hooks)


def is_stock_convolution(conv: nn.Conv2d) -> bool:
    """With a bias, zero padding that keeps the size, and no stride, dilation or groups."""
    return (
        is_stock(conv, nn.Conv2d)
        and (conv.stride, conv.dilation, conv.groups, conv.padding_mode) == ((1, 1), (1, 1), 1, "zeros")
        and conv.padding == tuple((size - 1) / 2 for size in conv.kernel_size)
        and conv.bias is not None
    )
