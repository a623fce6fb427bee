"""The Brain that every stage builds on: steps, validation, checkpoints and DDP."""

import logging
import math
import random
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import speechbrain
import torch
from speechbrain import Stage
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.signals import on_interrupt
from glmt_lobes.core.types import Clip, ClipScores
from glmt_lobes.data.batches import Batch, collate
from glmt_lobes.evaluation.selection import selection_score
from glmt_lobes.runs.checkpoints import Progress
from glmt_lobes.training import processes
from glmt_lobes.training.augment.augmenter import Augmenter
from glmt_lobes.training.guard import StepGuard
from glmt_lobes.training.losses.terms import Outputs, active
from glmt_lobes.training.schedule import RateSetter
from glmt_lobes.training.scoring import Scoring

logger = logging.getLogger(__name__)

#: How often a GPU is made to report the loss, and processes compare notes on saving.
_SYNC_STEPS = 10


class EventBrain(speechbrain.Brain):
    """Trains its modules by the YAML's `losses`, and keeps each detector's best epoch.

    By itself it learns from labels alone. A subclass changes `compute_forward(batch, stage)`, whose result
    each loss gets. `self.modules` has the modules as DDP wraps them, and `self.networks` has them bare. A
    loss with parameters joins them.

    Arguments
    ---------
    modules : dict
        The YAML's `modules`: a `normalizer` and the networks. Those with parameters to train are trained.
    opt_class : callable
        Makes the optimizer, which gets a parameter group for each module.
    hparams : dict
        An `Experiment`'s `hparams`.
    run_opts : dict
        SpeechBrain's `device` and `precision`.
    checkpointer : AtomicCheckpointer, optional
        An `Experiment`'s `checkpointer`. Without one, nothing is saved.

    Example
    -------
    >>> from glmt_lobes import Outputs
    >>> class TwoViews(EventBrain):
    ...     def compute_forward(self, batch, stage):
    ...         return Outputs(*(self.modules.student(self.view(batch), batch.lengths) for _ in range(2)))
    """

    student = "student"  #: The module that takes the starting weights.
    needs_step_1 = False
    step: int
    optimizer_step: int

    def __init__(
        self, modules: Any, opt_class: Any, hparams: Any, run_opts: Any = None, checkpointer: Any = None
    ) -> None:
        self.losses = active(hparams["losses"])
        stateful = {name: loss for name, loss in hparams["losses"].items() if isinstance(loss, nn.Module)}
        if shared := modules.keys() & stateful.keys():
            raise ValueError(f"a loss and a module are both called {min(shared)}")
        super().__init__({**modules, **stateful}, opt_class, hparams, run_opts, checkpointer)
        self.noprogressbar: bool = self.noprogressbar or not sys.stderr.isatty()  # Bars would fill a log.
        self.networks: Any = nn.ModuleDict(dict(self.modules))
        augmenter = hparams["augmenter"]
        self.augmenter = augmenter if isinstance(augmenter, Augmenter) else Augmenter(transforms=[augmenter])
        self.scoring = Scoring(hparams, self.networks)
        self.progress, self.stop_requested, self.steps_per_epoch = Progress(), False, 1
        # `fit_batch` saves in SpeechBrain's place, as its saves are not atomic.
        self._save_seconds, self.ckpt_interval_minutes = 60 * hparams["ckpt_interval_minutes"] or math.inf, 0
        if checkpointer:
            state = {"networks": self.networks, "epoch": hparams["epoch_counter"], "progress": self.progress}
            checkpointer.add_recoverables(state)

    @property
    def epochs_done(self) -> float:
        return self.optimizer_step / self.steps_per_epoch

    def augment(self, batch: Batch) -> Batch:
        """Changes that move the targets too. `compute_forward` and the losses get the result."""
        batch = self.augmenter.rearrange(batch)
        return self.hparams.mixup(batch) if hasattr(self.hparams, "mixup") else batch

    def view(self, batch: Batch, noise: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """A network's input: the features with a fresh distortion, then `noise` in dB, then normalised."""
        features = self.augmenter.distort(batch.features)
        features = self.networks.normalizer(noise(features) if noise else features, batch.synthetic)
        return self.augmenter.transform(features, batch.lengths)

    def compute_forward(self, batch: Batch, stage: Stage) -> Any:
        return Outputs(self.modules[self.student](self.view(batch), batch.lengths))

    def compute_objectives(self, predictions: Any, batch: Batch, stage: Stage) -> Tensor:
        """The sum of the losses' means. `self.terms` keeps each by name."""
        losses = self.losses | {name: self.modules[name] for name in self.modules if name in self.losses}
        terms = {name: term for name, loss in losses.items() if (term := loss(predictions, batch))}
        totals = torch.stack([term.total for term in terms.values()])
        counts = [n.float() if isinstance(n, Tensor) else totals.new_full((), n) for _, n in terms.values()]
        # DDP averages gradients, so these are the means over the global batch, however it was dealt out.
        means = totals / processes.averaged(torch.stack(counts)).clamp_min(1e-3)
        self.terms = dict(zip(terms, means.detach(), strict=True))
        return means.sum()

    def fit(
        self,
        epoch_counter: Iterable[int],
        train_set: Any,
        valid_set: Any = None,
        progressbar: bool | None = None,
        train_loader_kwargs: Mapping[str, Any] = {},
        valid_loader_kwargs: Mapping[str, Any] = {},
    ) -> None:
        """As SpeechBrain's, from the checkpoint if there is one. At Ctrl-C or SIGTERM it saves and stops."""
        self.train_set = _loader(train_set, train_loader_kwargs)
        self.valid_set: Any = None if valid_set is None else _loader(valid_set, valid_loader_kwargs)
        self.steps_per_epoch, settings = len(self.train_set), self.hparams
        length = f"{settings.number_of_epochs} epochs of {self.steps_per_epoch} steps"
        place = f"on {self.device} in {self.precision}"
        logger.info("Training %s in %s: %s, %s", settings.stage, settings.output_folder, length, place)
        with on_interrupt(lambda: setattr(self, "stop_requested", True)):
            super().fit(epoch_counter, self.train_set, self.valid_set, progressbar)

    def on_fit_start(self) -> None:
        groups = []
        for name, network in self.networks.items():
            if trained := [parameter for parameter in network.parameters() if parameter.requires_grad]:
                groups.append({"params": trained})
                # SpeechBrain's own wrapping converts to SyncBatchNorm, which the CPU rejects.
                if processes.world_size() > 1:
                    self.modules[name] = DistributedDataParallel(network, broadcast_buffers=False)
        self.optimizer = self.opt_class(groups)
        self.optimizers_dict = {"optimizer": self.optimizer}
        self.rates, self._saved_at = RateSetter(self.hparams.lr_schedule, self.optimizer), time.monotonic()
        if self.checkpointer:
            self.checkpointer.add_recoverables({"optimizer": self.optimizer, **self.rates.recoverables})
            if self.checkpointer.recover_newest():
                logger.info("Continuing from the checkpoint after step %d", self.optimizer_step)
        if self.epochs_done > (limit := self.hparams.number_of_epochs):
            raise GlmtError(f"this run has already had more than number_of_epochs, {limit}")
        self.progress.to(self.device)

    def on_stage_start(self, stage: Stage, epoch: int | None = None) -> None:
        self.scoring.start()
        if stage == Stage.TRAIN:
            self.seek(epoch, self.step)

    def seek(self, epoch: int | None, steps_done: int) -> None:
        """`train_set` then starts at that place, with the random numbers of an unbroken run."""
        if hasattr(self.train_set.batch_sampler, "set_epoch"):
            self.train_set.batch_sampler.set_epoch(epoch, steps_done=steps_done)
        self._reseed(torch.manual_seed)

    def _reseed(self, seed_torch: Callable[[int], object]) -> None:
        """By the step, so that a resumed run draws the same numbers."""
        entropy = [self.hparams.seed, self.optimizer_step, processes.rank()]
        seed_torch(seed := int(np.random.SeedSequence(entropy).generate_state(1)[0]))
        random.seed(seed)

    def fit_batch(self, batch: Batch) -> Tensor:
        self._reseed(torch.default_generator.manual_seed)  # Seeding a GPU this often would be slow.
        self.rates.before_step(self.optimizer_step, self.epochs_done)
        self.on_fit_batch_start(batch, True)
        guard = StepGuard(self.networks)
        with self.training_ctx:
            batch = self.augment(batch.to(self.device))
            batch.epochs_done = self.epochs_done
            outputs = self.compute_forward(batch, Stage.TRAIN)
        self.terms = {}
        loss = self.compute_objectives(outputs, batch, Stage.TRAIN)
        loss.backward()
        taken = guard.step(self.optimizer, self.max_grad_norm)
        self.optimizer.zero_grad()
        self.optimizer_step += 1
        self.progress.add_step(loss.detach(), self.terms, taken)
        self.after_step()
        self.on_fit_batch_end(batch, outputs, loss, True)
        self._save_if_due()
        return loss.detach()

    def after_step(self) -> None:
        """Called once the optimizer has stepped, and `optimizer_step` counts that step."""

    def _save_if_due(self) -> None:
        if processes.world_size() == 1 or self.step % _SYNC_STEPS == 0:
            is_due = self.stop_requested or time.monotonic() - self._saved_at > self._save_seconds
            if any(processes.joined([is_due])):
                processes.average_statistics(self.networks)
                self._checkpoint(end_of_epoch=False)

    def _checkpoint(self, end_of_epoch: bool) -> None:
        if self.checkpointer:
            self.checkpointer.replace_checkpoint(self.optimizer_step, end_of_epoch)
        self._saved_at = time.monotonic()
        if any(processes.joined([self.stop_requested])):
            raise KeyboardInterrupt(f"saved after step {self.optimizer_step}; the same command continues")

    def update_average(self, loss: Tensor | None, avg_loss: float) -> float:
        if loss is None or (self.device_type != "cpu" and self.step % _SYNC_STEPS):
            return avg_loss
        total, steps = self.progress.loss_sum.tolist()
        return total / max(steps, 1)

    @torch.no_grad()
    def evaluate_batch(self, batch: Batch | Clip, stage: Stage) -> None:
        """A test is in float32, as `glmt detect` is."""
        if stage == Stage.TEST:
            self.scoring.add(batch, self.scoring.detectors, self.device, self.evaluation_ctx)
        else:
            self.scoring.add(batch, self.scoring.whole.values(), self.device, self.training_ctx)

    def validation_figures(self, clips: Sequence[Clip]) -> dict[str, float]:
        """A figure for each network that keeps its best epoch."""
        decoding, collar = self.hparams.decode_settings, self.hparams.collar
        scores = {network: self.scoring.scores(name) for network, name in self.scoring.whole.items()}
        return {network: selection_score(clips, found, decoding, collar) for network, found in scores.items()}

    def on_stage_end(self, stage: Stage, stage_loss: float, epoch: Any = None) -> None:
        if stage == Stage.TRAIN:
            if not (steps := round(processes.averaged(self.progress.loss_sum)[1].item())):
                raise GlmtError(f"no step of epoch {epoch} had a finite loss. Is lr too high?")
            if skipped := self.steps_per_epoch - steps:
                logger.warning("Skipped %d steps whose loss or gradients were not finite", skipped)
            processes.average_statistics(self.networks)
            self.step = 0
            if self.valid_set is None:
                self._end_epoch(epoch, {})
        elif stage == Stage.VALID:
            self._end_epoch(epoch, self.validation_figures(self.scoring.clips()))

    def _end_epoch(self, epoch: int, figures: Mapping[str, float]) -> None:
        finite = {name: float(figure) for name, figure in figures.items() if math.isfinite(figure)}
        for name, figure in finite.items():
            self.progress.offer(name, self.networks[name], figure, epoch)
        loss, terms = self.progress.take_means(processes.averaged)
        facts = {"epoch": epoch, "steps": self.optimizer_step, "loss": loss}
        self.progress.epochs.append({**facts, "losses": terms, "validation": finite})
        for train_logger in getattr(self.hparams, "train_loggers", ()):
            meta = {"epoch": epoch, "lr": self.optimizer.param_groups[0]["lr"]}
            train_logger.log_stats(meta, {"loss": loss, **terms}, finite, verbose=False)
        shown = ", ".join(f"{name} {100 * figure:.1f}" for name, figure in figures.items())
        epochs = self.hparams.number_of_epochs
        logger.info("Epoch %d of %d: loss %.4f, validation F1: %s", epoch, epochs, loss, shown)
        self.rates.after_epoch(epoch, 1 - max(finite.values()) if finite else loss)
        self._checkpoint(end_of_epoch=True)

    def on_evaluate_start(self, max_key: str | None = None, min_key: str | None = None) -> None:
        if self.checkpointer and not self.optimizer_step:
            self.checkpointer.recover_newest()
        for name, best in self.progress.best.items():
            if self.keeps_best_epoch(name):
                self.networks[name].load_state_dict(best["weights"])

    def keeps_best_epoch(self, network: str) -> bool:
        return not getattr(self.hparams, "keep_last_epoch", False)

    def evaluate(
        self,
        test_set: Any,
        max_key: str | None = None,
        min_key: str | None = None,
        progressbar: bool | None = None,
        test_loader_kwargs: Mapping[str, Any] = {},
    ) -> dict[str, list[ClipScores]]:
        """Each detector's scores for the clips, with each network's best epoch. The keys are not needed."""
        super().evaluate(_loader(test_set, test_loader_kwargs), max_key, min_key, progressbar)
        return {name: self.scoring.scores(name) for name in self.scoring.detectors}


def _loader(clips: Any, options: Mapping[str, Any]) -> Any:
    return clips if isinstance(clips, DataLoader) else DataLoader(clips, **{"collate_fn": collate, **options})
