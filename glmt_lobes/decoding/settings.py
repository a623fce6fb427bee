"""The YAML's `decoding:` entry as settings for each class."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, get_args

import numpy as np

from glmt_lobes.core.errors import GlmtError, check_numbers, reporting
from glmt_lobes.core.types import DecodeSettings, Event, FrameGrid, Gate

PAPER_GRID = FrameGrid(hop=255, sample_rate=16000)
#: The paper's Table 1, in frames of `PAPER_GRID`.
DESED_WINDOWS = {
    "Alarm_bell_ringing": 18,
    "Blender": 52,
    "Cat": 29,
    "Dishes": 11,
    "Dog": 15,
    "Electric_shaver_toothbrush": 161,
    "Frying": 196,
    "Running_water": 80,
    "Speech": 18,
    "Vacuum_cleaner": 177,
}
FIXED_WINDOW = PAPER_GRID.seconds(33)
#: Beta in the paper's Equation 2.
WINDOW_PER_DURATION = 1 / 3
LONGEST_WINDOW = 600.0
#: Peaks are dropped if they are under half as long as this quantile of the class's training events.
SHORT_QUANTILE = 0.05

DEFAULTS = {
    "gate": "hard",
    "threshold": 0.5,
    "clip_threshold": 0.5,
    "clip_thresholds": {},
    "window": "adaptive",
    "median_passes": 2,
    "gap": None,
    "edge": None,
}


def adaptive_windows(labels: Sequence[str], strong_events: Iterable[Event]) -> dict[str, float]:
    """Table 1 for DESED's classes, else Equation 2, else the fixed window; in seconds."""
    if set(labels) == set(DESED_WINDOWS):
        return {label: PAPER_GRID.seconds(DESED_WINDOWS[label]) for label in labels}
    durations = _durations(strong_events)
    return {
        label: fmean(durations[label]) * WINDOW_PER_DURATION if label in durations else FIXED_WINDOW
        for label in labels
    }


def shortest_lengths(labels: Sequence[str], strong_events: Iterable[Event]) -> dict[str, float]:
    durations = _durations(strong_events)
    return {
        label: min(float(np.quantile(durations.get(label, 0), SHORT_QUANTILE)) / 2, 300) for label in labels
    }


def _durations(events: Iterable[Event]) -> dict[str, list[float]]:
    durations = defaultdict(list)
    for event in events:
        durations[event.label].append(event.offset - event.onset)
    return durations


def build_settings(
    spec: Mapping[str, Any], labels: Sequence[str], strong_events: Iterable[Event]
) -> DecodeSettings:
    for key in spec:
        if key not in DEFAULTS:
            raise GlmtError(f"decoding has no setting {key!r}; it has {', '.join(DEFAULTS)}")
    spec = {**DEFAULTS, **spec}
    by_class = spec["clip_thresholds"] or {}
    if not isinstance(by_class, Mapping):
        raise GlmtError(f"decoding: clip_thresholds must map classes to numbers, not be {by_class!r}")
    # YAML reads a class called 1 as a number.
    by_class = {str(label): value for label, value in by_class.items()}
    if spec["window"] == "adaptive":
        windows = (adaptive_windows if spec["edge"] is None else shortest_lengths)(labels, strong_events)
    else:
        windows = dict.fromkeys(labels, FIXED_WINDOW if spec["window"] == "fixed" else spec["window"])
    settings = DecodeSettings(
        gate=spec["gate"],
        thresholds=dict.fromkeys(labels, spec["threshold"]),
        clip_thresholds={label: by_class.get(label, spec["clip_threshold"]) for label in labels},
        windows=windows,
        median_passes=spec["median_passes"],
        gaps={} if spec["gap"] is None else dict.fromkeys(labels, spec["gap"]),
        edges={} if spec["edge"] is None else dict.fromkeys(labels, spec["edge"]),
    )
    check_settings(settings, "decoding")
    return settings


def check_settings(settings: DecodeSettings, source: str) -> None:
    """Refuse settings that would decode to nonsense, naming where they came from."""
    for name, allowed in (("gate", get_args(Gate)), ("median_passes", (1, 2))):
        if (value := getattr(settings, name)) not in allowed or isinstance(value, float):
            raise GlmtError(f"{source}: {name} must be one of {', '.join(map(str, allowed))}, not {value!r}")
    if settings.edges and settings.gate == "hard":
        raise GlmtError(f"{source}: with an edge, the gate is soft or none, as a hard one would cut events")
    for name, values, highest in (
        ("edge", settings.edges or dict.fromkeys(settings.thresholds, 0), 0.99),
        ("threshold", settings.thresholds, 1),
        ("clip threshold", settings.clip_thresholds, 1),
        ("window in seconds", settings.windows, LONGEST_WINDOW),
        ("gap in seconds", {**dict.fromkeys(settings.thresholds, 0), **settings.gaps}, LONGEST_WINDOW),
    ):
        if missing := set(values) ^ set(settings.thresholds):
            raise GlmtError(f"{source}: {min(missing)} has some of its settings but not all")
        for label, value in values.items():
            with reporting(source):
                check_numbers(0.0, highest, **{f"the {name} of {label}": value})


def with_sensitivity(settings: DecodeSettings, sensitivity: float) -> DecodeSettings:
    """Move every threshold alike in log-odds. 0.5 changes nothing; 0.7 takes a threshold of 0.5 to 0.3."""
    if not 0 < sensitivity < 1:
        raise GlmtError(f"the sensitivity must be above 0 and below 1, not {sensitivity:g}")
    if sensitivity == 0.5:
        return settings
    odds = sensitivity / (1 - sensitivity)

    def moved(thresholds: Mapping[str, float]) -> dict[str, float]:
        return {label: value / (value + (1 - value) * odds) for label, value in thresholds.items()}

    return replace(
        settings, thresholds=moved(settings.thresholds), clip_thresholds=moved(settings.clip_thresholds)
    )
