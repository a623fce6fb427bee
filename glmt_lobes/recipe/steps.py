"""One stage, in order: prepare, fit, score, save."""

import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from speechbrain.utils.distributed import ddp_barrier, if_main_process
from speechbrain.utils.train_logger import FileTrainLogger, TensorboardLogger, TrainLogger

from glmt_lobes.core.corpus import Corpus
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.files import write_json, write_text
from glmt_lobes.core.types import Clip, ClipScores, DecodeSettings
from glmt_lobes.decoding.settings import build_settings
from glmt_lobes.evaluation.run_folder import write_results
from glmt_lobes.evaluation.selection import selection_score, tagging_f1
from glmt_lobes.evaluation.tuning import tune_run
from glmt_lobes.inference.model_folder import save_model
from glmt_lobes.lobes.network import Detector
from glmt_lobes.recipe import hardware, pretraining, run_record
from glmt_lobes.recipe.dry_run import check_settings
from glmt_lobes.recipe.inputs import Inputs, make_sampler, read_corpus, split_for_selection
from glmt_lobes.recipe.settings import Settings
from glmt_lobes.training import processes
from glmt_lobes.training.guided_learning import GuidedLearning
from glmt_lobes.training.mean_teacher import MeanTeacher
from glmt_lobes.training.stage import Runtime, Stage

logger = logging.getLogger(__name__)

HISTORY_FORMAT = 1


def output_folder(settings: Settings) -> Path:
    given = settings.tree["output_folder"]
    return Path(given).expanduser() if given else Path("results", str(settings.tree["seed"]), settings.stage)


def train(settings: Settings) -> Path:
    """Train a stage, or continue it, and return its folder. A finished stage is left as it is."""
    hparams, folder = check_settings(settings), output_folder(settings)
    device = hardware.choose_device(hparams["device"])
    hardware.join_processes(hparams["distributed_backend"], device)
    corpus = read_corpus(hparams)
    hparams = settings.build(len(corpus.labels)) | {"output_folder": str(folder)}
    source = pretraining.load_starting_weights(hparams, corpus)
    record = run_record.new_record(settings.flat(), corpus.fingerprint, source.digest if source else None)
    record["outside_data"] = pretraining.outside_data(record["settings"], source)
    if source:
        record["starting_weights"] = source.weights
        record["step_1_settings"] = source.settings if hparams.get("pretrained_ps") else None
    with run_record.exclusive(folder) if if_main_process() else nullcontext():
        finished = _is_done(folder, record, hparams) if if_main_process() else False
        if any(processes.joined([finished])):
            logger.info("%s is already finished", folder)
        else:
            decoding = build_settings(
                hparams["decoding"],
                corpus.labels,
                (event for clip in corpus.strong for event in clip.events or ()),
            )
            inputs = Inputs.prepare(settings, hparams, corpus, device)
            _Run(settings, hparams, folder, corpus, inputs, decoding, source, record).complete()
        ddp_barrier()
    return folder


def _is_done(folder: Path, record: Mapping[str, Any], hparams: Mapping[str, Any]) -> bool:
    """Whether the folder already holds this run, finished. If not, it is left ready for it."""
    earlier = run_record.earlier_run(folder, record)
    if earlier is None:
        return False
    if earlier.get("starting_weights") != record.get("starting_weights"):
        place = run_record.set_aside(folder)
        logger.warning(
            "The starting weights have trained on, so this stage starts again; its old run is in %s", place
        )
        return False
    if not run_record.is_finished(folder, earlier, hparams["number_of_epochs"]):
        return False
    if hparams["tune_decoding"] and not earlier["settings"].get("tune_decoding"):
        tune_run(folder)
    return True


