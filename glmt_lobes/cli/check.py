"""Find what is wrong with a corpus, and count its hours, clips and events.

Training runs the same checks. The exit status is 1 if they would stop it, and 0 if it can mend all they find.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from hyperpyyaml import resolve_references
from platformdirs import user_cache_path

from glmt_lobes.cli import Parser
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.findings import Finding, counted
from glmt_lobes.data.summary import summarize
from glmt_lobes.data.survey import survey_corpus

#: As in the shipped YAML files.
DEFAULTS: dict[str, Any] = {
    "data_folder": None,
    "subsets": {},
    "window_seconds": 10,
    "validation_share": 0.15,
    "cache_folder": None,
}
_ITEMS_SHOWN = 10


def main(arguments: Sequence[str]) -> None:
    parser = Parser("check", __doc__)
    parser.add_argument("data_folder", nargs="?", metavar="DATA", help="DESED, or a corpus of your own")
    parser.add_argument(
        "--hparams", type=Path, metavar="YAML", help="take the corpus settings from this file"
    )
    parser.add_argument(
        "--subsets", metavar="TEXT", help="such as '{weak: {audio: DIR, labels: FILE}, eval: null}'"
    )
    parser.add_argument("--window_seconds", type=float, metavar="S", help="long recordings are cut to this")
    parser.add_argument(
        "--validation_share", type=float, metavar="X", help="split off if there is no such set"
    )
    parser.add_argument(
        "--cache_folder", type=Path, metavar="DIR", help="remembers checked audio (default: training's)"
    )
    parser.add_argument(
        "--all", action="store_true", help=f"list every item, not {_ITEMS_SHOWN} of each finding"
    )
    options = parser.parse_args(arguments)

    given = {key: getattr(options, key) for key in DEFAULTS if getattr(options, key) is not None}
    try:
        if "subsets" in given:
            given["subsets"] = yaml.safe_load(given["subsets"])
    except yaml.YAMLError as error:
        parser.error(f"--subsets is not YAML: {' '.join(str(error).split())}")
    settings = DEFAULTS | (_read_settings(options.hparams, given) if options.hparams else {}) | given
    survey = survey_corpus(
        settings["data_folder"] and Path(str(settings["data_folder"])).expanduser(),
        settings["subsets"],
        window_seconds=settings["window_seconds"],
        validation_share=settings["validation_share"],
        cache_folder=Path(str(settings["cache_folder"] or user_cache_path("glmt"))).expanduser(),
    )

    print(summarize(survey.subsets))
    most = sys.maxsize if options.all else _ITEMS_SHOWN
    _print_findings("Notes (training goes on):", survey.findings.notes, most)
    _print_findings("Faults (training stops):", survey.findings.faults, most)
    if faults := survey.findings.faults:
        raise GlmtError(
            f"{counted(len(faults), 'fault')} would stop training; the first is: {faults[0].text}"
        )
    print("\nThe corpus is ready to train on.")


def _read_settings(path: Path, given: dict[str, Any]) -> dict[str, Any]:
    """The corpus settings of a recipe's YAML, without building anything that it names."""
    folder = {"data_folder": given["data_folder"]} if "data_folder" in given else None
    try:
        with path.open(encoding="utf-8-sig") as file:
            document: Any = yaml.compose(resolve_references(file, folder, overrides_must_match=False))
        values = {key.value: value for key, value in document.value if key.value in DEFAULTS}
        return {key: yaml.SafeLoader("").construct_document(value) for key, value in values.items()}
    except Exception as error:  # HyperPyYAML passes on whatever its parser or a reference raises.
        raise GlmtError(f"cannot read {path}: {' '.join(str(error).split())}") from None


def _print_findings(title: str, findings: Sequence[Finding], most: int) -> None:
    if findings:
        print(f"\n{title}")
    for finding in findings:
        lines = [f"- {finding.text}", *finding.items[:most]]
        if len(finding.items) > most:
            lines.append(f"and {len(finding.items) - most:,} more (--all lists them)")
        # A file name need not be valid text.
        print("\n    ".join(lines).encode(errors="backslashreplace").decode())
