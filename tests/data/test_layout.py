import shutil

import pytest

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import Event
from glmt_lobes.data.toy import make_toy_corpus
from tests.data.corpora import add_strong, add_weak, dogs, names, prepare, write_lines, write_noise


def test_both_desed_layouts_give_the_same_corpus(tmp_path):
    make_toy_corpus(tmp_path / "baseline", scale=0.01)
    other = shutil.copytree(tmp_path / "baseline", tmp_path / "package")
    for part in ("audio", "metadata"):
        (other / part / "train/synthetic20").rename(other / part / "train/synthetic20_train")
    (other / "audio/validation").rename(other / "moved")
    shutil.copytree(other / "moved", other / "audio/validation/validation")
    (other / "moved").rename(other / "audio/validation/validation_16k")
    corpus = prepare(other)
    assert corpus.fingerprint == prepare(tmp_path / "baseline").fingerprint
    assert {clip.synthetic for clip in corpus.strong} == {True}
    assert not any(clip.synthetic for clip in corpus.weak + corpus.unlabelled + corpus.test_sets["eval"])


def test_one_rendering_of_the_synthetic_set_never_gets_anothers_labels(tmp_path):
    make_toy_corpus(tmp_path, scale=0.01)
    (tmp_path / "audio/train/synthetic20").rename(tmp_path / "audio/train/synthetic20_train")
    with pytest.raises(GlmtError, match=r"cannot read .*synthetic20_train/soundscapes\.tsv"):
        prepare(tmp_path)


@pytest.mark.parametrize("folder", [None, "absent", "."])
def test_with_no_data_the_message_says_how_to_get_some(tmp_path, folder):
    with pytest.raises(GlmtError, match=r"glmt download DATA.*glmt demo.*own-corpus\.md"):
        prepare(folder and tmp_path / folder)


def test_own_layout_with_every_subset(tmp_path):
    add_strong(tmp_path, "strong", dogs("same", 1))
    add_strong(tmp_path, "synthetic", dogs("same", 2))
    add_weak(tmp_path, "Weak", {"w.wav": "Dog"})
    write_noise(tmp_path / "unlabeled/day 1/u.flac")
    add_strong(tmp_path, "val", dogs("v", 1))
    add_strong(tmp_path, "test", dogs("e", 3))
    corpus = prepare(tmp_path)
    assert {clip.name: clip.synthetic for clip in corpus.strong} == {
        "same0.wav": False,
        "synthetic/same0.wav": True,
        "same1.wav": True,
    }
    assert (names(corpus.weak), names(corpus.unlabelled)) == (["w.wav"], ["day 1/u.flac"])
    assert corpus.listed_clips == {"validation": 1, "eval": 3}
    assert corpus.weak[0].events is None and corpus.unlabelled[0].tags is None


@pytest.mark.parametrize("place", ["strong", "strong/labels", "labels/strong"])
def test_a_label_file_for_each_recording(tmp_path, place):
    for name in ("site1/a.wav", "site2/a.wav", "quiet.wav", "b.flac", "not labelled yet.wav"):
        write_noise(tmp_path / "strong" / name)
    write_lines(tmp_path / place / "site1/a.txt", "0.1\t0.2\tDog")
    raven = ["Selection\tBegin Time (s)\tEnd Time (s)\tAnnotation", "1\t0.3\t0.4\tOwl"]
    write_lines(tmp_path / place / "site2/a.Table.1.selections.txt", *raven)
    write_lines(tmp_path / place / "b.flac.csv", "start,end,label", "0.5,0.6,Dog")
    write_lines(tmp_path / place / "quiet.txt")
    write_lines(tmp_path / place / "README.txt", "Recorded in May, by the pond")
    add_strong(tmp_path, "validation", dogs("v", 1))
    assert {clip.name: clip.events for clip in prepare(tmp_path).strong} == {
        "site1/a.wav": (Event("Dog", 0.1, 0.2),),
        "site2/a.wav": (Event("Owl", 0.3, 0.4),),
        "b.flac": (Event("Dog", 0.5, 0.6),),
        "quiet.wav": (),
    }


@pytest.mark.parametrize("second", ["a.csv", "a.wav.txt"])
def test_a_recording_with_two_label_files_is_refused(tmp_path, second):
    write_noise(tmp_path / "strong/a.wav")
    for name in ("a.txt", second):
        write_lines(tmp_path / "strong" / name, "0.1\t0.2\tDog")
    with pytest.raises(GlmtError, match=r"keep one|labelled twice"):
        prepare(tmp_path)


def test_paths_in_the_yaml_add_change_and_drop_subsets(tmp_path):
    add_strong(tmp_path / "elsewhere", "x", dogs("x", 3))
    paths = {"audio": str(tmp_path / "elsewhere/x"), "labels": str(tmp_path / "elsewhere/x.tsv")}
    assert len(prepare(None, {"strong": paths}).strong) == 2

    data = tmp_path / "data"
    add_weak(data, "weak", {"a.wav": "Cat", "b.wav": "Dog"})
    add_strong(data, "eval", dogs("e", 1))
    fewer = write_lines(tmp_path / "fewer.tsv", "b.wav\tDog")
    corpus = prepare(data, {"weak": {"labels": fewer}, "validation": paths, "eval": None})
    assert (names(corpus.weak), corpus.listed_clips) == (["b.wav"], {"validation": 3})


@pytest.mark.parametrize(
    ("subsets", "message"),
    [
        ({"waek": None}, "unknown entry 'waek'"),
        ({"weak": "a/folder"}, r"subsets\.weak must be"),
        ({"weak": {"labels": "x.tsv"}}, r"subsets\.weak must be"),
        ({"strong": {"label": "x.tsv"}}, r"subsets\.strong must be"),
        ({"unlabelled": {"audio": "/no/such/folder"}}, "unlabelled: no clips.*/no/such/folder"),
        (["weak"], "subsets must be a mapping"),
    ],
)
def test_a_mistake_in_subsets_is_named(tmp_path, subsets, message):
    add_strong(tmp_path, "strong", dogs("s", 2))
    with pytest.raises(GlmtError, match=message):
        prepare(tmp_path, subsets)
