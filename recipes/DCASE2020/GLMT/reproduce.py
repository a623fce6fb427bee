"""From a DESED folder to the paper's tables: train every stage for each seed, then compare.

  python reproduce.py --data_folder DESED [--output_folder results] [--seeds 1 2 3]

Other options, such as --preset small, go to `glmt train all`. Run the same command again to
continue where it stopped. The tables and the report go to OUTPUT_FOLDER/comparison.
"""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from glmt_lobes import cli


def main(arguments: Sequence[str]) -> int:
    parser = cli.Parser("", __doc__)
    parser.prog = "reproduce.py"
    parser.add_argument("--output_folder", type=Path, default=Path("results"), help="default: results")
    parser.add_argument("--seeds", "--seed", type=int, nargs="+", default=[1, 2, 3], help="default: 1 2 3")
    options, overrides = parser.parse_known_args(arguments)
    folders = {seed: str(options.output_folder / f"seed{seed}") for seed in options.seeds}
    for seed, folder in folders.items():
        # Each seed's own table is progress; standard output is for the comparison.
        with redirect_stdout(sys.stderr):
            status = cli.main(["train", "all", "--output_folder", folder, "--seed", str(seed), *overrides])
        if status:
            return status
    return cli.main(
        ["compare", *folders.values(), "--output_folder", str(options.output_folder / "comparison")]
    )


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
