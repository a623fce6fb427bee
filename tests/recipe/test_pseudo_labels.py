"""A model's events as labels, and the rounds of `glmt fit` that use them."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from glmt_lobes.core.lineage import read_lineage
from glmt_lobes.core.types import Clip, ClipScores, FrameGrid
from glmt_lobes.data.corpus import prepare_corpus
from glmt_lobes.data.formats.labels import read_labels
from glmt_lobes.decoding.settings import build_settings
from glmt_lobes.recipe.pseudo_labels import find_teacher, pseudo_labelled, with_pseudo_labels
from glmt_lobes.recipe.rounds import in_rounds
from glmt_lobes.runs.results import find_runs
from tests.cli.test_fit import chosen, fit, write_corpus
from tests.recipe.runs import assert_same_run, read_json

LABELS = ("Cat", "Dog", "Owl")
WANTS_ALL = {"device": "cpu", "batch_mix": {"unlabelled": 8}}
SHORT = [
    "--steps_per_epoch=40",
    "--crop_seconds=0.8",
    "--window_seconds=10",
    "--n_mels=32",
    "--number_of_epochs=2",
]


def labelled(tags=None, guide=None, labels=LABELS, mistaken=(0, 0)):
    """Cat is sure, Dog is doubted, and Owl has one faint call and a far fainter one."""
    frames = np.zeros((100, 3), np.float32)
    frames[10:20, 0], frames[30:40, 1], frames[50:60, 2], frames[70:80, 2] = 0.9, 0.4, 0.1, 0.02
    frames[10:20, 1:] = mistaken
    scores = ClipScores(frames, frames.max(axis=0), LABELS, FrameGrid(100, 1000), 10.0)
    decoding = build_settings({"edge": 0.5, "gate": "none", "threshold": 0.55}, LABELS, [])
    clip = Clip("a.wav", Path("a.wav"), "", 0.0, 10.0, tags=tags)
    clip = pseudo_labelled(clip, scores, guide and np.float32(guide), decoding, labels)
    assert clip.tags == {event.label for event in clip.events}
    return [(event.label, event.onset, event.offset) for event in clip.events]


def test_tags_or_else_the_teacher_and_pt_say_which_classes_are_there():
    cat, dog, owl = ("Cat", 1, 2), ("Dog", 3, 4), ("Owl", 5, 6)
    assert labelled() == [cat, dog]
    assert labelled(labels=["Dog"]) == [dog]
    assert labelled(tags=frozenset({"Dog", "Owl"})) == [dog, owl]
    assert labelled(tags=frozenset()) == []
    assert labelled(guide=[0.9, 0.0, 0.9]) == [cat, owl]


def test_a_sound_of_an_absent_class_goes_to_the_likeliest_tagged_one():
    tags = frozenset({"Dog", "Owl"})
    assert labelled(tags, mistaken=(0.001, 0)) == [("Dog", 1, 2), ("Dog", 3, 4), ("Owl", 5, 6)]
    # Owl's peak is now 0.9, and the root of 0.1 / 0.9 is under a half.
    assert labelled(tags, mistaken=(0, 0.001)) == [("Owl", 1, 2), ("Dog", 3, 4)]


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    counts = [("strong", 1), ("unlabelled", 4), ("validation", 1)]
    write_corpus(folder / "data", 8000, 20, 0.15, 900, 0.5, counts)
    (folder / "hidden").mkdir()
    for track in (folder / "data/unlabelled").glob("*.txt"):
        shutil.move(track, folder / "hidden")
    assert fit(folder / "data", folder / "run", *SHORT) == 0
    return folder


def teacher_in(folder, corpus):
    return find_teacher({"pseudo_labels_from": folder, "trust_code": False}, corpus)


def test_the_first_round_finds_the_hidden_events_in_each_window(taught):
    corpus = prepare_corpus(chosen(taught / "data", *SHORT))
    labelled = with_pseudo_labels(corpus, teacher_in(taught / "run/rounds/1", corpus), WANTS_ALL)
    assert labelled.strong == corpus.strong and labelled.test_sets == corpus.test_sets
    assert [replace(clip, events=None, tags=None) for clip in labelled.unlabelled] == list(corpus.unlabelled)
    clips = [clip for clip in labelled.unlabelled if clip.audio.stem == "unlabelled3"]
    [hidden] = read_labels(taught / "hidden/unlabelled3.txt").events.values()
    onsets = [clip.start + event.onset for clip in clips for event in clip.events]
    hits = sum(min(abs(onset - event.onset) for onset in onsets) < 0.1 for event in hidden)
    assert (len(clips), len(hidden)) == (2, 40) and hits >= 36 and len(onsets) <= 44


def test_the_last_round_is_the_run(taught):
    [run] = find_runs(taught)
    assert run.system == "fit with pseudo-labels" and run.results["validation"]["iou_f1"] > 0.95
    assert read_json(taught / "run/rounds/1/results.json")["tuning"] is None
    lineage = read_lineage(run.folder)
    assert len(lineage.trained_until) == 5
    assert len(lineage.labelled) == 1 and lineage.events == {
        "Tone": 40
    }  # So `suggest` still offers the rest.


def test_a_killed_round_continues_and_a_better_teacher_starts_the_next_afresh(taught, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        stop = lambda brain: setattr(brain, "stop_requested", brain.optimizer_step == 50)  # noqa: E731
        patch.setattr("glmt_lobes.training.brain.EventBrain.after_step", stop)
        assert fit(taught / "data", tmp_path, *SHORT) == 130
    assert fit(taught / "data", tmp_path, *SHORT) == 0
    assert_same_run(tmp_path, taught / "run")
    assert fit(taught / "data", tmp_path, *SHORT, "--number_of_epochs=3") == 0
    assert_same_run(tmp_path / "earlier/1", taught / "run")
    assert len(read_json(tmp_path / "rounds/1/history.json")["epochs"]) == 3


def test_an_encoder_teaches_through_crops_and_its_tags_reach_the_next_round(taught, tmp_path):
    encoder = ["--tag_encoder=!new:glmt_lobes.LogMel {hop_length: 1600, n_mels: 6}", "--encoder_size=6"]
    assert fit(taught / "data", tmp_path, "--preset=pretrained", *encoder, *SHORT) == 0
    first, last = (epoch["losses"] for epoch in read_json(tmp_path / "history.json")["epochs"])
    assert last["distillation"] < first["distillation"] and "pt_clip" in last
    assert np.load(tmp_path / "rounds/1/pt_tags.npz")["tags"].min() > 0.5
    assert "LogMel" in read_json(tmp_path / "results.json")["outside_data"]
    corpus, first_round = prepare_corpus(chosen(taught / "data", *SHORT)), tmp_path / "rounds/1"
    guided = teacher_in(first_round / "model", corpus)
    assert set(guided.guides) == {clip.sound_key for clip in corpus.unlabelled}
    other_windows = prepare_corpus(chosen(taught / "data", *SHORT, "--window_seconds=7"))
    unguided = with_pseudo_labels(other_windows, replace(guided, guides={}), WANTS_ALL)
    assert with_pseudo_labels(other_windows, guided, WANTS_ALL) == unguided  # PT tagged none of these.
    (first_round / "pt_tags.npz").unlink()
    assert teacher_in(first_round, corpus).source.weights != guided.source.weights


def test_rounds_and_the_cap_follow_the_corpus(taught, tmp_path):
    assert chosen(taught / "data")["rounds"] == 2
    assert chosen(taught / "data", "--subsets={unlabelled: null}")["rounds"] == 1
    mean_teacher = chosen(taught / "data", "--brain=!name:glmt_lobes.MeanTeacher")
    assert (mean_teacher["rounds"], mean_teacher["consistency_weight"]) == (1, 2)
    capped = prepare_corpus(chosen(taught / "data", "--window_seconds=5", "--max_unlabelled_clips=4"))
    assert len({clip.audio for clip in capped.unlabelled}) == len(capped.unlabelled) == 4


def test_a_teacher_that_would_mislead_is_refused(taught, tmp_path, capsys):
    def refusal(data, *options):
        capsys.readouterr()
        assert fit(data, tmp_path / "run", *SHORT, *options) == 1
        return capsys.readouterr().err.splitlines()[-1]

    teacher, data = (
        f"--pseudo_labels_from={taught / 'run'}",
        shutil.copytree(taught / "data", tmp_path / "data"),
    )
    assert "this corpus has none" in refusal(data, teacher, "--subsets={unlabelled: null}")
    other = taught / "run/rounds/1"  # It has not trained on the unlabelled audio.
    shutil.move(data / "unlabelled/unlabelled0.wav", data / "validation")
    shutil.copy(taught / "hidden/unlabelled0.txt", data / "validation")
    assert "trained on unlabelled0.wav of the validation set" in refusal(
        data, teacher, f"--split_from={other}"
    )
    with (data / "strong/strong0.txt").open("a") as track:
        track.write("1\t2\tOwl\n")
    assert "does not know Owl" in refusal(data, teacher)


def test_tagged_clips_are_whole_in_the_first_round_and_cropped_in_the_second(tmp_path):
    data = write_corpus(tmp_path, 8000, 5, 0.1, 900, 0.25, [("strong", 2), ("weak", 3), ("unlabelled", 1)])
    for track in [*data.glob("weak/*.txt"), *data.glob("unlabelled/*.txt")]:
        track.unlink()
    rows = (f"weak{row}.wav\t{','.join(f'Bird{number}' for number in range(20))}\n" for row in range(3))
    (data / "weak.tsv").write_text("".join(["filename\tevent_labels\n", *rows]))
    first, last = in_rounds(chosen(data, f"--output_folder={tmp_path / 'run'}"))
    assert (first["crop_seconds"], last["window_seconds"]) == (5, 5)
    assert last["crop_seconds"] == pytest.approx(160 * last["hop_length"] / last["sample_rate"], abs=1e-3)
    assert last["batch_mix"]["unlabelled"] == 0  # So many classes would be missed in it.
    assert chosen(data, "--rounds=1")["crop_seconds"] == 5
