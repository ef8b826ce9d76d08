"""Plots as the bytes of an image, drawn without a window and whatever the user's matplotlib settings."""

import io
import warnings
from collections.abc import Callable
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

from swarmfs.plots import SIZE

_STYLE = {
    "svg.fonttype": "none",  # the browser draws the text, in any script for which it has a font
    "svg.hashsalt": "swarmfs",  # the same plot gives the same bytes
}


def draw(
    plot: Callable[..., Any], *subjects: Any, kind: str = "svg", size: tuple[float, float] = SIZE
) -> bytes:
    buffer = io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        if kind == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = Figure(size, layout="constrained")
        plot(*subjects, ax=figure.subplots())
        figure.savefig(buffer, format=kind, dpi=200, metadata={"Date": None})
    return buffer.getvalue()
