from copy import deepcopy

import pytest
import torch
from torch import nn

from glmt_lobes import Muon
from glmt_lobes.training.muon import orthogonalised


@pytest.mark.parametrize("shape", [(16, 40), (40, 16)])
def test_singular_vectors_stay_and_singular_values_come_near_one(shape):
    torch.manual_seed(0)
    matrix = torch.randn(shape) * 1e3
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalised(matrix) @ right.T
    torch.testing.assert_close(values, values.diag().diag(), atol=1e-4, rtol=0)
    assert values.diag().min() > 0.65 and values.diag().max() < 1.25


def test_kernels_move_as_in_pytorchs_muon_and_the_rest_as_in_adam():
    torch.manual_seed(0)
    ours = [nn.Parameter(torch.randn(shape)) for shape in [(16, 4, 3, 3), (3, 20), (20,), (40, 20)]]
    start = deepcopy(ours)
    theirs = [nn.Parameter(ours[0].detach().flatten(1).clone()), *deepcopy(ours[1:])]
    optimizers = [
        Muon(ours, lr=0.01, n_classes=40),
        torch.optim.Muon(theirs[:1], lr=0.01, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(theirs[1:], lr=0.01),
    ]
    for _ in range(4):
        for weight, twin in zip(ours, theirs, strict=True):
            weight.grad = torch.randn_like(weight)
            twin.grad = weight.grad.reshape_as(twin).clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours[1:], theirs[1:])
    moved = theirs[0] - start[0].flatten(1)
    # PyTorch's works in bf16.
    assert (ours[0].flatten(1) - theirs[0]).norm() < 0.03 * moved.norm()


def test_a_loaded_state_continues_exactly():
    def step(layer, optimizer, seed):
        torch.manual_seed(seed)
        optimizer.zero_grad()
        layer(torch.randn(4, 16)).square().sum().backward()
        optimizer.step()

    layer = nn.Linear(16, 16)
    optimizer = Muon(layer.parameters(), lr=0.01)
    step(layer, optimizer, 0)
    twin = deepcopy(layer)
    loaded = Muon(twin.parameters(), lr=0.01)
    loaded.load_state_dict(deepcopy(optimizer.state_dict()))
    step(layer, optimizer, 1)
    step(twin, loaded, 1)
    torch.testing.assert_close(twin.state_dict(), layer.state_dict(), rtol=0, atol=0)
