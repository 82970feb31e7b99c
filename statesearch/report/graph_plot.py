"""The plot of the explored graph."""

import math
from typing import TYPE_CHECKING, Any

from statesearch.analysis.assess.assessment import Assessment
from statesearch.engine.result.result import Result
from statesearch.errors import import_extra
from statesearch.output.text import count_of
from statesearch.report import labels
from statesearch.report.axes import ORANGE, PALE, axis_label, make_axes, no_formula
from statesearch.report.charts import result_of
from statesearch.report.lattice import draw_lattice, lay_out_lattice
from statesearch.report.layout import Layout, lay_out

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROOMY_LAYERS = 32
_MOVE_STYLE: dict[str, Any] = {
    "textcoords": "offset points",
    "rotation": 45,
    "fontsize": 8,
    "color": ORANGE,
}


def plot_graph(found: Assessment | Result, ax: "Axes | None" = None) -> "Axes":
    """The explored graph in layers by size, with the path marked.

    A small graph is drawn whole, with the features and the score written in each node.
    """
    result = result_of(found)
    if lattice := lay_out_lattice(result):
        return draw_lattice(lattice, result, ax)
    layout = lay_out(result)
    nodes, n_layers = layout.nodes, len(layout.sizes)
    n_rows = max(node.row for node in nodes) + 1
    headroom = 0.045 * max((len(move.text) for move in layout.labels), default=0)
    width = min(max(2.5 + 0.6 * n_layers, 7), 12)
    ax = make_axes(ax, width, 1.6 + headroom + 0.13 * max(n_rows, 8))
    _draw_edges(ax, layout)
    area = 46 if n_layers <= _MOST_ROOMY_LAYERS else 16
    dots = ax.scatter(
        [node.layer for node in nodes],
        [node.row for node in nodes],
        c=[node.shade if node.order else math.nan for node in nodes],
        vmin=0,
        vmax=1,
        s=[area if node.expanded or node.on_path else area / 2 for node in nodes],
        edgecolors=[ORANGE if at.on_path else "black" if at.expanded else "none" for at in nodes],
        linewidths=[1.8 if node.on_path else 0.8 for node in nodes],
        cmap=import_extra("matplotlib", "plot").colormaps["viridis_r"].with_extremes(bad="white"),
        plotnonfinite=True,
        zorder=3,
    )
    answer = nodes[layout.answer]
    ax.scatter(answer.layer, answer.row, s=5 * area, fc="none", ec=ORANGE, lw=1.5, zorder=3)
    for move in layout.labels:
        ax.annotate(no_formula(move.text), (move.place, 0), (0, 11), **_MOVE_STYLE)
    ticks = range(0, n_layers, -(-n_layers // 22))
    ax.set_xticks(ticks, [f"{layout.sizes[tick]:,}" for tick in ticks])
    ax.set(xlim=(-0.6, n_layers - 0.4), ylim=(n_rows, -1), yticks=[])
    n_drawn = sum(node.order > 0 for node in nodes)
    ax.set_xlabel(
        f"{labels.size_label(result)}\n{n_drawn:,} of {count_of(len(result.states), 'state')}; "
        "orange: the path to the answer, which is ringed; outlined: expanded"
    )
    ax.xaxis.label.set_fontsize(9)
    ax.set_ylabel("states, the best on top" if n_rows > 1 else "")
    ax.spines["left"].set_visible(False)
    key = ax.figure.colorbar(dots, ax=ax, pad=0.02, shrink=0.9)
    key.set_label(axis_label(labels.own_label(result)) + "\nshaded by rank", fontsize=8)
    key.set_ticks([0, 0.5, 1], labels=[f"{score:.3g}" for score in layout.key])
    return ax


def _draw_edges(ax: "Axes", layout: Layout) -> None:
    nodes = layout.nodes
    firsts = [(nodes[node.parent], node) for node in nodes if node.parent is not None]
    others = [(nodes[a], nodes[b]) for a, b in layout.edges]
    path = [(a, b) for a, b in firsts if b.on_path]
    for ends, colour, width in ((firsts + others, PALE, 0.6), (path, ORANGE, 2.2)):
        x = [each for a, b in ends for each in (a.layer, b.layer, math.nan)]
        y = [each for a, b in ends for each in (a.row, b.row, math.nan)]
        ax.plot(x, y, color=colour, linewidth=width)
