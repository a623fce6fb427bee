"""What glmt must know about some settings. The others are arguments of constructors, which check them."""

import math
from typing import Any, NamedTuple

from glmt_lobes.core.errors import BadValue, check_numbers


class Option(NamedTuple):
    #: The least and greatest number, a list of choices, or `str` for text that is taken as typed.
    allowed: Any = None
    optional: bool = False  #: It may be null.
    may_change: bool = False  #: A run continues with another value.
    compared: bool = True  #: Runs that differ in it are different systems.


MISSING_LABELS = ["no_events", "unlabelled", "skip"]
_COUNT = (1, 10**9)
_INCIDENTAL = Option(may_change=True, compared=False)
# The data and the starting weights are compared by their content, and not by their path.
_PATH = _INCIDENTAL._replace(allowed=str)
OPTIONS = {
    "seed": Option((0, 2**32 - 1), compared=False),
    "system": Option(str, compared=False),
    "outside_data": Option(str),
    **dict.fromkeys(["data_folder", "output_folder", "cache_folder", "device"], _PATH),
    **dict.fromkeys(["pretrained_ps", "pretrained_front_end", "start_from", "split_from"], _PATH),
    "pseudo_labels_from": _PATH,
    **dict.fromkeys(["subsets", "trust_code", "noprogressbar", "tensorboard", "tune_decoding"], _INCIDENTAL),
    **dict.fromkeys(["label_column", "file_column"], _PATH),
    "skip_unnamed_events": _INCIDENTAL,
    "missing_labels": _INCIDENTAL._replace(allowed=MISSING_LABELS, optional=True),
    "channel": _INCIDENTAL._replace(allowed=(1, 1024), optional=True),
    "distributed_backend": _INCIDENTAL._replace(allowed=["auto", "gloo", "nccl", "mpi"]),
    "num_workers": _INCIDENTAL._replace(allowed=(0, 256), optional=True),
    "ckpt_interval_minutes": _INCIDENTAL._replace(allowed=(0.0, math.inf)),
    "precision": Option(["auto", "fp32", "bf16"], may_change=True),
    "number_of_epochs": Option(_COUNT, may_change=True),
    "min_steps_per_epoch": Option(_COUNT),
    "max_unlabelled_clips": Option(_COUNT, optional=True),
    "rounds": Option((1, 20)),
    **dict.fromkeys(["max_steps_per_epoch", "encoder_size"], Option(_COUNT, optional=True)),
    "max_grad_norm": Option((-math.inf, math.inf), optional=True),
    "collar": Option((1e-3, 600)),
    "max_false_alarms": _INCIDENTAL._replace(allowed=(0.0, math.inf), optional=True),
    "lr": Option((1e-12, 1e12)),
    "window_seconds": Option((0.1, 600)),
    "validation_share": Option((1e-6, 0.9)),
    "held_out_strong_share": Option((0.0, 0.9)),
}


def option(key: str) -> Option:
    """Of a setting, or of the top-level one that a dotted name is part of."""
    return OPTIONS.get(key.split(".")[0], Option())


def check_value(key: str, value: Any, default: Any = None) -> None:
    """Raise BadValue for a value that the table rules out, or else that is not of its default's kind."""
    allowed, optional, *_ = option(key)
    if allowed is str or (optional and value is None):
        return
    if isinstance(allowed, tuple):
        check_numbers(*allowed, **{key: value})
    elif allowed and value not in allowed:
        raise BadValue(f"{key} must be one of {', '.join(allowed)}, not {value!r}")
    elif isinstance(default, bool) and not isinstance(value, bool):
        raise BadValue(f"{key} must be true or false, not {value!r}")
    elif isinstance(default, int | float) and not isinstance(value, int | float):
        raise BadValue(f"{key} must be a number, not {value!r}")
    elif isinstance(default, dict) and not isinstance(value, dict):
        raise BadValue(f"{key} must be a mapping such as {{name: value}}, not {value!r}")
