import itertools
import json
import tracemalloc

import attrs
import numpy as np
import pytest
import scipy.sparse

import statesearch as ss
from tests.analysis.relevance.designs import NOISE, WITH_EFFECTS, chained, judged
from tests.analysis.tables import table


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("name", WITH_EFFECTS)
def test_the_rate_holds_and_most_effects_are_found(name):
    tables = [WITH_EFFECTS[name](np.random.default_rng(seed)) for seed in range(4)]
    false, power = np.mean([judged(ss.relevance(data), needed) for data, needed in tables], axis=0)
    assert false <= 0.2  # Four tables measure it no better.
    assert power >= 0.5


@pytest.mark.parametrize("name", NOISE)
def test_noise_gives_next_to_nothing(name):
    found = [ss.relevance(NOISE[name](np.random.default_rng(seed))[0]) for seed in range(4)]
    assert sum(len(each.strong + each.groups + each.weak) for each in found) <= 1


def test_subjects_taken_for_independent_rows_would_give_false_discoveries(rng):
    data = attrs.evolve(NOISE["subjects"](rng)[0], row_groups=None, independent=True)
    assert len(ss.relevance(data).strong) > 2


def test_each_kind_is_told_apart(rng):
    X = rng.normal(size=(400, 8))
    X[:, 2] = 3 - 2 * X[:, 1]
    X[:, 3] = X[:, 0] + rng.normal(size=400)
    found = ss.relevance(table(X, X[:, 0] + 20 * X[:, 1] + rng.normal(size=400)), required=[7])
    assert (found.strong, list(map(set, found.groups))) == (["x0"], [{"x1", "x2"}])
    found = ss.relevance(table(X, X[:, 0] + X[:, 1] + rng.normal(size=400)), required=[7])
    assert (found.weak, found.undecided, found.irrelevant) == (["x3"], ["x4", "x5", "x6"], [])
    marks = [found.status(f"x{at}") for at in (0, 2, 3)]
    assert marks == ["confirmed", "one of a group", "unconfirmed"]
    assert found.group_probabilities == [1]
    assert json.loads(json.dumps(found.summary()))["required"] == ["x7"]


@pytest.mark.parametrize("order", [2, 3])
def test_pure_interactions_are_seen(rng, order):
    X = rng.normal(size=(800, 20))
    y = (X[:, :order].prod(axis=1) > 0) ^ (rng.random(800) < 0.05)
    assert ss.relevance(table(X, y.astype(int))).strong == [f"x{at}" for at in range(order)]


def test_the_relevant_features_of_a_design_like_madelons_are_found(rng):
    """The corners of a cube get classes at random, and 15 more features are mixed from its 5."""
    corners = rng.integers(32, size=2000)
    cube = 2 * (corners[:, None] >> np.arange(5) & 1) + 0.5 * rng.normal(size=(2000, 5))
    X = rng.normal(size=(2000, 200)) / 10
    X[:, :20] += cube @ np.hstack([np.eye(5), rng.uniform(-1, 1, (5, 15))])
    found = ss.relevance(table(X, rng.permutation(32)[corners] % 2))
    named = {*found.strong, *found.weak, *itertools.chain(*found.groups)}
    relevant = {f"x{at}" for at in range(20)}
    assert len(named & relevant) >= 19
    assert len(named - relevant) <= 3


def test_categories_and_missing_values_tell(rng):
    X = np.column_stack([rng.integers(12, size=(600, 4)), rng.normal(size=(600, 4))])
    X[:, 3:6][rng.random((600, 3)) < 0.2] = np.nan
    y = rng.normal(size=12)[X[:, 0].astype(int)] + np.isnan(X[:, 4]) + rng.normal(size=600)
    assert ss.relevance(ss.load(X, target=y, categorical=range(4))).strong == ["x0", "x4"]


def test_required_features_are_covariates_even_through_a_curve(rng):
    X = rng.normal(size=(600, 6))
    X[:, 1] = np.abs(X[:, 0]) + 0.3 * rng.normal(size=600)
    data = table(X, 3 * np.abs(X[:, 0]) + X[:, 2] + rng.normal(size=600))
    found = ss.relevance(data, required="x0")
    assert (found.strong, found.weak, found.required) == (["x2"], [], ["x0"])
    assert ss.relevance(data, excluded="x0").strong == ["x1", "x2"]


