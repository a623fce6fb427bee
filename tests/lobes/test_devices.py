from contextlib import contextmanager
from unittest import mock

import torch

from glmt_lobes.gpu import full_float32, upload
from glmt_lobes.lobes.devices import choose_device, choose_precision


def test_only_uploads_to_cuda_go_without_waiting():
    for device, non_blocking in {"cuda:1": True, "mps": False, "cpu": False}.items():
        upload(tensor := mock.Mock(), device)
        tensor.to.assert_called_once_with(device, non_blocking=non_blocking)


def test_auto_passes_over_a_gpu_that_runs_no_kernel(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(
        torch,
        "ones",
        lambda *_, device: mock.Mock(add=mock.Mock(side_effect=RuntimeError("no kernel image"))),
    )
    assert choose_device("auto") == "cpu" and "no kernel image" in caplog.text


def test_bf16_is_asked_of_the_gpu_in_use(monkeypatch):
    current = [0]

    @contextmanager
    def device(chosen):
        current.append(chosen.index)
        yield
        current.pop()

    monkeypatch.setattr(torch.cuda, "device", device)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: current[-1] == 1)
    assert [choose_precision("auto", f"cuda:{index}") for index in (0, 1)] == ["fp32", "bf16"]


def test_tf32_is_off_while_scoring_and_then_as_it_was():
    backends = torch.backends.cuda.matmul, torch.backends.cudnn
    before = [backend.allow_tf32 for backend in backends]
    with full_float32("cuda"):
        assert not any(backend.allow_tf32 for backend in backends)
    assert any(before) and [backend.allow_tf32 for backend in backends] == before
