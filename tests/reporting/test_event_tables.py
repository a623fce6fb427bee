import csv
import io
import json
from pathlib import Path

import pytest

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import Event
from glmt_lobes.data.formats.labels import read_labels
from glmt_lobes.reporting.event_tables import FILE_ENDINGS, TableWriter, Totals, format_for

EVENTS = [Event("Dog", 0.5, 1.25, 0.9871), Event("Running water", 3600.001, 86400.0, 0.5)]


def written(kind, name="a.wav", events=EVENTS, confidence=False):
    text = io.StringIO()
    TableWriter(text, kind, confidence=confidence, summary=False, top_frequency=8000.0).write_events(
        name, events
    )
    return text.getvalue()


@pytest.mark.parametrize(
    ("kind", "confidence", "expected"),
    [
        ("tsv", False, "filename|onset|offset|event_label\na.wav|0.500|1.250|Dog\n"),
        ("tsv", True, "filename|onset|offset|event_label|confidence\na.wav|0.500|1.250|Dog|0.987\n"),
        ("csv", False, "filename,onset,offset,event_label,confidence\na.wav,0.500,1.250,Dog,0.987\n"),
        ("audacity", False, "0.500|1.250|Dog\n"),
        ("audacity", True, "0.500|1.250|Dog 0.987\n"),
        (
            "raven",
            False,
            "Selection|View|Channel|Begin Time (s)|End Time (s)|Low Freq (Hz)|High Freq (Hz)|Annotation"
            "|Confidence\n1|Spectrogram 1|1|0.500|1.250|0.000|8000.000|Dog|0.987\n",
        ),
    ],
)
def test_each_format_to_the_letter(kind, confidence, expected):
    assert written(kind, events=EVENTS[:1], confidence=confidence) == expected.replace("|", "\t")


def test_json_lines_keep_names_as_they_are():
    row = {"filename": "=a\n.wav", "onset": 0.5, "offset": 1.25, "event_label": "Dog", "confidence": 0.987}
    assert json.loads(written("jsonl", "=a\n.wav").splitlines()[0]) == row


ODD = [
    '=A1, "x";@y',
    '"boing" call',
    '"boing"',
    "door, start, stop",
    "12",
    "[noise]",
    "Tone 2",
    "a.wav",
    "犬",
]


@pytest.mark.parametrize("kind", FILE_ENDINGS)
@pytest.mark.parametrize("confidence", [False, True])
@pytest.mark.parametrize("events", [EVENTS, [], *([Event(label, 1.0, 2.0, 1.0)] for label in ODD)], ids=str)
def test_the_label_reader_gets_the_events_back(tmp_path, kind, confidence, events):
    path = tmp_path / f"a{FILE_ENDINGS[kind]}"
    path.write_text(written(kind, events=events, confidence=confidence), encoding="utf-8")
    assert [event for found in read_labels(path).events.values() for event in found] == events


@pytest.mark.parametrize("kind", ["tsv", "csv", "jsonl"])
def test_a_summary_reads_back_as_tags(tmp_path, kind):
    with (tmp_path / f"summary.{kind}").open("w") as file:
        writer = TableWriter(file, kind, confidence=False, summary=True, top_frequency=0)
        for name, events in {"a.wav": EVENTS[:1], "b.wav": [], "(all)": EVENTS[:1]}.items():
            writer.write_totals(name, Totals(["Cat", "Dog"]).add(events))
    assert read_labels(file.name).tags == {"a.wav": {"Dog"}, "b.wav": set()}


def test_a_file_has_the_format_that_its_name_promises():
    names = {
        "e.CSV": "csv",
        "e.jsonl": "jsonl",
        "e.txt": "tsv",
        "e": "tsv",
        "e.Table.1.selections.txt": "raven",
    }
    assert {name: format_for(Path(name), None) for name in names} == names
    for name, asked in [("e.xlsx", None), ("e.XLSX", "csv"), ("e.json", None), ("e.parquet", None)]:
        with pytest.raises(GlmtError, match="cannot write"):
            format_for(Path(name), asked)


def test_a_clip_with_no_event_has_deseds_empty_row():
    assert written("tsv", events=[]).endswith("\na.wav\t\t\t\n")


@pytest.mark.parametrize("kind", ["tsv", "csv", "raven"])
@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-2+3.wav", "@SUM(A1)", " =1", "\t=1", "a\r=1", "a\t=1", 'a",=1']
)
def test_names_stay_text_in_a_spreadsheet(kind, text):
    table = io.StringIO(written(kind, text, [Event(text, 1.0, 2.0, 1.0)]), newline="")
    header, row = csv.reader(table, delimiter="," if kind == "csv" else "\t")
    assert len(row) == len(header)
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in row)


def test_deseds_names_reach_the_official_scorers_unchanged():
    assert "\n-3SHRbr_dw_0_10.wav\t" in written("tsv", "-3SHRbr_dw_0_10.wav")
