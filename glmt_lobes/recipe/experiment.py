"""One stage's run: what a recipe script is handed, and the order in which `glmt train` uses it."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from speechbrain.utils.distributed import ddp_barrier, if_main_process
from speechbrain.utils.train_logger import FileTrainLogger, TensorboardLogger

from glmt_lobes.core.corpus import Corpus
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.files import exclusive, write_text
from glmt_lobes.core.lineage import Lineage
from glmt_lobes.core.types import ClipScores
from glmt_lobes.core.yaml_trees import tag_of
from glmt_lobes.data.corpus import prepare_corpus
from glmt_lobes.decoding.settings import adaptive_windows, build_settings
from glmt_lobes.inference.model_folder import SavedModel, save_model
from glmt_lobes.lobes.devices import choose_device, choose_precision
from glmt_lobes.recipe.dry_run import check_settings
from glmt_lobes.recipe.inputs import Loaders, make_loaders
from glmt_lobes.recipe.pretraining import load_starting_weights
from glmt_lobes.recipe.pseudo_labels import find_teacher, with_pseudo_labels
from glmt_lobes.recipe.settings import Settings
from glmt_lobes.runs import record as records
from glmt_lobes.runs.checkpoints import AtomicCheckpointer
from glmt_lobes.runs.results import Run, listed_once, write_history, write_results
from glmt_lobes.runs.tags import read_tags, write_tags
from glmt_lobes.runs.tuning import tune_run
from glmt_lobes.training import processes
from glmt_lobes.training.losses.terms import needing

logger = logging.getLogger(__name__)

#: What a run takes from other runs, which may since have been trained further.
_INPUTS = {"starting_weights": "starting weights", "pseudo_labels": "pseudo-labels"}


class Experiment:
    """A stage whose corpus is checked, whose YAML is built for its classes, and with its starting weights.

    `run_recipe` makes it. A script takes `hparams`, `run_opts` and `checkpointer` from it for the Brain.

    Arguments
    ---------
    settings : Settings
        The YAML file, with its presets and overrides.
    corpus : Corpus
        The clips that those settings name.
    device : str
        Where to train.

    Example
    -------
    >>> def train(experiment):
    ...     hparams, data = experiment.hparams, experiment.prepare_data()
    ...     brain = hparams["brain"](hparams["modules"], hparams["opt_class"], hparams, experiment.run_opts)
    ...     brain.fit(hparams["epoch_counter"], data.training, data.validation)
    ...     experiment.save(brain, {split: brain.evaluate(clips) for split, clips in data.test_sets.items()})
    """

    def __init__(self, settings: Settings, corpus: Corpus, device: str) -> None:
        self.settings, self.corpus = settings, corpus
        self.run_opts = {"device": device, "precision": choose_precision(settings["precision"], device)}
        self.hparams = hparams = settings.build(len(corpus.labels))
        self.folder = settings.output_folder
        self._events = [event for clip in corpus.strong for event in clip.events or ()]
        hparams["decode_settings"] = build_settings(hparams["decoding"], corpus.labels, self._events)
        hparams.update(self.run_opts, output_folder=str(self.folder), labels=corpus.labels)
        self._brain_class = getattr(hparams["brain"], "func", hparams["brain"])
        self._source = source = load_starting_weights(hparams, self._brain_class, self.corpus)
        self._teacher = find_teacher(hparams, corpus)
        teacher = self._teacher.source if self._teacher else None
        self._lineages = [each.lineage for each in (source, teacher) if each and each.lineage]
        inherited, taught = (each.record if each else {} for each in (source, teacher))
        earlier_data = [record.get("outside_data") for record in (inherited, taught)]
        encoder = getattr(hparams.get("tag_encoder"), "source", None) or tag_of(settings.get("tag_encoder"))
        self._record = records.new_record(
            settings.flat(),
            stage=settings.stage,
            seed=hparams["seed"],
            used={**self.run_opts, "processes": processes.world_size()},
            data=dict(self.corpus.fingerprint),
            outside_data=listed_once([hparams["outside_data"], str(encoder), *earlier_data]),
            started_from=records.run_id(inherited) if inherited else source and source.weights,
            starting_weights=source and source.weights,
            pseudo_labels=teacher and teacher.weights,
            step_1_settings=inherited.get("settings") if hparams.get("pretrained_ps") else None,
        )

    def is_done(self) -> bool:
        """Whether the folder already holds this run, finished. If not, it is left ready for it."""
        earlier = records.earlier_run(self.folder, self._record)
        self._record["id"] = records.run_id(earlier or self._record)
        if changed := [
            name for key, name in _INPUTS.items() if earlier and earlier.get(key) != self._record[key]
        ]:
            place = records.set_aside(self.folder)
            logger.warning("The %s have changed, so its old run is in %s", changed[0], place)
        elif earlier and records.is_finished(self.folder, earlier, self.hparams["number_of_epochs"]):
            tuning, ceiling = Run(self.folder).results["tuning"], self.hparams["max_false_alarms"]
            if not tuning or (ceiling is not None and ceiling != tuning.get("max_false_alarms")):
                self._tune()
            return True
        return False

    def prepare_data(self) -> Loaders:
        """Compute what the feature cache lacks, fit the normaliser, and start the run's record and logs."""
        hparams, losses = self.hparams, self.hparams["losses"]
        for name in needing("strong labels", losses) if not self.corpus.strong else ():
            logger.info("The loss %s is off, as it needs strong labels to correct it", name)
            del losses[name]
        guide = None
        if self._source and needing("guide", losses) and self.corpus.unlabelled:
            guide = partial(read_tags, self._source.folder)
        tags = hasattr(self._brain_class, "tag")
        corpus = self.corpus
        if self._teacher:
            corpus = with_pseudo_labels(corpus, self._teacher, hparams)
        self._data = make_loaders(self.settings, hparams, corpus, guide, tags)
        hparams["validation_windows"] = self._data.validation_windows
        hparams["train_loggers"] = [FileTrainLogger(self.folder / "train_log.txt", precision=4)]
        if hparams["tensorboard"]:
            try:
                hparams["train_loggers"].append(TensorboardLogger(self.folder / "tensorboard"))
            except ImportError:
                raise GlmtError("--tensorboard needs TensorBoard: pip install tensorboard") from None
        if if_main_process():
            write_text(self.folder / "hyperparams.yaml", self.settings.text())
            records.write_record(self.folder, self._record)
        return self._data

    @property
    def checkpointer(self) -> AtomicCheckpointer:
        return AtomicCheckpointer(self.folder / records.SAVE)

    def save(self, brain: Any, scores: Mapping[str, Mapping[str, Sequence[ClipScores]]]) -> None:
        """Write the results and the best detector's model. `scores` are `brain.evaluate`'s, by test set."""
        hparams, folder, corpus = self.hparams, self.folder, self.corpus
        tags = brain.tag(self._data.unlabelled) if hasattr(brain, "tag") and corpus.unlabelled else None
        if not if_main_process():
            return
        if tags is not None:
            write_tags(folder, corpus.unlabelled, tags)
        system, outside_data = self._system(), self._record["outside_data"]
        write_history(folder, brain.progress.epochs, brain.scoring.whole)
        chosen = write_results(
            folder,
            {
                "system": system,
                "seed": hparams["seed"],
                "outside_data": outside_data,
                "collar": hparams["collar"],
                "training_clips": dict(corpus.training_clips),
            },
            {split: (clips, corpus.listed_clips[split]) for split, clips in corpus.test_sets.items()},
            scores,
            hparams["decode_settings"],
            adaptive_windows(corpus.labels, self._events),
        )["detector"]
        entry = hparams["detectors"][chosen]
        # A module that the brain added, such as the teacher, is a copy of the student.
        network = entry["network"] if entry["network"] in hparams["modules"] else brain.student
        hours = sum(clip.duration for clip in corpus.training) / 3600
        card = {
            "Detector": f"{chosen} ({system}), seed {hparams['seed']}, chosen on validation",
            "Training clips": f"{len(corpus.strong)} strong, {len(corpus.weak)} weak and"
            f" {len(corpus.unlabelled)} unlabelled; {hours:.1f} hours",
            "Outside data": outside_data or "none",
        }
        earlier = Lineage.joined(self._lineages)
        lineage = earlier.extended(self._data.trained_on, corpus.recordings, corpus.test_sets)
        detector = brain.scoring.detectors[chosen]
        model = SavedModel(detector, corpus.labels, hparams["window_seconds"], hparams["decode_settings"])
        save_model(folder / "model", model, self.settings.architecture(network, entry), card, lineage)
        self._tune()
        records.write_record(folder, self._record, finished_epochs=len(brain.progress.epochs))

    def _tune(self) -> None:
        if self.hparams["tune_decoding"] or self.hparams["max_false_alarms"] is not None:
            tune_run(self.folder, self.hparams["max_false_alarms"])

    def _system(self) -> str:
        system = str(self.hparams["system"])
        if self.hparams["step_1"] and not self.hparams["pretrained_ps"]:
            system += " without step 1"
        step_1 = self._record["step_1_settings"] or {}
        if self.hparams.get("start_from"):
            system += " from an earlier model"
        if self.hparams["pretrained_front_end"] or step_1.get("pretrained_front_end"):
            system += " from a pretrained front end"
        if self._teacher:
            system += " with pseudo-labels"
        return system


