"""A run's results on disk. They are enough to tune and compare without the corpus."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.files import read_versioned_json, write_json
from glmt_lobes.core.types import Clip, ClipScores, DecodeSettings
from glmt_lobes.decoding.decode import ScoreSet
from glmt_lobes.decoding.store import settings_from_json
from glmt_lobes.evaluation.counts import COLLAR
from glmt_lobes.evaluation.metrics import Output, score
from glmt_lobes.evaluation.reference import Reference
from glmt_lobes.runs import score_files
from glmt_lobes.runs.record import EARLIER, ROUNDS, Record, read_record

RESULTS, HISTORY = "results.json", "history.json"
FORMAT_VERSION = 2  # Format 1 lacks the collar, the IoU figures and the tallies.
SPLITS = ("validation", "eval")
_NEEDED = {
    "system",
    "seed",
    "outside_data",
    "detector",
    "detectors",
    "decoding",
    "untuned_decoding",
    "tuning",
}

#: For each split, the clips that were scored and the size of the whole set.
TestSets = Mapping[str, tuple[tuple[Clip, ...], int]]


def listed_once(lists: Iterable[str | None]) -> str | None:
    """Several runs' outside data as one text."""
    return "; ".join(dict.fromkeys(item for text in lists if text for item in text.split("; "))) or None


def write_history(folder: Path, epochs: Sequence[Mapping[str, Any]], detectors: Mapping[str, str]) -> None:
    """`epochs` have their figures by network. One that is no detector's is a tagger, as PT is."""
    named = []
    for epoch in epochs:
        figures = {
            detectors.get(key, f"{key.upper()} tagging"): f1 for key, f1 in epoch["validation"].items()
        }
        named.append({**epoch, "validation": figures})
    write_json(folder / HISTORY, {"format_version": FORMAT_VERSION, "epochs": named})


def write_results(
    folder: Path,
    facts: Mapping[str, Any],
    test_sets: TestSets,
    scores: Mapping[str, Mapping[str, Sequence[ClipScores]]],
    settings: DecodeSettings,
    adaptive_windows: Mapping[str, float],
) -> dict[str, Any]:
    """Save and score every detector, and choose one on validation. `results.json` comes last.

    `facts` are the run's system, seed, outside_data and collar. `scores` are by split, then by detector.
    """
    for by_detector in scores.values():
        for detector, found in by_detector.items():
            if not all(item.is_finite for item in found):
                raise GlmtError(f"{detector} gives scores that are not numbers: its training has diverged")
    (folder / RESULTS).unlink(missing_ok=True)
    figures: dict[str, dict[str, Any]] = {name: dict.fromkeys(SPLITS) for name in scores["validation"]}
    for split, (clips, listed) in test_sets.items():
        reference = Reference.from_clips(clips, listed, facts.get("collar", COLLAR))
        score_files.write_clips(_clips_path(folder, split), clips, listed)
        for detector, found in scores[split].items():
            score_files.write_scores(_scores_path(folder, split, detector), found)
            output = Output.from_scores(ScoreSet(found), settings, reference)
            figures[detector][split] = score(reference, output)
            path = folder / "predictions" / split / f"{detector}.tsv"
            score_files.write_predictions(path, reference.names, output.events or ())

    metric = Reference.from_clips(test_sets["validation"][0]).matching.metric
    chosen = max(figures, key=lambda name: figures[name]["validation"][metric])
    for split, (clips, _) in test_sets.items():
        _write_model_output(folder, split, clips, ScoreSet(scores[split][chosen]), settings)
    results = {"format_version": FORMAT_VERSION, **facts, "detector": chosen, **figures[chosen]}
    results |= {"decoding": asdict(settings), "tuning": None, "untuned_decoding": asdict(settings)}
    results |= {"adaptive_windows": adaptive_windows, "detectors": figures}
    write_json(folder / RESULTS, results)
    return results


def _clips_path(folder: Path, split: str) -> Path:
    return folder / "scores" / split / "clips.json"


def _scores_path(folder: Path, split: str, detector: str) -> Path:
    return folder / "scores" / split / f"{detector}.npz"


