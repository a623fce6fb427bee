import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import Clip
from glmt_lobes.data.checks import classes_of
from glmt_lobes.data.split import choose_validation
from tests.data.corpora import add_strong, add_weak, dogs, prepare


def recordings(*descriptions):
    return [
        Clip(str(n), Path(), f"{n * 7 % 11}-{n}", 0, seconds, tags=frozenset(tags))
        for n, (seconds, tags) in enumerate(descriptions)
    ]


def test_the_share_is_kept_and_rare_classes_are_on_both_sides():
    pool = recordings(*[(10, "a")] * 45, *[(10, "b")] * 2, *[(10, "c")] * 2, (10, "d"))
    chosen = choose_validation(pool, pool, 0.2)
    assert (len(chosen), classes_of(chosen)) == (10, set("abc"))


def test_the_share_is_of_the_duration():
    pool = recordings((3600, "a"), (60, "a"), (60, "a"))
    assert [clip.duration for clip in choose_validation(pool, pool, 0.2)] == [60, 60]


@given(
    st.lists(st.tuples(st.integers(1, 99), st.text("abcd", max_size=3)), max_size=12), st.floats(0.01, 0.99)
)
def test_training_keeps_every_class_and_order_changes_nothing(descriptions, share):
    pool = recordings(*descriptions)
    chosen = choose_validation(pool, pool, share)
    assert classes_of(clip for clip in pool if clip not in chosen) == classes_of(pool)
    assert chosen == choose_validation(pool[::-1], pool[::-1], share)
    can_be_spared = any(c.tags and c.tags <= classes_of(o for o in pool if o is not c) for c in pool)
    assert bool(classes_of(chosen)) == can_be_spared


def test_no_part_or_copy_of_a_validation_recording_is_trained_on(tmp_path):
    add_strong(tmp_path, "strong", dogs("s", 5), seconds=30)
    shutil.copytree(tmp_path / "strong", tmp_path / "unlabelled")
    corpus = prepare(tmp_path)
    validation = corpus.test_sets["validation"]
    assert [(clip.start, clip.duration) for clip in validation] == [(0, 30)]
    assert (len(corpus.strong), len(corpus.unlabelled), corpus.listed_clips) == (12, 12, {"validation": 1})
    assert {clip.digest for clip in validation}.isdisjoint(clip.digest for clip in corpus.training)


def test_real_events_are_preferred_then_synthetic_ones_then_tags(tmp_path):
    add_weak(tmp_path, "weak", dict.fromkeys(dogs("w", 5), "Dog"))
    (clip,) = prepare(tmp_path).test_sets["validation"]
    assert (clip.tags, clip.events) == ({"Dog"}, None)
    add_strong(tmp_path, "synthetic", dogs("y", 5))
    assert prepare(tmp_path).test_sets["validation"][0].name[0] == "y"
    add_strong(tmp_path, "strong", dogs("s", 5))
    assert prepare(tmp_path).test_sets["validation"][0].name[0] == "s"


def test_one_recording_cannot_be_split(tmp_path):
    add_strong(tmp_path, "strong", dogs("s", 1), seconds=60)
    with pytest.raises(GlmtError, match="label a second recording"):
        prepare(tmp_path)
