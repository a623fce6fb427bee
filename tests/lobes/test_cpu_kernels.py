"""The kernels stand in for stock layers only, and can be turned off."""

import pytest
import torch
from torch import nn

import glmt_lobes as lobes

FEATURES = torch.randn(2, 9, 16, generator=torch.Generator().manual_seed(0))


def network(front_end):
    torch.manual_seed(0)
    if front_end == "ps":  # 128 filters make the second convolution worth its kernel.
        lobe = lobes.PSFrontEnd(16, [4, 128], [5, 3], [4, 4])
    else:
        lobe = lobes.BaselineFrontEnd(16, [4, 128], [2, 1], [4, 4])
    heads = {
        "frame_scorer": lobes.FrameScorer(128, 2, hidden_size=3),
        "instance_pooling": lobes.InstanceAttentionPooling(6, 2),
    }
    return lobes.EventNetwork(lobe, **heads).eval()


@pytest.mark.parametrize("front_end", ["ps", "baseline"])
def test_a_hook_on_any_layer_fires(front_end):
    for name, layer in (model := network(front_end)).named_modules():
        if not isinstance(layer, nn.ModuleList):
            calls = []
            with layer.register_forward_hook(lambda *_, calls=calls: calls.append(None)):
                model(FEATURES)
            assert len(calls) == 1, name


def test_a_global_hook_sees_every_layer():
    model, called = network("ps"), set()
    with nn.modules.module.register_module_forward_pre_hook(lambda layer, _: called.add(layer)):
        model(FEATURES)
    assert called == {layer for layer in model.modules() if not isinstance(layer, nn.ModuleList)}


class Doubled(nn.Conv2d):
    def forward(self, maps):
        return 2 * super().forward(maps)


def dilate(block):
    block.conv.dilation, block.conv.padding = (2, 2), tuple(2 * side for side in block.conv.padding)


@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize(
    "change",
    [
        dilate,
        lambda block: setattr(block.conv, "padding_mode", "replicate"),
        lambda block: setattr(block.conv, "bias", None),
        lambda block: setattr(block.conv, "__class__", Doubled),
        lambda block: nn.utils.parametrize.register_parametrization(block.conv, "weight", nn.Softplus()),
        lambda block: setattr(block, "norm", nn.InstanceNorm2d(block.conv.out_channels)),
    ],
)
def test_a_changed_layer_computes_what_plain_pytorch_does(place, change, monkeypatch):
    front_end = network("ps").front_end
    before = front_end(FEATURES)
    change(front_end.blocks[place])
    after = front_end(FEATURES)
    monkeypatch.setenv("GLMT_CPU_KERNELS", "0")
    torch.testing.assert_close(after, front_end(FEATURES), atol=1e-4, rtol=1e-4)
    assert not torch.allclose(after, before, atol=1e-3)


def test_they_are_on_by_default_and_off_by_the_environment(monkeypatch):
    model, calls = network("ps"), []
    for kind in (nn.Conv2d, nn.LSTM):
        monkeypatch.setattr(
            kind, "forward", lambda *given, plain=kind.forward: calls.append(None) or plain(*given)
        )
    model(FEATURES)
    assert not calls
    monkeypatch.setenv("GLMT_CPU_KERNELS", "0")
    model(FEATURES)
    assert len(calls) == 3
