"""What all plots do with matplotlib's axes and labels."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from statesearch.errors import import_extra
from statesearch.output.text import printable, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
else:
    Axes = Any  # matplotlib is optional, and slow to load.

BLUE, ORANGE, GREEN, GREY, INK = "#0b62a4", "#d55e00", "#00795a", "#7a828c", "#333333"
PALE, GRID = "#c3c9d0", "#e6e9ec"

_LONGEST_LABEL = 28
_LONGEST_LINE = 42


def make_axes(given: Axes | None, width: float, height: float) -> Axes:
    pyplot = import_extra("matplotlib.pyplot", "plot")
    ax: Axes = given or pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def show_the_ends(ax: Axes, ends: Sequence[float]) -> None:
    """Cut off the first, poor scores, beside which all runs would seem to end alike."""
    if ends:
        bottom, top = ax.get_ylim()
        reach = max(max(ends) - min(ends), (top - bottom) / 10)
        ax.set_ylim(max(bottom, min(ends) - reach), min(top, max(ends) + reach / 4))


def use_log_x(ax: Axes) -> None:
    """A logarithmic axis, with its ticks in plain numerals."""
    from matplotlib.ticker import LogLocator, NullFormatter

    ax.set_xscale("log")
    low, high = ax.get_xlim()
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
    ax.xaxis.set_major_formatter("{x:,.9g}")
    ax.xaxis.set_minor_formatter(NullFormatter())


def axis_label(text: str) -> str:
    """Users' text, in lines that fit beside the axes."""
    return no_formula(textwrap.fill(printable(text), _LONGEST_LINE))


def literal(text: str, longest: int = _LONGEST_LABEL) -> str:
    """Users' text, cut to a length."""
    return no_formula(printable(shortened(text, longest)))


def no_formula(text: str) -> str:
    """matplotlib would read what stands between dollar signs as a formula."""
    return text.replace("$", r"\$")
