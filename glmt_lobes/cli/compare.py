"""Tables and a report for several runs, from their saved scores.

Each SOURCE is a stage's folder, a folder that holds several, or another system's predictions.
Predictions are FILE or NAME=FILE, and files of one NAME share a row. A folder of
scores in sed_scores_eval's format can stand for FILE. Where the clips' names
do not say which test set a file is for, write NAME@validation=FILE or NAME@eval=FILE.
"""

import logging
from collections.abc import Sequence
from pathlib import Path

from glmt_lobes.cli import Parser, seconds
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.reporting.tables import FORMATS

log = logging.getLogger(__name__)


def main(arguments: Sequence[str]) -> None:
    parser = Parser("compare", __doc__)
    add = parser.add_argument
    add("sources", nargs="+", metavar="SOURCE")
    add("--output_folder", type=Path, metavar="DIR", help="write report.html and the tables in every format")
    add("--format", choices=FORMATS, default="text", help="of the printed tables (default: text)")
    add("--baseline", metavar="NAME", help="the row that differences are from (default: the best baseline)")
    add(
        "--operating_points",
        type=Path,
        nargs=2,
        action="append",
        default=[],
        metavar=("FILE", "DIR"),
        help="for the PSDS of the predictions in FILE: a folder with a file for each threshold, or of scores",
    )
    add("--collar", type=seconds, metavar="S", help="event F1's, in seconds (default: the first run's)")
    add("--no_audio", action="store_true", help="keep the clips' sound out of the report")
    options = parser.parse_intermixed_args(arguments)

    # The scorers and plots take seconds to import, which --help should not wait for.
    from glmt_lobes.evaluation.score_tables import holds_scores
    from glmt_lobes.reporting.comparison import compare
    from glmt_lobes.reporting.report import write_report
    from glmt_lobes.reporting.systems import OutsideFile

    points = {file.resolve(): folder for file, folder in options.operating_points}
    folders, outside = [], []
    for source in options.sources:
        if Path(source).is_dir() and not holds_scores(Path(source)):
            folders.append(Path(source))
        else:
            name, split, path = _outside(source)
            outside.append(OutsideFile(name, path, points.get(path.resolve()), split))
    if unused := points.keys() - {file.predictions.resolve() for file in outside}:
        parser.error(f"--operating_points names {min(unused)}, which is not among the prediction files")
    if options.output_folder:
        options.output_folder.mkdir(parents=True, exist_ok=True)

    comparisons = compare(folders, outside, options.baseline, options.collar)
    print(FORMATS[options.format][1]([table for item in comparisons for table in item.tables()]), end="")
    if options.output_folder:
        page = write_report(options.output_folder, comparisons, with_audio=not options.no_audio)
        log.info(
            "The report is %s%s", page, "" if options.no_audio else ", with the sound of a few test clips"
        )
    else:
        log.info("For the HTML report and the other formats, add --output_folder")


def _outside(source: str) -> tuple[str, str | None, Path]:
    """The system's name, its test set if that is given, and its file."""
    if Path(source).exists():
        return source, None, Path(source)
    name, _, file = source.partition("=")
    if not (name and file and Path(file).expanduser().exists()):
        raise GlmtError(f"{source} is neither a run folder nor a file of predictions")
    system, _, split = name.rpartition("@")
    if system and split in ("validation", "eval"):
        return system, split, Path(file).expanduser()
    return name, None, Path(file).expanduser()