def train(experiment: Experiment) -> None:
    hparams, data = experiment.hparams, experiment.prepare_data()
    options, checkpointer = experiment.run_opts, experiment.checkpointer
    brain = hparams["brain"](hparams["modules"], hparams["opt_class"], hparams, options, checkpointer)
    brain.fit(hparams["epoch_counter"], data.training, data.validation)
    experiment.save(brain, {split: brain.evaluate(loader) for split, loader in data.test_sets.items()})


def run_stages(stages: Sequence[Settings], steps: Callable[[Experiment], None] = train) -> list[Path]:
    """Train each stage, or continue it, and return their folders. A finished stage is left as it is."""
    devices = [choose_device(settings["device"]) for settings in stages]
    processes.join(stages[0]["distributed_backend"], devices[0])
    # A mistake must not wait for the corpus to be read, nor for an earlier stage to end.
    for settings in stages:
        check_settings(settings)
    corpora, folders = [prepare_corpus(settings) for settings in stages], []
    for settings, corpus in zip(stages, corpora, strict=True):
        check_settings(settings, len(corpus.labels))
    for settings, corpus, device in zip(stages, corpora, devices, strict=True):
        experiment = Experiment(settings, corpus, device)
        busy = f"another run is using {experiment.folder}; give this one its own --output_folder"
        with exclusive(experiment.folder / ".lock", busy) if if_main_process() else nullcontext():
            if any(processes.joined([if_main_process() and experiment.is_done()])):
                logger.info("%s is already finished", experiment.folder)
            else:
                steps(experiment)
            ddp_barrier()
        folders.append(experiment.folder)
    return folders
