"""What a cross-validated estimator tells beyond the score, and the model that it fits."""

import pickle
import tracemalloc

import attrs
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import model_selection as ms
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import statesearch as ss
from tests.evaluators.wrappers.default_folds import cross_val_score

IRIS, DIABETES = ss.load("iris"), ss.load("diabetes")
SEPALS = ss.Subset([0, 1])


def test_losses_are_each_rows_under_accuracy_and_each_folds_under_f1():
    wrong = ms.cross_val_predict(GaussianNB(), IRIS.X[:, :2], IRIS.y, cv=5) != IRIS.y
    details = ss.Wrapper(GaussianNB(), cv=5).bind(IRIS).details(SEPALS)
    assert (details.losses.tolist(), details.importances) == (wrong.tolist(), None)
    assert details.error == pytest.approx(wrong.std() / 150**0.5, rel=0.3)

    scores = cross_val_score(GaussianNB(), IRIS.X[:, :2], IRIS.y, scoring="f1_macro")
    details = ss.Wrapper(GaussianNB(), scoring="f1_macro").bind(IRIS).details(SEPALS)
    assert details.losses == pytest.approx(-scores)
    assert details.error == pytest.approx(scores.std(ddof=1) / 5**0.5)


@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss", "f1_macro"])
def test_single_folds_score_as_in_cross_val_score(scoring):
    scorer = ss.Wrapper(GaussianNB(), scoring=scoring, cv=4).bind(IRIS)
    expected = cross_val_score(GaussianNB(), IRIS.X[:, :2], IRIS.y, scoring=scoring, cv=4)
    assert [scorer.score_fold(SEPALS, at) for at in range(scorer.n_folds)] == pytest.approx(
        expected
    )


def test_importances_are_summed_over_a_categorys_indicators_and_through_a_pipeline():
    frame = pd.DataFrame(
        {"a": IRIS.X[:, 0], "a_b": np.array(list("xyz"))[IRIS.y], "c": IRIS.X[:, 1]}
    )
    data, everything = ss.load(frame, IRIS.y), ss.Subset(range(3))
    columns = make_column_transformer((OneHotEncoder(), ["a_b"]), remainder="passthrough")
    pipeline = make_pipeline(columns, LogisticRegression(tol=1e-9, max_iter=999))
    squares = (pipeline.fit(frame, IRIS.y)[-1].coef_ ** 2).sum(axis=0)
    squares *= columns.transform(frame).var(axis=0)
    expected = [squares[3], squares[:3].sum(), squares[4]]
    for estimator in (pipeline, pipeline[-1]):
        found = ss.Wrapper(estimator, cv=2).bind(data).details(everything).importances
        assert found == pytest.approx(expected, rel=1e-3)


def test_importances_come_from_a_tuned_estimator_but_not_from_mixed_columns():
    tree = DecisionTreeClassifier(max_depth=2, random_state=0)
    tuned = ms.GridSearchCV(tree, {"min_samples_leaf": [1]}, cv=2)
    found = ss.Wrapper(tuned, cv=2).bind(IRIS).details(SEPALS).importances
    assert found == pytest.approx(tree.fit(IRIS.X[:, :2], IRIS.y).feature_importances_)
    assert ss.Wrapper(make_pipeline(PCA(), tree)).bind(IRIS).details(SEPALS).importances is None


def test_a_model_answers_in_the_codes_of_classes_that_training_lacked():
    train = IRIS.take_rows(np.flatnonzero(IRIS.y > 0))
    model = ss.Wrapper(GaussianNB()).fit(train, SEPALS)
    peer = GaussianNB().fit(train.X[:, :2], train.y)
    assert model.predict(IRIS).tolist() == peer.predict(IRIS.X[:, :2]).tolist()
    assert model.predict_proba(IRIS) == pytest.approx(
        np.c_[np.zeros(150), peer.predict_proba(IRIS.X[:, :2])]
    )
    assert not hasattr(model, "coefficients")
    assert not hasattr(ss.Wrapper(SVC()).fit(IRIS, SEPALS), "predict_proba")


