"""Plots of the explored graph: in layers, as a whole lattice, or by its local optima."""

import itertools
import math
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from statesearch.analysis.assess.assessment import Assessment
from statesearch.core.subset import Positions, Subset
from statesearch.engine.result.result import Neighbours, Result, nodes_of
from statesearch.errors import import_extra
from statesearch.output.text import count_of, name_list, printable
from statesearch.report import axes, labels
from statesearch.report.axes import BLUE, GREY, INK, ORANGE, PALE, Axes, make_axes, no_formula
from statesearch.report.charts import result_of
from statesearch.report.layout import Layout, lay_out, path_of

if TYPE_CHECKING:
    import networkx
    from matplotlib.text import Text

_MOST_ROOMY_LAYERS = 32
_MOVE_STYLE: dict[str, Any] = {"textcoords": "offset points", "rotation": 45, "fontsize": 8}
_BOX_STYLE: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 8, "color": INK}
_MOST_IN_A_WHOLE_SPACE = 5  # With so few features, the subsets that were not scored are drawn too.
_MOST_STATES = 64
_MOST_LAYERS = 7
_MOST_LINES = 56
_LONGEST_NAME = 20
_GAP = 1.6  # In lines of text: around each box's own.
_LINE, _LETTER = 0.135, 0.066  # Inches.
_MOST_OPTIMA = 80
_FEW = 12  # Up to this many optima have all their edges drawn; of more, each has its heaviest.
_MOST_NUMBERED = 5
_SHIFTS = (0, 0.16, -0.16, 0.32, -0.32)  # Optima of one size often have one score too.

Dots = dict[int, dict[str, Any]]  # A node's facts, with its `place` and its `width` in points.


def plot_graph(found: Assessment | Result, ax: Axes | None = None) -> Axes:
    """The explored graph in layers by size, with the path marked.

    A small graph is drawn whole, with the features and the score written in each node.
    """
    result = result_of(found)
    if lattice := _lattice(result):
        return _draw_lattice(lattice, result, ax)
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
        ax.annotate(no_formula(move.text), (move.place, 0), (0, 11), color=ORANGE, **_MOVE_STYLE)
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
    key.set_label(axes.axis_label(labels.own_label(result)) + "\nshaded by rank", fontsize=8)
    key.set_ticks([0, 0.5, 1], labels=[f"{score:.3g}" for score in layout.key])
    return ax


def _draw_edges(ax: Axes, layout: Layout) -> None:
    nodes = layout.nodes
    firsts = [(nodes[node.parent], node) for node in nodes if node.parent is not None]
    others = [(nodes[a], nodes[b]) for a, b in layout.edges]
    path = [(a, b) for a, b in firsts if b.on_path]
    for ends, colour, width in ((firsts + others, PALE, 0.6), (path, ORANGE, 2.2)):
        x = [each for a, b in ends for each in (a.layer, b.layer, math.nan)]
        y = [each for a, b in ends for each in (a.row, b.row, math.nan)]
        ax.plot(x, y, color=colour, linewidth=width)


def _lattice(result: Result) -> list[list[Positions]]:
    """The subsets of each size, as the strategy's positions; none if they would not fit a page."""
    record, n_units = nodes_of(result).record, len(result.feature_map.units)
    if len(record) > _MOST_STATES:
        return []
    subsets = {*map(record.positions, range(len(record))), *([()] if record.has_root else [])}
    for size in range(n_units + 1) if n_units <= _MOST_IN_A_WHOLE_SPACE else ():
        subsets.update(itertools.combinations(range(n_units), size))
    layers = [sorted(each) for _, each in itertools.groupby(sorted(subsets, key=len), len)]
    fits = len(layers) <= _MOST_LAYERS and max(map(_lines_of, layers)) <= _MOST_LINES
    return layers if fits else []


def _lines_of(layer: list[Positions]) -> float:
    """Its height: each box has its names, its score and a gap."""
    return len(layer) * (max(len(layer[0]), 1) + 1 + _GAP)


