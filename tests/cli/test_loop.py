"""Suggesting, and going on from a model, without a leak between training and tests."""

import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

import glmt_lobes
from glmt_lobes import cli
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.lineage import excerpt_name, read_lineage, source_of
from glmt_lobes.data.formats.labels import read_labels
from glmt_lobes.inference.model_folder import load_model
from glmt_lobes.inference.suggestions import Candidate, choose
from tests.cli.test_fit import write_corpus
from tests.data.corpora import add_strong, dogs, names, prepare, write_lines, write_noise
from tests.inference.tiny import TOY_MODEL

SHORT = {"number_of_epochs": 1, "device": "cpu", "noprogressbar": True}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loop")
    write_corpus(folder / "data", 8000, 12, 0.15, 900, 1, [("strong", 8), ("unlabelled", 3), ("eval", 2)])
    for track in (folder / "data/unlabelled").glob("*.txt"):
        track.unlink()
    settings = {"filters": [8, 8, 8, 8, 16], "rnn_size": 8, "steps_per_epoch": 80}
    return glmt_lobes.fit(folder / "data", output_folder=folder / "first", **settings, **SHORT)


@pytest.fixture
def data(first, tmp_path):
    return Path(shutil.copytree(first.folder.parent / "data", tmp_path / "data"))


def test_excerpts_are_the_recordings_own_sound_with_the_models_events(first, data, tmp_path):
    shutil.copy(data / "eval/eval0.wav", data / "unlabelled/renamed.wav")
    options = {"minutes": 0.2, "seconds": 3, "output_folder": tmp_path / "out"}
    found = glmt_lobes.suggest(first.model, data, **options)
    assert 9 <= sum(item.end - item.start for item in found) <= 12
    assert {item.recording.name for item in found} == {f"unlabelled{number}.wav" for number in range(3)}
    for item in found:
        samples, rate = soundfile.read(item.audio)
        np.testing.assert_array_equal(
            samples, soundfile.read(item.recording)[0][round(item.start * rate) :][: len(samples)]
        )
        [events] = read_labels(item.track).events.values()
        assert events == item.events and events
        assert all(
            samples[round(event.onset * rate) : round(event.offset * rate)].std() > 0.04 for event in events
        )

    for path in (found[0].audio, found[0].track):
        shutil.move(path, data / "strong")
    more = glmt_lobes.suggest(first, data, **options | {"minutes": 10, "data_folder": data})
    assert not {(item.recording, item.start) for item in found} & {
        (item.recording, item.start) for item in more
    }
    with pytest.raises(GlmtError, match="nothing is left"):
        glmt_lobes.suggest(first, data, **options, data_folder=data)


def test_guesses_are_not_written_into_the_corpus(first, data, capsys):
    command = ["suggest", str(first.folder), str(data / "unlabelled"), "--minutes=1"]
    assert cli.main([*command, f"--output_folder={data / 'strong/new'}"]) == 1
    assert "count as truth" in capsys.readouterr().err


def test_the_choice_prefers_doubt_rare_classes_and_other_recordings():
    def item(name, source, **doubts):
        return Candidate(Path(name), source, 0, 5, (), doubts)

    pool = [
        item("sure", "a", Dog=0.1),
        item("common", "b", Dog=1),
        item("rare", "c", Owl=1),
        item("empty", "d"),
    ]
    pool += [item("twin", "b", Dog=0.99), item("elsewhere", "e", Dog=0.9)]
    chosen = [each.recording.name for each in choose(pool, {"Dog": 100, "Owl": 1}, 25)]
    assert chosen == ["rare", "common", "elsewhere", "twin", "sure"]


def test_an_excerpt_stays_with_its_source(tmp_path):
    add_strong(tmp_path, "strong", dogs("s", 2))
    add_strong(tmp_path, "eval", dogs("e", 1))
    tested = source_of(prepare(tmp_path).test_sets["eval"][0])
    for source in (tested, "0" * 12):
        for start in range(3):
            name = excerpt_name(Path("night.wav"), source, start, start + 1)
            write_noise(tmp_path / f"strong/{name}.wav")
            write_lines(tmp_path / f"strong/{name}.txt", "0.1\t0.5\tDog")
    corpus = prepare(tmp_path, validation_share=0.5)
    assert [source_of(clip) for clip in corpus.strong if "@" in clip.name] == ["0" * 12] * 3
    assert names(corpus.test_sets["validation"]) in (["s0.wav"], ["s1.wav"])


