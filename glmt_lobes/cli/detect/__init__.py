"""List the sound events in recordings, or in a live stream.

glmt detect MODEL night.flac recordings/ 'more/**/*.mp3'
glmt detect MODEL recordings/ --format raven --output_folder tables
arecord -f S16_LE -r 16000 | glmt detect MODEL - --delay 1
"""

import argparse
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, cast

from glmt_lobes.cli import Parser, add_model_and_audio, seconds
from glmt_lobes.cli.detect.clock import PERIODS, start_time
from glmt_lobes.cli.detect.destinations import check_destination, plan_jobs
from glmt_lobes.cli.detect.live_audio import stream_pipe
from glmt_lobes.cli.detect.progress import Progress, rank_and_size
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.signals import on_interrupt
from glmt_lobes.core.text import printable
from glmt_lobes.data.decoders.pcm import Encoding
from glmt_lobes.data.recordings import STANDARD_INPUT, find_recordings
from glmt_lobes.reporting.event_tables import FILE_ENDINGS, TRACK_FORMATS, format_for

if TYPE_CHECKING:
    from glmt_lobes.cli.detect.batch import Batch

log = logging.getLogger(__name__)

#: The options on which the content of the output depends.
_DECISIVE = (
    "format",
    "confidence",
    "summary",
    "classes",
    "sensitivity",
    "timeline",
    "delay",
    "channel",
    "time_pattern",
    "no_audio",
)


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = Parser("detect", __doc__)
    add = parser.add_argument
    add_model_and_audio(parser, "; - is WAV on standard input")
    add("--format", choices=FILE_ENDINGS, help="default: tsv, or what the ending of --output names")
    add("-o", "--output", type=Path, metavar="FILE", help="write here instead of to standard output")
    add("--output_folder", type=Path, metavar="FOLDER", help="write one file for each recording")
    add("--overwrite", action="store_true", help="replace files that exist")
    add("--confidence", action="store_true", help="add it to tsv and audacity; the others always have it")
    add("--summary", action="store_true", help="give each class's count and total time instead of the events")
    add("--classes", action="append", metavar="A,B", help="report only these classes")
    add("--sensitivity", type=float, default=0.5, metavar="S", help="0 to 1 (default: 0.5); more finds more")
    add("--timeline", metavar="FILE", help="draw the events: .png or .html; png or html with --output_folder")
    add("--no_audio", action="store_true", help="keep the sound out of an HTML timeline")
    add(
        "--time_pattern",
        metavar="P",
        help="the start in the files' names, such as %%Y%%m%%d_%%H%%M%%S: adds clock times",
    )
    add("--by", choices=PERIODS, help="with those: a summary of each hour or day, and the hours recorded")
    add("--plot", type=Path, metavar="FILE", help="draw that summary: .png, .svg or .pdf")
    add("--delay", type=seconds, metavar="S", help="give each event at most S seconds after its end")
    add("--channel", type=int, metavar="N", help="listen to this channel, from 1 (default: the mean of all)")
    add("--rate", type=int, metavar="HZ", help="standard input is bare 16-bit little-endian samples at HZ")
    add("--channels", type=int, metavar="N", help="with --rate: how many channels (default: 1)")
    options = parser.parse_intermixed_args(arguments)

    options.format = format_for(options.output, options.format)
    options.summary |= bool(options.by)
    options.live = "-" in options.audio
    for mistaken, message in (
        (options.live and len(options.audio) > 1, "- cannot be combined with other audio"),
        (options.live and (not sys.stdin or sys.stdin.isatty()), "- needs audio piped to standard input"),
        (options.output and options.output_folder, "give --output or --output_folder, not both"),
        (options.summary and options.format in TRACK_FORMATS, "--summary is written as tsv, csv or jsonl"),
        (rank_and_size()[1] > 1 and not options.output_folder, "under torchrun, give --output_folder"),
        (options.by and not options.time_pattern, "--by needs --time_pattern"),
        (options.by and options.output_folder, "--by gives one table: use --output"),
        (options.plot and not options.by, "--plot goes with --by"),
        (
            options.plot and options.plot.suffix.lower() not in (".png", ".svg", ".pdf"),
            "--plot must end in .png, .svg or .pdf",
        ),
        (options.time_pattern and options.live, "--time_pattern is for the names of files"),
        (
            options.time_pattern and options.format == "audacity",
            "an Audacity track has no place for clock times",
        ),
        (not 0 < options.sensitivity < 1, "--sensitivity must be above 0 and below 1"),
        (options.rate is not None and not options.live, "--rate describes standard input, and not files"),
        (options.rate is not None and not 0 < options.rate <= 10**7, "--rate must be in Hz, such as 16000"),
        (options.channels is not None and not options.rate, "--channels goes with --rate"),
        (options.channels is not None and not 0 < options.channels <= 1024, "--channels must be 1 to 1024"),
    ):
        if mistaken:
            parser.error(message)
    return options


