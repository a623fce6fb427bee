"""Which of a table's columns has the labels, and which the recordings. A doubt stops the reading."""

import re
from collections.abc import Iterable

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.formats.common import TIME, LabelFile
from glmt_lobes.data.formats.headings import HEADINGS, heading_key
from glmt_lobes.data.formats.tables import Table, has_index
from glmt_lobes.data.names import split_suffix

#: What programs write in the row of a clip with no event. Beside two times, each is a class like any other.
BLANKS = frozenset({"", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-"})
_DCASE_LABELS = ("eventlabel", "eventlabels")
#: One thing in different words, as BirdNET gives it.
_SPECIES = {"commonname", "species", "speciescode", "scientificname"}
#: Headings of text that describes an event, and is neither its class nor its recording.
_REMARKS = re.compile(
    "note|comment|remark|descr|quality|confid|certain|view|channel|annotator|observer|labell?er|user|verif"
)
_RECORDING_WORDS = re.compile("file|path|rec|clip|audio|wav|video|source|take|track|session|site|^id$|^name$")


def choose_columns(file: LabelFile, table: Table) -> dict[str, int]:
    columns = {role: found[0] for role, found in table.roles.items()}
    if not table.header:
        return columns
    given = {"filename": _given(file, table, "filename"), "label": _given(file, table, "label")}
    taken = {column for found in table.roles.values() for column in found} | set(given.values())
    others = [n for n, heading in enumerate(table.header) if n not in taken and heading_key(heading)]
    others = [n for n in others if not _REMARKS.search(heading_key(table.header[n]))]
    name, label = given.values()
    is_one_recording = (file.options.file_column or "").casefold() == "none"
    if name is None and not is_one_recording:
        name = _file_column(file, table, [n for n in table.roles.get("filename", ()) if n != label], others)
    others = [n for n in others if n != name]
    if label is None:
        label = _label_column(file, table, [n for n in table.roles.get("label", ()) if n != name], others)
    if name is None and not (is_one_recording or file.has_audio or table.is_raven):
        _refuse_merging(file, table, [n for n in others if n != label])
    chosen = columns | {"filename": name, "label": label}
    return {role: column for role, column in chosen.items() if column is not None}


def _given(file: LabelFile, table: Table, role: str) -> int | None:
    heading = file.options.file_column if role == "filename" else file.options.label_column
    if heading is None or (role == "filename" and heading.casefold() == "none"):
        return None
    # DCASE's own headings leave no doubt, so such files can lie beside the others.
    is_plain = any(
        table.find(name) is not None for name in (["filename"] if role == "filename" else _DCASE_LABELS)
    )
    is_needed = table.rows and (role == "filename" or "label" in table.roles or "onset" in table.roles)
    if (column := table.find(heading)) is None and file.options.insist and is_needed and not is_plain:
        raise GlmtError(
            f"{file.path} has no column {heading!r}; it has {_listed(table, range(len(table.header)))}"
        )
    return column


def _listed(table: Table, columns: Iterable[int], word: str = "and") -> str:
    *names, last = (repr(table.header[column]) for column in columns)
    return f"{', '.join(names)} {word} {last}" if names else last


def _has_audio_names(table: Table, column: int) -> bool:
    return any(split_suffix(cell)[1] for cell in table.column(column)[:100])


def _file_column(file: LabelFile, table: Table, known: list[int], others: list[int]) -> int | None:
    """Of several that name the same recordings, the one that keeps the most apart."""
    if known and heading_key(table.header[known[0]]) == "filename" and len(known) == 1:
        return known[0]
    named = [n for n in known if _has_audio_names(table, n)]
    candidates = named or [n for n in others if _has_audio_names(table, n) and not table.is_raven] or known
    if not candidates:
        return None
    best = max(candidates, key=lambda column: len(set(table.column(column))))
    finest = table.column(best)
    for column in candidates:
        if len(set(zip(finest, table.column(column), strict=True))) > len(set(finest)) or (
            column != best and best not in known and table.column(column) != finest
        ):
            names = _listed(table, candidates, "or")
            raise GlmtError(f"{file.path}: {names} could name the recordings: choose with --file_column")
    return best


def _label_column(file: LabelFile, table: Table, known: list[int], others: list[int]) -> int | None:
    if known and heading_key(table.header[known[0]]) in _DCASE_LABELS:
        return known[0]
    filled = [n for n in known if any(table.column(n))]
    species = [n for n in filled if heading_key(table.header[n]) in _SPECIES]
    candidates = [
        n
        for n in filled
        if n not in species[1:] and (n == filled[0] or table.column(n) != table.column(filled[0]))
    ]
    texts = [n for n in others if any(cell and not TIME.fullmatch(cell) for cell in table.column(n))]
    if not filled and "onset" in table.roles:
        if len(texts) == 1 and heading_key(table.header[texts[0]]) == "name":  # As DAS has it.
            return texts[0]
        if texts := [n for n in texts if not (table.is_raven and _is_ravens_own(table.header[n]))]:
            names = _listed(table, texts, "or")
            raise GlmtError(
                f"{file.path}: no event_label column. If {names} has the classes, give it as --label_column"
            )
    if len(candidates) > 1:
        names = _listed(table, candidates, "or")
        raise GlmtError(f"{file.path}: {names} could hold the classes: choose one with --label_column")
    return next(iter(candidates or known), None)


def _is_ravens_own(heading: str) -> bool:
    return heading_key(heading).startswith(("begin", "end")) or heading_key(heading) in HEADINGS["filename"]


def _refuse_merging(file: LabelFile, table: Table, others: list[int]) -> None:
    """A table with no file column is about one recording, unless some column may tell several apart."""
    suspects = []
    for column in others:
        cells = table.column(column)
        is_text = not all(map(TIME.fullmatch, cells))
        is_hinted = _RECORDING_WORDS.search(heading_key(table.header[column])) and not has_index(cells)
        if all(cells) and len(set(cells)) > 1 and (is_text or is_hinted):
            suspects.append(column)
    if suspects:
        raise GlmtError(
            f"{file.path}: no filename column. If {_listed(table, suspects, 'or')} names the recordings,"
            " give it as"
            " --file_column; if the table is about one recording, pass --file_column none"
        )
