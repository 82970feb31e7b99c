"""Plots of an answer. Each draws on the given matplotlib axes, or new ones, and returns them."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from statesearch.analysis.assess.assessment import Assessment
from statesearch.analysis.compare import Comparison
from statesearch.analysis.relevance import Relevance
from statesearch.core.subset import Subset
from statesearch.engine.result.result import Costs, Result, cost_function
from statesearch.errors import OptionError, OptionTypeError, import_extra
from statesearch.report import axes, charts, labels
from statesearch.report.axes import BLUE, GREEN, GREY, GRID, INK, ORANGE, PALE, Axes, make_axes
from statesearch.report.charts import Chart, Line, result_of

if TYPE_CHECKING:
    from matplotlib.lines import Line2D

_COLOURS = {"own": ORANGE, "held_out": BLUE, "all_features": GREEN, "baseline": GREY}
_BY_RELEVANCE = {"strong": BLUE, "one of a group": GREEN, "weak": ORANGE, "undecided": GREY}
_DASHES = ("-", "--", ":", "-.")
_MOST_MARKERS, _MOST_BARS, _MOST_CHANCES, _MOST_DOTS = 40, 60, 40, 5000
_MOST_ON_ONE_AXES = 6
_PANELS_IN_A_ROW = 4
_CLOSEST_NOTES = 0.03  # As a share of the width of the axes.


def plot_sizes(found: Assessment | Result, ax: Axes | None = None) -> Axes:
    """Score against size: the search's own and, for an assessment, the held-out one."""
    return _draw(charts.size_chart(found), make_axes(ax, 6.8, 4.6))


