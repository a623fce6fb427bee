"""A model as one ONNX graph, from waveforms to scores. Needs the `onnx` extra."""

import base64
import copy
import json
import logging
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import onnxscript  # noqa: F401  (PyTorch's exporter needs it; a missing extra should show at once)
import torch

from glmt_lobes import __version__
from glmt_lobes.core.errors import GlmtError, reporting
from glmt_lobes.core.files import replacing
from glmt_lobes.inference.model_folder import SavedModel
from glmt_lobes.inference.onnx_rnn import replace_rnns
from glmt_lobes.inference.onnx_runtime import FORMAT_VERSION
from glmt_lobes.inference.onnx_stft import with_matrix_stft
from glmt_lobes.lobes.network import Detector

INPUT, OUTPUTS = "waveforms", ("frame_scores", "clip_scores")
_ENCODED, _OPSET = "encoded", 18
_TOLERANCE = 1e-3


def export_onnx(saved: SavedModel, path: Path) -> None:
    """Write the graph, once ONNX Runtime has given the model's scores with it."""
    model, halves = _graphs(saved.detector)
    metadata = {
        "format_version": FORMAT_VERSION,
        "glmt_version": __version__,
        "labels": saved.labels,
        "sample_rate": saved.detector.sample_rate,
        "frame_hop": saved.detector.grid.hop,
        "window_seconds": saved.window_seconds,
        "decoding": asdict(saved.decoding),
        "halves": halves,
    }
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    content = model.SerializeToString()
    _check(content, saved.detector)
    with replacing(path) as partial:
        partial.write_bytes(content)


class _Half(torch.nn.Module):
    def __init__(self, detector: Detector, method: str) -> None:
        super().__init__()
        self.detector, self.method = detector, method

    def forward(self, inputs: torch.Tensor) -> Any:
        return getattr(self.detector, self.method)(inputs)


def _graphs(detector: Detector) -> tuple[onnx.ModelProto, dict[str, Any] | None]:
    """The whole graph, and for `glmt detect` its halves, which ONNX Runtime could not run apart."""
    traced, waveforms = (
        copy.deepcopy(detector),
        torch.zeros(2, 64 * detector.grid.hop + 4 * detector.sample_rate),
    )
    replace_rnns(traced)
    traced.features = with_matrix_stft(traced.features)
    halves: dict[str, Any] | None = None
    if detector.reach is None:
        model = _trace(traced, waveforms, INPUT, OUTPUTS)
    else:
        encoder = _trace(_Half(traced, "encode"), waveforms, INPUT, [_ENCODED])
        heads = _trace(_Half(traced, "score_encoded"), detector.encode(waveforms).detach(), _ENCODED, OUTPUTS)
        parts = {"encoder": encoder, "heads": heads}
        halves = {name: base64.b64encode(part.SerializeToString()).decode() for name, part in parts.items()}
        halves["reach"] = detector.reach
        heads = onnx.compose.add_prefix(heads, "heads/", rename_outputs=False)
        del heads.graph.value_info[:]  # Its names for sizes are not the encoder's.
        model = onnx.compose.merge_models(encoder, heads, [(_ENCODED, f"heads/{_ENCODED}")])
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_param = "frames"
    return model, halves


def _trace(
    traced: torch.nn.Module, example: torch.Tensor, name: str, outputs: Sequence[str]
) -> onnx.ModelProto:
    exporter_log = logging.getLogger("torch.onnx")
    level = exporter_log.level
    try:
        exporter_log.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                traced,
                (example,),
                input_names=[name],
                output_names=outputs,
                dynamic_shapes=({0: "batch", 1: "samples" if name == INPUT else "frames"},),
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise GlmtError(f"PyTorch cannot export this model's lobes: {cause}") from error
    finally:
        exporter_log.setLevel(level)
    assert program is not None
    model = program.model_proto
    # The exporter's notes hold stack traces, with the paths of the user's machine.
    for item in (model.graph, *model.graph.node):
        item.ClearField("metadata_props")
    return model


@torch.no_grad()
def _check(content: bytes, detector: Detector) -> None:
    """Tracing can fix a size without a word, so try others than it saw."""
    noise = np.random.default_rng(0)
    for batch, seconds in ((1, 0.1), (3, 2.345)):
        waveforms = noise.normal(0, 0.1, (batch, round(seconds * detector.sample_rate))).astype(np.float32)
        with reporting("ONNX Runtime cannot run the graph"):
            outputs = onnxruntime.InferenceSession(content).run(OUTPUTS, {INPUT: waveforms})
        for output, expected in zip(outputs, detector(torch.from_numpy(waveforms)), strict=True):
            if output.shape != expected.shape or not np.abs(output - expected.numpy()).max() < _TOLERANCE:
                raise GlmtError("the graph's scores differ from the model's, so it is not written")
