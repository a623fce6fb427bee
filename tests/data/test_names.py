import unicodedata

import pytest

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.names import find_audio, match_names


@pytest.mark.parametrize(
    ("name", "known"),
    [
        ("audio/a.wav", "a.wav"),
        ("a.wav", "audio/a.wav"),
        ("a", "a.wav"),
        ("a.WAV", "a.flac"),
        ("C:\\data\\site\\a.wav", "site/a.wav"),
        ("./a.wav", "a"),
        ("Y1_0.000_10.000", "Y1_0.000_10.000.wav"),
        (unicodedata.normalize("NFD", "é.wav"), "é.wav"),
    ],
)
def test_spellings_of_one_file(name, known):
    assert match_names([name], [known, "b.wav", "ba.wav"]) == {name: known}


def test_other_files_are_left_out():
    assert match_names(["site2/a.wav", "A.wav", "01", "x.1"], ["site1/a.wav", "1.wav", "x.2.wav"]) == {}


def test_the_closest_name_wins():
    known = ["a.wav", "site/a.wav", "b.wav", "b.flac"]
    matches = match_names(["a", "/data/site/a.wav", "x/b.flac"], known)
    assert list(matches.values()) == ["a.wav", "site/a.wav", "b.flac"]


@pytest.mark.parametrize(
    ("names", "known"),
    [
        (["a.wav"], ["site1/a.wav", "site2/a.wav"]),
        (["a"], ["a.wav", "a.flac"]),
        (["site1/a.wav", "site2/a.wav"], ["a.wav"]),
        (["a.wav", "a.flac"], ["a.wav"]),
    ],
)
def test_ambiguity_is_refused(names, known):
    with pytest.raises(GlmtError, match="could mean"):
        match_names(names, known)


def test_find_audio_follows_links_once_and_passes_over_hidden_files(tmp_path):
    for name in (
        "data/b.WAV",
        "data/x/a.flac",
        "data/._b.wav",
        "data/.trash/c.wav",
        "data/b.txt",
        "disk/d.mp3",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    data = tmp_path / "data"
    (data / "linked").symlink_to(tmp_path / "disk")
    (data / "x/loop").symlink_to(data)
    assert list(find_audio(data).values()) == [data / "b.WAV", data / "linked/d.mp3", data / "x/a.flac"]
