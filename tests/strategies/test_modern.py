"""Floating, oscillating and beam search, and branch and bound."""

import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import statesearch as ss
from statesearch.testing import Case, Landscape, bounds, cases, landscapes

# Feature 0 is the best alone, but 1, 2 and 3 do best without it.
NESTED = {
    **{"0": 5, "1": 4, "2": 3, "3": 1},
    **{"01": 7, "02": 6, "03": 5, "12": 8, "13": 4, "23": 3},
    **{"012": 9, "013": 7, "023": 6, "123": 10},
}


def spell(subset):
    return "".join(map(str, subset))


def scored(result):
    return [spell(state.subset) for state in result.states]


def rugged(n_features, seed):
    draw = random.Random(seed)
    return Landscape.of(lambda subset: len(subset) + draw.randrange(12), n_features)


def test_sffs_follows_a_worked_trace_to_an_optimum_that_sfs_misses():
    def f(subset):
        return NESTED[spell(subset)]

    result = ss.maximize(f, 4, "sffs", max_size=3)
    assert scored(result) == [
        *("0", "1", "2", "3"),  # Takes 0.
        *("01", "02", "03"),  # Takes 01; no single feature beats 0.
        *("012", "013"),  # Takes 012, where sfs ends.
        "12",  # 8 beats the record of 7, so it steps back.
        "123",  # 10 beats 012.
        *("23", "13"),  # Neither beats 12.
    ]
    assert [spell(state.subset) for state in result.path] == ["0", "01", "012", "12", "123"]
    assert (result.score, ss.maximize(f, 4, "sfs", max_size=3).score) == (10, 9)


def test_sbfs_follows_a_worked_trace_to_an_optimum_that_sbs_misses():
    def f(subset):
        return NESTED.get(spell(ss.Subset(range(4)) - subset), 0)

    result = ss.maximize(f, 4, "sbfs")
    assert scored(result) == [
        "0123",
        *("123", "023", "013", "012"),  # Drops 0.
        *("23", "13", "12"),  # Drops 1.
        *("3", "2"),  # Drops 2, where sbs ends.
        "03",  # 8 beats the record of 7, so 0 comes back.
        "0",  # 10 beats 3.
        *("01", "02"),  # Neither beats 03.
    ]
    assert (result.indices, result.score, ss.maximize(f, 4, "sbs").score) == ([0], 10, 9)


def plain_floating(f, n, forward):
    """Every subset that floating search scores, and how often it went on from a record."""
    seen, records, n_resumed = set(), {}, 0

    def best(subset, adds):
        children = [subset ^ {i} for i in range(n) if (i not in subset) == adds]
        seen.update(children)
        return min(children, key=lambda child: (-f(child), sorted(child)))

    current = frozenset() if forward else frozenset(range(n))
    if not forward:
        seen.add(records.setdefault(n, current))
    while len(current) != (n if forward else 1):
        current = best(current, forward)
        record = records.setdefault(len(current), current)
        records[len(current)] = min(record, current, key=lambda s: (-f(s), sorted(s)))
        if f(current) < f(record):
            current, n_resumed = record, n_resumed + 1
        while len(current) != (1 if forward else n):
            back = best(current, not forward)
            if f(back) <= f(records[len(back)]):
                break
            current = records[len(back)] = back
    return seen, n_resumed


@pytest.mark.parametrize(("name", "forward"), [("sffs", True), ("sbfs", False)])
def test_floating_search_scores_what_a_plain_implementation_does(name, forward):
    n_resumed = 0
    for seed in range(140, 200):
        f = rugged(8, seed)
        seen, resumed = plain_floating(f, 8, forward)
        assert {state.subset for state in ss.maximize(f, 8, name).states} == seen
        n_resumed += resumed
    assert n_resumed, "no landscape made it go on from a record"


@pytest.mark.parametrize("name", ["sffs", "sbfs", "oscillating", "beam"])
def test_sample_limits_the_moves_of_a_step(name):
    result = ss.maximize(sum, 40, f"{name}:sample=3", size=20)
    assert len(result.indices) == 20
    assert result.n_evaluations < ss.maximize(sum, 40, name, size=20).n_evaluations
    other = ss.maximize(sum, 40, f"{name}:sample=3", size=20, seed=1)
    assert other.states != result.states


