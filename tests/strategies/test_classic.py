"""The ten classic strategies, against their formulas and against plain implementations."""

import itertools
from math import comb

import pytest
from hypothesis import given
from hypothesis import strategies as st

import statesearch as ss
from tests.landscapes import Landscape, bounded, first_in_order, seeds, subsets, trace


def strides(start, stop, step):
    """Each size that a step leaves from, and that step's length."""
    sign = 1 if stop > start else -1
    return [(size, min(step, abs(stop - size))) for size in range(start, stop, sign * step)]


COUNTS = {
    "ranking": lambda d, low, high: d + high - 1,
    "exhaustive": lambda d, low, high: sum(comb(d, size) for size in range(low, high + 1)),
    "sfs": lambda d, low, high: high * (2 * d - high + 1) // 2,
    "sbs": lambda d, low, high: 1 + (d * (d + 1) - low * (low + 1)) // 2,
    "gsfs": lambda d, low, high: sum(comb(d - size, n) for size, n in strides(0, high, 2)),
    "gsbs:step=3": lambda d, low, high: 1 + sum(comb(size, n) for size, n in strides(d, low, 3)),
}


@pytest.mark.parametrize("strategy", COUNTS)
@given(bounded(8), seeds)
def test_the_count_of_subsets_matches_the_formula(strategy, bounds, seed):
    n, low, high = bounds
    result = ss.maximize(Landscape(n, seed), n, strategy, min_size=low, max_size=high)
    assert result.n_evaluations == COUNTS[strategy](n, low, high)


@given(bounded(7), seeds)
def test_exhaustive_finds_the_first_subset_in_order(bounds, seed):
    n, low, high = bounds
    f = Landscape(n, seed)
    result = ss.maximize(f, n, "exhaustive", min_size=low, max_size=high)
    assert tuple(result.indices) == first_in_order(subsets(n, low, high), f.score)
    assert result.optimal


@pytest.mark.parametrize(("general", "plain"), [("gsfs:step=1", "sfs"), ("gsbs:step=1", "sbs")])
@given(st.integers(1, 7), seeds)
def test_a_step_of_one_is_the_plain_strategy(general, plain, n, seed):
    f = Landscape(n, seed)
    assert trace(ss.maximize(f, n, general)) == trace(ss.maximize(f, n, plain))


def neighbours(subset, n, by):
    """The subsets with `by` more features, or fewer."""
    pool = [i for i in range(n) if (i in subset) == (by < 0)]
    moves = itertools.combinations(pool, abs(by))
    return [child for move in moves if (child := tuple(sorted(set(subset) ^ set(move))))]


@pytest.mark.parametrize(
    ("strategy", "start", "steps"),
    [
        ("sfs:take=1", (), [1] * 5),
        ("add-remove", (), [1, 1, -1] * 5),
        ("add-remove:add=3,remove=1", (), [1, 1, 1, -1] * 3),
        ("generalized-add-remove:add=3,remove=2", (), [3, -2] * 5),
        ("sbs", range(8), [-1] * 7),
        ("add-remove:add=1,remove=2", range(8), [-1, -1, 1] * 6),
        ("generalized-add-remove:add=1,remove=3", range(8), [-3, 1] * 3),
    ],
)
@given(seeds)
def test_the_steps_are_those_of_the_definition(strategy, start, steps, seed):
    f, state = Landscape(8, seed), tuple(start)
    expected = {state} - {()}
    for by in steps:
        expected.update(children := neighbours(state, 8, by))
        state = first_in_order(children, f.score)
    ss.maximize(f, 8, strategy, max_size=5)
    assert set(f.calls) == expected


@given(st.integers(1, 8), seeds)
def test_ranking_scores_the_prefixes_of_the_single_features_order(n, seed):
    f = Landscape(n, seed)
    ss.maximize(f, n, "ranking")
    order = sorted(range(n), key=lambda i: -f.score([i]))
    assert f.calls[n:] == [tuple(sorted(order[:size])) for size in range(2, n + 1)]


