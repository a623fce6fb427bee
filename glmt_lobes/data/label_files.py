"""A subset's label files, among whatever else lies with them, as one list of recordings."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import Event
from glmt_lobes.data.formats.common import LabelOptions, LabelTable, NotLabels
from glmt_lobes.data.formats.labels import LABEL_SUFFIXES, read_labels, recording_of
from glmt_lobes.data.names import PassedOver, audio_finder, find_files, name_parts

_NOT_LABELS = ("readme", "license", "licence", "notes")


@dataclass(frozen=True, slots=True)
class Entry:
    """A recording as its label file describes it."""

    name: str
    tags: frozenset[str] | None = None
    events: tuple[Event, ...] | None = None
    #: Whether the name comes from a label file's place, and not from a table's own cells.
    is_inferred: bool = False


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    side_files: list[str] = field(default_factory=list)  #: Such as a recorder's settings and logs.

    def as_table(self, path: Path) -> LabelTable:
        events = {entry.name: entry.events for entry in self.entries if entry.events is not None}
        tags = {entry.name: entry.tags or frozenset() for entry in self.entries}
        return LabelTable(path, "strong" if events else "weak", tuple(tags), events, tags)


def read_listing(
    subset: str,
    labels: Path,
    audio_names: Collection[str],
    options: LabelOptions,
    with_subfolders: bool = False,
) -> Listing:
    """From a label file, or from all those under a folder.

    A file's subfolders count in its names as far as the audio has them too, or `with_subfolders` always.
    """
    has_audio = audio_finder(audio_names)

    def read(path: Path) -> LabelTable:
        table, name = read_labels(path, options, has_audio), recording_of(path, has_audio)
        if not table.names and (path.suffix.lower() in (".txt", ".jsonl") or has_audio(name)):
            return LabelTable.of_events(path, {name: ()})  # An empty track: nothing was heard.
        return table

    listing = Listing()
    if not labels.is_dir():
        table = read(labels)
        return Listing(_entries(subset, table, "", recording_of(labels, has_audio)))
    tables = []
    # A folder that can't be read shows as recordings with no labels, or is named by the search for audio.
    for path in find_files(labels, LABEL_SUFFIXES, PassedOver() if audio_names else None):
        is_for_audio = has_audio(recording_of(path, has_audio))
        if not is_for_audio and path.stem.lower().startswith(_NOT_LABELS):
            continue
        try:
            table = read(path)
        except NotLabels:
            if is_for_audio or not audio_names:
                raise
            listing.side_files.append(path.relative_to(labels).as_posix())
            continue
        is_about_audio = any(map(has_audio, table.names)) and (
            table.kind != "names" or subset == "unlabelled"
        )
        if is_for_audio or is_about_audio or any(table.events.values()) or not audio_names:
            tables.append(table)
        else:
            listing.side_files.append(path.relative_to(labels).as_posix())
    if audio_names and not tables:
        others = f" ({listing.side_files[0]} has no labels for this audio)" if listing.side_files else ""
        raise GlmtError(f"no label file in {labels}{others}, and no {subset}.tsv beside it")
    _refuse_half_named(tables)

    parents = {tuple(name.split("/")[:-1]) for name in audio_names}
    audio_folders = {parts[first:] for parts in parents for first in range(len(parts))}
    entries, table_of = listing.entries, dict[str, LabelTable]()
    for table in tables:
        # `labels/site1/a.txt` is about the `a` in `site1`.
        parts = table.path.parent.relative_to(labels).parts
        folder = next(
            (parts[n:] for n in range(len(parts)) if with_subfolders or parts[n:] in audio_folders), ()
        )
        prefix = "".join(f"{part}/" for part in folder)
        for entry in _entries(subset, table, prefix, recording_of(table.path, has_audio)):
            if (other := table_of.setdefault(entry.name, table)) is not table:
                raise GlmtError(f"both {other.path} and {table.path} label {entry.name!r}: keep one")
            if entries and (entry.events is None) != (entries[0].events is None):
                raise GlmtError(f"of {table_of[entries[0].name].path} and {table.path}, only one has times")
            entries.append(entry)
    return listing


def read_tracks(
    subset: str, folder: Path, audio_names: Collection[str], options: LabelOptions
) -> list[Entry]:
    """From the label files that lie beside these recordings, and are named after them."""
    has_audio, wanted, entries = audio_finder(audio_names), set(map(name_parts, audio_names)), list[Entry]()
    for path in find_files(folder, LABEL_SUFFIXES, PassedOver()):
        prefix = "".join(f"{part}/" for part in path.parent.relative_to(folder).parts)
        if name_parts(prefix + recording_of(path, has_audio)) in wanted:
            listed = read_listing(subset, path, [recording_of(path, has_audio)], options).entries
            entries += (replace(entry, name=prefix + entry.name) for entry in listed)
    return entries


def _refuse_half_named(tables: Sequence[LabelTable]) -> None:
    unnamed = next((table for table in tables if table.is_unnamed), None)
    named = next((table for table in tables if not table.is_unnamed and any(table.tags.values())), None)
    if unnamed and named:
        raise GlmtError(
            f"no event of {unnamed.path} has a label, where those of {named.path} have:"
            " label them, or pass --skip_unnamed_events"
        )


def _entries(subset: str, table: LabelTable, folder: str, recording: str) -> list[Entry]:
    if subset == "unlabelled":
        return [Entry(folder + name) for name in table.names]
    if table.kind == "names":
        raise GlmtError(f"{table.path} holds no labels: it needs the columns filename and event_label")
    if table.kind == "weak" and subset in ("strong", "synthetic"):
        raise GlmtError(f"{table.path} has no onset and offset columns; clips with tags only go in weak")
    events = {} if subset == "weak" else table.events
    is_inferred = bool(folder) or table.names == (recording,)
    return [Entry(folder + name, table.tags[name], events.get(name), is_inferred) for name in table.names]
