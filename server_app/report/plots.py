"""One look for every plot, and files that come out the same each time."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

BLUE, ORANGE, GREY, RED = "#1f6fb2", "#e08214", "#8a96a3", "#c0392b"

_STYLE: dict[Any, Any] = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 11,
    "axes.titley": 1.0,  # where it would be put anyway, after a slow search
    "grid.color": "#e6eaee",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fpin",
    "text.parse_math": False,  # a $ in a client's name is text
}


@contextmanager
def figure(width: float, height: float) -> Iterator[Figure]:
    """Draw and save inside the block."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has other fonts
        yield Figure((width, height), layout="constrained")


def svg(drawing: Figure) -> bytes:
    if layout := drawing.get_layout_engine():  # left to itself, it draws everything twice
        FigureCanvasSVG(drawing)
        layout.execute(drawing)
        drawing.set_layout_engine(None)
    buffer = io.BytesIO()
    drawing.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def short(name: str) -> str:
    text = "".join(filter(str.isprintable, name))  # SVG cannot hold control characters
    return text if len(text) <= 22 else text[:21] + "…"
