"""What `glmt fit` does."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from speechbrain.utils.distributed import if_main_process

from glmt_lobes.core.text import aligned
from glmt_lobes.recipe.choices import choose_settings
from glmt_lobes.recipe.command_line import plan
from glmt_lobes.recipe.continuing import score_earlier_model
from glmt_lobes.recipe.experiment import run_stages
from glmt_lobes.recipe.rounds import in_rounds
from glmt_lobes.runs.results import Run

logger = logging.getLogger(__name__)


def fit(data_folder: str | Path, **settings: Any) -> Run:
    """From a corpus to the best model for it. Returns the run, with its `folder`, `results` and `model`.

    Arguments
    ---------
    data_folder : path
        DESED, or a corpus of your own.
    **settings
        Any of `fit.yaml`, such as `output_folder`, `start_from` and `seed`.

    Example
    -------
    >>> fit("DATA", output_folder="first").results["validation"]["iou_f1"]  # doctest: +SKIP
    0.91
    """
    texts = {
        name: value if isinstance(value, str | Path) else json.dumps(value, default=str)
        for name, value in {"data_folder": data_folder, **settings}.items()
        if value is not None
    }
    return fit_with_options([f"--{name}={text}" for name, text in texts.items()])


def fit_with_options(options: Sequence[str]) -> Run:
    [settings] = plan(["fit"], options)
    logger.info("%s\n", aligned(["Setting", "Value", "Reason"], choose_settings(settings), 3))
    run = Run(run_stages(in_rounds(settings))[-1])
    if settings["start_from"] and if_main_process():
        score_earlier_model(run, settings)
    return run
