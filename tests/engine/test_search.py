"""What a strategy can ask of `Search`."""

import gc
import itertools
import math
import weakref

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import statesearch as ss
from tests.landscapes import Landscape, seeds, subsets, trace


@attrs.frozen
class Doing:
    run: object


class Shift:
    def children(self, subset, n_features):
        for i in subset:
            yield subset - {i} | {(i + 1) % n_features}
        yield from ([], subset)


MOVES = {
    ss.Add(): (1, 0),
    ss.Add(2): (2, 0),
    ss.Remove(): (0, 1),
    ss.Remove(3): (0, 3),
    ss.Swap(): (1, 1),
    ss.Swap(2): (2, 2),
}


@given(
    st.sets(st.integers(0, 6), min_size=1),
    st.lists(st.sampled_from(list(MOVES)), min_size=1, max_size=3),
    st.booleans(),
    seeds,
)
def test_expand_gives_each_child_once_best_first(parent, operators, overshoot, seed):
    f, moves = Landscape(7, seed), [MOVES[operator] for operator in operators]
    low, high = (1, 7) if overshoot else (min(3, len(parent)), max(4, len(parent)))
    expected = [
        child
        for child in subsets(7, low, high)
        if (len(set(child) - parent), len(parent - set(child))) in moves and sum(child) % 5
    ]
    expected.sort(key=lambda child: (-f.score(child), len(child), child))

    def run(search):
        children = search.expand(
            search.evaluate(parent), *operators, where=lambda s: sum(s) % 5, overshoot=overshoot
        )
        assert not expected or tuple(children[0].subset) == expected[0]
        assert [tuple(child.subset) for child in children] == expected
        assert set(f.calls) == {tuple(sorted(parent)), *expected}
        search.evaluate([0, 1, 2])

    ss.maximize(f, 7, Doing(run), min_size=3, max_size=4)


def test_a_users_operator_labels_its_edges_and_never_yields_the_root_or_the_parent():
    result = ss.maximize(sum, 5, Doing(lambda s: s.expand(s.evaluate([0, 3]), Shift())[0]))
    assert [list(state.subset) for state in result.states] == [[0, 3], [1, 3], [0, 4]]
    assert list(result.graph().edges(data="operator")) == [(0, 1, "shift"), (0, 2, "shift")]


def test_a_subclass_of_a_built_in_operator_may_list_its_own_children():
    class AddEven(ss.Add):
        def children(self, subset, n_features):
            return (subset | {i} for i in range(0, n_features, 2))

    result = ss.maximize(sum, 4, Doing(lambda s: s.expand(s.evaluate([]), AddEven())[0]))
    assert [list(state.subset) for state in result.states] == [[0], [2]]


def test_an_edge_to_a_state_already_scored_is_kept_but_does_not_change_its_path():
    def run(search):
        first, second = search.expand(search.evaluate([]), ss.Add())
        search.expand(first, ss.Add())
        search.expand(second, ss.Add())
        search.evaluate([0], parent=search.evaluate([0, 1]), operator="back")

    result = ss.maximize(lambda subset: sum(subset) + len(subset), 2, Doing(run))
    assert set(result.graph().edges) == {(0, 1), (0, 2), (1, 3), (2, 3), (3, 1)}
    assert [list(state.subset) for state in result.path] == [[1], [0, 1]]
    root = {"features": "", "positions": "", "size": 0, "subset_size": 0}
    assert result.graph().nodes[0] == root | {"expanded": True, "on_path": True}


def test_evaluate_many_keeps_the_order_and_scores_a_repeat_once():
    f = Landscape(4, 0)

    def run(search):
        states = search.evaluate_many([[2], [], (1, 0), [2], np.array([0, 1])])
        assert [list(state.subset) for state in states] == [[2], [], [0, 1], [2], [0, 1]]
        assert states[1].score == -math.inf

    assert ss.maximize(f, 4, Doing(run)).n_evaluations == 2
    assert f.calls == [(2,), (0, 1)]


def test_a_budget_ends_an_endless_batch():
    endless = Doing(lambda search: search.evaluate_many([i % 9000] for i in itertools.count()))
    assert ss.maximize(sum, 9000, endless, max_evaluations=5000).indices == [4999]


@pytest.mark.parametrize("n", [59, 61, 200])
def test_keys_tell_subsets_apart_on_both_sides_of_the_mask_limit(n):
    assert ss.maximize(sum, n, "exhaustive", max_size=2).n_evaluations == n * (n + 1) // 2


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda search: search.evaluate([4]), "outside the space"),
        (lambda search: search.evaluate([1]).subset, "must return a State"),
        (lambda search: ss.State(ss.Subset([1]), 9.0), "must return a State"),
        (lambda search: search.expand(search.evaluate([]), ss.Add), r"such as Add\(\)"),
        (lambda search: None, "none of the 0 subsets"),
    ],
)
def test_a_strategys_mistake_is_named(run, message):
    with pytest.raises(ss.StateSearchError, match=message):
        ss.maximize(sum, 4, Doing(run))


@pytest.mark.parametrize("mask", [[1, 1, 1], (0, 1, 0), np.arange(5) % 2, [0.0, 1.0] * 6])
def test_a_mask_of_zeros_and_ones_is_not_taken_for_positions(mask):
    with pytest.raises(ss.OptionError, match="from_mask"):
        ss.maximize(sum, len(mask), Doing(lambda search: search.evaluate(mask)))


def test_positions_may_repeat():
    assert ss.maximize(sum, 5, Doing(lambda search: search.evaluate([1, 0, 1]))).indices == [0, 1]


def test_the_returned_state_is_the_answer_only_if_within_bounds():
    run = Doing(lambda search: search.evaluate_many([[0], [3], [1, 2], [2, 3]])[0])
    assert ss.maximize(sum, 4, run).indices == [0]
    assert ss.maximize(sum, 4, run, min_size=2).indices == [2, 3]


def test_optimal_needs_the_best_answer_as_well_as_the_whole_space():
    run = Doing(lambda search: search.evaluate_many([[0], [1], [0, 1]])[0])
    assert not ss.maximize(sum, 2, run).optimal
    assert ss.maximize(lambda subset: 0, 2, run).optimal


class Tuned(Landscape):
    def score_added(self, base, features):
        return np.array([self.score(base | {i}) for i in features])

    def score_removed(self, base, features):
        return np.array([self.score(base - {i}) for i in features])

    def score_many(self, subsets):
        return np.array([self.score(subset) for subset in subsets])


@pytest.mark.parametrize("strategy", ["gsfs", "sbs", "best-first:operators=add+swap", "ranking"])
@pytest.mark.parametrize(
    "constraints", [{}, {"required": 2, "excluded": 0}, {"feature_groups": {"g": [1, 4]}}]
)
def test_a_scorer_that_takes_batches_gets_them_and_gives_the_same_search(strategy, constraints):
    tuned = Tuned(7, 3)
    result = ss.maximize(tuned, 7, strategy, **constraints)
    assert trace(result) == trace(ss.maximize(Landscape(7, 3), 7, strategy, **constraints))
    assert not tuned.calls


@pytest.mark.parametrize("strategy", ["rfe", "sfs", "rfe:helper=ridge", "stability"])
def test_a_finished_search_lets_go_of_its_scorer_at_once(strategy):
    scorers = weakref.WeakSet()

    class Counting:
        def bind(self, data):
            scorers.add(scorer := lambda subset: -len(subset))
            return scorer

    gc.disable()
    try:
        result = ss.select("iris", strategy, Counting())
        assert result.size >= 1
        assert not scorers
    finally:
        gc.enable()
