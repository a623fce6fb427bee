"""Compare `glmt detect`'s peak memory for ten minutes and for ten hours, and look for drift.

The recording has a one-second beep each minute, which the tests' toy model finds. Linux only.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from glmt_lobes.data.formats.labels import read_labels

MODEL = Path(__file__).parents[1] / "tests/inference/format1/model"
RATE = 16000


def measure(minutes: int, folder: Path) -> str:
    random = np.random.default_rng(0)
    beep = 0.1 * np.sin(2 * np.pi * 2500 * np.arange(RATE) / RATE)
    with soundfile.SoundFile(folder / "audio.wav", "w", RATE, 1) as file:
        for _ in range(minutes):
            minute = random.normal(0, 0.008, 60 * RATE)
            minute[: random.integers(25 * RATE)] /= 4  # Changes of scene give windows of every length.
            minute[30 * RATE : 31 * RATE] += beep
            file.write(minute)
    table = folder / f"{minutes}.tsv"
    process = subprocess.Popen([sys.executable, "-m", "glmt_lobes", "detect", MODEL, file.name, "-o", table])
    _, _, usage = os.wait4(process.pid, 0)
    onsets = [event.onset for event in read_labels(table).events["audio.wav"] if event.label == "Beep"]
    error = max(abs(onset % 60 - 30) for onset in onsets)
    return f"| {minutes} | {usage.ru_maxrss / 1024:.0f} | {len(onsets)} | {error:.3f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, nargs="+", default=[10, 600])
    lengths = parser.parse_args().minutes
    print("| Minutes | Peak memory (MB) | Beeps found | Largest onset error (s) |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for minutes in lengths:
            print(measure(minutes, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
