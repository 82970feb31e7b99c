import pickle
import subprocess
import sys
import tracemalloc

import attrs
import numpy as np
import pytest
from sklearn import linear_model
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import LeaveOneOut, cross_val_predict, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import statesearch as ss
from statesearch import Subset
from statesearch.evaluators.linear import Additive, Lda, Linear, NaiveBayes, Ridge
from statesearch.evaluators.linear.logistic import Logistic
from statesearch.evaluators.wrappers.named import Prepared
from tests.evaluators.linear import plain
from tests.evaluators.linear.tables import mixed, table

LEARNERS = [Linear, Ridge, Additive, Lda, NaiveBayes]
EVERY = Subset(range(10))


@pytest.mark.parametrize(
    ("name", "spec", "peer"),
    [
        ("diabetes", "ridge:alpha=30", linear_model.Ridge(30)),
        ("wine", "ridge:alpha=30", linear_model.RidgeClassifier(30)),
        ("breast-cancer", "linear:scoring=roc_auc", linear_model.RidgeClassifier(1e-8)),
        ("wine", "lda", LinearDiscriminantAnalysis()),
        ("breast-cancer", "naive-bayes:scoring=neg_log_loss", GaussianNB()),
    ],
)
def test_a_score_is_that_of_cross_val_score(name, spec, peer):
    data, learner = ss.load(name), attrs.evolve(ss.make_evaluator(spec), cv=5)
    pipeline = make_pipeline(StandardScaler(), peer)
    expected = cross_val_score(pipeline, data.X[:, :5], data.y, scoring=learner.scoring).mean()
    assert ss.scorer(data, learner)(range(5)) == pytest.approx(expected, abs=1e-8)


def test_leave_one_out_gives_the_errors_of_refitting():
    data = ss.load("diabetes").take_rows(np.arange(40))
    X = StandardScaler().fit_transform(data.X)
    said = cross_val_predict(linear_model.Ridge(3), X, data.y, cv=LeaveOneOut())
    details = Ridge(alpha=3, cv="loo").bind(data).details(EVERY)
    assert details.losses == pytest.approx((said - data.y) ** 2)
    assert details.importances == pytest.approx(linear_model.Ridge(3).fit(X, data.y).coef_ ** 2)


@pytest.mark.parametrize("kind", [Linear, Ridge, Lda, NaiveBayes])
@pytest.mark.parametrize("scoring", ["accuracy", "balanced_accuracy", "roc_auc"])
def test_the_fast_path_gives_the_score_of_the_plain_estimator(kind, scoring):
    data, learner = mixed(7, 90, 2), kind(scoring=scoring)
    assert learner.bind(data)(EVERY) == pytest.approx(Prepared.bind(learner, data)(EVERY), abs=1e-9)


@pytest.mark.parametrize("kind", LEARNERS)
def test_a_scoring_without_a_fast_path_works_too(kind):
    data, learner = mixed(1, 90, 3, "weights"), kind(scoring="f1_micro")
    train, test = data.take_rows(np.arange(60)), data.take_rows(np.arange(60, 90))
    # That scoring is accuracy by another name. Only the knots differ, when a fold places them.
    assert (learner.fit(train, EVERY).predict(test) == kind().fit(train, EVERY).predict(test)).all()
    close = 0.06 if kind is Additive else 1e-9
    assert learner.bind(data)(EVERY) == pytest.approx(kind().bind(data)(EVERY), abs=close)


@pytest.mark.parametrize("kind", [Linear, Ridge, Additive, Lda])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_model_predicts_new_rows_as_its_definition_does(kind, classes):
    data, learner = mixed(2, 70, classes), kind(scoring="d2_brier_score")
    X = data.X.copy()
    X[60:, 5], X[65, 0] = 4, 9  # A new category, and a number out of range.
    data = table(X, data.y, [4, 5, 6], classes)
    is_train = 1.0 * (np.arange(70) < 60)
    outputs = plain.outputs(learner, attrs.evolve(data, weights=is_train), EVERY, is_train, False)
    expected = plain.said(outputs, data.y, "probabilities", kind is Lda)
    model = pickle.loads(pickle.dumps(learner.fit(data.take_rows(np.arange(60)), EVERY)))
    assert model.predict_proba(data) == pytest.approx(expected, abs=1e-5)
    assert (model.predict(data) == expected.argmax(axis=1)).all()


@pytest.mark.parametrize("kind", LEARNERS)
@pytest.mark.parametrize("scoring", ["accuracy", "balanced_accuracy"])
def test_whole_weights_give_the_fit_of_repeated_rows(kind, scoring):
    data, times = mixed(3, 60, 3), np.random.default_rng(0).integers(4, size=60)
    weighted = kind(scoring=scoring).fit(attrs.evolve(data, weights=1.0 * times), EVERY)
    repeated = kind(scoring=scoring).fit(data.take_rows(np.repeat(np.arange(60), times)), EVERY)
    assert weighted.predict_proba(data) == pytest.approx(repeated.predict_proba(data), abs=1e-7)


