import math

import numpy as np
import pytest
from hypothesis import given, settings
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import statesearch as ss
from statesearch.core.scorers import traits_of
from statesearch.engine.dispatch.cache import ScoreCache
from statesearch.evaluators.linear import NaiveBayes
from statesearch.evaluators.wrappers import Pls
from statesearch.plugins import registry
from tests.evaluators.filters.tables import table, tables
from tests.evaluators.wrappers.default_folds import cross_val_score, default_folds

CLASSIFIERS = ["naive-bayes", "logistic", "lda"]
FOR_ANY_TARGET = ["tree", "svm", "forest:trees=3", "boosting:trees=8,rate=0.5", "pls", "linear"]


def mixed(numeric_target=False, n=120):
    """Two numeric columns of very different sizes with gaps, and a categorical one."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(n, 2)), rng.integers(3, size=n)])
    amount = X[:, 0] + X[:, 1] + 2 * (X[:, 2] == 1) + rng.normal(0, 0.5, n)
    X[:, 1] *= 1e6
    X[rng.random((n, 3)) < 0.1] = np.nan
    return table(X, amount if numeric_target else amount > np.median(amount), categorical=[2])


@pytest.mark.parametrize(
    ("spec", "peer"),
    [
        ("logistic:C=0.5,scoring=neg_log_loss", LogisticRegression(C=0.5, tol=1e-10)),
        ("lda:scoring=roc_auc", LinearDiscriminantAnalysis()),
        ("svm:scoring=roc_auc", SVC()),
        ("tree:max_depth=2,seed=3", DecisionTreeClassifier(max_depth=2, random_state=3)),
        ("forest:trees=3", RandomForestClassifier(3, random_state=0)),
        ("linear", LinearRegression()),
    ],
)
def test_a_short_name_equals_a_pipeline_that_prepares_the_columns_inside_the_folds(spec, peer):
    data, evaluator = mixed(spec == "linear"), ss.make_evaluator(spec)
    numbers = make_pipeline(StandardScaler(), SimpleImputer())
    columns = make_column_transformer((numbers, [0, 1]), (OneHotEncoder(), [2]), sparse_threshold=0)
    pipeline = make_pipeline(columns, peer)
    folds = default_folds(peer, evaluator.seed)
    expected = cross_val_score(pipeline, data.X, data.y, cv=folds, scoring=evaluator.scoring).mean()
    assert ss.scorer(data, evaluator)([0, 1, 2]) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("name", "peer"), [("wine", GaussianNB()), ("monk-3", CategoricalNB())])
def test_naive_bayes_equals_scikit_learns_on_one_kind_of_column(name, peer):
    data, options = ss.load(name), {"cv": KFold(3, shuffle=True, random_state=0)}
    options["scoring"] = "neg_log_loss"
    expected = cross_val_score(peer, data.X[:, :5], data.y, **options).mean()
    assert ss.scorer(data, NaiveBayes(**options))(range(5)) == pytest.approx(expected, rel=1e-5)


def test_naive_bayes_uses_both_kinds_of_column_together():
    score = ss.scorer(mixed(n=600), "naive-bayes")
    assert score([0, 1, 2]) > max(score([0, 1]), score([2])) + 0.05


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("spec", [*CLASSIFIERS, *FOR_ANY_TARGET])
@settings(max_examples=12)
@given(data=tables())
def test_a_short_name_scores_any_table(spec, data):
    if spec in CLASSIFIERS and not data.classes:
        with pytest.raises(ss.DataError, match="is numeric; use linear"):
            ss.scorer(data, spec)
    else:
        score = ss.scorer(data, spec)
        assert math.isfinite(score([0]) + score(range(data.n_features)))


@pytest.mark.parametrize("spec", [*CLASSIFIERS, *FOR_ANY_TARGET])
def test_a_column_that_is_the_class_scores_one_and_a_constant_one_the_baseline(spec):
    y = np.arange(50) % 5 < 2
    score = ss.scorer(table(np.column_stack([y, np.full(50, 0.1)]), y), spec)
    assert (score([0]), score([0, 1]), score([1])) == (1, 1, 0.6)


@pytest.mark.parametrize("spec", FOR_ANY_TARGET)
def test_a_score_does_not_depend_on_the_units_of_a_numeric_target(spec):
    data = mixed(numeric_target=True)
    larger = table(data.X, data.y * 1024, categorical=[2])
    assert 0.2 < ss.scorer(data, spec)(range(3)) == pytest.approx(ss.scorer(larger, spec)(range(3)))


@pytest.mark.parametrize("spec", ["logistic", "svm", "linear"])
def test_a_weak_sign_of_a_rare_class_shows_in_balanced_accuracy(spec):
    y = np.arange(600) % 20 == 0
    data = table(np.random.default_rng(0).normal(size=(600, 1)) + y[:, None], y)
    assert ss.scorer(data, spec)([0]) > 0.6


@pytest.mark.parametrize("evaluator", [plugin.name for plugin in registry.installed("evaluator")])
def test_every_strategy_runs_with_every_evaluator(evaluator):
    data, cheap = (
        mixed(n=40),
        {"forest": "forest:trees=2,cv=2", "boosting": "boosting:trees=2,cv=2"},
    )
    made = ss.make_evaluator(cheap.get(evaluator, evaluator))
    bound, score = made.bind(data), ss.scorer(data, made)
    scores = ScoreCache()  # Shared, so that each subset is fitted once.
    for strategy in registry.installed("strategy"):
        if strategy.name == "branch-and-bound" and not traits_of(bound).monotone:
            with pytest.raises(ss.StateSearchError, match="monotone"):
                ss.select(data, strategy.name, made, size=2)
            continue
        result = ss.select(data, strategy.name, made, size=2, journal=scores)
        assert (len(result.indices), result.score) == (2, score(result.indices))


@pytest.mark.parametrize("components", [1, 3, 20])
@pytest.mark.parametrize("name", ["diabetes", "wine"])
def test_pls_has_the_slopes_of_scikit_learns(name, components):
    data = ss.load(name)
    X = (data.X - data.X.mean(axis=0)) / data.X.std(axis=0)
    Y = 2 * np.eye(3)[data.y] - 1 if data.classes else data.y
    expected = PLSRegression(min(components, data.n_features), scale=False).fit(X, Y).coef_
    model = Pls(components=components).fit(data, ss.Subset(range(data.n_features)))
    assert model.estimator.coef_ == pytest.approx(expected, rel=1e-7, abs=1e-9)
