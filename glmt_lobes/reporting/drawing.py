"""The style of every picture. They are built without pyplot, so they need no display."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from matplotlib import rc_context
from matplotlib.figure import Figure

WIDTH = 11


@contextmanager
def drawing() -> Iterator[None]:
    """Draw and save under this: a `$` in a user's name is then text, not a formula."""
    style = {
        "text.parse_math": False,
        "text.usetex": False,
        "svg.fonttype": "none",
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "figure.constrained_layout.use": True,
    }
    with rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        # The browser sets an SVG's text, in whichever font has the characters.
        warnings.filterwarnings("ignore", message="Glyph .* missing|Matplotlib currently does not support")
        yield


def as_svg(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()
