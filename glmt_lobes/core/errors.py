"""The one exception that commands turn into a message, and the check that constructors share."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class GlmtError(Exception):
    """A fault in the user's input or surroundings. The message is one line that names the cause."""


class BadValue(GlmtError, ValueError):
    """An argument or setting that is out of range."""


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:300]


@contextmanager
def reporting(problem: str) -> Iterator[None]:
    """For code that a user's file names, which can raise anything: make that one line, after `problem`."""
    try:
        yield
    except Exception as error:
        if type(error) is GlmtError:
            raise
        raise GlmtError(f"{problem}: {one_line(error.__cause__ or error)}") from error


def check_numbers(least: float, most: float = math.inf, **named: Any) -> None:
    """Raise BadValue unless each value, or each item of a list, is in range. A whole `least` asks for whole
    numbers.
    """
    kinds, kind = (int, "a whole number") if isinstance(least, int) else (int | float, "a number")
    for name, given in named.items():
        for value in given if isinstance(given, list | tuple) else [given]:
            if isinstance(value, bool) or not isinstance(value, kinds) or not least <= value <= most:
                bounds = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:.10g}"
                raise BadValue(f"{name} must be {kind} {bounds}, not {value!r}")
