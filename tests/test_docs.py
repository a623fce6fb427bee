"""The examples in the docs and docstrings run, and the settings page is whole."""

import doctest
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import glmt_lobes
from glmt_lobes import cli
from glmt_lobes.core.yaml_trees import SHIPPED, read_tree
from glmt_lobes.data.toy import make_toy_corpus
from tests.cli.test_fit import write_corpus
from tests.inference.tiny import FORMAT_1, TOY_MODEL
from tests.recipe.runs import read_json

DOCS = Path(__file__).parents[1] / "docs"


def run_shell(line, monkeypatch):
    """In this process, which has imported torch already."""
    match shlex.split(line):
        case ["PYTHONPATH=.", "glmt", *arguments]:
            with monkeypatch.context() as patch:
                patch.syspath_prepend(Path.cwd())
                assert cli.main([*arguments, "--cache_folder", "cache"]) == 0
            for path in Path().glob("*.py"):
                sys.modules.pop(path.stem, None)
        case ["glmt", *arguments]:
            assert cli.main(arguments) == 0
        case ["cp", source, target]:
            shutil.move(source, target)  # So that only the folder's copy can be found.
        case ["mv", pattern, target]:
            for path in list(Path().glob(pattern)):
                shutil.move(path, target)
        case _:
            raise AssertionError(f"cannot run {line}")


def run_page(name, monkeypatch):
    names = {}
    blocks = re.findall(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```', (DOCS / name).read_text(), re.M | re.S)
    for language, title, text in blocks:
        if title:
            Path(title).write_text(text)
        elif language == "python":
            exec(text, names)
        elif language:
            for line in text.splitlines():
                run_shell(line, monkeypatch)
    return names


@pytest.fixture
def with_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_toy_corpus("data", scale=0.05)


def test_the_python_page(with_data, monkeypatch):
    shutil.copytree(TOY_MODEL, "model")
    shutil.copy(FORMAT_1 / "clip.flac", "kitchen.flac")
    names = run_page("python.md", monkeypatch)
    assert [event.label for event in names["events"]] == ["Siren", "Beep", "Hiss"]
    assert names["dense"].labels == names["detector"].labels


def test_the_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("glmt_lobes.recipe.choices._LEAST_STEPS", 100)
    write_corpus(Path("data"), 8000, 10, 0.15, 900, 1, [("strong", 4), ("unlabelled", 6), ("eval", 1)])
    for hour, track in enumerate(sorted(Path("data/unlabelled").glob("*.txt"))):
        track.with_suffix(".wav").rename(track.with_name(f"20240501_{hour:02}0000.WAV"))
        track.unlink()
    names = run_page("loop.md", monkeypatch)
    assert names["figures"].iou_f1 > 0.9 and len(names["corpus"].recordings["strong"]) > 4
    assert all(Path(name).exists() for name in ("errors/review.html", "hours.png", names["excerpt"].track))


def test_the_extending_page(with_data, monkeypatch, capsys):
    run_page("extending.md", monkeypatch)
    assert "FixMatch (small,debug without step 1)" in capsys.readouterr().out
    for run, loss in {
        "runs/smooth": "smoothness",
        "runs/fixmatch": "confident",
        "cepstra": "distillation",
    }.items():
        assert read_json(Path(run, "history.json"))["epochs"][0]["losses"][loss] > 0
    assert sum(len(Path(f"fixmatch.{kind}").read_text().splitlines()) for kind in ("py", "yaml")) < 60
    assert len(glmt_lobes.SoundEventDetector.from_hparams("runs/fixmatch").labels) == 4


def test_each_setting_has_one_line():
    documented = re.findall(r"^\| `(\w+)` \| \S", (DOCS / "settings.md").read_text(), re.M)
    assert sorted(documented) == sorted({key for path in SHIPPED.values() for key in read_tree(path)})


@pytest.mark.parametrize("name", glmt_lobes.__all__)
def test_each_public_name_has_its_arguments_and_an_example_that_runs(name):
    thing = getattr(glmt_lobes, name)
    assert "Arguments\n" in thing.__doc__ and "Example\n" in thing.__doc__
    names = dict(vars(sys.modules[thing.__module__]))
    example = doctest.DocTestParser().get_doctest(thing.__doc__, names, name, None, 0)
    assert example.examples and not doctest.DocTestRunner().run(example).failed


def test_links_between_pages_lead_somewhere():
    for page in [*DOCS.glob("*.md"), *DOCS.parent.glob("*.md"), *DOCS.parent.glob("recipes/*/*/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                anchors = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
                assert anchor in anchors, (page.name, file, anchor)
