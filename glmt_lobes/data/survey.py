"""The checks that `glmt check` and training share, in order."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.lineage import Lineage, place_in_source, read_lineage
from glmt_lobes.core.options import check_value
from glmt_lobes.core.types import WHOLE_CLIP_WINDOWS, Clip
from glmt_lobes.data.checks import check_class_coverage, check_class_names, check_event_times, classes_of
from glmt_lobes.data.findings import Finding, Findings
from glmt_lobes.data.formats.common import LabelOptions
from glmt_lobes.data.label_files import Entry
from glmt_lobes.data.layout import TEST_SUBSETS, TRAINING_SUBSETS, Source, find_sources, unused_audio
from glmt_lobes.data.leaks import find_copies
from glmt_lobes.data.probe import Prober
from glmt_lobes.data.split import choose_validation, split_in_time
from glmt_lobes.data.subset import Subset, read_subset
from glmt_lobes.data.windows import loses_tags

#: All that a survey takes from the YAML.
CORPUS_SETTINGS = (
    *("data_folder", "subsets", "window_seconds", "validation_share", "cache_folder", "channel"),
    *("label_column", "file_column", "skip_unnamed_events", "missing_labels", "stable_split", "split_from"),
)
#: In the order in which they give a validation set: real events, synthetic events, tags.
_LABELLED = ("strong", "synthetic", "weak")
_NO_LINEAGE = (
    "{} is from before models listed their recordings."
    " If it trained on any that test this run, the figures are too high"
)


@dataclass
class Survey:
    """A corpus's whole recordings, less what can't be used, and what was found on the way."""

    subsets: dict[str, Subset] = field(default_factory=dict)
    findings: Findings = field(default_factory=Findings)


def cache_folder(settings: Any) -> Path:
    return Path(str(settings["cache_folder"] or user_cache_path("glmt"))).expanduser()


def survey_corpus(settings: Any) -> Survey:
    """Go on past each fault where that is possible, so that one call finds them all.

    `settings` has the `CORPUS_SETTINGS`.
    """
    data_folder = Path(str(settings["data_folder"])).expanduser() if settings["data_folder"] else None
    subsets, window_seconds = settings["subsets"], settings["window_seconds"]
    for key in ("window_seconds", "validation_share", "channel", "missing_labels"):
        check_value(key, settings[key])
    sources = find_sources(data_folder, subsets)
    survey, prober = Survey(), Prober(cache_folder(settings), settings["channel"])
    for name, source in sources.items():
        _read(survey, name, source, prober, LabelOptions.from_settings(settings))
    if data_folder is not None:
        unused = unused_audio(data_folder, sources)
        survey.findings.note(str(data_folder), "folder", "of audio left out, as it is in no subset", unused)
    check_class_names(survey.subsets, survey.findings)
    earlier = _keep_sides(survey, settings["split_from"])
    for held_out in ("eval", "validation"):
        _leave_out_copies(survey, held_out)
    _mind_long_tagged_recordings(survey, window_seconds)
    if not survey.findings.faults:
        _require_labels(survey, window_seconds)
    if not survey.findings.faults and "validation" not in survey.subsets:
        _split_off_validation(survey, settings, earlier)
    check_class_coverage(survey.subsets, survey.findings)
    return survey


def _read(survey: Survey, name: str, source: Source, prober: Prober, options: LabelOptions) -> None:
    try:
        subset = survey.subsets[name] = read_subset(name, source, prober, options, survey.findings)
    except GlmtError as error:
        survey.findings.stop(f"{name}: {error}")
        return
    check_event_times(name, subset.recordings, survey.findings)
    if not subset.recordings:
        if subset.listed:
            cause = f"none of the {len(subset.listed):,} listed has usable audio in {source.audio}"
            skipped = (note for note in survey.findings.notes if note.text.startswith(f"{name}: "))
            cause += "".join(
                f" ({note.text.partition('skipped, as ')[2]})"
                for note in skipped
                if "unreadable (" in note.text
            )
        else:
            cause = f"{source.labels or source.audio} holds none"
        survey.findings.stop(f"{name}: no clips, as {cause}; {_how_to_drop(name)}")


def _how_to_drop(name: str) -> str:
    return f"to do without this subset, pass --subsets '{{{name}: null}}'"


def _keep_sides(survey: Survey, model: str | None) -> Lineage:
    """No test set keeps what an earlier model trained on."""
    if not model or not (earlier := read_lineage(model)):
        if model and Path(model).expanduser().is_dir():
            survey.findings.notes.append(Finding(_NO_LINEAGE.format(model)))
        return Lineage()
    for name in filter(survey.subsets.__contains__, TEST_SUBSETS):
        subset = survey.subsets[name]
        seen = [clip.name for clip in subset.recordings if earlier.has_trained_on(clip)]
        survey.findings.note(name, "recording", f"left out, as {model} trained on it", seen)
        subset.recordings = [clip for clip in subset.recordings if not earlier.has_trained_on(clip)]
        if seen and not subset.recordings:
            survey.findings.stop(f"{name}: {model} trained on all of it; {_how_to_drop(name)}")
    return earlier


def _unheard_from(recording: Clip, earlier: Lineage) -> float:
    source, start = place_in_source(recording.audio, recording.digest)
    return max(earlier.trained_until.get(source, 0) - start, 0)


def _leave_out_copies(survey: Survey, held_out: str) -> None:
    """Keep a test set's audio out of training, and the evaluation set's out of validation too."""
    if held_out not in survey.subsets:
        return
    for name, subset in list(survey.subsets.items()):
        if name in (held_out, "eval") or not subset.recordings:
            continue
        copies = find_copies(subset, survey.subsets[held_out])
        pairs = (copy if copy == original else f"{copy} (as {original})" for copy, original in copies.items())
        survey.findings.note(name, "clip", f"left out, as {held_out} has the same audio or name", pairs)
        subset.recordings = [clip for clip in subset.recordings if clip.name not in copies]
        if not subset.recordings and name == "unlabelled":  # Training can do without it.
            del survey.subsets[name]
        elif not subset.recordings:
            survey.findings.stop(f"{name}: all its clips are also in {held_out}; {_how_to_drop(name)}")


def _mind_long_tagged_recordings(survey: Survey, window_seconds: float) -> None:
    too_long = (
        f"as tags say nothing about the windows of a recording over {WHOLE_CLIP_WINDOWS * window_seconds:g} s"
    )
    for name, subset in survey.subsets.items():
        long = dict.fromkeys(clip.name for clip in subset.recordings if loses_tags(clip, window_seconds))
        if name not in TEST_SUBSETS:
            survey.findings.note(name, "recording", f"used without labels, {too_long}", long)
        elif long:
            survey.findings.note(name, "recording", f"left out, {too_long}", long)
            subset.recordings = [clip for clip in subset.recordings if clip.name not in long]
            if not subset.recordings:
                survey.findings.stop(f"{name}: no clips, {too_long}; raise window_seconds, or label events")


def _require_labels(survey: Survey, window_seconds: float) -> None:
    subsets = (survey.subsets[name] for name in TRAINING_SUBSETS if name in survey.subsets)
    training = [clip for subset in subsets for clip in subset.recordings]
    if not classes_of(training):
        survey.findings.stop(
            "no training clip has a label: add a strong or a weak subset (docs/own-corpus.md)"
        )
    elif not classes_of(clip for clip in training if not loses_tags(clip, window_seconds)):
        needed = math.ceil(max(clip.duration for clip in training if clip.tags) / WHOLE_CLIP_WINDOWS)
        survey.findings.stop(
            "weak: every tagged recording is too long to keep its tags:"
            f" label events, cut shorter clips, or raise window_seconds to {needed}"
        )


def _split_off_validation(survey: Survey, settings: Any, earlier: Lineage) -> None:
    window_seconds, share = settings["window_seconds"], settings["validation_share"]
    pools = {
        name: [
            clip
            for clip in survey.subsets[name].recordings
            if clip.tags is not None and not loses_tags(clip, window_seconds)
        ]
        for name in _LABELLED
        if name in survey.subsets
    }
    labelled = [clip for pool in pools.values() for clip in pool]
    for name, pool in pools.items():
        if chosen := choose_validation(pool, labelled, share, settings["stable_split"], earlier):
            names = dict.fromkeys(clip.name for clip in chosen)
            survey.findings.note(name, "recording", "split off for validation", names)
            source = survey.subsets[name]
            source.recordings = [clip for clip in source.recordings if clip.name not in names]
            listed = [Entry(clip.name, clip.tags, clip.events) for clip in chosen]
            survey.subsets["validation"] = Subset(listed, chosen)
            _leave_out_copies(survey, "validation")
            return
    for name in filter(pools.__contains__, ("strong", "synthetic")):
        cuts = {
            clip.name: parts
            for clip in pools[name]
            if (parts := split_in_time(clip, share, _unheard_from(clip, earlier)))
        }
        if ends := [end for _, end in cuts.values()]:
            survey.findings.note(name, "recording", "cut, to validate on the end", (end.name for end in ends))
            source = survey.subsets[name]
            source.recordings = [cuts.get(clip.name, [clip])[0] for clip in source.recordings]
            survey.subsets["validation"] = Subset(
                [Entry(end.name, end.tags, end.events) for end in ends], ends
            )
            return
    if any(map(earlier.has_trained_on, labelled)):
        survey.findings.stop(
            f"{settings['split_from']} trained on all that could validate: label another recording"
        )
        return
    survey.findings.stop(
        "there is no validation set, and each labelled recording is needed to train some class:"
        " label a second recording of each class, or add a validation subset"
    )
