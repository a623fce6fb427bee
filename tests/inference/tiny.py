"""Small models, and sounds for them."""

from pathlib import Path

import numpy as np
import torch
from hyperpyyaml import load_hyperpyyaml
from scipy.signal import resample

from glmt_lobes.decoding.settings import build_settings
from glmt_lobes.inference.model_folder import SavedModel, save_model

FORMAT_1 = Path(__file__).parent / "format1"
#: Trained on four-second clips of toy sounds.
TOY_MODEL = FORMAT_1 / "model"

LABELS = ("Bell", "Hiss", "Knock")
FRONT_ENDS = {
    "ps": "!new:glmt_lobes.PSFrontEnd "
    "{n_mels: 16, filters: [4, 8], kernel_sizes: [5, 3], band_pooling: [4, 4]}",
    "pt": "!new:glmt_lobes.PTFrontEnd "
    "{n_mels: 16, filters: [4, 4], time_pooling: [5, 2], band_pooling: [4, 4], projection: 8}",
    "baseline": "!new:glmt_lobes.BaselineFrontEnd "
    "{n_mels: 16, filters: [4, 8], time_pooling: [2, 2], band_pooling: [4, 4]}",
}


def architecture(front_end=FRONT_ENDS["ps"], rnn="lstm"):
    recurrent = f"""\
    frame_scorer: !new:glmt_lobes.FrameScorer {{input_size: 8, n_classes: 3, rnn: {rnn}, hidden_size: 4}}
    instance_pooling: !new:glmt_lobes.InstanceAttentionPooling {{input_size: 8, n_classes: 3}}
"""
    return f"""\
model: !new:glmt_lobes.Detector
  features: !new:glmt_lobes.LogMel {{n_mels: 16}}
  normalizer: !new:glmt_lobes.DomainNormalizer {{n_mels: 16}}
  network: !new:glmt_lobes.EventNetwork
    front_end: {front_end}
    embedding_pooling: !new:glmt_lobes.EmbeddingAttentionPooling {{input_size: 8, n_classes: 3}}
    event_scorers: !new:glmt_lobes.EventScorers {{input_size: 8, n_classes: 3}}
{recurrent if rnn else ""}"""


def save_untrained(folder, text=None, labels=LABELS):
    """Save a model whose weights and statistics are all random, and return it."""
    text = text or architecture()
    torch.manual_seed(0)
    detector = load_hyperpyyaml(text)["model"].eval()
    for name, tensor in detector.state_dict().items():
        if name == "normalizer.deviation":
            tensor.uniform_(10, 20)
        elif name.endswith("running_var"):
            tensor.uniform_(0.5, 2)
        elif tensor.is_floating_point():
            tensor.normal_(0, 0.4)
    save_model(
        folder, SavedModel(detector, labels, 2.0, build_settings({}, labels, [])), text, {"Training": "none"}
    )
    return detector


def sounds(seconds, *events, rate=16000):
    """Quiet noise with the toy model's Beep and Hum, the same sound at any rate."""
    noise = np.random.default_rng(0).normal(0, 0.008, round(seconds * 16000))
    samples = noise if rate == 16000 else resample(noise, round(seconds * rate))
    time = np.arange(len(samples)) / rate
    for label, onset, offset in events:
        partials = {"Beep": [(2500, 1)], "Hum": [(120 * n, 1 / n) for n in range(1, 5)]}[label]
        during = (onset <= time) & (time < offset)
        samples[during] += sum(
            0.08 * gain * np.sin(2 * np.pi * hertz * time[during]) for hertz, gain in partials
        )
    return samples.astype(np.float32)


def assert_near(found, expected, tolerance=0.15):
    assert [event.label for event in found] == [label for label, _, _ in expected]
    times = [(event.onset, event.offset) for event in found]
    np.testing.assert_allclose(times, [event[1:] for event in expected], rtol=0, atol=tolerance)
