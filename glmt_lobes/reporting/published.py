"""The figures of Yen et al. (DCASE 2020), for test sets that are DESED's in full."""

from collections.abc import Mapping

from glmt_lobes.decoding.settings import DESED_WINDOWS
from glmt_lobes.evaluation.counts import COLLAR
from glmt_lobes.evaluation.reference import Reference

_DESED_CLIPS = {"validation": 1168, "eval": 692}
_COLUMNS = [(metric, split) for metric in ("event_f1", "segment_f1") for split in _DESED_CLIPS]
#: Tables 2 and 3, in percent, in the order of `_COLUMNS`.
_TABLES = {
    "fixed": {
        "Baseline": (34.37, 38.14, 69.07, 71.68),
        "GL-ps": (37.78, 37.26, 70.01, 72.44),
        "GL-MT-ps": (38.66, 39.90, 67.16, 68.91),
        "GL-MT-ms": (40.96, 42.20, 70.83, 73.35),
        "GL-MT-ema": (41.12, 44.40, 71.06, 74.70),
    },
    "adaptive": {
        "GL-ps": (45.05, 42.53, 70.81, 72.34),
        "GL-MT-ps": (45.42, 45.41, 69.04, 70.93),
        "GL-MT-ms": (45.68, 47.47, 71.96, 74.63),
        "GL-MT-ema": (45.65, 48.50, 71.87, 75.83),
    },
}
#: DESED's training clips in 2020.
_TRAINING_CLIPS = {"strong": 0, "synthetic": 2584, "weak": 1578, "unlabelled": 14412}


def training_difference(clips: Mapping[str, int] | None) -> str | None:
    """How a run's training data differ from those behind the published figures, to follow its name."""
    if clips is None:
        return "has no record of its training data, which may differ from that of the published rows"
    found = [
        f"{clips.get(name, 0):,} {name} clips for {count:,}"
        for name, count in _TRAINING_CLIPS.items()
        if clips.get(name, 0) != count
    ]
    return f"had other training data than the published rows of 2020: {', '.join(found)}" if found else None


def published_figures(
    windows: str, references: dict[str, Reference]
) -> dict[str, dict[tuple[str, str], float]]:
    """Each detector's fractions by metric and split; nothing for a set that isn't DESED's or lacks clips."""
    whole = {
        split
        for split, reference in references.items()
        if set(reference.labels) == set(DESED_WINDOWS)
        and reference.collar == COLLAR
        and len(reference.names) == reference.listed == _DESED_CLIPS[split]
    }
    return {
        detector: {
            column: value / 100 for column, value in zip(_COLUMNS, row, strict=True) if column[1] in whole
        }
        for detector, row in _TABLES[windows].items()
        if whole
    }
