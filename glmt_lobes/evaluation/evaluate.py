"""What `glmt evaluate` does, for prediction files and for a model."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import ClipScores, DecodeSettings
from glmt_lobes.data.names import find_audio, match_names
from glmt_lobes.decoding.decode import ScoreSet
from glmt_lobes.evaluation.counts import COLLAR
from glmt_lobes.evaluation.metrics import Figures, Output, score
from glmt_lobes.evaluation.predictions import Submission, make_reference, read_scorable, read_task, respelled

log = logging.getLogger(__name__)


def evaluate_predictions(
    reference: Path,
    predictions: Path,
    durations: Path | None = None,
    operating_points: Path | None = None,
    skip_unlisted: bool = False,
    collar: float = COLLAR,
) -> Figures:
    if operating_points is not None and durations is None:
        raise GlmtError("PSDS counts false positives an hour, so --operating_points needs --durations")
    notes: list[str] = []
    submission = Submission(predictions, operating_points)
    truth = replace(read_task(reference, submission, durations, notes), collar=collar)
    remedy = "list them there, with no event if they have none, or pass --skip_unlisted"
    output = submission.output(truth, math.inf if skip_unlisted else 0, remedy, notes)
    return {**score(truth, output), "notes": list(dict.fromkeys(notes))}


def evaluate_model(
    reference: Path,
    audio: Path,
    score_file: Callable[[Path], ClipScores],
    settings: DecodeSettings,
    collar: float = COLLAR,
) -> Figures:
    """Score the reference's clips whose audio is under the folder `audio`."""
    notes: list[str] = []
    if not audio.is_dir():
        raise GlmtError(f"{audio} is not a folder")
    table = respelled(read_scorable(reference, audio), settings.thresholds.keys(), notes)
    files = {path.relative_to(audio).as_posix(): path for path in find_audio(audio)}
    matches = match_names(table.names, files)
    scores = {}
    for name, match in tqdm(matches.items(), "Scoring", unit="clip", disable=None, leave=False):
        try:
            scores[name] = score_file(files[match])
        except GlmtError as error:
            log.warning("%s", error)
    if not scores:
        raise GlmtError(f"{audio} has no readable audio for any clip of {reference}")
    if missing := [name for name in table.names if name not in scores]:
        notes.append(
            f"{len(missing):,} clip(s), such as {missing[0]!r}, have no readable audio and are not scored."
        )
    if unlisted := files.keys() - matches.values():
        notes.append(f"{len(unlisted):,} audio file(s), such as {min(unlisted)!r}, are not in the reference.")
    truth = make_reference(table, {name: item.duration for name, item in scores.items()})
    truth = replace(truth, collar=collar)
    if unknown := [label for label in truth.labels if label not in settings.thresholds]:
        notes.append(f"These classes score 0, as the model does not have them: {', '.join(unknown)}.")
    output = Output.from_scores(ScoreSet([scores[name] for name in truth.names]), settings, truth)
    return {**score(truth, output), "notes": notes}
