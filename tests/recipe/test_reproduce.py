import csv
import runpy
from pathlib import Path

from glmt_lobes.data.toy import make_toy_corpus

SCRIPT = Path(__file__).parents[2] / "recipes/DCASE2020/GLMT/reproduce.py"
reproduce = runpy.run_path(str(SCRIPT))["main"]


def test_one_command_gives_the_tables_and_continues_where_it_stopped(tmp_path, capsys):
    make_toy_corpus(tmp_path / "data", scale=0.05)
    arguments = [
        *("--data_folder", str(tmp_path / "data"), "--cache_folder", str(tmp_path / "cache")),
        *("--output_folder", str(tmp_path / "out"), "--preset", "small"),
        *("--number_of_epochs", "1", "--max_steps_per_epoch", "1"),
    ]
    assert reproduce([*arguments, "--seeds", "1"]) == 0
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/seed1/*/results.json")}
    capsys.readouterr()

    assert reproduce([*arguments, "--seeds", "1", "2"]) == 0
    assert len(finished) == 3 and all(path.stat().st_mtime_ns == then for path, then in finished.items())
    assert capsys.readouterr().out == (tmp_path / "out/comparison/tables.txt").read_text()
    with (tmp_path / "out/comparison/tables.csv").open() as file:
        rows = {(row["model"], row["seeds"]) for row in csv.DictReader(file) if row["decoding"] == "fixed"}
    detectors = ("Baseline", "GL-ps", "GL-MT-ps", "GL-MT-ms", "GL-MT-ema")
    assert rows == {(f"{detector} (small)", "2") for detector in detectors}


def test_a_failed_training_stops_it(tmp_path, capsys):
    assert reproduce(["--data_folder", str(tmp_path / "typo"), "--output_folder", str(tmp_path / "out")]) == 1
    assert capsys.readouterr().err.count("glmt: ") == 1 and not (tmp_path / "out/comparison").exists()
