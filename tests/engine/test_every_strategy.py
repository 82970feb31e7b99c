"""What the engine promises under any strategy, a stranger's included."""

import collections
import tempfile
from pathlib import Path

import attrs
import joblib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import statesearch as ss
from tests.landscapes import (
    BUILT_IN,
    VARIANTS,
    bounded,
    first_in_order,
    landscape_for,
    seeds,
    subsets,
    trace,
)


@attrs.frozen
class Tabu:
    """Knows nothing of constraints, budgets, journals or workers."""

    tenure: int = 3
    steps: int = 12

    def run(self, search):
        state = search.evaluate(search.start | range(search.min_size))
        recent = collections.deque([state.subset], maxlen=self.tenure)
        for _ in range(self.steps):
            moves = ss.Add(), ss.Remove(), ss.Swap()
            children = search.expand(state, *moves, where=lambda subset: subset not in recent)
            if not children:
                break
            state = children[0]
            recent.append(state.subset)


pytestmark = pytest.mark.parametrize("strategy", [*BUILT_IN, *VARIANTS, Tabu()], ids=str)
few = settings(max_examples=12)


@few
@given(bounded(), seeds)
def test_the_answer_is_within_bounds_and_nothing_is_scored_twice(strategy, bounds, seed):
    n, low, high = bounds
    f = landscape_for(strategy, n, seed)
    result = ss.maximize(f, n, strategy, min_size=low, max_size=high)
    optimum = f.score(first_in_order(subsets(n, low, high), f.score))

    assert low <= len(result.indices) <= high
    assert result.score == f.score(result.indices) <= optimum
    assert result.score == optimum or not result.optimal
    assert result.stopped == "finished"
    assert () not in f.calls
    assert len(set(f.calls)) == len(f.calls) == result.n_evaluations
    assert [tuple(state.subset) for state in result.states] == f.calls
    for size, state in result.by_size.items():
        of_size = [subset for subset in f.calls if len(subset) == size]
        assert tuple(state.subset) == first_in_order(of_size, f.score)
    assert result.by_size.keys() == set(map(len, f.calls))


@few
@given(bounded(), seeds)
def test_every_edge_is_its_operators_move(strategy, bounds, seed):
    n, low, high = bounds
    f = landscape_for(strategy, n, seed)
    result = ss.maximize(f, n, strategy, min_size=low, max_size=high)
    graph = result.graph()
    root = [set()] if "score" not in graph.nodes[0] else []
    held = root + [set(state.subset) for state in result.states]

    assert list(graph) == list(range(len(held)))
    for source, target, edge in graph.edges(data=True):
        added, removed = held[target] - held[source], held[source] - held[target]
        is_move = {
            "add": added and not removed,
            "remove": removed and not added,
            "swap": len(added) == len(removed) > 0,
        }
        assert is_move.get(edge["operator"], added or removed)
        assert held[target]
        assert graph.nodes[source]["expanded"]
        gain = f.score(held[target]) - f.score(held[source]) if held[source] else None
        assert edge.get("gain") == gain
    path = [held.index(set(state.subset)) for state in result.path]
    assert held[path[-1]] == set(result.indices)
    assert all(map(graph.has_edge, path, path[1:]))
    assert [node for node in graph if graph.nodes[node]["on_path"] and held[node]] == path


@few
@given(st.permutations(range(8)), st.integers(0, 2), st.integers(0, 2), st.integers(3, 4), seeds)
def test_constraints_hold_for_every_subset_scored(
    strategy, order, n_required, n_excluded, max_size, seed
):
    required, excluded, group = set(order[:n_required]), set(order[2:][:n_excluded]), order[4:6]
    f = landscape_for(strategy, 8, seed)
    result = ss.maximize(
        f,
        8,
        strategy,
        required=required,
        excluded=[f"x{i}" for i in excluded],
        feature_groups={"pair": group},
        start=order[6 : 6 + seed % 2],
        max_size=max_size,
    )
    for subset in map(set, f.calls):
        assert required <= subset
        assert not excluded & subset
        assert (group[0] in subset) == (group[1] in subset)
    assert len(result.indices) - (group[0] in result.indices) <= max_size
    assert result.score == f.score(result.indices)


@few
@given(st.integers(2, 6), seeds, st.floats(0, 1))
def test_a_budget_gives_the_first_states_and_a_resume_the_rest(strategy, n, seed, share):
    whole = ss.maximize(landscape_for(strategy, n, seed), n, strategy, seed=seed)
    budget = max(round(share * whole.n_evaluations), 1)
    first, second = landscape_for(strategy, n, seed), landscape_for(strategy, n, seed)
    with tempfile.TemporaryDirectory() as folder:
        same = {"seed": seed, "journal": Path(folder, "journal")}
        part = ss.maximize(first, n, strategy, max_evaluations=budget, **same)
        resumed = ss.maximize(second, n, strategy, **same)

    assert trace(resumed) == trace(whole)
    assert len(first.calls) == part.n_evaluations <= budget
    spot_checks = list(dict.fromkeys([first.calls[0], first.calls[-1]]))
    if strategy in ("annealing", "bayesian", "branch-and-bound", "exhaustive"):
        # These fit a schedule to the budget, or take the greedy path first if it may cut them off.
        rest = [tuple(it.subset) for it in whole.states if tuple(it.subset) not in first.calls]
        assert second.calls == spot_checks + rest
        return
    assert part.states == whole.states[:budget]
    assert part.stopped == ("finished" if budget == whole.n_evaluations else "max_evaluations")
    assert second.calls == spot_checks + [tuple(each.subset) for each in whole.states[budget:]]


@settings(max_examples=2)
@given(seeds, st.sampled_from(["loky", "threading"]))
def test_two_workers_give_the_result_of_one(strategy, seed, backend):
    f = landscape_for(strategy, 5, seed)
    with joblib.parallel_config(backend=backend):
        two = ss.maximize(f, 5, strategy, n_jobs=2)
    assert trace(two) == trace(ss.maximize(f, 5, strategy, n_jobs=1))


def test_target_score_stops_at_the_first_state_that_reaches_it(strategy):
    whole = ss.maximize(landscape_for(strategy, 6, 1), 6, strategy)
    f = landscape_for(strategy, 6, 1)
    result = ss.maximize(f, 6, strategy, target_score=whole.score)
    scores = [state.score for state in whole.states]
    reached = next(i for i, score in enumerate(scores, 1) if score >= whole.score)
    assert (result.stopped, result.n_evaluations, len(f.calls)) == (
        "target_score",
        reached,
        reached,
    )
