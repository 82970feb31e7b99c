import pickle

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import statesearch as ss
from statesearch.evaluators.trees import BoostedTrees, boosting
from statesearch.evaluators.trees import boosting_kernel as kernel


def everything(data):
    return ss.Subset(range(data.n_features))


@pytest.mark.parametrize("has_classes", [False, True])
def test_the_trees_are_those_of_scikit_learn(monkeypatch, has_classes):
    # Of three features all are tried, and each of few values has its own bin.
    monkeypatch.setattr(boosting, "FEWEST", 1e-3)
    monkeypatch.setattr(boosting, "DENSITY", 1e6)
    rng = np.random.default_rng(0)
    X = rng.integers(12, size=(1700, 3)) * (rng.random((1700, 3)) < [1, 1, 0.3])
    y = np.sin(X[:, 0]) * X[:, 1] + X[:, 2] + 3 * rng.normal(size=1700)
    data = ss.load(X, target=y > 1 if has_classes else y, independent=True)
    model = BoostedTrees().fit(data, everything(data))
    kind = HistGradientBoostingClassifier if has_classes else HistGradientBoostingRegressor
    penalty = boosting.PENALTY / (4 if has_classes else 1)
    settings = {"max_leaf_nodes": 10, "min_samples_leaf": 1, "l2_regularization": penalty}
    peer = kind(max_iter=len(model.parts[0].trees), **settings).fit(X, data.y)
    said = (
        (model.predict_proba(data), peer.predict_proba(X))
        if has_classes
        else (model.predict(data), peer.predict(X))
    )
    assert said[0] == pytest.approx(said[1], abs=1e-3)


@pytest.mark.parametrize("has_classes", [False, True])
def test_trees_from_samples_of_the_rows_predict_as_well_as_scikit_learns(has_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 6))
    y = X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2]) + rng.standard_t(3, size=12_000) / 3
    whole = ss.load(X, target=y > 1 if has_classes else y, independent=True)
    train, test = whole.take_rows(np.arange(6000)), whole.take_rows(np.arange(6000, 12_000))
    scoring = "d2_brier_score" if has_classes else "r2"
    model = BoostedTrees(scoring=scoring).fit(train, everything(train))
    if has_classes:
        peer = HistGradientBoostingClassifier().fit(train.X, train.y)
        ours, theirs = model.predict_proba(test)[:, 1], peer.predict_proba(test.X)[:, 1]
    else:
        peer = HistGradientBoostingRegressor().fit(train.X, train.y)
        ours, theirs = model.predict(test), peer.predict(test.X)
    assert np.mean((ours - test.y) ** 2) < 1.05 * np.mean((theirs - test.y) ** 2)


def test_a_very_rare_class_does_not_make_it_overshoot():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 1))
    truth = np.where(X[:, 0] > 2.05, 0.6, 0.0005)
    data = ss.load(X, target=rng.random(len(X)) < truth, independent=True)
    model = BoostedTrees(rate=1, scoring="d2_brier_score").fit(data, everything(data))
    assert np.mean((model.predict_proba(data)[:, 1] - truth) ** 2) < 0.2 * truth.var()


def test_the_weights_of_a_trees_sample_make_up_for_the_rows_that_it_lacks(monkeypatch):
    growths, make = [], kernel.Growth.of
    monkeypatch.setattr(kernel.Growth, "of", lambda *it: growths.append(make(*it)) or growths[-1])
    X = np.random.default_rng(0).normal(size=(5000, 3))
    data = ss.load(X[:, :2], target=X[:, 0] + X[:, 2] ** 3, independent=True)
    BoostedTrees().fit(data, everything(data))
    leaves = growths[-1].leaves
    assert leaves[:, kernel.STOP].max() < 2500
    assert leaves[:, kernel.H].sum() == pytest.approx(5000, rel=0.05)


@pytest.mark.parametrize("value", [-1, 1, np.nan])
def test_a_rare_value_is_told_apart_wherever_its_rows_lie(value):
    X, is_rare = np.zeros((9000, 1)), np.arange(9000) % 90 == 1
    X[is_rare] = value
    data = ss.load(X, target=5 * is_rare + np.sin(np.arange(9000)) / 10, independent=True)
    assert BoostedTrees().bind(data)(everything(data)) > 0.9


def test_among_thousands_of_features_it_finds_a_line_a_bend_and_a_category():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 4000))
    X[:, 3999] = rng.integers(8, size=600)
    y = X[:, 2000] + X[:, 3000] ** 2 + 2 * (X[:, 3999] % 2) + rng.normal(size=600) / 4
    data = ss.load(X, target=y, categorical=[3999], independent=True)
    scorer = BoostedTrees(rate=0.25).bind(data)
    assert scorer(everything(data)) > 0.7
    assert set(scorer.details(everything(data)).importances.argsort()[-3:]) == {2000, 3000, 3999}


def test_it_stops_at_once_on_noise():
    rng = np.random.default_rng(0)
    data = ss.load(rng.normal(size=(1000, 5)), target=rng.normal(size=1000))
    assert BoostedTrees().fit(data, everything(data)).parts[0].trees.shape[0] <= 20
    assert BoostedTrees().bind(data)(everything(data)) == pytest.approx(0, abs=0.03)


def test_it_reads_categories_gaps_and_large_numbers_and_tells_which_matter():
    rng = np.random.default_rng(0)
    codes, gaps, stamps = (
        rng.integers(40, size=3000),
        rng.random(3000) < 0.3,
        rng.integers(9, size=3000),
    )
    X = np.column_stack([codes, np.where(gaps, np.nan, 1), 1.7e12 + stamps, rng.normal(size=3000)])
    y = rng.normal(size=40)[codes] + 2 * gaps + stamps % 2
    data = ss.load(X, target=y, categorical=[0], independent=True)
    scorer = BoostedTrees().bind(data)
    assert scorer(everything(data)) > 0.97
    importances = scorer.details(everything(data)).importances
    assert importances[:3].min() > 50 * importances[3]


def test_many_classes_get_probabilities_from_a_model_that_can_be_stored():
    data = ss.load("wine")
    model = pickle.loads(pickle.dumps(BoostedTrees().fit(data, ss.Subset([6, 9, 12]))))
    assert model.predict_proba(data).sum(axis=1) == pytest.approx(1)
    assert (model.predict(data) == data.y).mean() > 0.93


def test_a_row_of_no_weight_teaches_nothing():
    X = np.random.default_rng(0).normal(size=(900, 2))
    y, honest = X[:, 0] > 0, np.arange(900) < 300
    data = ss.load(X, target=np.where(honest, y, ~y), weights=1.0 * honest)
    assert (BoostedTrees().fit(data, everything(data)).predict(data) == y).mean() > 0.95
