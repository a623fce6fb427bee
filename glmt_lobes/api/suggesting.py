"""What `glmt suggest` does."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from tqdm import tqdm

from glmt_lobes.api.checking import check
from glmt_lobes.core.errors import GlmtError, check_numbers
from glmt_lobes.core.files import replacing
from glmt_lobes.core.lineage import Lineage, excerpt_name, place_in_source, read_lineage
from glmt_lobes.core.types import Event
from glmt_lobes.data.decoders.audio_file import open_audio
from glmt_lobes.data.findings import counted
from glmt_lobes.data.formats.labels import LABEL_SUFFIXES, recording_of
from glmt_lobes.data.layout import TRAINING_SUBSETS, subset_called
from glmt_lobes.data.names import audio_finder, name_parts
from glmt_lobes.data.probe import Prober
from glmt_lobes.data.recordings import require_recordings
from glmt_lobes.data.survey import cache_folder
from glmt_lobes.inference.loading import open_model
from glmt_lobes.inference.many import score_paths
from glmt_lobes.inference.suggestions import Candidate, candidates, choose
from glmt_lobes.reporting.event_tables import TableWriter
from glmt_lobes.runs.record import read_record
from glmt_lobes.runs.results import RESULTS, Run

log = logging.getLogger(__name__)

_AS_THE_RUN = (
    "channel",
    "label_column",
    "file_column",
    "skip_unnamed_events",
    "missing_labels",
    "cache_folder",
)


@dataclass(frozen=True)
class Suggestion:
    audio: Path
    track: Path
    recording: Path  #: That it was cut from, between `start` and `end`.
    start: float
    end: float
    events: tuple[Event, ...]  #: The model's guesses, as in the track.
    doubted: tuple[str, ...]  #: The classes that the model is least sure of here, at most three.


def suggest(
    model: str | Path,
    audio: str | Path | Sequence[str | Path],
    *,
    minutes: float,
    output_folder: str | Path,
    data_folder: str | Path | None = None,
    seconds: float | None = None,
    channel: int | None = None,
    device: str | None = None,
    trust_code: bool = False,
) -> list[Suggestion]:
    """Write the excerpts that are most worth labelling, each with the model's events as a track. Best first.

    Arguments
    ---------
    model : path
        A model folder, or its run.
    audio : path, or list of them
        Files, folders or patterns.
    minutes : float
        How much to write.
    output_folder : path
        Where. What it holds already is kept, and not suggested again.
    data_folder : path, optional
        The corpus as it is now, whose labelled and test recordings are skipped. By default, the run's.
    seconds : float, optional
        An excerpt's length. By default it is the model's window.
    channel, device, trust_code
        As for `glmt detect`.

    Example
    -------
    >>> suggest("first", "DATA/unlabelled", minutes=10, output_folder="to label")[0].doubted  # doctest: +SKIP
    ('Owl',)
    """
    model, folder = Path(model).expanduser(), Path(output_folder).expanduser()
    check_numbers(1e-3, 1e5, minutes=minutes)
    check_numbers(0.1, 3600, seconds=1 if seconds is None else seconds)
    if labelled := _labelled_subset_around(folder):
        raise GlmtError(
            f"in {labelled} the model's guesses would count as truth: choose another --output_folder"
        )
    paths = [recording.path for recording in require_recordings(audio) if recording.path]
    scorer, settings = open_model(model, device, trust_code)
    known = _known(model, data_folder, channel)
    tested, taken = (
        {*known.validation, *known.eval},
        defaultdict(list, {k: list(v) for k, v in known.labelled.items()}),
    )
    for path in folder.glob("*@*~*.wav"):
        source, start = place_in_source(path, "")
        taken[source].append([start, start + soundfile.info(path).duration])

    probes = Prober(cache_folder({"cache_folder": None}), channel).probe(paths, "the audio")
    places, skipped, has_track = dict[Path, tuple[str, float]](), Counter[str](), _with_tracks(paths)
    for path, probe in probes.items():
        if probe.fault:
            log.warning("%s %s", path, probe.fault)
        elif (place := place_in_source(path, probe.digest))[0] in tested:
            skipped["a test set's"] += 1
        elif path in has_track or _is_covered(taken[place[0]], place[1], place[1] + probe.duration, 0.99):
            skipped["labelled or suggested already"] += 1
        else:
            places[path] = place
    for reason, count in skipped.items():
        log.info("Skipped %s, as %s", counted(count, "recording"), reason)

    pool: dict[tuple[str, float], Candidate] = {}  # Copies of one recording count once.
    results = tqdm(
        score_paths(scorer, places, channel), "Scoring", len(places), False, unit="file", disable=None
    )
    for (path, (source, shift)), scores in zip(places.items(), results, strict=True):
        if isinstance(scores, GlmtError):
            raise scores
        for item in candidates(path, source, scores, settings, seconds or scorer.window_seconds):
            if not _is_covered(taken[source], shift + item.start, shift + item.end, 0.02):
                pool.setdefault((source, shift + item.start), item)
    if not pool:
        raise GlmtError("nothing is left to suggest: the audio is labelled, in a test set, or unreadable")
    return [
        _write(item, places[item.recording][1], folder)
        for item in choose(pool.values(), known.events, 60 * minutes)
    ]


def _labelled_subset_around(folder: Path) -> Path | None:
    """A folder called `test`, say, is a subset only where others lie beside it."""
    for path in (folder.absolute(), *folder.absolute().parents):
        if subset_called(path.name) not in (None, "unlabelled"):
            beside = (other for other in path.parent.glob("*") if other != path and subset_called(other.stem))
            if path.name.lower() in ("strong", "synthetic", "weak") or any(beside):
                return path
    return None


def _known(model: Path, data_folder: str | Path | None, channel: int | None) -> Lineage:
    """What the model has met, with what its corpus holds now."""
    stored, run = read_lineage(model), model if (model / RESULTS).exists() else model.resolve().parent
    lineage, settings = stored or Lineage(), (read_record(run) or {}).get("settings", {})
    if not stored and (run / RESULTS).exists():
        lineage = lineage.extended((), (), {split: clips for split, (clips, _) in Run(run).test_sets.items()})
    if not data_folder and not Path(str(settings.get("data_folder"))).is_dir():
        if not lineage.validation:
            log.warning("This model does not say which recordings test it: give --data_folder to skip them")
        return lineage
    given: dict[str, Any] = {key: settings[key] for key in _AS_THE_RUN if key in settings}
    given |= {
        "missing_labels": given.get("missing_labels") or "skip",
        "channel": channel or given.get("channel"),
    }
    # Split as the next fit will.
    recordings = check(
        data_folder or settings["data_folder"], **given, stable_split=True, split_from=stored and str(model)
    ).recordings
    training = [clip for name in TRAINING_SUBSETS for clip in recordings.get(name, ())]
    now = lineage.extended((), training, recordings)
    spans = {
        source: [*lineage.labelled.get(source, []), *now.labelled.get(source, [])]
        for source in {**lineage.labelled, **now.labelled}
    }
    return Lineage({}, spans, now.validation, now.eval, now.events or lineage.events)


def _with_tracks(paths: Iterable[Path]) -> set[Path]:
    """The recordings that have a label file of their own beside them."""
    by_folder, found = defaultdict(list), set()
    for path in paths:
        by_folder[path.parent].append(path)
    for folder, own in by_folder.items():
        has_audio = audio_finder(path.name for path in own)
        labels = (path for path in folder.iterdir() if path.suffix.lower() in LABEL_SUFFIXES)
        named = {name_parts(recording_of(path, has_audio)) for path in labels}
        found |= {path for path in own if name_parts(path.name) in named}
    return found


def _is_covered(spans: Iterable[Sequence[float]], start: float, end: float, share: float) -> bool:
    """Whether one of the spans holds more than that share of the time from `start` to `end`."""
    return any(min(end, last) - max(start, first) > share * (end - start) for first, last in spans)


def _write(item: Candidate, shift: float, folder: Path) -> Suggestion:
    """With the recording's own rate and channels."""
    name = excerpt_name(item.recording, item.source, shift + item.start, shift + item.end)
    audio, track = folder / f"{name}.wav", folder / f"{name}.txt"
    with open_audio(item.recording) as file:
        first, stop = (round(time * file.rate) for time in (item.start, item.end))
        samples = np.concatenate(list(file.blocks(first, stop - first)))
    if not track.exists():  # It may have been corrected.
        with replacing(track) as partial, partial.open("w", encoding="utf-8") as text:
            TableWriter(text, "audacity", confidence=False, summary=False, top_frequency=0).write_events(
                name, item.events
            )
    with replacing(audio) as partial:
        soundfile.write(partial, samples, file.rate, "PCM_24" if np.abs(samples).max() <= 1 else "FLOAT")
    doubted = sorted(item.doubts, key=lambda label: -item.doubts[label])[:3]
    return Suggestion(audio, track, item.recording, item.start, item.end, item.events, tuple(doubted))
