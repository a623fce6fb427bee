"""Step 1, Guided Learning: python train_gl.py hparams/gl.yaml --data_folder DATA"""

import sys

from glmt_lobes import Experiment, run_recipe


def train(experiment: Experiment) -> None:
    """The corpus is checked by now, and the YAML is built for its classes."""
    hparams = experiment.hparams
    data = experiment.prepare_data()  # Caches the features and fits the normaliser.

    # GuidedLearning, unless the YAML names another.
    brain = hparams["brain"](
        modules=hparams["modules"],
        opt_class=hparams["opt_class"],
        hparams=hparams,
        run_opts=experiment.run_opts,
        checkpointer=experiment.checkpointer,
    )
    brain.fit(hparams["epoch_counter"], data.training, data.validation)

    # PS's scores as a detector, for validation and for the evaluation set.
    scores = {split: brain.evaluate(loader) for split, loader in data.test_sets.items()}
    # Writes results.json, and what step 2 starts from: model/, and PT's tags for the unlabelled clips.
    experiment.save(brain, scores)


if __name__ == "__main__":
    sys.exit(run_recipe(train))
