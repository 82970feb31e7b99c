import io
import math
import sys

import attrs
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import statesearch as ss
from statesearch.report import (
    plot_front,
    plot_graph,
    plot_local_optima,
    plot_progress,
    plot_sizes,
    plot_stability,
)
from tests.analysis.tables import signal


@pytest.fixture(scope="module")
def wine():
    return ss.assess("wine", "sfs", max_size=4)


@pytest.fixture
def ax():
    return Figure().subplots()


def points(line):
    return list(zip(*line.get_data(), strict=True))


def test_sizes_show_both_scores(wine, ax):
    own, held_out, everything, *_ = plot_sizes(wine, ax).lines
    assert points(own) == [(size, state.score) for size, state in wine.result.by_size.items()]
    assert points(held_out) == [(point.size, point.score) for point in wine.by_size]
    assert set(everything.get_ydata()) == {wine.all_features}


def test_a_filters_own_score_is_not_drawn_on_the_axis_of_accuracy(ax):
    plot_sizes(ss.assess("iris", evaluator="distance", folds=2), ax)
    assert ax.get_ylabel() == "held-out accuracy"
    assert not any("own" in line.get_label() for line in ax.lines)


def test_progress_is_the_running_maximum_up_to_the_last_subset(wine, ax):
    drawn, scores = points(plot_progress(wine, ax).lines[0]), [s.score for s in wine.result.states]
    assert all(score == max(scores[:count]) for count, score in drawn)
    assert drawn[-1] == (len(scores), max(scores))


def test_a_comparison_has_a_line_for_each_run_and_a_label_for_each_strategy(ax):
    comparison = ss.compare("wine", ["sfs", "random"], seeds=[0, 1], max_evaluations=30)
    curves = plot_progress(comparison, ax).lines[::2]
    legend = ax.get_legend()
    named = {
        line.get_color(): text.get_text()
        for line, text in zip(legend.get_lines(), legend.get_texts(), strict=True)
    }
    ends = [(run.strategy, (run.result.n_evaluations, run.result.score)) for run in comparison.runs]
    assert sorted((named[it.get_color()], points(it)[-1]) for it in curves) == sorted(ends)
    assert len({curve.get_color() for curve in curves}) == 2


def test_stability_has_a_bar_for_each_feature(wine, ax):
    plot_stability(wine, ax)
    names = [label.get_text() for label in ax.get_yticklabels()]
    drawn = {names[round(bar.get_center()[1])]: bar.get_width() for bar in ax.patches}
    assert drawn == wine.frequencies
    with pytest.raises(ss.OptionError, match="assess"):
        plot_stability(wine.result)


def test_the_graph_has_every_state_and_names_the_moves_of_the_path(wine, ax):
    plot_graph(wine, ax)
    assert len(ax.collections[0].get_offsets()) == wine.result.n_evaluations + 1
    assert [text.get_text() for text in ax.texts][:2] == ["+ flavanoids", "+ color_intensity"]


@pytest.mark.parametrize("plot", [plot_graph, plot_stability, plot_front, plot_local_optima])
def test_dollar_signs_in_a_name_are_no_formula(plot, ax):
    names = (ss.Feature(r"$\oops{$"), ss.Feature("b"))
    found = ss.assess(attrs.evolve(signal(n_features=2), features=names), "sfs")
    plot(found, ax).figure.savefig(io.BytesIO(), dpi=30)
    assert any("oops" in text.get_text() for text in [*ax.texts, *ax.get_yticklabels()])


@pytest.mark.parametrize(
    "plot", [plot_graph, plot_sizes, plot_progress, plot_front, plot_local_optima]
)
def test_a_search_with_no_finite_score_can_be_drawn(plot, ax):
    plot(ss.maximize(lambda _: math.inf, 1), ax).figure.savefig(picture := io.BytesIO(), dpi=30)
    assert picture.getvalue().startswith(b"\x89PNG")


def test_without_matplotlib_the_error_names_the_extra(wine, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ss.PluginError, match='"plot" extra'):
        plot_sizes(wine)


def test_the_front_is_drawn_by_size_or_by_cost(wine, ax):
    result, costs = wine.result, [1, 4, 2, 2, 3, 5, 6, 2, 3, 1, 1, 4, 8]
    assert points(plot_front(result, ax).lines[0]) == [(it.size, it.score) for it in result.front]
    assert [text.get_text() for text in ax.texts][:2] == ["+ flavanoids", "+ color_intensity"]
    by_cost = plot_front(result, Figure().subplots(), cost=costs)
    front, others = by_cost.lines[0], by_cost.collections[0].get_offsets()
    assert points(front) == [
        (sum(costs[at] for at in state.subset), state.score) for state in result.front_by(costs)
    ]
    assert len(points(front)) + len(others) == len(result.states)


def test_many_strategies_get_a_panel_each():
    strategies = ["sfs", "sbs", "sffs", "sbfs", "random", "beam", "hill-climbing"]
    figure = plot_progress(ss.compare("iris", strategies)).figure
    pyplot.close(figure)
    assert {ax.get_title("left").split(":")[0] for ax in figure.axes} == set(strategies)


def test_lines_in_different_metrics_each_name_theirs(ax):
    plot_progress(ss.compare("iris", ["sfs"], ["lda", "lda:scoring=d2_brier_score"]), ax)
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert [label[label.index("(") :] for label in labels] == ["(accuracy)", "(d2 brier score)"]


def test_four_features_are_drawn_as_the_whole_lattice_with_the_path_on_it(ax):
    result = ss.maximize(lambda subset: sum([1, 4, -3, 2][at] for at in subset), 4, "sfs")
    plot_graph(result, ax)
    arrows = [it for it in ax.texts if not it.get_text()]
    boxes = [it.get_text() for it in ax.texts if it.get_text()]
    assert len(set(boxes)) == 16
    assert {"empty", "x0\nx2", "x0\nx1\nx3\n7", "x0\nx1\nx2\nx3\n4"} <= set(boxes)
    assert len({(it.anncoords, it.xycoords) for it in arrows}) == len(arrows) == 32
    path = [it.xycoords.get_text() for it in arrows if it.arrowprops["lw"] > 2]
    assert path == ["x1\n4", "x1\nx3\n6", "x0\nx1\nx3\n7"]


def test_each_local_optimum_is_a_dot_that_grows_with_its_basin(ax):
    result = ss.maximize(lambda subset: math.sin(sum(at**3 for at in subset)), 7, "exhaustive")
    optima, dots = result.local_optima().nodes.values(), plot_local_optima(result, ax).collections
    assert len(optima) > 3
    drawn = [(round(x), y) for dot in dots for x, y in dot.get_offsets()]
    assert drawn == [(each["size"], each["score"]) for each in optima]
    by_basin = sorted(
        zip([it["basin"] for it in optima], [it.get_sizes()[0] for it in dots], strict=True)
    )
    assert [area for _, area in by_basin] == sorted(area for _, area in by_basin)
