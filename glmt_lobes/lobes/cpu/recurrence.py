"""Packing a padded batch would lose the CPU's fused LSTM; reversing each clip within its length keeps it."""

from typing import Any

import torch
from torch import Tensor, nn

from glmt_lobes.lobes.cpu import is_stock
from glmt_lobes.lobes.cpu.dropout import dropout
from glmt_lobes.lobes.cpu.gru_scan import gru_layer
from glmt_lobes.lobes.padding import counts_of, mask_for
from glmt_lobes.lobes.precision import at_least_float32, without_autocast


def layer_by_layer(rnn: nn.LSTM | nn.GRU, sequence: Tensor, lengths: Tensor | None) -> Tensor | None:
    if not is_stock(rnn, nn.LSTM, nn.GRU) or rnn.proj_size:
        return None
    if not (rnn.bidirectional and rnn.batch_first and rnn.bias):
        return None
    batch, frames, _ = sequence.shape
    mirrored = (counts_of(sequence, lengths)[:, None] - 1 - torch.arange(frames)) % frames
    backwards = (torch.arange(batch)[:, None] * frames + mirrored).flatten()

    def reverse(steps: Tensor) -> Tensor:
        if lengths is None:
            return steps.flip(1)
        return steps.flatten(0, 1).index_select(0, backwards).view(steps.shape)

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