def _draw_lattice(layers: list[list[Positions]], result: Result, given: Axes | None) -> Axes:
    nodes, space = nodes_of(result), result.feature_map
    record, names = nodes.record, _unit_names(result)
    scores = {record.positions(node): record.scores[node] for node in range(len(record))}
    path = list(map(record.positions, path_of(result)))
    longest = max([10, *(len(names[unit]) for subset in scores for unit in subset)])
    width, reach = (_LETTER * longest + 1) * len(layers), max(*map(_lines_of, layers), 12) / 2
    ax = make_axes(given, max(width, 6), 2 * reach * _LINE + 1.2)
    boxes, nothing = {}, "required only" if space.required else "empty"
    for x, layer in enumerate(layers):
        for row, subset in enumerate(layer):
            lines = [names[unit] for unit in subset] or [nothing]
            box: dict[str, Any] = {"fc": "white", "ec": PALE, "ls": "--", "lw": 0.8}
            if subset in scores:
                lines.append(f"{scores[subset]:.4g}")
                box |= {"fc": "#fbe3d1" if subset == path[-1] else "#eef2f6", "ec": GREY, "ls": "-"}
            if subset in path:
                box |= {"ec": ORANGE, "ls": "-", "lw": 1.8}
            y = _lines_of(layer) * ((row + 0.5) / len(layer) - 0.5)
            boxes[subset] = ax.text(x, y, "\n".join(lines), bbox=box, **_BOX_STYLE)
    taken = {(record.positions(a), record.positions(b)) for a, b, _ in record.edges()}
    is_whole = len(space.units) <= _MOST_IN_A_WHOLE_SPACE
    for a, b in itertools.product(boxes, boxes):
        if (a, b) in itertools.pairwise(path):
            _join(ax, boxes[a], boxes[b], arrowstyle="-|>", color=ORANGE, lw=2.2)
        elif (a, b) in taken:
            _join(ax, boxes[a], boxes[b], arrowstyle="-|>", color=GREY, lw=0.7)
        elif is_whole and len(b) == len(a) + 1 and set(a) < set(b) and (b, a) not in taken:
            _join(ax, boxes[a], boxes[b], arrowstyle="-", color=GREY, lw=0.7, ls=":")
    ax.set(xlim=(-0.5, len(layers) - 0.5), ylim=(reach, -reach), yticks=[])
    ax.set_xticks(range(len(layers)), [str(len(it[0]) + space.required_size) for it in layers])
    ax.spines["left"].set_visible(False)
    ax.set_xlabel(labels.size_label(result))
    edges = "orange: the path to the answer; grey: other moves" + "; dotted: never tried" * is_whole
    key = [f"under the names: {labels.own_label(result)}", edges]
    if space.required:
        key.append(f"every subset also holds {name_list(space.names[at] for at in space.required)}")
    ax.set_title("\n".join(axes.literal(line, longest=100) for line in key), fontsize=9)
    return ax


def _unit_names(result: Result) -> list[str]:
    """A short name for each feature. A group has its first member's, and a count of the rest."""
    units, names = result.feature_map.units, result.feature_names
    short = labels.short_names((names[unit[0]] for unit in units), _LONGEST_NAME)
    rests = (f" and {len(unit) - 1} more" if len(unit) > 1 else "" for unit in units)
    return [no_formula(short[names[it[0]]] + rest) for it, rest in zip(units, rests, strict=True)]


def _join(ax: Axes, a: "Text", b: "Text", **arrow: Any) -> None:
    """From side to side. An edge within a layer, or past one, bends around the boxes between."""
    across, down = np.subtract(b.get_position(), a.get_position())
    bend = np.clip(-4 / down, -0.5, 0.5) if across == 0 else 0.15 * (abs(across) > 1)
    arrow |= {"connectionstyle": f"arc3,rad={bend}", "shrinkA": 4, "shrinkB": 4}
    ax.annotate(
        "", (across <= 0, 0.5), (across >= 0, 0.5), b, a, arrowprops=arrow, zorder=2, size=9
    )


