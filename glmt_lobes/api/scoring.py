"""What `glmt evaluate` and `glmt tune` do."""

from functools import partial
from pathlib import Path
from typing import Any

from glmt_lobes.core.errors import GlmtError, check_numbers
from glmt_lobes.core.options import check_value
from glmt_lobes.data.formats.common import LabelOptions
from glmt_lobes.decoding.settings import with_sensitivity
from glmt_lobes.evaluation.counts import COLLAR
from glmt_lobes.evaluation.evaluate import evaluate_model, evaluate_predictions
from glmt_lobes.evaluation.score_tables import holds_scores
from glmt_lobes.inference.loading import open_model
from glmt_lobes.inference.many import score_paths
from glmt_lobes.reporting.summary import evaluation_text
from glmt_lobes.runs.results import Run
from glmt_lobes.runs.tuning import tune_run

Place = str | Path


class Evaluation(dict[str, Any]):
    """The object that `--json` prints. Its keys are attributes too, and it shows as the command's tables."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __repr__(self) -> str:
        return evaluation_text(self).rstrip()


def evaluate(
    reference: Place,
    predictions: Place | None = None,
    *,
    model: Place | None = None,
    audio: Place | None = None,
    durations: Place | None = None,
    operating_points: Place | None = None,
    scores: Place | None = None,
    skip_unlisted: bool = False,
    sensitivity: float = 0.5,
    collar: float = COLLAR,
    channel: int | None = None,
    device: str | None = None,
    trust_code: bool = False,
    **reading: Any,
) -> Evaluation:
    """Score any system's predictions, or a model on a folder of audio.

    Arguments
    ---------
    reference, predictions, model, audio, durations, operating_points, scores : path
        As for `glmt evaluate`. Give `predictions` or `scores`, or else `model` and `audio`.
    skip_unlisted, sensitivity, collar, channel, device, trust_code
        Likewise.
    **reading
        `label_column`, `file_column`, `skip_unnamed_events` and `missing_labels`.

    Example
    -------
    >>> evaluate("labels", model="first", audio="recordings").iou_f1  # doctest: +SKIP
    0.88
    """
    check_value("collar", collar)
    options = LabelOptions(**reading)
    if scores and (operating_points or model or not holds_scores(Path(scores))):
        problem = (
            "go with neither a model nor operating points"
            if operating_points or model
            else "must be a folder with a .tsv of onset, offset and the classes for each clip"
        )
        raise GlmtError(f"the scores {problem}")
    predictions, operating_points = predictions or scores, operating_points or scores
    if predictions and not model:
        psds = (Path(place) if place else None for place in (durations, operating_points))
        figures = evaluate_predictions(
            Path(reference), Path(predictions), next(psds), next(psds), skip_unlisted, collar, options
        )
    elif model and audio and not predictions:
        scorer, decoding = open_model(Path(model), device, trust_code)
        score_files, decoding = (
            partial(score_paths, scorer, channel=channel),
            with_sensitivity(decoding, sensitivity),
        )
        figures = evaluate_model(Path(reference), Path(audio), score_files, decoding, collar, options)
    else:
        raise GlmtError("give either predictions, or a model and audio")
    return Evaluation(figures)


def tune(run: Place | Run, *, max_false_alarms: float | None = None) -> Run:
    """Fit a run's decoding on its validation scores, and store it in its model. Returns the run as it now is.

    Arguments
    ---------
    run : path or Run
        One stage's folder, or what `fit` returned.
    max_false_alarms : float, optional
        Then raise the thresholds until validation has at most this many an hour.

    Example
    -------
    >>> tune("first", max_false_alarms=5).results["decoding"]["thresholds"]  # doctest: +SKIP
    {'Cough': 0.93}
    """
    check_numbers(0.0, max_false_alarms=max_false_alarms or 0)
    tune_run(Path(run), max_false_alarms)
    return Run(Path(run))
