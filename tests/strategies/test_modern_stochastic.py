"""Annealing, the genetic algorithm and random search."""

import collections
import math

import pytest
from hypothesis import given

import statesearch as ss
from statesearch.testing import bounds, cases

each = pytest.mark.parametrize("name", ["annealing", "genetic", "random"])


def near(target):
    return lambda subset: -len(subset ^ target)


@each
def test_the_seed_decides_the_path(name):
    first, again, other = (
        ss.maximize(sum, 30, name, seed=seed, max_evaluations=60).states for seed in (1, 1, 2)
    )
    assert first == again != other


@each
def test_defaults_find_the_optimum_of_four_features(name):
    result = ss.maximize(near({1, 3}), 4, name)
    assert (result.indices, result.stopped) == ([1, 3], "finished")


@each
def test_defaults_end_on_ten_thousand_features(name):
    result = ss.maximize(lambda subset: -abs(len(subset) - 30), 10_000, name)
    assert result.stopped == "finished"
    assert result.n_evaluations <= 10_001
    assert abs(len(result.indices) - 30) <= 1


@each
@given(cases(keywords=bounds))
def test_no_subset_outside_the_bounds_is_scored(name, case):
    assert all(case.min_size <= state.size <= case.max_size for state in case.run(name).states)


@each
def test_the_start_is_scored_first(name):
    assert ss.maximize(len, 9, name, start=[2, 5]).states[0].subset == {2, 5}


@pytest.mark.parametrize("name", ["annealing", "genetic"])
def test_guided_search_finds_what_random_search_does_not(name):
    f = near(set(range(0, 40, 3)))
    guided = ss.maximize(f, 40, name)
    blind = ss.maximize(f, 40, "random:draws=none", max_evaluations=guided.n_evaluations)
    assert guided.score == 0 > blind.score
    assert blind.stopped == "max_evaluations"


@pytest.mark.parametrize("name", ["annealing", "genetic"])
def test_guided_search_keeps_to_what_accept_takes(name):
    result = ss.maximize(len, 30, name, accept=lambda subset: sum(subset) <= 28)
    assert result.indices == list(range(8))


@pytest.mark.parametrize(
    "spec", ["annealing:steps=1000000,hot=1e-6,cold=1e-6", "genetic:patience=none,mutation=0"]
)
def test_a_frozen_search_ends_rather_than_stalls(spec):
    assert ss.maximize(near({1, 2}), 20, spec).stopped == "finished"


def test_unlimited_random_search_ends_once_the_space_is_covered():
    result = ss.maximize(sum, 8, "random:draws=none")
    assert (result.n_evaluations, result.stopped, result.optimal) == (255, "finished", True)


def test_random_search_favours_no_feature():
    result = ss.maximize(len, 30, "random:draws=3000", size=10)
    counts = collections.Counter(i for state in result.states for i in state.subset)
    assert all(900 < counts[i] < 1100 for i in range(30))


def test_annealing_crosses_a_valley_when_hot_and_not_when_cold():
    def f(subset):
        return {1: 1, 2: 0, 3: 0}.get(len(subset), len(subset))

    assert ss.maximize(f, 8, "annealing:hot=2").score == 8
    assert ss.maximize(f, 8, "annealing:hot=1e-6,cold=1e-6").score == 1


def test_annealing_does_not_depend_on_the_scale_of_the_scores():
    f = near({1, 4, 6})
    paths = [
        [state.subset for state in ss.maximize(g, 12, "annealing").states]
        for g in (f, lambda subset: 1024 * f(subset))
    ]
    assert paths[0] == paths[1]


@each
def test_infinite_scores_are_no_obstacle(name):
    assert ss.maximize(lambda s: -math.inf if 0 in s else len(s), 5, name).indices == [1, 2, 3, 4]


def test_annealing_cannot_warm_up():
    with pytest.raises(ss.OptionError, match="cold must be at most hot"):
        ss.make_strategy("annealing:hot=0.1,cold=1")


def test_annealing_cools_within_a_small_budget():
    def losses_taken(**budget):
        result = ss.maximize(lambda it: -abs(len(it) - 10), 60, "annealing:hot=5", **budget)
        graph = result.graph()
        return [
            graph.nodes[node]["score"] for node in range(80, 100) if graph.nodes[node]["expanded"]
        ]

    assert min(losses_taken(max_evaluations=100)) >= -1 > min(losses_taken(max_evaluations=5000))
