"""Scores to levels: one curve for each class, whose stretches above a threshold are the events.

Arrays are `[clip, time]`, for one class. SciPy has the same filters, but is too large for a small computer.
"""

import numpy as np
from bottleneck import move_max, move_median, move_min

from glmt_lobes.core.types import DecodeSettings, FrameGrid

#: Frame scores are read at the resolution that runs store them in, so both give the same events.
SCORE_STEPS = 2**15


def to_steps(scores: np.ndarray) -> np.ndarray:
    """Rounded up, so that a score is above 0.5 exactly if its stored value is. NaN is silence."""
    return np.ceil(np.fmin(np.fmax(scores, 0), 1) * np.float32(SCORE_STEPS)).astype(np.uint16)


def from_steps(steps: np.ndarray) -> np.ndarray:
    return steps / np.float32(SCORE_STEPS)


def window_frames(seconds: float, grid: FrameGrid) -> int:
    return max(1, grid.frames(seconds))


def median(scores: np.ndarray, size: int) -> np.ndarray:
    """As `scipy.ndimage.median_filter` along time: of an even number, the higher of the middle two."""
    padded = np.pad(scores, ((0, 0), (size // 2, (size - 1) // 2)), mode="symmetric")
    if size % 2:
        return move_median(padded, size)[:, size - 1 :]
    # One infinity in every window makes the count odd, and the median that higher one.
    spaced = np.insert(padded, np.arange(size, padded.shape[1] + 1, size), np.inf, axis=1)
    frames = np.arange(scores.shape[1])
    return move_median(spaced, size + 1)[:, size + frames + frames // size]


def bridge(scores: np.ndarray, gap: int, shortest: int) -> np.ndarray:
    """At every threshold, fill gaps of under `gap` frames, then drop stretches of under `shortest`.

    The scores are mirrored at a clip's ends, so a gap or a stretch that is cut off there counts double.
    """
    result = np.pad(scores, ((0, 0), (gap + shortest - 2,) * 2), mode="symmetric")
    for extreme, size in ((move_max, gap), (move_min, gap + shortest - 1), (move_max, shortest)):
        result = extreme(result, size)[:, size - 1 :]
    return result


def mirrored_lengths(first: np.ndarray, stop: np.ndarray, frame_count: int) -> np.ndarray:
    """How many frames long `bridge` takes some stretches to be."""
    return (stop - first) * np.array([1, 2, np.inf])[(first == 0).astype(int) + (stop == frame_count)]


def levels(
    frames: np.ndarray,
    clip: np.ndarray,
    label: str,
    grid: FrameGrid,
    settings: DecodeSettings,
    sweep: bool = False,
) -> np.ndarray:
    """The gated, smoothed scores. `clip` is `[clip, time]` or `[clip, 1]`.

    A median and a threshold commute, so filtering twice and thresholding last gives the paper's
    filter, threshold, filter. With `sweep`, the hard gate follows whichever threshold is then applied.
    """
    result = from_steps(to_steps(frames))
    clip = np.fmax(clip, 0)
    if settings.gate == "soft":
        result = result * clip
    elif settings.gate == "hard":
        result = np.minimum(result, clip) if sweep else result * (clip > settings.clip_thresholds[label])
    window = window_frames(settings.windows[label], grid)
    varying = result.min(axis=1) < result.max(axis=1)
    if settings.edges:
        if (gap := window_frames(settings.gaps.get(label, 0), grid)) > 1:
            result[varying] = bridge(result[varying], gap, 1)
    elif label in settings.gaps:
        result[varying] = bridge(result[varying], window_frames(settings.gaps[label], grid), window)
    elif varying.any():
        for _ in range(settings.median_passes):
            result[varying] = median(result[varying], window)
    return result


def context_frames(settings: DecodeSettings, grid: FrameGrid) -> int:
    """How many frames of scores, on either side, can change a frame's level."""
    if settings.edges:
        return window_frames(max(settings.gaps.values(), default=0), grid) - 1
    return max(
        window_frames(window, grid) + window_frames(settings.gaps[label], grid) - 2
        if label in settings.gaps
        else settings.median_passes * (window_frames(window, grid) // 2)
        for label, window in settings.windows.items()
    )
