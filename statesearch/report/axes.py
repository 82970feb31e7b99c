"""What all plots do with matplotlib's axes and labels."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from statesearch.errors import import_extra
from statesearch.report.layout import shortened
from statesearch.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LONGEST_LABEL = 28


def make_axes(given: "Axes | None", width: float, height: float) -> "Axes":
    pyplot = import_extra("matplotlib.pyplot", "plot")
    ax: Axes = given or pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def show_the_ends(ax: "Axes", ends: Sequence[float]) -> None:
    """Cut off the first, poor scores, beside which all runs would seem to end alike."""
    if ends:
        bottom, top = ax.get_ylim()
        reach = max(max(ends) - min(ends), (top - bottom) / 10)
        ax.set_ylim(max(bottom, min(ends) - reach), min(top, max(ends) + reach / 4))


def literal(text: str, longest: int = _LONGEST_LABEL) -> str:
    """Users' text, which matplotlib would read as a formula between dollar signs."""
    return printable(shortened(text, longest)).replace("$", r"\$")
