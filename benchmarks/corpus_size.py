"""How time and memory grow with the corpus: python -m benchmarks.corpus_size DATA [--copies 10]

Trains one whole epoch of step 1 on DATA, and on DATA with its training audio repeated at other gains, so
that nothing is shared in the cache. Each run has its own process and an empty cache. Further arguments go
to `glmt train gl`. The copies take as many times DATA's size on disk.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import soundfile

from glmt_lobes import EventBrain
from glmt_lobes.core.allocator import keep_freed_memory
from glmt_lobes.recipe.command_line import plan
from glmt_lobes.recipe.experiment import run_stages


def enlarge(source: Path, target: Path, copies: int) -> None:
    """A corpus in DESED's layout, whose tables have the file name first."""
    for path in filter(Path.is_file, source.rglob("*")):
        copy = target / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if "train" not in path.relative_to(source).parts:
            copy.symlink_to(path.resolve())
        elif path.suffix == ".tsv":
            header, *rows = path.read_text().splitlines(keepends=True)
            copy.write_text(header + "".join(f"{n}_{row}" for n in range(copies) for row in rows))
        elif path.suffix == ".wav":
            samples, rate = soundfile.read(path, dtype="float32")
            for n in range(copies):
                soundfile.write(copy.with_name(f"{n}_{path.name}"), samples * 0.98**n, rate)


def _one_epoch(arguments: list[str]) -> str:
    keep_freed_memory()
    spans, fit_batch = [], EventBrain.fit_batch

    def timed(stage: EventBrain, batch: object) -> object:
        start = time.perf_counter()
        loss = fit_batch(stage, batch)
        spans.append((start, time.perf_counter()))
        return loss

    EventBrain.fit_batch = timed
    start = time.perf_counter()
    run_stages(plan(["gl"], arguments))
    epoch = spans[-1][1] - spans[0][0]
    waiting = 1 - sum(end - begin for begin, end in spans) / epoch
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    return f"{spans[0][0] - start:.1f} | {len(spans)} | {epoch:.1f} | {waiting:.1%} | {peak:,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", type=Path)
    parser.add_argument("--copies", type=int, default=10)
    options, overrides = parser.parse_known_args()
    print("| Corpus | Preparation, s | Steps | Epoch, s | Waiting for data | Peak MB |\n" + "|---" * 6 + "|")
    for copies in sorted({1, options.copies}):
        with tempfile.TemporaryDirectory() as scratch:
            enlarge(options.data, Path(scratch, "data"), copies)
            folders = [f"--{name}_folder={scratch}/{name}" for name in ("data", "cache", "output")]
            whole_epoch = ["--number_of_epochs=1", "--max_steps_per_epoch=null", "--min_steps_per_epoch=1"]
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                row = process.submit(
                    _one_epoch, [*folders, *whole_epoch, "--noprogressbar", *overrides]
                ).result()
            print(f"| {copies} times | {row} |", flush=True)


if __name__ == "__main__":
    main()