@pytest.mark.parametrize("learner", [ss.Wrapper(LinearRegression()), ss.make_evaluator("pls")])
def test_a_linear_model_shows_its_coefficients_in_the_columns_own_units(learner):
    model = learner.fit(DIABETES, ss.Subset([2, 8]))
    peer = LinearRegression().fit(DIABETES.X[:, [2, 8]], DIABETES.y)
    assert model.coefficients == pytest.approx({"bmi": peer.coef_[0], "s5": peer.coef_[1]})
    assert model.intercept == pytest.approx(peer.intercept_)


@pytest.mark.parametrize(
    ("spec", "peer"),
    [
        ("pls:components=3", make_pipeline(StandardScaler(), PLSRegression(3, scale=False))),
        ("boosting:trees=5", HistGradientBoostingRegressor(max_iter=5)),
    ],
)
def test_boosting_and_pls_equal_scikit_learns(spec, peer):
    expected = cross_val_score(peer, DIABETES.X, DIABETES.y).mean()
    assert ss.scorer(DIABETES, spec)(range(10)) == pytest.approx(expected)


@pytest.mark.parametrize(
    "evaluator",
    ["tree:max_depth=3,cv=2", "boosting:trees=2,cv=2", ss.Wrapper(LogisticRegression(), cv=2)],
    ids=["tree", "boosting", "own"],
)
def test_thousands_of_categories_take_memory_in_proportion_to_the_rows(evaluator):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(4000, size=8000), rng.normal(size=8000)]
    score = ss.scorer(ss.load(X, X[:, 1] > 0, categorical=[0]), evaluator)
    tracemalloc.start()
    try:
        assert score([0, 1]) > 0.95
        assert tracemalloc.get_traced_memory()[1] < 8000 * 1000  # Dense, a row takes 20,000 bytes.
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc_ovr", "f1_macro"])
def test_folds_that_were_fitted_elsewhere_give_the_whole_score_and_its_details(scoring):
    evaluator = ss.Wrapper(DecisionTreeClassifier(max_depth=2), scoring=scoring)
    wine, subset = ss.load("wine"), ss.Subset([0, 6, 9])
    here, there = evaluator.bind(wine), evaluator.bind(wine)
    sent = pickle.dumps([there.fit_fold(subset, fold) for fold in range(there.n_fits)])
    score, details = here.from_folds(pickle.loads(sent))
    assert score == here(subset) == here.from_folds(pickle.loads(sent)[:-1])[0]
    np.testing.assert_equal(attrs.astuple(details), attrs.astuple(here.details(subset)))


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_elimination_does_not_depend_on_the_columns_units(container):
    X = np.random.default_rng(0).normal(size=(200, 6))
    y, X = 2 * X[:, 4] - 1.5 * X[:, 2] + 0.1 * X[:, 0], container(X * [1, 1, 1e2, 1, 1e3, 1])
    assert ss.select((X, y), "rfe", LinearRegression(), size=2).indices == [2, 4]


@pytest.mark.parametrize("scoring", ["r2", "neg_median_absolute_error"])
def test_the_empty_subset_scores_as_a_model_of_the_mean(scoring):
    expected = cross_val_score(DummyRegressor(), DIABETES.X, DIABETES.y, scoring=scoring).mean()
    scorer = ss.Wrapper(LinearRegression(), scoring=scoring).bind(DIABETES)
    assert scorer.empty_score == pytest.approx(expected)


def test_the_empty_subset_loses_under_a_scorer_that_cannot_judge_it():
    wrapper = ss.Wrapper(LinearRegression(), scoring=lambda model, X, y: model.coef_.sum())
    assert wrapper.bind(DIABETES).empty_score == -np.inf


def test_a_subset_on_which_the_estimator_predicts_nan_loses_and_says_so():
    class NeedsTwo(LinearRegression):
        def predict(self, X):
            return super().predict(X) * (1 if X.shape[1] > 1 else np.nan)

    with pytest.warns(UserWarning, match="it predicts NaN on fold 1"):
        assert ss.Wrapper(NeedsTwo()).bind(DIABETES)(ss.Subset([2])) == -np.inf
