"""Plots of a benchmark. Each draws on the given matplotlib axes, or new ones, and returns them."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from statesearch.analysis.benchmark.outcome import Outcome, Place
from statesearch.analysis.benchmark.results import Benchmark
from statesearch.analysis.benchmark.significance import LEVEL
from statesearch.arrays import Floats
from statesearch.errors import OptionError, suggest
from statesearch.output.text import count_of, score_label
from statesearch.report.axes import GRID, INK, ORANGE, Axes, literal, make_axes, show_the_ends

_MARKERS, _DASHES = "os^Dv", ("-", "--", ":", "-.")
_LONGEST_NAME = 44
_STEPS = 200
_MOST_BANDS = 8

Runs = dict[Place, Outcome]


def plot_ranks(found: Benchmark, ax: Axes | None = None) -> Axes:
    """The critical-difference diagram: mean ranks, and bars over methods that the tests join."""
    ranks = found.ranks()
    if not ranks:
        raise OptionError("no run of this benchmark has a score, so there are no ranks to plot")
    n_tables = int((~np.isnan(found.means())).any(axis=1).sum())
    is_tested = len(ranks) > 1 and n_tables >= found.n_tables_needed
    cliques = found.cliques() if is_tested else []
    n_methods, n_left = len(ranks), (len(ranks) + 1) // 2
    top = 0.9 + 0.45 * len(cliques)
    ax = make_axes(ax, 7.5 + 0.1 * n_methods, 1.3 + 0.24 * (top + n_left))
    margin = 0.04 * n_methods
    for place, (name, rank) in enumerate(ranks.items()):
        is_left = place < n_left
        depth = top + (place if is_left else n_methods - 1 - place)
        end = 1 - margin if is_left else n_methods + margin
        ax.plot([rank, rank, end], [0, depth, depth], color=INK, lw=0.8, clip_on=False)
        label = literal(name, _LONGEST_NAME)
        label = f"{label}  {rank:.2f}" if is_left else f"{rank:.2f}  {label}"
        beyond = end + (-margin if is_left else margin) / 4
        ax.text(beyond, depth, label, ha="right" if is_left else "left", va="center", fontsize=9)
    for row, clique in enumerate(cliques):
        ends = [ranks[clique[0]] - margin / 6, ranks[clique[-1]] + margin / 6]
        ax.plot(ends, [0.5 + 0.45 * row] * 2, color=ORANGE, lw=3, solid_capstyle="butt", zorder=3)
    ax.set(xlim=(1 - margin, n_methods + margin), ylim=(top + n_left - 0.4, 0), yticks=[])
    ax.set_xticks(range(1, n_methods + 1, -(-n_methods // 20)))
    ax.xaxis.tick_top()
    ax.spines[["left", "bottom"]].set_visible(False)
    ax.spines["top"].set(visible=True, bounds=(1, n_methods))
    ax.set_title(f"mean rank over {count_of(n_tables, 'table')}", fontsize=10)
    if is_tested:
        overall = found.friedman()
        test = "Friedman" if overall and overall.p_value >= LEVEL else "Wilcoxon and Holm"
        note = f"a bar joins methods that are not shown to differ ({test}, 5% level)"
        ax.set_xlabel(note, fontsize=9)
    elif n_methods > 1:
        note = f"not tested: {n_methods} methods need {found.n_tables_needed} tables"
        ax.set_xlabel(note, fontsize=9)
    return ax


def plot_score_and_size(
    found: Benchmark, ax: Axes | None = None, *, table: str | None = None
) -> Axes:
    """Each method's held-out score against its size, on one table or as means over them all.

    Each metric gets a panel of its own, and the first is returned.
    """
    runs = {at: it for at, it in _runs(found, table).items() if not math.isnan(it.score)}
    if not runs:
        raise OptionError("no run of this benchmark has a score, so there is nothing to plot")
    return _in_panels(_draw_sizes, found, runs, "metric", ax)


def plot_mean_progress(
    found: Benchmark, ax: Axes | None = None, *, table: str | None = None
) -> Axes:
    """The searches' own best score against subsets scored: a mean with a band for each method.

    A run that has ended keeps its last score, and a dot marks where the median run ended. Each
    metric gets a panel of its own, and the first is returned.
    """
    runs = _runs(found, table)
    runs = {at: it for at, it in runs.items() if it.curve and math.isfinite(it.own_score)}
    if not runs:
        raise OptionError("no run of this benchmark is a search, so there is no progress to plot")
    return _in_panels(_draw_progress, found, runs, "own_metric", ax)


def _in_panels(
    draw: Callable[[Axes, Benchmark, Runs, str], None],
    found: Benchmark,
    runs: Runs,
    metric: str,
    ax: Axes | None,
) -> Axes:
    """Divide the axes among the values of the runs' attribute `metric`."""
    panels: dict[str, Runs] = defaultdict(dict)
    for place, outcome in runs.items():
        panels[score_label(getattr(outcome, metric) or "score")][place] = outcome
    n_methods = len(found.methods)
    height = max(4.2 if len(panels) == 1 else 3, 0.8 + 0.2 * n_methods)
    axes = [first := make_axes(ax, 8 + n_methods / 8, height * len(panels))]
    if len(panels) > 1:
        if (whole := first.get_subplotspec()) is None:
            raise OptionError(f"one axis cannot show {' and '.join(panels)}; give a subplot")
        grid = whole.subgridspec(len(panels), 1)
        first.set_subplotspec(grid[0])
        for at in range(1, len(panels)):
            axes.append(make_axes(first.figure.add_subplot(grid[at]), 0, 0))
    for panel, (name, some) in zip(axes, panels.items(), strict=True):
        draw(panel, found, some, literal(name))
    return first


