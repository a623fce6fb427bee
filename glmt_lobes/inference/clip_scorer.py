"""A PyTorch model as a function of NumPy samples. Tensors end here."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.inference.model_folder import SavedModel
from glmt_lobes.inference.windows import ClipScorer, WindowScorer


def clip_scorer(model: Callable[[Tensor], tuple[Tensor, Tensor]], device: str) -> ClipScorer:
    @torch.no_grad()
    def score_clip(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        waveforms = torch.from_numpy(samples)[None].to(device)
        # A caller's autocast must not change the events.
        with torch.autocast(waveforms.device.type, enabled=False):
            frames, clip = model(waveforms)
        if not (frames.isfinite().all() and clip.isfinite().all()):
            raise GlmtError("the model gives scores that are NaN: its weights are damaged")
        return frames[0].float().cpu().numpy(), clip[0].float().cpu().numpy()

    return score_clip


def window_scorer(saved: SavedModel, device: str | None = None) -> WindowScorer:
    """Runs on `device`, or on the GPU if there is one."""
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        detector = saved.detector.to(device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise GlmtError(f"cannot use the device {device!r}: {str(error).splitlines()[0]}") from None
    return WindowScorer(clip_scorer(detector, device), saved.labels, detector.grid, saved.window_seconds)
