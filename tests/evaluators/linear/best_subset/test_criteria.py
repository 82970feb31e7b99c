import math

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from scipy.optimize import minimize
from scipy.special import log_softmax

import statesearch as ss
from statesearch.evaluators.linear.best_subset import Aic, Bic, Rss
from tests.evaluators.filters import plain
from tests.evaluators.filters.tables import KINDS, subsets_of, table, tables
from tests.evaluators.linear.best_subset.tables import awkward


def design(data, subset):
    X = plain.numeric_matrix(data, subset)
    X = X[:, np.ptp(X, axis=0) > 0]
    return np.column_stack([np.ones(len(X)), (X - X.mean(axis=0)) / X.std(axis=0)])


def plain_scores(data, subset):
    """R², and minus R's `AIC` and `BIC`, by singular values or by a general minimiser."""
    X, y, n = design(data, subset), data.y, data.n_rows
    rank = np.linalg.matrix_rank(X, 1e-7)
    if data.classes:
        k = len(data.classes) - 1

        def loss(slopes):
            logs = log_softmax(np.column_stack([0 * y, X @ slopes.reshape(-1, k)]), axis=1)
            errors = (np.exp(logs) - np.eye(k + 1)[y])[:, 1:]
            return -logs[np.arange(n), y].sum(), (X.T @ errors).ravel()

        deviance, count = 2 * minimize(loss, np.zeros(X.shape[1] * k), jac=True).fun, rank * k
        r2 = 1 - deviance / (-2 * np.log(np.bincount(y)[y] / n).sum())
    else:
        rss = np.square(y - X @ np.linalg.lstsq(X, y, rcond=1e-9)[0]).sum()
        deviance, count = n * math.log(2 * math.pi * rss / n) + n, rank + 1
        r2 = 1 - rss / (n * y.var())
    return [r2, -deviance - 2 * count, -deviance - math.log(n) * count]


def scores(data, subset):
    return [ss.scorer(data, name)(subset) for name in ("rss", "aic", "bic")]


@settings(max_examples=20)
@given(data=tables(["number", "decimal", "category", "gaps", "constant", "copy", "sum"], (30, 60)))
def test_least_squares_equals_its_twin(data):
    data = attrs.evolve(data, y=data.y + np.sin(np.arange(data.n_rows)), classes=())
    scorers = [each.bind(data) for each in (Rss(), Aic(), Bic())]
    for subset in subsets_of(data.n_features):
        expected = plain_scores(data, subset)
        assert [score(subset) for score in scorers] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kind", ["categories", "copies", "constants"])
def test_the_likelihood_of_classes_equals_its_twin(kind, n_classes):
    data = awkward(kind, 0, n_classes)
    for subset in [0], [0, 4, 5], [1, 3, 4, 6, 8]:
        assert scores(data, subset) == pytest.approx(plain_scores(data, subset), abs=1e-5)


def test_the_criteria_are_those_of_r():
    # AIC(lm(Y ~ BMI + BP + S5)) and BIC, in R 4.
    assert scores(ss.load("diabetes"), [2, 3, 8])[1:] == pytest.approx([-4815.226049, -4835.682599])


@pytest.mark.parametrize("evaluator", [Rss(), Bic()], ids=repr)
@settings(max_examples=15)
@given(data=tables([kind for kind in KINDS if kind != "outlier"]))
def test_every_route_gives_the_same_finite_score(evaluator, data):
    score, subsets = evaluator.bind(data), subsets_of(data.n_features)
    alone = dict(zip(subsets, score.score_many(subsets), strict=True))
    assert np.isfinite(list(alone.values())).all()
    for base in [ss.Subset(), *subsets[::3]]:
        outside = np.array([each for each in range(data.n_features) if each not in base], np.intp)
        expected = [alone[base | {each}] for each in outside]
        assert score.score_added(base, outside) == pytest.approx(expected, rel=1e-6, abs=1e-6)
        if len(base) > 1:
            expected = [alone[base - {each}] for each in base]
            found = score.score_removed(base, np.array(base.positions))
            assert found == pytest.approx(expected, rel=1e-6, abs=1e-6)


