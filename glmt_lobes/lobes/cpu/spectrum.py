"""A magnitude spectrogram without PyTorch's slow reflection and complex `abs`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor


def magnitudes(features: Any, waveforms: Tensor) -> Tensor | None:
    if waveforms.requires_grad:
        return None
    half = features.n_fft // 2
    padded = torch.cat(
        [waveforms[:, 1 : half + 1].flip(1), waveforms, waveforms[:, -half - 1 : -1].flip(1)], dim=1
    )
    spectrum = torch.fft.rfft(padded.unfold(1, features.n_fft, features.hop_length) * features.window)
    return torch.from_numpy(np.abs(spectrum.numpy()))
