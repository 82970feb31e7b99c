"""The strategies that papers compare with, against peers and plain implementations."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_selection import RFE
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import statesearch as ss
from statesearch.engine.dispatch.cache import ScoreCache
from tests.landscapes import Landscape, first_in_order, seeds


@pytest.mark.parametrize("step", [1, 3])
@pytest.mark.parametrize(
    ("name", "estimator", "getter"),
    [
        ("diabetes", LinearRegression(), "auto"),
        ("wine", DecisionTreeClassifier(random_state=0), "auto"),
        ("wine", make_pipeline(StandardScaler(), LogisticRegression()), lambda p: p[-1].coef_),
    ],
)
def test_rfe_gives_the_subsets_of_scikit_learns(name, estimator, getter, step):
    data = ss.load(name)
    peer = RFE(estimator, n_features_to_select=2, step=step, importance_getter=getter)
    ranking = peer.fit(data.X, data.y).ranking_
    result = ss.select(data, f"rfe:step={step}", ss.Wrapper(estimator, cv=2), min_size=2)
    expected = [np.flatnonzero(ranking <= rank).tolist() for rank in range(ranking.max(), 0, -1)]
    assert [list(state.subset) for state in result.states] == expected


def test_rfe_removes_a_share_of_those_left():
    def weight(subset):
        return sum(subset)

    weight.details = lambda subset: ss.Details(importances=np.array(list(subset), dtype=float))
    result = ss.maximize(weight, 40, "rfe:step=0.5")
    assert [state.size for state in result.states] == [40, 20, 10, 5, 3, 2, 1]
    assert list(result.by_size[3].subset) == [37, 38, 39]
    for min_size, sizes in ((1, [40, 6, 3, 2, 1]), (9, [40, 9])):
        result = ss.maximize(weight, 40, "rfe:step=0.5,first=6", min_size=min_size)
        assert [state.size for state in result.states] == sizes
    with pytest.raises(ss.OptionError, match="whole number or below 1"):
        ss.make_strategy("rfe:step=1.5")


@given(st.integers(1, 7), seeds)
def test_rfe_without_importances_is_backward_selection(n, seed):
    rfe, sbs = (ss.maximize(Landscape(n, seed), n, name) for name in ("rfe", "sbs"))
    assert rfe.states == sbs.states


def coverage(n, seed, offset):
    sets = [set(random.Random(f"{seed} {i}").sample(range(40), 9)) for i in range(n)]
    return lambda subset: offset + len(set().union(*(sets[i] for i in subset)))


@given(seeds, st.sampled_from([0, -100, 100]))
def test_lazy_greedy_takes_the_steps_of_sfs_on_a_submodular_score_in_fewer(seed, offset):
    f = coverage(25, seed, offset)
    lazy, plain = (ss.maximize(f, 25, name, max_size=9) for name in ("lazy-greedy", "sfs"))
    assert lazy.by_size == plain.by_size
    assert lazy.n_evaluations < plain.n_evaluations


@given(st.integers(1, 8), seeds, st.integers(0, 2))
def test_fbed_equals_a_plain_implementation(n, seed, extra_runs):
    f, chosen = Landscape(n, seed), ()

    def score(subset):
        return f.score(subset) if subset else -np.inf

    for _ in range(1 + extra_runs):
        running = set(range(n)) - set(chosen)
        while running := {i for i in running if score((*chosen, i)) > score(chosen)}:
            chosen = first_in_order([tuple(sorted((*chosen, i))) for i in running], score)
            running -= set(chosen)
    while len(chosen) > 1:
        less = first_in_order([tuple(i for i in chosen if i != out) for out in chosen], score)
        if score(less) < score(chosen):
            break
        chosen = less
    assert tuple(ss.maximize(f, n, f"fbed:extra_runs={extra_runs}").indices) == chosen


def test_fbed_drops_noise_early():
    X = np.random.default_rng(0).normal(size=(300, 40))
    data = ss.load(X, X[:, :4].sum(axis=1) + np.random.default_rng(1).normal(size=300))
    result = ss.select(data, "fbed:epsilon=0.01", "linear")
    assert result.indices == [0, 1, 2, 3]
    assert result.n_evaluations < ss.select(data, "sfs", "linear", max_size=4).n_evaluations


def test_nsga2_finds_wines_exact_front_for_most_seeds():
    def front(strategy, seed=0):
        result = ss.select("wine", strategy, "knn", seed=seed, journal=scores)
        assert strategy == "exhaustive" or result.n_evaluations < 8191 / 2
        return [(state.size, state.score) for state in result.front]

    scores = ScoreCache()
    exact = front("exhaustive")
    assert sum(front("nsga2", seed) == exact for seed in range(7)) >= 5


@pytest.mark.parametrize("seed", range(3))
def test_pso_finds_a_hidden_subset_that_as_many_random_draws_miss(seed):
    hidden = ss.Subset(range(0, 30, 3))
    swarm = ss.maximize(lambda subset: -len(subset ^ hidden), 30, "pso", seed=seed)
    draws = f"random:draws={swarm.n_evaluations}"
    assert swarm.score == 0 > ss.maximize(lambda s: -len(s ^ hidden), 30, draws, seed=seed).score
