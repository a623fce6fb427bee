"""One checkpoint that holds everything, and is replaced in a single step."""

import logging
import math
import os
import shutil
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from speechbrain.utils.checkpoints import Checkpointer, torch_recovery, torch_save
from speechbrain.utils.distributed import ddp_barrier, if_main_process
from torch import Tensor, nn

from glmt_lobes.core.errors import GlmtError

FORMAT_VERSION = 1


@dataclass
class Progress:
    """The learning curves and each network's best epoch so far."""

    epochs: list[dict[str, Any]] = field(default_factory=list)
    best: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: This epoch's sum of losses, and the number of steps that were not skipped.
    loss_sum: Tensor = field(default_factory=lambda: torch.zeros(2))

    def offer(self, name: str, network: nn.Module, score: float, epoch: int) -> None:
        """Keep the weights unless an earlier epoch scored higher. A NaN never counts."""
        if math.isfinite(score) and score >= self.best.get(name, {"score": -math.inf})["score"]:
            self.best[name] = {
                "score": float(score),
                "epoch": epoch,
                "weights": deepcopy(network.state_dict()),
            }

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


class AtomicCheckpointer(Checkpointer):
    """SpeechBrain writes a checkpoint in place, so a kill leaves a broken one that it then prefers.

    This one is written under a name that SpeechBrain ignores, and renamed when it is whole.
    """

    def __init__(self, folder: Path, progress: Progress) -> None:
        hooks = {
            "custom_save_hooks": {"progress": torch_save},
            "custom_load_hooks": {"progress": torch_recovery},
        }
        super().__init__(folder, {"progress": progress}, **hooks)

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
                f" kept, and the same command continues from it: {str(error).splitlines()[0]}"
            ) from error

    def recover_newest(self) -> bool:
        try:
            checkpoint = self.find_checkpoint(importance_key=lambda found: found.meta["order"])
            if checkpoint is None:
                return False
            if checkpoint.meta["format_version"] > FORMAT_VERSION:
                raise GlmtError(f"{checkpoint.path} has a newer format than this glmt reads: upgrade glmt")
            self.load_checkpoint(checkpoint)
        except GlmtError:
            raise
        except Exception as error:  # A damaged file can raise anything.
            cause = " ".join(str(error).split())[:200]
            raise GlmtError(f"the checkpoint in {self.checkpoints_dir} is damaged: {cause}") from error
        return True
