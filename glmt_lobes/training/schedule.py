"""Factors that change as training goes on."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    """A factor from 0 to 1, by the epochs done so far, fractions included. It is the product of

    - Mean Teacher's ramp-up, exp(-5 (1 - t/T)^2), over `ramp_up_epochs`;
    - `decay` for each `decay_epochs` that are complete;
    - half a cosine that reaches zero after `anneal_epochs`.

    >>> Schedule(decay=0.8, decay_epochs=10)(19.9)
    0.8
    """

    ramp_up_epochs: float = 0
    decay: float = 1.0
    decay_epochs: float = math.inf
    anneal_epochs: float = math.inf

    def __post_init__(self) -> None:
        if self.ramp_up_epochs < 0 or min(self.decay, self.decay_epochs, self.anneal_epochs) <= 0:
            raise ValueError(f"a schedule's numbers must be positive: {self}")

    def __call__(self, epochs_done: float) -> float:
        ramp_left = max(1 - epochs_done / self.ramp_up_epochs, 0) if self.ramp_up_epochs else 0
        anneal = (1 + math.cos(math.pi * min(epochs_done / self.anneal_epochs, 1))) / 2
        return math.exp(-5 * ramp_left**2) * self.decay ** (epochs_done // self.decay_epochs) * anneal
