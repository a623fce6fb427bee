"""What `auto` means on this computer."""

import torch
from speechbrain.utils.distributed import ddp_init_group, get_local_rank, is_distributed_initialized

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.lobes.dispatch import has_bf16


def choose_device(name: str) -> str:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.startswith("cuda:") and get_local_rank() is not None:
        raise GlmtError(f"under torchrun each process has its own GPU: write cuda, not {name}")
    if name == "cuda":
        name = f"cuda:{get_local_rank() or 0}"
    try:
        torch.zeros(1, device=name)
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise GlmtError(f"cannot use the device {name}: {str(error).splitlines()[0]}") from None
    return name


def choose_precision(name: str, device: str) -> str:
    if name != "auto":
        return name
    return "bf16" if has_bf16(torch.device(device)) else "fp32"


def join_processes(backend: str, device: str) -> None:
    """Under `torchrun`, once for all stages."""
    if not is_distributed_initialized():
        default = "nccl" if device.startswith("cuda") else "gloo"
        ddp_init_group({"distributed_backend": default if backend == "auto" else backend})
