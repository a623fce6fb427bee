"""Get DESED: labels and archives from Zenodo, clips from YouTube, and the synthetic set by rendering.

Run it again to continue after an interruption, or to retry missing clips.
"""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

from glmt_lobes.cli import Parser
from glmt_lobes.core.errors import GlmtError

log = logging.getLogger(__name__)

#: The smallest first.
SUBSETS = ("eval", "validation", "weak", "unlabelled", "synthetic")


def main(arguments: Sequence[str]) -> int:
    parser = Parser("download", __doc__)
    add = parser.add_argument
    add("data_folder", type=Path, metavar="DATA", help="where DESED goes")
    add("--subsets", nargs="+", default=SUBSETS, metavar="NAME", help=f"default: {', '.join(SUBSETS)}")
    add("--jobs", type=int, default=3, help="clips fetched or rendered at once (default: 3)")
    add("--mirror", metavar="URL", help="a server with Zenodo's paths, to use in its place")
    add(
        "--synthetic",
        type=int,
        choices=(2020, 2021),
        default=2020,
        help="2020: the paper's, rendered from 57 GB of archives; 2021: larger, and ready",
    )
    add("--cookies", type=Path, metavar="FILE", help="YouTube's, as a browser exports them, against a block")
    add("--cookies_from_browser", metavar="NAME", help="the same, from firefox, chrome and so on")
    add("--ignore_space", action="store_true", help="start although the disk looks too small")
    options = parser.parse_args(arguments)
    chosen = {name.strip() for names in options.subsets for name in names.split(",")} - {""}
    if unknown := sorted(chosen - set(SUBSETS)):
        parser.error(f"unknown subset {unknown[0]!r}: choose from {', '.join(SUBSETS)}")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if options.mirror and not options.mirror.startswith(("http://", "https://")):
        parser.error("--mirror must start with http:// or https://")

    try:
        from glmt_lobes.data.download.subsets import Download
        from glmt_lobes.data.download.youtube import YouTube
    except ImportError as error:
        raise GlmtError(f"downloading needs an extra ({error}): pip install '.[download]'") from None

    folder, subsets = options.data_folder.expanduser(), [name for name in SUBSETS if name in chosen]
    cookies = options.cookies and options.cookies.expanduser().read_text(encoding="utf-8", errors="replace")
    youtube = YouTube(cookies, options.cookies_from_browser)
    download = Download(folder, options.jobs, options.mirror, options.synthetic, youtube)
    existing = next(path for path in (download.folder, *download.folder.parents) if path.exists())
    needed, free = download.gigabytes_needed(subsets), shutil.disk_usage(existing).free / 1e9
    space = f"about {needed:.0f} GB of disk space, and {free:,.0f} GB are free"
    if needed > free and not options.ignore_space:
        raise GlmtError(f"this needs {space}: free some, choose fewer --subsets, or pass --ignore_space")
    log.info("This needs %s", space)
    outcomes = download.run(subsets)
    unfinished = []
    for name, outcome in outcomes.items():
        present = outcome.listed - len(outcome.missing)
        line = f"{name}: {present:,} of {outcome.listed:,} clips" if outcome.listed else f"{name}: no clips"
        if outcome.missing:
            line += f"; the {len(outcome.missing):,} missing are listed in {folder / 'missing' / name}.tsv"
        print(f"{line}; {outcome.failure}" if outcome.failure else line)
        if not outcome.is_finished:
            unfinished.append(name)
    if unfinished:
        cause = ", as YouTube is blocking this address" if youtube.is_blocked else ""
        raise GlmtError(f"unfinished: {', '.join(unfinished)}{cause}; the same command continues")
    return 0
