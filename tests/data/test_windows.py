from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glmt_lobes.core.types import Clip, Event
from glmt_lobes.data.windows import cut_recording, is_long


def recording(duration, **labels):
    return Clip("site/a.wav", Path("a.wav"), "digest", 0.0, duration, **labels)


@pytest.mark.parametrize(
    ("duration", "lengths"), [(0.5, [0.5]), (15, [15]), (15.5, [10, 5.5]), (25, [10, 15]), (30, [10, 10, 10])]
)
def test_window_lengths(duration, lengths):
    assert [clip.duration for clip in cut_recording(recording(duration), 10)] == lengths
    assert is_long(recording(duration), 10) == (len(lengths) > 1)


def test_each_window_gets_its_part_of_the_events():
    events = (Event("Dog", -1, 2), Event("Cat", 8, 20), Event("Tap", 10, 10), Event("Dog", 41, 42))
    windows = cut_recording(recording(40, events=events, tags=frozenset({"Dog", "Cat", "Tap"})), 10)
    assert [clip.events for clip in windows] == [
        (Event("Dog", 0, 2), Event("Cat", 8, 10)),
        (Event("Cat", 0, 10), Event("Tap", 0, 0)),
        (),
        (),
    ]
    assert [clip.tags for clip in windows] == [{"Dog", "Cat"}, {"Cat", "Tap"}, set(), set()]
    assert (windows[1].name, windows[1].start) == ("site/a@10.000-20.000.wav", 10)


def test_a_long_recordings_tags_are_not_claimed_for_its_windows_but_its_silence_is():
    assert {clip.tags for clip in cut_recording(recording(40, tags=frozenset({"Dog"})), 10)} == {None}
    assert {clip.tags for clip in cut_recording(recording(40, tags=frozenset()), 10)} == {frozenset()}
    assert cut_recording(recording(12, tags=frozenset({"Dog"})), 10)[0].tags == {"Dog"}


spans = st.lists(st.integers(-50, 700), min_size=2, max_size=2, unique=True).map(sorted)


@given(st.integers(5, 600), st.sampled_from([0.7, 4, 10]), st.lists(spans, max_size=5))
def test_the_windows_cover_exactly_the_labelled_tenths_of_a_second(tenths, window, spans):
    events = tuple(Event(str(n), first / 10, last / 10) for n, (first, last) in enumerate(spans))
    windows = cut_recording(recording(tenths / 10, events=events), window)
    covered = [
        (int(event.label), tenth)
        for clip in windows
        for event in clip.events
        for tenth in range(round(10 * (clip.start + event.onset)), round(10 * (clip.start + event.offset)))
    ]
    expected = [(n, tenth) for n, span in enumerate(spans) for tenth in range(*span) if 0 <= tenth < tenths]
    assert sorted(covered) == expected
    assert sum(clip.duration for clip in windows) == pytest.approx(tenths / 10)
    assert all(0 <= e.onset < e.offset - 0.05 and e.offset <= c.duration for c in windows for e in c.events)
