"""A PyTorch model as a function of NumPy samples. Tensors end here."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.inference.model_folder import SavedModel
from glmt_lobes.inference.windows import ClipScorer, Scores, WindowMap, WindowScorer

# Each holds a window's activations, and more would mostly wait for the interpreter's lock.
_MOST_WORKERS = 16


def clip_scorer(model: Callable[[Tensor], tuple[Tensor, Tensor]], device: str) -> ClipScorer:
    @torch.no_grad()
    def score_clip(samples: np.ndarray) -> Scores:
        waveforms = torch.from_numpy(samples)[None].to(device)
        # A caller's autocast must not change the events.
        with torch.autocast(waveforms.device.type, enabled=False):
            frames, clip = model(waveforms)
        if not (frames.isfinite().all() and clip.isfinite().all()):
            raise GlmtError("the model gives scores that are NaN: its weights are damaged")
        return frames[0].float().cpu().numpy(), clip[0].float().cpu().numpy()

    return score_clip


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


def window_scorer(saved: SavedModel, device: str | None = None, live: bool = False) -> WindowScorer:
    """For a command: runs on `device`, or on the GPU if there is one. A `live` stream is not read ahead."""
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        detector = saved.detector.to(device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise GlmtError(f"cannot use the device {device!r}: {str(error).splitlines()[0]}") from None
    scorer = WindowScorer(clip_scorer(detector, device), saved.labels, detector.grid, saved.window_seconds)
    if device != "cpu":
        return scorer
    workers = 1 if live else min(torch.get_num_threads(), _MOST_WORKERS)
    return replace(scorer, map_windows=one_window_per_core(workers))
