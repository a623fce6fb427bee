from collections import Counter

import pytest

from glmt_lobes.core.corpus import Corpus
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.sampler import MixedBatches, Stream, StreamBatchSampler, UniformBatches

PAPER_MIX = {"weak": 6, "strong": 6, "unlabelled": 12}


def corpus(strong, weak, unlabelled):
    return Corpus((), ("strong",) * strong, ("weak",) * weak, ("unlabelled",) * unlabelled, {}, {}, {})


DESED = corpus(2584, 1578, 14412)


def mixes(source, plan, steps=100):
    sampler = StreamBatchSampler(plan.streams, steps, seed=0)
    return [Counter(source.training[row] for row in batch) for batch in sampler]


def test_no_floor_binds_on_desed():
    assert MixedBatches(PAPER_MIX)(DESED).natural_steps == 263
    plan = UniformBatches(32, 0.2)(DESED)
    rows = [row for batch in StreamBatchSampler(plan.streams, plan.natural_steps, seed=0) for row in batch]
    assert len(plan.streams) == 1 and len(rows) == len(set(rows)) == 580 * 32


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ((50, 3, 999), PAPER_MIX),
        ((12, 0, 999), {"strong": 12, "unlabelled": 12}),
        ((0, 12, 999), {"weak": 12, "unlabelled": 12}),
        ((5, 5, 0), {"weak": 12, "strong": 12}),
        ((1, 0, 0), {"strong": 24}),
    ],
)
def test_every_batch_has_the_mix_that_the_corpus_allows(sizes, expected):
    source = corpus(*sizes)
    assert mixes(source, MixedBatches(PAPER_MIX)(source)) == [expected] * 100


def test_batches_can_be_all_labelled():
    source = corpus(0, 12, 50)
    assert mixes(source, UniformBatches(4, 1.0)(source)) == [{"weak": 4}] * 100


def test_a_dozen_labels_are_in_every_guided_learning_batch():
    source = corpus(0, 12, 5000)
    assert mixes(source, UniformBatches(32, 0.2)(source)) == [{"weak": 7, "unlabelled": 25}] * 100


def test_processes_share_the_global_batch_and_an_epoch_can_be_entered_midway():
    streams = MixedBatches(PAPER_MIX)(corpus(20, 20, 50)).streams
    whole = StreamBatchSampler(streams, 9, seed=3)
    first_epoch = list(whole)
    whole.set_epoch(2)
    assert list(whole) != first_epoch
    ranks = [StreamBatchSampler(streams, 9, 3, rank, world_size=5) for rank in range(5)]
    for sampler in ranks:
        sampler.set_epoch(2, steps_done=4)
    joined = [sorted(row for part in parts for row in part) for parts in zip(*ranks, strict=True)]
    assert joined == [sorted(batch) for batch in whole][4:]


def test_dealt_in_pairs_every_clip_meets_another_of_its_stream():
    streams = [Stream(range(0, 10), 4), Stream(range(10, 20), 4), Stream(range(20, 30), 8)]
    parts = [next(iter(StreamBatchSampler(streams, 1, 0, rank, 8, together=2))) for rank in range(8)]
    assert sorted(row for part in parts for row in part) == sorted(
        next(iter(StreamBatchSampler(streams, 1, 0)))
    )
    assert all(first // 10 == second // 10 for first, second in parts)
    with pytest.raises(GlmtError, match="9 processes in pairs"):
        StreamBatchSampler(streams, 1, 0, 0, 9, together=2)
