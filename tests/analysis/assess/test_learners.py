"""What predicts the held-out rows, and the model that it leaves."""

import pickle

import attrs
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB

import statesearch as ss
from tests.analysis.tables import signal, table


@attrs.frozen
class Sign:
    """A model that says the second class where its columns sum to more than 0."""

    columns: list

    def predict(self, data):
        return (data.X[:, self.columns].sum(axis=1) > 0).astype(int)


class FirstTwo:
    def bind(self, data):
        return lambda subset: len(subset & {0, 1}) - 0.1 * len(subset)


class OnlyFit(FirstTwo):
    def fit(self, data, subset):
        if not subset:
            raise ValueError("no columns")
        return Sign(list(subset))


def test_fit_makes_a_learner():
    learner = OnlyFit()
    data = signal()
    found = ss.assess(data, "sfs", learner)
    assert isinstance(learner, ss.Learner)
    assert found.score == 1
    assert found.all_features == pytest.approx(np.mean((data.X.sum(axis=1) > 0) == data.y))
    assert found.baseline < 0.7


def test_neither_a_filter_nor_a_bare_estimator_is_a_learner():
    assert not isinstance(FirstTwo(), ss.Learner)
    assert not isinstance(GaussianNB(), ss.Learner)


def test_a_judge_predicts_in_place_of_the_evaluator():
    data = signal()
    found = ss.assess(data, "sfs", FirstTwo(), judge=GaussianNB())
    said = np.empty(60)
    for fold in found.folds:
        model = GaussianNB().fit(data.X[fold.train, :2], data.y[fold.train])
        said[fold.test] = model.predict(data.X[fold.test, :2])
    assert found.score == pytest.approx(np.mean(said == data.y))
    assert "GaussianNB" in found.learner
    assert found.model.learner == found.learner


@pytest.mark.parametrize(("judge", "message"), [("cfs", "predicts nothing"), ("lda", "numeric")])
def test_an_unsuitable_judge_is_refused_before_any_search(judge, message):
    seen, data = [], table(signal().X, signal().X[:, 0] * 2)
    with pytest.raises(ss.StateSearchError, match=message):
        ss.assess(data, "sfs", judge=judge, callback=seen.append)
    assert not seen


def weak_signal():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 8))
    return table(X, X[:, 0] + X[:, 1] + 2.6 * rng.normal(size=600))


def test_a_filters_features_are_judged_by_the_defaults_learners():
    found = ss.assess(weak_signal(), "sfs", FirstTwo())
    assert (found.learner, found.all_features_learner) == ("blend", "blend")
    assert found.score == pytest.approx(2 / (2 + 2.6**2), abs=0.06)


def test_true_features_are_not_condemned_because_one_weak_learner_failed():
    found = ss.assess(weak_signal(), "sfs", FirstTwo(), judge="knn:k=1")
    assert found.score < found.baseline
    assert found.finding == "beats_baseline"
    assert "do not rely" not in found.verdict
    assert "knn" in found.verdict


def test_weights_reach_the_score_the_baseline_and_the_error():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(80, 2)), rng.exponential(size=80) ** 2
    y = X[:, 0] + rng.normal(size=80)
    found = ss.assess(table(X, y, weights=weights), "sfs", LinearRegression(), size=2)
    said, guessed = np.empty(80), np.empty(80)
    for train, test in ((fold.train, fold.test) for fold in found.folds):
        said[test] = LinearRegression().fit(X[train], y[train], weights[train]).predict(X[test])
        guessed[test] = np.average(y[train], weights=weights[train])
    assert found.score == pytest.approx(metrics.r2_score(y, said, sample_weight=weights))
    assert found.baseline == pytest.approx(metrics.r2_score(y, guessed, sample_weight=weights))
    assert found.error > ss.assess(table(X, y), "sfs", LinearRegression(), size=2).error


def test_a_judge_that_takes_no_weights_refuses_them():
    with pytest.raises(ss.DataError, match="weights"):
        ss.assess(signal(weights=np.arange(1.0, 61)), "sfs", "tree", judge=OnlyFit())


def test_a_target_of_several_columns_reaches_the_estimator():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3))
    Y = X[:, :2] + 0.1 * rng.normal(size=(60, 2))
    found = ss.assess(ss.load(X, target=Y), "sfs", LinearRegression(), size=2, folds=3)
    scores = [
        LinearRegression()
        .fit(X[fold.train, :2], Y[fold.train])
        .score(X[fold.test, :2], Y[fold.test])
        for fold in found.folds
    ]
    assert found.score == pytest.approx(np.mean(scores))
    assert found.finding != "no_better_than_baseline"
    assert found.model.predict(X[:4]).shape == (4, 2)


def garden(n_rows=90, seed=0):
    rng = np.random.default_rng(seed)
    columns = {name: rng.normal(size=n_rows) for name in ("noise", "height")}
    return pd.DataFrame(columns | {"soil": rng.choice(["sand", "clay", "loam"], n_rows)})


@pytest.mark.parametrize("labels", [("tall", "short"), (7, 3), (True, False)])
def test_the_model_predicts_the_chosen_columns_in_any_order_with_the_users_labels(labels):
    frame, new = garden(), garden(20, seed=1)
    y = np.where(frame.height + 2 * (frame.soil == "clay") > 0.7, *labels)
    found = ss.assess(ss.load(frame, target=y), "sfs", LogisticRegression(), size=2, folds=2)
    model = pickle.loads(pickle.dumps(found.model))
    known, unseen = (pd.get_dummies(each[["height", "soil"]]) for each in (frame, new))
    expected = LogisticRegression().fit(known, y)
    said = model.predict(new[["soil", "height"]])
    assert said.tolist() == expected.predict(unseen).tolist()
    assert said.dtype.kind == y.dtype.kind
    assert model.classes.tolist() == expected.classes_.tolist()
    assert model.predict_proba(new) == pytest.approx(expected.predict_proba(unseen), abs=1e-3)
    with pytest.raises(ss.DataError, match="height"):
        model.predict(new[["soil", "noise"]])


def test_a_linear_model_shows_its_coefficients_in_the_columns_own_units():
    X = np.random.default_rng(0).normal(size=(50, 3)) * [1, 100, 1]
    model = ss.assess(table(X, 5 + 2 * X[:, 0] - 0.03 * X[:, 1]), "sfs", "linear", size=2).model
    assert dict(model.coefficients) == pytest.approx({"x0": 2, "x1": -0.03})
    assert model.intercept == pytest.approx(5)
    assert "-0.03" in repr(model)
    assert model.predict(X[:3, :2]) == pytest.approx(model.predict(X[:3]))
    with pytest.raises(ss.OptionError, match="numeric"):
        model.predict_proba(X)


def test_on_insurance_the_model_does_on_new_rows_as_its_held_out_score_says(shared):
    frame = pd.read_csv(shared("insurance.csv"))
    gaps, errors = [], []
    for third in range(3):
        known, apart = frame[frame.index % 3 != third], frame[frame.index % 3 == third]
        found = ss.assess(ss.load(known, target="charges"), "sfs", "linear")
        said = found.model.predict(apart[found.result.features])
        gaps.append(metrics.r2_score(apart.charges, said) - found.score)
        errors.append(found.error)
    # One third alone has a larger error than the held-out score has.
    assert abs(np.mean(gaps)) < np.mean(errors)
