"""A PyTorch model as a function of NumPy samples. Tensors end here."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import WHOLE_CLIP_WINDOWS
from glmt_lobes.gpu import full_float32
from glmt_lobes.inference.model_folder import SavedModel
from glmt_lobes.inference.windows import ClipScorer, Scores, WindowMap, WindowScorer, half_window_frames
from glmt_lobes.lobes.devices import choose_device
from glmt_lobes.lobes.network import Detector

# Each holds a window's activations, and more would mostly wait for the interpreter's lock.
_MOST_WORKERS = 16


def window_scorer(
    detector: Detector,
    labels: Sequence[str],
    window_seconds: float,
    precision: AbstractContextManager[Any] | None = None,
) -> WindowScorer:
    """Scores wherever the detector's weights are, in float32 unless `precision` is an autocast context."""
    grid = detector.grid
    window = 2 * half_window_frames(window_seconds, grid) * grid.hop - 1
    trained = round(window_seconds * grid.sample_rate)
    # PyTorch keeps a kernel for each length that it has seen, 11 MB at the paper's size. So it sees few.
    sizes = sorted(
        {window, *(round(share * trained) for share in (1 / 8, 1 / 4, 1 / 2, 1, WHOLE_CLIP_WINDOWS))}
    )

    @torch.no_grad()
    def score_clip(samples: np.ndarray) -> Scores:
        count = len(samples)
        size = next((size for size in sizes if size >= count), count)
        device = next(detector.parameters()).device
        waveforms = torch.from_numpy(np.pad(samples, (0, size - count)))[None].to(device)
        lengths = None if size == count else torch.tensor([count / size], dtype=torch.float64)
        # A caller's autocast must not change the events.
        with full_float32(device), torch.autocast(device.type, enabled=False), precision or nullcontext():
            frames, clip = detector(waveforms, lengths)
        frames = frames[:, : detector.frame_count(count)]
        if not (frames.isfinite().all() and clip.isfinite().all()):
            raise GlmtError("the model gives scores that are NaN: its weights are damaged")
        return frames[0].float().cpu().numpy(), clip[0].float().cpu().numpy()

    return WindowScorer(score_clip, tuple(labels), grid, window_seconds)


def one_window_per_core(workers: int) -> WindowMap:
    """Quicker than sharing each window among the cores, above all when other programs run too.

    It reads `2 * (workers - 1)` windows ahead. Threads that start later also get one core each from torch.
    """

    def map_windows(score_clip: ClipScorer, windows: Iterable[np.ndarray]) -> Iterator[Scores]:
        with ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            started: deque[Future[Scores]] = deque()
            for window in windows:
                started.append(pool.submit(score_clip, window))
                if len(started) > 2 * (workers - 1):
                    yield started.popleft().result()
            yield from (scores.result() for scores in started)

    return map_windows


def command_scorer(saved: SavedModel, device: str | None = None, live: bool = False) -> WindowScorer:
    """Runs on `device`, or on the GPU if there is one. A `live` stream is not read ahead."""
    device = choose_device(device)
    scorer = window_scorer(saved.detector.to(device), saved.labels, saved.window_seconds)
    if device != "cpu":
        return scorer
    workers = 1 if live else min(torch.get_num_threads(), _MOST_WORKERS)
    return replace(scorer, map_windows=one_window_per_core(workers))
