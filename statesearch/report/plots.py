"""Plots. Each draws on the given matplotlib axes, or on new ones, and returns them."""

import math
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np

from statesearch.analysis.assess.assessment import Assessment
from statesearch.analysis.compare.comparison import Comparison
from statesearch.engine.result.result import Result
from statesearch.errors import OptionError, OptionTypeError, import_extra
from statesearch.report import charts
from statesearch.report.axes import literal, make_axes, show_the_ends
from statesearch.report.charts import Chart, Line, result_of
from statesearch.report.layout import Layout, lay_out
from statesearch.text import score_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BLUE, _ORANGE, _GREEN, _GREY = "#0b62a4", "#d55e00", "#00795a", "#7a828c"
_COLOURS = {"own": _ORANGE, "held_out": _BLUE, "all_features": _GREEN, "baseline": _GREY}
_DASHES = ("-", "--", ":", "-.")
_MOST_MARKERS = 40
_MOST_ROOMY_LAYERS = 32


def plot_sizes(found: Assessment | Result, ax: "Axes | None" = None) -> "Axes":
    """Score against size: the search's own and, for an assessment, the held-out one."""
    chart, ax = charts.size_chart(found), make_axes(ax, 6.4, 4.2)
    for line in chart.lines:
        colour, marker = _COLOURS[line.role], "o" if len(line.x) <= _MOST_MARKERS else ""
        ax.plot(line.x, line.y, color=colour, marker=marker, markersize=4, label=line.label)
        if line.errors is not None:
            low, high = np.subtract(line.y, line.errors), np.add(line.y, line.errors)
            ax.fill_between(line.x, low, high, color=colour, alpha=0.15, linewidth=0)
    for level in chart.levels:
        if level.drawn:
            ax.axhline(level.y, color=_COLOURS[level.role], ls="--", lw=1, label=level.label)
        else:
            ax.plot([], [], ls="", label=level.label)
    for (label, size), dashes in zip(chart.marks.items(), (":", "-."), strict=False):
        ax.axvline(size, color="#333333", linestyle=dashes, lw=1, label=f"{label}: {size:,}")
    _finish(ax, chart)
    ax.legend(frameon=False, fontsize=9, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax


def plot_progress(found: Assessment | Result | Comparison, ax: "Axes | None" = None) -> "Axes":
    """The best score so far against subsets scored: of a result, an assessment or a comparison.

    A comparison gets a colour for each strategy and evaluator, and a line for each seed.
    """
    results: defaultdict[str, list[Result]] = defaultdict(list)
    if isinstance(found, Assessment | Result):
        results[result_of(found).strategy].append(result_of(found))
    else:
        has_many = len({run.evaluator for run in found.runs}) > 1
        for run in found.runs:
            if run.result is not None:
                results[run.strategy + f", {run.evaluator}" * has_many].append(run.result)
    ax, lines = make_axes(ax, 6.4 + 1.6 * (len(results) > 1), 4.2), list[Line]()
    for index, (label, runs) in enumerate(results.items()):
        style: dict[str, Any] = {"color": f"C{index % 10}", "ls": _DASHES[index // 10 % 4]}
        for result in runs:
            lines.append(line := charts.best_so_far(result, label))
            shown = literal(label, longest=60) if result is runs[0] else None
            alpha = 1 if len(runs) == 1 else 0.7
            ax.step(line.x, line.y, where="post", label=shown, alpha=alpha, **style)
            ax.plot(line.x[-1:], line.y[-1:], "o", color=style["color"], markersize=4)
    metrics = {run.metric for runs in results.values() for run in runs}
    _finish(ax, charts.progress_chart(lines, metrics.pop() if len(metrics) == 1 else "score"))
    if len(results) > 1:
        ax.legend(frameon=False, fontsize=9, loc="center left", bbox_to_anchor=(1, 0.5))
        show_the_ends(ax, [line.y[-1] for line in lines if line.y])
    return ax


def plot_stability(found: Assessment, ax: "Axes | None" = None) -> "Axes":
    """How many folds chose each feature."""
    if not isinstance(found, Assessment):
        raise OptionTypeError("plot_stability takes what assess returns, since it shows the folds")
    if not found.n_searches:
        raise OptionError("this assessment has no folds, so it has no stability to plot")
    bars = charts.stability_bars(found)
    ax = make_axes(ax, 6.4, 1.5 + 0.22 * len(bars))
    for chosen, colour, label in ((True, _BLUE, "in the answer"), (False, "#b9c0c8", "not in it")):
        if rows := [row for row, bar in enumerate(bars) if bar.chosen == chosen]:
            counts = [bars[row].count for row in rows]
            ax.barh(
                rows, counts, color=colour, edgecolor=colour, linewidth=2, height=0.6, label=label
            )
    ax.set_yticks(range(len(bars)), [literal(bar.label) for bar in bars], fontsize=9)
    index = "" if found.stability is None else f"; stability {found.stability:.2f}"
    ax.set_xlabel(f"folds that chose it, of {found.n_searches}{index}")
    ax.set(xlim=(0, found.n_searches), ylim=(len(bars) - 0.4, -0.6))
    ax.locator_params(axis="x", integer=True)
    ax.legend(frameon=False, fontsize=9, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax


def plot_graph(found: Assessment | Result, ax: "Axes | None" = None) -> "Axes":
    """The explored graph in layers by size, the best of each on top, with the path marked."""
    result = result_of(found)
    layout = lay_out(result)
    nodes, n_layers = layout.nodes, len(layout.sizes)
    n_rows = max(node.row for node in nodes) + 1
    ax = make_axes(ax, min(max(2.5 + 0.6 * n_layers, 6), 12), 2.4 + 0.13 * max(n_rows, 10))
    _draw_edges(ax, layout)
    area = 46 if n_layers <= _MOST_ROOMY_LAYERS else 16
    dots = ax.scatter(
        [node.layer for node in nodes],
        [node.row for node in nodes],
        c=[node.shade if node.order else math.nan for node in nodes],
        vmin=0,
        vmax=1,
        s=[area if node.expanded or node.on_path else area / 2 for node in nodes],
        edgecolors=[_ORANGE if at.on_path else "black" if at.expanded else "none" for at in nodes],
        linewidths=[1.8 if node.on_path else 0.8 for node in nodes],
        cmap=import_extra("matplotlib", "plot").colormaps["viridis_r"].with_extremes(bad="white"),
        plotnonfinite=True,
        zorder=3,
    )
    answer = nodes[layout.answer]
    ax.scatter(answer.layer, answer.row, s=5 * area, fc="none", ec=_ORANGE, lw=1.5, zorder=3)
    for move in layout.labels:
        ax.text(move.place, -0.9, literal(move.text), rotation=45, fontsize=8, color=_ORANGE)
    ticks = range(0, n_layers, -(-n_layers // 22))
    ax.set_xticks(ticks, [f"{layout.sizes[tick]:,}" for tick in ticks])
    ax.set(xlim=(-0.6, n_layers - 0.4), ylim=(max(n_rows, 5), -1), yticks=[])
    ax.set_xlabel("features (orange: the path to the answer; outlined: expanded)")
    ax.set_ylabel("states, the best on top")
    ax.spines["left"].set_visible(False)
    label = f"{score_label(result.metric)}, shaded by rank"
    key = ax.figure.colorbar(dots, ax=ax, label=literal(label, longest=60), pad=0.02, shrink=0.8)
    key.set_ticks([0, 0.5, 1], labels=[f"{score:.3g}" for score in layout.key])
    return ax


def _draw_edges(ax: "Axes", layout: Layout) -> None:
    nodes = layout.nodes
    for on_path, colour, width in ((False, "#c3c9d0", 0.6), (True, _ORANGE, 2.2)):
        ends = [
            (nodes[node.parent], node)
            for node in nodes
            if node.parent is not None and node.on_path == on_path
        ]
        x = [each for a, b in ends for each in (a.layer, b.layer, math.nan)]
        y = [each for a, b in ends for each in (a.row, b.row, math.nan)]
        ax.plot(x, y, color=colour, linewidth=width)


def _finish(ax: "Axes", chart: Chart) -> None:
    ax.set(xlabel=chart.x_label, ylabel=literal(chart.y_label, longest=60))
    ax.grid(axis="y", color="#e6e9ec")
    if chart.log_x:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:,.0f}")
    else:
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
