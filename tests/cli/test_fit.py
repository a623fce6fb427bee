"""`glmt fit` on made-up corpora of very different kinds."""

import json
import shutil

import numpy as np
import pytest
import soundfile

from glmt_lobes import SoundEventDetector, cli
from glmt_lobes.data.formats.labels import read_labels
from glmt_lobes.recipe.choices import choose_settings
from glmt_lobes.recipe.command_line import plan
from glmt_lobes.recipe.dry_run import check_settings
from tests.recipe.runs import assert_same_run, read_json

TINY = ["--filters=[8, 8, 8, 8, 16]", "--rnn_size=8", "--device=cpu"]


def write_corpus(folder, rate, seconds, length, pitch, period, counts=(("strong", 4),)):
    """Tones of one `length` in noise, about a `period` apart, each recording with its Audacity track."""
    random = np.random.default_rng(0)
    for subset, count in counts:
        (folder / subset).mkdir(parents=True)
        for number in range(count):
            samples, lines = random.normal(0, 0.003, round(seconds * rate)), []
            for slot in np.arange(0, seconds - period / 2, period):
                onset = round(slot + random.uniform(0.1, 0.9) * (period - length), 3)
                first, time = round(onset * rate), np.arange(round(length * rate)) / rate
                tone = 0.1 * np.sin(2 * np.pi * pitch * time) * np.hanning(len(time)) ** 0.1
                samples[first : first + len(time)] += tone
                lines.append(f"{onset}\t{onset + length:.3f}\tTone\n")
            soundfile.write(folder / subset / f"{subset}{number}.wav", samples, rate)
            (folder / subset / f"{subset}{number}.txt").write_text("".join(lines))
    return folder


def chosen(corpus, *overrides):
    [settings] = plan(["fit"], [f"--data_folder={corpus}", *overrides])
    assert all(reason.endswith(".") for _, _, reason in choose_settings(settings))
    check_settings(settings, n_classes=1)
    return settings


def fit(corpus, folder, *overrides):
    return cli.main(["fit", str(corpus), f"--output_folder={folder}", "--noprogressbar", *TINY, *overrides])


@pytest.mark.filterwarnings("error:At least one mel filterbank")
@pytest.mark.parametrize(
    ("rate", "seconds", "length", "pitch", "period"),
    [
        pytest.param(44100, 2, 0.01, 5000, 0.25, id="clicks"),
        pytest.param(4000, 600, 150, 100, 300, id="machines"),
        pytest.param(8000, 6, 0.5, 1200, 2, id="phones"),
        pytest.param(250_000, 0.5, 0.008, 80_000, 0.1, id="ultrasound"),
        pytest.param(96_000, 0.5, 0.02, 45_000, 0.1, id="near the top"),
        pytest.param(48000, 40, 4, 30, 20, id="rumbles"),
    ],
)
def test_the_choices_hear_and_resolve_the_events(tmp_path, rate, seconds, length, pitch, period):
    settings = chosen(write_corpus(tmp_path, rate, seconds, length, pitch, period))
    hop = settings["hop_length"] / settings["sample_rate"]
    assert settings["sample_rate"] <= min(rate, max(50 * pitch, 8000))
    assert settings["f_min"] < 0.8 * pitch and 1.05 * pitch < settings["f_max"]
    assert 3.9 * hop <= length <= settings["window_seconds"] and settings["n_fft"] >= settings["hop_length"]


def test_a_steady_ultrasonic_sound_is_found_against_the_other_recordings(tmp_path):
    corpus = write_corpus(tmp_path, 96000, 1, 0.1, 2000, 0.5, [("strong", 8)])
    for number in range(3):
        whine = 0.05 * np.sin(2 * np.pi * 30000 * np.arange(96000) / 96000)
        noise = np.random.default_rng(number).normal(0, 0.003, 96000)
        soundfile.write(corpus / f"strong/whine{number}.wav", whine + noise, 96000)
        (corpus / f"strong/whine{number}.txt").write_text("0\t1\tWhine\n")
    settings = chosen(corpus)
    assert settings["f_min"] < 2000 and settings["f_max"] > 30000


def test_a_choice_can_be_overridden_and_the_others_follow(tmp_path):
    corpus = write_corpus(tmp_path, 16000, 4, 0.4, 1000, 2)
    free, given = chosen(corpus), chosen(corpus, "--sample_rate=8000", "--n_mels=32")
    assert (given["sample_rate"], given["n_mels"], given["f_max"]) == (8000, 32, 3600)
    assert given["hop_length"] == pytest.approx(free["hop_length"] / 2, abs=1)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """Recordings of several windows, with events that lie across their borders."""
    folder = tmp_path_factory.mktemp("fitted")
    write_corpus(folder / "data", 8000, 30, 0.15, 900, 0.4, [("strong", 2), ("validation", 1), ("eval", 2)])
    assert fit(folder / "data", folder / "run", "--steps_per_epoch=40", "--number_of_epochs=3") == 0
    return folder


def evaluated(capsys, *arguments):
    capsys.readouterr()
    assert cli.main(["evaluate", "--json", *map(str, arguments)]) == 0
    return json.loads(capsys.readouterr().out)


