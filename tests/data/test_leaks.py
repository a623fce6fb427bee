import shutil

import pytest
import soundfile
import soxr

from glmt_lobes.core.errors import GlmtError
from tests.data.corpora import RATE, add_strong, add_weak, dogs, names, prepare, write_noise


def test_a_renamed_lossless_copy_of_a_test_clip_leaves_training(tmp_path):
    add_strong(tmp_path, "strong", dogs("s", 2))
    add_strong(tmp_path, "validation", dogs("v", 2))
    add_strong(tmp_path, "eval", dogs("e", 1))
    write_noise(tmp_path / "unlabelled/own.wav")
    shutil.copy(tmp_path / "validation/v0.wav", tmp_path / "strong/s1.wav")
    shutil.copy(tmp_path / "eval/e0.wav", tmp_path / "validation/v1.wav")
    soundfile.write(
        tmp_path / "unlabelled/copy.flac", *soundfile.read(tmp_path / "eval/e0.wav", dtype="int16")
    )
    corpus = prepare(tmp_path)
    assert names(corpus.training) == ["s0.wav", "own.wav"]
    assert (names(corpus.test_sets["validation"]), names(corpus.test_sets["eval"])) == (
        ["v0.wav"],
        ["e0.wav"],
    )


def test_a_namesake_of_a_test_clip_leaves_training_even_if_the_test_audio_is_missing(tmp_path):
    add_weak(tmp_path, "weak", dict.fromkeys([*dogs("w", 3), "v0.flac", "old/v1.wav"], "Dog"))
    add_strong(tmp_path, "validation", dogs("v", 4))
    (tmp_path / "validation/v0.wav").unlink()
    assert names(prepare(tmp_path).weak) == list(dogs("w", 3))


def test_where_both_sets_are_numbered_alike_only_the_same_sound_is_a_copy(tmp_path):
    add_strong(tmp_path, "strong", dogs("", 4))
    add_strong(tmp_path, "validation", dogs("", 3))
    samples, _ = soundfile.read(tmp_path / "validation/1.wav")
    soundfile.write(tmp_path / "strong/1.wav", soxr.resample(samples / 2, RATE, 44100), 44100)
    assert names(prepare(tmp_path).strong) == ["0.wav", "2.wav", "3.wav"]


def test_the_same_span_of_a_video_is_a_copy_under_either_of_deseds_spellings(tmp_path):
    kept = ["Yabc-def_ghi_10.000_20.000.wav", "Yzbc-def_ghi_0.000_10.000.wav"]
    add_weak(tmp_path, "weak", dict.fromkeys([*kept, "Yabc-def_ghi_5.000_15.000.wav"], "Dog"))
    add_strong(tmp_path, "validation", {"abc-def_ghi_0_10.wav": [(0, 1, "Dog")]})
    assert names(prepare(tmp_path).weak) == kept


def test_validating_on_the_training_set_is_refused(tmp_path):
    add_strong(tmp_path, "strong", dogs("s", 2))
    with pytest.raises(GlmtError, match="strong: all its clips are also in validation"):
        prepare(tmp_path, {"validation": {"audio": tmp_path / "strong", "labels": tmp_path / "strong.tsv"}})
