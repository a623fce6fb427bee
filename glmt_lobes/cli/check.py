"""Find what is wrong with a corpus, and count its hours, clips and events.

Training runs the same checks. The exit status is 1 if they would stop it, and 0 if it can mend all they find.
"""

from collections.abc import Sequence
from pathlib import Path

from glmt_lobes.api.checking import ITEMS_SHOWN, check
from glmt_lobes.cli import Parser, add_reading_options, given
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.yaml_trees import parse
from glmt_lobes.data.findings import counted


def main(arguments: Sequence[str]) -> None:
    parser = Parser("check", __doc__)
    add = parser.add_argument
    add("data_folder", nargs="?", metavar="DATA", help="DESED, or a corpus of your own")
    add("--hparams", type=Path, metavar="YAML", help="take the corpus settings from this file")
    add("--subsets", metavar="TEXT", help="such as '{weak: {audio: DIR, labels: FILE}, eval: null}'")
    add("--window_seconds", type=float, metavar="S", help="long recordings are cut to this")
    add("--validation_share", type=float, metavar="X", help="split off if there is no such set")
    add("--cache_folder", type=Path, metavar="DIR", help="remembers checked audio (default: training's)")
    add_reading_options(parser)
    add("--all", action="store_true", help=f"list every item, not {ITEMS_SHOWN} of each finding")
    options = given(parser.parse_args(arguments))
    most = None if options.pop("all") else ITEMS_SHOWN
    if "subsets" in options:
        options["subsets"] = parse(options["subsets"], "--subsets")
    result = check(**options)
    print(result.text(most))
    if faults := result.faults:
        raise GlmtError(
            f"{counted(len(faults), 'fault')} would stop training; the first is: {faults[0].text}"
        )