def _write_model_output(
    folder: Path, split: str, clips: Sequence[Clip], scores: ScoreSet, settings: DecodeSettings
) -> None:
    """What the run's model gives, in the formats of other tools."""
    events = scores.decode(settings).to_events(len(clips), scores.labels)
    score_files.write_predictions(
        folder / "predictions" / f"{split}.tsv", [clip.name for clip in clips], events
    )
    score_files.write_sed_scores(folder / "sed_scores" / split, clips, scores, settings)


class Run:
    """A finished stage's folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)
        self.results = read_versioned_json(self.folder / RESULTS, FORMAT_VERSION)
        if missing := {*_NEEDED, *SPLITS, "adaptive_windows"} - self.results.keys():
            raise GlmtError(f"{self.folder / RESULTS} is damaged: it has no {min(missing)!r}")
        self.system: str = self.results["system"]
        self.seed: int = self.results["seed"]
        self.detector: str = self.results["detector"]
        self.collar: float = self.results.get("collar", COLLAR)
        for key in ("decoding", "untuned_decoding"):  # With the defaults of what an older run lacks.
            self.results[key] = asdict(self.settings(key))
        self.splits = tuple(split for split in SPLITS if self.results[split])

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def model(self) -> Path:
        return self.folder / "model"

    def add_results(self, **entries: Any) -> None:
        self.results |= entries
        write_json(self.folder / RESULTS, self.results)

    def settings(self, key: str) -> DecodeSettings:
        """The model's "decoding", or the "untuned_decoding" that the run began with."""
        return settings_from_json(self.results[key], self.folder / RESULTS)

    @cached_property
    def test_sets(self) -> TestSets:
        return {split: score_files.read_clips(_clips_path(self.folder, split)) for split in self.splits}

    def clips(self, split: str) -> tuple[Clip, ...]:
        return self.test_sets[split][0]

    def reference(self, split: str) -> Reference:
        return Reference.from_clips(*self.test_sets[split], self.collar)

    def scores(self, detector: str, split: str) -> list[ClipScores]:
        path = _scores_path(self.folder, split, detector)
        scores = score_files.read_scores(path)
        if len(scores) != len(self.clips(split)):
            raise GlmtError(f"{path} does not belong to this run: it has another number of clips")
        return scores

    @cached_property
    def record(self) -> Record:
        """Empty for an average, which was not trained."""
        return read_record(self.folder) or {}

    def check_finished(self) -> None:
        if self.record.get("finished_epochs", 0) is None:
            raise GlmtError(
                f"{self.folder} is being trained further, so its results are stale: finish it first"
            )

    def history(self) -> list[dict[str, Any]]:
        path = self.folder / HISTORY
        return read_versioned_json(path, FORMAT_VERSION).get("epochs", []) if path.exists() else []

    def rescored(self, settings: DecodeSettings) -> dict[str, Any]:
        """The results as they would be if the model decoded with `settings`."""
        results = {**self.results, "decoding": asdict(settings)}
        for split in self.splits:
            reference, scores = self.reference(split), ScoreSet(self.scores(self.detector, split))
            results[split] = score(reference, Output.from_scores(scores, settings, reference))
        return results

    def save(self, results: dict[str, Any]) -> None:
        """Replace the results, and the files that follow from their decoding."""
        self.results = results
        for split in self.splits:
            scores = ScoreSet(self.scores(self.detector, split))
            _write_model_output(self.folder, split, self.clips(split), scores, self.settings("decoding"))
        write_json(self.folder / RESULTS, results)


def find_runs(folder: Path) -> list[Run]:
    """A stage's folder, or the finished stages up to three levels under it."""
    folder = Path(folder)
    if not folder.is_dir():
        raise GlmtError(f"{folder} is not a folder")
    if (folder / RESULTS).exists():
        return [Run(folder)]
    found = sorted(path.parent for depth in (1, 2, 3) for path in folder.glob("*/" * depth + RESULTS))
    # A run that was set aside, or that only taught another, counts if it is asked for by name.
    if not (runs := [Run(path) for path in found if path.parent.name not in (EARLIER, ROUNDS)]):
        raise GlmtError(f"{folder} holds no finished run: there is no {RESULTS} in it or under it")
    return runs
