import math
import tracemalloc

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit

import statesearch as ss
from statesearch.evaluators.jit import switch
from statesearch.evaluators.linear.logistic import Logistic
from statesearch.resampling.inner_folds import make_folds
from tests.evaluators.filters.tables import KINDS, subsets_of, table, tables
from tests.evaluators.linear import plain

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*[Ll]ine [Ss]earch"
)  # Of the reference, at its end.


def mixed(n_classes, n=240, n_numbers=4, n_labels=5):
    """Two categories, the first with gaps; then numbers, the first with gaps."""
    rng = np.random.default_rng(n_classes)
    y = np.minimum(rng.integers(n_classes + 1, size=n), n_classes - 1)
    X = rng.normal(size=(n, 2 + n_numbers)) + np.outer(y % 3, rng.random(2 + n_numbers))
    X[:, 0], X[:, 1] = (rng.integers(n_labels - 1, size=n) + y) % n_labels, X[:, 1] > 0.5
    X[:, 3] = np.exp(X[:, 3]) * 1000
    X[rng.random(n) < 0.1, 0] = X[rng.random(n) < 0.1, 2] = np.nan
    return table(X, y, [0, 1])


def reference(data, subset, train, C=1.0, class_weight=None):
    """scikit-learn's estimator, converged tightly, and every row as it takes them."""
    weights = plain.weights_of(data) * np.bincount(train, minlength=data.n_rows)
    X, model = plain.encode(data, subset, weights), plain.tight_logistic(C, class_weight)
    return model.fit(X[train], data.y[train], sample_weight=weights[train]), X


def reference_score(data, subset, evaluator):
    scores, balance = [], "balanced" if evaluator.scoring == "balanced_accuracy" else None
    for train, test in make_folds(evaluator.cv, data, 0):
        model, X = reference(data, subset, train, evaluator.C, balance)
        weights = None if data.weights is None else data.weights[test]
        scores.append(
            get_scorer(evaluator.scoring)(model, X[test], data.y[test], sample_weight=weights)
        )
    return np.mean(scores)


def assert_routes_agree(score, base, n_features, expected=None):
    """The children's scores are those of each alone, and the first of each kind is as expected."""
    for route, features in [
        (score.score_added, [each for each in range(n_features) if each not in base]),
        (score.score_removed, list(base) if len(base) > 1 else []),
    ]:
        children = [ss.Subset(set(base) ^ {each}) for each in features]
        found = route(base, np.array(features, np.intp))
        assert found == pytest.approx(score.score_many(children), abs=1e-7)
        if expected and children:
            assert found[0] == pytest.approx(expected(children[0]), abs=1e-7)


@pytest.fixture(params=[True, False], ids=["kernel", "plain"])
def either_solver(request, monkeypatch):
    monkeypatch.setattr(switch, "MOST_SECONDS_A_STEP", -1 if request.param else math.inf)


@pytest.mark.usefixtures("either_solver")
@pytest.mark.parametrize(
    ("n_classes", "options"),
    [
        (2, {"scoring": "accuracy"}),
        (2, {"scoring": "roc_auc", "cv": ShuffleSplit(3, random_state=0)}),
        (2, {"scoring": "neg_log_loss", "C": 0.01, "cv": TimeSeriesSplit(2)}),
        (3, {"scoring": "balanced_accuracy", "cv": 3}),
        (4, {"scoring": "neg_log_loss", "C": 100.0, "cv": 2}),
    ],
)
def test_scores_are_scikit_learns(n_classes, options):
    data, evaluator = mixed(n_classes), Logistic(**options)
    score = evaluator.bind(data)
    assert_routes_agree(
        score, ss.Subset([1, 2, 3]), 6, lambda s: reference_score(data, s, evaluator)
    )


@pytest.mark.usefixtures("either_solver")
@pytest.mark.parametrize("n_classes", [2, 3, 6])
def test_columns_that_are_zero_for_long_stretches_score_as_scikit_learns(n_classes):
    data, evaluator = mixed(n_classes, 600, n_labels=3), Logistic(scoring="neg_log_loss", cv=2)
    quarters = np.argsort(data.X[:, 0], kind="stable").reshape(4, -1)
    data = data.take_rows(quarters[[0, 2, 1, 3]].ravel())
    expected = reference_score(data, ss.Subset([0, 2]), evaluator)
    assert evaluator.bind(data)(ss.Subset([0, 2])) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("role", ["weights", "row_groups"])
def test_weights_and_groups_are_honoured(role):
    values = np.random.default_rng(0).integers(9, size=240)
    data = attrs.evolve(mixed(3), **{role: values * 1.0 if role == "weights" else values})
    evaluator = Logistic(scoring="neg_log_loss", cv=3)
    score = evaluator.bind(data)
    assert_routes_agree(score, ss.Subset([1, 2]), 6, lambda s: reference_score(data, s, evaluator))


@pytest.mark.parametrize(("n_classes", "n_numbers"), [(2, 14), (7, 28)])
def test_large_subsets_score_as_scikit_learn_does(n_classes, n_numbers):
    data, evaluator = mixed(n_classes, 400, n_numbers), Logistic(scoring="neg_log_loss", cv=2)
    score, base = evaluator.bind(data), ss.Subset(range(n_numbers))
    assert_routes_agree(score, base, n_numbers + 2, lambda s: reference_score(data, s, evaluator))


