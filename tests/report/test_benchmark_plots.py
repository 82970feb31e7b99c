import attrs
import numpy as np
import pytest
from matplotlib.figure import Figure

import statesearch as ss
from statesearch.report import plot_mean_progress, plot_ranks, plot_score_and_size


@pytest.fixture(scope="module")
def found():
    """On 12 tables, "top" leads two methods that are equal."""
    runs = {}
    for table in range(12):
        for name, lead, size in (("_low", 0, 2), ("top", 0.1, 8), ("$x^$", 0, 4)):
            score = 0.5 + table / 50 + lead
            runs[ss.Place(f"t{table}", name, 0, 0)] = ss.Outcome(
                score=score,
                own_score=score,
                size=size,
                n_evaluations=99,
                curve=((1, 0.2), (10, score)),
            )
    return ss.Benchmark(runs)


def drawn(plot, found):
    ax = plot(found, Figure().add_subplot())
    ax.figure.draw_without_rendering()
    return ax


def test_the_diagram_has_a_bar_over_the_methods_that_do_not_differ(found):
    ax = drawn(plot_ranks, found)
    (bar,) = [line for line in ax.lines if line.get_linewidth() > 2]
    assert np.mean(bar.get_xdata()) == pytest.approx(2.5)
    assert ax.texts[0].get_text() == "top  1.00"


def test_each_method_stands_at_its_mean_score_and_size(found):
    ax = drawn(plot_score_and_size, found)
    (top,) = [line for line in ax.lines if line.get_label() == "top"]
    assert top.get_xydata()[0] == pytest.approx([8, 0.71])
    assert len(ax.get_legend().texts) == 3


def test_the_curve_is_the_mean_of_the_best_so_far(found):
    (top,) = [line for line in drawn(plot_mean_progress, found).lines if line.get_label() == "top"]
    counts, means = top.get_data()
    assert means == pytest.approx(np.where(counts < 10, 0.2, 0.71))


@pytest.mark.parametrize("plot", [plot_score_and_size, plot_mean_progress])
def test_each_metric_has_an_axis_of_its_own(found, plot):
    runs = {}
    for place, run in found.runs.items():
        metric = "r2" if place.table == "t0" else "accuracy"
        runs[place] = attrs.evolve(run, metric=metric, own_metric=metric)
    first, second = drawn(plot, ss.Benchmark(runs)).figure.axes
    assert "R²" in first.get_ylabel()
    assert "accuracy" in second.get_ylabel()
    for ax, mean in (first, 0.6), (second, 0.72):
        (top,) = [line for line in ax.lines if line.get_label() == "top"]
        assert top.get_ydata()[-1] == pytest.approx(mean)


@pytest.mark.parametrize("n_tables", [3, 6])
def test_the_diagram_has_no_bar_where_no_test_could_tell_methods_apart(found, n_tables):
    few = {at: run for at, run in found.runs.items() if int(at.table[1:]) < n_tables}
    ax = drawn(plot_ranks, ss.Benchmark(few))
    assert not [line for line in ax.lines if line.get_linewidth() > 2]
    assert ax.get_xlabel() == "not tested: 3 methods need 7 tables"
