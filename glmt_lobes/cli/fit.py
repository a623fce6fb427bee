"""From a corpus to the best model for it: check, choose the settings, train, tune and score.

Each choice is printed with its reason. Every entry of hparams/fit.yaml is an option, and the other choices
follow it. The common ones:

  --output_folder O         default: results/SEED/fit; the same command continues an unfinished run
  --max_false_alarms N      an hour: raise the thresholds until validation has no more
  --number_of_epochs N      default: 10
  --seed N, --device D, --hop_length N, --f_max HZ
"""

import logging
from collections.abc import Sequence

from glmt_lobes.cli import Parser
from glmt_lobes.cli.train import train_and_report

logger = logging.getLogger(__name__)


def main(arguments: Sequence[str]) -> None:
    parser = Parser("fit", __doc__)
    parser.add_argument("data", metavar="DATA", help="DESED, or a corpus of your own; options come after it")
    data = parser.parse_args(["--help"] if {"-h", "--help"} & set(arguments) else arguments[:1]).data

    # These take a while to import, which --help does not wait for.
    from glmt_lobes.core.text import aligned
    from glmt_lobes.recipe.choices import choose_settings
    from glmt_lobes.recipe.command_line import plan

    [settings] = plan(["fit"], [f"--data_folder={data}", *arguments[1:]])
    logger.info("%s\n", aligned(["Setting", "Value", "Reason"], choose_settings(settings), 3))
    train_and_report([settings])
