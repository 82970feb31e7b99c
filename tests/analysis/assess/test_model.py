"""The default's model, as it is handed over, and what the assessment says of it."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingRegressor

import statesearch as ss


def test_the_probabilities_of_a_rare_class_follow_its_share_and_are_never_certain():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 6))
    y = X[:, 0] + rng.logistic(size=4000) > 3.4
    found = ss.assess((X, y), folds=2)
    assert found.model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.1)
    assert min(found.recall.values()) > 0.5
    certain = ss.assess((X[:200], X[:200, 0] > 0), folds=2).model.predict_proba(100 * X)
    assert 0 < certain.min() < certain.max() < 1


def test_features_chosen_among_very_many_do_not_make_the_model_too_sure():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3100, 500))
    y = X[:, :12].sum(axis=1) / 2 > rng.logistic(size=3100)
    model = ss.assess((X[:100], y[:100]), size=12).model
    assert metrics.log_loss(y[100:], model.predict_proba(X[100:])) < 1.05 * np.log(2)


def test_a_signal_that_accuracy_cannot_see_shows_in_the_auc():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 6))
    y = 0.35 * X[:, 0] + rng.logistic(size=2000) > 1
    found = ss.assess((X, y))
    assert found.score == pytest.approx(found.baseline, abs=0.005)
    assert found.auc == pytest.approx(metrics.roc_auc_score(y, X[:, 0]), abs=0.02)
    assert found.finding != "no_better_than_baseline"


def test_the_model_does_as_well_as_boosting_on_all_features():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(7000, 10))
    y = 3 * (X[:, 0] > 0.5) * np.sin(9 * X[:, 1]) + 4 * X[:, 2] * X[:, 3] + rng.normal(size=7000)
    peer = HistGradientBoostingRegressor(random_state=0).fit(X[:4000], y[:4000])
    found = ss.assess((X[:4000], y[:4000]), folds=2)
    assert found.result.indices[:4] == [0, 1, 2, 3]
    ours = metrics.r2_score(y[4000:], found.model.predict(X[4000:]))
    assert ours > peer.score(X[4000:], y[4000:])


def test_a_linear_model_that_is_as_good_stands_alone_and_shows_its_log_odds():
    X = np.random.default_rng(0).normal(size=(2000, 3)) * [1, 10, 1]
    draws = np.random.default_rng(1).logistic(size=(5, 2000))
    models = [ss.assess((X, X[:, 0] - 0.05 * X[:, 1] + 1 > it), folds=2).model for it in draws]
    alone = [each for each in models if each.coefficients is not None]
    assert len(alone) >= 4  # The others win by chance on about one table in thirty.
    slopes = [[each.coefficients[name] for name in ("x0", "x1")] for each in alone]
    assert np.mean(slopes, axis=0) == pytest.approx([1, -0.05], rel=0.15)
    model = alone[0]
    odds = np.exp(model.intercept + X[:, : len(model.features)] @ list(model.coefficients.values()))
    assert model.predict_proba(X)[:, 1] == pytest.approx(odds / (1 + odds), abs=1e-3)


def lagged(level):
    X = pd.concat({f"lag{k}": level.shift(k) for k in range(1, 5)}, axis=1).dropna()
    return X, level[X.index]


def test_a_series_that_leaves_its_range_is_followed_and_compared_with_its_last_value():
    steps = 0.0006 + 0.01 * np.random.default_rng(2).normal(size=3000)
    X, y = lagged(pd.Series(100 * np.exp(steps.cumsum())))
    found = ss.assess(ss.load(X[:2400], target=y[:2400], time=np.arange(2400)))
    assert metrics.r2_score(y[2400:], found.model.predict(X[2400:])) > 0.95
    tested = np.concatenate([fold.test for fold in found.folds])
    last = metrics.r2_score(y.iloc[tested], X.lag1.iloc[tested])
    assert found.baseline == found.last_value == pytest.approx(last)
    assert (found.finding, found.doubts) == ("no_better_than_baseline", [])
    assert "last known value" in found.verdict


def test_a_lag_that_beats_the_last_value_is_no_leak_but_a_copy_of_the_target_is():
    rng = np.random.default_rng(0)
    X, y = lagged(pd.Series(np.sin(np.arange(600) / 12) + 0.03 * rng.normal(size=600)))
    honest = ss.assess(ss.load(X, target=y, time=np.arange(len(y))), folds=3)
    assert honest.score > honest.last_value > 0.98
    assert (honest.doubts, honest.finding != "no_better_than_baseline") == ([], True)
    leaky = ss.assess(ss.load(X.assign(copy=2 * y), target=y, time=np.arange(len(y))), folds=3)
    assert "copy" in leaky.suspects


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"height": rng.normal(size=200), "soil": rng.choice(["sand", "clay", "loam"], 200)}
    )
    y = np.where(frame.height + 3 * (frame.soil == "clay") > 1, "tall", "short")
    return ss.assess(ss.load(frame, target=y), size=2, folds=2).model


def test_the_model_takes_a_record_or_a_list_of_them(model, caplog):
    records = [{"height": 0.1, "soil": "clay"}, {"soil": "sand", "height": 0.1, "other": 1}]
    assert model.predict(records).tolist() == ["tall", "short"]
    assert model.predict(records[0]).tolist() == ["tall"]
    assert model.predict(pd.DataFrame(records).iloc[1]).tolist() == ["short"]
    assert model.predict_proba(records) == pytest.approx(model.predict_proba(pd.DataFrame(records)))
    assert not caplog.text
    with pytest.raises(ss.DataError, match="soil"):
        model.predict({"height": 0.1})


@pytest.mark.parametrize(
    ("records", "words"),
    [
        ([{"height": 0, "soil": "clay"}, {"height": 0, "soil": "peat"}], ["soil", "peat"]),
        ({"height": 0, "soil": "peat"}, ["soil", "peat"]),
        ([{"height": None, "soil": "clay"}] * 3, ["height", "blank"]),
        ({"height": 1, "soil": None}, ["soil", "blank"]),
    ],
)
def test_the_model_warns_of_new_categories_and_of_blank_columns(model, caplog, records, words):
    assert set(model.predict(records)) <= {"tall", "short"}
    (warning,) = caplog.messages
    assert all(word in warning for word in words)
