import csv
import io
import re

import pytest

from glmt_lobes.reporting.tables import Figure, Table, as_csv, as_latex, as_markdown, as_text

SCORE = Figure("event_f1", 0.485, "eval", "692 clips", deviation=0.012)


def table(name):
    return [Table("Title", ["Model", "Event F1\neval"], [[name, SCORE]], ["A note."])]


def unpadded(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_figures_read_as_in_the_field():
    assert str(SCORE) == "48.50 ± 1.20"
    assert str(Figure("psds1", 0.0204, interval=(-0.0001, 0.04))) == "+0.020 [+0.000, +0.040]"


def test_text_is_aligned():
    lines = [
        "Model        Event F1",
        "                 eval",
        "-------  ------------",
        "GL ps    48.50 ± 1.20",
        "A note.",
    ]
    assert as_text(table("GL\nps")).splitlines()[2:] == lines


def test_markdown_keeps_names_as_text():
    lines = unpadded(as_markdown(table("a|b <i> [x](y) _c_ Running_water")))
    assert lines[2] == "| Model | Event F1 eval |" and re.fullmatch(r"\|:-+\|-+:\|", lines[3])
    assert lines[4] == r"| a\|b \<i\> [x\](y) \_c\_ Running_water | 48.50 ± 1.20 |"


def test_latex_keeps_names_as_text():
    row = r"{[}a\_b \& 5\% \textbackslash{}input\{x\} & 48.50 $\pm$ 1.20 \\"
    assert row in unpadded(as_latex(table(r"[a_b & 5% \input{x}")))


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1"])
def test_csv_holds_numbers_and_no_formulas(name):
    [row] = csv.DictReader(io.StringIO(as_csv(table(name))))
    assert row["model"].startswith("'")
    assert (row["value"], row["deviation"], row["clips"]) == ("0.485", "0.012", "692 clips")
