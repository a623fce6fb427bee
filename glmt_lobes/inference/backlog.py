"""Audio that arrives in blocks of any size, by sample number."""

from collections.abc import Iterable

import numpy as np


class Backlog:
    def __init__(self, blocks: Iterable[np.ndarray]) -> None:
        self._blocks = iter(blocks)
        self._samples = np.zeros(0, np.float32)
        self._first = self.heard = 0

    def reaches(self, stop: int) -> bool:
        """Wait for the samples before `stop`. False if the audio ends first."""
        parts = []
        while self.heard < stop and (block := next(self._blocks, None)) is not None:
            parts.append(block)
            self.heard += len(block)
        if parts:
            self._samples = np.concatenate([self._samples, *parts])
        return self.heard >= stop

    def between(self, first: int, stop: int) -> np.ndarray:
        """Those of the samples that the audio has."""
        self.reaches(stop)
        return self._samples[max(first, 0) - self._first : stop - self._first]

    def forget_before(self, first: int) -> None:
        if first > self._first:
            self._samples, self._first = self._samples[first - self._first :], first
