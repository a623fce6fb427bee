"""Time `glmt detect` against the first release, on two cores, through ONNX Runtime, and against the peers.

python -m benchmarks.detection RELEASE [--field OUTPUT]

RELEASE is a checkout of that release, and OUTPUT the folder of `benchmarks.field`. Each time is the least of
three in one process, so imports are left out. The whole command's time is given too.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from tabulate import tabulate

from glmt_lobes.data.audio import read_clip
from glmt_lobes.runs.results import Run

HERE, RATE = Path(__file__).parents[1], 16000
TIMED = """
import os, sys, time
from glmt_lobes import cli
times = []
for audio in [sys.argv[2]] * 3:
    start = time.perf_counter()
    assert cli.main(["detect", sys.argv[1], audio, "-o", os.devnull]) == 0
    times.append(time.perf_counter() - start)
print(min(times))
"""


def python(code: Path, cores: int, *arguments: object) -> str:
    settings = os.environ | {
        "PYTHONPATH": str(code),
        "OMP_NUM_THREADS": str(cores),
        "CUDA_VISIBLE_DEVICES": "",
    }
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=settings, cwd=code, check=True, capture_output=True, text=True).stdout


def seconds(model: Path, audio: Path, code: Path = HERE, cores: int = 1) -> float:
    return float(python(code, cores, "-c", TIMED, model, audio))


def command_seconds(model: Path, audio: Path, code: Path = HERE) -> float:
    start = time.perf_counter()
    python(code, 1, "-m", "glmt_lobes", "detect", model, audio)
    return time.perf_counter() - start


def make_inputs(folder: Path, release: Path) -> None:
    """The release trains its own models, for a few steps. One unbroken scene is the most work."""
    python(
        release,
        2,
        "-c",
        f"from glmt_lobes.data.toy import *; make_toy_corpus({str(folder / 'toy')!r}, scale=0.02)",
    )
    for name, presets in {"plus": ["--preset=small,plus", "--guide_weight=0"], "paper": []}.items():
        places = [
            f"--{key}={folder / place}"
            for key, place in [("data_folder", "toy"), ("output_folder", name), ("cache_folder", "cache")]
        ]
        python(release, 2, "-m", "glmt_lobes", "train", "mt", "--debug", *presets, *places)
    python(HERE, 2, "-m", "glmt_lobes", "export", folder / "plus", "-o", folder / "plus.onnx")
    noise = np.random.default_rng(0).normal(0, 0.05, 3600 * RATE)
    soundfile.write(folder / "hour.wav", noise, RATE)
    soundfile.write(folder / "minutes.wav", noise[: 600 * RATE], RATE)
    soundfile.write(folder / "clip.wav", noise[: 10 * RATE], RATE)
    (folder / "short").mkdir()
    for number in range(5000):
        soundfile.write(folder / f"short/{number}.wav", noise[number * RATE // 2 :][:RATE], RATE)


def against_release(folder: Path, release: Path) -> list[list[object]]:
    plus, onnx, hour = folder / "plus", folder / "plus.onnx", folder / "hour.wav"
    rows: list[list[object]] = []
    for name, model, audio in [
        ("An hour, plus", plus, hour),
        ("Ten minutes, the paper's size", folder / "paper", folder / "minutes.wav"),
        ("5,000 one-second files, plus", plus, folder / "short"),
    ]:
        rows.append([name, seconds(model, audio, release), seconds(model, audio)])
        rows.append(
            ["  as a whole command", command_seconds(model, audio, release), command_seconds(model, audio)]
        )
    one_core = rows[0][2]
    rows.append(["One core against two", one_core, seconds(plus, hour, cores=2)])
    rows.append(["PyTorch against ONNX Runtime", one_core, seconds(onnx, hour)])
    rows.append(["  5,000 files", rows[4][2], seconds(onnx, folder / "short")])
    rows.append(
        [
            "  one clip, as a whole command",
            *(command_seconds(each, folder / "clip.wav") for each in (plus, onnx)),
        ]
    )
    return rows


def against_peers(folder: Path, field: Path) -> list[list[object]]:
    """On the evaluation audio. The peers' times are their networks' alone, without reading or decoding."""
    rows: list[list[object]] = []
    for name in ("cough", "finch"):
        run, audio = Run(field.absolute() / name / "fit/1/run"), folder / name
        audio.mkdir()
        rate = run.scores(run.detector, "eval")[0].grid.sample_rate
        for number, clip in enumerate(run.clips("eval")):
            soundfile.write(audio / f"{number}.wav", read_clip(clip, rate), rate)
        peers = (json.loads(path.read_text()) for path in field.glob(f"{name}/*/*/figures.json"))
        quickest = min(peer["detect_seconds"] for peer in peers if "detect_seconds" in peer)
        rows.append([f"The quicker peer against fit, {name}", quickest, seconds(run.folder, audio)])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("release", type=Path)
    parser.add_argument("--field", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder, release = Path(temporary), options.release.absolute()
        make_inputs(folder, release)
        rows = against_release(folder, release) + (
            against_peers(folder, options.field) if options.field else []
        )
    print(
        tabulate(
            [[*row, row[1] / row[2]] for row in rows], ["", "First, s", "Second, s", "Ratio"], "github", ".2f"
        )
    )


if __name__ == "__main__":
    main()
