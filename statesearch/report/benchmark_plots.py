"""Plots of a benchmark. Each draws on the given matplotlib axes, or new ones, and returns them."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from statesearch.analysis.benchmark.results import Benchmark
from statesearch.analysis.benchmark.significance import FEWEST_TABLES
from statesearch.arrays import Floats
from statesearch.errors import OptionError, suggest
from statesearch.output.text import count_of
from statesearch.report.axes import literal, make_axes, show_the_ends

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INK, _GRID, _BAR = "#333333", "#e6e9ec", "#d55e00"
_MARKERS, _DASHES = "os^Dv", ("-", "--", ":", "-.")
_LONGEST_NAME = 44
_STEPS = 200
_MOST_BANDS = 8


def plot_ranks(found: Benchmark, ax: "Axes | None" = None) -> "Axes":
    """The critical-difference diagram: mean ranks, and bars over methods that the tests join."""
    ranks, is_tested = found.ranks(), bool(found.pairwise())
    if not ranks:
        raise OptionError("no run of this benchmark has a score, so there are no ranks to plot")
    cliques = found.cliques() if is_tested else []
    n_methods, n_left = len(ranks), (len(ranks) + 1) // 2
    top = 0.9 + 0.45 * len(cliques)
    ax = make_axes(ax, 7.5 + 0.1 * n_methods, 1.3 + 0.24 * (top + n_left))
    margin = 0.04 * n_methods
    for place, (name, rank) in enumerate(ranks.items()):
        is_left = place < n_left
        depth = top + (place if is_left else n_methods - 1 - place)
        end = 1 - margin if is_left else n_methods + margin
        ax.plot([rank, rank, end], [0, depth, depth], color=_INK, lw=0.8, clip_on=False)
        ax.annotate(
            f"{literal(name, _LONGEST_NAME)}  {rank:.2f}"
            if is_left
            else f"{rank:.2f}  {literal(name, _LONGEST_NAME)}",
            (end, depth),
            xytext=(-4 if is_left else 4, 0),
            textcoords="offset points",
            ha="right" if is_left else "left",
            va="center",
            fontsize=9,
            annotation_clip=False,
        )
    for row, clique in enumerate(cliques):
        ends = [ranks[clique[0]] - margin / 6, ranks[clique[-1]] + margin / 6]
        ax.plot(ends, [0.5 + 0.45 * row] * 2, color=_BAR, lw=3, solid_capstyle="butt", zorder=3)
    ax.set(xlim=(1 - margin, n_methods + margin), ylim=(top + n_left - 0.4, 0), yticks=[])
    ax.set_xticks(range(1, n_methods + 1, -(-n_methods // 20)))
    ax.xaxis.tick_top()
    ax.spines[["left", "bottom"]].set_visible(False)
    ax.spines["top"].set(visible=True, bounds=(1, n_methods))
    ax.set_title(f"mean rank over {count_of(len(found.tables), 'table')}", fontsize=10)
    note = "a bar joins methods that do not differ (Wilcoxon and Holm, 5% level)"
    ax.set_xlabel(note if is_tested else f"a test needs {FEWEST_TABLES} tables", fontsize=9)
    return ax


def plot_score_and_size(
    found: Benchmark, ax: "Axes | None" = None, *, table: str | None = None
) -> "Axes":
    """Each method's held-out score against its size, on one table or as means over them all."""
    scores, sizes = _matched(found, "score", table), _matched(found, "size", table)
    ax = make_axes(ax, 8 + len(scores) / 8, max(4.2, 0.8 + 0.2 * len(scores)))
    errors = _paired_errors(scores)
    for name in sorted(scores, key=lambda name: -scores[name].mean()):
        size = math.exp(np.log(np.maximum(sizes[name], 1)).mean())
        style = _style(found, name, "marker", _MARKERS)
        score, error = scores[name].mean(), errors[name]
        ax.plot([size] * 2, [score - error, score + error], color=style["color"], lw=1, alpha=0.5)
        ax.plot(
            size,
            score,
            ls="",
            markersize=7,
            mec="white",
            label=literal(name, _LONGEST_NAME),
            zorder=3,
            **style,
        )
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    steps = (1, 2, 3, 4, 5, 6, 8) if high < 30 * low else (1, 2, 5)
    ticks = [it for power in range(7) for step in steps if low <= (it := step * 10**power) <= high]
    ax.set_xticks(ticks if len(ticks) > 1 else [math.floor(low) or 1, math.ceil(high)])
    ax.set_xlabel("features (geometric mean)")
    _title(ax, found, table, scores)
    return _finish(ax, "held-out score \N{PLUS-MINUS SIGN} paired standard error")


