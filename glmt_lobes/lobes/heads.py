"""From a front end's sequence to frame and clip scores. Scores are computed in float32."""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from glmt_lobes.core.errors import check_numbers
from glmt_lobes.gpu import upload
from glmt_lobes.lobes.cpu import cpu_kernel
from glmt_lobes.lobes.cpu.dropout import Dropout
from glmt_lobes.lobes.cpu.recurrence import layer_by_layer
from glmt_lobes.lobes.padding import counts_of, mask_for
from glmt_lobes.lobes.precision import at_least_float32, without_autocast

_LEAST_ATTENTION = 1e-7


def _softmax_over_time(logits: Tensor, lengths: Tensor | None) -> Tensor:
    if lengths is not None:
        logits = logits.masked_fill(~mask_for(logits, lengths), -math.inf)
    return logits.softmax(dim=1)


class EmbeddingAttentionPooling(nn.Module):
    """eATP: one attention-weighted embedding of the clip per class.

    Returns the embeddings `[batch, class, feature]` and the unscaled frame logits `[batch, time, class]`.

    Arguments
    ---------
    input_size : int
        Features in each frame of the input, `[batch, time, feature]`.
    n_classes : int
        Classes to detect.
    temperature : float, optional
        Divides the logits in the softmax. By default it is `input_size`, as in the paper.

    Example
    -------
    >>> embeddings, logits = EmbeddingAttentionPooling()(torch.rand(2, 20, 160))
    >>> embeddings.shape, logits.shape
    (torch.Size([2, 10, 160]), torch.Size([2, 20, 10]))
    """

    def __init__(self, input_size: int = 160, n_classes: int = 10, temperature: float | None = None) -> None:
        super().__init__()
        self.temperature = input_size if temperature is None else temperature
        check_numbers(1e-3, temperature=self.temperature)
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

    Maps `[batch, class, feature]` to clip scores `[batch, class]`.

    Arguments
    ---------
    input_size : int
        Features in each embedding.
    n_classes : int
        Classes to detect.

    Example
    -------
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


@cpu_kernel(layer_by_layer)
def _run_rnn(rnn: nn.Module, sequence: Tensor, lengths: Tensor | None) -> Tensor:
    """Each clip's states are those that it would get alone."""
    # Autocast would give cuDNN float16, which needs loss scaling.
    with without_autocast(sequence):
        sequence = at_least_float32(sequence)
        if lengths is None:
            return rnn(sequence)[0]
        # Sorted here, as PyTorch's own sorting waits for the GPU twice.
        counts, order = counts_of(sequence, lengths).sort(descending=True)
        order, undo = (upload(rows, sequence.device) for rows in (order, order.argsort()))
        packed = pack_padded_sequence(sequence[order], counts, batch_first=True)
        return pad_packed_sequence(rnn(packed)[0], batch_first=True, total_length=sequence.shape[1])[0][undo]


class FrameScorer(nn.Module):
    """A bidirectional RNN, a linear layer and a sigmoid.

    Returns the frame scores `[batch, time, class]` and the RNN's output, which iATP attends by.

    Arguments
    ---------
    input_size : int
        Features in each frame of the input, `[batch, time, feature]`.
    n_classes : int
        Classes to detect.
    rnn : str
        `lstm` or `gru`.
    hidden_size, layers : int
        The RNN's units in each direction, and its layers.
    dropout, output_dropout : float
        The rates between the RNN's layers, and after the last.
    skip : bool
        The linear layer also gets the RNN's input, which is sharper in time than its output.
    starting_score : float, optional
        Where the scores start. A low one spares rare classes the first steps of learning to be rare.

    Example
    -------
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
        skip: bool = False,
        starting_score: float | None = None,
    ) -> None:
        super().__init__()
        if rnn not in ("lstm", "gru"):
            raise ValueError(f"rnn must be lstm or gru, not {rnn}")
        rnn_class, dropout = nn.LSTM if rnn == "lstm" else nn.GRU, dropout if layers > 1 else 0.0
        self.rnn = rnn_class(
            input_size, hidden_size, layers, batch_first=True, dropout=dropout, bidirectional=True
        )
        self.dropout = Dropout(output_dropout)
        self.skip = skip
        self.linear = nn.Linear(2 * hidden_size + (input_size if skip else 0), n_classes)
        if starting_score is not None:
            check_numbers(1e-6, 0.999, starting_score=starting_score)
            nn.init.constant_(self.linear.bias, math.log(starting_score / (1 - starting_score)))

    def forward(self, sequence: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        states = self.dropout(at_least_float32(_run_rnn(self.rnn, sequence, lengths)))
        with without_autocast(states):
            inputs = torch.cat([at_least_float32(sequence), states], dim=2) if self.skip else states
            return self.linear(inputs).sigmoid(), states


class InstanceAttentionPooling(nn.Module):
    """iATP: the clip score is the attention-weighted mean of the frame scores.

    Maps frame scores `[batch, time, class]` and states `[batch, time, feature]` to `[batch, class]`.

    Arguments
    ---------
    input_size : int
        Features in each state.
    n_classes : int
        Classes to detect.
    softmax_over : str
        `classes`, which makes overlapping sounds compete, or `time`.

    Example
    -------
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
