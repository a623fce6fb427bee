"""Every fast path against the plain PyTorch version, in float64, where rounding cannot flip a maximum."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import glmt_lobes as lobes
from benchmarks import plain
from glmt_lobes.lobes.cpu import fused_input_block
from glmt_lobes.lobes.cpu.band_convolution import convolve_by_transform

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


@st.composite
def batches(draw, bands, most_frames=12):
    """Features and frame counts. Padding holds rubbish; silence and repeats make maxima tie."""
    torch.manual_seed(draw(st.integers(0, 1000)))
    batch, frames = draw(st.integers(2, 3)), draw(st.integers(1, most_frames))
    features = torch.randn(batch, frames, bands, dtype=torch.float64)
    texture = draw(st.sampled_from(["noise", "noise", "one silent clip", "flat bands"]))
    if texture == "one silent clip":
        features[0] = -3
    elif texture == "flat bands":
        features[:, :, bands // 3 :] = features[:, :, :1]
    counts = draw(
        st.none() | st.lists(st.integers(1, frames), min_size=batch, max_size=batch).map(torch.tensor)
    )
    return features, counts


def twins(ours, reference, device):
    with torch.no_grad():
        for name, tensor in reference.state_dict().items():
            if tensor.is_floating_point():
                tensor.uniform_(0.5, 1.5) if "running_var" in name else tensor.add_(
                    torch.randn_like(tensor) / 9
                )
            if "norm" in name and name.endswith("weight"):
                tensor[::2] *= -1
    ours.load_state_dict(reference.state_dict())
    return ours.to(device, torch.float64), reference.to(device, torch.float64)


def assert_same(ours, reference, our_outputs, reference_outputs):
    close = {"rtol": 1e-6, "atol": 1e-7}
    torch.testing.assert_close(our_outputs, reference_outputs, **close)
    directions = [torch.randn_like(output) for output in reference_outputs]
    torch.autograd.backward(our_outputs, directions)
    torch.autograd.backward(reference_outputs, directions)
    gradients = [{name: p.grad for name, p in model.named_parameters()} for model in (ours, reference)]
    torch.testing.assert_close(*gradients, **close)
    torch.testing.assert_close(ours.state_dict(), reference.state_dict(), **close)


def assert_same_front_end(ours, reference, batch, training, device):
    features, counts = batch
    ours, reference = twins(ours.train(training), reference.train(training), device)
    lengths = None if counts is None else counts / features.shape[1]
    features, counts = features.to(device), None if counts is None else counts.to(device)
    assert_same(ours, reference, [ours(features, lengths)], [reference(features, counts)[0]])
    with torch.no_grad():
        torch.testing.assert_close(ours(features, lengths), reference(features, counts)[0])


@pytest.mark.parametrize("device", DEVICES)
@given(
    st.sampled_from([(5, 5, 3), (3, 3, 3), (7, 1, 5)]),
    st.sampled_from([(4, 2, 2), (1, 3, 2), (8, 2, 1)]),
    st.integers(16, 35).flatmap(batches),
    st.booleans(),
)
def test_ps_front_end(device, kernel_sizes, band_pooling, batch, training):
    shape = ((5, 41, 4), kernel_sizes, band_pooling)
    ours = lobes.PSFrontEnd(batch[0].shape[2], *shape)
    assert_same_front_end(ours, plain.PSFrontEnd(*shape), batch, training, device)


@settings(max_examples=3)
@given(batches(128))
def test_ps_front_end_at_the_papers_size_in_several_pieces(batch):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fused_input_block, "_PIECE_VALUES", 3 * 128 * 160)
        assert_same_front_end(lobes.PSFrontEnd(), plain.PSFrontEnd(), batch, True, "cpu")


def test_ps_front_end_passes_gradients_to_an_input_that_wants_them():
    shape = ((3, 3, 3), (5, 5, 3), (2, 2, 2))
    ours, reference = twins(lobes.PSFrontEnd(8, *shape), plain.PSFrontEnd(*shape), "cpu")
    features = torch.randn(2, 6, 8, dtype=torch.float64, requires_grad=True)
    outputs = (ours(features), reference(features)[0])
    torch.testing.assert_close(*(torch.autograd.grad(out.square().sum(), features) for out in outputs))


def test_ps_front_end_in_bf16_errs_no_more_than_twice_stock_bf16():
    torch.manual_seed(0)
    ours, reference = lobes.PSFrontEnd(), plain.PSFrontEnd()
    ours.load_state_dict(reference.state_dict())
    features = torch.randn(2, 30, 128)
    exact = reference(features)[0]
    with torch.autocast("cpu", torch.bfloat16):
        our_error, stock_error = ((out - exact).norm() for out in (ours(features), reference(features)[0]))
    assert our_error < 2 * stock_error


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["PTFrontEnd", "BaselineFrontEnd"])
@settings(max_examples=6)
@given(batches(128, most_frames=31), st.booleans())
def test_pooling_front_ends(device, name, batch, training):
    ours, reference = (getattr(source, name)(dropout=0.0) for source in (lobes, plain))
    assert_same_front_end(ours, reference, batch, training, device)


@given(st.integers(1, 20), st.sampled_from([1, 3, 5, 7]), st.integers(1, 6))
def test_band_convolution(bands, size, frames):
    conv = nn.Conv2d(3, 4, size, padding=size // 2).double()
    maps = torch.randn(2, 3, frames, bands, dtype=torch.float64, requires_grad=True)
    outputs = (convolve_by_transform(conv, maps), conv(maps))
    torch.testing.assert_close(*outputs)
    inputs = [maps, *conv.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(out.square().sum(), inputs) for out in outputs))


class Unchanged(nn.Module):
    def __init__(self, with_counts):
        super().__init__()
        self.with_counts = with_counts

    def forward(self, features, lengths):
        return (features, lengths) if self.with_counts else features


@pytest.mark.parametrize("device", DEVICES)
@given(st.sampled_from(["lstm", "gru"]), batches(6))
def test_heads(device, rnn, batch):
    ours = lobes.EventNetwork(
        Unchanged(with_counts=False),
        lobes.EmbeddingAttentionPooling(6, 3),
        lobes.EventScorers(6, 3),
        lobes.FrameScorer(6, 3, rnn, hidden_size=4, dropout=0.0),
        lobes.InstanceAttentionPooling(8, 3),
    )
    layer = getattr(nn, rnn.upper())(6, 4, 2, batch_first=True, bidirectional=True)
    reference = plain.Network(Unchanged(with_counts=True), 6, embedding=True, rnn=layer, classes=3)
    ours, reference = twins(ours, reference, device)
    features, counts = batch
    scores = ours(features.to(device), None if counts is None else counts / features.shape[1])
    expected = reference(features.to(device), None if counts is None else counts.to(device))
    assert_same(ours, reference, [scores.frames, scores.embedding_clip, scores.instance_clip], list(expected))
