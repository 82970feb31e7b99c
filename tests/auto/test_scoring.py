"""The default under the user's own scoring."""

import pickle

import numpy as np
import pytest
from sklearn import metrics

import statesearch as ss


def rare(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, (1.5 * X[:, 0] + rng.logistic(size=n_rows) > 3.5).astype(int)


def cost(y, said):
    """A miss costs twenty false alarms."""
    return np.mean(20 * (y > said) + (y < said))


def test_the_held_out_score_is_scikit_learns_on_the_same_folds():
    X, y = rare(400)
    found = ss.assess((X, y), scoring="average_precision", folds=3)
    blend, scores = ss.make_evaluator("blend"), []
    for fold in found.folds:
        model = blend.fit(found.data.take_rows(fold.train), fold.result.subset)
        said = model.predict_proba(found.data.take_rows(fold.test))[:, 1]
        scores.append(metrics.average_precision_score(y[fold.test], said))
    assert found.metric == found.result.metric == "average_precision"
    assert found.score == pytest.approx(np.mean(scores))
    assert found.baseline == pytest.approx(y.mean(), abs=0.01)


def test_the_scoring_steers_the_choice():
    # One feature marks a few huge targets, and the other moves them all a little.
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random(450) < 0.03, rng.normal(size=(450, 3))])
    data = X, 15 * X[:, 0] + 1.5 * X[:, 1] + 0.1 * rng.normal(size=450)
    assert ss.select(data, size=1).indices == [0]
    assert ss.select(data, size=1, scoring="neg_median_absolute_error").indices == [1]


def test_a_cost_gets_the_threshold_that_theory_gives_and_the_model_can_be_stored():
    scorer = metrics.make_scorer(lambda y, said: cost(y, said), greater_is_better=False)
    found = ss.assess(rare(2000), scoring=scorer, folds=2)
    model, (X, y) = pickle.loads(pickle.dumps(found.model)), rare(20_000, seed=1)
    best = cost(y, 1.5 * X[:, 0] - 3.5 > -np.log(20))
    assert cost(y, model.predict(X)) < 1.1 * best < 0.5 * cost(y, 0)
    assert 0.5 / 21 < model.fitted.threshold < 2 / 21
    assert found.interval[0] < -cost(y, model.predict(X)) < found.interval[1]
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.2)


def test_f1_takes_labels_that_are_words():
    X, y = rare(600)
    found = ss.assess((X, np.where(y, "yes", "no")), scoring="f1", folds=2)
    assert found.score > 1.8 * found.baseline > 0
    assert set(found.model.predict(X)) == {"yes", "no"}


def test_a_lopsided_loss_shifts_the_predictions():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    y = 2 * X[:, 0] + rng.normal(size=400)
    scorer = metrics.make_scorer(metrics.mean_pinball_loss, alpha=0.9, greater_is_better=False)
    model = ss.assess((X, y), scoring=scorer, folds=2).model
    assert (y < model.predict(X)).mean() == pytest.approx(0.9, abs=0.06)


def test_a_named_learner_takes_the_scoring_as_its_own():
    named = ss.select("breast-cancer", "sfs", "lda:scoring=roc_auc", size=2)
    assert (
        ss.select("breast-cancer", "sfs", "lda", size=2, scoring="roc_auc").states == named.states
    )
    assert ss.select("breast-cancer", "sfs", size=1, scoring="roc_auc").metric == "roc_auc"
    assert ss.assess("iris", "sfs", "cfs", scoring="f1_macro", folds=2).metric == "f1_macro"
    with pytest.raises(ss.OptionError, match="drop one"):
        ss.select("iris", "sfs", "lda:scoring=accuracy", scoring="neg_log_loss")


@pytest.mark.parametrize(
    ("name", "scoring", "message"),
    [
        ("iris", "roc_acu", "roc_auc"),
        ("iris", "f1", "f1_macro"),
        ("diabetes", "roc_auc", "numeric"),
        ("iris", ["f1", "accuracy"], "one name"),
    ],
)
def test_a_scoring_that_does_not_suit_is_refused_before_any_search(name, scoring, message):
    seen = []
    with pytest.raises(ss.OptionError, match=message):
        ss.select(name, scoring=scoring, callback=seen.append)
    assert not seen


@pytest.mark.parametrize("scoring", ["neg_mean_poisson_deviance", "neg_mean_squared_log_error"])
def test_a_scoring_that_takes_no_negative_prediction_gets_none(scoring):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    data = ss.load(X, target=rng.poisson(np.exp(X[:, 0])), task="regression")
    found = ss.assess(data, scoring=scoring, folds=2)
    assert found.score > found.baseline
    assert found.model.predict(3 * X).min() > 0
