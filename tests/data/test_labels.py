import csv
import io
import unicodedata

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import Event
from glmt_lobes.data.formats.labels import read_durations, read_labels

HEADER = "filename\tonset\toffset\tevent_label\n"
ROWS = "a.wav\t0.5\t2\tCat\na.wav\t1.25\t3\tCat\nb.wav\t\t\t\nc.wav\t0\t1\tRunning water\n"
CLEAN = HEADER + ROWS
EVENTS = {
    "a.wav": (Event("Cat", 0.5, 2), Event("Cat", 1.25, 3)),
    "b.wav": (),
    "c.wav": (Event("Running water", 0, 1),),
}
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"


@pytest.fixture
def read(tmp_path):
    def read(text, name="labels.tsv", reader=read_labels):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return reader(tmp_path / name)

    return read


def columns(text, *order):
    return "".join("\t".join(line.split("\t")[n] for n in order) + "\n" for line in text.splitlines())


def indexed(text, first=0):
    return "".join(f"{n}\t{line}\n" for n, line in enumerate(text.splitlines(), first))


def decimal_commas(text):
    return text.replace("0.5", "0,5").replace("1.25", "1,25")


SAVED_FORMS = {
    "clean": CLEAN,
    "commas": CLEAN.replace("\t", ","),
    "semicolons and decimal commas": decimal_commas(CLEAN).replace("\t", ";"),
    "tabs and decimal commas": decimal_commas(CLEAN),
    "quoted decimal commas": CLEAN.replace("\t", ",").replace("0.5", '"0,5"').replace("1.25", '"1,25"'),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "column order": columns(CLEAN, 3, 2, 1, 0),
    "header case and words": "File Name\tStart (s)\tEND\tClass\n" + ROWS,
    "pandas index": "\t" + HEADER + indexed(ROWS),
    "R index and NA": HEADER + indexed(ROWS.replace("\t\t\t", "\tNA\tNA\tNA"), 1),
    "no header": ROWS,
    "no header, commas": ROWS.replace("\t", ","),
    "no header, semicolons": decimal_commas(ROWS).replace("\t", ";"),
    "no header, index": indexed(ROWS),
    "no header, label first": columns(ROWS, 3, 1, 2, 0),
    "no header, title": "Kitchen, March\n\n" + ROWS,
    "unknown header": "what\tt0\tt1\twho\n" + ROWS,
    "blank rows": CLEAN.replace("\n", "\n\n\t\t\t\n"),
    "title": 'File of "kitchen" labels; 3, in all\n\n' + CLEAN,
    "stray spaces": CLEAN.replace("\t", " \t ").replace("\n", "\u00a0 \n"),
    "short row for a silent clip": CLEAN.replace("\t\t\t", ""),
    "extra column": HEADER.replace("\n", "\tconfidence\n") + ROWS.replace("Cat", "Cat\t0.9"),
    "two files joined": CLEAN.replace("c.wav", "\ufeff" + HEADER + "c.wav"),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_every_saved_form_gives_the_same_events(read, form):
    table = read(SAVED_FORMS[form])
    assert (table.kind, table.names, table.events) == ("strong", tuple(EVENTS), EVENTS)
    assert table.tags == {"a.wav": {"Cat"}, "b.wav": set(), "c.wav": {"Running water"}}


@pytest.mark.parametrize("header", [HEADER, ""])
def test_names_that_look_like_numbers_or_missing_values_stay_text(read, header):
    table = read(header + "001\t0\t1\tNA\n1e3\t1\t2\t007\nnan\t2\t3\tNone\nNA\t\t\t\n")
    assert table.events == {
        "001": (Event("NA", 0, 1),),
        "1e3": (Event("007", 1, 2),),
        "nan": (Event("None", 2, 3),),
        "NA": (),
    }


@pytest.mark.parametrize(
    "text",
    [
        "filename\tevent_labels\na.wav\tCat,Dog,Cat\nb.wav\t\n",
        'filename,event_labels\na.wav,"Cat, Dog"\nb.wav,\n',
        "filename,event_labels\na.wav,Cat,Dog\nb.wav\n",
        "tags,file\nCat;Dog,a.wav\n,b.wav\n",
        "filename;label\na.wav;Cat\nb.wav;\na.wav;Dog\n",
        "a.wav\tCat,Dog\nb.wav\n",
        "a.wav,Cat,Dog\nb.wav\n",
        "id,animals\na.wav,Cat,Dog\nb.wav\n",
    ],
)
def test_weak_labels(read, text):
    table = read(text)
    assert (table.kind, table.tags, table.events) == ("weak", {"a.wav": {"Cat", "Dog"}, "b.wav": set()}, {})


@pytest.mark.parametrize(
    "text", ["filename\n-a.wav\nb.wav\n", "-a.wav\nb.wav\n-a.wav", "file\n'-a.wav\nb.wav"]
)
def test_a_list_of_names(read, text):
    table = read(text)
    assert (table.kind, table.names) == ("names", ("-a.wav", "b.wav"))


@pytest.mark.parametrize("text", [HEADER, ",event_label,onset,offset,filename\n", ""])
def test_no_rows_is_an_empty_table(read, text):
    table = read(text)
    assert (table.kind, table.names) == ("strong", ())


def test_both_unicode_forms_are_one_class(read):
    table = read(f"{HEADER}a.wav\t0\t1\tCafé\na.wav\t1\t2\t{unicodedata.normalize('NFD', 'Café')}\n")
    assert table.tags == {"a.wav": {"Café"}}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("d.wav\t2\t1\tCat", "the offset 1.0 is before the onset 2.0"),
        ("d.wav\tsoon\t1\tCat", "the onset 'soon' is not a number"),
        ("d.wav\t0\tnan\tCat", "the offset 'nan' is not a number"),
        ("d.wav\t0\t1e999\tCat", "the offset '1e999' is not a number"),
        ("d.wav\t1_0\t20\tCat", "the onset '1_0' is not a number"),
        ("d.wav\t\t\tCat", "the onset '' is not a number"),
        ("d.wav\t0\t1\t", "the event has no label"),
        ("\t0\t1\tCat", "the row has no file name"),
        ("d.wav\t0,5\t1.234\tCat", "'1.234' is ambiguous"),
        ('d.wav\t0\t1\t"Cat\ne.wav\t0\t1\tDog', "a quotation mark"),
        ('d.wav\t0\t1\t"Cat\ne.wav\t0\t1\tDog"', "the label .* holds a tab"),
    ],
)
@pytest.mark.parametrize("top", ["Title\n" + HEADER, "\n\n"])
def test_a_bad_row_is_named_by_file_and_line(read, top, row, message):
    with pytest.raises(GlmtError, match=rf"labels\.tsv, line 7: {message}"):
        read(top + ROWS + row)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("filename,onset,offset,event_label\na.wav,0,5,1,5,Cat\n", "line 2: 6 cells under 4 headings"),
        ("a.wav,0,5,1,5,Cat\n", "add a header"),
        ("a.wav\t0:01\t0:02\tCat\n", "'0:01' is not a number of seconds"),
        ("0.5s\t2s\tCat\n", "'0.5s' is not a number of seconds"),
        ("0.5\t2.0\tCat\n3.0\t4.0\t\n", "line 2: the event has no label.*--skip_unnamed_events"),
        ("-2\t-1\tCat\n", "before its recording starts"),
        ("a.wav\t\x1b[32mCat\n", "control code"),
        ("a.wav\tsoon\t2\tCat\n", "line 1: the onset 'soon'"),
        ("filename\tonset\tevent_label\na.wav\t1\tCat\n", "no offset column"),
        ("filename\tonset\toffset\twho\na.wav\t1\t2\tCat\n", "'who' has the classes.*--label_column"),
        ("filename\tonset_ms\toffset_ms\tlabel\na.wav\t1\t2\tCat\n", "in seconds"),
        ("filename\tfrom_t\tto_t\tlabel\na.wav\t1\t2\tCat\n", "in seconds"),
        ("filename\tonset\tOnset\toffset\tlabel\n", "two columns are called"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_an_unclear_file_gets_its_cause(read, text, message):
    with pytest.raises(GlmtError, match=message):
        read(text)


def test_a_missing_file_gets_a_message(tmp_path):
    with pytest.raises(GlmtError, match=r"cannot read .*none\.tsv"):
        read_labels(tmp_path / "none.tsv")


def test_audacity_track_with_frequencies_and_a_point_label(read):
    table = read("0,500000\t2,000000\t犬\n\\\t100,0\t900,0\n3,000000\t3,000000\t12\n", "night.1.txt")
    assert table.events == {"night.1": (Event("犬", 0.5, 2), Event("12", 3, 3))}


def test_raven_selection_counts_once_however_many_views_list_it(read):
    rows = [
        f"{n}\t{view} 1\t1\t{n}\t{n}.5\t0\t900\tOwl\n" for n in (1, 2) for view in ("Waveform", "Spectrogram")
    ]
    table = read(f"{RAVEN}\tAnnotation\n" + "".join(rows), "night.Table.1.selections.txt")
    assert table.events == {"night": (Event("Owl", 1, 1.5), Event("Owl", 2, 2.5))}


def test_raven_table_of_several_files_counts_from_each_files_start(read):
    text = (
        f"{RAVEN}\tBegin File\tFile Offset (s)\tSpecies\n"
        "1\tSpectrogram 1\t1\t5\t6\t0\t900\ta.wav\t5\tOwl\n"
        "2\tSpectrogram 1\t1\t62.1\t63.3\t0\t900\tb.wav\t2.1\tOwl\n"
    )
    assert read(text).events == {"a.wav": (Event("Owl", 5, 6),), "b.wav": (Event("Owl", 2.1, 3.3),)}
    with pytest.raises(GlmtError, match="File Offset"):
        read(text.replace("File Offset (s)", "Remark"))


def test_durations(read):
    for text in ("filename\tduration\na.wav\t9.5\n01\t10\n", "a.wav;9,5\n01;10\n"):
        assert read(text, reader=read_durations) == {"a.wav": 9.5, "01": 10}
    for rows, message in [
        ("a\t0", "line 2: the duration 0"),
        ("a\t1\na\t2", "line 3: 'a' is listed with two"),
    ]:
        with pytest.raises(GlmtError, match=message):
            read(f"filename\tduration\n{rows}", reader=read_durations)


words = st.text('abN01é犬 ,;."-_', min_size=1, max_size=6).map(str.strip).filter(bool)
times = st.lists(st.floats(0, 1e5), min_size=2, max_size=2).map(sorted)


@given(
    st.lists(st.tuples(words, times, words), max_size=5), st.sampled_from("\t,;"), st.permutations(range(4))
)
def test_reads_back_what_the_csv_module_writes(tmp_path_factory, rows, separator, order):
    text = io.StringIO()
    cells = [HEADER.split(), *([name, *span, label] for name, span, label in rows)]
    csv.writer(text, delimiter=separator).writerows([row[n] for n in order] for row in cells)
    path = tmp_path_factory.mktemp("table") / "labels.csv"
    path.write_bytes(text.getvalue().encode())
    expected = {}
    for name, span, label in rows:
        expected[name] = (*expected.get(name, ()), Event(label, *span))
    assert read_labels(path).events == expected


@pytest.mark.parametrize(
    ("file", "separator"),
    [
        ("metadata/validation/validation_2020_with_overlaps.tsv", "\t"),
        ("metadata/eval/public.tsv", "\t"),
        ("example_system/predictions0.5.csv", ","),
    ],
)
def test_deseds_files_read_as_in_pandas(shared, file, separator):
    frame = pd.read_csv(shared / "desed" / file, sep=separator)
    table = read_labels(shared / "desed" / file)
    assert table.names == tuple(frame.filename.unique())
    found = [(name, e.label, e.onset, e.offset) for name, events in table.events.items() for e in events]
    expected = frame.dropna()[["filename", "event_label", "onset", "offset"]]
    pd.testing.assert_frame_equal(
        pd.DataFrame(sorted(found)),
        pd.DataFrame(sorted(expected.itertuples(index=False, name=None))),
        rtol=1e-12,
    )
