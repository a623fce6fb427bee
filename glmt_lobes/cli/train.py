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

import logging
import os
from collections.abc import Sequence

from glmt_lobes.cli import Parser, run_command
from glmt_lobes.core.errors import GlmtError


def main(arguments: Sequence[str], script_stages: Sequence[str] | None = None) -> None:
    parser = Parser("train", __doc__)
    parser.add_argument("stage", help="gl, mt, baseline, all, or a YAML file")
    target = parser.parse_args(["--help"] if {"-h", "--help"} & set(arguments) else arguments[:1]).stage

    # These import torch, which --help does not wait for.
    from speechbrain.utils.distributed import if_main_process

    from glmt_lobes.recipe import chain
    from glmt_lobes.reporting.summary import summary_table

    if int(os.environ.get("RANK", 0)):  # SpeechBrain knows the rank only once the processes have met.
        logging.getLogger("glmt_lobes").setLevel(logging.ERROR)
    stages = chain.plan(target, arguments[1:])
    for settings in stages:
        if script_stages and settings.stage not in script_stages:
            raise GlmtError(
                f"this script trains {' or '.join(script_stages)}, and {target} is for {settings.stage}"
            )
    folders = chain.train_all(stages)
    if if_main_process():
        print(summary_table(folders))


def run_script(arguments: Sequence[str], stages: Sequence[str]) -> int:
    """The recipe folder's scripts: `glmt train`, kept to some stages."""
    return run_command(lambda: main(arguments, stages))
