"""What `glmt tune` does to a run folder."""

from pathlib import Path
from typing import Any

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.decoding.store import read_decoding, write_decoding
from glmt_lobes.evaluation.search import Fit, fit_decoding, under_ceiling
from glmt_lobes.runs.results import Run


def fit_run(run: Run) -> Fit:
    """Reads validation only, and always starts from the untuned settings, so a second call agrees."""
    scores = run.scores(run.detector, "validation")
    return fit_decoding(run.clips("validation"), scores, run.settings("untuned_decoding"), run.collar)


def tune_run(folder: Path, max_false_alarms: float | None = None) -> dict[str, Any]:
    """Put fitted decoding in the run's model, score the run again, and return its new results."""
    run = Run(folder)
    model = run.folder / "model"
    if set(read_decoding(model).thresholds) != set(run.settings("decoding").thresholds):
        raise GlmtError(f"{model} is not this run's model: it has other classes")
    fit = fit_run(run)
    settings = fit.settings
    if max_false_alarms is not None:
        scores = run.scores(run.detector, "validation")
        settings = under_ceiling(run.clips("validation"), scores, settings, max_false_alarms)
    results = run.rescored(settings)
    results["tuning"] = {"metric": fit.metric, "untuned": fit.untuned, "held_out": fit.held_out}
    results["tuning"]["max_false_alarms"] = max_false_alarms
    write_decoding(model, settings)
    run.save(results)
    return results
