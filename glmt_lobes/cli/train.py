"""Train one stage, or `all`: gl, then mt from gl's weights, then the baseline, in O/gl, O/mt and O/baseline.

Every top-level entry of the stage's YAML file is an option. The common ones:

  --data_folder DATA        the corpus
  --output_folder O         default: results/SEED/STAGE; the same command continues an unfinished run
  --preset NAME[,NAME]      small, released, plus, pretrained, or a YAML file of your own
  --pretrained_ps [FOLDER]  mt: start from step 1 (bare: its default folder)
  --seed N, --number_of_epochs N, --device D, --precision auto|fp32|bf16, --tensorboard
  --mt.lr 0.002             with `all`: a setting for one stage only
  --debug                   two steps in each of two epochs
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from glmt_lobes.cli import Parser, run_command

ALL = ("gl", "mt", "baseline")


def main(arguments: Sequence[str], steps: Callable[[Any], None] | None = None) -> None:
    parser = Parser("train", __doc__)
    parser.add_argument("stage", help="gl, mt, baseline, all, or a YAML file")
    target = parser.parse_args(["--help"] if {"-h", "--help"} & set(arguments) else arguments[:1]).stage

    # These import torch, which --help does not wait for.
    from speechbrain.utils.distributed import if_main_process

    from glmt_lobes.recipe.command_line import plan
    from glmt_lobes.recipe.experiment import run_stages, train
    from glmt_lobes.reporting.summary import summary_table

    folders = run_stages(plan(ALL if target == "all" else [target], arguments[1:]), steps or train)
    if if_main_process():
        print(summary_table(folders))


def run_recipe(steps: Callable[[Any], None], arguments: Sequence[str] | None = None) -> int:
    """Run a script as `glmt train` runs, with its options, checks and messages. Returns the exit status.

    Arguments
    ---------
    steps : callable
        Trains and saves the `Experiment` that it is given. It is not called for a finished run.
    arguments : list of str, optional
        A YAML file and its overrides; by default, the command line.

    Example
    -------
    >>> run_recipe(print, ["hparams/gl.yaml", "--data_folder", "DESED"])  # doctest: +SKIP
    """
    return run_command(lambda: main(sys.argv[1:] if arguments is None else arguments, steps))
