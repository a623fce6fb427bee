import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from glmt_lobes import cli
from glmt_lobes.data.formats.labels import read_labels
from glmt_lobes.reporting.event_tables import TableWriter
from tests.inference.tiny import FORMAT_1, TOY_MODEL, assert_near, sounds

EVENTS = [("Beep", 0.5, 1.0), ("Hum", 1.5, 2.5), ("Beep", 3.0, 3.5)]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def detect(capsys):
    def run(*arguments, status=0):
        try:
            result = cli.main(["detect", str(TOY_MODEL), *map(str, arguments)])
        except SystemExit as stop:
            result = stop.code
        output = capsys.readouterr()
        assert result == status, output.err
        return output

    return run


def record(*names, events=EVENTS, seconds=4):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(name, sounds(seconds, *events), 16000)


def table(text):
    Path("printed.tsv").write_text(text)
    return read_labels("printed.tsv").events


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


def test_the_default_is_dcases_table(detect):
    assert detect(FORMAT_1 / "clip.flac").out == (FORMAT_1 / "events.tsv").read_text()


def test_evaluate_scores_the_output(detect, capsys):
    record("audio/-a.wav", "audio/=b.wav")
    soundfile.write("audio/quiet.wav", np.zeros(1600), 16000)
    rows = [f"{name}\t{on}\t{off}\t{label}\n" for name in ("-a.wav", "=b.wav") for label, on, off in EVENTS]
    Path("truth.tsv").write_text(
        "".join(["filename\tonset\toffset\tevent_label\n", *rows, "quiet.wav\t\t\t\n"])
    )
    assert detect("audio", "--confidence", "-o", "found.tsv").out == ""
    assert cli.main(["evaluate", "--reference", "truth.tsv", "--predictions", "found.tsv", "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["event_f1"], figures["clips"]) == (1.0, 3)


@pytest.mark.parametrize(
    ("inputs", "names"),
    [
        (["in/one"], ["a.wav", "b[1].FLAC"]),
        (["in/one/b[1].FLAC"], ["b[1].FLAC"]),
        (["in/two/a.wav", "in/one/a.wav"], ["two/a.wav", "one/a.wav"]),
        (["in/**/a.*"], ["one/a.wav", "two/a.wav"]),
        (["in/two/*"], ["a.wav"]),
        (["in", "in/two/../one/a.wav"], ["one/a.wav", "one/b[1].FLAC", "two/a.wav"]),
    ],
)
def test_each_recording_is_done_once_under_a_distinct_name(detect, inputs, names):
    record("in/one/a.wav", "in/one/b[1].FLAC", "in/two/a.wav", "in/two/._a.wav", events=EVENTS[:1], seconds=2)
    Path("in/two/notes.txt").write_text("no audio")
    assert [line.split("\t")[0] for line in detect(*inputs).out.splitlines()[1:]] == names


def test_bad_files_are_named_and_the_others_done(detect):
    record("in/a.wav", "in/z.wav")
    record("in/cut.flac", seconds=40)
    Path("in/cut.flac").write_bytes(Path("in/cut.flac").read_bytes()[:-50000])
    Path("in/memo.m4a").write_bytes(bytes(100))
    soundfile.write("in/empty.wav", np.zeros(0), 16000)
    Path("bare").mkdir()
    output = detect("in", "gone.wav", "bare", status=1)
    assert list(table(output.out)) == ["a.wav", "cut.flac", "z.wav"]
    for part in ("cut.flac is cut short", "memo.m4a", "empty.wav", "gone.wav", "bare has no audio", "3 of 5"):
        assert part in output.err


def test_summary_and_chosen_classes(detect):
    record("a.wav", "b.wav")
    assert_near(table(detect("--classes", "Hum,Siren", "a.wav").out)["a.wav"], EVENTS[1:2])
    lines = detect("a.wav", "b.wav", "--summary", "--classes", "Beep, Siren", "--format", "jsonl").out
    rows = [tuple(json.loads(line).values()) for line in lines.splitlines()]
    assert rows == [
        row
        for name, times in (("a.wav", 1), ("b.wav", 1), ("(all)", 2))
        for row in [(name, "Beep", 2 * times, pytest.approx(times, rel=0.2)), (name, "Siren", 0, 0.0)]
    ]


def test_sensitivity_finds_more_or_less(detect):
    record("a.wav")
    found = [table(detect("a.wav", "--sensitivity", value).out)["a.wav"] for value in (0.00001, 0.5, 0.999)]
    less, usual, more = (sum(event.offset - event.onset for event in events) for events in found)
    assert less < usual < more


def test_a_file_for_each_recording(detect):
    record("in/a.wav", "in/a.flac", "in/sub/b.1.wav")
    detect("in", "--format", "audacity", "--output_folder", "tracks")
    assert files("tracks") == ["a.flac.txt", "a.wav.txt", "sub/b.1.txt"]
    assert_near(read_labels("tracks/sub/b.1.txt").events["b.1"], EVENTS)
    detect("in/sub", "--format", "raven", "--output_folder", "raven", "--timeline", "png")
    assert files("raven") == ["b.1.Table.1.selections.txt", "b.1.png"]
    assert Path("raven/b.1.png").read_bytes().startswith(b"\x89PNG")


def test_files_are_replaced_only_when_asked_and_only_by_results(detect):
    record("a.wav")
    Path("bad.wav").touch()
    Path("a.csv").write_text("mine")
    Path("a.html").write_text("mine")
    for arguments in (["-o", "a.csv"], ["--timeline", "a.html"], ["--output_folder", ".", "--format", "csv"]):
        assert "--overwrite" in detect("a.wav", *arguments, status=1).err
    detect("bad.wav", "-o", "a.csv", "--overwrite", status=1)
    assert "one of the recordings" in detect("a.wav", "-o", "a.wav", "--overwrite", status=1).err
    assert Path("a.csv").read_text() == Path("a.html").read_text() == "mine"
    detect("a.wav", "-o", "a.csv", "--overwrite")
    assert Path("a.csv").read_text().startswith("filename,onset")


def test_a_named_pipe_is_written_to_and_not_replaced(detect):
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:  # noqa: PTH123
        detect(FORMAT_1 / "clip.flac", "-o", "pipe")
        assert reader.read() == (FORMAT_1 / "events.tsv").read_text()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("a.wav b.wav --format raven", 1, "--output_folder"),
        ("a.wav b.wav --timeline t.png", 1, "--output_folder"),
        ("a.wav --timeline png", 1, "--output_folder"),
        ("a.wav --timeline t.pdf", 1, ".png or .html"),
        ("a.wav -o t.xlsx", 1, "cannot write .xlsx"),
        ("a.wav -o .", 1, "is a folder"),
        ("a.wav --classes Dog", 1, "no class 'Dog'; it has Beep, Hiss"),
        ("a.wav --device abacus", 1, "abacus"),
        ("a.wav --sensitivity 70", 2, "below 1"),
        ("a.wav --summary --format raven", 2, "--summary"),
        ("a.wav --rate 8000", 2, "standard input"),
        ("a.wav -", 2, "other audio"),
    ],
)
def test_a_mistake_gets_one_line(detect, arguments, status, message):
    record("a.wav", "b.wav", seconds=0.1)
    output = detect(*arguments.split(), status=status)
    assert message in output.err and output.err.count("\n") == 1 and not output.out


