"""The encoders here have random weights: these tests are about plumbing, not accuracy."""

import shutil
import sys

import pytest
import torch

from glmt_lobes import PretrainedEncoder, SoundEventDetector
from tests.recipe.runs import checkpoint, read_json, train

transformers = pytest.importorskip("transformers")


def whisper():
    sizes = {
        f"{part}_{key}": size
        for part in ("encoder", "decoder")
        for key, size in [("layers", 2), ("attention_heads", 2), ("ffn_dim", 8)]
    }
    return transformers.WhisperModel(
        transformers.WhisperConfig(d_model=8, **sizes)
    ), transformers.WhisperFeatureExtractor()


def ast():
    config = transformers.ASTConfig(
        hidden_size=8, num_hidden_layers=2, num_attention_heads=2, intermediate_size=8, max_length=256
    )
    return transformers.ASTModel(config), transformers.ASTFeatureExtractor(max_length=256)


def saved(family, folder):
    torch.manual_seed(0)
    model, extractor = family()
    model.save_pretrained(folder)
    extractor.save_pretrained(folder)
    return model.eval(), extractor


def test_whisper_without_padding_is_the_stock_encoder_on_thirty_seconds(tmp_path):
    model, extractor = saved(whisper, tmp_path)
    waveform = torch.randn(1, 480000) / 10
    inputs = extractor(waveform[0].numpy(), sampling_rate=16000, return_tensors="pt").input_features
    expected = model.encoder(inputs, output_hidden_states=True).hidden_states[1]
    torch.testing.assert_close(
        PretrainedEncoder(str(tmp_path), [1])(waveform).float(), expected, atol=0.02, rtol=0.02
    )


@pytest.mark.parametrize(("family", "steps"), [(whisper, [1, 200, 1600]), (ast, [1, 40, 312])])
def test_embeddings_follow_the_length_of_the_audio(tmp_path, family, steps):
    saved(family, tmp_path)
    encoder = PretrainedEncoder(str(tmp_path), [1, 2])
    shapes = [encoder(torch.randn(1, samples)).shape for samples in (160, 64000, 512000)]
    assert [shape[1] for shape in shapes] == pytest.approx(steps, abs=1)
    assert {shape[2] for shape in shapes} == {16}


@pytest.mark.parametrize("family", [whisper, ast])
def test_the_encoder_is_needed_only_to_fill_the_cache_and_results_name_it(
    toy_corpus, tmp_path, monkeypatch, family
):
    saved(family, tmp_path / "encoder")
    presets = "--preset=plus,pretrained"
    encoder = [
        f"--tag_encoder={{source: {tmp_path / 'encoder'}, layers: [2]}}",
        "--encoder_size=8",
    ]
    assert train("gl", toy_corpus, tmp_path / "gl", presets, *encoder) == 0
    shutil.rmtree(tmp_path / "encoder")
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert train("mt", toy_corpus, tmp_path / "mt", presets, "--pretrained_ps", *encoder) == 0
    assert read_json(tmp_path / "mt" / "results.json")["outside_data"] == str(tmp_path / "encoder")
    assert checkpoint(tmp_path / "mt")["distillation.linear.weight"].shape[0] == 8
    assert len(SoundEventDetector.from_hparams(tmp_path / "mt" / "model").labels) == 4