@pytest.mark.parametrize("options", ["", "direction=backward", "compound"])
@given(bounded(7), seeds)
def test_hill_climbing_ends_where_no_child_scores_higher(options, bounds, seed):
    n, low, high = bounds
    f = Landscape(n, seed)
    spec = f"hill-climbing:operators=add+remove+swap,{options}"
    result = ss.maximize(f, n, spec, min_size=low, max_size=high)
    answer = set(result.indices)
    for other in map(set, subsets(n, low, high)):
        if len(other - answer) <= 1 and len(answer - other) <= 1:
            assert f.score(other) <= result.score


@pytest.mark.parametrize("options", ["", "direction=backward", "operators=add"])
@given(st.integers(1, 7), seeds)
def test_best_first_with_unlimited_patience_finds_the_optimum(options, n, seed):
    f = Landscape(n, seed)
    result = ss.maximize(f, n, f"best-first:patience=none,{options}")
    assert result.score == max(map(f.score, subsets(n)))
    assert result.optimal


@given(st.integers(1, 8), seeds, st.integers(1, 6), st.sampled_from([0, 0.125, 0.3]))
def test_best_first_equals_a_plain_implementation(n, seed, patience, epsilon):
    f = Landscape(n, seed)
    opened, closed, best, stale = set(subsets(n, 1, 1)), set(), None, 0
    while opened and stale < patience:
        state = first_in_order(opened, f.score)
        closed.add(state)
        improves = best is None or f.score(state) - epsilon > f.score(best)
        improves = improves or (f.score(state) >= f.score(best) and len(state) < len(best))
        best, stale = (state, 0) if improves else (best, stale + 1)
        opened = (opened | {*neighbours(state, n, 1), *neighbours(state, n, -1)}) - closed
    top = first_in_order(opened | closed, f.score)
    if f.score(top) - epsilon > f.score(best) or len(top) <= len(best):
        best = top

    result = ss.maximize(f, n, f"best-first:patience={patience},epsilon={epsilon}")
    assert (tuple(result.indices), set(f.calls)) == (best, opened | closed)


def test_best_first_crosses_a_plateau_toward_fewer_features():
    result = ss.maximize(lambda s: len(s & {3, 17}), 30, "best-first:direction=backward")
    assert result.indices == [3, 17]


def test_compound_moves_grow_until_one_is_worse_and_are_children_of_the_state():
    weights = [1, 5, -1, 3, -2, 0]
    result = ss.maximize(lambda s: sum(weights[i] for i in s), 6, "hill-climbing:compound")
    tried = [list(state.subset) for state in result.states[6:10]]
    assert tried == [[1, 3], [0, 1, 3], [0, 1, 3, 5], [0, 1, 2, 3, 5]]
    assert [result.graph().edges[0, node]["operator"] for node in range(7, 11)] == ["compound"] * 4
    assert result.indices == [0, 1, 3]


def test_take_applies_a_steps_best_moves_at_once():
    result = ss.maximize(sum, 9, "sfs:take=3", max_size=5)
    assert [list(state.subset) for state in result.path] == [[6, 7, 8], [4, 5, 6, 7, 8]]
    assert result.n_evaluations == 9 + 1 + 6 + 1


def test_sample_tries_that_many_moves_drawn_by_the_seed():
    runs = [ss.maximize(sum, 5000, "gsfs:sample=7", size=6, seed=seed) for seed in (1, 1, 2)]
    assert runs[0].n_evaluations == 21
    assert runs[0].states == runs[1].states != runs[2].states


def test_equal_add_and_remove_are_refused():
    with pytest.raises(ss.OptionError, match="must differ"):
        ss.make_strategy("add-remove:add=2,remove=2")


def test_forward_selection_on_wine_picks_the_published_features():
    result = ss.select("wine", "sfs", max_size=6)
    order = [6, 9, 12, 10, 0, 4]
    assert [state.subset for state in result.path] == [set(order[:k]) for k in range(1, 7)]
    assert result.score == 174 / 178


def test_exhaustive_on_wine_finds_the_published_optimum():
    result = ss.select("wine", "exhaustive")
    assert result.indices == [0, 2, 3, 8, 9, 10, 11, 12]
    assert (result.score, result.n_evaluations, result.optimal) == (177 / 178, 8191, True)
