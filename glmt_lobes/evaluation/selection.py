"""The quick figures by which epochs and detectors are chosen."""

from collections.abc import Sequence

import numpy as np

from glmt_lobes.core.types import Clip, ClipScores, DecodeSettings
from glmt_lobes.decoding.decode import ScoreSet
from glmt_lobes.decoding.table import EventTable
from glmt_lobes.evaluation.counts import Counts, event_counts, tag_counts, tag_matrix, tally


def tagging_f1(clips: Sequence[Clip], clip_scores: np.ndarray, labels: Sequence[str]) -> float:
    """Macro F1 of `[clip, class]` scores at 0.5."""
    return float(tag_counts(tag_matrix((clip.tags for clip in clips), labels), clip_scores > 0.5).macro_f1())


def quick_counts(clips: Sequence[Clip], scores: ScoreSet, settings: DecodeSettings) -> Counts:
    """Of events; for clips with tags only, of the tags that the detected events imply."""
    shape = (len(clips), len(scores.labels))
    predicted = scores.decode(settings)
    if clips[0].events is None:
        return tag_counts(
            tag_matrix((clip.tags for clip in clips), scores.labels), tally(predicted, shape) > 0
        )
    reference = EventTable.from_events((clip.events or () for clip in clips), scores.labels)
    return event_counts(reference, predicted, shape)


def selection_score(clips: Sequence[Clip], scores: Sequence[ClipScores], settings: DecodeSettings) -> float:
    """Macro event F1, or macro tagging F1 for clips with tags only. NaN if a score is."""
    if not all(item.is_finite for item in scores):
        return float("nan")
    return float(quick_counts(clips, ScoreSet(scores), settings).macro_f1())
