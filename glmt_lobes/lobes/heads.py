"""From a front end's sequence to frame and clip scores. Scores are computed in float32."""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from glmt_lobes.lobes.dispatch import at_least_float32, without_autocast
from glmt_lobes.lobes.dropout import Dropout
from glmt_lobes.lobes.padding import mask_for
from glmt_lobes.lobes.recurrence import run_bidirectional

_LEAST_ATTENTION = 1e-7


def _softmax_over_time(logits: Tensor, lengths: Tensor | None) -> Tensor:
    if lengths is not None:
        logits = logits.masked_fill(~mask_for(logits, lengths), -math.inf)
    return logits.softmax(dim=1)


class EmbeddingAttentionPooling(nn.Module):
    """eATP: one attention-weighted embedding of the clip per class.

    Returns the embeddings `[batch, class, feature]` and the unscaled frame logits `[batch, time, class]`.
    The softmax takes the logits divided by `temperature`, which in the paper is the feature size.

    >>> embeddings, logits = EmbeddingAttentionPooling()(torch.rand(2, 20, 160))
    >>> embeddings.shape, logits.shape
    (torch.Size([2, 10, 160]), torch.Size([2, 20, 10]))
    """

    def __init__(self, input_size: int = 160, n_classes: int = 10, temperature: float | None = None) -> None:
        super().__init__()
        self.temperature = temperature or input_size
        self.weight = nn.Parameter(torch.zeros(n_classes, input_size))
        self.bias = nn.Parameter(torch.zeros(n_classes))

    def forward(self, sequence: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        with without_autocast(sequence):
            sequence = at_least_float32(sequence)
            logits = functional.linear(sequence, self.weight, self.bias)
            attention = _softmax_over_time(logits / self.temperature, lengths)
            return attention.transpose(1, 2) @ sequence, logits


class EventScorers(nn.Module):
    """One linear layer and sigmoid per class, on that class's embedding.

    >>> EventScorers()(torch.rand(2, 10, 160)).shape
    torch.Size([2, 10])
    """

    def __init__(self, input_size: int = 160, n_classes: int = 10) -> None:
        super().__init__()
        bound = input_size**-0.5  # As `nn.Linear` starts.
        self.weight = nn.Parameter(torch.empty(n_classes, input_size).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(n_classes).uniform_(-bound, bound))

    def forward(self, embeddings: Tensor) -> Tensor:
        return ((embeddings * self.weight).sum(dim=2) + self.bias).sigmoid()


class FrameScorer(nn.Module):
    """A bidirectional RNN, a linear layer and a sigmoid.

    Returns the frame scores `[batch, time, class]` and the RNN's output, which iATP attends by.

    >>> scores, states = FrameScorer()(torch.rand(2, 20, 160))
    >>> scores.shape, states.shape
    (torch.Size([2, 20, 10]), torch.Size([2, 20, 256]))
    """

    def __init__(
        self,
        input_size: int = 160,
        n_classes: int = 10,
        rnn: Literal["lstm", "gru"] = "lstm",
        hidden_size: int = 128,
        layers: int = 2,
        dropout: float = 0.5,
        output_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        if rnn not in ("lstm", "gru"):
            raise ValueError(f"rnn must be lstm or gru, not {rnn}")
        self.rnn = (nn.LSTM if rnn == "lstm" else nn.GRU)(
            input_size,
            hidden_size,
            layers,
            batch_first=True,
            bidirectional=True,
            dropout=dropout if layers > 1 else 0.0,
        )
        self.dropout = Dropout(output_dropout)
        self.linear = nn.Linear(2 * hidden_size, n_classes)

    def forward(self, sequence: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        states = self.dropout(at_least_float32(run_bidirectional(self.rnn, sequence, lengths)))
        with without_autocast(states):
            return self.linear(states).sigmoid(), states


class InstanceAttentionPooling(nn.Module):
    """iATP: the clip score is the attention-weighted mean of the frame scores.

    >>> InstanceAttentionPooling()(torch.rand(2, 20, 10), torch.rand(2, 20, 256)).shape
    torch.Size([2, 10])
    """

    def __init__(
        self, input_size: int = 256, n_classes: int = 10, softmax_over: Literal["classes", "time"] = "classes"
    ) -> None:
        super().__init__()
        if softmax_over not in ("classes", "time"):
            raise ValueError(f"softmax_over must be classes or time, not {softmax_over}")
        self.linear = nn.Linear(input_size, n_classes)
        # A softmax over one class is constant, and would leave nothing to attend by.
        self.over_time = softmax_over == "time" or n_classes == 1

    def forward(self, frame_scores: Tensor, states: Tensor, lengths: Tensor | None = None) -> Tensor:
        with without_autocast(states):
            logits = self.linear(at_least_float32(states))
        attention = _softmax_over_time(logits, lengths) if self.over_time else logits.softmax(dim=2)
        attention = attention.clamp_min(_LEAST_ATTENTION)
        if lengths is not None:
            attention = attention * mask_for(attention, lengths)
        return (frame_scores * attention).sum(dim=1) / attention.sum(dim=1)
