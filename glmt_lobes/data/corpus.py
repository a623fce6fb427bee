"""From a data folder to the clips that a run trains and is scored on."""

import hashlib
import json
import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from glmt_lobes.core.corpus import Corpus
from glmt_lobes.core.types import Clip
from glmt_lobes.data.checks import classes_of
from glmt_lobes.data.hearing import check_hearing
from glmt_lobes.data.layout import TEST_SUBSETS, TRAINING_SUBSETS
from glmt_lobes.data.survey import Survey, survey_corpus
from glmt_lobes.data.windows import cut_recording, in_windows

log = logging.getLogger(__name__)


def prepare_corpus(settings: Any) -> Corpus:
    """Check a corpus, log what was mended, and raise `GlmtError` for what would make a result meaningless.

    `settings` are those of `survey_corpus`, and the features'. The result depends on no seed.
    """
    survey = survey_corpus(settings)
    check_hearing(survey.subsets, settings, survey.findings, may_stop=True)
    survey.findings.raise_faults()
    for finding in survey.findings.notes:
        log.warning(finding.line())
    return _assemble(survey, settings["window_seconds"], settings.get("max_unlabelled_clips"))


def _assemble(survey: Survey, window_seconds: float, most_unlabelled: int | None) -> Corpus:
    training: dict[str, dict[str, Clip]] = {"strong": {}, "weak": {}, "unlabelled": {}}
    recordings = []
    for name in filter(survey.subsets.__contains__, TRAINING_SUBSETS):
        for recording in survey.subsets[name].recordings:
            recordings.append(recording)
            for clip in cut_recording(recording, window_seconds):
                kind = "strong" if clip.events is not None else "unlabelled" if clip.tags is None else "weak"
                if clip.name in training[kind]:
                    clip = replace(clip, name=f"{name}/{clip.name}")
                training[kind][clip.name] = clip

    test_sets, listed_clips = {}, {}
    for name in filter(survey.subsets.__contains__, TEST_SUBSETS):
        subset = survey.subsets[name]
        test_sets[name], listed_clips[name] = tuple(subset.recordings), len(subset.listed)

    clips = {kind: tuple(found.values()) for kind, found in training.items()}
    if most_unlabelled and len(unlabelled := clips["unlabelled"]) > most_unlabelled:
        log.info("Using %d of the %d unlabelled clips, evenly spread", most_unlabelled, len(unlabelled))
        rows = (number * len(unlabelled) // most_unlabelled for number in range(most_unlabelled))
        clips["unlabelled"] = tuple(unlabelled[row] for row in rows)
    clips |= {name: in_windows(found, window_seconds) for name, found in test_sets.items()}
    return Corpus(
        labels=tuple(sorted(classes_of(clip for found in clips.values() for clip in found))),
        strong=clips["strong"],
        weak=clips["weak"],
        unlabelled=clips["unlabelled"],
        test_sets=test_sets,
        listed_clips=listed_clips,
        recordings=tuple(recordings),
        training_clips={
            name: len(found.recordings) for name, found in survey.subsets.items() if name in TRAINING_SUBSETS
        },
        fingerprint={name: _fingerprint(found) for name, found in clips.items()},
    )


def _fingerprint(clips: Iterable[Clip]) -> str:
    digest = hashlib.sha256()
    for clip in clips:
        tags = None if clip.tags is None else sorted(clip.tags)
        events = sorted((event.label, event.onset, event.offset) for event in clip.events or ())
        digest.update(
            json.dumps([clip.digest, clip.start, clip.duration, clip.synthetic, tags, events]).encode()
        )
    return digest.hexdigest()[:16]
