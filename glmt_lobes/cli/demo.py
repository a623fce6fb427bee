"""Synthesise a small corpus of toy sounds, train the paper's three systems, fit a detector, and detect."""

import logging
import shlex
from collections.abc import Sequence
from pathlib import Path

from glmt_lobes import cli

logger = logging.getLogger(__name__)


def main(arguments: Sequence[str]) -> int:
    parser = cli.Parser("demo", __doc__)
    parser.add_argument(
        "--output_folder", type=Path, default=Path("results", "demo"), help="default: %(default)s"
    )
    folder = parser.parse_args(arguments).output_folder.expanduser()

    # These take a while to import, which --help does not wait for.
    from glmt_lobes.cli import detect, fit, train
    from glmt_lobes.data.formats.labels import read_labels
    from glmt_lobes.data.toy import make_toy_corpus

    corpus = folder / "toy_corpus"
    logger.info("Synthesising toy sounds in %s", corpus)
    make_toy_corpus(corpus)
    options = ["--noprogressbar", f"--cache_folder={folder / 'cache'}"]
    train.main(["all", "--preset=toy", f"--data_folder={corpus}", f"--output_folder={folder}", *options])
    command = [str(corpus), f"--output_folder={folder / 'fit'}", "--number_of_epochs=1"]
    print(f"$ glmt fit {shlex.join(command)}", flush=True)
    fit.main([*command, *options])

    truth = read_labels(corpus / "metadata" / "eval" / "public.tsv").events
    name = next(name for name, events in truth.items() if len(events) > 1)
    command = [str(folder / "fit"), str(corpus / "audio" / "eval" / "public" / name)]
    print(f"$ glmt detect {shlex.join(command)}", flush=True)
    status = detect.main(command) or 0
    print("\nIn truth:", ", ".join(f"{e.label} {e.onset:.2f}-{e.offset:.2f} s" for e in truth[name]))
    print("\nThese sounds are synthesised toys: the figures say nothing about real recordings.")
    report = shlex.join(["glmt", "compare", str(folder), "--output_folder", str(folder / "report")])
    print(f"For a report with pictures and audio: {report}")
    return status
