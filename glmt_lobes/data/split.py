"""Choose whole recordings to validate on, where a corpus has no validation set."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from glmt_lobes.core.types import Clip


def choose_validation(pool: Sequence[Clip], labelled: Iterable[Clip], share: float) -> list[Clip]:
    """About `share` of the pool's duration, with as many classes as fit; empty if none can be spared.

    `labelled` is all labelled training audio, and keeps a recording of every class. The choice goes
    by the audio's content, so no seed, name or order of rows changes it.
    """
    # Copies of one recording leave training together.
    tags_of: defaultdict[str, set[str]] = defaultdict(set)
    for clip in labelled:
        tags_of[clip.digest] |= clip.tags or set()
    left = Counter(label for tags in tags_of.values() for label in tags)
    candidates = sorted({clip.digest: clip for clip in pool}.values(), key=lambda clip: clip.digest)
    room = share * sum(clip.duration for clip in candidates)
    chosen: dict[str, Clip] = {}

    def take_one(clips: Iterable[Clip], must_fit: bool = True) -> None:
        """The first that training can spare."""
        nonlocal room
        for clip in clips:
            tags = tags_of[clip.digest]
            is_spare = len(chosen) + 1 < len(candidates) and all(left[label] > 1 for label in tags)
            if clip.digest not in chosen and is_spare and not (must_fit and clip.duration > 2 * room):
                chosen[clip.digest] = clip
                left.subtract(tags)
                room -= clip.duration
                break

    with_class = defaultdict(list)
    for clip in candidates:
        for label in clip.tags or ():
            with_class[label].append(clip)
    # The commonest classes first: a rare one needs its few recordings for training.
    for label in sorted(with_class, key=lambda label: (-len(with_class[label]), label)):
        if not any(clip.digest in chosen for clip in with_class[label]):
            take_one(with_class[label])
    if not chosen:
        by_length = sorted((clip for clip in candidates if clip.tags), key=lambda clip: clip.duration)
        take_one(by_length, must_fit=False)
        if not chosen:
            return []
    for clip in candidates:
        take_one([clip])
    return sorted(chosen.values(), key=lambda clip: clip.name)
