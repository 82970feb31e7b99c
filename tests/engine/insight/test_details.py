import numpy as np
import pytest

import statesearch as ss
from tests.engine.test_search import Doing


class Detailed:
    def __init__(self):
        self.asked = []

    def __call__(self, subset):
        return sum(subset)

    def details(self, subset):
        self.asked.append(tuple(subset))
        return ss.Details(losses=[0.1, 1 / 3, np.inf], error=0.25, importances=np.array(subset) + 1)


def eliminating(search):
    state = search.evaluate(search.full)
    while state.size > 1:
        weakest = state.subset.positions[search.details(state).importances.argmin()]
        search.details(state)
        state = search.evaluate(state.subset - {weakest}, parent=state)


def test_each_subsets_details_are_computed_and_counted_once():
    f = Detailed()
    result = ss.maximize(f, 4, Doing(eliminating))
    assert f.asked == [(0, 1, 2, 3), (1, 2, 3), (2, 3)]
    assert (len(result.states), result.n_partial, result.n_evaluations) == (4, 3, 7)
    assert "7 evaluations (3 spent on details, races and subsearches)" in repr(result)


@pytest.mark.parametrize("budget", range(1, 7))
def test_details_keep_to_a_budget_and_resume(budget, tmp_path):
    first, second, seen = Detailed(), Detailed(), []
    part = ss.maximize(first, 4, Doing(eliminating), max_evaluations=budget, journal=tmp_path / "j")
    assert (part.stopped, len(part.states) + len(first.asked)) == ("max_evaluations", budget)

    def again(search):
        eliminating(search)
        seen.append(search.details(search.full))

    assert ss.maximize(second, 4, Doing(again), journal=tmp_path / "j").n_evaluations == 7
    assert first.asked + second.asked == [(0, 1, 2, 3), (1, 2, 3), (2, 3)]
    assert (seen[0].losses.tolist(), seen[0].error) == ([0.1, 1 / 3, np.inf], 0.25)


def test_importances_follow_the_strategys_positions():
    def run(search):
        state = search.evaluate(search.full)
        assert search.columns(state) == [0, 1, 2, 4, 5]
        assert search.details(state).importances.tolist() == [1 + 6, 2, 5]

    ss.maximize(Detailed(), 6, Doing(run), required=2, excluded=3, feature_groups={"g": [0, 5]})


def test_an_evaluator_without_details_gives_none_for_nothing():
    def run(search):
        details = search.details(search.evaluate([1]))
        assert (details.losses, details.error, details.importances) == (None, None, None)

    assert ss.maximize(sum, 3, Doing(run)).n_evaluations == 1


@pytest.mark.parametrize(
    ("given", "message"),
    [({"error": 1}, "statesearch.Details"), (ss.Details(importances=[1]), "1 importances for 3")],
)
def test_malformed_details_are_named(given, message):
    f = Detailed()
    f.details = lambda subset: given
    with pytest.raises(ss.EvaluatorError, match=message):
        ss.maximize(f, 3, Doing(eliminating))
