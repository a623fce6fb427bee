"""A trained model as a SpeechBrain inference class."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from speechbrain.inference.interfaces import Pretrained
from speechbrain.utils.fetching import FetchConfig
from torch import Tensor

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import ClipScores, DecodeSettings, Event, FrameGrid
from glmt_lobes.data.audio import at_rate, read_audio, to_mono
from glmt_lobes.decoding.settings import with_sensitivity
from glmt_lobes.inference.clip_scorer import window_scorer
from glmt_lobes.inference.events import decode_pieces, stream_delay, streaming
from glmt_lobes.inference.hub import locate_model
from glmt_lobes.inference.many import Source, detect_each, file_sources, raising, score_each, score_paths
from glmt_lobes.inference.model_folder import load_model
from glmt_lobes.inference.windows import WindowScorer
from glmt_lobes.lobes.devices import choose_device
from glmt_lobes.lobes.padding import frame_counts

Samples = Tensor | np.ndarray

_MOST_CHANNELS, _INPUT = 64, "the input"


class SoundEventDetector(Pretrained):
    """Finds the events in files, batches of waveforms and streams of any length.

    Samples are floats from -1 to 1, at the model's `sample_rate` unless a method is given another.
    A `sensitivity` above 0.5 finds more than the model's own thresholds do. A file's channels are
    averaged, unless `channel` picks one, counted from 1.

    Arguments
    ---------
    modules, hparams, run_opts, freeze_params
        As for SpeechBrain's `Pretrained`. `from_hparams` fills them in from a model folder.

    Example
    -------
    >>> detector = SoundEventDetector.from_hparams("results/1/mt/model")  # doctest: +SKIP
    >>> detector.detect_file("kitchen.flac")  # doctest: +SKIP
    [Event(label='Blender', onset=1.02, offset=4.4, confidence=0.98)]
    """

    MODULES_NEEDED = ("model",)
    HPARAMS_NEEDED = ("labels", "window_seconds", "decoding")

    def __init__(
        self,
        modules: Mapping[str, torch.nn.Module],
        hparams: Mapping[str, Any],
        run_opts: Any = None,
        freeze_params: bool = True,
    ) -> None:
        super().__init__(modules, hparams, run_opts, freeze_params)
        self.labels: tuple[str, ...] = tuple(self.hparams.labels)
        self.decoding: DecodeSettings = self.hparams.decoding
        self.grid: FrameGrid = self.mods.model.grid
        self.sample_rate = self.grid.sample_rate

    @classmethod
    def from_hparams(
        cls,
        source: str | Path,
        *,
        savedir: str | Path | None = None,
        fetch_config: FetchConfig | None = None,
        trust_code: bool = False,
        **kwargs: Any,
    ) -> Self:
        """Load a model folder, or a hub id such as "owner/name". `run_opts` goes to the constructor.

        Only `trust_code` lets the model's YAML name anything but this package's lobes.
        """
        saved = load_model(
            locate_model(source, savedir, fetch_config or FetchConfig(), trust_code), trust_code
        )
        if isinstance(options := kwargs.get("run_opts") or {}, dict) and not options.get("device"):
            kwargs["run_opts"] = {**options, "device": choose_device(None)}
        return cls(
            {"model": saved.detector}, {name: getattr(saved, name) for name in cls.HPARAMS_NEEDED}, **kwargs
        )

    @property
    def stream_delay(self) -> float:
        """At most this many seconds of audio pass between an event's end and `detect_stream` yielding it."""
        return stream_delay(self._windows, self.decoding)

    def forward(self, wavs: Tensor, wav_lens: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Frame scores `[batch, time, class]` and clip scores `[batch, class]` of whole clips."""
        # The weights follow `.to(device)`, which SpeechBrain's `device` attribute does not.
        with self.inference_ctx:
            frames, clip = self.mods.model(wavs.to(next(self.parameters()).device), wav_lens)
        return frames, clip

    def load_audio(self, path: str | Path, savedir: None = None) -> Tensor:
        """A file as the model hears it. SpeechBrain's version resamples differently than training did."""
        return torch.from_numpy(read_audio(Path(path), self.sample_rate)).to(self.device)

    def score_file(self, path: str | Path, *, channel: int | None = None) -> ClipScores:
        """A file's unsmoothed frame and clip scores."""
        [scores] = raising(score_paths(self._windows, [Path(path)], channel))
        return scores

    def detect_file(
        self, path: str | Path, *, sensitivity: float = 0.5, channel: int | None = None
    ) -> list[Event]:
        """A file's events, by onset. Memory does not grow with the length of the audio."""
        return self.detect_files([path], sensitivity=sensitivity, channel=channel)[0]

    def detect_files(
        self, paths: Iterable[str | Path], *, sensitivity: float = 0.5, channel: int | None = None
    ) -> list[list[Event]]:
        """Each file's events. Many short files are several times quicker in one call."""
        settings = with_sensitivity(self.decoding, sensitivity)
        sources = file_sources(paths, self.sample_rate, channel)
        return list(raising(detect_each(self._windows, sources, settings)))

    def score_batch(
        self, wavs: Samples, wav_lens: Tensor | None = None, *, sample_rate: int | None = None
    ) -> list[ClipScores]:
        """The scores of `[batch, time]` or `[batch, time, channel]`, with SpeechBrain's relative lengths."""
        return list(raising(score_each(self._windows, self._waveforms(wavs, wav_lens, sample_rate))))

    def detect_batch(
        self,
        wavs: Samples,
        wav_lens: Tensor | None = None,
        *,
        sample_rate: int | None = None,
        sensitivity: float = 0.5,
    ) -> list[list[Event]]:
        """Each waveform's events, by onset. The arguments are those of `score_batch`."""
        settings = with_sensitivity(self.decoding, sensitivity)
        sources = self._waveforms(wavs, wav_lens, sample_rate)
        return list(raising(detect_each(self._windows, sources, settings)))

    def detect_stream(
        self,
        chunks: Iterable[Samples],
        *,
        sample_rate: int | None = None,
        sensitivity: float = 0.5,
        delay: float | None = None,
    ) -> Iterator[Event]:
        """Yield each event once it is final, or at most `delay` seconds after its end.

        Chunks are `[time]` or `[time, channel]`, of any length.
        """
        scorer, settings, _ = streaming(self._windows, with_sensitivity(self.decoding, sensitivity), delay)
        return decode_pieces(scorer.pieces(self._blocks(chunks, sample_rate), _INPUT), settings)

    @property
    def _windows(self) -> WindowScorer:
        precision = None if self.precision == "fp32" else self.inference_ctx
        return window_scorer(
            self.mods.model, self.labels, self.hparams.window_seconds, self.decoding, precision
        )

    def _waveforms(self, wavs: Samples, wav_lens: Tensor | None, rate: int | None) -> list[Source]:
        return [Source(_INPUT, self._blocks([wav], rate), wav.nbytes) for wav in _unpadded(wavs, wav_lens)]

    def _blocks(self, chunks: Iterable[Samples], rate: int | None) -> Iterator[np.ndarray]:
        rate = rate or self.sample_rate
        return at_rate(to_mono(map(_as_block, chunks), rate, _INPUT), rate, self.sample_rate)


def _unpadded(wavs: Samples, wav_lens: Tensor | None) -> list[Samples]:
    if wavs.ndim == 1:
        wavs = wavs[None]
    if wav_lens is None:
        return list(wavs)
    lengths = torch.as_tensor(wav_lens)
    if lengths.shape != wavs.shape[:1] or not ((lengths > 0) & (lengths <= 1)).all():
        raise GlmtError(
            "wav_lens must give each waveform's share of the batch's length, above 0 and at most 1"
        )
    return [
        wav[:count] for wav, count in zip(wavs, frame_counts(lengths, wavs.shape[1]).tolist(), strict=True)
    ]


def _as_block(chunk: Samples) -> np.ndarray:
    """A float32 `[time, channel]` copy, as the caller may fill the same buffer again."""
    samples = chunk.detach().cpu() if isinstance(chunk, Tensor) else torch.from_numpy(np.array(chunk))
    if not samples.is_floating_point():
        raise GlmtError(f"samples must be floats from -1 to 1, not {samples.dtype}")
    if samples.ndim == 1:
        samples = samples[:, None]
    if samples.ndim != 2 or not 0 < samples.shape[1] <= _MOST_CHANNELS:
        raise GlmtError(f"a waveform must be [time] or [time, channel], not {list(samples.shape)}")
    return samples.to(torch.float32, copy=True).numpy()
