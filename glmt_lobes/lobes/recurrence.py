"""A bidirectional RNN over a padded batch."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from glmt_lobes.lobes.dispatch import at_least_float32, takes_cpu_path, without_autocast
from glmt_lobes.lobes.dropout import dropout
from glmt_lobes.lobes.gru_scan import gru_layer
from glmt_lobes.lobes.padding import frame_counts, mask_for


def run_bidirectional(rnn: nn.LSTM | nn.GRU, sequence: Tensor, lengths: Tensor | None) -> Tensor:
    """Each clip's states are those that it would get alone."""
    if takes_cpu_path(sequence):
        return _layer_by_layer(rnn, sequence, lengths)
    # Autocast would give cuDNN float16, which needs loss scaling.
    with without_autocast(sequence):
        sequence = at_least_float32(sequence)
        if lengths is None:
            return rnn(sequence)[0]
        frames = sequence.shape[1]
        # Sorted here, as PyTorch's own sorting waits for the GPU twice.
        counts, order = frame_counts(lengths, frames).sort(descending=True)
        order, undo = (rows.to(sequence.device, non_blocking=True) for rows in (order, order.argsort()))
        packed = pack_padded_sequence(sequence[order], counts, batch_first=True)
        return pad_packed_sequence(rnn(packed)[0], batch_first=True, total_length=frames)[0][undo]


def _layer_by_layer(rnn: nn.LSTM | nn.GRU, sequence: Tensor, lengths: Tensor | None) -> Tensor:
    """Packing would lose the CPU's fused LSTM; reversing each clip within its own length keeps it."""
    batch, frames, _ = sequence.shape
    counts = frame_counts(torch.ones(batch) if lengths is None else lengths, frames)[:, None]
    backwards = (
        torch.arange(batch)[:, None] * frames + (counts - 1 - torch.arange(frames)) % frames
    ).flatten()

    def reverse(steps: Tensor) -> Tensor:
        return (
            steps.flip(1)
            if lengths is None
            else steps.flatten(0, 1).index_select(0, backwards).view(steps.shape)
        )

    for layer in range(rnn.num_layers):
        sequence = dropout(sequence, rnn.dropout, rnn.training and layer > 0)
        weights: list[Any] = rnn.all_weights[2 * layer : 2 * layer + 2]
        directions = [sequence, reverse(sequence)]
        if isinstance(rnn, nn.LSTM):
            start = [sequence.new_zeros(1, batch, rnn.hidden_size)] * 2
            forward, backward = (
                torch.lstm(steps, start, own, True, 1, 0.0, rnn.training, False, True)[0]
                for steps, own in zip(directions, weights, strict=True)
            )
        else:
            with without_autocast(sequence):
                forward, backward = gru_layer(at_least_float32(torch.stack(directions)), weights)
        sequence = torch.cat([forward, reverse(backward)], dim=2)
    return sequence if lengths is None else sequence * mask_for(sequence, lengths)