def _draw_sizes(ax: Axes, found: Benchmark, runs: Runs, metric: str) -> None:
    scores, title = _by_unit({place: outcome.score for place, outcome in runs.items()})
    sizes, _ = _by_unit({place: outcome.size for place, outcome in runs.items()})
    level = np.mean(list(scores.values()), axis=0)  # The same for every method, so no error.
    for name in sorted(scores, key=lambda name: -scores[name].mean()):
        size, score, error = sizes[name].mean(), scores[name].mean(), _error(scores[name] - level)
        style = _style(found, name, "marker", _MARKERS)
        ax.plot([size] * 2, [score - error, score + error], color=style["color"], lw=1, alpha=0.5)
        label = literal(name, _LONGEST_NAME)
        ax.plot(size, score, ls="", markersize=7, mec="white", label=label, zorder=3, **style)
    ax.set_xscale("symlog", linthresh=1, linscale=0.2)  # The empty answer has a place too.
    largest = max(1, *(each.mean() for each in sizes.values()))
    ticks = [0, *(step * 10**power for power in range(7) for step in (1, 2, 5))]
    ax.set(xticks=ticks, xlim=(-0.2, 1.3 * largest), xlabel="mean number of features")
    _finish(ax, title, f"held-out {metric}")


def _draw_progress(ax: Axes, found: Benchmark, runs: Runs, metric: str) -> None:
    counts = np.geomspace(1, max(it.n_evaluations or 0 for it in runs.values()) + 1, _STEPS)
    curves = {}
    for place, outcome in runs.items():
        steps, tops = np.array([at for at in outcome.curve if math.isfinite(at[1])]).T
        curves[place] = np.append(math.nan, tops)[np.searchsorted(steps, counts, side="right")]
    by_method, title = _by_unit(curves)
    # A table's level is the same for every method, so it is no part of the band.
    level = np.mean([each[:, -1:] for each in by_method.values()], axis=0)
    for name in sorted(by_method, key=lambda name: -by_method[name][:, -1].mean()):
        own = [outcome for place, outcome in runs.items() if place.method == name]
        mean, error = by_method[name].mean(axis=0), _error(by_method[name] - level)
        style, label = _style(found, name, "ls", _DASHES), literal(name, _LONGEST_NAME)
        if hidden := np.mean([each.n_helper_evaluations or 0 for each in own]):
            label += f" (and {hidden:,.0f} by helpers)"
        ax.plot(counts, mean, label=label, **style)
        alpha = 0.15 if len(by_method) <= _MOST_BANDS else 0.04
        ax.fill_between(counts, mean - error, mean + error, color=style["color"], alpha=alpha, lw=0)
        end = np.median([each.n_evaluations or 0 for each in own])
        at_end = mean[np.searchsorted(counts, end)]
        ax.plot(end, at_end, "o", color=style["color"], markersize=4)
    ax.set(xscale="log", xlabel="subsets scored")
    show_the_ends(ax, [each[:, -1].mean() for each in by_method.values()])
    _finish(ax, title, f"best own {metric} so far")


def _runs(found: Benchmark, table: str | None) -> Runs:
    if table is not None and table not in found.tables:
        raise OptionError(f'no table "{table}"; {suggest(table, found.tables)}')
    return {at: it for at, it in found.runs.items() if table in (None, at.table) and not it.error}


def _by_unit(values: dict[Place, Any]) -> tuple[dict[str, Floats], str]:
    """For each method, its mean on each table that all have run on; of one table, in each fold.

    With those comes a title that says which.
    """
    tables = list(dict.fromkeys(place.table for place in values))
    grouped: dict[str, dict[Any, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for place, value in values.items():
        grouped[place.method][place.table if tables[1:] else place.fold].append(value)
    if not (shared := sorted(set.intersection(*map(set, grouped.values())))):
        raise OptionError("the methods have no table in common; name one with table=")
    title = f"{literal(tables[0])}: means over {count_of(len(shared), 'fold')}"
    if tables[1:]:
        title = f"means over {count_of(len(shared), 'table')}"
        title += " on which every method ran" * (len(shared) < len(tables))
    if len(shared) > 1 and len(grouped) > 1:
        title += " \N{PLUS-MINUS SIGN} paired standard error"
    means = {name: [np.mean(it[unit], axis=0) for unit in shared] for name, it in grouped.items()}
    return {name: np.array(each) for name, each in means.items()}, title


def _error(values: Floats) -> Floats:
    return np.asarray(values.std(axis=0) / math.sqrt(max(len(values) - 1, 1)))


def _style(found: Benchmark, name: str, aspect: str, variants: Sequence[str]) -> dict[str, Any]:
    """A method has one colour in every plot. Past ten, the marker or the dashes change."""
    turn, colour = divmod(found.methods.index(name), 10)
    return {"color": f"C{colour}", aspect: variants[turn % len(variants)]}


def _finish(ax: Axes, title: str, y_label: str) -> None:
    from matplotlib.ticker import NullFormatter

    ax.set_title(title, fontsize=10)
    ax.set_ylabel(y_label)
    ax.grid(axis="y", color=GRID)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.xaxis.set_minor_formatter(NullFormatter())
    # Given by hand, since matplotlib hides a label that starts with an underscore.
    named = [line for line in ax.lines if not str(line.get_label()).startswith("_child")]
    labels = [f" {line.get_label()}" for line in named]
    ax.legend(named, labels, frameon=False, fontsize=9, loc="center left", bbox_to_anchor=(1, 0.5))
