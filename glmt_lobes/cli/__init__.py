"""The `glmt` command. Each subcommand is a module with `main(arguments)`, imported only when it runs."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn

from glmt_lobes import __version__
from glmt_lobes.core.allocator import keep_freed_memory
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.options import MISSING_LABELS

COMMANDS = {
    "demo": "train and detect on a small corpus of toy sounds",
    "fit": "the best model for a corpus, with nothing to set",
    "train": "train gl, mt, baseline or all",
    "download": "get DESED",
    "check": "find what is wrong with a corpus",
    "evaluate": "score a model, or any system's predictions",
    "tune": "fit a run's decoding on its validation scores",
    "average": "join several runs into one more accurate model",
    "compare": "tables and a report for several runs",
    "detect": "list the events in recordings or a live stream",
    "review": "a page for seeing and hearing detections and errors",
    "suggest": "the excerpts that are most worth labelling",
    "export": "write a model as ONNX",
}


class Parser(argparse.ArgumentParser):
    """Takes no abbreviations, and reports a mistake in one line."""

    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(
            prog=f"glmt {command}".strip(),
            description=description,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def seconds(text: str) -> float:
    """An option's type."""
    if not 0 < float(text) <= 600:
        raise ValueError(text)
    return float(text)


def given(options: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(options).items() if value is not None}


def add_model_and_audio(parser: Parser, more: str = "") -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a model folder, the run that holds one, or an .onnx file")
    add("audio", nargs="+", metavar="AUDIO", help=f"files, folders or patterns{more}")
    add("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    add("--trust_code", action="store_true", help="let the model folder run its own classes")


def add_reading_options(parser: Parser) -> None:
    """For the commands that read labels and audio. Training has them as settings."""
    add = parser.add_argument
    add("--label_column", metavar="NAME", help="the column or tier with the classes, where there is a doubt")
    add("--file_column", metavar="NAME", help="the column that names the recordings, or none")
    add("--skip_unnamed_events", action="store_true", default=None, help="leave out events with no label")
    add("--missing_labels", choices=MISSING_LABELS, help="what a recording with no labels is")
    add("--channel", type=int, metavar="N", help="listen to this channel, from 1 (default: the mean of all)")


def _prepare_streams() -> None:
    """A closed stream swallows what it gets, and one in a narrow encoding shows escapes for what it lacks."""
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:
            setattr(sys, name, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _in_words(error: OSError) -> str:
    if not error.strerror:
        return str(error)
    if error.filename is None:
        return error.strerror
    path = Path(os.fsdecode(error.filename2 or error.filename))
    if path.name.startswith(".partial-") or path.name == ".lock":  # The user knows only their folder.
        return f"cannot write in {path.parent}: {error.strerror}"
    return f"cannot use {path}: {error.strerror}"


def run_command(command: Callable[[], int | None]) -> int:
    """Run as a program: progress goes to standard error, and a user's fault is one line."""
    keep_freed_memory()
    _prepare_streams()
    log = logging.getLogger("glmt_lobes")
    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.setLevel(
        logging.ERROR if int(os.environ.get("RANK", 0)) else logging.INFO
    )  # Under torchrun, one talks.
    log.propagate = False
    # On import, SpeechBrain's loggers warn that they cannot save figures, which glmt does not ask them to.
    logging.getLogger("speechbrain.utils.train_logger").addFilter(
        lambda record: record.levelno > logging.WARNING
    )
    try:
        status = command() or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # The reader, such as `head`, has what it wants; the final flush must not complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (GlmtError, OSError) as error:
        print(f"glmt: {_in_words(error) if isinstance(error, OSError) else error}", file=sys.stderr)
        return 1
    except ModuleNotFoundError as error:
        if find_spec("torch"):
            raise
        print(
            f"glmt: this needs {error.name}, and this install only detects: pip install glmt itself",
            file=sys.stderr,
        )
        return 1
    except KeyboardInterrupt as interrupt:
        print(f"glmt: {str(interrupt) or 'interrupted'}", file=sys.stderr)
        return 130


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    listing = "\n".join(f"  {name:10}{job}" for name, job in COMMANDS.items())
    parser = Parser("", f"Sound event detection with Guided Learning and Mean Teacher.\n\n{listing}")
    parser.add_argument("--version", action="version", version=f"glmt {__version__}")
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="each has its own --help")
    name = parser.parse_args(arguments[:1]).command
    return run_command(lambda: import_module(f"{__name__}.{name}").main(arguments[1:]))
