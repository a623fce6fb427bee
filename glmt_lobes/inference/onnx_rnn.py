"""LSTMs and GRUs as ONNX's own operators.

PyTorch's exporter takes a minute to trace their loops, and then fails on a free length.
"""

import torch
from torch import Tensor, nn

# Where each of ONNX's gates is among PyTorch's: iofc from ifco, and zrh from rzh.
_GATE_ORDER = {"LSTM": (0, 3, 1, 2), "GRU": (1, 0, 2)}


class _Layer(nn.Module):
    def __init__(self, rnn: nn.LSTM | nn.GRU, layer: int) -> None:
        super().__init__()
        self.operator, self.hidden_size = rnn.mode, rnn.hidden_size
        suffixes = ("", "_reverse") if rnn.bidirectional else ("",)

        def stacked(name: str) -> Tensor:
            order = _GATE_ORDER[rnn.mode]
            directions = [getattr(rnn, f"{name}_l{layer}{suffix}").detach() for suffix in suffixes]
            gates = torch.stack(directions).chunk(len(order), dim=1)
            return torch.cat([gates[place] for place in order], dim=1)

        self.input_weight = nn.Buffer(stacked("weight_ih"))
        self.state_weight = nn.Buffer(stacked("weight_hh"))
        self.bias = (
            nn.Buffer(torch.cat([stacked("bias_ih"), stacked("bias_hh")], dim=1)) if rnn.bias else None
        )

    def forward(self, steps: Tensor) -> Tensor:
        directions = len(self.input_weight)
        states = torch.onnx.ops.symbolic(
            self.operator,
            (steps, self.input_weight, self.state_weight, self.bias),
            {
                "hidden_size": self.hidden_size,
                "direction": "bidirectional" if directions == 2 else "forward",
                **({"linear_before_reset": 1} if self.operator == "GRU" else {}),
            },
            dtype=steps.dtype,
            shape=(steps.shape[0], directions, steps.shape[1], self.hidden_size),
        )
        return states.transpose(1, 2).flatten(2)


class _Operators(nn.Module):
    """Exports as the RNN, started from zeros. It gives no final state, and cannot be run in PyTorch."""

    def __init__(self, rnn: nn.LSTM | nn.GRU) -> None:
        super().__init__()
        self.batch_first = rnn.batch_first
        self.layers = nn.Sequential(*(_Layer(rnn, layer) for layer in range(rnn.num_layers)))

    def forward(self, sequence: Tensor) -> tuple[Tensor, None]:
        time = int(self.batch_first)
        return self.layers(sequence.transpose(0, time)).transpose(0, time), None


def replace_rnns(module: nn.Module) -> None:
    for name, child in module.named_children():
        if isinstance(child, nn.LSTM | nn.GRU):
            setattr(module, name, _Operators(child))
        else:
            replace_rnns(child)
