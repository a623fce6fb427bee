import re
import shutil
import sys
from pathlib import Path

import pytest
import torch

from glmt_lobes import cli
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.formats.labels import read_labels
from glmt_lobes.inference.model_folder import load_model
from tests.inference.tiny import FORMAT_1, FRONT_ENDS, TOY_MODEL, architecture, save_untrained

onnxruntime = pytest.importorskip("onnxruntime")
onnx_export = pytest.importorskip("glmt_lobes.inference.onnx_export")


@pytest.fixture(scope="module")
def toy_graph(tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "toy.onnx"
    assert cli.main(["export", str(TOY_MODEL), "--output", str(path)]) == 0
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
    monkeypatch.setattr(onnx_export, "_trace", lambda _: onnx_export.onnx.load(toy_graph))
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
