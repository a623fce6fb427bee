import itertools
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

from glmt_lobes import LogMel, cli
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.formats.labels import read_labels
from glmt_lobes.inference.model_folder import load_model
from glmt_lobes.inference.onnx_stft import with_matrix_stft
from tests.inference.tiny import FORMAT_1, FRONT_ENDS, TOY_MODEL, architecture, save_untrained

onnxruntime = pytest.importorskip("onnxruntime")
onnx_export = pytest.importorskip("glmt_lobes.inference.onnx_export")


@pytest.fixture(scope="module")
def toy_graph(tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "toy.onnx"
    assert (
        cli.main(
            ["export", str(TOY_MODEL), "--output", str(path), "--test_clip", str(FORMAT_1 / "clip.flac")]
        )
        == 0
    )
    return path


def assert_same_scores(path, detector):
    session = onnxruntime.InferenceSession(path)
    for shape in [(1, 1), (4, 1600), (1, 16319), (2, 16320), (1, 160000)]:
        waveforms = 0.1 * torch.randn(shape)
        waveforms[-1, 5000:12000] = 0
        outputs = session.run(["frame_scores", "clip_scores"], {"waveforms": waveforms.numpy()})
        for output, expected in zip(outputs, detector(waveforms), strict=True):
            torch.testing.assert_close(torch.from_numpy(output), expected, rtol=0, atol=1e-4)


def test_the_docs_get_the_models_events_from_the_graph_alone(toy_graph, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model").mkdir()
    shutil.copy(toy_graph, "model/model.onnx")
    shutil.copy(FORMAT_1 / "clip.flac", "kitchen.flac")
    page, names = (Path(__file__).parents[2] / "docs/model-folder.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names)
    assert tuple(names["events"]) == read_labels(FORMAT_1 / "events.tsv").events["clip.flac"]
    shapes = [output.shape for output in names["session"].get_outputs()]
    assert shapes == [["batch", "frames", 4], ["batch", 4]]


def test_detect_gives_the_models_events_from_the_graph_without_torch(toy_graph, tmp_path):
    script = (
        "import sys; from glmt_lobes import cli; sys.exit(cli.main(sys.argv[1:]) or 'torch' in sys.modules)"
    )
    command = ["detect", toy_graph, FORMAT_1 / "clip.flac", "--timeline", tmp_path / "a.html"]
    done = subprocess.run([sys.executable, "-c", script, *command], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, (FORMAT_1 / "events.tsv").read_text())


def test_a_file_of_the_first_release_detects(capsys):
    assert cli.main(["detect", str(FORMAT_1 / "model.onnx"), str(FORMAT_1 / "clip.flac")]) == 0
    assert capsys.readouterr().out == (FORMAT_1 / "events.tsv").read_text()


def test_any_other_file_gets_one_line(capsys):
    assert cli.main(["detect", *[str(FORMAT_1 / "clip.flac")] * 2]) == 1
    assert "is not a model that `glmt export` wrote" in capsys.readouterr().err


def test_a_port_that_follows_the_page_gives_the_test_clips_scores(toy_graph):
    session, expected = (
        onnxruntime.InferenceSession(toy_graph),
        json.loads(toy_graph.with_suffix(".test.json").read_text()),
    )
    samples, rate = soundfile.read(toy_graph.with_suffix(".test.wav"), dtype="float32")
    facts = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    hop = facts["frame_hop"]
    step = round(facts["window_seconds"] / 2 * rate / hop)
    joined = np.zeros((len(samples) // hop + 1, 2, 4))
    for start in itertools.count(0, step):
        frames, clip = session.run(
            None, {"waveforms": samples[None, start * hop : (start + 2 * step) * hop - 1]}
        )
        for i, scores in enumerate(frames[0]):
            weight = i / (step - 1) if start and i < step else 1
            joined[start + i] += weight * (np.stack([scores, clip[0]]) - joined[start + i])
        if len(samples) < (start + 2 * step) * hop:
            break
    assert start and expected["events"]
    np.testing.assert_allclose(
        joined, np.stack([expected["frame_scores"], expected["clip_scores"]], 1), atol=1e-4
    )


@pytest.mark.parametrize("n_fft", [64, 400, 512, 1024, 2048])
def test_the_matrix_spectrum_is_the_ffts(n_fft):
    plain, waveforms = LogMel(n_fft=n_fft, n_mels=16), torch.randn(2, 5000)
    torch.testing.assert_close(with_matrix_stft(plain)(waveforms), plain(waveforms), atol=1e-3, rtol=0)


def test_an_lstm_takes_any_batch_and_length(toy_graph):
    assert_same_scores(toy_graph, load_model(TOY_MODEL).detector)


@pytest.mark.parametrize(("front_end", "rnn"), [("baseline", "gru"), ("pt", None)])
def test_the_other_lobes_export_too(tmp_path, front_end, rnn):
    detector = save_untrained(tmp_path, architecture(FRONT_ENDS[front_end], rnn))
    assert cli.main(["export", str(tmp_path)]) == 0
    assert_same_scores(tmp_path / "model.onnx", detector)


def test_the_graph_names_no_source_file(toy_graph):
    assert b".py" not in toy_graph.read_bytes()


def test_a_graph_that_scores_otherwise_is_not_written(toy_graph, tmp_path, monkeypatch):
    saved = load_model(TOY_MODEL)
    saved.detector.network.frame_scorer.linear.bias.data += 5
    monkeypatch.setattr(onnx_export, "_graphs", lambda _: (onnx_export.onnx.load(toy_graph), None))
    with pytest.raises(GlmtError, match="differ"):
        onnx_export.export_onnx(saved, tmp_path / "wrong.onnx")
    assert not list(tmp_path.iterdir())


def test_an_earlier_file_is_kept(toy_graph, capsys):
    assert cli.main(["export", str(TOY_MODEL), "-o", str(toy_graph)]) == 1
    assert "--overwrite" in capsys.readouterr().err


def test_a_missing_extra_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.delitem(sys.modules, "glmt_lobes.inference.onnx_export")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert cli.main(["export", str(TOY_MODEL), "-o", str(tmp_path / "a.onnx")]) == 1
    assert "pip install '.[onnx]'" in capsys.readouterr().err
