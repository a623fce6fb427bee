"""A frozen pretrained encoder as PT's input, and the small network that PT puts on it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from glmt_lobes.core.errors import GlmtError, check_numbers, reporting
from glmt_lobes.lobes.cpu.dropout import Dropout
from glmt_lobes.lobes.padding import masked_batch_norm
from glmt_lobes.lobes.precision import has_bf16

_AST = "audio-spectrogram-transformer"
_HOP = 160  # Of both families' own features, in samples.


class PretrainedEncoder(nn.Module):
    """Whisper's encoder or an Audio Spectrogram Transformer, by hub name or folder.

    Maps `[1, samples]` to float16 `[1, time, feature]`. The weights load on first use, so a run whose cache
    is full needs none.

    Arguments
    ---------
    source : str
        A Hugging Face hub name, or a folder.
    layers : list of int
        The layers whose outputs stand side by side, counted from 1.
    pool : int
        How many of the encoder's steps are averaged into one.

    Example
    -------
    >>> encoder = PretrainedEncoder("openai/whisper-base", layers=[2, 4, 6], pool=5)
    >>> encoder(torch.rand(1, 16000)).shape  # doctest: +SKIP
    torch.Size([1, 10, 1536])
    """

    sample_rate = 16000

    def __init__(self, source: str, layers: Sequence[int], pool: int = 1) -> None:
        super().__init__()
        check_numbers(1, layers=layers, pool=pool)
        self.source, self.layers, self.pool = source, list(layers), pool

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        """The feature extractor and the encoder."""
        try:
            import transformers
        except ImportError:
            raise GlmtError("a pretrained encoder needs the extra: pip install '.[pretrained]'") from None
        with reporting(f"cannot load the encoder {self.source}"):
            # On the CPU in bf16, the plain attention is the quicker one.
            model = transformers.AutoModel.from_pretrained(
                self.source, dtype=torch.float32, attn_implementation="eager"
            )
            extractor = transformers.AutoFeatureExtractor.from_pretrained(self.source)
        if model.config.model_type not in ("whisper", _AST):
            raise GlmtError(f"{self.source} is a {model.config.model_type} model, not Whisper or AST")
        if not all(1 <= layer <= model.config.num_hidden_layers for layer in self.layers):
            raise GlmtError(
                f"{self.source} has layers 1 to {model.config.num_hidden_layers}, not {self.layers}"
            )
        return extractor, (model if model.config.model_type == _AST else model.encoder).eval()

    def cpu(self) -> Self:
        """Also lets go of the weights, which are no part of this module and would stay on the GPU."""
        vars(self).pop("_parts", None)
        return super().cpu()

    @torch.no_grad()
    def forward(self, waveforms: Tensor) -> Tensor:
        extractor, encoder = self._parts
        device = waveforms.device
        encoder.to(device)
        is_ast = encoder.config.model_type == _AST
        longest = extractor.max_length * _HOP if is_ast else extractor.n_samples
        pieces = []
        for piece in waveforms[0].cpu().tensor_split(-(-waveforms.shape[1] // longest)):
            # Whisper is not padded to its 30 s, which would triple the cost. AST always pads.
            options = {} if is_ast else {"padding": "longest"}
            piece = functional.pad(piece, (0, max(4 * _HOP - len(piece), 0)))
            encoded = extractor(piece.numpy(), sampling_rate=self.sample_rate, return_tensors="pt", **options)
            inputs = encoded[extractor.model_input_names[0]].to(device)
            with torch.autocast(device.type, torch.bfloat16, enabled=has_bf16(device)):
                states = (
                    _ast_states(encoder, inputs, len(piece)) if is_ast else _whisper_states(encoder, inputs)
                )
            pieces.append(torch.cat([states[layer - 1].float() for layer in self.layers], dim=2))
        steps = torch.cat(pieces, dim=1).transpose(1, 2)
        return functional.avg_pool1d(steps, self.pool, ceil_mode=True).transpose(1, 2).half()


def _whisper_states(encoder: Any, features: Tensor) -> list[Tensor]:
    """The stock forward pass insists on 30 s."""
    state = functional.gelu(encoder.conv2(functional.gelu(encoder.conv1(features)))).transpose(1, 2)
    states = [state + encoder.embed_positions.weight[: state.shape[1]]]
    for layer in encoder.layers:
        states.append(layer(states[-1], None))
    return states[1:]


def _ast_states(encoder: Any, features: Tensor, samples: int) -> list[Tensor]:
    """Its patches averaged over frequency, without its two summary tokens and its padding."""
    config = encoder.config
    rows = (config.num_mel_bins - config.patch_size) // config.frequency_stride + 1
    steps = max(samples // (_HOP * config.time_stride), 1)
    states = encoder(features, output_hidden_states=True).hidden_states[1:]
    return [state[:, 2:].unflatten(1, (rows, -1)).mean(dim=1)[:, :steps] for state in states]


class EmbeddingFrontEnd(nn.Module):
    """Standardises an encoder's embeddings and projects them, as PT's front end.

    Arguments
    ---------
    input_size, output_size : int
        Features in each step of the input, `[batch, time, feature]`, and of the output.
    dropout : float
        The rate before and after the projection.

    Example
    -------
    >>> EmbeddingFrontEnd(1536, 128)(torch.rand(2, 100, 1536)).shape
    torch.Size([2, 100, 128])
    """

    def __init__(self, input_size: int, output_size: int, dropout: float = 0.3) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(input_size, affine=False)
        self.layers = nn.Sequential(
            Dropout(dropout), nn.Linear(input_size, output_size), nn.ReLU(), Dropout(dropout)
        )

    def forward(self, embeddings: Tensor, lengths: Tensor | None = None) -> Tensor:
        maps = masked_batch_norm(self.norm, embeddings[:, :, None].permute(0, 3, 1, 2), lengths)
        return self.layers(maps.permute(0, 2, 3, 1)[:, :, 0])
