"""An exported model as functions of NumPy arrays, with no torch."""

import base64
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from glmt_lobes.core.errors import GlmtError, check_numbers, reporting
from glmt_lobes.core.files import check_format
from glmt_lobes.core.options import check_value
from glmt_lobes.core.types import DecodeSettings, FrameGrid
from glmt_lobes.decoding.store import settings_from_json
from glmt_lobes.inference.parallel import MOST_WORKERS, batched, usable_cores
from glmt_lobes.inference.windows import Clips, Halves, Network, WindowScorer

FORMAT_VERSION = 2  # Format 1 has no halves, and no edges in its decoding.
_FRAMES, _ENCODED_FRAMES, _MOST_WINDOW_SAMPLES = 512, 5120, 2**27


def load_onnx(path: Path, device: str | None = None) -> tuple[WindowScorer, DecodeSettings]:
    try:
        import onnxruntime
    except ImportError:
        raise GlmtError(f"{path} needs ONNX Runtime: pip install onnxruntime") from None
    providers: list[Any] = ["CPUExecutionProvider"]
    if device not in (None, "auto", "cpu"):
        kind, _, number = str(device).partition(":")
        if kind != "cuda" or "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
            raise GlmtError(
                f"cannot use the device {device}: an ONNX file runs on cpu, or on cuda with onnxruntime-gpu"
            )
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": number or 0}))

    def session(content: bytes, optimise: bool = True) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        if not optimise:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return onnxruntime.InferenceSession(content, options, providers)

    content = path.read_bytes()
    with reporting(f"{path} is not a model that `glmt export` wrote"):
        metadata = session(content, optimise=False).get_modelmeta().custom_metadata_map
        check_format(path, json.loads(metadata["format_version"]), FORMAT_VERSION)
        facts = {key: json.loads(text) for key, text in metadata.items()}
        grid, labels = FrameGrid(facts["frame_hop"], facts["sample_rate"]), tuple(facts["labels"])
        check_value("window_seconds", facts["window_seconds"])
        check_numbers(
            1, _MOST_WINDOW_SAMPLES, hop=grid.hop, window=int(facts["window_seconds"] * grid.sample_rate)
        )
        settings = settings_from_json(facts["decoding"], path)
        if set(settings.thresholds) != set(labels):
            raise ValueError("its decoding is for other classes")
        if halves := facts.get("halves"):
            check_numbers(0, 4096, reach=halves["reach"])
            first, second = (session(base64.b64decode(halves[name])) for name in ("encoder", "heads"))

            def encode(clips: Clips) -> list[np.ndarray]:
                return [sequence for (sequence,) in _run(first, clips, _FRAMES * grid.hop)]

            split = Halves(encode, lambda clips: _run(second, clips, _ENCODED_FRAMES), halves["reach"])
            network = Network(lambda clips: split.score(encode(clips)), split, _ENCODED_FRAMES)
        else:
            whole = session(content)
            network = Network(lambda clips: _run(whole, clips, _FRAMES * grid.hop))
    workers = min(usable_cores(), MOST_WORKERS)
    return WindowScorer(
        network, labels, grid, facts["window_seconds"], settings.gate != "none", workers
    ), settings


def _run(session: Any, clips: Clips, most: int) -> list[Any]:
    """Only clips of one length share a batch, as the graph would take padding for audio."""
    by_length, results = defaultdict(list), list[Any]([None] * len(clips))
    for row, clip in enumerate(clips):
        by_length[len(clip)].append(row)
    name = session.get_inputs()[0].name
    for length, alike in by_length.items():
        for rows in batched(alike, max(most // max(length, 1), 1)):
            with reporting("ONNX Runtime cannot run the model"):
                outputs = session.run(None, {name: np.stack([clips[row] for row in rows])})
            for row, *result in zip(rows, *outputs, strict=True):
                results[row] = tuple(result)
    return results