def test_excerpts_validate_together_where_nothing_else_can(tmp_path):
    (tmp_path / "strong").mkdir()
    for source, start in product("01", range(2)):
        name = excerpt_name(Path("night.wav"), source * 12, start, start + 1)
        write_noise(tmp_path / f"strong/{name}.wav")
        write_lines(tmp_path / f"strong/{name}.txt", "0.1\t0.5\tDog")
    first, second = map(source_of, prepare(tmp_path).test_sets["validation"])
    assert first == second


def test_labelling_the_only_unlabelled_recording_stops_nothing(tmp_path):
    add_strong(tmp_path, "strong", dogs("s", 3))
    [held_out] = prepare(tmp_path).test_sets["validation"]
    (tmp_path / "unlabelled").mkdir()
    shutil.copy(held_out.audio, tmp_path / "unlabelled/night.wav")
    assert not prepare(tmp_path).unlabelled


def test_recordings_keep_their_side_as_a_corpus_grows(tmp_path):
    sides = []
    for count in (30, 60, 90):
        add_strong(tmp_path, "strong", dogs("s", count), seconds=0.6)
        sides.append(set(names(prepare(tmp_path, stable_split=True).test_sets["validation"])))
    assert sides[0] == sides[2] & set(dogs("s", 30)) and sides[1] == sides[2] & set(dogs("s", 60))
    assert 10 <= len(sides[2]) <= 27


def test_going_on_keeps_the_weights_and_the_split_and_learns_a_new_class(first, data, tmp_path, capsys):
    write_corpus(tmp_path / "new", 8000, 11, 0.15, 2000, 1, [("strong", 6)])
    for track in (tmp_path / "new/strong").glob("*.txt"):
        (data / f"strong/new {track.name}").write_text(track.read_text().replace("Tone", "Peep"))
        shutil.copy(track.with_suffix(".wav"), data / f"strong/new {track.stem}.wav")
    trained = next(
        path for path in (data / "strong").glob("s*.wav") if path.name not in names(first.clips("validation"))
    )
    for path in (trained, trained.with_suffix(".txt")):
        shutil.move(path, data / "eval")

    still = glmt_lobes.fit(
        data, start_from=first.model, output_folder=tmp_path / "still", steps_per_epoch=1, lr=1e-9, **SHORT
    )
    old, new = (load_model(run.model) for run in (first, still))
    assert new.labels == ("Peep", "Tone") and torch.equal(
        old.detector.normalizer.mean, new.detector.normalizer.mean
    )
    torch.testing.assert_close(
        *(model.detector.network.frame_scorer.linear.weight[-1] for model in (old, new))
    )
    assert set(names(first.clips("validation"))) < set(names(still.clips("validation")))
    assert not any(
        map(read_lineage(first.model).has_trained_on, [*still.clips("validation"), *still.clips("eval")])
    )
    assert read_lineage(still.model).trained_until.keys() > read_lineage(first.model).trained_until.keys()

    options = [
        f"--start_from={first.folder}",
        f"--output_folder={tmp_path / 'second'}",
        "--steps_per_epoch=60",
    ]
    assert cli.main(["fit", str(data), *options, "--number_of_epochs=1"]) == 0
    assert "The earlier model" in capsys.readouterr().out
    results = glmt_lobes.tune(tmp_path / "second").results
    assert results["earlier_model"]["validation"]["iou_f1"] <= 0.5 < 0.9 < results["validation"]["iou_f1"]
    assert results["earlier_model"]["eval"]["classes"] == first.results["eval"]["classes"]


def test_a_model_of_the_first_release_can_be_gone_on_from_with_a_warning(toy_corpus, tmp_path, capsys):
    options = [
        f"--start_from={TOY_MODEL}",
        f"--output_folder={tmp_path}",
        "--steps_per_epoch=2",
        "--number_of_epochs=1",
    ]
    assert cli.main(["fit", str(toy_corpus), *options, "--tune_decoding=false"]) == 0
    assert "from before models listed their recordings" in capsys.readouterr().err


def test_a_pretrained_front_end_is_not_validated_on_its_training_audio(tmp_path):
    add_strong(tmp_path / "data", "strong", dogs("s", 6))
    common = [f"--data_folder={tmp_path / 'data'}", "--preset=toy", "--debug", "--validation_share=0.3"]
    assert cli.main(["train", "gl", *common, f"--output_folder={tmp_path / 'first'}"]) == 0
    add_strong(tmp_path / "data", "strong", dogs("s", 30))
    start = f"--pretrained_front_end={tmp_path / 'first'}"
    assert cli.main(["train", "all", *common, start, f"--output_folder={tmp_path / 'second'}"]) == 0
    before, *after = (
        read_lineage(tmp_path / run) for run in ("first", "second/gl", "second/mt", "second/baseline")
    )
    assert all(each.validation == after[0].validation for each in after)
    assert set(after[0].validation).isdisjoint(before.trained_until)
