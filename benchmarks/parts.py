"""What each way of learning from tags and unlabelled audio buys, at equal CPU time.

python -m benchmarks.parts OUTPUT HOUSEHOLD ../shared/field

A finished run is kept, so the same command continues. Start it twice to use two cores.
"""

import argparse
import json
import shutil
import sys
from contextlib import suppress
from itertools import product
from pathlib import Path
from statistics import fmean

from filelock import FileLock, Timeout
from tabulate import tabulate

from benchmarks.field import cpu_minutes, spread
from benchmarks.parts_recipes import COLUMNS, ROWS
from benchmarks.scarce import with_fewer_events
from glmt_lobes.decoding.decode import ScoreSet
from glmt_lobes.evaluation.bootstrap import Measurement, measure, paired_difference, resample_weights
from glmt_lobes.evaluation.metrics import Output
from glmt_lobes.runs.results import Run


def train(row: str, column: str, data: Path, folder: Path, seed: int) -> float:
    """The CPU minutes of its commands, from an empty cache."""
    if scarce := ROWS[row].scarce:
        data = with_fewer_events(data, folder / "data", *scarce, seed)
    options = [f"--seed={seed}", f"--cache_folder={folder / 'cache'}", "--device=cpu", "--noprogressbar"]
    commands = ROWS[row].commands(column, data, folder)
    minutes = cpu_minutes(
        folder / "log.txt",
        *([sys.executable, "-m", "glmt_lobes", *command, *options] for command in commands),
    )
    shutil.rmtree(folder / "cache")
    return minutes


def measured(run: Run, split: str) -> Measurement:
    reference = run.reference(split)
    output = Output.from_scores(
        ScoreSet(run.scores(run.detector, split)), run.settings("decoding"), reference
    )
    return measure(reference, output, (), resample_weights(len(run.clips(split))))


def print_tables(output: Path) -> None:
    tables = {"Eval F1 (CPU minutes)": [], "Gain on eval (95% interval)": [], "Held-out F1 on validation": []}
    for row in ROWS:
        cells, alone = [], None
        for column in COLUMNS:
            done = sorted(output.glob(f"{row}/{column}/*/minutes.json"))
            if not (runs := [Run(path.with_name("run")) for path in done]):
                cells.append(["", "", ""])
                continue
            metric, found = runs[0].results["eval"]["main_metric"], [measured(run, "eval") for run in runs]
            minutes = fmean(json.loads(path.read_text()) for path in done)
            gain, (low, high) = paired_difference(found, alone := alone or found, metric)
            cells.append(
                [
                    f"{spread([run.results['eval'][metric] for run in runs])} ({minutes:.1f})",
                    "" if found is alone else f"{100 * gain:+.1f} ({100 * low:+.1f} to {100 * high:+.1f})",
                    spread([run.results["tuning"]["held_out"] for run in runs]),
                ]
            )
        for rows, texts in zip(tables.values(), zip(*cells, strict=True), strict=True):
            rows.append([ROWS[row].title, *texts])
    for title, rows in tables.items():
        print(tabulate(rows, [title, *COLUMNS.values()], "github", disable_numparse=True), end="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output", type=Path)
    parser.add_argument("household", type=Path)
    parser.add_argument("field", type=Path, help="the folder that holds birds and cough")
    parser.add_argument("--rows", nargs="*", choices=ROWS, default=list(ROWS))
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=list(COLUMNS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    options = parser.parse_args()
    for seed, row, column in product(options.seeds, options.rows, options.columns):
        folder = options.output / row / column / str(seed)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with suppress(Timeout), FileLock(folder.with_suffix(".lock"), timeout=0):
            if column in ROWS[row].steps and not (folder / "minutes.json").exists():
                shutil.rmtree(folder, ignore_errors=True)  # A continued run's time would be too short.
                folder.mkdir()
                corpus = ROWS[row].corpus
                data = options.household if corpus == "household" else options.field / corpus
                (folder / "minutes.json").write_text(json.dumps(train(row, column, data, folder, seed)))
    print_tables(options.output)


if __name__ == "__main__":
    main()
