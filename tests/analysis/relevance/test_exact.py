import itertools
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import statesearch as ss
from tests.analysis.tables import table


def every_row(n_bits):
    return np.array(list(itertools.product([0, 1], repeat=n_bits)))


def kinds(found):
    return found.strong, found.weak, found.irrelevant, found.undecided


def by_definition(X, y):
    """Kohavi and John's definitions, in fractions."""

    def distribution(row, given):
        labels = y[(X[:, given] == row[given]).all(axis=1)]
        return {label: Fraction(n, len(labels)) for label, n in Counter(labels).items()}

    def matters(feature, given):
        return any(distribution(row, [*given, feature]) != distribution(row, given) for row in X)

    found = [], [], [], []
    for feature in range(X.shape[1]):
        others = [at for at in range(X.shape[1]) if at != feature]
        subsets = (list(s) for n in range(len(others)) for s in itertools.combinations(others, n))
        is_weak = any(matters(feature, given) for given in subsets)
        found[0 if matters(feature, others) else 1 if is_weak else 2].append(f"x{feature}")
    return found


@pytest.mark.parametrize("repeats", [1, 25])
def test_the_correlated_xor_of_kohavi_and_john(repeats):
    x1, x2, x3 = np.tile(every_row(3), (repeats, 1)).T
    found = ss.relevance(table(np.column_stack([x1, x2, x3, 1 - x2, 1 - x3]), x1 ^ x2))
    assert kinds(found) == (["x0"], ["x1", "x3"], ["x2", "x4"], [])
    assert found.exact
    assert list(found.witnesses["x1"].given) == ["x0"]


@given(st.lists(st.lists(st.integers(0, 2), min_size=4, max_size=4), min_size=2, max_size=12))
def test_any_table_taken_as_exact_follows_the_definitions(rows):
    X, y = np.array(rows)[:, :3], np.array(rows)[:, 3]
    assume(np.ptp(y))
    found = ss.relevance(table(X, y), exact=True)
    assert kinds(found) == by_definition(X, y)
    assert found.witnesses.keys() == {*found.strong, *found.weak}
    for name, witness in found.witnesses.items():
        before = np.ones(len(X), dtype=bool)
        for other, value in witness.given.items():
            before &= X[:, int(other[1])] == int(value)
        after = before & (X[:, int(name[1])] == int(witness.value))
        is_label = y == int(witness.label)
        assert witness.before == is_label[before].mean() != is_label[after].mean() == witness.after
        assert (len(witness.given) == 2) == (name in found.strong)


@pytest.mark.parametrize(
    ("name", "strong"),
    [
        ("monk-1", ["a1", "a2", "a5"]),
        ("monk-2", ["a1", "a2", "a3", "a4", "a5", "a6"]),
        ("monk-3", ["a2", "a4", "a5"]),
        ("m-of-n", [f"bit{i}" for i in range(2, 9)]),
    ],
)
def test_the_example_sets_have_the_features_of_their_rules(name, strong):
    rest = [each for each in ss.load(name).feature_names if each not in strong]
    assert kinds(ss.relevance(name)) == (strong, [], rest, [])


def test_a_feature_that_only_shifts_the_odds_is_strong():
    X = np.repeat(every_row(2), 8, axis=0)
    y = (np.arange(32) % 8 < 1 + X[:, 0]).astype(int)
    assert kinds(ss.relevance(table(X, y))) == (["x0"], [], ["x1"], [])


def test_in_a_sample_what_may_be_chance_is_undecided():
    found = ss.relevance("corral")
    assert kinds(found) == (["A0", "A1", "B0", "B1"], ["Correlated"], [], ["Irrelevant"])
    assert not found.exact


@pytest.mark.parametrize("balanced", [False, True])
def test_noisy_labels_do_not_make_every_feature_strong(balanced):
    rng = np.random.default_rng(0)
    X = np.tile(every_row(4), (100, 1)) if balanced else rng.integers(2, size=(1600, 4))
    data = table(X, X[:, 0] ^ X[:, 1] ^ (rng.random(1600) < 0.1))
    assert kinds(ss.relevance(data)) == (["x0", "x1"], [], [], ["x2", "x3"])
    assert len(ss.relevance(data, exact=True).strong) == 4


def test_a_missing_value_is_a_value():
    found = ss.relevance(table([[np.nan], [1], [2]], [0, 1, 1]))
    assert found.explain("x0") == "x0=missing moves P(target=0) from 0.333 to 1"


@pytest.mark.parametrize("repeats", [1, 4])
def test_a_designed_experiment_with_noise_is_a_sample(repeats):
    rng = np.random.default_rng(0)
    X = np.tile(every_row(7), (repeats, 1))
    found = ss.relevance(table(X, X[:, 0] ^ (rng.random(len(X)) < 0.15)))
    assert (found.exact, found.strong, found.irrelevant) == (False, ["x0"], [])
    assert found.explain("x0").startswith("x0=")


def test_a_truth_table_that_needs_every_feature_is_exact():
    found = ss.relevance(table(every_row(8), every_row(8).sum(axis=1) % 2))
    assert found.exact
    assert found.probabilities == {f"x{i}": 1 for i in range(8)}


def test_required_and_excluded_features_change_what_is_needed():
    x1, x2, x3 = every_row(3).T
    data = table(np.column_stack([x1, x2, x3, 1 - x2]), x1 ^ x2)
    assert kinds(ss.relevance(data, required="x1")) == (["x0"], [], ["x2", "x3"], [])
    assert kinds(ss.relevance(data, excluded="x1")) == (["x0", "x3"], [], ["x2"], [])


def test_weights_are_the_rows_probabilities():
    X, y = np.repeat(every_row(2), 2, axis=0), np.arange(8) % 2
    weights = np.where(X[:, 0] == y, 0.7, 0.3) * np.where(X[:, 1], 0.1, 0.3)
    assert kinds(ss.relevance(table(X, y, weights=weights))) == (["x0"], [], ["x1"], [])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("iris", "35 different values"),
        ("digits", "64 features"),
        (table(every_row(15), every_row(15)[:, 0]), "too many features"),
    ],
)
def test_a_table_that_cannot_be_counted_is_not_taken_as_exact(data, message):
    with pytest.raises(ss.DataError, match=message):
        ss.relevance(data, exact=True)


def test_a_few_measurements_are_no_truth_table():
    with pytest.raises(ss.DataError, match="too few rows"):
        ss.relevance(table([[1.5], [2.5], [3.5], [4.25]], [0, 1, 0, 1]))