def test_routes_agree_on_spectra(shared):
    data = ss.load(shared("peach.csv"), target="Brix")
    score, base = Rss().bind(data), ss.Subset([*range(100, 108), 300, 301, 500])
    for features, route in [(np.arange(60), score.score_added), ([*base], score.score_removed)]:
        expected = [plain_scores(data, ss.Subset(set(base) ^ {each}))[0] for each in features]
        assert route(base, np.array(features)) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("n_classes", [0, 2])
def test_a_weight_counts_as_repeated_rows_in_any_unit(n_classes):
    data = awkward("categories", 1, n_classes)
    weights = np.random.default_rng(0).integers(4, size=80)
    repeated = data.take_rows(np.repeat(np.arange(80), weights))
    small, large = (scores(attrs.evolve(data, weights=weights * u), [2, 4]) for u in (0.01, 500.0))
    assert small[0] == pytest.approx(scores(repeated, [2, 4])[0])
    assert small == pytest.approx(large)


@pytest.mark.parametrize("n_classes", [0, 2])
def test_a_feature_of_many_labels_counts_each_of_them(n_classes):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(1200) % 120, rng.normal(size=(1200, 2))])
    y = X[:, 0] % 3 / 3 + X[:, 1] / 2 + rng.normal(size=1200)
    data = table(
        X, (np.arange(1200) < 120) | (y > 0) & (np.arange(1200) >= 240) if n_classes else y, [0]
    )
    expected = plain_scores(data, [0, 1])
    assert scores(data, [0, 1]) == pytest.approx(expected, rel=1e-6)
    added = Bic().bind(data).score_added(ss.Subset([1]), np.array([0, 2]))
    assert added == pytest.approx([expected[2], plain_scores(data, [1, 2])[2]], rel=1e-6)


def test_separable_classes_score_as_a_perfect_fit():
    assert scores(awkward("perfect", 0, 2), [2, 4, 5]) == pytest.approx(
        [1, -8, -4 * math.log(80)], abs=0.01
    )


def test_with_more_columns_than_rows_the_answer_is_not_a_perfect_fit():
    X = np.random.default_rng(0).normal(size=(40, 301))
    data = table(X[:, 1:], 2 * X[:, 8] - 2 * X[:, 21] + X[:, 0])
    assert ss.select(data, "sfs", "bic").indices == [7, 20]


@pytest.mark.parametrize("n_classes", [0, 2])
def test_details_hold_each_rows_loss_and_each_features_worth(n_classes):
    data, subset = awkward("plain", 0, n_classes), ss.Subset([2, 3, 5])
    score = Rss().bind(data)
    details = score.details(subset)
    null = -np.log(np.bincount(data.y)[data.y] / 80).sum() if n_classes else 80 * data.y.var()
    assert 1 - details.losses.sum() / null == pytest.approx(score(subset))
    assert details.importances == pytest.approx(
        [score(subset) - score(subset - {f}) for f in subset]
    )
    rng = np.random.default_rng(0)
    resampled = [Rss().bind(data.take_rows(rng.integers(80, size=80)))(subset) for _ in range(60)]
    assert details.error == pytest.approx(np.std(resampled), rel=0.35)
    assert score.details(ss.Subset([2])).importances == pytest.approx([score(ss.Subset([2]))])


@pytest.mark.parametrize("n_classes", [0, 2])
def test_the_model_is_the_regression_that_was_scored(n_classes):
    data, subset = awkward("plain", 0, n_classes), ss.Subset([2, 5])
    model = Bic().fit(data, subset)
    outputs = model.intercept + data.X[:, [2, 5]] @ list(model.coefficients.values())
    losses = np.logaddexp(0, outputs) - data.y * outputs if n_classes else (data.y - outputs) ** 2
    assert losses == pytest.approx(Bic().bind(data).details(subset).losses, abs=1e-6)
