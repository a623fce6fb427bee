"""The networks in plain PyTorch, layer by layer: the benchmarks' yardstick and the tests' reference.

Parameters have the lobes' names, so `load_state_dict` moves weights either way. `counts` are the
clips' lengths in frames; without them nothing is masked, as in the published code.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

Counts = Tensor | None


def _mask(counts: Tensor, frames: int) -> Tensor:
    return torch.arange(frames, device=counts.device) < counts[:, None]


def _zeroed(maps: Tensor, counts: Counts) -> Tensor:
    return maps if counts is None else maps * _mask(counts, maps.shape[2])[:, None, :, None]


def _normalised(norm: nn.Module, maps: Tensor, counts: Counts) -> Tensor:
    if counts is None:
        return norm(maps)
    joined = norm(torch.cat([clip[:, :count] for clip, count in zip(maps, counts, strict=True)], dim=1)[None])
    clips = joined[0].split(counts.tolist(), dim=1)
    return torch.stack([functional.pad(clip, (0, 0, 0, maps.shape[2] - clip.shape[1])) for clip in clips])


def _filled(maps: Tensor, counts: Counts, factor: int) -> tuple[Tensor, Counts]:
    """Zeros up to a whole number of pooling windows, and the lengths after pooling."""
    if missing := -maps.shape[2] % factor:
        maps = functional.pad(maps, (0, 0, 0, missing))
    return maps, None if counts is None else (counts + factor - 1) // factor


def _sequence(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).flatten(2)


def _norm(channels: int, momentum: float = 0.1) -> nn.BatchNorm2d:
    return nn.BatchNorm2d(channels, eps=1e-3, momentum=momentum)


class PSFrontEnd(nn.Module):
    def __init__(
        self,
        filters: tuple[int, ...] = (160, 160, 160),
        kernel_sizes: tuple[int, ...] = (5, 5, 3),
        band_pooling: tuple[int, ...] = (8, 4, 4),
    ) -> None:
        super().__init__()
        self.band_pooling = band_pooling
        self.input_norm = _norm(1)
        self.blocks = nn.ModuleList(
            nn.ModuleDict(
                {"conv": nn.Conv2d(inputs, outputs, size, padding=size // 2), "norm": _norm(outputs)}
            )
            for inputs, outputs, size in zip((1, *filters), filters, kernel_sizes, strict=False)
        )

    def forward(self, features: Tensor, counts: Counts = None) -> tuple[Tensor, Counts]:
        maps = _normalised(self.input_norm, features[:, None], counts)
        for block, pool in zip(self.blocks, self.band_pooling, strict=True):
            maps = functional.max_pool2d(_normalised(block.norm, block.conv(maps), counts).relu(), (1, pool))
        return _sequence(maps), counts


class PTFrontEnd(nn.Module):
    def __init__(self, dropout: float = 0.3) -> None:
        super().__init__()
        self.input_norm = _norm(1)
        self.blocks = nn.ModuleList(
            nn.ModuleDict(
                {
                    "conv1": nn.Conv2d(inputs, outputs, 3, padding=1),
                    "norm1": _norm(outputs),
                    "conv2": nn.Conv2d(outputs, outputs, 3, padding=1),
                    "norm2": _norm(outputs),
                }
            )
            for inputs, outputs in [(1, 16), (16, 32), (32, 64), (64, 128)]
        )
        self.dropout = nn.Dropout(dropout)
        self.projection = nn.Conv2d(128, 256, 1)

    def forward(self, features: Tensor, counts: Counts = None) -> tuple[Tensor, Counts]:
        maps = _normalised(self.input_norm, features[:, None], counts)
        for block, pool in zip(self.blocks, [(5, 4), (5, 4), (2, 4), (2, 2)], strict=True):
            maps = _normalised(block.norm1, block.conv1(maps), counts).relu()
            maps = _normalised(block.norm2, block.conv2(maps), counts).relu()
            maps, counts = _filled(maps, counts, pool[0])
            maps = self.dropout(functional.max_pool2d(maps, pool))
        return _sequence(_zeroed(self.projection(maps), counts)), counts


class BaselineFrontEnd(nn.Module):
    def __init__(self, dropout: float = 0.5) -> None:
        super().__init__()
        filters = (1, 16, 32, 64, 128, 128, 128, 128)
        self.blocks = nn.ModuleList(
            nn.ModuleDict(
                {
                    "conv": nn.Conv2d(filters[index], outputs, 3, padding=1),
                    "norm": _norm(outputs, momentum=0.99),
                    "gate": nn.Linear(outputs, outputs),
                }
            )
            for index, outputs in enumerate(filters[1:])
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, features: Tensor, counts: Counts = None) -> tuple[Tensor, Counts]:
        maps = _zeroed(features[:, None], counts)
        for block, pool in zip(self.blocks, [(2, 2)] * 2 + [(1, 2)] * 5, strict=True):
            maps = _normalised(block.norm, block.conv(maps), counts)
            maps = block.gate(maps.permute(0, 2, 3, 1)).permute(0, 3, 1, 2) * maps.sigmoid()
            maps, counts = _filled(_zeroed(self.dropout(maps), counts), counts, pool[0])
            maps = functional.avg_pool2d(maps, pool)
        return _sequence(maps), counts


class Network(nn.Module):
    """A front end and its heads. `forward` gives frame scores, eATP's clip scores and iATP's."""

    def __init__(
        self, front_end: nn.Module, size: int, *, embedding: bool, rnn: nn.RNNBase | None, classes: int = 10
    ) -> None:
        super().__init__()
        self.front_end, self.has_embedding, self.has_rnn = front_end, embedding, rnn is not None
        if embedding:
            self.embedding_pooling = nn.Linear(size, classes)
            self.event_scorers = nn.Linear(size, classes)
        if rnn is not None:
            self.frame_scorer = nn.ModuleDict({"rnn": rnn, "linear": nn.Linear(2 * rnn.hidden_size, classes)})
            self.instance_pooling = nn.ModuleDict({"linear": nn.Linear(2 * rnn.hidden_size, classes)})
            self.dropout = nn.Dropout(0.0 if embedding else 0.5)

    def forward(self, features: Tensor, counts: Counts = None) -> tuple[Tensor, Tensor | None, Tensor | None]:
        sequence, counts = self.front_end(features, counts)
        real = 1 if counts is None else _mask(counts, sequence.shape[1])[..., None]
        embedding_clip = instance_clip = None
        if self.has_embedding:
            logits = self.embedding_pooling(sequence)
            weights = (logits / sequence.shape[2]).softmax(dim=1) * real
            embeddings = (weights / weights.sum(dim=1, keepdim=True)).transpose(1, 2) @ sequence
            embedding_clip = self.event_scorers(embeddings).diagonal(dim1=1, dim2=2).sigmoid()
            frames = logits.sigmoid()
        if self.has_rnn:
            states = self.dropout(self._states(sequence, counts))
            frames = self.frame_scorer.linear(states).sigmoid()
            weights = self.instance_pooling.linear(states).softmax(dim=2).clamp(min=1e-7) * real
            instance_clip = (frames * weights).sum(dim=1) / weights.sum(dim=1)
        return frames, embedding_clip, instance_clip

    def _states(self, sequence: Tensor, counts: Counts) -> Tensor:
        if counts is None:
            return self.frame_scorer.rnn(sequence)[0]
        packed = pack_padded_sequence(sequence, counts.cpu(), batch_first=True, enforce_sorted=False)
        states = self.frame_scorer.rnn(packed)[0]
        return pad_packed_sequence(states, batch_first=True, total_length=sequence.shape[1])[0]


def professional_teacher() -> Network:
    return Network(PTFrontEnd(), 256, embedding=True, rnn=None)


def promising_student() -> Network:
    return Network(PSFrontEnd(), 160, embedding=True, rnn=None)


def mean_teacher_student() -> Network:
    rnn = nn.LSTM(160, 128, 2, batch_first=True, bidirectional=True, dropout=0.5)
    return Network(PSFrontEnd(), 160, embedding=True, rnn=rnn)


def baseline() -> Network:
    rnn = nn.GRU(128, 128, 2, batch_first=True, bidirectional=True)
    return Network(BaselineFrontEnd(), 128, embedding=False, rnn=rnn)
