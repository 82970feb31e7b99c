"""The plot of the explored graph."""

import itertools
import math
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import attrs

from statesearch.analysis.assess.assessment import Assessment
from statesearch.core.subset import Positions
from statesearch.engine.result.record import ROOT
from statesearch.engine.result.result import Result, nodes_of
from statesearch.errors import import_extra
from statesearch.output.text import count_of
from statesearch.report import labels
from statesearch.report.axes import (
    GREY,
    INK,
    ORANGE,
    PALE,
    axis_label,
    literal,
    make_axes,
    no_formula,
)
from statesearch.report.charts import result_of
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
_MOST_IN_A_WHOLE_SPACE = 5  # With so few features, the subsets that were not scored are drawn too.
_MOST_STATES = 64
_MOST_LAYERS = 7
_MOST_LINES = 56
_LONGEST_NAME = 20
_PADDING, _GAP = 0.7, 0.9  # In lines of text: within a box, and between two.
_LINE, _LETTER = 0.135, 0.066  # Inches.

Edge = tuple[Positions, Positions]


def plot_graph(found: Assessment | Result, ax: "Axes | None" = None) -> "Axes":
    """The explored graph in layers by size, with the path marked.

    A small graph is drawn whole, with the features and the score written in each node.
    """
    result = result_of(found)
    if lattice := _lay_out_lattice(result):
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


@attrs.frozen
class Box:
    """A subset. Its place is in layers across, and in lines of text down from the middle."""

    names: list[str]
    score: float | None
    layer: int
    centre: float
    height: float


@attrs.frozen
class Lattice:
    """Subsets are the strategy's positions.

    Attributes:
        possible: The single steps that the search did not take, if the whole space is drawn.
        taken: The moves that it made.
        path: Those that led to the answer, in order.
    """

    boxes: dict[Positions, Box]
    sizes: list[int]
    possible: list[Edge]
    taken: list[Edge]
    path: list[Edge]
    answer: Positions


def _lay_out_lattice(result: Result) -> Lattice | None:
    """None if the labels would not fit a page."""
    nodes, n_units = nodes_of(result), len(result.feature_map.units)
    record = nodes.record
    if len(record) > _MOST_STATES:
        return None
    scores = {record.positions(node): record.scores[node] for node in range(len(record))}
    subsets, possible = {*scores, ()} if record.has_root else set(scores), []
    if n_units <= _MOST_IN_A_WHOLE_SPACE:
        units = range(n_units)
        subsets = {it for size in range(n_units + 1) for it in itertools.combinations(units, size)}
        possible = [(it[:at] + it[at + 1 :], it) for it in sorted(subsets) for at in range(len(it))]
    layers = defaultdict(list)
    for subset in sorted(subsets, key=lambda subset: (len(subset), subset)):
        layers[len(subset)].append(subset)
    boxes = _boxes(result, list(layers.values()), scores)
    if len(layers) > _MOST_LAYERS or 2 * _reach(boxes) > _MOST_LINES:
        return None
    lineage = record.lineage(nodes.answer)
    if record.origins[lineage[0]] == ROOT:
        lineage.insert(0, ROOT)
    taken = {(record.positions(a), record.positions(b)) for a, b, _ in record.edges()}
    return Lattice(
        boxes=boxes,
        sizes=[size + result.feature_map.required_size for size in layers],
        possible=[(a, b) for a, b in possible if not {(a, b), (b, a)} & taken],
        taken=sorted(taken),
        path=list(itertools.pairwise(map(record.positions, lineage))),
        answer=record.positions(nodes.answer),
    )


def _boxes(
    result: Result, layers: list[list[Positions]], scores: dict[Positions, float]
) -> dict[Positions, Box]:
    units, names = result.feature_map.units, result.feature_names
    used = {unit for layer in layers for subset in layer for unit in subset}
    short = labels.short_names((names[units[unit][0]] for unit in used), _LONGEST_NAME)

    def label(unit: int) -> str:
        first, *rest = units[unit]
        return f"{short[names[first]]} +{len(rest)}" if rest else short[names[first]]

    boxes = {}
    for layer, subsets in enumerate(layers):
        height = max(len(subsets[0]), 1) + 1 + _PADDING
        for row, subset in enumerate(subsets):
            centre = (row - (len(subsets) - 1) / 2) * (height + _GAP)
            boxes[subset] = Box(list(map(label, subset)), scores.get(subset), layer, centre, height)
    return boxes


