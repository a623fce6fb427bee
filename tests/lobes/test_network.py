import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

import glmt_lobes as lobes
from glmt_lobes.core.yaml_trees import SHIPPED
from glmt_lobes.lobes.cpu.dropout import dropout
from glmt_lobes.recipe.settings import Settings


@pytest.fixture(params=[("gl", "ps"), ("gl", "pt"), ("mt", "student"), ("baseline", "student")], ids=str)
def detector(request):
    stage, network = request.param
    hparams = Settings(SHIPPED[stage], ["toy"]).build(3)
    return lobes.Detector(hparams["compute_features"], hparams["normalizer"], hparams[network]).eval()


def test_a_padded_clip_scores_as_it_does_alone(detector):
    clips = [torch.randn(samples) for samples in (24000, 12345, 700, 1)]
    lengths = torch.tensor([len(clip) / 24000 for clip in clips])
    frames, tags = detector(pad_sequence(clips, batch_first=True, padding_value=5.0), lengths)
    for row, clip in enumerate(clips):
        alone = detector(clip[None])
        assert alone[0].shape[1] == detector.frame_count(len(clip))
        torch.testing.assert_close((frames[row, : alone[0].shape[1]], tags[row]), (alone[0][0], alone[1][0]))


def test_the_gpus_path_gives_the_cpus_scores(detector, monkeypatch):
    waveforms, lengths = torch.randn(3, 16000), torch.tensor([0.3, 1.0, 0.6])
    expected = detector(waveforms, lengths)
    monkeypatch.setenv("GLMT_CPU_KERNELS", "0")
    torch.testing.assert_close(detector(waveforms, lengths), expected)


def test_digital_silence_scores_zero(detector):
    frames, tags = detector(torch.zeros(1, 16000))
    assert not frames.any() and not tags.any()


def test_eatp_by_hand():
    pooling = lobes.EmbeddingAttentionPooling(input_size=2, n_classes=1)
    sequence = torch.tensor([[[1.0, 0.0], [0.0, 1.0]]])
    assert pooling(sequence)[0].tolist() == [[[0.5, 0.5]]]
    pooling.weight.data[0, 0] = 2 * torch.tensor(3.0).log()  # Divided by d = 2, the weights are 3 to 1.
    embedding, logits = pooling(sequence)
    assert embedding.flatten().tolist() == pytest.approx([0.75, 0.25])
    assert logits.flatten().tolist() == pytest.approx([2.1972246, 0])


@pytest.mark.parametrize(("over", "expected"), [("time", 0.75), ("classes", 0.6)])
def test_iatp_by_hand(over, expected):
    pooling = lobes.InstanceAttentionPooling(input_size=2, n_classes=2, softmax_over=over)
    pooling.linear.load_state_dict({"weight": torch.eye(2), "bias": torch.zeros(2)})
    states = torch.tensor([[[3.0, 1.0], [1.0, 1.0]]]).log()
    assert pooling(torch.tensor([[[1.0, 0.0], [0.0, 0.0]]]), states)[0, 0].item() == pytest.approx(expected)


@pytest.mark.parametrize("rate", [0.3, 0.5])
def test_dropout_has_its_rate_and_follows_torchs_seed(rate):
    ones = torch.ones(8, 16, 50, 32).contiguous(memory_format=torch.channels_last)
    outputs = []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        outputs.append(dropout(ones, rate, training=True))
    assert torch.equal(outputs[0], outputs[1]) and not torch.equal(outputs[0], outputs[2])
    assert outputs[0].unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert ((outputs[0] == 0).float().mean(dim=(0, 2, 3)) - rate).abs().max() < 0.02
    assert dropout(ones, rate, training=False) is ones


def test_the_baselines_closed_gate_is_dropout(monkeypatch):
    ours = lobes.BaselineFrontEnd(4, filters=[3], time_pooling=[2], band_pooling=[2], dropout=0.25)
    block, features, dropped = ours.blocks[0], torch.randn(2, 6, 4), (torch.rand(2, 3, 6, 4) < 0.25).float()
    monkeypatch.setattr("glmt_lobes.lobes.cpu.dropout.dropped_like", lambda *_: dropped.clone())
    maps = block.norm(block.conv(features[:, None]))
    gated = block.gate(maps.movedim(1, 3)).movedim(3, 1) * maps.sigmoid()
    expected = torch.nn.functional.avg_pool2d(gated * (1 - dropped) / 0.75, 2).movedim(1, 3).flatten(2)
    outputs = (ours(features), expected)
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(
        *(torch.autograd.grad(out.sum(), [*ours.parameters()]) for out in outputs), atol=1e-4, rtol=1e-4
    )
