"""One subset's recordings: its label files joined to its audio."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import Clip
from glmt_lobes.data.findings import Findings, counted
from glmt_lobes.data.formats.common import LabelOptions
from glmt_lobes.data.label_files import Entry, Listing, read_listing, read_tracks
from glmt_lobes.data.layout import TEST_SUBSETS, Source
from glmt_lobes.data.names import PassedOver, find_audio, match_names
from glmt_lobes.data.probe import Prober

#: So many recordings with no labels are strays. DESED as published has a few more, but under this share.
_FEW, _PUBLISHED_SHARE = 3, 0.05


@dataclass
class Subset:
    listed: list[Entry]
    recordings: list[Clip]  #: The usable ones, each whole, with its labels as given.
    rates: set[int] = field(default_factory=set)  #: Of their files.


def read_subset(
    name: str, source: Source, prober: Prober, options: LabelOptions, findings: Findings
) -> Subset:
    """Skip and count what can't be used. A label file that can't be understood raises `GlmtError`."""
    passed_over = PassedOver()
    audio = find_audio(source.audio, passed_over) if source.audio.is_dir() else {}
    findings.note(name, "folder", "left out, as unreadable", passed_over.unreadable)
    if name == "unlabelled" and source.labels is None:
        listing = Listing([Entry(file) for file in audio])
    else:
        listing = read_listing(name, source.labels or source.audio, audio, options)
    findings.note(name, "file", "passed over, with no labels for this audio", listing.side_files)
    listed = listing.entries
    try:
        matches = match_names((entry.name for entry in listed), audio)
    except GlmtError as error:
        raise GlmtError(f"in {source.audio}, {error}") from None
    unlisted = sorted(audio.keys() - matches.values())
    if unlisted and source.labels and name != "unlabelled" and not source.is_given:
        # Recordings that were added later, with tracks of their own beside a subset's table.
        tracks = read_tracks(name, source.audio, unlisted, options)
        matches |= match_names((entry.name for entry in tracks), unlisted)
        listed, unlisted = listed + tracks, sorted(audio.keys() - matches.values())
    added = _for_unlisted(name, unlisted, listed, source, options, findings) if matches else []
    listed, matches = listed + added, matches | {entry.name: entry.name for entry in added}
    probes = prober.probe((audio[file] for file in matches.values()), name)

    recordings: dict[str, Clip] = {}
    skipped = defaultdict(list)
    for entry in listed:
        if (file := matches.get(entry.name)) is None:
            skipped["is missing"].append(entry.name)
        elif (probe := probes[audio[file]]).fault:
            skipped[probe.fault].append(file)
        elif file in recordings:
            raise GlmtError(f"{file} is labelled twice, as {recordings[file].name!r} and {entry.name!r}")
        else:
            clip_name = file if entry.is_inferred else entry.name
            path = audio[file].absolute()
            whole = Clip(clip_name, path, probe.digest, 0.0, probe.duration, synthetic=name == "synthetic")
            recordings[file] = replace(whole, tags=entry.tags, events=entry.events, channel=prober.channel)
    for fault, names in skipped.items():
        findings.note(name, "clip", f"skipped, as the audio {fault}", names)
    findings.note(name, "audio file", "left out, as not in the labels", [] if added else unlisted)
    used = {file: probes[audio[file]] for file in recordings}
    short = (f"{file} {probe.shortfall}" for file, probe in used.items() if probe.shortfall)
    findings.note(name, "clip", "used as far as the audio goes", short)
    findings.note(name, "clip", "of digital silence", (file for file, probe in used.items() if probe.silent))
    # Sorted, so that the order of a label file's rows changes nothing.
    clips = sorted(recordings.values(), key=lambda clip: clip.name)
    return Subset(listed, clips, {probe.rate for probe in used.values()})


def _for_unlisted(
    name: str,
    files: Sequence[str],
    listed: Sequence[Entry],
    source: Source,
    options: LabelOptions,
    findings: Findings,
) -> list[Entry]:
    """Entries for the recordings that no label file mentions."""
    meaning = options.missing_labels
    if name == "unlabelled" or meaning == "skip" or (meaning == "unlabelled" and name in TEST_SUBSETS):
        return []
    if meaning == "no_events":
        findings.note(name, "recording", "with no labels, taken to have no events", files)
        events = None if listed[0].events is None else ()
        return [Entry(file, frozenset(), events) for file in files]
    if meaning == "unlabelled":
        findings.note(name, "recording", "with no labels, used as unlabelled", files)
        return [Entry(file) for file in files]
    is_as_published = source.is_published and len(files) <= _PUBLISHED_SHARE * len(listed)
    if not is_as_published and (doubt := doubt_about_unlisted(files, len(listed))):
        findings.stop(f"{name}: {doubt}")
    return []


def doubt_about_unlisted(files: Sequence[str], labelled: int) -> str | None:
    if len(files) <= _FEW and (len(files) < 2 or len(files) < labelled):
        return None
    return (
        f"{counted(len(files), 'recording')}, such as {files[0]!r}, have no labels. If none of the sounds"
        " occurs"
        " in them, pass --missing_labels no_events; if no one has labelled them, --missing_labels unlabelled"
    )
