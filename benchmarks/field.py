"""Train `glmt fit`, `small,plus`, vak and DAS on some corpora, each on one core, and print the tables.

python -m benchmarks.field OUTPUT ../shared/field/{cough,finch,birds} HOUSEHOLD

A finished run is kept, so the same command continues. Start it twice to use two cores.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from itertools import product
from pathlib import Path
from statistics import fmean, stdev

import torch
from filelock import FileLock, Timeout
from tabulate import tabulate

from benchmarks.peers.common import GAP_SECONDS
from benchmarks.peers.environments import python_for
from benchmarks.peers.scoring import score_peer
from glmt_lobes import SoundEventDetector
from glmt_lobes.data.corpus import prepare_corpus
from glmt_lobes.evaluation.metrics import Output, score
from glmt_lobes.recipe.command_line import plan
from glmt_lobes.runs.results import Run

PEERS, PEER_MINUTES = ("vak", "das"), 6
SYSTEMS = ("fit", "short", "plus", *PEERS)
#: `short` is fit within a quarter of the peers' time.
SHORT_STEPS_PER_EPOCH = 50
GAINS_DB = (-30, -20, -10, 0, 10)
#: The peers get the allocator setting that glmt's commands make for themselves.
ONE_CORE = {"OMP_NUM_THREADS": "1", "MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}


def cpu_minutes(log: Path, *commands: list[object]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with log.open("w") as file:
        for command in commands:
            subprocess.run(
                [*map(str, command)], env=os.environ | ONE_CORE, stdout=file, stderr=file, check=True
            )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) / 60


def train_glmt(system: str, data: Path, folder: Path, seed: int) -> dict:
    """The time is the whole command's: imports, features, training, tuning and scoring."""
    glmt, run = [sys.executable, "-m", "glmt_lobes"], folder / "run"
    options = [f"--seed={seed}", f"--cache_folder={folder / 'cache'}", "--device=cpu", "--noprogressbar"]
    if system == "plus":
        options += [f"--data_folder={data}", "--preset=small,plus"]
        commands = [
            [*glmt, "train", "gl", *options, f"--output_folder={folder / 'gl'}"],
            [*glmt, "train", "mt", *options, f"--output_folder={run}", f"--pretrained_ps={folder / 'gl'}"],
        ]
    else:
        options += [f"--steps_per_epoch={SHORT_STEPS_PER_EPOCH}"] if system == "short" else []
        commands = [[*glmt, "fit", data, *options, f"--output_folder={run}"]]
    figures = {"cpu_minutes": cpu_minutes(folder / "log.txt", *commands), "eval": Run(run).results["eval"]}
    shutil.rmtree(folder / "cache")
    return figures | ({"levels": by_level(Run(run))} if system == "fit" else {})


def by_level(run: Run) -> list[float]:
    detector, reference = SoundEventDetector.from_hparams(run.folder), run.reference("eval")
    found = defaultdict(list)
    for clip in run.clips("eval"):
        samples = detector.load_audio(clip.audio)
        for gain in GAINS_DB:
            found[gain] += detector.detect_batch(samples * 10 ** (gain / 20))
    return [score(reference, Output.from_events(found[gain]))[reference.matching.metric] for gain in GAINS_DB]


def train_peer(peer: str, data: Path, folder: Path, seed: int, output: Path) -> dict:
    """The time is that of the training steps alone."""
    with FileLock(output / "environments.lock"):
        python = python_for(peer, output / "environments")
    script = Path(__file__).parent / "peers" / f"train_{peer}.py"
    cpu_minutes(folder / "log.txt", [python, script, data, folder, "--minutes", PEER_MINUTES, "--seed", seed])
    corpus = prepare_corpus(plan(["fit"], [f"--data_folder={data}"])[0])
    early, final = (score_peer(folder / f"{PEER_MINUTES / part:g}.npz", corpus) for part in (4, 1))
    return final | {"early": early}


def spread(values: list[float], scale: float = 100, digits: int = 1) -> str:
    text = f"{scale * fmean(values):.{digits}f}"
    return f"{text} ± {scale * stdev(values):.{digits}f}" if len(values) > 1 else text


def print_tables(output: Path, sets: list[str]) -> None:
    def runs(name: str, system: str) -> list[dict]:
        return [json.loads(path.read_text()) for path in output.glob(f"{name}/{system}/*/figures.json")]

    def cell(found: list[dict]) -> str:
        if not found:
            return ""
        f1 = spread([run["eval"][run["eval"]["main_metric"]] for run in found])
        return f"{f1} ({fmean(run['cpu_minutes'] for run in found):.1f})"

    accuracy, tallies, levels = [], [], []
    for name in sets:
        early = [cell([run["early"] for run in runs(name, peer)]) for peer in PEERS]
        accuracy.append([name, *(cell(runs(name, system)) for system in SYSTEMS), *early])
        for system in SYSTEMS:
            if found := [run["eval"] for run in runs(name, system)]:
                rates = [spread([run[key] for run in found]) for key in ("iou_precision", "iou_recall")]
                keys = ("count_error", "false_alarms_per_hour", "false_alarms_per_empty_hour")
                counts = [
                    "" if found[0][key] is None else spread([run[key] for run in found], 1, 2) for key in keys
                ]
                tallies.append([name, system, len(found), *rates, *counts])
        if curves := [run["levels"] for run in runs(name, "fit")]:
            levels.append([name, *(f"{100 * fmean(at_gain):.1f}" for at_gain in zip(*curves, strict=True))])
    counted = ["Count error", "False alarms/h", "In empty recordings"]
    for rows, header in (
        (accuracy, ["F1 (CPU minutes)", *SYSTEMS, *(f"{peer}, early" for peer in PEERS)]),
        (tallies, ["Set", "System", "Seeds", "IoU precision", "IoU recall", *counted]),
        (levels, ["fit's F1 at", *(f"{gain:+d} dB" for gain in GAINS_DB)]),
    ):
        print(tabulate(rows, header, "github", disable_numparse=True), end="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output", type=Path)
    parser.add_argument("corpora", type=Path, nargs="+")
    parser.add_argument("--systems", nargs="*", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    options = parser.parse_args()
    torch.set_num_threads(1)
    for seed, system, data in product(options.seeds, options.systems, options.corpora):
        if system in ("short", *PEERS) and data.name not in GAP_SECONDS:
            continue  # The peers give one label to a frame, so they can't learn sounds that overlap.
        folder = options.output / data.name / system / str(seed)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with suppress(Timeout), FileLock(folder.with_suffix(".lock"), timeout=0):
            if not (folder / "figures.json").exists():
                shutil.rmtree(folder, ignore_errors=True)  # A continued run's time would be too short.
                folder.mkdir()
                if system in PEERS:
                    figures = train_peer(system, data, folder, seed, options.output)
                else:
                    figures = train_glmt(system, data, folder, seed)
                (folder / "figures.json").write_text(json.dumps(figures))
    print_tables(options.output, [data.name for data in options.corpora])


if __name__ == "__main__":
    main()
