"""What `glmt evaluate` does, for prediction files and for a model."""

import logging
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import ClipScores, DecodeSettings
from glmt_lobes.data.formats.common import LabelOptions
from glmt_lobes.data.names import PassedOver, find_audio, match_names
from glmt_lobes.data.subset import doubt_about_unlisted
from glmt_lobes.decoding.decode import ScoreSet
from glmt_lobes.evaluation.counts import COLLAR
from glmt_lobes.evaluation.metrics import Figures, Output, score
from glmt_lobes.evaluation.predictions import (
    Submission,
    make_reference,
    read_reference,
    read_task,
    respelled,
    with_silent,
)
from glmt_lobes.evaluation.score_tables import holds_scores

log = logging.getLogger(__name__)


def evaluate_predictions(
    reference: Path,
    predictions: Path,
    durations: Path | None = None,
    operating_points: Path | None = None,
    skip_unlisted: bool = False,
    collar: float = COLLAR,
    options: LabelOptions | None = None,
) -> Figures:
    options = options or LabelOptions()
    if operating_points is not None and durations is None and not holds_scores(operating_points):
        raise GlmtError("PSDS counts false positives an hour, so --operating_points needs --durations")
    notes: list[str] = []
    submission = Submission(predictions, operating_points, options)
    truth = replace(read_task(reference, submission, durations, options, notes), collar=collar)
    remedy = "pass --missing_labels no_events if they have none, or else --skip_unlisted"
    skip_unlisted |= options.missing_labels is not None
    output = submission.output(truth, math.inf if skip_unlisted else 0, remedy, notes)
    return {**score(truth, output), "notes": list(dict.fromkeys(notes))}


def evaluate_model(
    reference: Path,
    audio: Path,
    score_files: Callable[[list[Path]], Iterable[ClipScores | GlmtError]],
    settings: DecodeSettings,
    collar: float = COLLAR,
    options: LabelOptions | None = None,
) -> Figures:
    """Score the reference's clips whose audio is under the folder `audio`."""
    notes: list[str] = []
    if not audio.is_dir():
        raise GlmtError(f"{audio} is not a folder")
    options, passed_over = options or LabelOptions(), PassedOver()
    files = find_audio(audio, passed_over)
    notes += (f"Cannot read {folder}." for folder in passed_over.unreadable)
    table = respelled(read_reference(reference, options, files), settings.thresholds.keys(), notes)
    matches = match_names(table.names, files)
    unlisted = sorted(files.keys() - matches.values())
    if options.missing_labels == "no_events":
        table, matches, unlisted = (
            with_silent(table, unlisted),
            matches | {name: name for name in unlisted},
            [],
        )
    # A table picks its recordings. A folder of tracks may just lack those of the silent ones.
    elif (
        reference.is_dir()
        and not options.missing_labels
        and (doubt := doubt_about_unlisted(unlisted, len(matches)))
    ):
        raise GlmtError(doubt)
    scores = {}
    results = score_files([files[match] for match in matches.values()])
    for name, result in zip(
        matches, tqdm(results, "Scoring", len(matches), False, unit="clip", disable=None), strict=True
    ):
        if isinstance(result, GlmtError):
            log.warning("%s", result)
        else:
            scores[name] = result
    if not scores:
        raise GlmtError(f"{audio} has no readable audio for any clip of {reference}")
    if missing := [name for name in table.names if name not in scores]:
        notes.append(
            f"{len(missing):,} clip(s), such as {missing[0]!r}, have no readable audio and are not scored."
        )
    if unlisted:
        notes.append(f"{len(unlisted):,} audio file(s), such as {min(unlisted)!r}, are not in the reference.")
    truth = make_reference(table, {name: item.duration for name, item in scores.items()})
    truth = replace(truth, collar=collar)
    if unknown := [label for label in truth.labels if label not in settings.thresholds]:
        notes.append(f"These classes score 0, as the model does not have them: {', '.join(unknown)}.")
    output = Output.from_scores(ScoreSet([scores[name] for name in truth.names]), settings, truth)
    return {**score(truth, output), "notes": notes}
