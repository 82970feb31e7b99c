"""The plot of each feature's chance of being needed."""

from typing import TYPE_CHECKING

from statesearch.analysis.relevance import Relevance
from statesearch.report.axes import BLUE, GREEN, GREY, ORANGE, axis_label, literal, make_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = {"strong": BLUE, "one of a group": GREEN, "weak": ORANGE, "undecided": GREY}
_MOST_BARS = 40


def plot_relevance(found: Relevance, ax: "Axes | None" = None) -> "Axes":
    """The probabilities of the discoveries, and of the likeliest weak and undecided features."""
    rows = found.ranking(10, 5)
    ax = make_axes(ax, 6.8, 1.6 + 0.22 * len(shown := rows[:_MOST_BARS]))
    for kind, colour in _COLOURS.items():
        if places := [at for at, row in enumerate(shown) if row[1] == kind]:
            chances = [shown[at][2] for at in places]
            ax.hlines(places, 0, chances, colour, linewidth=2)
            ax.plot(chances, places, "o", color=colour, label=kind, clip_on=False)
    ax.set_yticks(range(len(shown)), [literal(name, 40) for name, _, _ in shown])
    ax.set(xlim=(0, 1), ylim=(max(len(shown), 1) - 0.4, -0.6))
    cut = f" (the first {_MOST_BARS})" if len(rows) > _MOST_BARS else ""
    ax.set_xlabel(axis_label(f"chance of being needed for {found.target}{cut}"))
    if shown:
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, columnspacing=1)
    return ax
