"""Which clips go into each batch."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from torch.utils.data import Sampler

from glmt_lobes.core.corpus import Corpus
from glmt_lobes.core.errors import GlmtError


@dataclass(frozen=True)
class Stream:
    """Rows of `Corpus.training`, and how many of them each batch takes."""

    rows: range
    per_batch: int


@dataclass(frozen=True)
class BatchPlan:
    streams: Sequence[Stream]
    natural_steps: int  #: The steps in an epoch, before any floor or cap.


def _rows(corpus: Corpus) -> dict[str, range]:
    strong, labelled = len(corpus.strong), len(corpus.strong) + len(corpus.weak)
    total = labelled + len(corpus.unlabelled)
    return {"strong": range(strong), "weak": range(strong, labelled), "unlabelled": range(labelled, total)}


def uniform_plan(corpus: Corpus, batch_size: int, min_labelled_share: float) -> BatchPlan:
    """Shuffle over all clips, unless too few of them have labels: then each batch gets its least share."""
    unlabelled = _rows(corpus)["unlabelled"]
    labelled, total = unlabelled.start, unlabelled.stop
    least = math.ceil(batch_size * min_labelled_share)
    if labelled >= min_labelled_share * total:
        streams = [Stream(range(total), batch_size)]
    else:
        streams = [Stream(range(labelled), least), Stream(unlabelled, batch_size - least)]
    return BatchPlan(streams, total // batch_size)


def mixed_plan(corpus: Corpus, per_batch: Mapping[str, int]) -> BatchPlan:
    """A fixed count from each subset; the shortest ends the epoch. A missing subset's places go to labels."""
    rows = _rows(corpus)
    counts = {name: count for name, count in per_batch.items() if count and rows[name]}
    labelled = [name for name in counts if name != "unlabelled"]
    if not labelled:
        raise GlmtError("batch_mix asks for none of the labelled clips that this corpus has")
    for place in range(sum(per_batch.values()) - sum(counts.values())):
        counts[labelled[place % len(labelled)]] += 1
    streams = [Stream(rows[name], count) for name, count in counts.items()]
    return BatchPlan(streams, min(len(stream.rows) // stream.per_batch for stream in streams))


class StreamBatchSampler(Sampler[list[int]]):
    """Batches that depend only on the seed, the epoch and the step. A short stream is reshuffled and reused.

    Every process draws the same global batch and takes its own part of it, which is dealt `together` clips
    at a time. Overlaying needs two, so that a clip meets another of its stream.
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
            how = " in pairs, as overlay_share needs" * (together > 1)
            raise GlmtError(f"a batch of {size} clips cannot be shared among {world_size} processes{how}")
        self.streams = [stream for stream in streams if stream.per_batch]
        self.steps, self.seed = steps, seed
        self.own_places = np.arange(size) // together % world_size == rank
        self.set_epoch(1)

    def set_epoch(self, epoch: int, steps_done: int = 0) -> None:
        self.epoch, self.steps_done = epoch, steps_done

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[list[int]]:
        random = np.random.default_rng([self.seed, self.epoch])
        parts = []
        for stream in self.streams:
            needed = self.steps * stream.per_batch
            passes = [random.permutation(len(stream.rows)) for _ in range(-(-needed // len(stream.rows)))]
            parts.append(stream.rows.start + np.concatenate(passes)[:needed].reshape(self.steps, -1))
        for batch in np.concatenate(parts, axis=1)[self.steps_done :]:
            yield batch[self.own_places].tolist()