def test_coefficients_are_in_the_columns_own_units():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(50, 9, 90), *(rng.integers(n, size=90) for n in (2, 3))])
    data = table(X, 7 + 0.5 * X[:, 0] + 4 * X[:, 1] + 3 * (X[:, 2] == 0), [1, 2])
    model = Linear().fit(data, Subset(range(3)))
    expected = {"x0": 0.5, "x1=0": -2, "x1=1": 2, "x2=0": 2, "x2=1": -1, "x2=2": -1}
    assert model.coefficients == pytest.approx(expected, abs=1e-4)
    assert model.intercept == pytest.approx(10, abs=1e-4)
    assert not hasattr(model, "predict_proba")


def test_additive_follows_a_curve_and_stays_level_beyond_the_training_rows():
    x = np.linspace(-3, 3, 200)[:, None]
    data = table(x, np.abs(x[:, 0] - 0.5))
    assert ss.scorer(data, "ridge:cv=loo")([0]) < 0.4
    assert ss.scorer(data, "additive:cv=loo")([0]) > 0.95
    model = Additive().fit(data, Subset([0]))
    far, edge = model.predict(table([[1e9], [3]], [0, 0]))
    assert far == pytest.approx(edge)
    assert len(model.coefficients) == 6


@pytest.mark.parametrize("kind", LEARNERS)
@pytest.mark.parametrize("cv", [None, "loo"])
def test_thousands_of_labels_take_memory_in_proportion_to_the_rows(kind, cv):
    rng = np.random.default_rng(0)
    labels = rng.integers(3000, size=(12_000, 2))
    X = np.column_stack([labels, rng.normal(size=12_000)])
    data = table(X, labels[:, 0] % 2, [0, 1], classes=2)
    tracemalloc.start()
    scores = kind(cv=cv).bind(data).score_added(Subset([2]), np.array([0, 1]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scores[0] > 0.9 > 0.55 > scores[1]
    assert peak < 40e6  # The indicators alone would take 290 MB.


@pytest.mark.parametrize("spec", ["ridge:cv=loo", "additive", "lda", "naive-bayes"])
def test_one_result_for_any_number_of_jobs_and_after_a_resume(spec, tmp_path):
    data, spec = mixed(0, 60, 3), f"{spec}{',' if ':' in spec else ':'}scoring=d2_brier_score"
    whole = ss.select(data, "sffs", spec)
    ss.select(data, "sffs", spec, journal=tmp_path / "journal", max_evaluations=25)
    resumed = ss.select(data, "sffs", spec, journal=tmp_path / "journal", n_jobs=2)
    assert (resumed.indices, resumed.score) == (whole.indices, whole.score)
    assert resumed.n_evaluations == whole.n_evaluations


def test_the_default_learners_load_no_heavy_package():
    code = """if True:
        import sys, numpy, statesearch as ss
        X = numpy.random.default_rng(0).normal(size=(50, 4))
        for spec in "ridge:cv=loo", "additive:cv=loo", "linear", "lda", "naive-bayes":
            ss.select(ss.load(X, target=X[:, 0] > 0), "sfs", spec)
        assert not {"numba", "sklearn"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("kind", [*LEARNERS, Logistic])
@pytest.mark.parametrize("scoring", ["d2_brier_score", "f1"])
def test_the_unit_of_the_weights_does_not_matter(kind, scoring):
    data, learner, rng = mixed(0, 60, 2), kind(scoring=scoring, cv=2), np.random.default_rng(0)
    for weights in np.ones(60), rng.integers(4, size=60), rng.random(60):
        tables = (attrs.evolve(data, weights=weights * unit) for unit in (1.0, 1e-9, 1 / 60, 1e7))
        scores = [learner.bind(each)(EVERY) for each in tables]
        assert scores == pytest.approx([scores[0]] * 4, abs=1e-8)


@pytest.mark.parametrize("kind", [*LEARNERS, Logistic])
@pytest.mark.parametrize("cv", [3, "loo"])
def test_the_empty_subset_scores_as_a_constant_column_does(kind, cv):
    data = mixed(0, 60, 3 if kind is not Ridge else 0, "weights")
    learner = kind(cv=cv, scoring="d2_brier_score" if data.classes else "r2")
    expected = plain.score(learner, data, Subset([8]))
    assert learner.bind(data).empty_score == pytest.approx(expected, abs=1e-7)


def test_a_second_column_of_very_many_labels_keeps_its_commonest():
    rng = np.random.default_rng(0)
    many, fewer = np.arange(3000) % 900, np.append(rng.integers(5, size=2400), np.arange(5, 605))
    model = Ridge().fit(table(np.column_stack([many, fewer]), fewer == 3, [0, 1]), Subset([0, 1]))
    slopes = model.coefficients
    assert slopes["x1=3"] - slopes["x1=2"] == pytest.approx(1, abs=0.01)
    assert np.count_nonzero([slopes[f"x1={label}"] for label in range(605)]) == 500
