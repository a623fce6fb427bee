"""Write the excerpts that are most worth labelling, each with the model's events as an Audacity track.

Correct each track, and then move it with its excerpt into the corpus's `strong` folder.
"""

import logging
from collections.abc import Sequence

from glmt_lobes.cli import Parser, add_model_and_audio, given
from glmt_lobes.core.text import aligned, printable

log = logging.getLogger(__name__)


def main(arguments: Sequence[str]) -> None:
    parser = Parser("suggest", __doc__)
    add_model_and_audio(parser)
    add = parser.add_argument
    add("--minutes", type=float, required=True, metavar="N", help="how much to label")
    add("--output_folder", required=True, metavar="FOLDER", help="what it holds is not suggested again")
    add("--data_folder", metavar="DATA", help="skip its labelled and test recordings (default: the run's)")
    add("--seconds", type=float, metavar="S", help="an excerpt's length (default: the model's window)")
    add("--channel", type=int, metavar="N", help="listen to this channel, from 1 (default: the mean of all)")
    options = parser.parse_intermixed_args(arguments)

    from glmt_lobes.api.suggesting import suggest  # Not at the top, which --help would wait for.

    found = suggest(**given(options))
    rows = [
        [printable(item.audio.name), printable(", ".join(item.doubted)), str(len(item.events))]
        for item in found
    ]
    print(aligned(["Excerpt, best first", "Doubted", "Guesses"], rows, 2))
    minutes = sum(item.end - item.start for item in found) / 60
    log.info(
        "\n%.1f minutes are in %s. The tracks are the model's guesses: correct each one, and only then move"
        " it"
        " with its excerpt into the corpus's strong folder. Keep their names.",
        minutes,
        options.output_folder,
    )
