"""Our counts and curves against psds_eval's own."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from psds_eval import PSDSEval

from glmt_lobes.core.types import Event
from glmt_lobes.decoding.table import EventTable
from glmt_lobes.evaluation.psds import SCENARIOS, OperatingPoints, merge_overlaps

LABELS = "abc"
#: Long enough for a few false positives to stay under 100 an hour.
SECONDS = 300.0


class StockScorer(PSDSEval):
    """psds_eval with only the two mends that it needs to run on pandas 3 and numpy 2.4."""

    @staticmethod
    def step_curve(x, xp, yp):
        return np.array(
            [max((y for rate, y in zip(xp, yp, strict=True) if rate <= at), default=0) for at in x]
        )

    @staticmethod
    def _auc(x, y, max_x=None, decreasing_y=False):
        steps = zip(x, [*x[1:], max_x], y, strict=True)
        return sum((min(end, max_x) - min(start, max_x)) * height for start, end, height in steps)


def frame(clips):
    rows = [(f"{n}.wav", e.onset, e.offset, e.label) for n, events in enumerate(clips) for e in events]
    return pd.DataFrame(rows, columns=["filename", "onset", "offset", "event_label"])


def random_clips(random, count=3):
    """Whole tenths, so that shares often fall exactly on a criterion; some lie past the clip's end."""
    return [
        [
            Event(label, start + onset / 10, start + offset / 10)
            for label in LABELS
            for start in [SECONDS - 2 if number == 0 else 0]
            for onset, offset in np.sort(random.choice(30, 2 * random.integers(1, 5), False)).reshape(-1, 2)
        ]
        for number in range(count)
    ]


def ours(truth, points, labels=LABELS):
    sweep = EventTable.join(EventTable.from_events(found, labels, n) for n, found in enumerate(points))
    return OperatingPoints(EventTable.from_events(truth, labels), sweep, np.full(len(truth), SECONDS))


@pytest.mark.filterwarnings("ignore:The inplace keyword")
@settings(max_examples=8)
@given(st.integers(0, 2**32))
def test_psds_equals_psds_evals(seed):
    random = np.random.default_rng(seed)
    truth = random_clips(random)
    nearly_right = [[e for e in events if random.random() < 0.7] for events in truth]
    points = [*(random_clips(random) for _ in range(2)), [*nearly_right[:2], random_clips(random)[1]]]
    durations = pd.DataFrame({"filename": ["0.wav", "1.wav", "2.wav"], "duration": SECONDS})
    mine = ours(truth, points)
    for criterion in (0.1, 0.5, 0.7):
        stock = StockScorer(criterion, criterion, 0.3, ground_truth=frame(truth), metadata=durations)
        for found in points:
            stock.add_operating_point(frame(found))
        for scenario in (s for s in SCENARIOS.values() if s.intersection == criterion):
            expected = stock.psds(scenario.alpha_ct, scenario.alpha_st, 100).value
            assert mine.psds(scenario).value == pytest.approx(expected, abs=1e-12)


@settings(max_examples=10)
@given(st.integers(0, 2**32), st.lists(st.integers(0, 3), min_size=1, max_size=4))
def test_a_resample_scores_as_its_clips_written_out(seed, drawn):
    random = np.random.default_rng(seed)
    truth, *points = (random_clips(random, 4) for _ in range(4))
    # Resamples of these two clips lack a class, or have only one.
    truth[1] = [event for event in truth[1] if event.label != "a"]
    truth[2] = [event for event in truth[2] if event.label == "b"]
    weights = np.bincount(drawn, minlength=4)[None].astype(float)
    written_out = ours([truth[n] for n in drawn], [[found[n] for n in drawn] for found in points])
    for scenario in SCENARIOS.values():
        resampled = ours(truth, points).resampled(scenario, weights)
        assert resampled == pytest.approx(written_out.psds(scenario).value, abs=1e-7)


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)
def test_one_class_found_perfectly_scores_1_and_nothing_found_0(scenario):
    truth = [[Event("a", 1, 2)]]
    assert ours(truth, [truth], "a").psds(scenario).value == 1
    assert ours(truth, [[[]]], "a").psds(scenario).value == 0


def test_a_false_positive_costs_its_share_of_the_curve():
    # One in 300 s is 12 an hour, of the 100 that count.
    found = [[Event("a", 1, 2), Event("a", 5, 6)]]
    assert ours([[Event("a", 1, 2)]], [found], "a").psds(SCENARIOS["psds1"]).value == pytest.approx(0.88)


def test_overlaps_and_copies_merge_but_touching_events_and_other_classes_do_not():
    spans = [("a", 0, 5), ("a", 1, 2), ("a", 3, 6), ("a", 6, 7), ("a", 6, 7), ("b", 1, 2)]
    merged = merge_overlaps(
        EventTable.from_events([[Event(*span) for span in spans], [Event("b", 0, 3)]], "ab")
    )
    assert merged.to_events(2, "ab") == [
        [Event("a", 0, 6), Event("b", 1, 2), Event("a", 6, 7)],
        [Event("b", 0, 3)],
    ]
