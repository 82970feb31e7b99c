from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import statesearch as ss
from tests.landscapes import Landscape, first_in_order, seeds, subsets


@given(st.permutations(range(7)), st.integers(1, 4), st.integers(0, 2), seeds)
def test_exhaustive_under_every_constraint_equals_brute_force(order, low, width, seed):
    required, excluded, group, f = order[0], order[1], set(order[2:4]), Landscape(7, seed)
    costs = [(i % 3) / 10 for i in range(7)]

    def size(subset):
        return len(subset) - (group <= set(subset))

    def penalized(subset):
        return Fraction(f.score(subset)) - sum(Fraction(i % 3, 10) for i in subset)

    def accept(subset):
        return order[6] not in subset or order[5] in subset

    allowed = [
        subset
        for subset in subsets(7)
        if required in subset and excluded not in subset and len(group & set(subset)) != 1
        if low <= size(subset) <= low + width and accept(subset)
    ]
    best = min(allowed, key=lambda subset: (-penalized(subset), size(subset), subset))
    result = ss.maximize(
        f,
        7,
        "exhaustive",
        required=required,
        excluded=excluded,
        feature_groups={"g": group},
        min_size=low,
        max_size=low + width,
        accept=accept,
        penalty=costs,
    )
    assert (tuple(result.indices), result.score) == (best, float(penalized(best)))
    assert result.optimal


def test_required_features_alone_are_scored_and_may_win():
    result = ss.maximize(lambda subset: -len(subset), 5, "sfs", required=["x1", 3])
    assert list(result.states[0].subset) == result.indices == [1, 3]
    assert list(result.by_size) == [2, 3, 4, 5]
    assert result.graph().nodes[0]["score"] == -2


@pytest.mark.parametrize("keywords", [{"required": [0, 1, 2]}, {"required": [0, 1], "size": 2}])
def test_a_space_of_one_subset_needs_no_strategy(keywords):
    result = ss.maximize(sum, 3, "sbs", **keywords)
    assert (result.indices, result.n_evaluations, result.optimal) == (keywords["required"], 1, True)


def test_a_group_counts_as_one_and_is_named_by_itself_or_a_member():
    for key in ("g", "x1"):
        groups = {"g": [0, 1, 2]}
        result = ss.maximize(sum, 6, feature_groups=groups, required=key, size=2, penalty=0.5)
        assert (result.indices, result.score, result.penalty) == ([0, 1, 2, 5], 7, 1)


@pytest.mark.parametrize("denominator", [100, 300, 700])
def test_a_penalty_keeps_exact_ties_so_the_smaller_subset_wins(denominator):
    for correct in range(1, denominator - 20):

        def f(subset, correct=correct):
            return (correct + len(subset) * denominator // 100) / denominator

        result = ss.maximize(f, 3, "sfs", penalty=0.01)
        assert {state.score for state in result.states} == {correct / denominator}
        assert result.indices == [0]


@given(seeds, st.sampled_from([0, 0.125, 0.3, 5]))
def test_tolerance_takes_the_smallest_subset_near_the_best(seed, tolerance):
    f = Landscape(6, seed)
    best = max(map(f.score, subsets(6, 2)))
    near = [subset for subset in subsets(6, 2) if f.score(subset) >= best - tolerance]
    smallest = [subset for subset in near if len(subset) == len(near[0])]
    result = ss.maximize(f, 6, "exhaustive", min_size=2, tolerance=tolerance)
    assert tuple(result.indices) == first_in_order(smallest, f.score)
    assert result.optimal == (result.score == best)


def test_a_score_exactly_at_the_tolerance_is_within_it():
    for low, high, tolerance in [(0.91, 0.93, 0.02), (0.7, 0.8, 0.1), (0.3, 0.4, 0.1)]:
        scores = {1: low, 2: high}
        assert ss.maximize(lambda s, t=scores: t[len(s)], 2, tolerance=tolerance).indices == [0]


class Saturating:
    traits = ss.Traits(monotone=True, answer_rule=ss.Tolerance(0.01))

    def __call__(self, subset):
        return 1 - 0.1 ** len(subset)


def test_an_evaluators_rule_picks_the_answer_and_ends_the_growth():
    result = ss.maximize(Saturating(), 40, "sfs")
    assert (len(result.indices), max(result.by_size), result.stopped) == (2, 12, "answer_rule")
    assert "within 0.01" in repr(result)
    assert max(ss.maximize(Saturating(), 40, "sfs", max_size=14).by_size) == 14
    assert len(ss.maximize(Saturating(), 40, "sbs").indices) == 2


@pytest.mark.parametrize(
    ("keywords", "size"), [({"size": 5}, 5), ({"tolerance": 0}, 8), ({"penalty": 1e-5}, 5)]
)
def test_the_users_own_choice_replaces_the_evaluators_rule(keywords, size):
    assert len(ss.maximize(Saturating(), 8, "sfs", **keywords).indices) == size


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"required": [1], "excluded": ["x1"]}, '"x1" is both required and excluded'),
        ({"start": [1], "excluded": [1]}, "both in start and excluded"),
        ({"required": 0, "excluded": 1, "feature_groups": {"g": [0, 1]}}, 'group "g"'),
        ({"feature_groups": {"g": [0, 1], "h": [1]}}, 'in both "g" and "h"'),
        ({"feature_groups": {"g": []}}, "is empty"),
        ({"feature_groups": {"x3": [0, 1]}}, "rename the group"),
        ({"feature_groups": [[0, 1]]}, "must map"),
        ({"required": [0, 1, 2], "max_size": 2}, "max_size=2 cannot be met"),
        ({"size": 4, "excluded": [0]}, "size=4 cannot be met"),
        ({"min_size": 3, "max_size": 2}, "min_size=3 is above max_size=2"),
        ({"size": 2, "max_size": 3}, "contradicts max_size"),
        ({"excluded": range(4)}, "every feature is excluded"),
        ({"required": ["x11"]}, 'did you mean "x1"'),
        ({"required": [4]}, "from 0 to 3"),
        ({"required": [-1]}, "from 0 to 3"),
        ({"required": [True]}, "a name or a position"),
        ({"start": [0, 1, 1, 0]}, "looks like a mask"),
        ({"penalty": [1, 2]}, "2 costs for 4 features"),
        ({"penalty": float("nan")}, "finite"),
        ({"tolerance": -1}, "at least 0"),
        ({"max_evaluations": 0}, "at least 1"),
        ({"max_size": 2.5}, "whole number"),
        ({"maxsize": 2}, 'did you mean "max_size"'),
        ({"n_jobs": 0}, "cannot be 0"),
        ({"accept": 3}, "must be a function"),
    ],
)
def test_a_contradiction_is_refused_by_name_before_any_work(keywords, message):
    f = Landscape(4, 0)
    with pytest.raises(ss.StateSearchError, match=message) as caught:
        ss.maximize(f, 4, **keywords)
    assert isinstance(caught.value, ValueError)
    assert not f.calls
