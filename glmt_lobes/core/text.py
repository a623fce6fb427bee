"""Users' text where it must stay text: in a terminal, a table or a spreadsheet."""

import re
from collections.abc import Sequence

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def printable(text: str) -> str:
    """Control characters, and bytes of a file name that are not UTF-8, as escapes."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def inert(text: str) -> str:
    """A spreadsheet runs a cell that starts as a formula does."""
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@")) else text


def aligned(header: Sequence[str], rows: Sequence[Sequence[str]], names: int, style: str = "simple") -> str:
    """A table whose first `names` columns are set left, and the others right."""
    from tabulate import tabulate  # Not at the top, which `glmt detect` would wait for.

    sides = ["left" if column < names else "right" for column in range(len(header))] if rows else None
    return tabulate(rows, header, style, disable_numparse=True, colalign=sides)