def plot_local_optima(
    found: Assessment | Result, ax: Axes | None = None, *, neighbours: Neighbours = "add+remove"
) -> Axes:
    """The network of local optima, by size and score. A dot's area is its basin.

    Args:
        found: What `select`, `maximize` or `assess` returned.
        ax: The axes to draw on.
        neighbours: The operators whose moves count, as in `Result.local_optima`.
    """
    result = result_of(found)
    graph = result.local_optima(neighbours)
    dots, ax = _dots(graph), make_axes(ax, 7.5, 6.2)
    _join_optima(ax, graph, dots)
    for dot in dots.values():
        colour = ORANGE if dot["subset"] == result.subset else BLUE
        fill = "white" if dot["unscored"] else colour
        x, y = dot["place"]
        ax.scatter(x, y, s=dot["width"] ** 2, fc=fill, ec=colour, alpha=0.75, zorder=3)
    _number_the_best(ax, result, list(dots.values())[:_MOST_NUMBERED])
    shown = "1 local optimum" if len(graph) == 1 else f"{len(graph):,} local optima"
    if len(dots) < len(graph):
        shown = f"the {len(dots)} best and widest of {shown}"
    lines = [
        f"{shown} among {count_of(len(result.states), 'state')}",
        "area: the basin; orange: the answer; arrows: to the better basins that it borders most",
    ]
    if any(dot["unscored"] for dot in dots.values()):
        lines.append("hollow: some of its neighbours were never scored")
    ax.set_title("\n".join(lines), fontsize=9)
    ax.set(xlabel=labels.size_label(result), ylabel=axes.axis_label(labels.own_label(result)))
    ax.margins(0.12)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    return ax


def _dots(graph: "networkx.DiGraph") -> Dots:
    """The best optima and those with the widest basins, by node, the best first."""
    basins = {at: it["basin"] for at, it in graph.nodes(data=True) if math.isfinite(it["score"])}
    widest = sorted(basins, key=basins.__getitem__, reverse=True)
    kept = set(list(dict.fromkeys([*list(basins)[: _MOST_OPTIMA // 2], *widest]))[:_MOST_OPTIMA])
    dots = {node: dict(graph.nodes[node]) for node in basins if node in kept}
    shifts = defaultdict[int, Iterator[float]](lambda: itertools.cycle(_SHIFTS))
    for dot in dots.values():
        dot["place"] = dot["size"] + next(shifts[dot["size"]]), dot["score"]
        dot["width"] = math.sqrt(12 + 500 * dot["basin"] / basins[widest[0]])
        dot["subset"] = Subset(set(map(int, filter(None, dot["positions"].split(",")))))
    return dots


def _join_optima(ax: Axes, graph: "networkx.DiGraph", dots: Dots) -> None:
    style = {"arrowstyle": "-|>", "connectionstyle": "arc3,rad=0.12", "color": GREY, "alpha": 0.6}
    for node, dot in dots.items():
        weights = Counter({to: edge["weight"] for to, edge in graph[node].items() if to in dots})
        for to, weight in weights.most_common(None if len(dots) <= _FEW else 1):
            width, gap = 0.3 + 0.7 * weight / max(weights.values()), dots[to]["width"] / 2 + 1
            arrow = style | {"lw": width, "shrinkB": gap}
            ax.annotate("", dots[to]["place"], dot["place"], arrowprops=arrow, zorder=2)


def _number_the_best(ax: Axes, result: Result, dots: list[dict[str, Any]]) -> None:
    """A number over each dot, and its features under the axes."""
    style: dict[str, Any] = {"fontsize": 9, "weight": "bold", "color": INK, "ha": "center"}
    lines = []
    for number, dot in enumerate(dots, 1):
        above = (0, dot["width"] / 2 + 2)
        ax.annotate(str(number), dot["place"], above, textcoords="offset points", zorder=4, **style)
        names = printable(name_list(result.names_of(dot["subset"]), 150))
        line = f"{number}: {dot['score']:.4g}, basin {dot['basin']:,}: {names}"
        lines.append(textwrap.fill(line, 105, subsequent_indent="    "))
    text = no_formula("\n".join(lines))
    ax.annotate(text, (0, 0), (0, -40), "axes fraction", "offset points", va="top", fontsize=8)
