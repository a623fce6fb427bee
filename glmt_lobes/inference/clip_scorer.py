"""A PyTorch model as functions of NumPy arrays. Tensors end here."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch

from glmt_lobes.core.types import DecodeSettings
from glmt_lobes.gpu import full_float32
from glmt_lobes.inference.parallel import MOST_WORKERS, Map, batched, threaded_map
from glmt_lobes.inference.windows import Clips, Halves, Network, Scores, WindowScorer, half_window_frames
from glmt_lobes.lobes.network import Detector

#: Frames in a batch. On a CPU, the convolutions' maps should stay in its cache, and the RNN likes many clips.
_CPU_FRAMES, _CPU_MAP_VALUES, _GPU_FRAMES = 5120, 6 * 2**20, 32768
_LEAST_ALIKE = 4


def window_scorer(
    detector: Detector,
    labels: Sequence[str],
    window_seconds: float,
    decoding: DecodeSettings,
    precision: AbstractContextManager[Any] | None = None,
) -> WindowScorer:
    """Scores wherever the detector's weights are, in float32 unless `precision` is an autocast context."""
    device, hop, reach = next(detector.parameters()).device, detector.grid.hop, detector.reach
    on_cpu, window = device.type == "cpu", 2 * half_window_frames(window_seconds, detector.grid)
    at_once = _CPU_FRAMES if on_cpu else _GPU_FRAMES
    first = (layer.out_channels for layer in detector.modules() if isinstance(layer, torch.nn.Conv2d))
    widest = next(first, 32) * getattr(detector.features, "n_mels", 128) * detector.network.time_pooling
    trained = round(window_seconds * detector.sample_rate)

    @torch.no_grad()
    def run(part: Callable[..., Any], clips: Clips) -> list[Any]:
        """Clips of samples, or of encoded frames."""
        unit = hop if clips and clips[0].ndim == 1 else 1
        usual = {trained, window * hop - 1, (window + 2 * (reach or 0)) * hop - 1} if unit > 1 else {window}
        frames = min(at_once, _CPU_MAP_VALUES // widest) if on_cpu and unit > 1 else at_once
        results: list[Any] = [None] * len(clips)
        for size, rows in _batches([len(clip) for clip in clips], usual, frames * unit):
            inputs = np.zeros((len(rows), size, *clips[0].shape[1:]), np.float32)
            for padded, row in zip(inputs, rows, strict=True):
                padded[: len(clips[row])] = clips[row]
            counts = [len(clips[row]) for row in rows]
            lengths = None if min(counts) == size else torch.tensor(counts, dtype=torch.float64) / size
            # A caller's autocast must not change the events.
            with full_float32(device), torch.autocast(device.type, enabled=False), precision or nullcontext():
                by_frame, *by_clip = (
                    out.float().cpu().numpy() for out in part(torch.from_numpy(inputs).to(device), lengths)
                )
            for row, count, first, *others in zip(rows, counts, by_frame, *by_clip, strict=True):
                results[row] = first[: detector.frame_count(count) if clips[0].ndim == 1 else count], *others
        return results

    def score(clips: Clips) -> list[Scores]:
        return run(detector, clips)

    def encode(clips: Clips) -> list[np.ndarray]:
        return [sequence for (sequence,) in run(lambda *batch: [detector.encode(*batch)], clips)]

    halves = (
        None if reach is None else Halves(encode, lambda clips: run(detector.score_encoded, clips), reach)
    )
    network = Network(score, halves, at_once, _one_core_each)
    # An autocast context serves one thread.
    workers = min(torch.get_num_threads(), MOST_WORKERS) if on_cpu and precision is None else 1
    return WindowScorer(
        network, tuple(labels), detector.grid, window_seconds, decoding.gate != "none", workers
    )


def _batches(lengths: Sequence[int], usual: set[int], most: int) -> Iterator[tuple[int, list[int]]]:
    """Each batch's padded length and rows. PyTorch keeps a kernel for each length that it sees, so it sees
    few.
    """
    by_size, counts = defaultdict(list), Counter(lengths)
    for row, length in enumerate(lengths):
        rung = math.ceil(2 ** (math.ceil(2 * math.log2(max(length, 1))) / 2))
        size = min(size for size in (*usual, max(rung, length)) if length <= size)
        by_size[length if counts[length] >= _LEAST_ALIKE or length in usual else size].append(row)
    for size, rows in by_size.items():
        yield from ((size, batch) for batch in batched(rows, max(most // size, 1)))


@contextmanager
def _one_core_each(workers: int) -> Iterator[Map]:
    """Quicker than sharing each batch among the cores, above all when other programs run too."""
    if workers == 1:
        yield map
        return
    threads = torch.get_num_threads()
    try:
        with threaded_map(workers, lambda: torch.set_num_threads(1)) as shared:
            yield shared
    finally:
        torch.set_num_threads(threads)  # Or threads that start later would get one core too.
