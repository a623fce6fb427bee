"""The quick figures by which epochs, detectors and decoding are chosen."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glmt_lobes.core.types import Clip, ClipScores, DecodeSettings, Event
from glmt_lobes.decoding.decode import ScoreSet
from glmt_lobes.decoding.settings import with_sensitivity
from glmt_lobes.decoding.table import EventTable
from glmt_lobes.evaluation.counts import BY_IOU, COLLAR, Counts, event_counts, tag_counts, tag_matrix
from glmt_lobes.evaluation.reference import Reference


def tagging_f1(clips: Sequence[Clip], clip_scores: np.ndarray, labels: Sequence[str]) -> float:
    """Macro F1 of `[clip, class]` scores at 0.5."""
    return float(tag_counts(tag_matrix((clip.tags for clip in clips), labels), clip_scores > 0.5).macro_f1())


def truth_of(clips: Sequence[Clip], labels: Sequence[str]) -> EventTable:
    """For clips with tags only, in the form of `as_tags`."""
    if clips[0].events is None:
        return EventTable.from_events(
            ([Event(tag, 0, 1) for tag in clip.tags or ()] for clip in clips), labels
        )
    return EventTable.from_events((clip.events or () for clip in clips), labels)


def as_tags(events: EventTable) -> EventTable:
    """One like event for each clip and class that has any, so that tags are counted as events are."""
    events = events[np.unique([events.point, events.clip, events.label], axis=1, return_index=True)[1]]
    return replace(events, onset=np.zeros(len(events)), offset=np.ones(len(events)))


def quick_counts(
    clips: Sequence[Clip], scores: ScoreSet, settings: DecodeSettings, collar: float = COLLAR
) -> Counts:
    """By the metric that suits the clips. With tags only, of the tags that the detected events imply."""
    predicted, matching = scores.decode(settings), Reference.from_clips(clips, collar=collar).matching
    predicted = as_tags(predicted) if clips[0].events is None else predicted
    return event_counts(truth_of(clips, scores.labels), predicted, (len(clips), len(scores.labels)), matching)


def selection_score(
    clips: Sequence[Clip], scores: Sequence[ClipScores], settings: DecodeSettings, collar: float = COLLAR
) -> float:
    """The macro F1 of `quick_counts`. NaN if a score is."""
    if not all(item.is_finite for item in scores):
        return float("nan")
    tried, score_set = [settings], ScoreSet(scores)
    if not settings.edges and Reference.from_clips(clips).matching.metric == BY_IOU.metric:
        # At one half, short events that touch are merged, so a barely trained network can look the best.
        tried += [with_sensitivity(settings, sensitivity) for sensitivity in (0.3, 0.1)]
    return float(np.mean([quick_counts(clips, score_set, each, collar).macro_f1() for each in tried]))
