"""What a loss gets and gives, and the arithmetic that the losses share."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from torch import Tensor

from glmt_lobes.core.errors import check_numbers
from glmt_lobes.data.batches import Batch
from glmt_lobes.lobes.network import HeadScores

_EPSILON = 1e-7


class Outputs(NamedTuple):
    """What `compute_forward` hands to the losses.

    Arguments
    ---------
    student : HeadScores
        The scores of the network that learns.
    teacher : HeadScores, optional
        The teacher's, for the same batch.
    unmixed_teacher : HeadScores, optional
        The teacher's for `batch.unmixed`, where it scored the clips before mixup.

    Example
    -------
    >>> Outputs(student=None).teacher is None
    True
    """

    student: HeadScores
    teacher: Any = None
    unmixed_teacher: HeadScores | None = None


class Term(NamedTuple):
    """A mean, as its sum and count, so that several processes can share one denominator.

    Arguments
    ---------
    total : torch.Tensor
        The sum, a scalar with a gradient.
    count : torch.Tensor or number
        How many values went into it. It may be 0.

    Example
    -------
    >>> import torch
    >>> Term.masked(torch.tensor([1.0, 2.0, 4.0]), torch.tensor([True, False, True]))
    Term(total=tensor(5.), count=tensor(2))
    """

    total: Tensor
    count: Tensor | float  # type: ignore[assignment]

    @classmethod
    def masked(cls, values: Tensor, mask: Tensor) -> "Term":
        """The mean of `values` where `mask`, which is broadcast to them, is true."""
        mask = mask.expand_as(values)
        return cls((values * mask).sum(), mask.sum())


def cross_entropy(scores: Tensor, targets: Tensor) -> Tensor:
    """Binary cross-entropy of each score. PyTorch's raises on a NaN; here the step is skipped instead.

    Arguments
    ---------
    scores, targets : torch.Tensor
        From 0 to 1, of one shape.

    Example
    -------
    >>> import torch
    >>> cross_entropy(torch.tensor([0.5]), torch.tensor([1.0]))
    tensor([0.6931])
    """
    scores = scores.clamp(0, 1)
    return -(targets * (scores + _EPSILON).log() + (1 - targets) * (1 - scores + _EPSILON).log())


class Loss:
    """A loss with a weight and a schedule. A subclass adds `term(outputs, batch)`.

    It may return None where the batch or the network lacks its input.

    Arguments
    ---------
    weight : float
        Multiplies the term. With 0, the loss is left out.
    schedule : callable, optional
        From the epochs done to a further factor.

    Example
    -------
    >>> class Sparsity(Loss):
    ...     def term(self, outputs, batch):
    ...         return Term.masked(outputs.student.frames, outputs.student.mask)
    >>> Sparsity(weight=0.1).weight
    0.1
    """

    needs: str | None = None  #: "guide" from step 1, "embeddings" from an encoder, or "strong labels".
    term: Callable[..., Term | None]

    def __init__(self, weight: float = 1.0, schedule: Callable[[float], float] | None = None) -> None:
        super().__init__()
        self.weight, self.schedule = int(weight) if isinstance(weight, bool) else weight, schedule
        check_numbers(0.0, weight=self.weight)

    def forward(self, outputs: Any, batch: Batch) -> Term | None:
        if (term := self.term(outputs, batch)) is None:
            return None
        weight = self.weight * self.schedule(batch.epochs_done) if self.schedule else self.weight
        return term if weight == 1 else Term(term.total * weight, term.count)

    __call__ = forward


def active(losses: Mapping[str, Any]) -> dict[str, Any]:
    return {name: loss for name, loss in losses.items() if not isinstance(loss, Loss) or loss.weight}


def needing(need: str, losses: Mapping[str, Any]) -> list[str]:
    return [name for name, loss in active(losses).items() if getattr(loss, "needs", None) == need]
