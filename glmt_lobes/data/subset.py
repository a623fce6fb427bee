"""One subset's recordings: its label files joined to its audio."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import Clip, Event
from glmt_lobes.data.findings import Findings
from glmt_lobes.data.formats.labels import LABEL_SUFFIXES, LabelTable, read_labels, recording_of
from glmt_lobes.data.layout import Source
from glmt_lobes.data.names import AUDIO_SUFFIXES, OTHER_MEDIA_SUFFIXES, find_files, match_names
from glmt_lobes.data.probe import Prober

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
class Subset:
    listed: list[Entry]
    recordings: list[Clip]  #: The usable ones, each whole, with its labels as given.


def read_subset(name: str, source: Source, prober: Prober, findings: Findings) -> Subset:
    """Skip and count what can't be used. A label file that can't be understood raises `GlmtError`."""
    files = find_files(source.audio, AUDIO_SUFFIXES | OTHER_MEDIA_SUFFIXES) if source.audio.is_dir() else []
    # A converted copy takes the place of the original beside it.
    readable = {path.with_suffix("") for path in files if path.suffix.lower() in AUDIO_SUFFIXES}
    audio = {
        path.relative_to(source.audio).as_posix(): path
        for path in files
        if path.suffix.lower() in AUDIO_SUFFIXES or path.with_suffix("") not in readable
    }
    if name == "unlabelled" and source.labels is None:
        listed = [Entry(file) for file in audio]
    else:
        listed = _read_entries(name, source.labels or source.audio, list(audio))
    try:
        matches = match_names((entry.name for entry in listed), audio)
    except GlmtError as error:
        raise GlmtError(f"in {source.audio}, {error}") from None
    probes = prober.probe((audio[file] for file in matches.values()), name)

    recordings: dict[str, Clip] = {}
    skipped = defaultdict(list)
    for entry in listed:
        if (file := matches.get(entry.name)) is None:
            skipped["is missing"].append(entry.name)
        elif audio[file].suffix.lower() in OTHER_MEDIA_SUFFIXES:
            skipped["needs converting (ffmpeg -i FILE FILE.wav)"].append(file)
        elif (probe := probes[audio[file]]).fault:
            skipped[probe.fault].append(file)
        elif file in recordings:
            raise GlmtError(f"{file} is labelled twice, as {recordings[file].name!r} and {entry.name!r}")
        else:
            clip_name = file if entry.is_inferred else entry.name
            path = audio[file].absolute()
            whole = Clip(clip_name, path, probe.digest, 0.0, probe.duration, synthetic=name == "synthetic")
            recordings[file] = replace(whole, tags=entry.tags, events=entry.events)
    for fault, names in skipped.items():
        findings.note(name, "clip", f"skipped, as the audio {fault}", names)
    unlisted = sorted(audio.keys() - matches.values())
    findings.note(name, "audio file", "left out, as not in the labels", unlisted)
    silent = (file for file in recordings if probes[audio[file]].silent)
    findings.note(name, "clip", "of digital silence", silent)
    # Sorted, so that the order of a label file's rows changes nothing.
    return Subset(listed, sorted(recordings.values(), key=lambda clip: clip.name))


def read_label_folder(folder: Path, audio_names: Sequence[str] = ()) -> LabelTable:
    """All the label files under a folder, as one table."""
    entries = _read_entries("eval", folder, audio_names)
    if not entries:
        raise GlmtError(f"{folder} has no .tsv, .csv or .txt file of labels")
    events = {entry.name: entry.events for entry in entries if entry.events is not None}
    tags = {entry.name: entry.tags or frozenset() for entry in entries}
    return LabelTable(folder, "strong" if events else "weak", tuple(tags), events, tags)


def _read_entries(subset: str, labels: Path, audio_names: Sequence[str]) -> list[Entry]:
    if not labels.is_dir():
        return _entries(subset, _read_table(labels), "")
    paths = [
        path for path in find_files(labels, LABEL_SUFFIXES) if not path.stem.lower().startswith(_NOT_LABELS)
    ]
    if audio_names and not paths:
        raise GlmtError(f"no label file in {labels}, and no {subset}.tsv beside it")
    parents = {tuple(name.split("/")[:-1]) for name in audio_names}
    audio_folders = {parts[first:] for parts in parents for first in range(len(parts))}
    entries: list[Entry] = []
    table_of: dict[str, LabelTable] = {}
    for path in paths:
        table = _read_table(path)
        # `labels/site1/a.txt` is about the `a` in `site1`.
        parts = path.parent.relative_to(labels).parts
        folder = next((parts[n:] for n in range(len(parts)) if parts[n:] in audio_folders), ())
        for entry in _entries(subset, table, "".join(f"{part}/" for part in folder)):
            if (other := table_of.setdefault(entry.name, table)) is not table:
                raise GlmtError(f"both {other.path} and {path} label {entry.name!r}: keep one")
            if entries and (entry.events is None) != (entries[0].events is None):
                raise GlmtError(f"of {table_of[entries[0].name].path} and {path}, only one has times")
            entries.append(entry)
    return entries


def _read_table(path: Path) -> LabelTable:
    table = read_labels(path)
    if path.suffix.lower() == ".txt" and not table.names:  # An empty label track: nothing was heard.
        name = recording_of(path)
        return LabelTable(path, "strong", (name,), {name: ()}, {name: frozenset()})
    return table


def _entries(subset: str, table: LabelTable, folder: str) -> list[Entry]:
    if subset == "unlabelled":
        return [Entry(folder + name) for name in table.names]
    if table.kind == "names":
        raise GlmtError(f"{table.path} holds no labels: it needs the columns filename and event_label")
    if table.kind == "weak" and subset in ("strong", "synthetic"):
        raise GlmtError(f"{table.path} has no onset and offset columns; clips with tags only go in weak")
    events = {} if subset == "weak" else table.events
    is_inferred = bool(folder) or table.names == (recording_of(table.path),)
    return [Entry(folder + name, table.tags[name], events.get(name), is_inferred) for name in table.names]