def _reach(boxes: dict[Positions, Box]) -> float:
    return max(box.centre + box.height / 2 for box in boxes.values())


def _draw_lattice(lattice: Lattice, result: Result, given: "Axes | None") -> "Axes":
    from matplotlib.patches import Rectangle

    boxes, n_layers = lattice.boxes, len(lattice.sizes)
    longest = max([10, *(len(name) for box in boxes.values() for name in box.names)])
    box_inches, reach = _LETTER * longest + 0.12, max(_reach(boxes), 6) + 0.5
    layer_inches = max(box_inches + 0.85, 6 / n_layers)
    ax = make_axes(given, layer_inches * n_layers, 2 * reach * _LINE + 1.2)
    half = box_inches / layer_inches / 2
    on_path = {lattice.answer, *(subset for edge in lattice.path for subset in edge)}
    for subset, box in boxes.items():
        style: dict[str, Any] = {"fc": "white", "ec": PALE, "ls": "--", "lw": 0.8}
        if box.score is not None:
            style = {
                "fc": "#fbe3d1" if subset == lattice.answer else "#eef2f6",
                "ec": GREY,
                "lw": 0.8,
            }
        if subset in on_path:
            style |= {"ec": ORANGE, "ls": "-", "lw": 2.6 if subset == lattice.answer else 1.5}
        corner = (box.layer - half, box.centre - box.height / 2)
        ax.add_patch(Rectangle(corner, 2 * half, box.height, zorder=3, **style))
        _write_in(ax, box, "required only" if result.feature_map.required else "empty")
    for a, b in lattice.possible:
        _join(ax, boxes[a], boxes[b], half, arrowstyle="-", color=GREY, lw=0.7, ls=":")
    for a, b in lattice.taken:
        _join(ax, boxes[a], boxes[b], half, arrowstyle="-|>", color=GREY, lw=0.7)
    for a, b in lattice.path:
        _join(ax, boxes[a], boxes[b], half, arrowstyle="-|>", color=ORANGE, lw=2.2)
    ax.set(xlim=(-0.5, n_layers - 0.5), ylim=(reach, -reach), yticks=[])
    ax.set_xticks(range(n_layers), list(map(str, lattice.sizes)))
    ax.spines["left"].set_visible(False)
    ax.set_xlabel(labels.size_label(result))
    ax.set_title(_key(lattice, result), fontsize=9)
    return ax


def _write_in(ax: "Axes", box: Box, if_empty: str) -> None:
    lines = list(map(no_formula, box.names)) or [if_empty]
    style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 8, "zorder": 4}
    if box.score is None:
        ax.text(box.layer, box.centre, "\n".join(lines), color=GREY, **style)
        return
    ax.text(box.layer, box.centre - 0.5, "\n".join(lines), color=INK, **style)
    ax.text(
        box.layer, box.centre + len(lines) / 2 + 0.1, f"{box.score:.4g}", weight="bold", **style
    )


def _join(ax: "Axes", a: Box, b: Box, half: float, **arrow: Any) -> None:
    """From side to side. An edge within a layer, or past one, bends around the boxes between."""
    leaves, lands = (half, -half) if a.layer < b.layer else (-half, half)
    if a.layer == b.layer:
        leaves = half
        bend = min(0.5, 4 / abs(a.centre - b.centre))
        arrow["connectionstyle"] = f"arc3,rad={bend if a.centre > b.centre else -bend}"
    elif abs(a.layer - b.layer) > 1:
        arrow["connectionstyle"] = "arc3,rad=0.15"
    arrow |= {"shrinkA": 0, "shrinkB": 0, "mutation_scale": 9}
    start, end = (a.layer + leaves, a.centre), (b.layer + lands, b.centre)
    ax.annotate("", end, start, arrowprops=arrow, zorder=2)


def _key(lattice: Lattice, result: Result) -> str:
    marks = "orange: the path to the answer; grey arrows: the search's other moves"
    if lattice.possible:
        marks += "; dotted: never tried"
    lines = [f"bold: {labels.own_label(result)}", marks]
    if required := [result.feature_names[at] for at in result.feature_map.required]:
        lines.append(f"every subset also holds {', '.join(required)}")
    if result.feature_map.has_groups:
        lines.append("+n: the other features of its group")
    return "\n".join(literal(line, longest=100) for line in lines)
