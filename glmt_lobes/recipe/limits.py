"""The values that a setting may take, checked before any work is done."""

import math
from typing import Any

from glmt_lobes.core.errors import GlmtError

_CHOICES = {"precision": ("auto", "fp32", "bf16"), "distributed_backend": ("auto", "gloo", "nccl", "mpi")}
_COUNT, _SHARE = (1, 10**9), (0.0, 1.0)
#: Least and greatest values. Whole bounds ask for a whole number.
_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(["number_of_epochs", "min_steps_per_epoch", "max_steps_per_epoch", "n_mels"], _COUNT),
    **dict.fromkeys(["hop_length", "n_fft", "rnn_size", "ps_size", "pt_size", "cnn_size"], _COUNT),
    **dict.fromkeys(["teacher_decay", "min_labelled_share", "bn_momentum"], _SHARE),
    **dict.fromkeys(["overlay_share", "rnn_dropout"], _SHARE),
    **dict.fromkeys(["frame_weight", "self_training_weight"], (0.0, 1e9)),
    **dict.fromkeys(["validation_share", "held_out_strong_share"], (0.0, 0.9)),
    **dict.fromkeys(["consistency_weight", "guide_weight", "pt_noise", "ckpt_interval_minutes"], (0.0, 1e9)),
    "attention_temperature": (1e-3, 1e9),
    "encoder_size": _COUNT,
    "seed": (0, 2**32 - 1),
    "lr": (1e-12, 1e12),
    "batch_size": (1, 4096),
    "sample_rate": (1000, 768_000),
    "window_seconds": (0.1, 600.0),
    "num_workers": (0, 256),
    "max_grad_norm": (-math.inf, math.inf),
}
_OPTIONAL = ("max_steps_per_epoch", "max_grad_norm", "num_workers", "attention_temperature", "encoder_size")


def _is_number(value: Any, least: float, most: float) -> bool:
    kinds = int if isinstance(least, int) else int | float
    return isinstance(value, kinds) and not isinstance(value, bool) and least <= value <= most


def _expectation(key: str, value: Any, earlier: Any) -> str | None:
    """What the value should have been, if it is not."""
    if key in _CHOICES:
        return None if value in _CHOICES[key] else f"one of {', '.join(_CHOICES[key])}"
    if key in _RANGES:
        least, most = _RANGES[key]
        if _is_number(value, least, most) or (value is None and key in _OPTIONAL):
            return None
        return f"a {'whole ' * isinstance(least, int)}number from {least:g} to {most:.10g}"
    if key == "batch_mix":
        known = isinstance(value, dict) and set(value) <= {"weak", "strong", "unlabelled"}
        return (
            None
            if known and all(_is_number(n, 0, 4096) for n in value.values())
            else "counts of weak, strong and unlabelled"
        )
    if key in ("tag_encoder", "imitator") and value is None:
        return None
    if key == "pretrained_ps":
        return None if isinstance(value, bool | str) else "true, false or a folder"
    if isinstance(earlier, bool):
        return None if isinstance(value, bool) else "true or false"
    if isinstance(earlier, int | float):
        return None if _is_number(value, -math.inf, math.inf) else "a number"
    if isinstance(earlier, list | dict) and not isinstance(value, list | dict):
        return "a list such as [1, 2]" if isinstance(earlier, list) else "a mapping such as {name: value}"
    return None


def check_value(key: str, value: Any, earlier: Any) -> None:
    """`earlier` is the value that this one replaces. A tagged value, such as a `!ref`, is HyperPyYAML's."""
    tagged = getattr(getattr(value, "tag", None), "value", None)
    if not tagged and (expected := _expectation(key, value, earlier)):
        raise GlmtError(f"{key} must be {expected}, not {value!r}")