@dataclass
class _Run:
    settings: Settings
    hparams: dict[str, Any]
    folder: Path
    corpus: Corpus
    inputs: Inputs
    decoding: DecodeSettings
    source: pretraining.Source | None
    record: dict[str, Any]

    def complete(self) -> None:
        if if_main_process():
            write_text(self.folder / "hyperparams.yaml", self.settings.text())
            run_record.write_record(self.folder, self.record)
        stage = self._fit()
        detectors = self._detectors(stage)
        # In float32, as `glmt detect` computes them.
        by_split = {
            split: self.inputs.clip_set(clips).scores(detectors)
            for split, clips in self.corpus.test_sets.items()
        }
        if "pt" in stage.networks and self.corpus.unlabelled:
            tags = self._pt_tags(stage, self.corpus.unlabelled)
            if if_main_process():
                pretraining.write_tags(self.folder, self.corpus.unlabelled, tags)
        if if_main_process():
            scores = {name: {split: found[name] for split, found in by_split.items()} for name in detectors}
            self._save(stage, detectors, scores)

    def _fit(self) -> Stage:
        hparams, inputs = self.hparams, self.inputs
        corpus, selection = split_for_selection(self.corpus, hparams.get("held_out_strong_share", 0))
        hparams["normalizer"].fit((inputs.features.read(clip), clip.synthetic) for clip in corpus.training)
        if hparams.get("self_training_weight") and not corpus.strong:
            logger.info("Self-training is off: with no strong labels, nothing would correct its edges")
            hparams["self_training_weight"] = 0.0
        guide = None
        if self.source and hparams.get("guide_weight") and corpus.unlabelled:
            guide = pretraining.read_tags(self.source.folder, corpus.training)
        runtime = Runtime(
            device=inputs.device,
            precision=hardware.choose_precision(hparams["precision"], inputs.device),
            save_folder=self.folder / run_record.SAVE,
            sampler=make_sampler(hparams, corpus),
            validate=lambda stage: self._validate(stage, selection),
            loggers=self._loggers(),
        )
        logger.info(
            "Training %s in %s: %d epochs of %d steps, on %s in %s",
            *(hparams["stage"], self.folder, hparams["number_of_epochs"], runtime.sampler.steps),
            *(runtime.device, runtime.precision),
        )
        stage = (GuidedLearning if hparams["stage"] == "gl" else MeanTeacher)(hparams, runtime)
        stage.fit(inputs.loader(corpus.training, guide, runtime.sampler, hparams["num_workers"]))
        stage.restore_best()
        return stage

    def _loggers(self) -> list[TrainLogger]:
        loggers: list[TrainLogger] = [FileTrainLogger(self.folder / "train_log.txt", precision=4)]
        if self.hparams["tensorboard"]:
            try:
                loggers.append(TensorboardLogger(self.folder / "tensorboard"))
            except ImportError:
                raise GlmtError("--tensorboard needs TensorBoard: pip install tensorboard") from None
        return loggers

    def _detectors(self, stage: Stage) -> dict[str, Detector]:
        detectors = {}
        for name, entry in self.hparams["detectors"].items():
            network = stage.networks[entry["network"]]
            if entry.get("without_frame_scorer"):
                network = network.without_frame_scorer()
            detectors[name] = Detector(self.hparams["compute_features"], self.hparams["normalizer"], network)
        return detectors

    def _pt_tags(self, stage: Stage, clips: Sequence[Clip]) -> np.ndarray:
        return self.inputs.clip_set(clips, for_pt=True).tags(stage.networks["pt"], self.hparams["normalizer"])

    def _validate(self, stage: Stage, clips: Sequence[Clip]) -> dict[str, float]:
        """Each network's figure, with all its heads."""
        whole = {
            entry["network"]: detector
            for entry, detector in zip(
                self.hparams["detectors"].values(), self._detectors(stage).values(), strict=True
            )
            if not entry.get("without_frame_scorer")
        }
        with stage.training_ctx:
            scores = self.inputs.clip_set(clips).scores(whole)
            figures = {name: self._figure(clips, found) for name, found in scores.items()}
            if "pt" in stage.networks:
                figures["pt"] = tagging_f1(clips, self._pt_tags(stage, clips), self.corpus.labels)
        return figures

    def _figure(self, clips: Sequence[Clip], scores: Sequence[ClipScores]) -> float:
        finite = all(np.isfinite(item.frames).all() and np.isfinite(item.clip).all() for item in scores)
        return selection_score(clips, scores, self.decoding) if finite else math.nan

    def _save(self, stage: Stage, detectors: Mapping[str, Detector], scores: Mapping[str, Any]) -> None:
        hparams, folder = self.hparams, self.folder
        system = hparams["system"]
        if hparams["stage"] == "mt" and not hparams["pretrained_ps"]:
            system += " without step 1"
        if hparams["pretrained_front_end"] or (
            self.source and self.source.settings.get("pretrained_front_end")
        ):
            system += " from a pretrained front end"
        outside_data = self.record["outside_data"]
        names = {entry["network"]: name for name, entry in hparams["detectors"].items()} | {
            "pt": "PT tagging"
        }
        epochs = [
            {
                **epoch,
                "validation": {names[network]: figure for network, figure in epoch["validation"].items()},
            }
            for epoch in stage.progress.epochs
        ]
        write_json(folder / "history.json", {"format_version": HISTORY_FORMAT, "epochs": epochs})
        results = write_results(
            folder,
            system=system,
            seed=hparams["seed"],
            outside_data=outside_data,
            corpus=self.corpus,
            scores=scores,
            settings=self.decoding,
        )
        chosen = results["detector"]
        hours = sum(clip.duration for clip in self.corpus.training) / 3600
        save_model(
            folder / "model",
            architecture=self.settings.architecture(hparams["detectors"][chosen]),
            detector=detectors[chosen],
            labels=self.corpus.labels,
            window_seconds=hparams["window_seconds"],
            decoding=self.decoding,
            card={
                "Detector": f"{chosen} ({system}), seed {hparams['seed']}, chosen on validation",
                "Training clips": f"{len(self.corpus.strong)} strong, {len(self.corpus.weak)} weak and"
                f" {len(self.corpus.unlabelled)} unlabelled; {hours:.1f} hours",
                "Outside data": outside_data or "none",
            },
        )
        if hparams["tune_decoding"]:
            tune_run(folder)
        finished = {"finished_epochs": len(epochs), "processes": processes.world_size()}
        run_record.write_record(folder, self.record | finished)
