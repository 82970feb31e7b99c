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
from tests.evaluators.linear.best_subset.tables import awkward, powers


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
def test_whole_weights_count_rows_and_the_unit_of_others_does_not_matter(n_classes):
    data, rng = awkward("categories", 1, n_classes), np.random.default_rng(0)
    counts, shares = 10 * rng.integers(4, size=80), rng.random(80)
    repeated = data.take_rows(np.repeat(np.arange(80), counts))
    assert scores(attrs.evolve(data, weights=counts), [2, 4]) == pytest.approx(
        scores(repeated, [2, 4])
    )
    small, large = (scores(attrs.evolve(data, weights=shares * u), [2, 4]) for u in (1e-9, 500.0))
    assert small == pytest.approx(large)


def test_other_weights_are_precisions_as_in_r():
    data, weights = awkward("plain", 0), np.random.default_rng(0).random(80)
    roots = np.sqrt(weights)
    (rss,) = np.linalg.lstsq(design(data, [2, 5]) * roots[:, None], data.y * roots)[1]
    deviance = 80 * (math.log(2 * math.pi * rss / 80) + 1) - np.log(weights).sum()  # Of logLik.lm.
    assert ss.scorer(attrs.evolve(data, weights=weights), "aic")([2, 5]) == pytest.approx(
        -deviance - 8
    )


@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize("counties_a_state", [2, 12])
def test_nested_categories_add_no_degree_of_freedom(n_classes, counties_a_state):
    rng = np.random.default_rng(0)
    county, y = rng.permutation(np.arange(2400) % 240), rng.normal(size=2400)
    X = np.column_stack([county, county // counties_a_state, np.sin(county), rng.normal(size=2400)])
    score = Aic().bind(table(X, y > 0 if n_classes else y, [0, 1]))
    alone = score(ss.Subset([0, 3]))
    assert score(ss.Subset(range(4))) == pytest.approx(alone)
    assert score.score_added(ss.Subset([0, 3]), np.array([1, 2])) == pytest.approx([alone] * 2)
    assert score.score_added(ss.Subset([1, 2, 3]), np.array([0])) == pytest.approx([alone])


@pytest.mark.parametrize("n_classes", [0, 2])
def test_powers_score_as_the_orthogonal_polynomials_that_they_span(n_classes):
    data = powers(18, n_classes)
    legendre = table(np.polynomial.legendre.legvander(2 * data.X[:, 0] - 1, 18)[:, 1:], data.y)
    for name in "rss", "aic":
        score, expected = ss.make_evaluator(name).bind(data), ss.scorer(legendre, name)
        for degree in 6, 10, 15:
            subset = ss.Subset(range(degree))
            routes = [
                score(subset),
                *score.score_added(subset - {3}, np.array([3])),
                *score.score_removed(subset | {degree}, np.array([degree])),
            ]
            assert routes == pytest.approx([expected(subset)] * 3, rel=1e-5)


def test_a_difference_of_two_times_adds_nothing_to_them():
    rng = np.random.default_rng(0)
    start, length = 1.7e9 + 1e7 * rng.random(200), 1e3 * rng.random(200)
    score = ss.scorer(
        table(np.column_stack([start, start + length, length]), rng.normal(size=200)), "aic"
    )
    assert score([0, 1, 2]) == pytest.approx(score([0, 2])) == score([0, 1])


def test_the_empty_subset_has_the_score_of_the_intercept_alone():
    for n_classes in 0, 3:
        data = awkward("constants", 0, n_classes)
        found = [each.bind(data).empty_score for each in (Rss(), Aic(), Bic())]
        assert found == pytest.approx(plain_scores(data, [0]), abs=1e-6)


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
