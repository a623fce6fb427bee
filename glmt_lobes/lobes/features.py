"""From waveforms to normalised log-mel features."""

from collections.abc import Callable, Iterable
from typing import Any, cast

import torch
import torchaudio
from torch import Tensor, nn
from torch.nn import functional

from glmt_lobes.core.errors import check_numbers
from glmt_lobes.core.types import FrameGrid
from glmt_lobes.lobes.cpu import cpu_kernel
from glmt_lobes.lobes.cpu.spectrum import magnitudes
from glmt_lobes.lobes.padding import frame_counts
from glmt_lobes.lobes.precision import without_autocast

AMPLITUDE_FLOOR = 1e-5
DYNAMIC_RANGE_DB = 80.0


def to_decibels(magnitudes: Tensor) -> Tensor:
    """`[batch, time, band]` in dB, each clip limited to 80 dB under its own maximum."""
    decibels = 20 * magnitudes.clamp_min(AMPLITUDE_FLOOR).log10()
    return torch.maximum(decibels, decibels.amax(dim=(1, 2), keepdim=True) - DYNAMIC_RANGE_DB)


def feature_grid(extractor: Any) -> FrameGrid:
    """SpeechBrain's `Fbank` and `MFCC` keep their hop and rate in their STFT."""
    stft = getattr(extractor, "compute_STFT", extractor)
    return FrameGrid(stft.hop_length, stft.sample_rate)


def clip_by_clip(
    extract: Callable[[Tensor], Tensor], hop: int, waveforms: Tensor, lengths: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    """Features and their relative lengths. A padded clip gets the frames that it would alone."""
    if lengths is None:
        return extract(waveforms), None
    frames, counts = waveforms.shape[1] // hop + 1, frame_counts(lengths, waveforms.shape[1])
    clips = [extract(clip[None, :count]) for clip, count in zip(waveforms, counts.tolist(), strict=True)]
    padded = [functional.pad(clip, (0, 0, 0, frames - clip.shape[1])) for clip in clips]
    return torch.cat(padded), (counts // hop + 1) / frames


class LogMel(nn.Module):
    """The DCASE 2020 task 4 features: log mel magnitudes, always in float32.

    Maps `[batch, samples]` to `[batch, time, band]`, in dB, with a frame centred on each hop.

    Arguments
    ---------
    sample_rate : int
        Of the waveforms, in Hz.
    n_fft, hop_length : int
        The window, and the step between frames, in samples.
    n_mels : int
        Bands on Slaney's mel scale.
    f_min, f_max : float
        The bands' range in Hz. By default it reaches half the sample rate.

    Example
    -------
    >>> LogMel()(torch.rand(2, 160000)).shape
    torch.Size([2, 628, 128])
    """

    window: Tensor
    filters: Tensor

    def __init__(
        self,
        sample_rate: int = 16000,
        n_fft: int = 2048,
        hop_length: int = 255,
        n_mels: int = 128,
        f_min: float = 0.0,
        f_max: float | None = None,
    ) -> None:
        super().__init__()
        check_numbers(1000, 768_000, sample_rate=sample_rate)
        check_numbers(1, n_fft=n_fft, hop_length=hop_length, n_mels=n_mels)
        self.sample_rate, self.n_fft, self.hop_length, self.n_mels = sample_rate, n_fft, hop_length, n_mels
        self.f_min, self.f_max = float(f_min), float(f_max or sample_rate / 2)
        filters = torchaudio.functional.melscale_fbanks(
            n_fft // 2 + 1, self.f_min, self.f_max, n_mels, sample_rate, norm=None, mel_scale="slaney"
        )
        self.register_buffer("filters", filters, persistent=False)
        self.register_buffer("window", torch.hamming_window(n_fft, periodic=False), persistent=False)

    def extra_repr(self) -> str:
        """Every setting: the feature cache is keyed on this text."""
        names = ("sample_rate", "n_fft", "hop_length", "n_mels", "f_min", "f_max")
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        return clip_by_clip(self._whole, self.hop_length, waveforms, lengths)[0]

    def _whole(self, waveforms: Tensor) -> Tensor:
        samples = waveforms.shape[1]
        # Reflection needs more than half a window.
        missing = cast(int, torch.sym_max(self.n_fft // 2 + 1 - samples, 0))
        if torch.compiler.is_exporting() or missing:
            waveforms = functional.pad(waveforms, (0, missing))
        with without_autocast(waveforms):
            spectra = self._magnitudes(waveforms.to(self.window.dtype))
            return to_decibels(spectra[:, : samples // self.hop_length + 1] @ self.filters)

    @cpu_kernel(magnitudes)
    def _magnitudes(self, waveforms: Tensor) -> Tensor:
        spectrum = torch.stft(waveforms, self.n_fft, self.hop_length, window=self.window, return_complex=True)
        squares = torch.view_as_real(spectrum).transpose(1, 2).square()
        return (squares[..., 0] + squares[..., 1]).sqrt()


class DomainNormalizer(nn.Module):
    """Standardises each band, by one set of statistics for real clips and one for synthetic clips.

    Arguments
    ---------
    n_mels : int
        Bands in the input, `[batch, time, band]`.
    separate : bool
        Without it, all clips share one set of statistics.

    Example
    -------
    >>> normalizer = DomainNormalizer(n_mels=1)
    >>> normalizer.fit([(torch.tensor([[1.0], [5.0]]), False)])
    >>> normalizer(torch.tensor([[[7.0]]]))
    tensor([[[2.]]])
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, n_mels: int = 128, separate: bool = True) -> None:
        super().__init__()
        self.separate = separate
        # Row 0 is for real clips, row 1 for synthetic ones.
        self.register_buffer("mean", torch.zeros(2, n_mels))
        self.register_buffer("deviation", torch.ones(2, n_mels))

    def fit(self, clips: Iterable[tuple[Tensor, bool]]) -> None:
        """Measure `(features [time, band], is synthetic)` pairs. A domain with no clips takes the other's."""
        moments = torch.zeros(3, *self.mean.shape, dtype=torch.float64)
        for features, synthetic in clips:
            values = features.double()
            moments[:, int(synthetic)] += torch.stack([torch.ones_like(values), values, values**2]).sum(1)
        if not self.separate or not moments[0].all():
            moments = moments.sum(dim=1, keepdim=True)
        mean, mean_square = moments[1:] / moments[0]
        self.mean.copy_(mean)
        # A band that is constant in training, as above a low-pass filter, must not blow up later input.
        self.deviation.copy_((mean_square - mean**2).clamp_min(1.0).sqrt())

    def forward(self, features: Tensor, synthetic: Tensor | None = None) -> Tensor:
        """Clips count as real unless `synthetic`, a boolean per clip, says otherwise."""
        if synthetic is None:
            return (features - self.mean[0]) / self.deviation[0]
        domain = synthetic.long()
        return (features - self.mean[domain, None]) / self.deviation[domain, None]
