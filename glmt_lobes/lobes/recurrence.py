"""A bidirectional RNN over a padded batch."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from glmt_lobes.lobes.dispatch import at_least_float32, takes_cpu_path, without_autocast
from glmt_lobes.lobes.padding import frame_counts, mask_for


def run_bidirectional(rnn: nn.LSTM | nn.GRU, sequence: Tensor, lengths: Tensor | None) -> Tensor:
    """Each clip's states are those that it would get alone."""
    if isinstance(rnn, nn.LSTM) and takes_cpu_path(sequence):
        return rnn(sequence)[0] if lengths is None else _one_direction_at_a_time(rnn, sequence, lengths)
    # Autocast would give cuDNN float16, which needs loss scaling, and it slows the CPU's GRU.
    with without_autocast(sequence):
        sequence = at_least_float32(sequence)
        if lengths is None:
            return rnn(sequence)[0]
        frames = sequence.shape[1]
        packed = pack_padded_sequence(sequence, frame_counts(lengths, frames), True, enforce_sorted=False)
        return pad_packed_sequence(rnn(packed)[0], batch_first=True, total_length=frames)[0]


def _one_direction_at_a_time(lstm: nn.LSTM, sequence: Tensor, lengths: Tensor) -> Tensor:
    """Packing would lose the CPU's fused LSTM; reversing each clip within its own length keeps it."""
    batch, frames, _ = sequence.shape
    clips = torch.arange(batch)[:, None]
    backwards = (frame_counts(lengths, frames)[:, None] - 1 - torch.arange(frames)) % frames

    def run(steps: Tensor, layer: int, direction: int) -> Tensor:
        start = steps.new_zeros(1, batch, lstm.hidden_size)
        weights = lstm.all_weights[2 * layer + direction]
        return torch.lstm(steps, (start, start), weights, True, 1, 0.0, lstm.training, False, True)[0]

    for layer in range(lstm.num_layers):
        if layer:
            sequence = functional.dropout(sequence, lstm.dropout, lstm.training)
        reverse = run(sequence[clips, backwards], layer, 1)[clips, backwards]
        sequence = torch.cat([run(sequence, layer, 0), reverse], dim=2)
    return sequence * mask_for(sequence, lengths)
