"""A model for a command, from a folder or an ONNX file. Only the first imports torch."""

from pathlib import Path

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import DecodeSettings
from glmt_lobes.inference.onnx_runtime import load_onnx
from glmt_lobes.inference.windows import WindowScorer


def open_model(
    path: Path, device: str | None = None, trust_code: bool = False
) -> tuple[WindowScorer, DecodeSettings]:
    """A folder runs on `device`, or on the GPU if there is one."""
    if path.is_file() or path.suffix.lower() == ".onnx":
        return load_onnx(path, device)
    try:
        from glmt_lobes.inference.clip_scorer import window_scorer
        from glmt_lobes.inference.model_folder import load_model
        from glmt_lobes.lobes.devices import choose_device
    except ModuleNotFoundError as error:
        raise GlmtError(
            f"a model folder needs {error.name}; here, give the .onnx file that `glmt export` writes"
        ) from None
    saved = load_model(path, trust_code)
    detector = saved.detector.to(choose_device(device))
    return window_scorer(detector, saved.labels, saved.window_seconds, saved.decoding), saved.decoding
