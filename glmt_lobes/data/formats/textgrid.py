"""Praat's TextGrid, in its long or short text form. Both are the same numbers and quoted texts, in order."""

import codecs
import re
from collections.abc import Iterator

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.formats.common import NUMBER, LabelFile, LabelTable, read_text, unquoted

_TOKEN = re.compile(r'"(?:[^"]|"")*"|![^\n]*|\[[^\]\n]*\]|[^\s"=]+|\n')


def _values(text: str) -> Iterator[tuple[int, str]]:
    """With their lines. Names, indices and comments are only for the eye."""
    line = 1
    for token in _TOKEN.findall(text):
        if token.startswith('"') or NUMBER.fullmatch(token):
            yield line, unquoted(token)
        line += token.count("\n")


def read_textgrid(file: LabelFile) -> LabelTable:
    """Each interval or point that has a text is an event."""
    with file.path.open("rb") as raw:  # Praat writes UTF-16 as soon as a text is not ASCII.
        is_wide = raw.read(2) in (codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)
    values = _values(read_text(file.path, "utf-16" if is_wide else "utf-8-sig"))

    def take(count: int) -> list[tuple[int, str]]:
        return [next(values) for _ in range(count)]

    tiers: dict[str, list[list[tuple[int, str]]]] = {}
    try:
        _, (_, kind), _, _, (_, tier_count) = take(5)
        for _ in range(int(tier_count)) if kind == "TextGrid" else ():
            (_, tier_kind), (_, name), _, _, (_, count) = take(5)
            marks = [take(3 if tier_kind == "IntervalTier" else 2) for _ in range(int(count))]
            tiers.setdefault(name, []).extend(mark for mark in marks if mark[-1][1])
    except (StopIteration, ValueError):
        kind = ""
    if kind != "TextGrid" or next(values, None):
        raise GlmtError(f"{file.path} is not a whole TextGrid: in Praat, save it as a text file")

    wanted = file.options.label_column
    chosen = [name for name in tiers if wanted and name.casefold() == wanted.casefold()]
    if wanted and not chosen and file.options.insist:
        raise GlmtError(f"{file.path} has no tier {wanted!r}; it has {', '.join(map(repr, tiers))}")
    chosen = chosen or [name for name, marks in tiers.items() if marks]
    if len(chosen) > 1:
        names = " and ".join(map(repr, chosen))
        raise GlmtError(f"{file.path}: the tiers {names} all have labels: choose one with --label_column")
    file.events[file.recording] = []
    for *times, (line, label) in (mark for name in chosen for mark in tiers[name]):
        onset, offset = (file.seconds(line, "time", text) for _, text in (times[0], times[-1]))
        file.add(line, file.recording, onset, offset, label)
    return file.table()
