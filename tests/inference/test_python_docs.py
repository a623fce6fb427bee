import re
import shlex
import shutil
import sys
from pathlib import Path

from glmt_lobes import cli
from glmt_lobes.data.toy import make_toy_corpus
from tests.inference.tiny import FORMAT_1, TOY_MODEL

PAGE = Path(__file__).parents[2] / "docs/python.md"


def run_shell(line, monkeypatch):
    """In this process, which has imported torch already."""
    match shlex.split(line):
        case ["PYTHONPATH=.", "glmt", *arguments]:
            with monkeypatch.context() as patch:
                patch.syspath_prepend(Path.cwd())
                assert cli.main([*arguments, "--cache_folder", "cache"]) == 0
            del sys.modules["my_lobes"]
        case ["cp", source, target]:
            shutil.move(source, target)  # So that only the folder's copy can be found.
        case _:
            raise AssertionError(f"cannot run {line}")


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(TOY_MODEL, "model")
    shutil.copy(FORMAT_1 / "clip.flac", "kitchen.flac")
    make_toy_corpus("data", scale=0.05)
    names = {}
    blocks = re.findall(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', PAGE.read_text(), re.M | re.S)
    for language, title, text in blocks:
        if title:
            Path(title).write_text(text)
        elif language == "python":
            exec(text, names)
        else:
            for line in text.splitlines():
                run_shell(line, monkeypatch)
    assert [event.label for event in names["events"]] == ["Siren", "Beep", "Hiss"]
    assert names["dense"].labels == names["detector"].labels
