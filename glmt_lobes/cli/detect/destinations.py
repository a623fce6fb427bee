"""Which file each recording's results go to, settled before any audio is read."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TextIO

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.files import replacing
from glmt_lobes.data.recordings import Recording
from glmt_lobes.reporting.event_tables import FILE_ENDINGS, TRACK_FORMATS

_PICTURES = ("png", "html")


@dataclass(frozen=True)
class Job:
    recording: Recording
    table: Path | None  #: None for standard output. Jobs share one table or have one each.
    timeline: Path | None

    @property
    def outputs(self) -> list[Path]:
        return [path for path in (self.table, self.timeline) if path]


def plan_jobs(
    recordings: Sequence[Recording],
    kind: str,
    *,
    output: Path | None,
    folder: Path | None,
    timeline: str | None,
    may_replace: Callable[[Path], bool],
) -> list[Job]:
    """`timeline` is a file name, or just "png" or "html" for one picture of each recording in `folder`."""
    several = len(recordings) > 1
    if several and kind in TRACK_FORMATS and folder is None:
        raise GlmtError(f"the {kind} format holds one recording: add --output_folder to get a file for each")
    if timeline in _PICTURES and folder is None:
        raise GlmtError(
            f"--timeline {timeline} needs --output_folder; or name a file, such as day.{timeline}"
        )
    if timeline is not None and timeline not in _PICTURES:
        if Path(timeline).suffix[1:].lower() not in _PICTURES:
            raise GlmtError(f"the timeline {timeline} must end in .png or .html")
        if several:
            raise GlmtError(
                "a timeline shows one recording: use --output_folder, with --timeline png or html"
            )

    jobs = []
    for recording, stem in zip(recordings, _stems(recordings), strict=True):
        table = folder / (stem + FILE_ENDINGS[kind]) if folder else output
        picture = Path(timeline) if timeline else None
        if folder and timeline in _PICTURES:
            picture = folder / f"{stem}.{timeline}"
        jobs.append(Job(recording, table, picture))
    if existing := [
        path for path in dict.fromkeys(path for job in jobs for path in job.outputs) if path.exists()
    ]:
        inputs = {recording.path.resolve() for recording in recordings if recording.path}
        for path in existing:
            if path.resolve() in inputs:
                raise GlmtError(f"{path} is one of the recordings, so no output is written to it")
            check_destination(path, may_replace(path))
    return jobs


def check_destination(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise GlmtError(f"{path} is a folder, where a file name is needed")
    if path.is_file() and not overwrite:
        raise GlmtError(f"{path} exists: add --overwrite to replace it")


def _stems(recordings: Sequence[Recording]) -> list[str]:
    """Names lose their suffix, unless that would give two recordings one file."""
    names = [recording.name for recording in recordings]
    stems = [name.removesuffix(PurePosixPath(name).suffix) for name in names]
    uses = Counter(text.casefold() for pair in zip(names, stems, strict=True) for text in set(pair))
    return [stem if uses[stem.casefold()] == 1 else name for name, stem in zip(names, stems, strict=True)]


@contextmanager
def open_table(path: Path | None, live: bool) -> Iterator[TextIO]:
    """A file appears once it is whole, except that a live stream's grows as events come."""
    if path is None:
        yield sys.stdout
    elif live or (path.exists() and not path.is_file()):  # A device or a pipe cannot be swapped in.
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8") as file:
            yield file
    else:
        with replacing(path.resolve()) as partial, partial.open("w", encoding="utf-8") as file:
            yield file
