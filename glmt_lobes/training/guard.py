"""Skipping a step whose loss or gradients are not finite, without waiting for the GPU to say so."""

import torch
from torch import Tensor, nn


class StepGuard:
    """Made before the forward pass, which can already poison BatchNorm's running statistics."""

    def __init__(self, modules: nn.Module) -> None:
        self.buffers = [buffer for buffer in modules.buffers() if buffer.is_floating_point()]
        self.before = self._joined()

    def _joined(self) -> Tensor:
        return torch.cat([buffer.flatten() for buffer in self.buffers])

    @torch.no_grad()
    def step(self, optimizer: torch.optim.Optimizer, max_grad_norm: float | None) -> Tensor:
        """Step, or undo the batch's traces. Returns whether the step was taken."""
        finite = torch.tensor(True)
        for group in optimizer.param_groups:
            parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
            norm = nn.utils.get_total_norm([parameter.grad for parameter in parameters])
            if max_grad_norm is not None and max_grad_norm > 0:
                nn.utils.clip_grads_with_norm_(parameters, max_grad_norm, norm)
            finite = finite & norm.isfinite()
        after = self._joined()
        kept = torch.where(finite & after.isfinite().all(), after, self.before)
        pieces = kept.split([buffer.numel() for buffer in self.buffers])
        torch._foreach_copy_(
            self.buffers, [new.view_as(old) for old, new in zip(self.buffers, pieces, strict=True)]
        )
        if optimizer.defaults.get("fused"):
            # The flag by which PyTorch's gradient scaler has a fused optimizer skip a step.
            vars(optimizer).update(found_inf=(~finite).float(), grad_scale=None)
            optimizer.step()
        elif finite:
            optimizer.step()
        return finite