def plot_front(
    found: Assessment | Result,
    ax: Axes | None = None,
    *,
    cost: Costs | None = None,
    accept: Callable[[Subset], object] | None = None,
) -> Axes:
    """The Pareto front of the search's own score, with what each of its states adds to the last.

    Args:
        found: What `select`, `maximize` or `assess` returned.
        ax: The axes to draw on.
        cost: Costs, as `Result.front_by` takes them. By default the front is by size.
        accept: With `cost`, the search's own `accept`, if it had one.
    """
    result = result_of(found)
    front, others, x_label = result.front, list(result.by_size.values()), labels.size_label(result)
    groups = result.settings.get("feature_groups")
    cost_of = cost_function(1 if cost is None else cost, result.feature_names, groups)
    if cost is not None:
        front, x_label = result.front_by(cost, accept), "cost"
        sample = result.states[:: -(-len(result.states) // _MOST_DOTS)]
        others = [state for state in sample if accept is None or accept(state.subset)]
    best = charts.line_of("the front", front, lambda state: cost_of(state.subset))
    rest = charts.line_of("", set(others) - set(front), lambda state: cost_of(state.subset))
    ax = make_axes(ax, 6.8, 4.6)
    ax.scatter(
        rest.x, rest.y, s=10, fc="none", ec=GREY, alpha=0.6, label=f"up to {_MOST_DOTS:,} others"
    )
    lines, marks = [attrs.evolve(best, in_steps=True)], {"answer": cost_of(result.subset)}
    _draw(Chart(x_label, labels.own_label(result), lines, marks), ax)
    subsets = [state.subset for state in front if math.isfinite(state.score)]
    _write_beside(ax, best, labels.short_moves(result, [Subset(), *subsets]))
    return ax


def plot_progress(found: Assessment | Result | Comparison, ax: Axes | None = None) -> Axes:
    """The best score so far against subsets scored: of a result, an assessment or a comparison.

    A comparison gets a colour for each strategy and evaluator, and a line for each seed. Past six,
    or with several metrics, each gets a panel of its own, unless `ax` is given; the first panel is
    returned.
    """
    methods = _methods(found) if isinstance(found, Comparison) else {"": [result_of(found)]}
    chart = charts.progress_chart([run for runs in methods.values() for run in runs])
    has_metrics = len({runs[0].metric for runs in methods.values()}) > 1
    if ax is None and (has_metrics or len(methods) > _MOST_ON_ONE_AXES):
        return _draw_panels(methods, chart)
    ax = make_axes(ax, 8 if len(methods) > 1 else 6.4, 4.2)
    firsts = [
        _draw_runs(ax, runs, color=f"C{index % 10}", ls=_DASHES[index // 10 % 4])
        for index, runs in enumerate(methods.values())
    ]
    _finish(ax, chart)
    if len(methods) > 1:
        names = list(map(axes.no_formula, methods))
        ax.legend(firsts, names, frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))
        axes.show_the_ends(ax, [line.y[-1] for line in chart.lines if line.y])
    return ax


def plot_stability(found: Assessment, ax: Axes | None = None) -> Axes:
    """How many folds chose each feature."""
    if not isinstance(found, Assessment):
        raise OptionTypeError("plot_stability takes what assess returns, since it shows the folds")
    if not found.n_searches:
        raise OptionError("this assessment has no folds, so it has no stability to plot")
    counts, chosen = found.frequencies, set(found.chosen)
    names = sorted(counts, key=lambda name: (-counts[name], name not in chosen))[:_MOST_BARS]
    ax = make_axes(ax, 7.2, 1.5 + 0.18 * len(names))
    for is_chosen, colour, label in ((True, BLUE, "in the answer"), (False, PALE, "not in it")):
        if rows := [row for row, name in enumerate(names) if (name in chosen) == is_chosen]:
            widths = [counts[names[row]] for row in rows]
            ax.barh(rows, widths, color=colour, ec=colour, lw=2, height=0.6, label=label)
    short = labels.short_names(names, longest=48)
    ax.set_yticks(range(len(names)), [axes.no_formula(short[name]) for name in names], fontsize=9)
    index = "" if found.stability is None else f"; stability {found.stability:.2f}"
    more = f"\nthe commonest {len(names)} of {len(counts):,}" if len(names) < len(counts) else ""
    ax.set_xlabel(f"folds that chose it, of {found.n_searches}{index}{more}")
    ax.set(xlim=(0, found.n_searches), ylim=(len(names) - 0.4, -0.6))
    ax.locator_params(axis="x", integer=True)
    _add_legend(ax)
    return ax


def plot_relevance(found: Relevance, ax: Axes | None = None) -> Axes:
    """The probabilities of the discoveries, and of the likeliest weak and undecided features."""
    rows = found.ranking(10, 5)
    ax = make_axes(ax, 6.8, 1.6 + 0.22 * len(shown := rows[:_MOST_CHANCES]))
    for kind, colour in _BY_RELEVANCE.items():
        if places := [at for at, row in enumerate(shown) if row[1] == kind]:
            chances = [shown[at][2] for at in places]
            ax.hlines(places, 0, chances, colour, linewidth=2)
            ax.plot(chances, places, "o", color=colour, label=kind, clip_on=False)
    ax.set_yticks(range(len(shown)), [axes.literal(name, 40) for name, _, _ in shown])
    ax.set(xlim=(0, 1), ylim=(max(len(shown), 1) - 0.4, -0.6))
    cut = f" (the first {_MOST_CHANCES})" if len(rows) > _MOST_CHANCES else ""
    ax.set_xlabel(axes.axis_label(f"chance of being needed for {found.target}{cut}"))
    if shown:
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, columnspacing=1)
    return ax


def _draw(chart: Chart, ax: Axes) -> Axes:
    for line in chart.lines:
        style: dict[str, Any] = {"ls": "--", "lw": 1}
        if line.role in ("own", "held_out"):
            style = {"marker": "o" if len(line.x) <= _MOST_MARKERS else "", "markersize": 4}
        style["drawstyle"] = "steps-post" if line.in_steps else "default"
        ax.plot(line.x, line.y, color=_COLOURS[line.role], label=line.label, **style)
        if line.errors is not None:
            low, high = np.subtract(line.y, line.errors), np.add(line.y, line.errors)
            ax.fill_between(line.x, low, high, color=_COLOURS[line.role], alpha=0.15, linewidth=0)
    for (label, x), dashes in zip(chart.marks.items(), (":", "-."), strict=False):
        ax.axvline(x, color=INK, linestyle=dashes, lw=1, label=f"{label}: {x:,.6g}")
    _finish(ax, chart)
    _add_legend(ax)
    return ax


def _write_beside(ax: Axes, line: Line, texts: list[str]) -> None:
    """A note under each point; none at all if two would overprint."""
    ax.autoscale_view()
    across = (ax.transScale + ax.transLimits).transform(np.c_[line.x, line.y])[:, 0]
    if np.any(np.diff(across) < _CLOSEST_NOTES):
        return
    style: dict[str, Any] = {"rotation_mode": "anchor", "va": "center", "size": 8, "color": INK}
    style |= {"textcoords": "offset points", "bbox": {"color": "white", "alpha": 0.7, "pad": 0}}
    for x, y, text in zip(line.x, line.y, texts, strict=True):
        ax.annotate(axes.no_formula(text), (x, y), (5, -6), rotation=-40 * (y > line.y[0]), **style)


def _methods(found: Comparison) -> dict[str, list[Result]]:
    """The runs of each strategy and evaluator, by label. The highest mean score comes first."""
    runs = [(run, run.result) for run in found.runs if run.result is not None]
    has_evaluators = len({run.evaluator for run, _ in runs}) > 1
    has_metrics = len({result.metric for _, result in runs}) > 1
    methods = defaultdict(list)
    for run, result in runs:
        label = f"{run.strategy}, {run.evaluator}" if has_evaluators else run.strategy
        methods[f"{label} ({labels.own_metric(result)})" if has_metrics else label].append(result)
    short = labels.short_names(methods, longest=48)

    def rank(label: str) -> tuple[str, float]:
        return methods[label][0].metric, -float(np.mean([it.top_score for it in methods[label]]))

    return {short[label]: methods[label] for label in sorted(methods, key=rank)}


def _draw_runs(ax: Axes, runs: list[Result], **style: Any) -> "Line2D":
    """A line for each run, and a dot where it ended. The first line is returned."""
    drawn, alpha = [], 1 if len(runs) == 1 else 0.7
    for line in map(charts.best_so_far, runs):
        drawn += ax.step(line.x, line.y, where="post", alpha=alpha, **style)
        ax.plot(line.x[-1:], line.y[-1:], "o", color=style["color"], markersize=4)
    return drawn[0]


def _draw_panels(methods: dict[str, list[Result]], chart: Chart) -> Axes:
    """Each method in a panel, over the others of its metric in grey."""
    n_rows = -(-len(methods) // _PANELS_IN_A_ROW)
    pyplot = import_extra("matplotlib.pyplot", "plot")
    figure = pyplot.figure(figsize=(10.5, 0.6 + 1.75 * n_rows), layout="constrained")
    for index, (label, runs) in enumerate(methods.items()):
        ax = make_axes(figure.add_subplot(n_rows, _PANELS_IN_A_ROW, index + 1), 0, 0)
        alike = [it for each in methods.values() for it in each if it.metric == runs[0].metric]
        rivals = list(map(charts.best_so_far, alike))
        for line in rivals:
            ax.step(line.x, line.y, where="post", color=PALE, lw=0.6)
        _draw_runs(ax, runs, color=BLUE, lw=1.8)
        _finish(ax, attrs.evolve(chart, x_label="", y_label=""))
        axes.show_the_ends(ax, [line.y[-1] for line in rivals if line.y])
        mean = np.mean([run.top_score for run in runs])
        ax.set_title(f"{axes.no_formula(label)}: {mean:.4g}", fontsize=9, loc="left", wrap=True)
        ax.tick_params(labelsize=8)
    figure.supxlabel(f"{chart.x_label} (grey: the other runs; a dot ends a run)", fontsize=10)
    figure.supylabel(axes.literal(chart.y_label, longest=80), fontsize=10)
    first: Axes = figure.axes[0]
    return first


def _add_legend(ax: Axes) -> None:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, fontsize=9, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))


def _finish(ax: Axes, chart: Chart) -> None:
    ax.set(xlabel=chart.x_label, ylabel=axes.axis_label(chart.y_label))
    ax.grid(axis="y", color=GRID)
    if chart.log_x:
        axes.use_log_x(ax)
    else:
        is_count = all(float(x).is_integer() for line in chart.lines[:1] for x in line.x)
        ax.locator_params(axis="x", integer=is_count, min_n_ticks=1)
