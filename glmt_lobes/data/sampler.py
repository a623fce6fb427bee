"""Which clips go into each batch."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from torch.utils.data import Sampler

from glmt_lobes.core.corpus import Corpus
from glmt_lobes.core.errors import GlmtError, check_numbers
from glmt_lobes.core.types import Clip


@dataclass(frozen=True)
class Stream:
    """Rows of `Corpus.training`, and how many of them each batch takes."""

    rows: range
    per_batch: int

    def draw(self, random: np.random.Generator, count: int) -> list[int]:
        """A short stream is reshuffled and reused."""
        passes = [random.permutation(len(self.rows)) for _ in range(-(-count // len(self.rows)))]
        return list((self.rows.start + np.concatenate(passes)[:count]).tolist())


@dataclass(frozen=True)
class BatchPlan:
    streams: Sequence[Any]  #: Each has `per_batch` and `draw`, as a `Stream` does.
    natural_steps: int  #: The steps in an epoch, before any floor or cap.
    together: int = 1  #: How many clips in a row go to one process.
    clips: Sequence[Clip] | None = None  #: Those whose features are read, if not `Corpus.training`.


def _rows(corpus: Corpus) -> dict[str, range]:
    strong, labelled = len(corpus.strong), len(corpus.strong) + len(corpus.weak)
    total = labelled + len(corpus.unlabelled)
    return {"strong": range(strong), "weak": range(strong, labelled), "unlabelled": range(labelled, total)}


@dataclass(frozen=True)
class UniformBatches:
    """A batch plan that shuffles over all clips.

    Arguments
    ---------
    batch_size : int
        Clips in a batch.
    min_labelled_share : float
        If fewer of the clips have labels, each batch still gets this share of labelled ones.

    Example
    -------
    >>> corpus = Corpus((), ("strong",) * 2, (), ("unlabelled",) * 98, {}, {}, {})
    >>> [stream.per_batch for stream in UniformBatches(10, 0.2)(corpus).streams]
    [2, 8]
    """

    batch_size: int = 32
    min_labelled_share: float = 0.2

    def __post_init__(self) -> None:
        check_numbers(1, 4096, batch_size=self.batch_size)
        check_numbers(0.0, 1, min_labelled_share=self.min_labelled_share)

    def __call__(self, corpus: Corpus) -> BatchPlan:
        unlabelled, size = _rows(corpus)["unlabelled"], self.batch_size
        labelled, total = unlabelled.start, unlabelled.stop
        if labelled >= self.min_labelled_share * total:
            return BatchPlan([Stream(range(total), size)], total // size)
        least = math.ceil(size * self.min_labelled_share)
        return BatchPlan([Stream(range(labelled), least), Stream(unlabelled, size - least)], total // size)


@dataclass(frozen=True)
class MixedBatches:
    """A batch plan with a fixed count from each subset. The shortest ends the epoch.

    Arguments
    ---------
    batch_mix : dict
        Counts of `weak`, `strong` and `unlabelled` clips. A missing subset's places go to the labelled ones.
    in_pairs : bool
        Deal a batch to several processes in pairs, so that mixup finds two clips of a kind in each.

    Example
    -------
    >>> corpus = Corpus((), ("strong",) * 60, (), ("unlabelled",) * 200, {}, {}, {})
    >>> plan = MixedBatches({"weak": 6, "strong": 6, "unlabelled": 12})(corpus)
    >>> [stream.per_batch for stream in plan.streams]
    [12, 12]
    """

    batch_mix: Mapping[str, int]
    in_pairs: bool = False

    def __post_init__(self) -> None:
        if not set(self.batch_mix) <= {"weak", "strong", "unlabelled"}:
            raise ValueError(f"batch_mix must be counts of weak, strong and unlabelled, not {self.batch_mix}")
        check_numbers(0, 4096, batch_mix=list(self.batch_mix.values()))

    def __call__(self, corpus: Corpus) -> BatchPlan:
        rows = _rows(corpus)
        counts = {name: count for name, count in self.batch_mix.items() if count and rows[name]}
        labelled = [name for name in counts if name != "unlabelled"]
        if not labelled:
            raise GlmtError("batch_mix asks for none of the labelled clips that this corpus has")
        for place in range(sum(self.batch_mix.values()) - sum(counts.values())):
            counts[labelled[place % len(labelled)]] += 1
        streams = [Stream(rows[name], count) for name, count in counts.items()]
        steps = min(len(stream.rows) // stream.per_batch for stream in streams)
        return BatchPlan(streams, steps, together=2 if self.in_pairs else 1)


class StreamBatchSampler(Sampler[list[Any]]):
    """Batches that depend only on the seed, the epoch and the step.

    Every process draws the same global batch and takes its own part of it, which is dealt `together` clips
    at a time. Mixup needs two, so that a clip meets another of its stream.
    """

    def __init__(
        self,
        streams: Sequence[Stream],
        steps: int,
        seed: int,
        rank: int = 0,
        world_size: int = 1,
        together: int = 1,
    ) -> None:
        size = sum(stream.per_batch for stream in streams)
        if size <= together * (world_size - 1):
            how = " in pairs, as mixup needs" if together > 1 else ""
            raise GlmtError(f"a batch of {size} clips cannot be shared among {world_size} processes{how}")
        self.streams = [stream for stream in streams if stream.per_batch]
        self.steps, self.seed = steps, seed
        self.own_places = np.arange(size) // together % world_size == rank
        self.set_epoch(1)

    def set_epoch(self, epoch: int, steps_done: int = 0) -> None:
        self.epoch, self.steps_done = epoch, steps_done

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[list[Any]]:
        random = np.random.default_rng([self.seed, self.epoch])
        drawn = [
            (stream.draw(random, self.steps * stream.per_batch), stream.per_batch) for stream in self.streams
        ]
        for step in range(self.steps_done, self.steps):
            batch = (item for items, size in drawn for item in items[step * size : (step + 1) * size])
            yield list(compress(batch, self.own_places))
