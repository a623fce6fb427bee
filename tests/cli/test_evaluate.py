import json
import subprocess
import sys
import tarfile

import pytest

from glmt_lobes import cli
from glmt_lobes.evaluation.psds import SCENARIOS
from glmt_lobes.reporting.tables import METRIC_NAMES

HEADER = "filename\tonset\toffset\tevent_label\n"
TWO_CLASSES = ["a.wav 1 3 Dog", "b.wav 2 5 Cat"]


def write(path, rows, header=HEADER):
    path.parent.mkdir(exist_ok=True)
    path.write_text(header + "".join(row.replace(" ", "\t") + "\n" for row in rows))
    return str(path)


@pytest.fixture
def evaluate(tmp_path, capsys):
    """The JSON object, the text, or the message of a failure. Clips of `durations` last 10 s."""

    def run(reference, predictions, *options, durations=None, points=None, text=False):
        arguments = ["evaluate", "--reference", write(tmp_path / "truth.tsv", reference), *options]
        arguments += ["--predictions", write(tmp_path / "found.tsv", predictions)]
        if durations:
            rows = [f"{name} 10" for name in durations]
            arguments += ["--durations", write(tmp_path / "durations.tsv", rows, "filename\tduration\n")]
        for number, rows in enumerate(points or ()):
            write(tmp_path / "points" / f"{number}.tsv", rows)
        arguments += ["--operating_points", str(tmp_path / "points")] * bool(points) + ["--json"] * (not text)
        status = cli.main(arguments)
        out, err = capsys.readouterr()
        if status:
            assert out == "" and err.count("\n") == 1
            return err
        return out if text else json.loads(out)

    return run


def f1s(figures):
    return [figures[name] for name in ("event_f1", "segment_f1", "tagging_f1")]


def test_a_class_that_is_never_found_halves_every_f1(evaluate):
    figures = evaluate(TWO_CLASSES, TWO_CLASSES[:1])
    assert f1s(figures) == [0.5, 0.5, 0.5]
    assert (figures["psds1"], figures["psds2"], figures["clips"]) == (None, None, 2)


def test_a_detection_in_a_clip_with_no_event_is_one_false_positive(evaluate):
    figures = evaluate(["a.wav 1 3 Dog", "b.wav   "], ["a.wav 1 3 Dog", "b.wav 1 3 Dog"])
    assert figures["classes"]["Dog"]["event_counts"] == {"hits": 1, "false_positives": 1, "misses": 0}
    assert f1s(figures) == pytest.approx([2 / 3] * 3)


def test_no_detections_score_0(evaluate):
    figures = evaluate(TWO_CLASSES, [], durations=["a.wav", "b.wav"], points=[[], []])
    assert [*f1s(figures), figures["psds1"], figures["psds2"]] == [0] * 5


def test_overlaps_stay_for_f1_and_merge_for_psds(evaluate):
    rows, merged = ["a.wav 1 3 Dog", "a.wav 2 5 Dog"], ["a.wav 1 5 Dog"]
    figures = evaluate(rows, rows[:1], durations=["a.wav"], points=[merged])
    assert (figures["event_f1"], figures["psds1"]) == (pytest.approx(2 / 3), 1)
    assert figures["reference_overlaps"] == {"events": 1, "clips": 1}
    figures = evaluate(merged, merged, durations=["a.wav"], points=[rows])
    assert figures["psds1"] == 1 and "1 same-class overlap(s) in the operating points" in figures["notes"][0]


def test_one_class_found_perfectly_has_psds_1(evaluate):
    rows = TWO_CLASSES[:1]
    figures = evaluate(rows, rows, durations=["a.wav"], points=[rows, rows])
    assert [figures[name] for name in SCENARIOS] == [1] * 5


def test_a_class_that_the_reference_lacks_is_listed_outside_the_average(evaluate):
    figures = evaluate(TWO_CLASSES, [*TWO_CLASSES, "a.wav 0 1 Bird"])
    assert (f1s(figures), figures["extra_classes"]) == ([1, 1, 1], {"Bird": 1})
    assert "outside the averages: Bird" in evaluate(TWO_CLASSES, ["a.wav 0 1 Bird"], text=True)


def test_names_and_classes_are_matched_where_that_is_unambiguous(evaluate):
    rows = ["audio/a.wav 1 3 dog", "b 2 5 Cat"]
    figures = evaluate(TWO_CLASSES, rows, durations=["x/a.wav", "x/b.wav"], points=[rows])
    assert (figures["event_f1"], figures["psds1"]) == (1, 1)
    assert figures["notes"] == ["The class 'dog' is read as 'Dog'."]
    assert evaluate(["a.wav 1 3 Caf\u00e9"], ["a.wav 1 3 Cafe\u0301"])["event_f1"] == 1
    assert "could mean" in evaluate(["x/a.wav 1 3 Dog", "y/a.wav 1 3 Dog"], ["a.wav 1 3 Dog"])


