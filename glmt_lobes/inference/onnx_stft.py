"""The spectrum as two matrix products, a step of Cooley and Tukey's FFT. ONNX's own STFT is many times
slower.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from glmt_lobes.lobes.features import LogMel


class MatrixLogMel(LogMel):
    """A frame is a matrix with some `rows`. One product transforms each column, and the next each row."""

    def __init__(self, plain: LogMel, rows: int) -> None:
        super().__init__(
            plain.sample_rate, plain.n_fft, plain.hop_length, plain.n_mels, plain.f_min, plain.f_max
        )
        size, columns = self.n_fft, self.n_fft // rows
        # A real signal's spectrum is its own mirror image, so half of the first transform's outputs serve.
        low, high = torch.arange(rows // 2 + 1).double(), torch.arange(columns).double()
        first = torch.polar(torch.ones(()).double(), -2 * math.pi * low[:, None] * torch.arange(rows) / rows)
        bins = low[:, None] + rows * high
        second = torch.polar(torch.ones(()).double(), -2 * math.pi * high[:, None] * bins[:, None] / size)
        self.first = nn.Buffer(torch.stack([first.real, first.imag], dim=1).flatten(0, 1).float())
        real, imaginary = torch.cat([second.real, second.imag], 2), torch.cat([-second.imag, second.real], 2)
        self.second = nn.Buffer(torch.cat([real, imaginary], dim=1).float())
        # Each output's place among the bins. The few that come twice count once.
        is_repeat = ((low == 0) | (2 * low == rows))[:, None] & (bins > size / 2)
        places = torch.minimum(bins, size - bins).long()
        self.filters = (self.filters[places] * ~is_repeat[..., None]).flatten(0, 1)
        self.rows = rows

    def _magnitudes(self, waveforms: Tensor) -> Tensor:
        half, columns = self.n_fft // 2, self.n_fft // self.rows
        padded = functional.pad(waveforms[:, None], (half, half), "reflect")[:, 0]
        frames = padded.unfold(1, self.n_fft, self.hop_length) * self.window
        halfway = self.first @ frames.reshape(-1, self.rows, columns)
        squares = (halfway.reshape(-1, len(self.second), 2 * columns).transpose(0, 1) @ self.second).square()
        magnitudes = (squares[..., :columns] + squares[..., columns:]).sqrt()
        return magnitudes.transpose(0, 1).reshape(waveforms.shape[0], -1, len(self.filters))


def with_matrix_stft(features: nn.Module) -> nn.Module:
    if type(features) is not LogMel or features.n_fft % 2:
        return features
    rows = max(n for n in range(2, math.isqrt(2 * features.n_fft) + 1, 2) if features.n_fft % n == 0)
    return MatrixLogMel(features, rows) if features.n_fft <= min(8 * rows**2, 2**14) else features
