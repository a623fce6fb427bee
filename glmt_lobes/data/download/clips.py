"""Make clips one at a time with desed, and put each in place only once it is whole."""

import io
import multiprocessing
import shutil
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import desed
from tqdm import tqdm

from glmt_lobes.core.errors import GlmtError, one_line
from glmt_lobes.core.files import replacing
from glmt_lobes.data.probe import probe_file

#: Writes the clip of this name into the current folder.
Maker = Callable[[str], None]


@contextmanager
def in_scratch_folder(parent: Path) -> Iterator[None]:
    """desed deletes `./tmp`, writes `./missing_files`, prints as it goes and resets warning filters."""
    parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=parent) as folder, chdir(folder), warnings.catch_warnings(action="ignore"):
        yield


def fetch_from_youtube(name: str) -> None:
    missing = desed.download.download_audioset_files([name], ".", missing_files_tsv="missing.tsv")
    if not missing.empty:
        raise GlmtError(missing["error"].iloc[0])


def render_soundscape(jams_folder: Path, soundbank: Path, name: str) -> None:
    jams = jams_folder / Path(name).with_suffix(".jams")
    desed.generate_files_from_jams(
        [str(jams)], ".", str(soundbank / "foreground"), str(soundbank / "background")
    )


def take_from(unpacked: Path, name: str) -> None:
    shutil.copyfile(unpacked / name, name)


def make_clips(maker: Maker, names: Sequence[str], folder: Path, scratch: Path, jobs: int) -> dict[str, str]:
    """Make each named clip in `folder`, and return why each one that failed did."""
    make = partial(_make_clip, maker, folder, scratch)
    with ExitStack() as stack:
        results: Iterator[tuple[str, str | None]] = map(make, names)
        if jobs > 1:
            pool = multiprocessing.Pool(jobs, signal.signal, (signal.SIGINT, signal.SIG_IGN))
            results = stack.enter_context(pool).imap_unordered(make, names)
        progress = tqdm(results, total=len(names), unit="clip", disable=None, leave=False)
        return {name: reason for name, reason in progress if reason is not None}


def _make_clip(maker: Maker, folder: Path, scratch: Path, name: str) -> tuple[str, str | None]:
    if Path(name).name != name:
        return name, "not a plain file name"
    with in_scratch_folder(scratch):
        try:
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                maker(name)
        except Exception as error:  # yt-dlp, librosa and sox raise all sorts; one clip must not end the rest.
            return name, one_line(error) or type(error).__name__
        if fault := probe_file(Path(name)).fault:
            return name, f"the audio {fault}"
        with replacing(folder / name) as staged:
            shutil.move(name, staged)
    return name, None