def test_clips_that_the_reference_lacks_are_never_dropped_in_silence(evaluate):
    rows = [*TWO_CLASSES, "c.wav 0 1 Dog"]
    assert "1 clip(s) that the reference lacks, such as 'c.wav'" in evaluate(TWO_CLASSES, rows)
    assert "'c.wav'" in evaluate(TWO_CLASSES, TWO_CLASSES, durations=["a.wav", "b.wav"], points=[rows])
    assert "none of its names" in evaluate(TWO_CLASSES, rows[2:], "--skip_unlisted")
    figures = evaluate(TWO_CLASSES, rows, "--skip_unlisted")
    assert figures["event_f1"] == 1 and "'c.wav', are left out" in figures["notes"][0]


def test_every_figure_says_when_clips_are_missing(evaluate):
    reference = [f"{n}.wav 1 3 Dog" for n in range(1168)]
    have = [f"{n}.wav" for n in range(962)]
    text = evaluate(reference, reference[:962], durations=have, points=[reference[:962]], text=True)
    figures = [line for line in text.splitlines() if line.startswith((*METRIC_NAMES.values(), "Each"))]
    assert len(figures) == 16 and all(line.endswith("962 of 1,168 clips") for line in figures)
    assert "no duration for '962.wav'" in evaluate(reference, reference[:963], durations=have)


@pytest.mark.parametrize(
    ("row", "cause"),
    [("b.wav 5 2 Cat", "line 3"), ("b.wav two 5 Cat", "line 3"), ("b.wav 0 16000000 Cat", "in seconds?")],
)
def test_a_bad_time_gets_a_message(evaluate, row, cause):
    message = evaluate(TWO_CLASSES, [TWO_CLASSES[0], row])
    assert "found.tsv" in message and cause in message


def test_missing_input_is_named(evaluate):
    assert "no event or tag to find" in evaluate([], TWO_CLASSES)
    assert "needs --durations" in evaluate(TWO_CLASSES, TWO_CLASSES, points=[TWO_CLASSES])


def test_two_systems_operating_points_are_not_pooled(evaluate, tmp_path):
    (tmp_path / "points").mkdir()
    write(tmp_path / "points" / "teacher" / "0.tsv", TWO_CLASSES)
    assert "name one system's folder" in evaluate(TWO_CLASSES, [], durations=["a.wav", "b.wav"], points=[[]])


def test_a_reference_of_tags_gives_tagging_f1_and_nulls(tmp_path, capsys):
    reference = write(tmp_path / "tags.tsv", ["a.wav Dog,Cat", "b.wav Cat"], "filename\tevent_labels\n")
    arguments = [
        "evaluate",
        "--reference",
        reference,
        "--predictions",
        write(tmp_path / "found.tsv", TWO_CLASSES),
    ]
    assert cli.main([*arguments, "--json"]) == 0
    assert f1s(json.loads(capsys.readouterr().out)) == [None, None, pytest.approx((1 + 2 / 3) / 2)]
    assert cli.main(arguments) == 0
    assert "83.33" in capsys.readouterr().out


@pytest.mark.parametrize("options", [["--model", "m"], ["--predictions", "p", "--audio", "a"], []])
def test_the_two_forms_do_not_mix(options):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["evaluate", "--reference", "r", *options])


def test_desed_example_system_scores_as_published_without_torch(shared, tmp_path):
    system, metadata = shared / "desed/example_system", shared / "desed/metadata/validation"
    with tarfile.open(system / "operating_points.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    program = "import sys; from glmt_lobes import cli; sys.exit(cli.main() or 'torch' in sys.modules)"
    arguments = [
        *("--reference", metadata / "validation.tsv", "--durations", metadata / "validation_durations.tsv"),
        *("--predictions", system / "predictions0.5.csv", "--operating_points", tmp_path, "--json"),
    ]
    done = subprocess.run(
        [sys.executable, "-c", program, "evaluate", *arguments], capture_output=True, check=True
    )
    figures = json.loads(done.stdout)
    names = ("event_f1", "segment_f1", *SCENARIOS)
    expected = [0.398728, 0.693526, 0.334469, 0.528100, 0.639612, 0.574248, 0.469061]
    assert [round(figures[name], 6) for name in names] == expected
    assert done.stderr == b""


def test_deseds_file_of_2020_has_overlaps_in_four_clips(shared, capsys):
    reference = shared / "desed/metadata/validation/validation_2020_with_overlaps.tsv"
    assert (
        cli.main(["evaluate", "--reference", str(reference), "--predictions", str(reference), "--json"]) == 0
    )
    figures = json.loads(capsys.readouterr().out)
    assert (figures["event_f1"], figures["reference_overlaps"]) == (1, {"events": 12, "clips": 4})
