"""The Brain that every stage builds on: steps, validation, checkpoints and DDP."""

import logging
import math
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import speechbrain
import torch
from speechbrain.utils.train_logger import TrainLogger
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.batches import Batch
from glmt_lobes.data.sampler import StreamBatchSampler
from glmt_lobes.lobes.network import HeadScores
from glmt_lobes.training import processes
from glmt_lobes.training.checkpoints import AtomicCheckpointer, Progress
from glmt_lobes.training.guard import StepGuard
from glmt_lobes.training.losses import Term

logger = logging.getLogger(__name__)

#: How often a GPU is made to report the loss, and processes compare notes on stopping.
_SYNC_STEPS = 10


@dataclass
class Runtime:
    """What a stage needs besides its YAML."""

    device: str
    precision: str
    save_folder: Path
    sampler: StreamBatchSampler
    validate: Callable[["Stage"], Mapping[str, float]]  #: A score for each of `networks` that is kept.
    loggers: Sequence[TrainLogger] = ()


class Stage(speechbrain.Brain):
    """A subclass adds `compute_forward`, and `compute_objectives`, which returns the terms of its loss."""

    trained: tuple[str, ...]  #: The `modules` that the optimizer trains, a parameter group each.

    def __init__(self, hparams: Mapping[str, Any], runtime: Runtime) -> None:
        self.runtime, self.progress = runtime, Progress()
        checkpointer = AtomicCheckpointer(runtime.save_folder, self.progress)
        options = {"device": runtime.device, "precision": runtime.precision}
        modules = dict(hparams["modules"])
        if hparams.get("imitator") is not None:
            modules["imitator"], self.trained = hparams["imitator"], (*self.trained, "imitator")
        super().__init__(modules, hparams["opt_class"], hparams, options, checkpointer)
        #: The modules themselves: DDP wraps those in `self.modules`.
        self.networks: Any = nn.ModuleDict(dict(self.modules))
        checkpointer.add_recoverables({"networks": self.networks, "epoch": hparams["epoch_counter"]})
        self.stop_requested = False

    @property
    def epochs_done(self) -> float:
        return self.optimizer_step / self.runtime.sampler.steps

    def imitation(self, scores: HeadScores, batch: Batch, counted: Tensor | None = None) -> list[Term]:
        return [self.modules.imitator(scores, batch, counted)] if "imitator" in self.trained else []

    def after_step(self) -> None:
        """Called after each step of the optimizer, before the step is counted."""

    def fit(self, loader: torch.utils.data.DataLoader) -> None:
        with self._stopping_at_signals():
            super().fit(self.hparams.epoch_counter, loader)

    def restore_best(self) -> None:
        for name, best in self.progress.best.items():
            self.networks[name].load_state_dict(best["weights"])

    def on_fit_start(self) -> None:
        self._wrap_distributed()
        self.init_optimizers()
        if self.checkpointer.recover_newest():
            logger.info("Continuing from the checkpoint after step %d", self.optimizer_step)
        limit = self.hparams.epoch_counter.limit
        if self.epochs_done > limit:
            raise GlmtError(f"this run has already had more than number_of_epochs, {limit}")
        self.progress.loss_sum = self.progress.loss_sum.to(self.device)

    def _wrap_distributed(self) -> None:
        """SpeechBrain's own wrapping converts to SyncBatchNorm, which the CPU rejects."""
        if processes.world_size() > 1:
            for name in self.trained:
                self.modules[name] = DistributedDataParallel(self.networks[name], broadcast_buffers=False)

    def init_optimizers(self) -> None:
        groups = [[p for p in self.networks[name].parameters() if p.requires_grad] for name in self.trained]
        self.optimizer = self.opt_class([{"params": group} for group in groups])
        self.optimizers_dict = {"optimizer": self.optimizer}
        self.checkpointer.add_recoverable("optimizer", self.optimizer)

    def on_stage_start(self, stage: speechbrain.Stage, epoch: int) -> None:
        self.runtime.sampler.set_epoch(epoch, steps_done=self.step)
        torch.manual_seed(self._seed_of_step())

    def _seed_of_step(self) -> int:
        entropy = [self.hparams.seed, self.optimizer_step, processes.rank()]
        return int(np.random.SeedSequence(entropy).generate_state(1)[0])

    def fit_batch(self, batch: Batch) -> Tensor:
        # A resumed run then draws the same numbers. Seeding a GPU this often would be slow.
        torch.default_generator.manual_seed(self._seed_of_step())
        for group in self.optimizer.param_groups:
            group["lr"] = self.optimizer.defaults["lr"] * self.hparams.lr_schedule(self.epochs_done)
        guard = StepGuard(self.networks)
        with self.training_ctx:
            predictions = self.compute_forward(batch.to(self.device), speechbrain.Stage.TRAIN)
        terms: list[Term] = self.compute_objectives(*predictions, speechbrain.Stage.TRAIN)
        totals, elements = map(torch.stack, zip(*terms, strict=True))
        # DDP averages gradients, so this is the mean over the global batch, however it was dealt out.
        loss = (totals / processes.averaged(elements).clamp_min(1e-3)).sum()
        loss.backward()
        taken = guard.step(self.optimizer, self.max_grad_norm)
        self.optimizer.zero_grad()
        self.after_step()
        self.optimizer_step += 1
        loss = loss.detach()
        self.progress.loss_sum += torch.where(taken, torch.stack([loss, torch.ones_like(loss)]), 0)
        return loss

    def update_average(self, loss: Tensor, avg_loss: float) -> float:
        if self.device_type != "cpu" and self.step % _SYNC_STEPS:
            return avg_loss
        total, steps = self.progress.loss_sum.tolist()
        return total / max(steps, 1)

    def on_stage_end(self, stage: speechbrain.Stage, stage_loss: float, epoch: int) -> None:
        total, steps = processes.averaged(self.progress.loss_sum).tolist()
        if not steps:
            raise GlmtError(
                f"no step of epoch {epoch} had a finite loss; the last checkpoint is kept. Is lr too high?"
            )
        if skipped := self.runtime.sampler.steps - round(steps):
            logger.warning("Skipped %d steps whose loss or gradients were not finite", skipped)
        processes.average_statistics(self.networks)
        scores = self.runtime.validate(self)
        for name, score in scores.items():
            self.progress.offer(name, self.networks[name], score, epoch)
        finite = {name: float(score) for name, score in scores.items() if math.isfinite(score)}
        record = {"epoch": epoch, "steps": self.optimizer_step, "loss": total / steps, "validation": finite}
        self.progress.epochs.append(record)
        self.progress.loss_sum.zero_()
        self.step = 0
        self.checkpointer.replace_checkpoint(self.optimizer_step, end_of_epoch=True)
        for train_logger in self.runtime.loggers:
            meta = {"epoch": epoch, "lr": self.optimizer.param_groups[0]["lr"]}
            train_logger.log_stats(meta, {"loss": record["loss"]}, finite, verbose=False)
        figures = ", ".join(f"{name} {100 * score:.1f}" for name, score in scores.items())
        logger.info(
            "Epoch %d of %d: loss %.4f, validation F1: %s",
            epoch,
            self.hparams.epoch_counter.limit,
            record["loss"],
            figures,
        )
        self._stop_if(self._agreed_to_stop())

    def _agreed_to_stop(self) -> bool:
        return any(processes.joined([self.stop_requested]))

    def _stop_if(self, stopping: bool) -> None:
        if stopping:
            raise KeyboardInterrupt(f"saved after step {self.optimizer_step}; the same command continues")

    def _should_save_intra_epoch_ckpt(self, last_ckpt_time: float, steps_since_ckpt: int) -> bool:
        if processes.world_size() > 1 and self.step % _SYNC_STEPS:
            return False
        return self._agreed_to_stop() or super()._should_save_intra_epoch_ckpt(
            last_ckpt_time, steps_since_ckpt
        )

    def _save_intra_epoch_ckpt(self) -> None:
        processes.average_statistics(self.networks)
        self.checkpointer.replace_checkpoint(self.optimizer_step, end_of_epoch=False)
        self._stop_if(self._agreed_to_stop())

    @contextmanager
    def _stopping_at_signals(self) -> Iterator[None]:
        """Ctrl-C and SIGTERM finish the step and save."""

        def request_stop(*_: Any) -> None:
            self.stop_requested = True

        earlier = {number: signal.signal(number, request_stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)
