"""Factors that change as training goes on, and the learning rate by any scheduler."""

import inspect
import math
from dataclasses import dataclass
from typing import Any

from speechbrain.nnet.schedulers import update_learning_rate
from torch.optim import Optimizer, lr_scheduler

from glmt_lobes.core.errors import check_numbers


@dataclass(frozen=True)
class Schedule:
    """A factor from 0 to 1, by the epochs done so far, fractions included. It is the product of its parts.

    Arguments
    ---------
    ramp_up_epochs : float
        T of Mean Teacher's ramp-up, exp(-5 (1 - t/T)^2).
    decay, decay_epochs : float
        A factor for each so many epochs that are complete.
    anneal_epochs : float
        Half a cosine reaches zero after these.

    Example
    -------
    >>> Schedule(decay=0.8, decay_epochs=10)(19.9)
    0.8
    """

    ramp_up_epochs: float = 0
    decay: float = 1.0
    decay_epochs: float = math.inf
    anneal_epochs: float = math.inf

    def __post_init__(self) -> None:
        check_numbers(0.0, ramp_up_epochs=self.ramp_up_epochs)
        check_numbers(
            1e-9, decay=self.decay, decay_epochs=self.decay_epochs, anneal_epochs=self.anneal_epochs
        )

    def __call__(self, epochs_done: float) -> float:
        ramp_left = max(1 - epochs_done / self.ramp_up_epochs, 0) if self.ramp_up_epochs else 0
        anneal = (1 + math.cos(math.pi * min(epochs_done / self.anneal_epochs, 1))) / 2
        return math.exp(-5 * ramp_left**2) * self.decay ** (epochs_done // self.decay_epochs) * anneal


def return_path_schedule(epochs_done: float) -> float:
    """Lin et al. let PS teach PT with the weight 1 - 0.996^(epoch - 5), after epoch 5.

    Arguments
    ---------
    epochs_done : float
        Epochs so far, fractions included.

    Example
    -------
    >>> round(return_path_schedule(5.5), 3)
    0.004
    """
    return 1 - 0.996 ** max(int(epochs_done) + 1 - 5, 0)


class RateSetter:
    """Drives the YAML's `lr_schedule`. SpeechBrain's schedulers show their kind by their arguments' names."""

    def __init__(self, scheduler: Any, optimizer: Optimizer) -> None:
        if inspect.isclass(getattr(scheduler, "func", scheduler)):
            scheduler = scheduler(optimizer)
        self.scheduler, self.optimizer = scheduler, optimizer
        self._is_torch = isinstance(scheduler, lr_scheduler.LRScheduler)
        self._call = scheduler.step if self._is_torch else getattr(scheduler, "on_batch_end", scheduler)
        self._takes = list(inspect.signature(self._call).parameters)
        self._by_step = isinstance(scheduler, lr_scheduler.OneCycleLR | lr_scheduler.CyclicLR)
        self._by_epoch = not {"current_epoch", "metric_value"}.isdisjoint(self._takes)
        self.recoverables = {"scheduler": scheduler} if self._is_torch or hasattr(scheduler, "save") else {}

    def before_step(self, steps_done: int, epochs_done: float) -> None:
        if "opt" in self._takes:
            self._call(*[self.optimizer, steps_done + 1][: len(self._takes)])
        elif self._by_step and steps_done:
            self._call()
        elif not (self._is_torch or self._by_epoch):
            for group in self.optimizer.param_groups:
                group["lr"] = self.optimizer.defaults["lr"] * float(self._call(epochs_done))

    def after_epoch(self, epoch: int, error: float) -> None:
        """`error` is the lower the better."""
        if self._by_epoch:
            offered = {"optim_list": [self.optimizer], "current_epoch": epoch}
            _, rate = self._call(*(offered.get(name, error) for name in self._takes))
            update_learning_rate(self.optimizer, float(rate))
        elif "metrics" in self._takes:
            self._call(error if self.scheduler.mode == "min" else 1 - error)
        elif self._is_torch and not self._by_step:
            self._call()
