import json
from dataclasses import asdict

import pytest

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import Event
from glmt_lobes.decoding.settings import DESED_WINDOWS, build_settings
from glmt_lobes.decoding.store import read_decoding, write_decoding

FRAME = 255 / 16000


def test_deseds_classes_get_table_1():
    windows = build_settings({}, sorted(DESED_WINDOWS), [Event("Dog", 0, 9)]).windows
    assert [round(seconds / FRAME) for seconds in windows.values()] == [
        18,
        52,
        29,
        11,
        15,
        161,
        196,
        80,
        18,
        177,
    ]


def test_other_classes_get_equation_2_or_the_fixed_window():
    windows = build_settings({}, ["Cat", "Dog"], [Event("Dog", 0, 1), Event("Dog", 3, 5)]).windows
    assert windows == pytest.approx({"Dog": 0.5, "Cat": 33 * FRAME})


@pytest.mark.parametrize(("window", "seconds"), [("fixed", 33 * FRAME), (0.45, 0.45), (1, 1)])
def test_one_window_for_all(window, seconds):
    assert build_settings({"window": window}, ["Dog"], [Event("Dog", 0, 9)]).windows == pytest.approx(
        {"Dog": seconds}
    )


def test_clip_thresholds_by_class():
    spec = {"clip_threshold": 0.4, "clip_thresholds": {"Frying": 0.45, "Dog": 0.35, 7: 0.1}}
    assert build_settings(spec, ["7", "Cat", "Dog"], []).clip_thresholds == {
        "7": 0.1,
        "Cat": 0.4,
        "Dog": 0.35,
    }


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"treshold": 0.5}, "no setting 'treshold'"),
        ({"gate": None}, "gate must be one of hard, soft, none"),
        ({"threshold": 50}, "threshold of Dog must be a number from 0 to 1"),
        ({"threshold": float("nan")}, "threshold of Dog"),
        ({"window": "adaptiv"}, "window in seconds of Dog"),
        ({"window": -1}, "window in seconds of Dog"),
        ({"gap": "short"}, "gap in seconds of Dog"),
        ({"median_passes": 3}, "median_passes must be one of 1, 2"),
        ({"median_passes": 2.0}, "median_passes must be one of 1, 2"),
        ({"clip_thresholds": [0.5]}, "must map classes"),
    ],
)
def test_bad_settings_are_named(spec, cause):
    with pytest.raises(GlmtError, match=cause):
        build_settings(spec, ["Dog"], [])


def test_a_model_keeps_the_settings_that_it_had(tmp_path):
    first, second = (build_settings({"threshold": value}, ["Dog"], []) for value in (0.5, 0.3))
    for settings in (first, second, second):
        write_decoding(tmp_path, settings)
    assert read_decoding(tmp_path) == second
    assert json.loads((tmp_path / "decoding.json").read_text())["earlier"] == [asdict(first)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda content: content.update(format_version=3), "upgrade glmt"),
        (lambda content: content.pop("settings"), "damaged"),
        (lambda content: content["settings"].update(windows=3), "damaged"),
        (lambda content: content["settings"].update(windows={}), "Dog has some of its settings but not all"),
    ],
)
def test_a_newer_or_damaged_file_gets_a_message(tmp_path, change, cause):
    write_decoding(tmp_path, build_settings({}, ["Dog"], []))
    content = json.loads((tmp_path / "decoding.json").read_text())
    change(content)
    (tmp_path / "decoding.json").write_text(json.dumps(content))
    with pytest.raises(GlmtError, match=cause):
        read_decoding(tmp_path)
