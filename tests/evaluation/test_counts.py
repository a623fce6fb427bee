"""The quick counts, and sed_eval by pieces, against sed_eval called plainly."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from glmt_lobes.core.types import Clip, Event
from glmt_lobes.decoding.settings import build_settings
from glmt_lobes.decoding.table import EventTable
from glmt_lobes.evaluation import official
from glmt_lobes.evaluation.counts import BY_IOU, Matching, event_counts, matched, segment_counts
from glmt_lobes.evaluation.metrics import Output, score
from glmt_lobes.evaluation.reference import Reference
from glmt_lobes.evaluation.selection import selection_score, tagging_f1
from glmt_lobes.evaluation.tallies import TALLIES, is_false_alarm
from tests.evaluation.runs import LABELS, make_clips, make_scores

# Tenths of a second put many pairs on the collar, and let one event match several.
events = st.builds(
    lambda label, onset, length: Event(label, onset / 10, (onset + length) / 10),
    st.sampled_from("ab"),
    st.integers(0, 12),
    st.integers(0, 16),
)
clips = st.lists(
    st.tuples(st.lists(events, max_size=12), st.lists(events, max_size=12)), min_size=1, max_size=3
)
LONG = [
    (
        [Event("a", n * 0.21, n * 0.21 + 0.3) for n in range(40)],
        [Event("a", n / 2, n / 2 + 0.4) for n in range(30)],
    )
]
GREEDY_FAILS = [([Event("a", 0.2, 1), Event("a", 0.5, 1)], [Event("a", 0.35, 1), Event("a", 0.1, 1)])]


def plain_counts(scorer, pairs):
    for sides in pairs:
        scorer.evaluate(
            *([{"event_label": e.label, "onset": e.onset, "offset": e.offset} for e in s] for s in sides)
        )
    return [[scorer.class_wise[label][key] for label in "ab"] for key in ("Ntp", "Nsys", "Nref")]


def totals(counts):
    return [part.sum(axis=0).tolist() for part in (counts.hits, counts.predicted, counts.actual)]


@settings(max_examples=100)
@given(clips)
@example(LONG)
@example(GREEDY_FAILS)
def test_counts_equal_sed_evals(pairs):
    sides = list(zip(*pairs, strict=True))
    tables = [EventTable.from_events(side, "ab") for side in sides]
    expected = plain_counts(
        official.EventBasedMetrics(["a", "b"], t_collar=0.2, percentage_of_length=0.2), pairs
    )
    assert totals(event_counts(*tables, (len(pairs), 2))) == expected
    assert totals(official.official_event_counts(*sides, "ab")) == expected
    expected = plain_counts(official.SegmentBasedMetrics(["a", "b"], time_resolution=1.0), pairs)
    assert totals(segment_counts(*tables, (len(pairs), 2))) == expected
    assert totals(official.official_segment_counts(*sides, "ab")) == expected


def test_each_operating_point_is_matched_afresh():
    truth = [[Event("a", 1, 2)]]
    points = EventTable.join(EventTable.from_events(truth, "a", point) for point in (0, 0, 1))
    assert matched(EventTable.from_events(truth, "a"), points).sum() == 2


@pytest.mark.parametrize(("offset", "hits"), [(5.9, 1), (6.1, 0)])
def test_the_offset_collar_is_a_fifth_of_the_event(offset, hits):
    assert official.official_event_counts([[Event("a", 0, 5)]], [[Event("a", 0, offset)]], "a").hits == hits


def test_a_class_may_be_called_none():
    found = [[Event("None", 0, 5)]]
    assert official.official_event_counts(found, found, ["None"]).macro_f1() == 1
    assert official.official_segment_counts(found, found, ["None"]).macro_f1() == 1


def test_selection_counts_a_class_that_is_never_found():
    validation = make_clips("validation", 10)
    scores = make_scores(validation, noise=0)
    for item in scores:
        item.frames[:, 0] = 0
    decoding = build_settings({"window": 0.1}, LABELS, [])
    assert selection_score(validation, scores, decoding) == pytest.approx(2 / 3)
    tagged = [Clip(clip.name, clip.audio, "", 0, 6, tags=clip.tags) for clip in validation]
    assert selection_score(tagged, scores, decoding) == pytest.approx(2 / 3)


def test_tagging_f1_by_hand():
    tagged = [Clip("", None, "", 0, 1, tags=frozenset(tags)) for tags in ("a", "ab", "")]
    scores = np.array([[0.9, 0.1, 0.9], [0.2, 0.8, 0.1], [0.1, 0.1, 0.1]])
    assert tagging_f1(tagged, scores, "abc") == pytest.approx((2 / 3 + 1) / 2)


def plain_iou_hits(truth, found):
    def matches(a, b):
        shared = round(min(a.offset, b.offset) - max(a.onset, b.onset), 6)
        return (
            a.label == b.label and 0 < round(max(a.offset, b.offset) - min(a.onset, b.onset), 6) <= 2 * shared
        )

    pairs = np.array([[matches(a, b) for b in found] for a in truth]).reshape(len(truth), len(found))
    return pairs[linear_sum_assignment(pairs, maximize=True)].sum()


@settings(max_examples=100)
@given(clips)
def test_iou_hits_and_false_alarms_equal_their_definitions(pairs):
    truth, found = (EventTable.from_events(side, "ab") for side in zip(*pairs, strict=True))
    assert matched(truth, found, BY_IOU).sum() == sum(plain_iou_hits(*pair) for pair in pairs)
    expected = [
        not any(
            e.label == guess.label and e.onset <= guess.offset and guess.onset <= e.offset for e in events
        )
        for events, guesses in pairs
        for guess in guesses
    ]
    assert is_false_alarm(truth, found).tolist() == expected


@given(clips, st.sampled_from([0.05, 1.0, 3.0]))
def test_another_collar_equals_sed_evals(pairs, collar):
    sides = list(zip(*pairs, strict=True))
    tables = [EventTable.from_events(side, "ab") for side in sides]
    scorer = official.EventBasedMetrics(["a", "b"], t_collar=collar, percentage_of_length=0.2)
    expected = plain_counts(scorer, pairs)
    assert totals(event_counts(*tables, (len(pairs), 2), Matching(collar=collar))) == expected
    assert totals(official.official_event_counts(*sides, "ab", collar)) == expected


def test_the_figures_for_counting_by_hand():
    bout = (Event("a", 1, 1.4), Event("a", 1.4, 1.8), Event("a", 3, 3.4))
    reference = Reference(("x", "y"), (frozenset("a"), frozenset()), (bout, ()), (1200.0, 600.0), 2)
    # One detection covers two events, one is right, and the empty recording has two of different classes.
    found = [[Event("a", 0.9, 1.9), Event("a", 3, 3.3)], [Event("a", 5, 6), Event("b", 7, 8)]]
    figures = score(reference, Output.from_events(found))
    assert figures["main_metric"] == "iou_f1"
    assert [figures[f"iou_{name}"] for name in ("f1", "precision", "recall")] == pytest.approx([1 / 3] * 3)
    assert [figures[name] for name in TALLIES] == pytest.approx([(1 + 2) / 2, 2 / 0.5, 2 * 6])
