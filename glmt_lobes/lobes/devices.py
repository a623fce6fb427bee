"""What `auto` means on this computer."""

import os

import torch

from glmt_lobes.core.errors import GlmtError, reporting
from glmt_lobes.lobes.precision import has_bf16


def choose_device(name: str | None) -> str:
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "cpu"
    name, local_rank = str(name), os.environ.get("LOCAL_RANK")
    if name.startswith("cuda:") and local_rank:
        raise GlmtError(f"under torchrun each process has its own GPU: write cuda, not {name}")
    if name == "cuda":
        name = f"cuda:{local_rank or 0}"
    with reporting(f"cannot use the device {name}"):
        torch.zeros(1, device=name)
    return name


def choose_precision(name: str, device: str) -> str:
    if name != "auto":
        return name
    return "bf16" if has_bf16(torch.device(device)) else "fp32"
