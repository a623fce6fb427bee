"""What differs when `torchrun` starts several processes. With one process, each of these does nothing."""

from collections.abc import Sequence
from typing import Any

import torch
from speechbrain.utils.distributed import ddp_init_group, is_distributed_initialized
from torch import Tensor, distributed, nn


def join(backend: str, device: str) -> None:
    if not is_distributed_initialized():
        default = "nccl" if device.startswith("cuda") else "gloo"
        ddp_init_group({"distributed_backend": default if backend == "auto" else backend})


def rank() -> int:
    return distributed.get_rank() if is_distributed_initialized() else 0


def world_size() -> int:
    return distributed.get_world_size() if is_distributed_initialized() else 1


def averaged(tensor: Tensor) -> Tensor:
    if world_size() == 1:
        return tensor
    total = tensor.clone()
    distributed.all_reduce(total)
    return total / world_size()


@torch.no_grad()
def average_statistics(modules: nn.Module) -> None:
    """Each process normalises its own part of a batch; this makes their running statistics one."""
    for name, buffer in modules.named_buffers():
        if name.endswith(("running_mean", "running_var")):
            buffer.copy_(averaged(buffer))


def own_share(count: int) -> range:
    """This process's part of `count` items; the parts follow each other in rank order."""
    return range(count * rank() // world_size(), count * (rank() + 1) // world_size())


def joined(share: Sequence[Any]) -> list[Any]:
    """Every process's share, in rank order."""
    if world_size() == 1:
        return list(share)
    shares: list[Any] = [None] * world_size()
    distributed.all_gather_object(shares, share)
    return [item for part in shares for item in part]
