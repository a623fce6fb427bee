"""Write a page for looking at and hearing a model's detections and, with --reference, its errors."""

import logging
from collections.abc import Sequence

from glmt_lobes.cli import Parser, add_model_and_audio, add_reading_options, given, seconds

log = logging.getLogger(__name__)


def main(arguments: Sequence[str]) -> int:
    parser = Parser("review", __doc__)
    add_model_and_audio(parser)
    add = parser.add_argument
    add("--output_folder", required=True, metavar="FOLDER", help="gets review.html and its excerpts")
    add("--reference", metavar="PATH", help="the true events: a file, or a folder")
    add("--sensitivity", type=float, metavar="S", help="as for glmt detect (default: 0.5)")
    add("--collar", type=seconds, metavar="S", help="event F1's, in seconds (default: 0.2)")
    add("--no_audio", action="store_true", help="leave the sound out")
    add_reading_options(parser)
    options = parser.parse_intermixed_args(arguments)

    from glmt_lobes.api.reviewing import review  # Not at the top, which --help would wait for.

    result = review(**given(options))
    for problem in result.unread:
        log.error("glmt: %s", problem)
    log.info(
        "%s", ", ".join(f"{kind}: {count:,}" for kind, count in result.counts.most_common()) or "No events"
    )
    print(result.page)
    return int(bool(result.unread))
