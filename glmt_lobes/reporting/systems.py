"""Sort runs and outside predictions into systems, and systems by the clips that they were scored on."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.evaluation.metrics import Output
from glmt_lobes.evaluation.predictions import Submission
from glmt_lobes.evaluation.reference import Reference
from glmt_lobes.runs.record import comparable
from glmt_lobes.runs.results import Run, find_runs

BASELINE = "Baseline"
_DETECTOR_ORDER = (BASELINE, "GL-ps", "GL-MT-ps", "GL-MT-ms", "GL-MT-ema")


@dataclass(frozen=True)
class OutsideFile:
    """Another system's predictions for one test set. Without `split`, its clips' names say which."""

    name: str
    predictions: Path
    operating_points: Path | None = None
    split: str | None = None


@dataclass(frozen=True)
class System:
    """Runs of one stage that differ only in their seed."""

    variant: str
    runs: Sequence[Run]

    @property
    def detectors(self) -> list[str]:
        return sorted(self.runs[0].results["detectors"], key=_detector_rank)

    def name(self, detector: str | None = None) -> str:
        """Of one detector, or of the model, whose detector each run chooses."""
        model = detector or (self.detectors[0] if len(self.detectors) == 1 else _family(self.runs[0]))
        outside = "outside data" if self.runs[0].results["outside_data"] else ""
        details = "; ".join(filter(None, [self.variant, outside]))
        return f"{model} ({details})" if details else model


@dataclass
class ComparisonGroup:
    """Systems that were scored on the very same clips, and so can stand in one table."""

    references: dict[str, Reference]
    systems: list[System] = field(default_factory=list)
    outsiders: dict[str, dict[str, Output]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def held_out(self) -> str:
        """The set that differences and pictures are about."""
        return "eval" if "eval" in self.references else "validation"


def gather(
    folders: Iterable[Path], outside: Sequence[OutsideFile] = (), collar: float | None = None
) -> list[ComparisonGroup]:
    runs = {run.folder.resolve(): run for folder in folders for run in find_runs(folder)}
    if not runs:
        raise GlmtError("compare takes its reference from a run folder; score lone files with glmt evaluate")
    by_clips, collar = defaultdict(list), collar or next(iter(runs.values())).collar
    for run in runs.values():
        run.collar = collar
        run.check_finished()
        clips = [
            [(c.name, c.digest, c.start, c.duration, c.tags, c.events) for c in run.clips(s)]
            for s in run.splits
        ]
        by_clips[tuple(map(tuple, clips))].append(run)
    groups = [_group(alike) for alike in by_clips.values()]
    for file in outside:
        _enter(file, groups)
    return groups


def _detector_rank(detector: str) -> int:
    return (*_DETECTOR_ORDER, detector).index(detector)


def _family(run: Run) -> str:
    """What a stage's detectors are called together, such as GL-MT."""
    return str(max(run.results["detectors"], key=_detector_rank)).rsplit("-", 1)[0]


def _group(runs: list[Run]) -> ComparisonGroup:
    group = ComparisonGroup({split: runs[0].reference(split) for split in runs[0].splits})
    by_name = defaultdict(list)
    for run in runs:
        by_name[run.system, _family(run)].append(run)
    only_paper = {run.system for run in runs} == {"paper"}
    for (system, _), namesakes in by_name.items():
        by_recipe = defaultdict(list)
        for run in sorted(namesakes, key=lambda run: run.seed):
            by_recipe[json.dumps(_recipe(run), sort_keys=True)].append(run)
        variants = [f"{system} #{n + 1}" for n in range(len(by_recipe))]
        if len(variants) == 1:
            variants = ["" if only_paper else system]
        systems = [System(*pair) for pair in zip(variants, by_recipe.values(), strict=True)]
        group.systems += systems
        group.notes += _differences(systems)
    group.systems.sort(key=lambda system: _detector_rank(system.detectors[0]))
    for entry in group.systems:
        for first, second in zip(entry.runs, entry.runs[1:], strict=False):
            if first.seed == second.seed:
                raise GlmtError(
                    f"{first.folder} and {second.folder} are both {entry.name()} with seed {first.seed}, "
                    "which would count twice: leave one out"
                )
        if used := entry.runs[0].results["outside_data"]:
            group.notes.append(f"{entry.name()} used outside data: {used}.")
    return group


def _recipe(run: Run) -> dict[str, object]:
    """All that must agree for runs to be averaged."""
    step_1 = comparable(run.record.get("step_1_settings") or {}, attrgetter("compared"))
    return {
        **comparable(run.record.get("settings", {}), attrgetter("compared")),
        **{f"step_1.{key}": value for key, value in step_1.items()},
        "corpus": run.record.get("data"),
        "outside data": run.results["outside_data"],
        "detectors": sorted(run.results["detectors"]),
        "decoding": run.results["untuned_decoding"],
    }


def _differences(systems: list[System]) -> list[str]:
    """Notes that tell apart systems of one name."""
    if len(systems) == 1:
        return []
    recipes = [_recipe(system.runs[0]) for system in systems]
    keys = sorted(
        {key for recipe in recipes for key in recipe if any(r.get(key) != recipe[key] for r in recipes)}
    )
    notes = []
    for system, recipe in zip(systems, recipes, strict=True):
        own = [
            f"its own {key}" if isinstance(recipe.get(key), dict) else f"{key}={recipe.get(key)}"
            for key in keys
        ]
        notes.append(
            f"{system.name()} is averaged apart, as it has {', '.join(own)} ({system.runs[0].folder})."
        )
    return notes


def _enter(file: OutsideFile, groups: list[ComparisonGroup]) -> None:
    """Add the file to each group whose clips it fits."""
    submission = Submission(file.predictions, file.operating_points)
    faults = []
    for group in groups:
        try:
            split, output, notes = _lined_up(file, submission, group)
        except GlmtError as fault:
            faults.append(fault)
            continue
        if group.outsiders.setdefault(file.name, {}).setdefault(split, output) is not output:
            raise GlmtError(f"{file.name} has two files for the {split} set: give each system its own name")
        group.notes += [f"{file.name}, {split}: {note}" for note in dict.fromkeys(notes)]
    if len(faults) == len(groups):
        raise faults[0]


def _lined_up(
    file: OutsideFile, submission: Submission, group: ComparisonGroup
) -> tuple[str, Output, list[str]]:
    shared = {split: len(submission.clips_among(truth.names)) for split, truth in group.references.items()}
    likely = [file.split] if file.split else [split for split, count in shared.items() if count]
    if len(likely) != 1:
        sets = "both test sets" if likely else "neither test set"
        raise GlmtError(f"{file.predictions} names clips of {sets}: say which it is for, as NAME@eval=FILE")
    if (split := likely[0]) not in shared:
        raise GlmtError(f"{file.predictions} is for the {split} set, which the runs do not have")
    reference, notes = group.references[split], list[str]()
    # The clips whose audio the runs lacked are the only ones that it may have besides.
    missing = reference.listed - len(reference.names)
    output = submission.output(reference, missing, "it was made for other clips than the runs", notes)
    notes.append(f"It has predictions in {shared[split]:,} of the {len(reference.names):,} clips.")
    if extra := sorted(set().union(*output.tags) - set(reference.labels)):
        notes.append(f"Classes that the reference lacks are outside the averages: {', '.join(extra)}.")
    return split, output, notes
