"""Several finished runs as one, whose model gives the mean of their scores."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.files import replacing_folder
from glmt_lobes.core.lineage import read_lineage
from glmt_lobes.core.types import ClipScores
from glmt_lobes.inference.architecture import averaged_architecture
from glmt_lobes.inference.model_folder import ARCHITECTURE, SavedModel, load_model, save_model
from glmt_lobes.lobes.network import Detector, NetworkAverage
from glmt_lobes.recipe.pretraining import are_same_features
from glmt_lobes.runs.results import Run, listed_once, write_results
from glmt_lobes.runs.tuning import tune_run

DETECTOR = "Average"


def average_runs(
    folders: Sequence[Path], output: Path, system: str | None = None, trust_code: bool = False
) -> dict[str, Any]:
    """Write a run folder with tuned decoding, from saved scores alone, and return its results."""
    if output.exists() and any(output.iterdir()):
        raise GlmtError(f"{output} is not empty; choose another --output_folder")
    runs = [Run(folder) for folder in {folder.resolve(): folder for folder in folders}.values()]
    if len(runs) < 2:
        raise GlmtError("an average needs the folders of two or more different runs")
    models = [load_model(run.folder / "model", trust_code) for run in runs]
    _check_alike(runs, models)
    with replacing_folder(output) as folder:
        results = _write_results(folder, runs, system or _name(runs))
        _write_model(folder, runs, models, results["outside_data"])
        return tune_run(folder)


def _check_alike(runs: Sequence[Run], models: Sequence[SavedModel]) -> None:
    def facts(run: Run, model: SavedModel) -> dict[str, Any]:
        run.check_finished()
        clips = [[replace(clip, audio=Path()) for clip in run.clips(split)] for split in run.splits]
        return {
            "classes": model.labels,
            "features": are_same_features(models[0].detector.features, model.detector.features),
            "frame rates": model.detector.grid,
            "window lengths": model.window_seconds,
            "test clips": clips,
            "decoding settings": run.results["untuned_decoding"],
        }

    first, *others = map(facts, runs, models)
    for run, model, theirs in zip(runs[1:], models[1:], others, strict=True):
        pair = f"{runs[0].folder} and {run.folder}"
        if different := [name for name in first if first[name] != theirs[name]]:
            raise GlmtError(f"{pair} have different {different[0]}")
        statistics = (each.detector.normalizer.state_dict() for each in (models[0], model))
        try:  # Features from a CPU and from a GPU differ in their last digits.
            torch.testing.assert_close(*statistics, rtol=0, atol=1e-3)
        except AssertionError:
            raise GlmtError(
                f"{pair} have different feature statistics; was the training audio the same?"
            ) from None


def _name(runs: Sequence[Run]) -> str:
    """With the seeds, so that `glmt compare` takes no two averages for seeds of one system."""
    kinds = dict.fromkeys(f"{run.system} {run.record.get('stage', '')}".strip() for run in runs)
    return f"{' and '.join(kinds)}, seeds {'+'.join(map(str, sorted(run.seed for run in runs)))}"


def _mean(scores: Sequence[ClipScores]) -> ClipScores:
    frames, clip = np.mean([s.frames for s in scores], axis=0), np.mean([s.clip for s in scores], axis=0)
    return replace(scores[0], frames=frames, clip=clip)


def _write_results(folder: Path, runs: Sequence[Run], system: str) -> dict[str, Any]:
    first = runs[0]
    scores = {
        split: {
            DETECTOR: list(map(_mean, zip(*(run.scores(run.detector, split) for run in runs), strict=True)))
        }
        for split in first.splits
    }
    outside_data = listed_once(run.results["outside_data"] for run in runs)
    facts = {"system": system, "seed": min(run.seed for run in runs), "outside_data": outside_data}
    facts |= {"collar": first.collar, "training_clips": first.results.get("training_clips")}
    settings, windows = first.settings("untuned_decoding"), first.results["adaptive_windows"]
    return write_results(folder, facts, first.test_sets, scores, settings, windows)


def _write_model(
    folder: Path, runs: Sequence[Run], models: Sequence[SavedModel], outside_data: str | None
) -> None:
    first = models[0]
    network = NetworkAverage([model.detector.network for model in models])
    members = (f"{run.detector} ({run.system}), seed {run.seed}" for run in runs)
    detector = Detector(first.detector.features, first.detector.normalizer, network)
    model = replace(first, detector=detector, decoding=runs[0].settings("untuned_decoding"))
    card = {"Detector": f"The average of {'; '.join(members)}", "Outside data": outside_data or "none"}
    architecture = averaged_architecture([run.folder / "model" / ARCHITECTURE for run in runs])
    save_model(folder / "model", model, architecture, card, read_lineage(runs[0].folder))