def plot_mean_progress(
    found: Benchmark, ax: "Axes | None" = None, *, table: str | None = None
) -> "Axes":
    """The searches' own best score against subsets scored: a mean with a band for each method.

    A run that has ended keeps its last score, and a dot marks where the median run ended.
    """
    runs = _runs(found, table)
    runs = {at: it for at, it in runs.items() if it.curve and math.isfinite(it.own_score)}
    if not runs:
        raise OptionError("no run of this benchmark is a search, so there is no progress to plot")
    counts = np.geomspace(1, max(it.n_evaluations for it in runs.values()) + 1, _STEPS)
    curves = {}
    for place, outcome in runs.items():
        steps, tops = np.array([at for at in outcome.curve if math.isfinite(at[1])]).T
        curves[place] = np.append(math.nan, tops)[np.searchsorted(steps, counts, side="right")]
    by_method = _by_unit(curves)
    # A table's level is the same for every method, so it is no part of the band.
    level = np.mean([each[:, -1:] for each in by_method.values()], axis=0)
    ax = make_axes(ax, 8 + len(by_method) / 8, max(4.2, 0.8 + 0.2 * len(by_method)))
    for name in sorted(by_method, key=lambda name: -by_method[name][:, -1].mean()):
        mean, error = by_method[name].mean(axis=0), _error(by_method[name] - level)
        style = _style(found, name, "ls", _DASHES)
        ax.plot(counts, mean, label=literal(name, _LONGEST_NAME), **style)
        alpha = 0.15 if len(by_method) <= _MOST_BANDS else 0.04
        ax.fill_between(counts, mean - error, mean + error, color=style["color"], alpha=alpha, lw=0)
        end = np.median([it.n_evaluations for at, it in runs.items() if at.method == name])
        ax.plot(end, np.interp(end, counts, mean), "o", color=style["color"], markersize=4)
    ax.set(xscale="log", xlabel="subsets scored")
    show_the_ends(ax, [each[:, -1].mean() for each in by_method.values()])
    _title(ax, found, table, by_method)
    return _finish(ax, "best own score so far \N{PLUS-MINUS SIGN} paired standard error")


def _runs(found: Benchmark, table: str | None) -> dict[Any, Any]:
    if table is not None and table not in found.tables:
        raise OptionError(f'no table "{table}"; {suggest(table, found.tables)}')
    return {at: it for at, it in found.runs.items() if table in (None, at.table) and not it.error}


def _matched(found: Benchmark, figure: str, table: str | None) -> dict[str, Floats]:
    runs = _runs(found, table).items()
    return _by_unit({at: getattr(it, figure) for at, it in runs if not math.isnan(it.score)})


def _by_unit(values: dict[Any, Any]) -> dict[str, Floats]:
    """For each method, its mean on each table that all have run on; of one table, in each fold."""
    is_one_table = len({place.table for place in values}) == 1
    grouped: dict[str, dict[Any, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for place, value in values.items():
        grouped[place.method][place.fold if is_one_table else place.table].append(value)
    shared = sorted(set.intersection(*map(set, grouped.values()))) if grouped else []
    if not shared:
        raise OptionError("the methods have no table in common; name one with table=")
    return {
        name: np.array([np.mean(by_unit[unit], axis=0) for unit in shared])
        for name, by_unit in grouped.items()
    }


def _paired_errors(values: dict[str, Floats]) -> dict[str, Floats]:
    """Standard errors about each table's mean over the methods."""
    level = np.mean(list(values.values()), axis=0)
    return {name: _error(each - level) for name, each in values.items()}


def _error(values: Floats) -> Floats:
    return np.asarray(values.std(axis=0) / math.sqrt(max(len(values) - 1, 1)))


def _style(found: Benchmark, name: str, aspect: str, variants: Iterable[str]) -> dict[str, Any]:
    """A method has one colour in every plot. Past ten, the marker or the dashes change."""
    turn, colour = divmod(found.methods.index(name), 10)
    listed = list(variants)
    return {"color": f"C{colour}", aspect: listed[turn % len(listed)]}


def _title(ax: "Axes", found: Benchmark, table: str | None, values: dict[str, Floats]) -> None:
    n_units = len(next(iter(values.values())))
    if table is not None or len(found.tables) == 1:
        title = f"{literal(table or found.tables[0])}: means over {count_of(n_units, 'fold')}"
    elif n_units < len(found.tables):
        title = "means over the tables on which every method ran"
    else:
        title = f"means over {n_units:,} tables"
    ax.set_title(title, fontsize=10)


def _finish(ax: "Axes", y_label: str) -> "Axes":
    from matplotlib.ticker import NullFormatter

    ax.set_ylabel(y_label)
    ax.grid(axis="y", color=_GRID)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.xaxis.set_minor_formatter(NullFormatter())
    # Given by hand, since matplotlib hides a label that starts with an underscore.
    named = [line for line in ax.lines if not str(line.get_label()).startswith("_child")]
    labels = [f" {line.get_label()}" for line in named]
    ax.legend(named, labels, frameon=False, fontsize=9, loc="center left", bbox_to_anchor=(1, 0.5))
    return ax
