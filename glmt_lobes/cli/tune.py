"""Fit each class's decoding on a run's saved validation scores, and store it in the run's model.

The gain is measured by cross-validation; without one the model keeps its untuned decoding.
Earlier settings stay in model/decoding.json, and untuned figures in results.json.
"""

from collections.abc import Sequence
from pathlib import Path

from glmt_lobes.cli import Parser


def main(arguments: Sequence[str]) -> None:
    parser = Parser("tune", __doc__)
    parser.add_argument(
        "run", type=Path, metavar="RUN", help="a stage's folder, or a folder that holds several"
    )
    parser.add_argument(
        "--max_false_alarms", type=float, metavar="N", help="then raise the thresholds to at most N an hour"
    )
    options = parser.parse_args(arguments)
    if options.max_false_alarms is not None and not options.max_false_alarms >= 0:
        parser.error("--max_false_alarms must be 0 or more")

    # The scorers take a second to import, which --help should not wait for.
    from glmt_lobes.api.scoring import tune
    from glmt_lobes.reporting.summary import tuning_text
    from glmt_lobes.runs.results import find_runs

    for run in find_runs(options.run):
        print(f"{run.folder}\n\n{tuning_text(tune(run, max_false_alarms=options.max_false_alarms).results)}")
