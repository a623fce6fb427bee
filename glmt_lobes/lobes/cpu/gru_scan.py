"""A GRU layer for the CPU, where PyTorch has no fused one and spends its time on tiny operations.

Both directions advance together, and the backward pass does all that it can for every step at once.
"""

from typing import Any

import torch
from torch import Tensor


def gru_layer(steps: Tensor, weights: list[list[Tensor]]) -> Tensor:
    """`[direction, batch, time, feature]` to states, given each direction's weights in `nn.GRU`'s order."""
    of_input, of_state, input_bias, state_bias = map(torch.stack, zip(*weights, strict=True))
    inputs = torch.baddbmm(input_bias[:, None], steps.flatten(1, 2), of_input.transpose(1, 2))
    inputs = inputs.unflatten(1, steps.shape[1:3]).permute(2, 0, 1, 3).contiguous()
    return _Scan.apply(inputs, of_state, state_bias).permute(1, 2, 0, 3)


class _Scan(torch.autograd.Function):
    """Tensors are `[time, direction, batch, feature]`; gates are reset, update and candidate."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, matrix: Tensor, bias: Tensor) -> Tensor:
        size = matrix.shape[2]
        gates, candidates = (
            part.clone(memory_format=torch.contiguous_format) for part in inputs.split(2 * size, 3)
        )
        recurrent = torch.empty_like(inputs)
        states = inputs.new_zeros(len(inputs) + 1, *candidates.shape[1:])
        transposed, bias = matrix.transpose(1, 2).contiguous(), bias[:, None]
        per_step = (
            states[:-1],
            states[1:],
            recurrent,
            *recurrent.split(2 * size, 3),
            gates,
            *gates.chunk(2, 3),
            candidates,
        )
        for before, after, product, to_gates, to_candidate, both, reset, update, candidate in zip(
            *per_step, strict=True
        ):
            torch.baddbmm(bias, before, transposed, out=product)
            both.add_(to_gates).sigmoid_()
            torch.lerp(candidate.addcmul_(reset, to_candidate).tanh_(), before, update, out=after)
        ctx.save_for_backward(matrix, states, gates, candidates, recurrent[..., 2 * size :])
        return states[1:].clone()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        matrix, states, gates, candidates, to_candidate = ctx.saved_tensors
        before, (reset, update) = states[:-1], gates.chunk(2, 3)
        # How each new state moves with each gate's input.
        by_candidate = (1 - update) * (1 - candidates.square())
        by_reset = by_candidate * to_candidate * reset * (1 - reset)
        by_update = (before - candidates) * update * (1 - update)
        recurrent = torch.stack([by_reset, by_update, by_candidate * reset], dim=3)
        of_states = torch.cat([torch.zeros_like(states[:1]), gradients[0]])
        per_step = (
            of_states[:-1],
            of_states[1:],
            of_states[1:, :, :, None],
            update,
            recurrent,
            recurrent.flatten(3),
        )
        for earlier, later, spread, kept, slopes, flat in reversed(list(zip(*per_step, strict=True))):
            slopes.mul_(spread)
            earlier.addcmul_(later, kept).baddbmm_(flat, matrix)
        of_inputs = torch.cat([recurrent[:, :, :, :2].flatten(3), by_candidate * of_states[1:]], dim=3)
        recurrent = recurrent.flatten(3)
        return of_inputs, torch.einsum("tdbg,tdbh->dgh", recurrent, before), recurrent.sum((0, 2))