def test_oscillating_swings_wider_until_its_depth():
    # From 012, no swing of one feature gains. Down to 0 and back leads through 03 to 034.
    table = {"012": 5, "01": 4, "0": 3, "03": 4.5, "034": 9, "0125": 6}

    def answer(depth):
        def f(subset):
            return table.get(spell(subset), 0)

        return ss.maximize(f, 6, f"oscillating:depth={depth}", size=3, start=[0, 1, 2]).indices

    assert (answer(1), answer(2)) == ([0, 1, 2], [0, 3, 4])


def test_oscillating_swings_up_when_down_fails():
    table = {"01": 5, "0": 4, "012": 6, "12": 7}
    result = ss.maximize(
        lambda subset: table.get(spell(subset), 0), 4, "oscillating:depth=1", size=2, start=[0, 1]
    )
    assert scored(result)[:8] == ["01", "1", "0", "02", "03", "012", "013", "12"]
    assert result.indices == [1, 2]


@given(cases(keywords=bounds))
def test_oscillating_never_does_worse_than_sfs(case):
    assert case.run("oscillating").score >= case.run("sfs").score


@given(cases(keywords=bounds))
def test_a_beam_of_one_is_sequential_selection_and_a_wide_one_is_exact(case):
    assert case.run("beam:width=1").states == case.run("sfs").states
    assert case.run("beam:width=1,direction=backward").states == case.run("sbs").states
    assert case.run("beam:width=20").subset == case.optimum.subset


def test_a_beam_goes_on_from_the_best_of_each_size():
    result = ss.maximize(lambda subset: NESTED[spell(subset)], 4, "beam:width=2", max_size=3)
    assert scored(result)[4:] == ["01", "02", "03", "12", "13", "012", "123", "013"]


@settings(max_examples=300)
@given(
    cases(landscapes("monotone", "monotone", "parity", "flat", max_features=8)),
    st.sampled_from([None, 0, 3]),
)
def test_branch_and_bound_equals_exhaustive_search(case, tolerance):
    if case.optimum is None:
        with pytest.raises(ss.SearchError, match="within bounds"):
            case.run("branch-and-bound")
        return
    found, exact = (case.run(s, tolerance=tolerance) for s in ("branch-and-bound", "exhaustive"))
    assert (found.indices, found.score, found.optimal) == (
        exact.indices,
        exact.score,
        exact.optimal,
    )
    assert tolerance or found.score == case.optimum.score


def test_branch_and_bound_does_not_list_the_subsets_that_tie():
    def f(subset):
        return 7 in subset

    f.traits = ss.Traits(monotone=True)
    result = ss.maximize(f, 40, "branch-and-bound", size=20)
    assert result.indices == list(range(20))
    assert result.n_evaluations < 10_000


def test_branch_and_bound_scores_under_a_hundredth_of_breast_cancers_subsets():
    result = ss.select("breast-cancer", "branch-and-bound", "distance", size=10)
    assert result.optimal
    assert result.n_evaluations < math.comb(30, 10) / 100
    assert result.score >= ss.select("breast-cancer", "oscillating", "distance", size=10).score


@pytest.mark.parametrize("evaluator", ["distance", "consistency", "entropy"])
@pytest.mark.parametrize("size", [None, 3])
def test_branch_and_bound_equals_exhaustive_search_on_wine(evaluator, size):
    data = ss.load("wine").take_features(range(10))
    found, exact = (
        ss.select(data, name, evaluator, size=size) for name in ("branch-and-bound", "exhaustive")
    )
    assert (found.indices, found.score) == (exact.indices, exact.score)


def test_branch_and_bound_refuses_what_is_not_monotone():
    with pytest.raises(ss.OptionError, match="never falls"):
        Case(Landscape([2, 2, 1])).run("branch-and-bound")
    with pytest.raises(ss.OptionError, match="no penalty"):
        Case(Landscape([1, 1, 2])).run("branch-and-bound", penalty=0.1)