def test_units_and_rows_without_weight_change_nothing(rng):
    X = chained(rng, 400, 20)
    y = np.where(np.arange(400) < 200, X[:, 0], X[:, 9]) + rng.normal(size=400)
    weights = (np.arange(400) < 200) * rng.uniform(1, 3, 400)
    found = ss.relevance(table(X, y, weights=weights))
    assert found.strong == ["x0"]
    other = ss.relevance(table(X * 1e200 + 1e205, y * 1e-200, weights=weights * 1e250))
    assert other.probabilities == pytest.approx(found.probabilities, abs=0.05)


def test_a_target_without_noise_needs_just_its_features(rng):
    X = chained(rng, 200, 30, 0.9)
    found = ss.relevance(table(X, X[:, 3] - 2 * X[:, 4] + 0.01 * X[:, 20]))
    assert (found.strong, found.groups) == (["x3", "x4", "x20"], [])


def test_the_seed_repeats_the_answer_on_any_cores_and_barely_moves_it(rng):
    data, _ = WITH_EFFECTS["two classes"](rng)
    first, other = ss.relevance(data, n_jobs=1), ss.relevance(data, seed=1)
    assert first == ss.relevance(data, n_jobs=3)
    assert first.converged
    assert first.probabilities != other.probabilities
    assert first.probabilities == pytest.approx(other.probabilities, abs=0.2)


def test_a_walk_that_was_cut_short_says_so(rng):
    found = ss.relevance(WITH_EFFECTS["linear"](rng)[0], max_seconds=0)
    assert not found.converged
    assert "not converged" in repr(found)


def test_a_sparse_table_stays_sparse(rng):
    X = scipy.sparse.random_array((3000, 100_000), density=2e-4, rng=rng, format="csc")
    X = scipy.sparse.hstack([scipy.sparse.random_array((3000, 2), density=0.1, rng=rng), X])
    data = ss.load(X, target=X.tocsc()[:, :2] @ [3, -3] + rng.normal(size=3000))
    tracemalloc.start()
    found = ss.relevance(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.strong == ["x0", "x1"]
    assert peak < 600e6  # Dense, it takes 2,400 MB.


def test_a_tall_table_keeps_its_rare_class(rng):
    X = rng.normal(size=(400_000, 3))
    found = ss.relevance(table(X, (X[:, 0] / 2 - 8 > rng.logistic(size=len(X))).astype(int)))
    assert found.strong == ["x0"]
    assert [each.kind for each in found.notices] == ["sampled"]


def test_constant_features_are_undecided(rng):
    data = table(np.column_stack([np.ones(50), y := rng.normal(size=50)]), y)
    assert ss.relevance(data).undecided == ["x0"]
    with pytest.raises(ss.DataError, match="no feature that varies"):
        ss.relevance(data, excluded="x1")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"fdr": 10}, "between 0 and 1"),
        ({"required": "alcohl"}, 'did you mean "alcohol"'),
        ({"required": range(13)}, "none to judge"),
    ],
)
def test_bad_keywords_are_refused(keywords, message):
    with pytest.raises(ss.OptionError, match=message):
        ss.relevance("wine", **keywords)


def test_a_handful_of_rows_is_refused(rng):
    with pytest.raises(ss.DataError, match="too few rows"):
        ss.relevance(table(rng.normal(size=(5, 3)), rng.normal(size=5)))


def test_a_column_of_subjects_that_was_not_declared_is_pointed_out(rng):
    mice = rng.permutation(np.repeat(np.arange(40), 12))
    X = np.column_stack([mice, rng.normal(size=(40, 20))[mice] + rng.normal(size=(480, 20))])
    found = ss.relevance(table(X, rng.permutation(40)[mice] % 2))
    assert 'row_groups="x0"' in found.notices[0]


@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csc_array])
def test_a_subject_with_one_target_is_one_observation(rng, store):
    subjects = rng.permutation(np.repeat(np.arange(60), 8))
    X = rng.normal(size=(60, 30))[subjects] + rng.normal(size=(480, 30))
    y = (np.bincount(subjects, X[:, 3]) / 8 + 0.5 * rng.normal(size=60))[subjects]
    data = attrs.evolve(table(X, y, row_groups=subjects), X=store(X))
    assert ss.relevance(data).strong == ["x3"]


def test_where_classes_can_be_separated_few_features_are_needed(rng):
    X = chained(rng, 60, 30)
    assert ss.relevance(table(X, (X[:, 7] > 0).astype(int))).strong == ["x7"]
    X = ss.load("wine").X
    y = ((X - X.mean(axis=0)) / X.std(axis=0))[:, [0, 6, 9]].argmax(axis=1)
    assert ss.relevance(table(X, y)).strong == ["x0", "x6", "x9"]
