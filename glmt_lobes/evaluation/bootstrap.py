"""A system's figures on a test set and on resamples of it, for paired intervals."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from glmt_lobes.evaluation.counts import BY_IOU, Matching, event_counts, f1, segment_counts
from glmt_lobes.evaluation.metrics import (
    Output,
    event_tables,
    figures_of,
    operating_points,
    tagging_counts,
    threshold_free_figures,
)
from glmt_lobes.evaluation.psds import MOST_FALSE_POSITIVES_PER_HOUR, SCENARIOS
from glmt_lobes.evaluation.reference import Reference
from glmt_lobes.evaluation.threshold_free import THRESHOLD_FREE

RESAMPLES = 1000
#: Where PSD-ROC curves are read, in false positives an hour.
ROC_RATES = np.linspace(0, MOST_FALSE_POSITIVES_PER_HOUR, 401)
_RESAMPLES_AT_ONCE = 100


def resample_weights(clip_count: int) -> np.ndarray:
    """How often each resample draws each clip. It is the same on every call, which pairs the systems."""
    draws = np.random.default_rng(0).multinomial(clip_count, np.full(clip_count, 1 / clip_count), RESAMPLES)
    return draws.astype(float)


@dataclass(frozen=True)
class Measurement:
    """Each mapping has only the metrics that there is input for."""

    values: dict[str, float] = field(default_factory=dict)
    resampled: dict[str, np.ndarray] = field(default_factory=dict)
    by_class: dict[str, np.ndarray] = field(default_factory=dict)
    curves: dict[str, np.ndarray] = field(default_factory=dict)  #: The PSD-ROC at `ROC_RATES`.


def measure(
    reference: Reference, output: Output, scenarios: Collection[str], weights: np.ndarray | None
) -> Measurement:
    """The figures of `metrics.score` from the quick counts, and with `weights`, those of each resample."""
    counts = {"tagging": tagging_counts(reference, output)}
    if reference.events is not None and output.events is not None:
        tables = event_tables(reference, output.events)
        counts["event"] = event_counts(*tables, reference.shape, Matching(collar=reference.collar))
        counts["iou"] = event_counts(*tables, reference.shape, BY_IOU)
        counts["segment"] = segment_counts(*tables, reference.shape)
    found = Measurement(figures_of(counts, reference, output))
    for kind, count in counts.items():
        metric = f"{kind}_f1"
        found.by_class[metric] = f1(
            count.hits.sum(axis=0), count.predicted.sum(axis=0), count.actual.sum(axis=0)
        )
        if weights is not None:
            found.resampled[metric] = count.macro_f1(weights)
    if THRESHOLD_FREE.keys() & scenarios:
        found.values.update(threshold_free_figures(reference, output))
    if points := operating_points(reference, output):
        for metric in filter(SCENARIOS.__contains__, scenarios):
            result = points.psds(SCENARIOS[metric])
            found.values[metric] = result.value
            found.curves[metric] = result.plt.yp[np.searchsorted(result.plt.xp, ROC_RATES, side="right") - 1]
            if weights is not None:
                parts = np.split(weights, range(_RESAMPLES_AT_ONCE, len(weights), _RESAMPLES_AT_ONCE))
                found.resampled[metric] = np.concatenate(
                    [points.resampled(SCENARIOS[metric], p) for p in parts]
                )
    return found


def paired_difference(
    system: Sequence[Measurement], baseline: Sequence[Measurement], metric: str
) -> tuple[float, tuple[float, float]]:
    """The difference between the means over seeds, and its 95% percentile interval."""
    values = [np.mean([seed.values[metric] for seed in side]) for side in (system, baseline)]
    draws = [np.mean([seed.resampled[metric] for seed in side], axis=0) for side in (system, baseline)]
    low, high = np.quantile(draws[0] - draws[1], [0.025, 0.975])
    return float(values[0] - values[1]), (float(low), float(high))
