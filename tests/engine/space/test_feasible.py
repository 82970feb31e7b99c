import itertools
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.naive_bayes import GaussianNB

import statesearch as ss
from tests.engine.exact.test_sweep import Pruning, every_space_large
from tests.engine.test_search import Doing
from tests.landscapes import BUILT_IN, Landscape, bounded, first_in_order, seeds, subsets

NEEDS_MORE_THAN_SCORES = {"branch-and-bound", "rfe"}


def light(subset):
    return sum(subset) <= 9


@pytest.mark.parametrize("strategy", sorted(set(BUILT_IN) - NEEDS_MORE_THAN_SCORES))
def test_no_strategy_scores_or_shows_a_subset_that_is_not_feasible(strategy, tmp_path):
    f = Landscape(8, 4)
    result = ss.maximize(f, 8, strategy, feasible=light, required=1, max_evaluations=25)
    assert all(map(light, f.calls))
    assert [tuple(state.subset) for state in result.states] == f.calls
    assert result.n_evaluations == len(f.calls)
    result.save(tmp_path / "result.json")
    assert ss.Result.load(tmp_path / "result.json").path == result.path


@given(seeds, st.booleans())
def test_exhaustive_proves_the_best_feasible_subset(seed, is_large):
    f = Pruning(7, seed)
    expected = first_in_order(filter(light, subsets(7)), f.score)
    if is_large:
        with every_space_large():
            result = ss.maximize(f, 7, "exhaustive", feasible=light)
    else:
        result = ss.maximize(f, 7, "exhaustive", feasible=light)
    assert (tuple(result.subset), result.optimal) == (expected, True)
    assert result.n_evaluations == sum(map(light, subsets(7)))


def test_a_knapsack_is_solved_as_well_with_half_the_evaluations_needed_under_accept():
    draw = random.Random(0)
    values, weights = ([draw.randint(1, 50) for _ in range(30)] for _ in range(2))

    def worth(subset):
        return sum(values[i] for i in subset)

    def fits(subset):
        return sum(weights[i] for i in subset) <= 200

    accepting = ss.maximize(worth, 30, "best-first", accept=fits)
    refusing = ss.maximize(worth, 30, "best-first", feasible=fits)
    assert fits(refusing.subset)
    assert refusing.score >= accepting.score
    assert refusing.n_evaluations < accepting.n_evaluations / 2


def test_a_search_with_nothing_feasible_ends_and_says_so():
    def endless(search):
        for number in itertools.count(1):
            search.evaluate(i for i in range(40) if number >> i & 1)

    with pytest.raises(ss.NoAnswerError, match="feasible"):
        ss.maximize(sum, 40, Doing(endless), feasible=lambda subset: False)


@given(bounded(7), st.sets(st.integers(0, 6)), seeds)
def test_repair_gives_the_nearest_size_within_bounds(bounds, given, seed):
    n, low, high = bounds
    given = {i for i in given if i < n}

    def run(search):
        subset = search.repair(given)
        assert len(subset) == min(max(len(given), low), high)
        assert subset <= given or subset >= given
        return search.evaluate(subset)

    ss.maximize(sum, n, Doing(run), min_size=low, max_size=high, seed=seed)


@pytest.mark.parametrize(
    ("given", "keywords"),
    [
        (range(9), {"feasible": light}),
        ([0], {"feasible": lambda subset: 8 in subset}),
        ([0, 1], {"feasible": lambda subset: min(subset) > 1, "size": 2}),
    ],
)
def test_repair_reaches_a_feasible_subset(given, keywords):
    result = ss.maximize(sum, 9, Doing(lambda s: s.evaluate(s.repair(given))), **keywords)
    assert keywords["feasible"](result.subset)


def test_the_reasons_of_an_assessment_score_nothing_that_is_not_feasible():
    def feasible(subset):
        return light(subset) and subset != {0, 1, 2}

    f = Landscape(13, 0)

    class Evaluator:
        def bind(self, data):
            return lambda subset: f(subset) * 0 + len(subset)

    found = ss.assess("wine", "sbs", Evaluator(), start=range(4), feasible=feasible, folds=2)
    assert [reason.loss for reason in found.reasons] == [1, 1, 1, None]
    assert all(feasible(set(subset)) for subset in f.calls)


def test_preselect_ranks_only_what_is_feasible_alone_and_keeps_the_rest():
    def feasible(subset):
        return 12 not in subset or 0 in subset

    class Evaluator:
        def bind(self, data):
            return lambda subset: sum(subset) if feasible(subset) else 1 / 0

    keywords = {"preselect": Evaluator(), "keep": 2, "feasible": feasible, "required": 0}
    assert ss.select("wine", "sfs", Evaluator(), **keywords).indices == [0, 10, 11, 12]


def test_preselect_is_refused_if_no_single_feature_is_feasible():
    with pytest.raises(ss.OptionError, match="feasible rejects every single feature"):
        ss.select("wine", "sfs", preselect="knn", keep=3, feasible=lambda subset: len(subset) > 1)


@pytest.mark.parametrize("has_leak", [False, True])
def test_an_assessment_fits_nothing_that_is_not_feasible(has_leak):
    class Narrow(GaussianNB):
        def fit(self, X, y):
            assert X.shape[1] <= 2
            return super().fit(X, y)

    wine = ss.load("wine")
    X = wine.X[:, :4].copy()
    X[:, 3] += 100 * wine.y * has_leak
    data, keywords = ss.load(X, target=wine.y), {"feasible": lambda subset: len(subset) <= 2}
    found = ss.assess(data, "sfs", Narrow(), folds=2, **keywords)
    assert math.isnan(found.all_features)
    assert "all features have no score: feasible rejects them" in str(found)
    assert bool(found.suspects) == has_leak
    assert not math.isnan(ss.assess(data, "sfs", "lda", folds=2, feasible=len).all_features)
