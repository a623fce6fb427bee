"""Choose audio to validate on, where a corpus has no validation set."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from glmt_lobes.core.lineage import Lineage, source_of
from glmt_lobes.core.types import Clip, Event
from glmt_lobes.data.names import split_suffix

_LEAST_EVENTS_TO_CUT = 10


def choose_validation(
    pool: Sequence[Clip],
    labelled: Iterable[Clip],
    share: float,
    is_stable: bool = False,
    earlier: Lineage | None = None,
) -> list[Clip]:
    """About `share` of the pool's duration, with as many classes as fit; empty if none can be spared.

    `labelled` is all labelled training audio, and keeps a recording of every class. The choice goes by the
    audio's content, so no seed, name or order of rows changes it. If it `is_stable`, then beyond one
    recording of each class, other recordings don't either. An `earlier` model's recordings keep their sides.
    """
    earlier, labelled = earlier or Lineage(), list(labelled)
    # Excerpts were picked as hard for a model. They are there to teach it, and would be an unfair test.
    whole = {source_of(clip) for clip in pool if clip.digest.startswith(source_of(clip))}
    fair = whole.union(earlier.validation)
    without_excerpts = [clip for clip in pool if source_of(clip) in fair]
    options = labelled, share, is_stable, earlier
    return _choose(without_excerpts, *options) or _choose(pool, *options)


def _choose(
    pool: Sequence[Clip], labelled: Sequence[Clip], share: float, is_stable: bool, earlier: Lineage
) -> list[Clip]:
    # Copies and excerpts of one recording leave training together, and stand here as one clip.
    members: dict[str, dict[str, Clip]] = defaultdict(dict)
    for clip in pool:
        members[source_of(clip)][clip.digest] = clip
    tags_of: defaultdict[str, set[str]] = defaultdict(set)
    for clip in labelled:
        tags_of[source_of(clip)] |= clip.tags or set()
    left = Counter(label for tags in tags_of.values() for label in tags)
    candidates = [
        Clip(
            "",
            Path(),
            source,
            0,
            sum(clip.duration for clip in own.values()),
            tags=frozenset().union(*(clip.tags or () for clip in own.values())),
        )
        for source, own in sorted(members.items())
    ]
    tested = set(earlier.validation)
    most = max(len(candidates) - 1, len(tested & members.keys()))
    room = whole_room = share * sum(clip.duration for clip in candidates)
    candidates = [clip for clip in candidates if clip.digest not in earlier.trained_until]
    chosen: dict[str, Clip] = {}

    def take_one(clips: Iterable[Clip], must_fit: bool = True) -> None:
        """The first that training can spare."""
        nonlocal room
        for clip in clips:
            tags = tags_of[clip.digest]
            is_spare = len(chosen) < most and all(left[label] > 1 for label in tags)
            if clip.digest not in chosen and is_spare and not (must_fit and clip.duration > 2 * room):
                chosen[clip.digest] = clip
                left.subtract(tags)
                room -= clip.duration
                break

    for clip in candidates:
        if clip.digest in tested:
            take_one([clip], must_fit=False)
    for clip in candidates if is_stable else ():
        # A digest is as good as a random number. By bad luck, a small corpus could lose most of its audio.
        if int(clip.digest[:8], 16) < share * 16**8 and room - clip.duration > -whole_room:
            take_one([clip], must_fit=False)
    if is_stable:  # Room for the classes that chance left out.
        room += whole_room / 2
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
    for clip in candidates if not (is_stable or tested & chosen.keys()) else ():
        take_one([clip])
    return sorted(
        (clip for source in chosen for clip in members[source].values()), key=lambda clip: clip.name
    )


def split_in_time(recording: Clip, share: float, earliest: float = 0.0) -> tuple[Clip, Clip] | None:
    """A recording's start to train on, and its end, with about `share` of its events, to validate on.

    The cut is in a pause, and the start keeps every class. None if there is no such place, or too few events.
    """
    events = sorted(recording.events or (), key=lambda event: event.onset)
    ended = list(accumulate((event.offset for event in events), max))
    firsts = {event.label: number for number, event in reversed(list(enumerate(events)))}
    places = [
        n for n in range(max(firsts.values(), default=0) + 1, len(events)) if events[n].onset > ended[n - 1]
    ]
    places = [n for n in places if events[n].onset > earliest]
    if len(events) < _LEAST_EVENTS_TO_CUT or not places:
        return None
    place = min(places, key=lambda number: abs(number - (1 - share) * len(events)))
    cut = max(round((ended[place - 1] + events[place].onset) / 2, 3), earliest)
    if not 0 < cut < recording.duration:
        return None

    def part(start: float, end: float, found: Sequence[Event]) -> Clip:
        moved = tuple(Event(e.label, round(e.onset - start, 6), round(e.offset - start, 6)) for e in found)
        name = f"{split_suffix(recording.name)[0]}@{start:.3f}-{end:.3f}{recording.audio.suffix}"
        tags = frozenset(event.label for event in found)
        return replace(recording, name=name, start=start, duration=end - start, tags=tags, events=moved)

    return part(0.0, cut, events[:place]), part(cut, recording.duration, events[place:])
