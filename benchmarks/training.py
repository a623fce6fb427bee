"""Time whole training steps at the paper's sizes: python -m benchmarks.training

Each version takes turns with glmt, in a process of its own, so that both meet the same machine.
One pair runs at a time, and needs up to 12 GB.
"""

import argparse
import multiprocessing
import resource
import statistics
import time
from multiprocessing.connection import Connection

import torch

from benchmarks.steps import our_step, plain_step

CLIPS = {"front_end": 8, "gl": 32, "mt": 24, "baseline": 24}
VERSIONS = ("plain", "stock", "stock compiled")


def _serve(connection: Connection, task: str, version: str, clips: int, device: str) -> None:
    """Answer each request with one step's seconds and the peak memory so far, in MB."""
    torch.manual_seed(0)
    if version == "glmt":
        step = our_step(task, clips, device)
    else:
        step = plain_step(task, clips, device, tuned="stock" in version, compiled="compiled" in version)
    on_gpu = device.startswith("cuda")
    repeats = 10 if on_gpu else 1  # So that a GPU's queue can fill, as it does in training.
    while connection.recv():
        start = time.perf_counter()
        for _ in range(repeats):
            step()
        if on_gpu:
            torch.cuda.synchronize()
        peak = (
            torch.cuda.max_memory_allocated()
            if on_gpu
            else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        )
        connection.send(((time.perf_counter() - start) / repeats, peak / 1e6))


def measure(
    task: str, versions: list[str], clips: int, device: str, rounds: int
) -> dict[str, tuple[float, float]]:
    """Each version's median seconds, after a first round that warms it up, and its peak memory."""
    context = multiprocessing.get_context("spawn")
    workers, results = {}, {version: [] for version in versions}
    for version in versions:
        ours, theirs = context.Pipe()
        workers[version] = ours, context.Process(target=_serve, args=(theirs, task, version, clips, device))
        workers[version][1].start()
        theirs.close()
    for _ in range(rounds + 1):
        for version, (connection, _) in workers.items():
            connection.send(True)
            results[version].append(connection.recv())
    for connection, process in workers.values():
        connection.send(False)
        process.join()
    return {
        version: (statistics.median(seconds for seconds, _ in found[1:]), found[-1][1])
        for version, found in results.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=CLIPS, default=list(CLIPS))
    parser.add_argument("--versions", nargs="+", choices=VERSIONS, default=VERSIONS, help="besides glmt")
    parser.add_argument("--clips", type=int, help="default: the paper's batch sizes")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    print(f"torch {torch.__version__} on {options.device}, {torch.get_num_threads()} threads\n")
    print("| Step | Clips | Version | Seconds | glmt's | Ratio | Peak MB | glmt's |\n" + "|---" * 8 + "|")
    for task in options.tasks:
        # The front end alone is compared in float32, which leaves the stock settings out.
        versions = ["plain"] if task == "front_end" else options.versions
        clips = options.clips or CLIPS[task]
        for version in versions:
            figures = measure(task, [version, "glmt"], clips, options.device, options.rounds)
            (seconds, peak), (our_seconds, our_peak) = figures.values()
            times = f"{seconds:.3f} | {our_seconds:.3f} | {seconds / our_seconds:.2f}"
            print(f"| {task} | {clips} | {version} | {times} | {peak:,.0f} | {our_peak:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
