"""Decode and measure every system of a group in each of the ways that the tables show."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np
from tqdm import tqdm

from glmt_lobes.core.types import DecodeSettings
from glmt_lobes.decoding.decode import ScoreSet
from glmt_lobes.decoding.settings import FIXED_WINDOW
from glmt_lobes.evaluation.bootstrap import Measurement, measure, resample_weights
from glmt_lobes.evaluation.metrics import Output
from glmt_lobes.evaluation.psds import SCENARIOS
from glmt_lobes.evaluation.threshold_free import THRESHOLD_FREE
from glmt_lobes.reporting.systems import BASELINE, ComparisonGroup
from glmt_lobes.runs.results import Run
from glmt_lobes.runs.tuning import fit_run

UNTUNED, TUNED, FIXED, ADAPTIVE, GIVEN = "untuned", "tuned", "fixed", "adaptive", "as given"
_EVERY_PSDS = (*SCENARIOS, *THRESHOLD_FREE)


@dataclass
class Row:
    """One system under one decoding."""

    name: str
    decoding: str
    detector: str | None = None
    #: For each test set, a measurement for each seed.
    seeds: dict[str, list[Measurement]] = field(default_factory=lambda: defaultdict(list))

    def having(self, metric: str, split: str) -> list[Measurement]:
        return [seed for seed in self.seeds.get(split, []) if metric in seed.values]


def measure_rows(group: ComparisonGroup) -> list[Row]:
    weights = {group.held_out: resample_weights(len(group.references[group.held_out].names))}
    rows: dict[tuple[int, str, str], Row] = {}
    runs = [(system, run) for system in group.systems for run in system.runs]
    for system, run in tqdm(runs, "Scoring", unit="run", disable=None, leave=False):
        for detector in system.detectors:
            decodings = _decodings(run, detector)
            for split in group.references:
                for decoding, found in _measure(run, detector, split, decodings, weights.get(split)).items():
                    name = system.name(detector if decoding in (FIXED, ADAPTIVE) else None)
                    row = rows.setdefault((id(system), name, decoding), Row(name, decoding, detector))
                    row.seeds[split].append(found)
    for name, outputs in group.outsiders.items():
        row = rows[0, name, GIVEN] = Row(name, GIVEN)
        for split, output in outputs.items():
            row.seeds[split].append(measure(group.references[split], output, _EVERY_PSDS, weights.get(split)))
    order = [
        *(name for s in group.systems for name in map(s.name, [None, *s.detectors])),
        *group.outsiders,
    ]
    return sorted(rows.values(), key=lambda row: order.index(row.name))


def _decodings(run: Run, detector: str) -> dict[str, DecodeSettings]:
    untuned = run.settings("untuned_decoding")
    decodings = {}
    if detector == run.detector:
        decodings[UNTUNED] = untuned
        decodings[TUNED] = run.settings("decoding") if run.results["tuning"] else fit_run(run).settings
    if untuned.edges:  # The paper's windows are no part of that decoder.
        return decodings
    # As in the paper's Table 2, the baseline's fixed window is its own.
    is_own_fixed = detector == BASELINE and len(set(untuned.windows.values())) == 1
    fixed = untuned.windows if is_own_fixed else dict.fromkeys(untuned.windows, FIXED_WINDOW)
    decodings[FIXED] = replace(untuned, windows=fixed, gaps={})
    decodings[ADAPTIVE] = replace(untuned, windows=run.results["adaptive_windows"], gaps={})
    return decodings


def _measure(
    run: Run, detector: str, split: str, decodings: dict[str, DecodeSettings], weights: np.ndarray | None
) -> dict[str, Measurement]:
    reference, scores = run.reference(split), ScoreSet(run.scores(detector, split))
    found: dict[str, Measurement] = {}
    for decoding, settings in decodings.items():
        if twins := [other for other in found if decodings[other] == settings]:
            found[decoding] = found[twins[0]]
        else:
            scenarios = _EVERY_PSDS if decoding in (UNTUNED, TUNED) else ("psds1", "psds2")
            found[decoding] = measure(
                reference, Output.from_scores(scores, settings, reference), scenarios, weights
            )
    return found
