"""Muon (Jordan et al., 2024), which needs fewer steps than Adam. PyTorch's own takes no convolutions."""

from typing import Any

import torch
from torch import Tensor

from glmt_lobes.lobes.precision import has_bf16

#: Matrices with a shorter side are left to Adam.
_LEAST_SIDE = 16
_MOMENTUM = 0.95
#: Five rounds of this quintic take every singular value that is not tiny to between 0.7 and 1.2.
_QUINTIC, _ROUNDS = (3.4445, -4.775, 2.0315), 5
#: The root mean square of Adam's usual update, so that one learning rate serves both.
_UPDATE_SIZE = 0.2


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with singular values near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_ROUNDS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


class Muon(torch.optim.Adam):
    """Orthogonalised momentum and weight decay for kernels and matrices, and Adam for the rest.

    Arguments
    ---------
    params : iterable
        Parameters, or groups of them.
    lr, weight_decay : float
        One rate serves both parts. Only the matrices decay.
    n_classes : int
        A matrix with a row for each class is a head, and Adam's: here, a rare class's row would move as far
        as a common one's.
    bf16 : bool
        Orthogonalise in bf16 where the hardware has it, which is three times quicker and exact enough.

    Example
    -------
    >>> Muon(torch.nn.Linear(32, 32).parameters(), lr=0.005).defaults["lr"]
    0.005
    """

    def __init__(
        self, params: Any, lr: float, weight_decay: float = 0.1, n_classes: int = 0, bf16: bool = False
    ) -> None:
        super().__init__(params, lr, fused=True)
        self.matrix_decay, self.n_classes, self.bf16 = weight_decay, n_classes, bf16

    def _is_matrix(self, weight: Tensor) -> bool:
        is_head = weight.ndim == 2 and len(weight) == self.n_classes
        return weight.ndim > 1 and not is_head and min(len(weight), weight[0].numel()) >= _LEAST_SIDE

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Uses up the matrices' gradients."""
        # Set where a step is to be skipped, as for any fused optimizer.
        skipped = getattr(self, "found_inf", torch.zeros(())).bool()
        for group in self.param_groups:
            for weight in filter(self._is_matrix, group["params"]):
                if weight.grad is not None:
                    self._step_matrix(weight, weight.grad, group["lr"], skipped)
                    weight.grad = None
        super().step()

    def _step_matrix(self, weight: Tensor, gradient: Tensor, lr: float, skipped: Tensor) -> None:
        state = self.state[weight]
        if not state:  # Adam expects a step count in each state that it loads.
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        momentum = state["momentum"].lerp(gradient, 1 - _MOMENTUM)
        dtype = torch.bfloat16 if self.bf16 and has_bf16(weight.device) else weight.dtype
        direction = orthogonalised(gradient.lerp(momentum, _MOMENTUM).flatten(1).to(dtype)).to(weight.dtype)
        update = direction.reshape_as(weight) * (_UPDATE_SIZE * max(direction.shape) ** 0.5)
        weight.sub_(torch.where(skipped, 0, update.add_(weight, alpha=self.matrix_decay)), alpha=lr)
        state["momentum"] = torch.where(skipped, state["momentum"], momentum)
