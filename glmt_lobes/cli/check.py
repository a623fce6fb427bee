"""Find what is wrong with a corpus, and count its hours, clips and events.

Training runs the same checks. The exit status is 1 if they would stop it, and 0 if it can mend all they find.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

from hyperpyyaml import resolve_references

from glmt_lobes.cli import Parser, add_reading_options
from glmt_lobes.core.errors import GlmtError, reporting
from glmt_lobes.core.yaml_trees import SHIPPED, parse, read_tree
from glmt_lobes.data.findings import Finding, counted
from glmt_lobes.data.hearing import check_hearing
from glmt_lobes.data.summary import summarize
from glmt_lobes.data.survey import survey_corpus

_ITEMS_SHOWN = 10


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
    add("--all", action="store_true", help=f"list every item, not {_ITEMS_SHOWN} of each finding")
    options = parser.parse_args(arguments)

    given = {key: value for key, value in vars(options).items() if value is not None}
    if options.subsets:
        given["subsets"] = parse(options.subsets, "--subsets")
    settings = read_tree(SHIPPED["gl"])
    if options.hparams:  # Nothing that it names is built.
        folder = {"data_folder": options.data_folder} if options.data_folder else None
        with reporting(f"cannot read {options.hparams}"), options.hparams.open(encoding="utf-8-sig") as file:
            settings.update(
                parse(resolve_references(file, folder, overrides_must_match=False), options.hparams)
            )
    survey = survey_corpus({**settings, **given})
    hears_all = check_hearing(survey.subsets, settings, survey.findings, may_stop=bool(options.hparams))

    print(summarize(survey.subsets))
    most = sys.maxsize if options.all else _ITEMS_SHOWN
    _print_findings("Notes (training goes on):", survey.findings.notes, most)
    _print_findings("Faults (training stops):", survey.findings.faults, most)
    if faults := survey.findings.faults:
        raise GlmtError(
            f"{counted(len(faults), 'fault')} would stop training; the first is: {faults[0].text}"
        )
    print(
        "\nThe corpus is ready to train on." if hears_all else "\nUse `glmt fit`: other settings miss sounds."
    )


def _print_findings(title: str, findings: Sequence[Finding], most: int) -> None:
    if findings:
        print(f"\n{title}")
    for finding in findings:
        lines = [f"- {finding.text}", *finding.items[:most]]
        if len(finding.items) > most:
            lines.append(f"and {len(finding.items) - most:,} more (--all lists them)")
        print("\n    ".join(lines))