def test_what_the_run_reports_is_what_detect_and_evaluate_give(fitted, capsys):
    run, audio = fitted / "run", fitted / "data/eval"
    reported = read_json(run / "results.json")["eval"]
    assert reported["iou_f1"] > 0.95 and (reported["clips"], reported["main_metric"]) == (2, "iou_f1")
    assert sum(reported["classes"]["Tone"]["iou_counts"][key] for key in ("hits", "misses")) == 150
    assert cli.main(["detect", str(run), str(audio), "-o", str(fitted / "found.tsv")]) == 0
    assert read_labels(fitted / "found.tsv").events == read_labels(run / "predictions/eval.tsv").events
    from_files = evaluated(capsys, "--reference", audio, "--predictions", run / "predictions/eval.tsv")
    from_model = evaluated(capsys, "--reference", audio, "--model", run, "--audio", audio)
    for metric in ("iou_f1", "event_f1", "iou_recall", "count_error"):
        assert reported[metric] == from_files[metric] == from_model[metric]
    assert from_model["false_alarms_per_hour"] == reported["false_alarms_per_hour"]
    timid = evaluated(capsys, "--reference", audio, "--model", run, "--audio", audio, "--sensitivity", 1e-4)
    assert timid["iou_recall"] == 0


def test_level_changes_little(fitted):
    detector = SoundEventDetector.from_hparams(fitted / "run")
    samples = detector.load_audio(fitted / "data/eval/eval0.wav")
    counts = [len(detector.detect_batch(samples * 10 ** (gain / 20))[0]) for gain in (-30, 0, 10)]
    assert counts == pytest.approx([75] * 3, abs=3)


def test_the_yaml_repeats_the_run_and_a_killed_run_continues(fitted, tmp_path, monkeypatch, capsys):
    assert (
        cli.main(["train", str(fitted / "run/hyperparams.yaml"), f"--output_folder={tmp_path / 'again'}"])
        == 0
    )
    assert_same_run(tmp_path / "again", fitted / "run")
    options = [fitted / "data", tmp_path / "broken", "--steps_per_epoch=40", "--number_of_epochs=3"]
    with monkeypatch.context() as patch:
        stop = lambda brain: setattr(brain, "stop_requested", brain.optimizer_step == 50)  # noqa: E731
        patch.setattr("glmt_lobes.training.brain.EventBrain.after_step", stop)
        assert fit(*options) == 130
    assert fit(*options) == 0
    assert "after step 50" in capsys.readouterr().err
    assert_same_run(tmp_path / "broken", fitted / "run")


def test_it_compares_and_exports(fitted, tmp_path, capsys):
    assert cli.main(["compare", str(fitted / "run"), "--output_folder", str(tmp_path), "--collar=0.02"]) == 0
    printed = capsys.readouterr().out
    assert printed.index("IoU F1") < printed.index("Event F1") and "Table 2" not in printed
    assert all(
        text in printed for text in ("IoU recall", "Count error", "False alarms/h", "collar of 0.02 s")
    )
    assert cli.main(["export", str(fitted / "run"), "-o", str(tmp_path / "model.onnx")]) == 0


def test_one_long_recording_with_few_events_is_learnt(tmp_path):
    corpus = write_corpus(tmp_path / "data", 4000, 1200, 0.5, 700, 60, [("strong", 1)])
    assert fit(corpus, tmp_path / "run", "--steps_per_epoch=80", "--number_of_epochs=1") == 0
    counts = read_json(tmp_path / "run/results.json")["validation"]["classes"]["Tone"]["event_counts"]
    assert counts == {"hits": 3, "false_positives": 0, "misses": 0}


def test_tags_alone_are_enough(toy_corpus, tmp_path):
    shutil.copytree(toy_corpus / "audio/train/weak", tmp_path / "data/weak")
    shutil.copy(toy_corpus / "metadata/train/weak.tsv", tmp_path / "data")
    assert fit(tmp_path / "data", tmp_path / "run", "--steps_per_epoch=4", "--number_of_epochs=1") == 0
    results = read_json(tmp_path / "run/results.json")
    assert results["tuning"]["metric"] == results["validation"]["main_metric"] == "tagging_f1"
    assert "clip" in read_json(tmp_path / "run/history.json")["epochs"][0]["losses"]


@pytest.mark.parametrize("stage", ["gl", "mt"])
def test_the_papers_stages_score_whole_recordings_too(fitted, tmp_path, capsys, stage):
    audio, options = fitted / "data/eval", ["--preset=toy", "--number_of_epochs=1", "--tune_decoding"]
    assert (
        cli.main(
            ["train", stage, f"--data_folder={fitted / 'data'}", f"--output_folder={tmp_path}", *options]
        )
        == 0
    )
    reported = read_json(tmp_path / "results.json")["eval"]
    again = evaluated(capsys, "--reference", audio, "--model", tmp_path, "--audio", audio)
    assert reported["clips"] == 2 and reported["classes"] == again["classes"] and reported["segment_f1"] > 0


def test_a_folder_that_is_no_corpus_gets_one_line(tmp_path, capsys):
    assert cli.main(["fit", str(tmp_path)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "holds neither" in line
