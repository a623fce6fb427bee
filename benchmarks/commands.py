"""Time each command and the Python class on small and large inputs, as whole processes on one core.

python -m benchmarks.commands FIELD_OUTPUT ../shared/field/birds HOUSEHOLD

FIELD_OUTPUT is that of `benchmarks.field`, with fitted models for `birds` and `household`.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
import soxr

GLMT = ("-m", "glmt_lobes")
IN_PYTHON = """
import glob, sys
from glmt_lobes import SoundEventDetector
SoundEventDetector.from_hparams(sys.argv[1]).detect_files(glob.glob(sys.argv[2]))
"""


def timed(name: str, *arguments: object) -> None:
    start, quiet = time.perf_counter(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], env=os.environ | {"OMP_NUM_THREADS": "1"}, **quiet
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, name
    print(f"| {name} | {time.perf_counter() - start:.1f} | {usage.ru_maxrss / 1024:,.0f} |", flush=True)


def make_audio(folder: Path, household: Path) -> None:
    clips = [
        soundfile.read(path, dtype="float32")[0]
        for path in sorted(household.glob("audio/validation/*.wav"))[:360]
    ]
    hour = np.concatenate(clips)
    soundfile.write(folder / "clip.wav", clips[0], 16000)
    with soundfile.SoundFile(folder / "ten hours.wav", "w", 16000, 1) as file:
        for _ in range(10):
            file.write(hour)
    stereo = np.stack([soxr.resample(hour[: 600 * 16000], 16000, 48000)] * 2, axis=1)
    for kind in ("flac", "mp3"):
        with soundfile.SoundFile(folder / f"stereo.{kind}", "w", 48000, 2) as file:
            for block in np.array_split(stereo, 600):
                file.write(block)
    (folder / "short").mkdir()
    for number, length in enumerate(np.random.default_rng(0).integers(8000, 24000, 5000)):
        soundfile.write(folder / f"short/{number}.wav", hour[number * 8000 :][:length], 16000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("field", "birds", "household"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    print("| Command | Seconds | Peak MB |\n|---|---:|---:|")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        runs = {
            name: shutil.copytree(options.field / name / "fit/1/run", folder / name)
            for name in ("household", "birds")
        }
        model, onnx = runs["household"], folder / "model.onnx"
        # In a process of its own, as a child's peak memory starts from its parent's.
        subprocess.run(
            [
                sys.executable,
                "-c",
                f"from benchmarks.commands import *; make_audio(Path({temporary!r}),"
                f" Path({str(options.household)!r}))",
            ],
            check=True,
        )
        timed("export", *GLMT, "export", model, "-o", onnx)
        for audio in ("clip.wav", "short", "ten hours.wav", "stereo.flac", "stereo.mp3"):
            timed(f"detect, {audio}", *GLMT, "detect", model, folder / audio)
            timed(f"detect with ONNX, {audio}", *GLMT, "detect", onnx, folder / audio)
        for pattern in ("clip.wav", "short/*"):
            timed(f"Python, {pattern}", "-c", IN_PYTHON, model, folder / pattern)
        timed("detect, birds", *GLMT, "detect", runs["birds"], options.birds / "strong")
        tests = {
            "birds": ("eval.tsv", "eval"),
            "household": ("metadata/eval/public.tsv", "audio/eval/public"),
        }
        for name, run in runs.items():
            data, cache = getattr(options, name), f"--cache_folder={folder / 'cache' / name}"
            reference, audio = (data / place for place in tests[name])
            evaluate = [*GLMT, "evaluate", "--reference", reference]
            timed(f"evaluate predictions, {name}", *evaluate, "--predictions", run / "predictions/eval.tsv")
            timed(f"evaluate a model, {name}", *evaluate, "--model", run, "--audio", audio)
            timed(f"tune, {name}", *GLMT, "tune", run)
            timed(f"compare, {name}", *GLMT, "compare", run)
            timed(f"check, {name}", *GLMT, "check", data, f"{cache}-check")
            timed(
                f"fit with two steps, {name}",
                *GLMT,
                "fit",
                data,
                cache,
                "--steps_per_epoch=2",
                "--number_of_epochs=1",
                "--tune_decoding=false",
                f"--output_folder={folder / 'fit' / name}",
            )


if __name__ == "__main__":
    main()
