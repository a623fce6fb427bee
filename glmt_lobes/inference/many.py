"""Many recordings at once: short ones share batches, and each core takes recordings of its own."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import Clip, ClipScores, DecodeSettings, Event
from glmt_lobes.data.audio import stream_audio
from glmt_lobes.decoding.decode import ScoreSet
from glmt_lobes.inference.backlog import Backlog
from glmt_lobes.inference.events import by_onset, decode_pieces
from glmt_lobes.inference.windows import WindowScorer, joined

_GROUP_BYTES, _GROUP_FILES = 2**23, 256
#: A larger recording is shared among the cores, so that none is left with it while the others wait.
_LARGE_BYTES = 2**25


class Source(NamedTuple):
    name: str
    blocks: Iterable[np.ndarray]  #: Not read until their turn.
    size: int  #: In bytes, as a measure of the work.

    @classmethod
    def of_file(cls, path: Path | str, blocks: Iterable[np.ndarray]) -> "Source":
        with suppress(OSError):  # Reading it will say what is wrong.
            return cls(str(path), blocks, os.stat(path).st_size)  # noqa: PTH116
        return cls(str(path), blocks, 0)


def file_sources(paths: Iterable[Path | str], sample_rate: int, channel: int | None) -> Iterator[Source]:
    return (Source.of_file(path, stream_audio(Path(path), sample_rate, channel=channel)) for path in paths)


def raising(results: Iterable[Any]) -> Iterator[Any]:
    """The results, up to the first that is an error."""
    for result in results:
        if isinstance(result, GlmtError):
            raise result
        yield result


def score_each(scorer: WindowScorer, sources: Iterable[Source]) -> Iterator[ClipScores | GlmtError]:
    return _each(scorer, sources, lambda clips: clips, lambda pieces: joined(list(pieces)))


def score_clips(scorer: WindowScorer, clips: Iterable[Clip]) -> Iterator[ClipScores]:
    rate = scorer.grid.sample_rate
    sources = (
        Source.of_file(clip.audio, stream_audio(clip.audio, rate, clip.start, clip.duration, clip.channel))
        for clip in clips
    )
    return raising(score_each(scorer, sources))


def score_paths(
    scorer: WindowScorer, paths: Iterable[Path], channel: int | None = None
) -> Iterator[ClipScores | GlmtError]:
    return score_each(scorer, file_sources(paths, scorer.grid.sample_rate, channel))


def detect_each(
    scorer: WindowScorer, sources: Iterable[Source], settings: DecodeSettings
) -> Iterator[list[Event] | GlmtError]:
    """Each recording's events by onset, or why it has none. A long one's scores are not kept."""
    return _each(
        scorer,
        sources,
        lambda clips: ScoreSet(clips).events(settings),
        lambda pieces: by_onset(decode_pieces(pieces, settings), scorer.labels),
    )


def _each(
    scorer: WindowScorer,
    sources: Iterable[Source],
    of_clips: Callable[[list[ClipScores]], Sequence[Any]],
    of_pieces: Callable[[Iterator[ClipScores]], Any],
) -> Iterator[Any]:
    def work(scorer: WindowScorer, group: list[Source]) -> list[Any]:
        results, short = list[Any](), {}
        for source in group:
            try:
                audio = Backlog(source.blocks)
                if (samples := scorer.if_short(audio, source.name)) is not None:
                    short[len(results)] = samples
                results.append(of_pieces(scorer.windowed(audio)) if samples is None else None)
            except GlmtError as error:
                results.append(error)
        for place, result in zip(
            short, of_clips(scorer.whole(list(short.values()))) if short else (), strict=True
        ):
            results[place] = result
        return results

    alone = partial(work, replace(scorer, workers=1))
    for is_large, alike in groupby(sources, key=lambda source: source.size > _LARGE_BYTES):
        groups = list(_groups(alike))
        if is_large or len(groups) < 2 * scorer.workers:
            yield from (result for group in groups for result in work(scorer, group))
        else:
            with scorer.network.sharing(scorer.workers) as shared:
                yield from (result for results in shared(alone, groups) for result in results)


def _groups(sources: Iterable[Source]) -> Iterator[list[Source]]:
    group, size = list[Source](), 0
    for source in sources:
        if group and (size + source.size > _GROUP_BYTES or len(group) == _GROUP_FILES):
            yield group
            group, size = [], 0
        group.append(source)
        size += source.size
    yield group
