"""A corpus that is ready to train on."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from glmt_lobes.core.types import Clip


@dataclass(frozen=True)
class Corpus:
    """Checked clips. A clip with `events` also has the `tags` that follow from them."""

    labels: tuple[str, ...]  #: Sorted.
    strong: tuple[Clip, ...]
    weak: tuple[Clip, ...]
    unlabelled: tuple[Clip, ...]
    #: "validation", and "eval" where there is one. A set's recordings all have events, or all only tags.
    test_sets: Mapping[str, tuple[Clip, ...]]
    #: How many clips each test set has with those whose audio is missing or unreadable.
    listed_clips: Mapping[str, int]
    #: A digest of each subset's audio and labels, which does not change when the corpus is moved.
    fingerprint: Mapping[str, str]
    recordings: tuple[Clip, ...] = ()  #: The training audio before long recordings were cut into windows.
    training_clips: Mapping[str, int] = field(default_factory=dict)  #: How many recordings each subset gave.

    @property
    def training(self) -> tuple[Clip, ...]:
        return self.strong + self.weak + self.unlabelled