@pytest.mark.parametrize("raw", [False, True])
def test_a_stream_gives_the_files_result(detect, monkeypatch, raw):
    events = [*EVENTS, ("Hum", 7.5, 11.0)]
    soundfile.write("a.wav", np.stack([sounds(11, *events, rate=48000)] * 2, 1), 48000)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("a.wav").read_bytes()[44 * raw :])))
    streamed = detect("-", "--confidence", *["--rate", 48000, "--channels", 2] * raw)
    assert streamed.out == detect("a.wav", "--confidence").out.replace("a.wav", "stdin")
    assert_near(table(streamed.out)["stdin"], events)
    assert "at most 6.7 s after" in streamed.err


def test_events_come_while_a_stream_runs_and_ctrl_c_loses_none():
    events = [("Beep", 1.0, 2.0), ("Hum", 7.0, 9.0)]
    command = [sys.executable, "-m", "glmt_lobes", "detect", TOY_MODEL, "-", "--rate", "16000"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write((sounds(12, *events) * 32767).astype("<i2").tobytes())
        process.stdin.flush()
        early = process.stdout.readline() + process.stdout.readline()
        process.send_signal(signal.SIGINT)
        late = process.stdout.read()
    assert process.returncode == 0 and b"Beep" in early
    assert_near(table((early + late).decode())["stdin"], events)


def test_an_interrupted_batch_continues_and_another_command_does_not_take_it_over(detect, monkeypatch):
    record("in/a.wav", "in/b.wav", "in/c.wav")
    write = TableWriter.write_events

    def stopping(writer, name, *events):
        if name == "b.wav":
            raise KeyboardInterrupt
        write(writer, name, *events)

    with monkeypatch.context() as patch:
        patch.setattr(TableWriter, "write_events", stopping)
        detect("in", "--output_folder", "out", status=130)
    assert "--overwrite" in detect("in", "--output_folder", "out", "--sensitivity", 0.7, status=1).err
    assert "1 of 3 recordings are done already" in detect("in", "--output_folder", "out").err
    assert files("out") == ["a.tsv", "b.tsv", "c.tsv"]
    assert "--overwrite" in detect("in", "--output_folder", "out", status=1).err


def test_processes_share_a_batch(detect, monkeypatch):
    record("in/a.wav", "in/b.wav", "in/c.wav")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "--output_folder" in detect("in", status=2).err
    for rank, done in [("1", ["b.tsv"]), ("0", ["a.tsv", "b.tsv", "c.tsv"])]:
        monkeypatch.setenv("RANK", rank)
        detect("in", "--output_folder", "out")
        assert sorted(path.name for path in Path("out").glob("*.tsv")) == done
    assert files("out") == done


def test_a_short_delay_finds_the_same_sounds(detect):
    record("a.wav", seconds=9)
    assert_near(table(detect("a.wav", "--delay", 1).out)["a.wav"], EVENTS)


def test_help_does_not_wait_for_torch():
    code = "import sys, glmt_lobes.cli.detect, glmt_lobes.cli.export; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
