"""Which recordings a model has met, so that what follows from it keeps training and testing apart."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from glmt_lobes.core.errors import reporting
from glmt_lobes.core.files import read_versioned_json, write_json
from glmt_lobes.core.types import Clip

FILE_NAME, FORMAT_VERSION = "recordings.json", 1
_ID_LENGTH = 12
#: An excerpt's name has its span, and its source recording's id.
_EXCERPT = re.compile(rf"@(\d+\.\d+)-(\d+\.\d+)~([0-9a-f]{{{_ID_LENGTH}}})")


def place_in_source(path: Path, digest: str, start: float = 0.0) -> tuple[str, float]:
    """The id of the recording that a file is, or is an excerpt of, and where `start` lies in that."""
    if match := _EXCERPT.search(path.name):
        return match[3], float(match[1]) + start
    return digest[:_ID_LENGTH], start


def source_of(clip: Clip) -> str:
    return place_in_source(clip.audio, clip.digest)[0]


def excerpt_name(path: Path, source: str, start: float, end: float) -> str:
    return f"{_EXCERPT.sub('', path.stem)}@{start:.3f}-{end:.3f}~{source}"


@dataclass(frozen=True)
class Lineage:
    """By the ids of source recordings, with those of the models that this one started from."""

    trained_until: Mapping[str, float] = field(default_factory=dict)  #: Seconds into each.
    labelled: Mapping[str, list[list[float]]] = field(default_factory=dict)  #: The spans with events.
    validation: list[str] = field(default_factory=list)
    eval: list[str] = field(default_factory=list)
    events: Mapping[str, int] = field(default_factory=dict)  #: How many of each class it learnt from.

    def has_trained_on(self, clip: Clip) -> bool:
        source, start = place_in_source(clip.audio, clip.digest, clip.start)
        return start < self.trained_until.get(source, 0) - 1e-3

    @classmethod
    def joined(cls, lineages: Iterable[Self]) -> Self:
        """What a run inherits from the models that it learns from."""
        until, validation, evaluation = dict[str, float](), list[str](), list[str]()
        for lineage in lineages:
            until |= {key: max(seconds, until.get(key, 0)) for key, seconds in lineage.trained_until.items()}
            validation += lineage.validation
            evaluation += lineage.eval
        return cls(until, validation=validation, eval=evaluation)

    def extended(
        self, trained: Iterable[Clip], recordings: Iterable[Clip], tests: Mapping[str, Iterable[Clip]]
    ) -> Self:
        """With a run's `trained` clips, all its training `recordings`, and its test sets."""
        until, labelled, events = dict(self.trained_until), dict[str, list[list[float]]](), Counter[str]()
        for clip in trained:
            source, start = place_in_source(clip.audio, clip.digest, clip.start)
            until[source] = max(until.get(source, 0), round(start + clip.duration, 4))
        for clip in recordings:
            events.update(clip.tags or () if clip.events is None else (event.label for event in clip.events))
            if clip.events is not None:
                source, start = place_in_source(clip.audio, clip.digest, clip.start)
                labelled.setdefault(source, []).append([start, round(start + clip.duration, 4)])
        sides = [
            sorted({*getattr(self, name), *map(source_of, tests.get(name, ()))})
            for name in ("validation", "eval")
        ]
        return type(self)(until, labelled, sides[0], sides[1], dict(events))

    def write(self, model_folder: Path) -> None:
        write_json(model_folder / FILE_NAME, {"format_version": FORMAT_VERSION, **asdict(self)})


def read_lineage(model: Path | str) -> Lineage | None:
    """Of a model folder or its run. None for a model from before these were kept."""
    folder = Path(model).expanduser()
    for path in (folder / FILE_NAME, folder / "model" / FILE_NAME):
        if path.is_file():
            content = read_versioned_json(path, FORMAT_VERSION)
            with reporting(f"{path} is damaged"):
                spans = {
                    source: [[float(a), float(b)] for a, b in own]
                    for source, own in content["labelled"].items()
                }
                until = {source: float(seconds) for source, seconds in content["trained_until"].items()}
                events = {label: int(count) for label, count in content["events"].items()}
                return Lineage(
                    until, spans, [*map(str, content["validation"])], [*map(str, content["eval"])], events
                )
    return None
