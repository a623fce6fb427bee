"""What `--delay` costs a run's model in F1, and the delay and CPU time with audio at its real pace.

python -m benchmarks.live RUN [--delay 1] [--seconds 60]
"""

import argparse
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np

from glmt_lobes import SoundEventDetector
from glmt_lobes.data.audio import read_clip
from glmt_lobes.evaluation.metrics import Output, score
from glmt_lobes.runs.results import Run

BLOCKS_PER_SECOND = 50


def at_real_pace(model: Path, samples: np.ndarray, rate: int, delay: float) -> tuple[list[float], float]:
    """Each event's seconds from its end to its line, and the share of a core that was used. Linux only."""
    command = [sys.executable, "-m", "glmt_lobes", "detect", model, "-", f"--rate={rate}", f"--delay={delay}"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen(
        [*command, "--format=jsonl"], env=os.environ | {"OMP_NUM_THREADS": "1"}, **pipes
    )
    assert b"Listening" in process.stderr.readline()

    def cpu_seconds() -> float:
        return sum(map(int, Path(f"/proc/{process.pid}/stat").read_text().split()[13:15])) / os.sysconf(
            "SC_CLK_TCK"
        )

    waits, start, before = [], time.perf_counter(), cpu_seconds()
    lines = (time.perf_counter() - start - json.loads(line)["offset"] for line in process.stdout)
    (reader := threading.Thread(target=waits.extend, args=[lines])).start()
    size = rate // BLOCKS_PER_SECOND
    for first in range(0, len(samples), size):
        time.sleep(max(start + (first + size) / rate - time.perf_counter(), 0))
        process.stdin.write((samples[first : first + size].clip(-1, 1) * 32767).astype("<i2").tobytes())
        process.stdin.flush()
    share = (cpu_seconds() - before) / (time.perf_counter() - start)
    process.stdin.close()
    reader.join()
    return waits, share


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--delay", type=float, default=1.0)
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    run, detector = Run(options.run), SoundEventDetector.from_hparams(options.run, run_opts={"device": "cpu"})
    clips, reference = (
        [read_clip(clip, detector.sample_rate) for clip in run.clips("eval")],
        run.reference("eval"),
    )
    found = [list(detector.detect_stream([samples], delay=options.delay)) for samples in clips]
    metric = reference.matching.metric
    usual, prompt = run.results["eval"][metric], score(reference, Output.from_events(found))[metric]
    eventful = np.concatenate([samples for samples, events in zip(clips, found, strict=True) if events])
    samples = eventful[: round(options.seconds * detector.sample_rate)]
    waits, share = at_real_pace(options.run, samples, detector.sample_rate, options.delay)
    print(f"{metric}: {100 * usual:.1f} in a file, {100 * prompt:.1f} live, which keeps {prompt / usual:.1%}")
    print(
        f"{len(waits)} events, {np.median(waits):.2f} s after their end and at most {max(waits):.2f} s;"
        f" {share:.1%} of a core"
    )


if __name__ == "__main__":
    main()
