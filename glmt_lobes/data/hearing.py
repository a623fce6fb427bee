"""Classes that lie above what a run's features hear."""

from collections.abc import Mapping
from typing import Any

from glmt_lobes.data.findings import Finding, Findings
from glmt_lobes.data.layout import TRAINING_SUBSETS
from glmt_lobes.data.spectrum import boxed_classes, native_rate, occupied_range
from glmt_lobes.data.subset import Subset

#: Files at higher rates are made for ultrasound, so their sound is worth a look.
_HIGHEST_COMMON_RATE = 48000


def check_hearing(subsets: Mapping[str, Subset], settings: Any, findings: Findings, may_stop: bool) -> bool:
    """Whether `settings` hear every class. If not there is a note, or a fault if they hear none."""
    training = [subsets[name] for name in TRAINING_SUBSETS if name in subsets]
    labelled = [clip for subset in training for clip in subset.recordings if clip.tags]
    features = settings["compute_features"]
    top = (features.get("f_max") if isinstance(features, Mapping) else None) or settings["sample_rate"] / 2
    classes = {tag for clip in labelled for tag in clip.tags or ()}
    above = {label: hz for label, hz in boxed_classes(labelled).items() if hz >= top}
    if (
        not above
        and labelled
        and any(rate > _HIGHEST_COMMON_RATE for subset in training for rate in subset.rates)
    ):
        found = occupied_range(labelled, native_rate(labelled))
        above = dict.fromkeys(classes, found.low) if found.is_complete and found.low >= top else {}
    if not above:
        return True
    text = (
        f"with sample_rate {settings['sample_rate']}, the features of `glmt train` stop at {top / 1000:g}"
        " kHz, and"
        f" can't hear {', '.join(sorted(above))}, from {min(above.values()) / 1000:.3g} kHz up:"
        " use `glmt fit`, which chooses a rate that does, or raise sample_rate and f_max"
    )
    (findings.faults if may_stop and above.keys() == classes else findings.notes).append(Finding(text))
    return False
