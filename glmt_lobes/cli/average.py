"""Join finished runs, such as several seeds of one stage, into a run whose model averages their scores.

It needs no corpus and no training, and tunes its decoding on validation. Detection takes as long as with
all its members.
"""

from collections.abc import Sequence
from pathlib import Path

from glmt_lobes.cli import Parser


def main(arguments: Sequence[str]) -> None:
    parser = Parser("average", __doc__)
    parser.add_argument("runs", type=Path, nargs="+", metavar="RUN", help="a stage's folder")
    parser.add_argument("--output_folder", type=Path, required=True, help="new or empty")
    parser.add_argument("--system", help="its name in tables; by default its members' presets and seeds")
    parser.add_argument("--trust_code", action="store_true", help="let the models build their own classes")
    options = parser.parse_args(arguments)

    # PyTorch takes seconds to import, which --help should not wait for.
    from glmt_lobes.recipe.averaging import average_runs
    from glmt_lobes.reporting.summary import tuning_text

    print(tuning_text(average_runs(options.runs, options.output_folder, options.system, options.trust_code)))
