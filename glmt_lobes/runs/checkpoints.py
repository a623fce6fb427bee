"""One checkpoint that holds everything, and is replaced in a single step."""

import logging
import os
import shutil
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from speechbrain.utils.checkpoints import Checkpointer, torch_recovery, torch_save
from speechbrain.utils.distributed import ddp_barrier, if_main_process
from torch import Tensor, nn

from glmt_lobes.core.errors import GlmtError, one_line, reporting
from glmt_lobes.core.files import check_format
from glmt_lobes.runs.migrations import upgraded_weight_name

FORMAT_VERSION = 2


@dataclass
class Progress:
    """The learning curves and each network's best epoch so far."""

    epochs: list[dict[str, Any]] = field(default_factory=list)
    best: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: This epoch's sum of losses, and the number of steps that were not skipped.
    loss_sum: Tensor = field(default_factory=lambda: torch.zeros(2))
    term_sums: dict[str, Tensor] = field(default_factory=dict)  #: The same for each named loss.

    def to(self, device: str) -> None:
        self.loss_sum = self.loss_sum.to(device)
        self.term_sums = {name: sums.to(device) for name, sums in self.term_sums.items()}

    def add_step(self, loss: Tensor, terms: Mapping[str, Tensor], taken: Tensor) -> None:
        values = torch.stack([loss, *terms.values()])
        whole, *rows = torch.where(taken, torch.stack([values, torch.ones_like(values)], dim=1), 0)
        self.loss_sum += whole
        for name, row in zip(terms, rows, strict=True):
            self.term_sums[name] = self.term_sums.get(name, 0) + row

    def take_means(self, over_processes: Callable[[Tensor], Tensor]) -> tuple[float, dict[str, float]]:
        """The epoch's mean loss, and that of each name. The sums start again."""
        sums = over_processes(torch.stack([self.loss_sum, *self.term_sums.values()])).tolist()
        loss, *means = (total / max(steps, 1) for total, steps in sums)
        named, self.term_sums = dict(zip(self.term_sums, means, strict=True)), {}
        self.loss_sum.zero_()
        return loss, named

    def offer(self, name: str, network: nn.Module, score: float, epoch: int) -> None:
        """Keep the weights unless an earlier epoch scored higher."""
        if name not in self.best or score >= self.best[name]["score"]:
            self.best[name] = {"score": score, "epoch": epoch, "weights": deepcopy(network.state_dict())}

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


class AtomicCheckpointer(Checkpointer):
    """SpeechBrain writes a checkpoint in place, so a kill leaves a broken one that it then prefers.

    This one is written under a name that SpeechBrain ignores, and renamed when it is whole.
    """

    def __init__(self, folder: Path) -> None:
        loaders = {"progress": torch_recovery, "networks": self._load_networks}
        super().__init__(folder, custom_save_hooks={"progress": torch_save}, custom_load_hooks=loaders)

    def _load_networks(self, networks: nn.Module, path: Path, end_of_epoch: bool) -> None:
        weights = torch.load(path, map_location="cpu")
        if self._found_format == 1:
            weights = {upgraded_weight_name(name): tensor for name, tensor in weights.items()}
        networks.load_state_dict(weights)

    def _new_checkpoint_dirpath(self) -> Path:
        partial: Path = self.checkpoints_dir / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        return partial

    def replace_checkpoint(self, steps: int, end_of_epoch: bool) -> None:
        order = 2 * steps + end_of_epoch  # Not the time, which a clock change or a copy can upset.
        try:
            meta = {"format_version": FORMAT_VERSION, "order": order}
            saved = self.save_checkpoint(meta, end_of_epoch, verbosity=logging.DEBUG)
            ddp_barrier()
            if if_main_process():
                for path in saved.path.iterdir():
                    with path.open("rb+") as file:
                        os.fsync(file.fileno())
                newest = saved.path.rename(self.checkpoints_dir / f"CKPT+{order:010d}")
                for older in set(self.checkpoints_dir.glob("CKPT+*")) - {newest}:
                    shutil.rmtree(older)
        except (OSError, RuntimeError) as error:  # torch.save reports a full disk as a RuntimeError.
            self._new_checkpoint_dirpath()
            raise GlmtError(
                f"cannot save a checkpoint in {self.checkpoints_dir} (is the disk full?); the last one is"
                f" kept, and the same command continues from it: {one_line(error)}"
            ) from error

    def recover_newest(self) -> bool:
        with reporting(f"the checkpoint in {self.checkpoints_dir} is damaged"):
            if checkpoint := self.find_checkpoint(importance_key=lambda found: found.meta["order"]):
                self._found_format = checkpoint.meta["format_version"]
                check_format(checkpoint.path, self._found_format, FORMAT_VERSION)
                self.load_checkpoint(checkpoint)
        return checkpoint is not None
