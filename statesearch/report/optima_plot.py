"""The plot of the network of local optima."""

import math
import textwrap
from collections import Counter
from typing import TYPE_CHECKING, Any

import attrs

from statesearch.analysis.assess.assessment import Assessment
from statesearch.core.subset import Subset
from statesearch.engine.result.result import Neighbours, Result
from statesearch.output.text import count_of, first_few
from statesearch.report import labels
from statesearch.report.axes import BLUE, GREY, INK, ORANGE, axis_label, make_axes, no_formula
from statesearch.report.charts import result_of

if TYPE_CHECKING:
    import networkx
    from matplotlib.axes import Axes

_MOST_DRAWN = 80
_FEW = 12  # Up to this many optima have all their edges drawn; of more, each has its heaviest.
_MOST_NUMBERED = 5
_MOST_NAMES = 10
_SHIFTS = (0, 0.16, -0.16, 0.32, -0.32)  # Optima of one size often have one score too.


@attrs.frozen
class _Dot:
    """An optimum that is drawn. Its width is in points."""

    place: tuple[float, float]
    width: float
    subset: Subset
    basin: int
    is_certain: bool


def plot_local_optima(
    found: Assessment | Result, ax: "Axes | None" = None, *, neighbours: Neighbours = "add+remove"
) -> "Axes":
    """The network of local optima, by size and score. A dot's area is its basin.

    Args:
        found: What `select`, `maximize` or `assess` returned.
        ax: The axes to draw on.
        neighbours: The operators whose moves count, as in `Result.local_optima`.
    """
    result = result_of(found)
    graph = result.local_optima(neighbours)
    dots, ax = _dots(graph), make_axes(ax, 7.5, 6.2)
    _draw_edges(ax, graph, dots)
    for dot in dots.values():
        colour = ORANGE if dot.subset == result.subset else BLUE
        fill = colour if dot.is_certain else "white"
        ax.scatter(*dot.place, s=dot.width**2, fc=fill, ec=colour, alpha=0.75, zorder=3)
    _number_the_best(ax, result, list(dots.values())[:_MOST_NUMBERED])
    shown = "1 local optimum" if len(graph) == 1 else f"{len(graph):,} local optima"
    if len(dots) < len(graph):
        shown = f"the {len(dots)} best and widest of {shown}"
    arrows = "each better basin" if len(dots) <= _FEW else "the better basin"
    lines = [
        f"{shown} among {count_of(len(result.states), 'state')}",
        f"area: the basin; orange: the answer; arrows: to {arrows} that it borders"
        + ("" if len(dots) <= _FEW else " most"),
    ]
    if not all(dot.is_certain for dot in dots.values()):
        lines.append("hollow: some of its neighbours were never scored")
    ax.set_title("\n".join(lines), fontsize=9)
    ax.set(xlabel=labels.size_label(result), ylabel=axis_label(labels.own_label(result)))
    ax.margins(0.12)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    return ax


def _dots(graph: "networkx.DiGraph") -> dict[int, _Dot]:
    """The best optima and those with the widest basins, by node, the best first."""
    basins = {at: it["basin"] for at, it in graph.nodes(data=True) if math.isfinite(it["score"])}
    widest = sorted(basins, key=basins.__getitem__, reverse=True)
    kept = set(list(dict.fromkeys([*list(basins)[: _MOST_DRAWN // 2], *widest]))[:_MOST_DRAWN])
    dots, earlier = {}, Counter[int]()
    for node in filter(kept.__contains__, basins):
        facts = graph.nodes[node]
        shift = _SHIFTS[earlier[facts["size"]] % len(_SHIFTS)]
        earlier[facts["size"]] += 1
        dots[node] = _Dot(
            place=(facts["size"] + shift, facts["score"]),
            width=math.sqrt(12 + 500 * basins[node] / basins[widest[0]]),
            subset=Subset(set(map(int, filter(None, facts["positions"].split(","))))),
            basin=basins[node],
            is_certain=not facts["unscored"],
        )
    return dots


def _draw_edges(ax: "Axes", graph: "networkx.DiGraph", dots: dict[int, _Dot]) -> None:
    for node, dot in dots.items():
        weights = {to: edge["weight"] for to, edge in graph[node].items() if to in dots}
        targets = sorted(weights, key=weights.__getitem__, reverse=True)
        for to in targets if len(dots) <= _FEW else targets[:1]:
            arrow = {
                "arrowstyle": "-|>",
                "connectionstyle": "arc3,rad=0.12",
                "color": GREY,
                "alpha": 0.6,
                "lw": 0.3 + 0.7 * weights[to] / weights[targets[0]],
                "shrinkB": dots[to].width / 2 + 1,
            }
            ax.annotate("", dots[to].place, dot.place, arrowprops=arrow, zorder=2)


def _number_the_best(ax: "Axes", result: Result, dots: list[_Dot]) -> None:
    """A number over each dot, and its features under the axes."""
    names = [result.names_of(dot.subset) for dot in dots]
    short = labels.short_names(name for each in names for name in each[:_MOST_NAMES])
    style: dict[str, Any] = {"fontsize": 9, "weight": "bold", "color": INK, "ha": "center"}
    lines = []
    for number, (dot, its) in enumerate(zip(dots, names, strict=True), 1):
        above = (0, dot.width / 2 + 2)
        ax.annotate(str(number), dot.place, above, textcoords="offset points", zorder=4, **style)
        spelled = first_few([short.get(name, name) for name in its], _MOST_NAMES)
        line = f"{number}: {dot.place[1]:.4g}, basin {dot.basin:,}: {spelled}"
        lines.append(textwrap.fill(line, 105, subsequent_indent="    "))
    text = no_formula("\n".join(lines))
    ax.annotate(text, (0, 0), (0, -40), "axes fraction", "offset points", va="top", fontsize=8)
