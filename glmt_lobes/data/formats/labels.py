"""The one way into label files. Each format has a reader of its own."""

import re
from collections.abc import Callable
from pathlib import Path

from glmt_lobes.data.formats.audacity import read_track, track_rows
from glmt_lobes.data.formats.common import LabelFile, LabelOptions, LabelTable, read_text
from glmt_lobes.data.formats.dcase import read_duration_rows, read_rows
from glmt_lobes.data.formats.tables import parse_table
from glmt_lobes.data.formats.textgrid import read_textgrid

LABEL_SUFFIXES = frozenset({".tsv", ".csv", ".txt", ".textgrid", ".jsonl"})

#: What Raven and BirdNET put after a recording's name.
_PROGRAM_ENDING = re.compile(
    r"(\.Table\.\d+)?\.selections$|(\.BirdNET)?\.selection\.table$|\.BirdNET\.results(\.\w+)?$", re.IGNORECASE
)
#: What others do. A number is left, as `a_2` may be a recording that is missing.
_ANY_ENDING = re.compile(
    r"\.[^\W\d][^.]*$|[ _-](labels?|annotations?|events|selections|track)$", re.IGNORECASE
)


def recording_of(path: Path, has_audio: Callable[[str], bool] | None = None) -> str:
    """The recording that a label file with no file names is about: `a` for `a.Table.1.selections.txt`."""
    name = shorter = _PROGRAM_ENDING.sub("", path.stem)
    while has_audio and not has_audio(shorter):
        shorter, count = _ANY_ENDING.subn("", shorter)
        if not count:
            return name
    return shorter


def read_labels(
    path: Path | str, options: LabelOptions | None = None, has_audio: Callable[[str], bool] | None = None
) -> LabelTable:
    """Read events, tags or a list of clips. A fault raises `GlmtError` with the file and line.

    `has_audio` says whether there is a recording of some name.
    """
    path = Path(path)
    recording = recording_of(path, has_audio)
    file = LabelFile(path, recording, bool(has_audio and has_audio(recording)), options or LabelOptions())
    if path.suffix.lower() == ".textgrid":
        return read_textgrid(file)
    text = read_text(path)
    if (rows := track_rows(text)) is not None:
        return read_track(file, rows)
    return read_rows(file, parse_table(file, text))


def read_durations(path: Path | str) -> dict[str, float]:
    """Each clip's length in seconds, from a table of `filename` and `duration`."""
    file = LabelFile(Path(path), "", False, LabelOptions())
    return read_duration_rows(file, parse_table(file, read_text(file.path)))
