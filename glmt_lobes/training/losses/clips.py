"""Losses on clip scores. Which clips count comes from the clips' own flags."""

from operator import attrgetter
from typing import Any

from glmt_lobes.data.batches import Batch
from glmt_lobes.training.losses.terms import Loss, Outputs, Term, cross_entropy


class ClipLoss(Loss):
    """Cross-entropy against the tags of labelled clips.

    Arguments
    ---------
    scores : str
        Which of the outputs, such as `student.instance_clip`.
    on_strong : bool
        Whether clips with events count too.
    whole_batch : bool
        Average over all clips, as Guided Learning does, and not only over those that count.
    weight, schedule
        As for `Loss`.

    Example
    -------
    >>> ClipLoss("student.embedding_clip", weight=0.5).weight
    0.5
    """

    def __init__(self, scores: str, on_strong: bool = True, whole_batch: bool = False, **named: Any) -> None:
        super().__init__(**named)
        self.scores, self.on_strong, self.whole_batch = attrgetter(scores), on_strong, whole_batch

    def term(self, outputs: Outputs, batch: Batch) -> Term | None:
        if (scores := self.scores(outputs)) is None:
            return None
        counted = batch.has_tags if self.on_strong else batch.has_tags & ~batch.has_frames
        term = Term.masked(cross_entropy(scores, batch.tags), counted[:, None])
        return Term(term.total, scores.numel()) if self.whole_batch else term


class PseudoTagLoss(Loss):
    """Cross-entropy against another network's 0/1 tags on unlabelled clips, averaged over the whole batch.

    Arguments
    ---------
    scores, targets : str
        Which of the outputs learns, and which is thresholded at 0.5. No gradient reaches the latter.
    weight, schedule
        As for `Loss`.

    Example
    -------
    >>> PseudoTagLoss("student.clip", targets="teacher.clip").weight
    1.0
    """

    def __init__(self, scores: str, targets: str, **named: Any) -> None:
        super().__init__(**named)
        self.pair = attrgetter(scores, targets)

    def term(self, outputs: Outputs, batch: Batch) -> Term:
        scores, targets = self.pair(outputs)
        errors = cross_entropy(scores, (targets > 0.5).to(scores.dtype))
        return Term((errors * ~batch.has_tags[:, None]).sum(), scores.numel())


class GuideLoss(Loss):
    """Cross-entropy on unlabelled clips against the scores that PT gave them in step 1.

    Arguments
    ---------
    scores : str
        Which of the outputs.
    weight, schedule
        As for `Loss`.

    Example
    -------
    >>> GuideLoss("student.instance_clip").needs
    'guide'
    """

    needs = "guide"

    def __init__(self, scores: str, **named: Any) -> None:
        super().__init__(**named)
        self.scores = attrgetter(scores)

    def term(self, outputs: Outputs, batch: Batch) -> Term | None:
        if (scores := self.scores(outputs)) is None or batch.guide is None:
            return None
        return Term.masked(cross_entropy(scores, batch.guide), ~batch.has_tags[:, None])
