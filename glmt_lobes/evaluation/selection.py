"""The quick figures by which epochs and detectors are chosen."""

from collections.abc import Sequence

import numpy as np

from glmt_lobes.core.types import Clip, ClipScores, DecodeSettings
from glmt_lobes.decoding.decode import ScoreSet
from glmt_lobes.decoding.table import EventTable
from glmt_lobes.evaluation.counts import event_counts, tag_counts, tag_matrix, tally


def tagging_f1(clips: Sequence[Clip], clip_scores: np.ndarray, labels: Sequence[str]) -> float:
    """Macro F1 of `[clip, class]` scores at 0.5."""
    return float(tag_counts(tag_matrix((clip.tags for clip in clips), labels), clip_scores > 0.5).macro_f1())


def selection_score(clips: Sequence[Clip], scores: Sequence[ClipScores], settings: DecodeSettings) -> float:
    """Macro event F1; for clips with tags only, the macro F1 of the tags that the events imply."""
    labels = scores[0].labels
    shape = (len(clips), len(labels))
    predicted = ScoreSet(scores).decode(settings)
    if clips[0].events is None:
        counts = tag_counts(tag_matrix((clip.tags for clip in clips), labels), tally(predicted, shape) > 0)
    else:
        reference = EventTable.from_events((clip.events or () for clip in clips), labels)
        counts = event_counts(reference, predicted, shape)
    return float(counts.macro_f1())
