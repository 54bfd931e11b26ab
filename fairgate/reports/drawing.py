"""Render Matplotlib figures as inline SVG, with their labels kept as text."""

import io
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure

P = ParamSpec("P")

INK, GREY, BAND = "#1d2733", "#66717e", "#e3efe4"
COLOURS = ["#1f5fa8", "#b45309", "#5b3fa0", "#0f766e", "#b3261e", "#66717e"]
MARKERS = "osD^vP"
LINES = ["-", "--", ":", "-."]

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "fairgate",
    "text.parse_math": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlesize": 10,
    "legend.frameon": False,
    "text.color": INK,
}
_one_at_a_time = threading.Lock()


@contextmanager
def _in_style() -> Iterator[None]:
    with _one_at_a_time, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # A browser draws a page's text, so a glyph that Matplotlib's font lacks does no harm there.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def as_png(draw: Callable[[], Figure]) -> bytes:
    """Draw a figure for a document that cannot hold SVG."""
    with _in_style():
        buffer = io.BytesIO()
        draw().savefig(buffer, format="png", dpi=200, bbox_inches="tight", metadata={"Software": None})
    return buffer.getvalue()


def chart(description: str) -> Callable[[Callable[P, Figure | None]], Callable[P, Markup]]:
    """Decorate a function that returns a figure or None, so that it returns HTML with this description."""

    def decorate(draw: Callable[P, Figure | None]) -> Callable[P, Markup]:
        @wraps(draw)
        def drawn(*args: P.args, **kwargs: P.kwargs) -> Markup:
            with _in_style():
                figure = draw(*args, **kwargs)
                if figure is None:
                    return Markup()
                buffer = io.StringIO()
                unsigned = dict.fromkeys(["Date", "Creator", "Format", "Type"])
                figure.savefig(buffer, format="svg", bbox_inches="tight", metadata=unsigned)
            svg = buffer.getvalue()
            opening = Markup('<figure role="img" aria-label="{}">').format(description)
            return opening + Markup(svg[svg.index("<svg") :] + "</figure>")

        return drawn

    return decorate


def narrow_figure(height: float) -> Figure:
    """Return a figure that is narrow enough to read on a phone. `height` is in inches."""
    return Figure((3.7, height), layout="constrained")


def legend_below(figure: Figure, columns: int = 2) -> None:
    named = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(named.values(), named, loc="outside lower center", ncols=columns)


def short(text: str, width: int = 44) -> str:
    """Truncate a label to `width` characters, with an ellipsis."""
    return text if len(text) <= width else text[: width - 1] + "…"


def series_style(number: int) -> dict[str, Any]:
    """Return a series' style. Series differ in marker and line as well as in colour."""
    marker = MARKERS[(number + number // 6) % 6]
    return {"color": COLOURS[number % 6], "marker": marker, "linestyle": LINES[number % 4]}