@pytest.mark.parametrize("n_labels", [120, 400])
def test_a_feature_of_many_labels_scores_as_its_indicators_do(n_labels):
    data, evaluator = mixed(3, 1500, 2, n_labels), Logistic(scoring="neg_log_loss", cv=2)
    score = evaluator.bind(data)
    assert_routes_agree(score, ss.Subset([2]), 4, lambda s: reference_score(data, s, evaluator))
    assert_routes_agree(score, ss.Subset([0, 2]), 3)


def test_thousands_of_labels_cost_memory_in_proportion_to_the_rows():
    data = mixed(2, 10_000, 2, 5000)
    tracemalloc.start()
    Logistic(cv=2).bind(data)(ss.Subset([0, 2]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * data.n_rows  # Indicators would take 35,000 bytes a row.


@settings(max_examples=12)
@given(data=tables(KINDS, (12, 60)), C=st.sampled_from([1.0, 1e4]))
def test_routes_agree_on_awkward_tables(data, C):
    data = table(data.X, data.y.astype(np.intp), np.flatnonzero(data.categorical))
    score = Logistic(scoring="neg_brier_score", cv=KFold(3), C=C).bind(data)
    assert np.isfinite(score.score_many(subsets_of(data.n_features))).all()
    for base in [ss.Subset(), *subsets_of(data.n_features)[::-5]]:
        assert_routes_agree(score, base, data.n_features)


def test_a_class_that_a_fold_lacks_is_never_predicted():
    data = mixed(3)
    data = data.take_rows(np.argsort(data.y != 1, kind="stable"))  # The first fold takes class 1.
    evaluator = Logistic(scoring="accuracy", cv=KFold(3))
    expected = reference_score(data, [0, 3], evaluator)
    assert evaluator.bind(data)(ss.Subset([0, 3])) == pytest.approx(expected)


def test_leave_one_out_refits_without_each_row():
    data = mixed(2, 24)
    expected = reference_score(data, [3, 4], Logistic(scoring="accuracy", cv=KFold(24)))
    assert Logistic(scoring="accuracy", cv="loo").bind(data)(ss.Subset([3, 4])) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(("n_classes", "n_labels"), [(2, 5), (3, 5), (3, 150)])
def test_the_model_is_scikit_learns_in_the_columns_own_units(n_classes, n_labels):
    data = mixed(n_classes, 600, n_labels=n_labels)
    model = Logistic(scoring="accuracy").fit(data, ss.Subset([0, 1, 3]))
    expected, X = reference(data, [0, 1, 3], np.arange(600))
    assert model.predict_proba(data) == pytest.approx(expected.predict_proba(X), abs=1e-7)
    assert (model.predict(data) == expected.predict(X)).all()
    slopes = expected.coef_[:, -1] / data.X[:, 3].std()
    assert np.atleast_1d(model.coefficients["x3"]) == pytest.approx(slopes, rel=1e-6)


def test_folds_and_details_add_up_to_the_score():
    data, subset = mixed(3), ss.Subset([0, 3, 4])
    score = Logistic(scoring="accuracy").bind(data)
    parts = [score.score_fold(subset, fold) for fold in range(score.n_folds)]
    details = score.details(subset)
    assert np.mean(parts) == pytest.approx(score(subset)) == 1 - details.losses.mean()
    slopes = reference(data, subset, np.arange(240))[0].coef_[:, -2:]
    assert details.importances[1:] == pytest.approx((slopes**2).sum(axis=0), rel=1e-6)


@pytest.mark.parametrize("C", [1.0, 1e12])
def test_separable_classes_are_told_apart(C):
    X = np.random.default_rng(0).normal(size=(100, 3))
    X[:, 1] += np.sign(X[:, 1])
    assert ss.select(table(X, X[:, 1] > 0), "sbs", Logistic(C=C)).indices == [1]


def test_classes_that_a_constant_column_leaves_tied_do_so_by_every_route():
    X = np.column_stack([np.random.default_rng(0).normal(size=45), np.ones(45)])
    score = Logistic(scoring="accuracy").bind(table(X, np.arange(45) % 3))
    removed = score.score_removed(ss.Subset([0, 1]), np.array([0]))
    assert removed.tolist() == [score(ss.Subset([1]))] == [score.empty_score]


@pytest.mark.parametrize("C", [1.0, 1e4, 1e12])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_kernel_finds_the_plain_minimum_of_awkward_wide_subsets(monkeypatch, n_classes, C):
    """With a copy, a constant, heavy tails, and rare categories that set some rows apart."""
    data = mixed(n_classes, 900, 14, n_labels=30)
    X = data.X.copy()
    X[:, 4], X[:, 6], X[:, 7] = X[:, 5], 1, np.exp(2 * X[:, 7])
    X[:, 0] = np.where((X[:, 0] == 0) & (data.y > 0), 1, X[:, 0])
    data, found = table(X, data.y, [0, 1]), []
    for seconds in -1, math.inf:
        monkeypatch.setattr(switch, "MOST_SECONDS_A_STEP", seconds)
        score = Logistic(scoring="neg_brier_score", cv=2, C=C).bind(data)
        found.append(score.score_removed(ss.Subset(range(16)), np.array([0, 4, 7])))
    assert found[0] == pytest.approx(found[1], abs=1e-7 if C < 1e6 else 1e-4)


def test_details_are_the_same_whatever_was_scored_before():
    data, subset = mixed(2), ss.Subset([0, 3, 4])
    score = Logistic(scoring="neg_log_loss").bind(data)
    first = score.details(subset).losses
    for other in subset, ss.Subset([2, 3, 4]):
        score(other)
        assert score.details(subset).losses.tolist() == first.tolist()
