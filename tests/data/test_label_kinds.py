"""Each format's own rules, and the doubts that stop a reading."""

import pytest

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import Event
from glmt_lobes.data.formats.common import LabelOptions
from glmt_lobes.data.formats.labels import read_labels

RAVEN = "Selection\tView\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)"


@pytest.fixture
def read(tmp_path):
    def read(text, name="a.txt", encoding="utf-8", **options):
        (tmp_path / name).write_text(text, encoding=encoding)
        return read_labels(tmp_path / name, LabelOptions(**options))

    return read


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("1\t2\tdoor, start, stop", "door, start, stop"),
        ("1\t2\tfile; onset; offset", "file; onset; offset"),
        ('1\t2\t"boing" call', '"boing" call'),
        ('1\t2\t12" pipe', '12" pipe'),
        ('1\t2\t"saved, by a spreadsheet"', "saved, by a spreadsheet"),
        ("1\t2\tDog 0.987", "Dog"),
        ("1\t2\tTurdus merula, Blackbird\t0.81", "Turdus merula, Blackbird"),
        ("My track\n\n1.0 2.0 Running water", "Running water"),
        ("1.0\t2.0\t", "Event"),
        ("1 2", "Event"),
        ("1.0,2.0", "Event"),
        ("start,end\n1,2", "Event"),
        ("name,start_seconds,stop_seconds\nsine,1,2", "sine"),
        ("onset,duration,label\n1,1,Dog", "Dog"),
        ("start,end,label\n1,2,\"['Dog']\"", "Dog"),
        ("start,end,label,notes\n1,2,[noise],faint", "[noise]"),
        ("Start (s),End (s),Scientific name,Common name\n1,2,X y,Wren", "Wren"),
        (f'{RAVEN}\tAnnotation\tSpecies\n1\tS\t1\t2\t0\t\t"pip" call', '"pip" call'),
        (f"{RAVEN}\n1\tS\t1\t2\t0", "Event"),
    ],
)
def test_one_recordings_event(read, text, label):
    assert read(text).events == {"a": (Event(label, 1, 2),)}


def test_a_label_that_looks_like_a_header_hides_nothing_above_it(read):
    assert len(read("0\t1\tCat\n1\t2\tdoor, start, stop\n2\t3\tDog\n").events["a"]) == 3


def test_a_negative_onset_is_clipped(read):
    assert read("-0.4\t1\tCat").events["a"] == (Event("Cat", 0, 1),)


@pytest.mark.parametrize(
    "cell",
    ["['Cat', 'Dog']", '["Cat","Dog"]', "[Cat, Dog]", "{'Dog', 'Cat'}", "['Cat' 'Dog']", 'c("Cat", "Dog")'],
)
def test_a_printed_list_is_its_items(read, cell):
    assert read(f"filename\tlabels\na.wav\t{cell}\nb.wav\t[]\n").tags == {
        "a.wav": {"Cat", "Dog"},
        "b.wav": set(),
    }


@pytest.mark.parametrize(
    "text",
    [
        "label,onset_s,offset_s,notated_path\nDog,1,2,x/a.wav\nDog,1,2,y/a.wav",
        "folder,file,start,end,label\nx,a.wav,1,2,Dog\ny,a.wav,1,2,Dog",
        "recording,name,start,end,label\nnight,x/a.wav,1,2,Dog\nnight,y/a.wav,1,2,Dog",
        f"{RAVEN}\tBegin File\tBegin Path\tFile Offset (s)\tSpecies\n"
        "1\tS\t1\t2\t0\ta.wav\tx/a.wav\t1\tDog\n2\tS\t61\t62\t0\ta.wav\ty/a.wav\t1\tDog",
    ],
)
def test_recordings_stay_apart(read, text):
    assert read(text).events == dict.fromkeys(["x/a.wav", "y/a.wav"], (Event("Dog", 1, 2),))


@pytest.mark.parametrize(
    ("text", "message", "options", "tags"),
    [
        (
            f"{RAVEN}\tSpecies\tAnnotation\n1\tS\t1\t2\t0\tWren\tsong",
            "'Annotation' or 'Species'.*--label_column",
            {"label_column": "species"},
            {"a": {"Wren"}},
        ),
        (
            "Aufnahme,start,end,label\nx,1,2,Dog\ny,1,2,Cat",
            "'Aufnahme'.*--file_column",
            {"file_column": "Aufnahme"},
            {"x": {"Dog"}, "y": {"Cat"}},
        ),
        (
            "rec_id,start,end,label\n7,1,2,Dog\n9,1,2,Cat",
            "'rec_id'",
            {"file_column": "none"},
            {"a": {"Dog", "Cat"}},
        ),
        (
            "mix,stem,start,end,label\nm.wav,s.wav,1,2,Dog",
            "'mix' or 'stem'",
            {"file_column": "mix"},
            {"m.wav": {"Dog"}},
        ),
        (
            f"{RAVEN}\tSpecies\n1\tS\t1\t2\t0\tWren\n2\tS\t3\t4\t0\t",
            "line 3.*--skip_unnamed_events",
            {"skip_unnamed_events": True},
            {"a": {"Wren"}},
        ),
    ],
)
def test_a_doubt_stops_and_its_option_settles_it(read, text, message, options, tags):
    with pytest.raises(GlmtError, match=message):
        read(text)
    assert read(text, **options).tags == tags


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('audio\tlabel\na.wav\t[{"start": 0.2, "labels": ["Beep"]}]', r"line 2: the label '\[\{.*is JSON"),
        (f"{RAVEN}\tFile Offset (s)\tSpecies\n1\tS\t61\t62\t0\t1\tWren", "Begin File"),
    ],
)
def test_what_no_option_settles(read, text, message):
    with pytest.raises(GlmtError, match=message):
        read(text)


def test_a_mistyped_column_is_not_passed_over(read):
    with pytest.raises(GlmtError, match="no column 'Sepcies'"):
        read("start,end,Annotation,Species\n1,2,song,", label_column="Sepcies")


LONG_GRID = """File type = "ooTextFile"
Object class = "TextGrid"

xmin = 0
xmax = 3
tiers? <exists>
size = 2
item []:
    item [1]:
        class = "IntervalTier"
        name = "calls"
        xmin = 0
        xmax = 3
        intervals: size = 2
        intervals [1]:
            xmin = 0
            xmax = 5e-05
            text = ""
        intervals [2]:
            xmin = 5e-05
            xmax = 3
            text = "犬 ""2"" = [x]"
    item [2]:
        class = "TextTier"
        name = "clicks"
        xmin = 0
        xmax = 3
        points: size = 1
        points [1]:
            number = 1.5
            mark = "Click"
"""
SHORT_GRID = "\n".join(line.split(" = ", 1)[1] for line in LONG_GRID.splitlines() if " = " in line)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("text", [LONG_GRID, SHORT_GRID], ids=["long", "short"])
def test_textgrid(read, text, encoding):
    def events(text, **options):
        return read(text, "a.TextGrid", encoding, **options).events["a"]

    call = (Event('犬 "2" = [x]', 5e-5, 3),)
    assert events(text, label_column="calls") == events(text.replace("Click", "")) == call
    assert events(text, label_column="clicks") == (Event("Click", 1.5, 1.5),)
    with pytest.raises(GlmtError, match=r"'calls' and 'clicks'.*--label_column"):
        events(text)
    with pytest.raises(GlmtError, match="not a whole TextGrid"):
        events(text[: len(text) // 2])
