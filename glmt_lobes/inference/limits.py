"""Sizes past which a model folder is refused, far above any real model's, so that loading one is safe."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from ruamel.yaml import MappingNode, SequenceNode

MOST_YAML_BYTES = 2**18
_MOST_NODES = 20_000
_GREATEST = {"sample_rate": 768_000, "n_fft": 2**20, "hop_length": 2**20, "win_length": 2**20, "n_mels": 2048}
_GREATEST |= {"layers": 32, "left_frames": 64, "right_frames": 64}
_GREATEST_OTHERWISE, _LONGEST_LIST = 2**14, 64
_NOT_SIZES = ("f_min", "f_max", "temperature")
_MOST_FILTER_VALUES, _MOST_WINDOW_SAMPLES, _MOST_WINDOW_FRAMES, _MOST_WINDOW_VALUES = (
    2**26,
    2**27,
    2**17,
    2**31,
)


def check_nodes(root: Any) -> None:
    """Aliases let a few lines stand for any number of lobes."""
    pending = [root]
    for node in pending:
        if isinstance(node, MappingNode):
            pending += (part for pair in node.value for part in pair)
        elif isinstance(node, SequenceNode):
            pending += node.value
        if len(pending) > _MOST_NODES:
            raise ValueError(f"it has over {_MOST_NODES:,} values")


def check_arguments(arguments: Mapping[str, Any]) -> None:
    for name, given in arguments.items():
        values = given if isinstance(given, list | tuple) else [given]
        if len(values) > _LONGEST_LIST:
            raise ValueError(f"{name} has {len(values):,} entries, and the limit is {_LONGEST_LIST}")
        greatest = _GREATEST.get(name, _GREATEST_OTHERWISE)
        for value in values if name not in _NOT_SIZES else ():
            if isinstance(value, int | float) and value > greatest:
                raise ValueError(f"{name} is {value:,}, and the limit is {greatest:,}")
    if arguments.get("n_fft", 1) * arguments.get("n_mels", 1) > _MOST_FILTER_VALUES:
        raise ValueError(f"n_fft times n_mels is over the limit of {_MOST_FILTER_VALUES:,}")


@contextmanager
def parameter_budget(count: int) -> Iterator[None]:
    """Stop the building at the parameter that takes it past `count` values, before that one is filled."""
    thread = threading.get_ident()

    def spend(_module: Any, _name: str, parameter: Any) -> None:
        nonlocal count
        if threading.get_ident() == thread and (count := count - parameter.numel()) < 0:
            raise ValueError("it is larger than the weights")

    with torch.nn.modules.module.register_module_parameter_registration_hook(spend):
        yield


def check_window(detector: Any, window_seconds: float) -> None:
    """Scoring holds a window's samples, spectrum and feature maps."""
    stft = getattr(detector.features, "compute_STFT", detector.features)
    samples = max(window_seconds * detector.sample_rate, detector.grid.hop)
    frames = samples / max(detector.feature_grid.hop, 1)
    channels = [layer.out_channels for layer in detector.modules() if isinstance(layer, torch.nn.Conv2d)]
    bands = getattr(detector.features, "n_mels", 128)
    widest = max(4 * getattr(stft, "n_fft", 0), bands * max(channels, default=1))
    if (
        samples > _MOST_WINDOW_SAMPLES
        or frames > _MOST_WINDOW_FRAMES
        or frames * widest > _MOST_WINDOW_VALUES
    ):
        raise ValueError(
            f"a window of {samples:,.0f} samples and {frames:,.0f} frames would not fit in memory"
        )
