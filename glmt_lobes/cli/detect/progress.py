"""A batch into `--output_folder` that continues after an interruption, and that processes can share."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from glmt_lobes.cli.detect.destinations import Job

_PREFIX = ".glmt-unfinished-"


def rank_and_size() -> tuple[int, int]:
    """This process's place among those that `torchrun` started."""
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


class Progress:
    """A mark lies in the folder until the batch is whole. Outputs that are newer than it are this batch's.

    Its name stands for the model and the options, so another command does not take them for its own.
    """

    def __init__(self, folder: Path, model: Path, options: Any) -> None:
        files = sorted(
            path for path in (model, *model.glob("*.json"), *model.glob("model/*.json")) if path.is_file()
        )
        identity = hashlib.sha256(json.dumps(options, default=str).encode())
        for path in files:
            identity.update(path.read_bytes())
        self._mark = folder / f"{_PREFIX}{identity.hexdigest()[:16]}"

    def is_ours(self, output: Path) -> bool:
        with suppress(OSError):
            return output.stat().st_mtime_ns >= self._mark.stat().st_mtime_ns
        return False

    def is_done(self, job: Job) -> bool:
        return all(map(self.is_ours, job.outputs))

    def start(self) -> None:
        self._mark.parent.mkdir(parents=True, exist_ok=True)
        for mark in self._mark.parent.glob(f"{_PREFIX}*"):
            if not mark.name.startswith(self._mark.name):
                mark.unlink(missing_ok=True)
        with suppress(FileExistsError):
            self._mark.touch(exist_ok=False)

    def end(self, jobs: Sequence[Job]) -> None:
        if all(map(self.is_done, jobs)):
            for mark in self._mark.parent.glob(f"{self._mark.name}*"):
                mark.unlink(missing_ok=True)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Under `torchrun`, lets the others see that this process is still at work."""
        rank, size = rank_and_size()
        if size == 1:
            yield
            return
        with self._lock(rank):
            yield

    def wait_for_others(self) -> None:
        """`torchrun` ends all processes once one reports a failure, so one bad file must wait."""
        rank, size = rank_and_size()
        for other in set(range(size)) - {rank}:
            with self._lock(other):
                pass

    def _lock(self, rank: int) -> Any:
        from filelock import FileLock  # Slow to import.

        return FileLock(f"{self._mark}.{rank}.lock")
