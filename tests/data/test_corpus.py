import logging
import shutil

import numpy as np
import pytest
import soundfile

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import Event
from glmt_lobes.data.audio import read_audio
from tests.data.corpora import RATE, add_strong, add_weak, dogs, names, prepare, write_lines, write_noise


@pytest.fixture
def data(tmp_path):
    add_strong(tmp_path / "data", "strong", dogs("s", 2))
    add_strong(tmp_path / "data", "validation", dogs("v", 2))
    return tmp_path / "data"


def test_unusable_clips_are_skipped_and_counted(data, caplog, monkeypatch):
    add_strong(data, "validation", dogs("v", 8))
    folder = data / "validation"
    (folder / "v1.wav").unlink()
    (folder / "v2.wav").write_bytes(b"")
    soundfile.write(folder / "v3.wav", np.zeros(0), RATE)
    (folder / "v4.wav").write_text("<html>Not found</html>")
    (folder / "v5.wav").write_bytes((folder / "v5.wav").read_bytes()[:1000])
    soundfile.write(folder / "v6.wav", np.full(RATE, np.nan), RATE, subtype="FLOAT")
    (folder / "v7.wav").rename(folder / "v7.m4a")
    monkeypatch.setattr(logging.getLogger("glmt_lobes"), "handlers", [caplog.handler])
    corpus = prepare(data)
    assert (names(corpus.test_sets["validation"]), corpus.listed_clips) == (
        ["v0.wav", "v5.wav", "v7.wav"],
        {"validation": 8},
    )
    for line in (
        "missing: v1.wav",
        "empty: v2.wav, v3.wav",
        "damaged): v4.wav",
        "v5.wav is cut short: 0.2 s of 1.0 s",
    ):
        assert line in caplog.text


def test_training_events_are_clipped_and_test_events_stay_as_given(data):
    rows = [(-0.5, 0.5, "Dog"), (0.2, 1.5, "Dog"), (2, 3, "Cat")]
    add_strong(data, "strong", {"s0.wav": rows, "s1.wav": []})
    add_strong(data, "validation", {"v0.wav": rows})
    corpus = prepare(data)
    assert [(clip.events, clip.tags) for clip in corpus.strong] == [
        ((Event("Dog", 0, 0.5), Event("Dog", 0.2, 1)), {"Dog"}),
        ((), set()),
    ]
    assert corpus.test_sets["validation"][0].events == tuple(Event(c, max(on, 0), off) for on, off, c in rows)


def test_a_windows_events_lie_on_its_own_audio(data):
    add_strong(data, "strong", {"long.wav": [(23.5, 24, "Dog")]})
    samples = np.zeros(37 * RATE)
    samples[round(23.5 * RATE) : 24 * RATE] = 0.5
    soundfile.write(data / "strong/long.wav", samples, RATE)
    (clip,) = [clip for clip in prepare(data, missing_labels="skip").strong if clip.events]
    loud = np.flatnonzero(read_audio(clip.audio, RATE, clip.start, clip.duration))
    assert clip.events == (Event("Dog", loud[0] / RATE, (loud[-1] + 1) / RATE),)


def test_a_long_tagged_recording_trains_as_unlabelled_and_is_not_scored(tmp_path):
    for subset in ("weak", "validation"):
        add_weak(tmp_path, subset, {f"{subset}.wav": "Dog", f"long {subset}.wav": "Dog"}, seconds=0.5)
        write_noise(tmp_path / subset / f"long {subset}.wav", 30)
    corpus = prepare(tmp_path)
    assert (names(corpus.weak), [clip.tags for clip in corpus.unlabelled]) == (["weak.wav"], [None] * 3)
    assert (len(corpus.test_sets["validation"]), corpus.listed_clips) == (1, {"validation": 2})


def test_only_long_tagged_recordings_need_a_longer_window(tmp_path):
    add_weak(tmp_path, "weak", dict.fromkeys(dogs("w", 3), "Dog"), seconds=30)
    with pytest.raises(GlmtError, match="raise window_seconds to 20"):
        prepare(tmp_path)
    assert len(prepare(tmp_path, window_seconds=20).weak) == 2


def test_hundreds_of_classes_in_any_script(tmp_path):
    labels = [f"{word} {n}" for word in ("犬", "Собака", "كلب", "NA") for n in range(75)]
    add_weak(tmp_path, "weak", {f"{n}.wav": ",".join(labels[n % 10 :: 10]) for n in range(20)})
    corpus = prepare(tmp_path)
    assert corpus.labels == tuple(sorted(labels))
    assert {tag for clip in corpus.weak for tag in clip.tags} == set(labels)


@pytest.mark.parametrize(
    ("subset", "rows", "message"),
    [
        ("strong", ["s0.wav\t0\t1\tdog"], r"'dog' \(in strong\) and 'Dog' \(in validation\) differ only"),
        ("strong", ["s0.wav\t0\t1\tBig Dog", "s1.wav\t0\t1\tBig_Dog"], "differ only in case, spaces"),
        ("strong", ["s0.wav\t0\t1\tDog."], "or a full stop"),
        ("strong", ["s0.wav\t0\t1\tCat,Dog"], "one class or several"),
        ("strong", ["s0.wav\t100\t900\tDog"], "times must be in seconds"),
        ("strong", ["s0.wav\tDog"], "no onset and offset columns"),
        ("strong", ["s0.wav"], "holds no labels"),
        ("strong", ["filename\tonset\toffset\tevent_label", "s0.wav"], "no training clip has a label"),
        ("strong", ["s0.wav\t1\t0\tDog"], r"strong\.tsv, line 1"),
        ("validation", ["v0.wav\t0\t1\tCat"], "validation: none of the training classes"),
        ("validation", ["gone.wav\t0\t1\tDog"], "validation: no clips, as none of the 1 listed"),
    ],
)
def test_what_would_make_a_result_meaningless_stops_the_run(data, subset, rows, message):
    write_lines(data / f"{subset}.tsv", *rows)
    with pytest.raises(GlmtError, match=message):
        prepare(data)


@pytest.mark.parametrize(
    "setting", [{"window_seconds": 0}, {"window_seconds": "ten"}, {"validation_share": 20}]
)
def test_impossible_settings_are_named(data, setting):
    with pytest.raises(GlmtError, match=next(iter(setting))):
        prepare(data, **setting)


def test_the_fingerprint_follows_audio_and_labels_but_not_place_or_row_order(data, tmp_path):
    before = prepare(data, cache_folder=tmp_path / "cache").fingerprint

    def changed():
        after = prepare(moved, cache_folder=tmp_path / "cache").fingerprint
        return {name for name in before if before[name] != after[name]}

    moved = shutil.copytree(data, tmp_path / "moved")
    write_lines(moved / "strong.tsv", "s1.wav,0.1,0.5,Dog", "s0.wav,0.1,0.5,Dog")
    assert changed() == set()
    write_lines(moved / "strong.tsv", "s1.wav,0.1,0.6,Dog", "s0.wav,0.1,0.5,Dog")
    assert changed() == {"strong"}
    shutil.copy(write_noise(tmp_path / "new.wav"), moved / "validation/v0.wav")
    assert changed() == {"strong", "validation"}
