import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import statesearch as ss
from statesearch import testing
from statesearch.testing import Case, Landscape, cases, datasets, landscapes
from statesearch.testing.small_datasets import as_code


def is_monotone(landscape):
    pairs = itertools.permutations(landscape.states, 2)
    return all(a.score <= b.score for a, b in pairs if a.subset < b.subset)


@given(landscapes(max_features=4))
def test_a_landscape_says_that_it_is_monotone_exactly_when_it_is(landscape):
    assert landscape.traits.monotone == is_monotone(landscape)


@given(landscapes("monotone", "parity", "flat", max_features=4))
def test_monotone_kinds_are_monotone_with_and_without_ties(landscape):
    ranked = landscape.without_ties()
    assert is_monotone(landscape)
    assert is_monotone(ranked)
    assert len(set(ranked.scores)) == len(ranked.scores)


@given(landscapes("additive"))
def test_an_additive_landscape_sums_its_single_features(landscape):
    assert all(s.score == sum(landscape([i]) for i in s.subset) for s in landscape.states)


@given(landscapes("deceptive", min_features=3))
def test_a_deceptive_landscape_is_lowest_beside_its_optimum(landscape):
    top = landscape.optimum.subset
    beside = [top ^ {i} for i in range(landscape.n_features) if top != {i}]
    assert {landscape(subset) for subset in beside} == {min(landscape.scores)}


@given(landscapes("parity"))
def test_no_part_of_a_parity_landscapes_optimum_scores(landscape):
    top = landscape.optimum.subset
    assert all(state.score == (top <= state.subset) for state in landscape.states)


@settings(max_examples=150)
@given(cases())
def test_constraints_are_consistent_and_their_optimum_is_the_engines(case):
    if case.optimum is None:
        assert case.accept is not None
    else:
        result = case.run("exhaustive")
        assert result.score == case.optimum.score
        assert case.allows(result.subset)
    assert eval(repr(case), vars(testing).copy()).keywords == case.keywords


@given(st.data(), st.integers(2, 9))
def test_subsets_and_bounds_fit_the_space(data, n):
    bounds = data.draw(testing.bounds(n))
    subset = data.draw(testing.subsets(n, **bounds))
    assert 1 <= bounds["min_size"] <= len(subset) <= bounds["max_size"] <= n
    assert subset <= set(range(n))


@given(datasets())
def test_a_data_set_is_rebuilt_by_its_code(data):
    rebuilt = eval(as_code(data), vars(testing).copy())
    assert (rebuilt.fingerprint, rebuilt.features) == (data.fingerprint, data.features)
    assert not data.classes or np.bincount(data.y).min() >= 6


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Landscape([1, 2]), "1, 3, 7, 15"),
        (lambda: landscapes("ruged"), 'did you mean "rugged"'),
        (lambda: landscapes(max_features=30), "1 to 10 features"),
        (lambda: testing.small_dataset([[1, 2]], [0, 1, 0]), "needs 3 values"),
        (lambda: Case(Landscape([1])).landscape([]), "empty subset"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ss.OptionError, match=message):
        make()
