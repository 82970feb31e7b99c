import io
import math
import sys

import attrs
import pytest
from matplotlib.figure import Figure

import statesearch as ss
from statesearch.report import plot_graph, plot_progress, plot_sizes, plot_stability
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
    assert ax.get_ylabel() == "accuracy"
    assert not any("own" in line.get_label() for line in ax.lines)


def test_progress_is_the_running_maximum_up_to_the_last_subset(wine, ax):
    drawn, scores = points(plot_progress(wine, ax).lines[0]), [s.score for s in wine.result.states]
    assert all(score == max(scores[:count]) for count, score in drawn)
    assert drawn[-1] == (len(scores), max(scores))


def test_a_comparison_has_a_line_for_each_run_and_a_label_for_each_strategy(ax):
    comparison = ss.compare("wine", ["sfs", "random"], seeds=[0, 1], max_evaluations=30)
    curves = plot_progress(comparison, ax).lines[::2]
    ends = [(run.result.n_evaluations, run.result.score) for run in comparison.runs]
    assert [points(curve)[-1] for curve in curves] == ends
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["sfs", "random"]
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


@pytest.mark.parametrize("plot", [plot_graph, plot_stability])
def test_dollar_signs_in_a_name_are_no_formula(plot, ax):
    names = (ss.Feature(r"$\oops{$"), ss.Feature("b"))
    found = ss.assess(attrs.evolve(signal(n_features=2), features=names))
    plot(found, ax).figure.savefig(io.BytesIO(), dpi=30)
    assert any("oops" in text.get_text() for text in [*ax.texts, *ax.get_yticklabels()])


@pytest.mark.parametrize("plot", [plot_graph, plot_sizes, plot_progress])
def test_a_search_with_no_finite_score_can_be_drawn(plot, ax):
    plot(ss.maximize(lambda _: -math.inf, 1), ax).figure.savefig(picture := io.BytesIO(), dpi=30)
    assert picture.getvalue().startswith(b"\x89PNG")


def test_without_matplotlib_the_error_names_the_extra(wine, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ss.PluginError, match='"plot" extra'):
        plot_sizes(wine)
