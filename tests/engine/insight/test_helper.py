import math

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import statesearch as ss
from tests.engine.test_search import Doing
from tests.landscapes import Landscape, seeds


@attrs.frozen
class Hybrid:
    helper: object = "cfs"

    def run(self, search):
        state = search.evaluate(search.start)
        while children := search.expand(state, ss.Add(), shortlist=self.helper, keep=2):
            state = children[0]


def test_a_helper_scores_the_users_columns_once_and_is_counted_apart():
    data = ss.load("wine")
    cfs = ss.scorer(data, "cfs")

    def run(search):
        helper = search.helper("cfs")
        assert helper is search.helper("cfs")
        assert search.data is data
        assert search.columns([0, 1]) == [1, 2, 3, 10]
        assert helper([0, 1]) == helper(ss.Subset([1, 0])) == cfs([1, 2, 3, 10])
        assert helper.many([[], [0, 1]]) == [cfs([10]), cfs([1, 2, 3, 10])]
        search.evaluate([0])

    keywords = {"excluded": 0, "required": 10, "feature_groups": {"g": [2, 3]}}
    result = ss.select(data, Doing(run), "knn", max_evaluations=1, **keywords)
    assert (result.n_evaluations, result.n_helper_evaluations, result.stopped) == (1, 2, "finished")


@given(st.sets(st.integers(0, 6), min_size=1), st.integers(1, 9), seeds)
def test_only_the_helpers_best_children_are_scored(parent, keep, seed):
    f, g = Landscape(7, seed), Landscape(7, seed + 1)
    operators = (ss.Add(), ss.Remove(), ss.Swap())
    children = [
        tuple(child) for each in operators for child in each.children(ss.Subset(parent), 7) if child
    ]
    expected = sorted(children, key=lambda child: (-g.score(child), len(child), child))[:keep]

    def run(search):
        found = search.expand(search.evaluate(parent), *operators, shortlist=g, keep=keep)
        assert list(found) == sorted(found, reverse=True)
        assert sorted(tuple(child.subset) for child in found) == sorted(expected)

    assert ss.maximize(f, 7, Doing(run)).n_evaluations == 1 + len(expected)


def test_a_helper_never_scores_what_is_not_feasible():
    g = Landscape(5, 0)

    def run(search):
        assert search.helper(g)([0, 1]) == search.helper(g)([]) == -math.inf
        Hybrid(g).run(search)

    ss.maximize(sum, 5, Doing(run), feasible=lambda subset: 0 not in subset)
    assert g.calls
    assert not any(0 in subset for subset in g.calls)


def test_a_helper_that_does_not_suit_the_search_is_refused():
    with pytest.raises(ss.OptionError, match="no table"):
        ss.maximize(sum, 4, Hybrid("cfs"))
    with pytest.raises(ss.OptionError, match="held out"):
        ss.select("iris", Hybrid(ss.scorer("iris", "cfs")), "knn")


def test_on_noise_a_hybrids_held_out_score_is_near_chance():
    tables = np.random.default_rng(0).normal(size=(5, 60, 200))
    found = [ss.assess((X, np.arange(60) % 2), Hybrid("distance"), max_size=4) for X in tables]
    assert np.mean([each.result.score for each in found]) > 0.7
    assert np.mean([each.score for each in found]) < 0.58
