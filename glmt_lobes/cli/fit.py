"""From a corpus to the best model for it: check, choose the settings, train, tune and score.

Each choice is printed with its reason. Every entry of hparams/fit.yaml is an option, and the other choices
follow it. The common ones:

  --output_folder O         default: results/SEED/fit; the same command continues an unfinished run
  --start_from MODEL        go on from an earlier model, with new recordings and classes
  --rounds N                each but the first learns from the pseudo-labels of the one before
  --preset pretrained       a pretrained encoder teaches too; the model doesn't need it
  --max_false_alarms N      an hour: raise the thresholds until validation has no more
  --number_of_epochs N      default: 10
  --seed N, --device D, --hop_length N, --f_max HZ
"""

from collections.abc import Sequence

from glmt_lobes.cli import Parser


def main(arguments: Sequence[str]) -> None:
    parser = Parser("fit", __doc__)
    parser.add_argument("data", metavar="DATA", help="DESED, or a corpus of your own; options come after it")
    data = parser.parse_args(["--help"] if {"-h", "--help"} & set(arguments) else arguments[:1]).data

    # These take a while to import, which --help does not wait for.
    from speechbrain.utils.distributed import if_main_process

    from glmt_lobes.api.fitting import fit_with_options
    from glmt_lobes.reporting.summary import summary_table

    run = fit_with_options([f"--data_folder={data}", *arguments[1:]])
    if if_main_process():
        print(summary_table([run.folder]))