def main(arguments: Sequence[str]) -> int:
    options = _parse(arguments)
    recordings, problems = ([STANDARD_INPUT], []) if options.live else find_recordings(options.audio)
    for problem in problems:
        log.error("glmt: %s", printable(problem))
    if not recordings:
        return 1
    pattern = options.time_pattern
    starts = {each.name: start_time(each.path, pattern) for each in recordings if pattern and each.path}
    if options.plot:
        check_destination(options.plot, options.overwrite)
    progress = None
    if options.output_folder and not options.live:
        progress = Progress(
            options.output_folder, options.model, [getattr(options, name) for name in _DECISIVE]
        )
    jobs = plan_jobs(
        recordings,
        options.format,
        output=options.output,
        folder=options.output_folder,
        timeline=options.timeline,
        may_replace=lambda path: options.overwrite or bool(progress and progress.is_ours(path)),
    )
    if progress is None:
        with on_interrupt(_end_input) if options.live else nullcontext():
            return int(bool(_batch(options, starts).run(jobs) or problems))

    rank, size = rank_and_size()
    if size > 1:  # Each process has recordings of its own to speak of.
        logging.getLogger("glmt_lobes").setLevel(logging.INFO)
    share = jobs[rank::size]
    if len(left := [job for job in share if not progress.is_done(job)]) < len(share):
        log.info("Continuing: %d of %d recordings are done already", len(share) - len(left), len(share))
    failures = 0
    if left:
        progress.start()
        with progress.working():
            failures = _batch(options, starts).run(left)
    if failures or problems:
        progress.wait_for_others()
    progress.end(jobs)
    return int(bool(failures or problems))


def _batch(options: argparse.Namespace, starts: dict[str, datetime]) -> "Batch":
    # Help and mistakes are answered before the model's libraries load.
    from glmt_lobes.cli.detect.batch import Batch
    from glmt_lobes.decoding.settings import with_sensitivity
    from glmt_lobes.inference.loading import open_model

    scorer, decoding = open_model(options.model, options.device, options.trust_code)
    raw = Encoding(options.rate, options.channels or 1) if options.rate else None
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    return Batch(
        scorer,
        with_sensitivity(decoding, options.sensitivity),
        _chosen_classes(options.classes, scorer.labels),
        options,
        starts,
        lambda rate: stream_pipe(cast(io.BufferedIOBase, sys.stdin.buffer), rate, raw, options.channel),
    )


def _chosen_classes(asked: Sequence[str] | None, labels: Sequence[str]) -> list[str]:
    names = {
        name.strip() for text in asked or labels for name in ([text] if text in labels else text.split(","))
    }
    if asked and (unknown := names - set(labels)):
        raise GlmtError(f"the model has no class {min(unknown)!r}; it has {printable(', '.join(labels))}")
    return [label for label in labels if not asked or label in names]


def _end_input() -> None:
    """Ctrl-C is how a live stream ends, so the last seconds' events are still written. A second one stops."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), sys.stdin.fileno())
