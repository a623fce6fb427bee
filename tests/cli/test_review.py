import shutil

import numpy as np
import pytest
import soundfile

import glmt_lobes
from glmt_lobes import cli
from glmt_lobes.core.types import ClipScores, Event, FrameGrid
from glmt_lobes.evaluation.counts import BY_IOU
from glmt_lobes.evaluation.error_kinds import verdicts
from glmt_lobes.reporting.cards import Deck, Heard, in_page, render_page
from tests.data.corpora import write_lines
from tests.inference.tiny import TOY_MODEL, sounds

MARKUP = "<img id=injected src=x onerror=alert(1)>"


def spans(text):
    """Such as `A0-1 B2-3`."""
    return [Event(part[0], *map(float, part[1:].split("-"))) for part in text.split()]


@pytest.mark.parametrize(
    ("truth", "found", "expected"),
    [
        ("A0-1 A1-2", "A0-1.05 A1.05-2", "hit hit"),
        ("A0-1", "A5-6", "miss, false alarm"),
        ("A0-1 A1-2 A2-3", "A0-3", "merge"),
        ("A0-2 A2-2.5", "A0-2.5", "merge"),
        ("A0-3", "A0-1 A1-2 A2-3", "split"),
        ("A0-3", "A0-2 A2-3", "hit split"),
        ("A0-3", "A0-1", "wrong edges"),
        ("A0-1", "B0-1", "miss confusion"),
        ("A0-1", "A0-1 B0-1", "hit, false alarm"),
        ("A0-1 A1-2", "A0-1.05", "hit miss"),
        ("", "", ""),
    ],
)
def test_each_kind_of_error_by_hand(truth, found, expected):
    kinds = [verdict.kind for verdict in verdicts(spans(truth), spans(found), BY_IOU)]
    assert " ".join(kinds) == expected.replace(",", "")


@pytest.fixture
def labelled(tmp_path):
    """A hit, a merge, a confusion with its miss, a false alarm and another miss, and then 70 hits."""
    events = [("Beep", 1, 2), ("Hum", 3, 6), ("Beep", 8, 9), ("Beep", 11, 12)]
    later = [("Beep", 20 + 2 * number, 20.8 + 2 * number) for number in range(70)]
    soundfile.write(tmp_path / f"{MARKUP}.wav", sounds(161, *events, *later), 16000)
    truth = [
        ("Beep", 1, 2),
        ("Hum", 3, 4.5),
        ("Hum", 4.5, 6),
        (f"</script>{MARKUP}", 8, 9),
        ("Hiss", 15, 16),
        *later,
    ]
    write_lines(
        tmp_path / f"{MARKUP}.txt", *(f"{onset}\t{offset}\t{label}" for label, onset, offset in truth)
    )
    return tmp_path


def test_cards_sort_by_confidence_or_time(tmp_path, browse):
    events = [
        Event("A", onset, onset + 1, confidence) for onset, confidence in enumerate([0.6, 0.9, None, 0.3])
    ]
    scores, deck = (
        ClipScores(np.zeros((50, 1)), np.zeros(1), ("A",), FrameGrid(100, 1000), 5),
        Deck(in_page()),
    )
    for event in events[::-1]:
        deck.add_event(Heard("a.wav", scores, events, None, None), event, "detection")
    page = render_page(
        "review.html", title="", notes=[], overview=None, tables=[], deck=deck, with_truth=False
    )
    tab = browse(write_lines(tmp_path / "a.html", page))
    for order, onsets in {"highest confidence": "1032", "lowest confidence": "3012", "time": "0123"}.items():
        tab.select_option("[name=sort]", order)
        assert "".join(text[4] for text in tab.locator(".facts").all_inner_texts()) == onsets


def test_the_page_filters_and_plays_after_a_move(labelled, browse):
    result = glmt_lobes.review(TOY_MODEL, labelled, reference=labelled, output_folder=labelled / "out")
    assert result.counts == {"hit": 71, "merge": 1, "confusion": 1, "false alarm": 1, "miss": 2}
    tab = browse(shutil.move(labelled / "out", labelled / "moved") / "review.html")
    assert tab.locator(".card").count() == 60 and "By sensitivity" in tab.content()
    tab.get_by_role("button", name="Show more").click()
    assert tab.locator(".card").count() == 76 and not tab.locator("#injected").count()
    assert all(
        tab.evaluate("Promise.all([...document.images].map(image => image.decode().then(() => true)))")
    )

    tab.select_option("[name=kind]", "errors (5)")
    tab.select_option("[name=class]", "Hum (1)")
    assert tab.locator(".kind").all_inner_texts() == ["merge"]
    assert len({bar.get_attribute("y") for bar in tab.locator("rect.truth").all()}) == 2

    tab.get_by_role("button", name="Play").click()
    tab.wait_for_function("player.currentTime > 0.2 && !player.paused")
    tab.get_by_role("button", name="Stop").click()
    assert tab.evaluate("player.paused") and not tab.locator(".playhead").count()
    tab.locator(".plot").click()
    assert (
        tab.evaluate("new Promise(done => setTimeout(() => done(player.currentTime / player.duration), 200))")
        > 0.45
    )


def test_an_excerpt_holds_its_events_sound_and_no_audio_leaves_none_behind(labelled, capsys):
    command = ["review", str(TOY_MODEL), str(labelled), "--output_folder", str(labelled / "out")]
    assert cli.main(command) == 0
    samples, rate = soundfile.read(labelled / "out/review-excerpts/0.flac")
    assert np.argmax(np.abs(samples) > 0.4) / rate == pytest.approx(1, abs=0.01)
    assert cli.main([*command[:2], str(labelled / f"{MARKUP}.wav"), *command[3:], "--no_audio"]) == 0
    assert not list(labelled.rglob("*.flac")) and "detection: 74" in capsys.readouterr().err


def test_a_timeline_is_one_file_with_the_same_cards(labelled, browse):
    command = ["detect", str(TOY_MODEL), str(labelled), "--timeline", str(labelled / "a.html")]
    assert cli.main(command) == 0
    tab = browse(labelled / "a.html")
    assert tab.title() == f"{MARKUP}.wav" and tab.locator(".status").inner_text() == "60 of 74 shown"
    tab.get_by_role("button", name="Play").first.click()
    tab.wait_for_function("player.currentTime > 0.1")
    assert cli.main([*command, "--no_audio", "--overwrite"]) == 0
    assert "audio/flac" not in (labelled / "a.html").read_text()
