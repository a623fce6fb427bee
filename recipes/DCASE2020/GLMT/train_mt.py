"""Step 2, Mean Teacher, and the baseline.

python train_mt.py hparams/mt.yaml --data_folder DATA --pretrained_ps
python train_mt.py hparams/baseline.yaml --data_folder DATA
"""

import sys

from glmt_lobes import Experiment, run_recipe


def train(experiment: Experiment) -> None:
    """With --pretrained_ps, hparams["student"] already has the lobes that the YAML's `step_1` names."""
    hparams = experiment.hparams
    data = experiment.prepare_data()  # Caches the features and fits the normaliser.

    # MeanTeacher, unless the YAML names another. It copies the student to make the teacher.
    brain = hparams["brain"](
        hparams["modules"], hparams["opt_class"], hparams, experiment.run_opts, experiment.checkpointer
    )
    brain.fit(hparams["epoch_counter"], data.training, data.validation)

    # Every detector's scores, from each network's best epoch.
    scores = {split: brain.evaluate(loader) for split, loader in data.test_sets.items()}
    # Writes results.json, and model/ for the detector that is best on validation.
    experiment.save(brain, scores)


if __name__ == "__main__":
    sys.exit(run_recipe(train))
