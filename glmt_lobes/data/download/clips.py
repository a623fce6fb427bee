"""Make clips one at a time, and put each in place only once it is whole."""

import multiprocessing.pool
import shutil
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tqdm import tqdm

from glmt_lobes.core.errors import one_line
from glmt_lobes.core.files import replacing
from glmt_lobes.data.probe import Probe, probe_file

#: Writes the clip of a name into an empty folder.
Maker = Callable[[str, Path], None]


def take_from(unpacked: Path, name: str, scratch: Path) -> None:
    (unpacked / name).rename(scratch / name)


def flaw(probe: Probe) -> str | None:
    """Why a clip should be made again. Channels that cancel are the video's own."""
    return probe.shortfall or (None if "cancel" in (probe.fault or "") else probe.fault)


def make_clips(
    maker: Maker, names: Sequence[str], folder: Path, scratch: Path, jobs: int = 1, in_processes: bool = False
) -> dict[str, str]:
    """Make each named clip in `folder`, and return why each one that failed did."""
    make = partial(_make_clip, maker, folder, scratch)
    scratch.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        results: Iterator[tuple[str, str | None]] = map(make, names)
        if jobs > 1 and in_processes:
            pool = multiprocessing.Pool(jobs, signal.signal, (signal.SIGINT, signal.SIG_IGN))
            results = stack.enter_context(pool).imap_unordered(make, names)
        elif jobs > 1:
            results = stack.enter_context(multiprocessing.pool.ThreadPool(jobs)).imap_unordered(make, names)
        progress = tqdm(results, total=len(names), unit="clip", disable=None, leave=False)
        return {name: reason for name, reason in progress if reason is not None}


def _make_clip(maker: Maker, folder: Path, scratch: Path, name: str) -> tuple[str, str | None]:
    if Path(name).name != name:
        return name, "not a plain file name"
    with TemporaryDirectory(dir=scratch) as temporary:
        try:
            maker(name, Path(temporary))
        except Exception as error:  # yt-dlp and sox raise all sorts; one clip must not end the rest.
            return name, one_line(error) or type(error).__name__
        if problem := flaw(probe_file(Path(temporary, name))):
            return name, f"the audio {problem}"
        with replacing(folder / name) as staged:
            shutil.move(Path(temporary, name), staged)
    return name, None
