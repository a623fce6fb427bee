"""What `auto` means on this computer."""

import logging
import os

import torch

from glmt_lobes.core.errors import GlmtError, reporting
from glmt_lobes.lobes.precision import has_bf16

log = logging.getLogger(__name__)


def choose_device(name: str | None) -> str:
    if name in (None, "auto"):
        try:
            return choose_device("cuda" if torch.cuda.is_available() else "cpu")
        except GlmtError as error:
            if "LOCAL_RANK" in os.environ:  # The other processes would be on GPUs.
                raise
            log.warning("Using the CPU, as glmt %s", error)
            return "cpu"
    name, local_rank = str(name), os.environ.get("LOCAL_RANK")
    if name.startswith("cuda:") and local_rank:
        raise GlmtError(f"under torchrun each process has its own GPU: write cuda, not {name}")
    if name == "cuda":
        name = f"cuda:{local_rank or 0}"
    with reporting(f"cannot use the device {name}"):
        torch.ones(1, device=name).add(
            1
        ).cpu()  # A GPU that this torch has no kernels for still gives memory.
    return name


def choose_precision(name: str, device: str) -> str:
    if name != "auto":
        return name
    return "bf16" if has_bf16(torch.device(device)) else "fp32"
