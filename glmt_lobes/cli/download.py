"""Get DESED: labels and archives from Zenodo, clips from YouTube, and the synthetic set by rendering.

Run it again to continue after an interruption, or to retry missing clips.
"""

import warnings
from collections.abc import Sequence
from pathlib import Path

from glmt_lobes.cli import Parser
from glmt_lobes.core.errors import GlmtError

#: The smallest first.
SUBSETS = ("eval", "validation", "weak", "unlabelled", "synthetic")


def main(arguments: Sequence[str]) -> int:
    parser = Parser("download", __doc__)
    add = parser.add_argument
    add("data_folder", type=Path, metavar="DATA", help="where DESED goes")
    add("--subsets", nargs="+", default=SUBSETS, metavar="NAME", help=f"default: {', '.join(SUBSETS)}")
    add("--jobs", type=int, default=3, help="clips fetched or rendered at once (default: 3)")
    add("--mirror", metavar="URL", help="a server with Zenodo's paths, to use in its place")
    options = parser.parse_args(arguments)
    chosen = {name.strip() for names in options.subsets for name in names.split(",")} - {""}
    if unknown := sorted(chosen - set(SUBSETS)):
        parser.error(f"unknown subset {unknown[0]!r}: choose from {', '.join(SUBSETS)}")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if options.mirror and not options.mirror.startswith(("http://", "https://")):
        parser.error("--mirror must start with http:// or https://")

    try:
        with warnings.catch_warnings(action="ignore"):
            from glmt_lobes.data.download.subsets import YOUTUBE_SUBSETS, download_desed
    except ImportError as error:
        raise GlmtError(
            f"downloading needs the desed package ({error}):"
            " apt install libsox-dev ffmpeg, then pip install '.[desed]'"
        ) from None

    folder = options.data_folder.expanduser()
    outcomes = download_desed(
        folder, [name for name in SUBSETS if name in chosen], options.jobs, options.mirror
    )
    unfinished = []
    for name, outcome in outcomes.items():
        present = outcome.listed - len(outcome.missing)
        line = f"{name}: {present:,} of {outcome.listed:,} clips" if outcome.listed else f"{name}: no clips"
        if outcome.missing:
            line += f"; the {len(outcome.missing):,} missing are listed in {folder / 'missing' / name}.tsv"
        print(f"{line}; {outcome.failure}" if outcome.failure else line)
        # Videos vanish, so some of YouTube's clips are always missing.
        if outcome.failure or not present or (outcome.missing and name not in YOUTUBE_SUBSETS):
            unfinished.append(name)
    if unfinished:
        raise GlmtError(f"unfinished: {', '.join(unfinished)}; the same command continues")
    return 0
