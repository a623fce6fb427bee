"""Two habits of GPUs that would change results."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

#: Where an upload that does not wait is safe. On Apple's GPUs it can read a temporary that is already freed.
NON_BLOCKING_TYPES = {"cuda"}


def upload(tensor: Tensor, device: torch.device | str) -> Tensor:
    return tensor.to(device, non_blocking=torch.device(device).type in NON_BLOCKING_TYPES)


@contextmanager
def full_float32(device: torch.device | str) -> Iterator[None]:
    """No TF32, which importing SpeechBrain turns on: scores must not depend on what was imported."""
    is_cuda = torch.device(device).type == "cuda"
    backends: list[Any] = [torch.backends.cuda.matmul, torch.backends.cudnn] if is_cuda else []
    before = [backend.allow_tf32 for backend in backends]
    try:
        for backend in backends:
            backend.allow_tf32 = False
        yield
    finally:
        for backend, allowed in zip(backends, before, strict=True):
            backend.allow_tf32 = allowed
