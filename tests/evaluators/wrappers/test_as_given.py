"""What works in cross_val_score gives the same score here."""

import threading
import warnings

import attrs
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_selection import VarianceThreshold
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import _safe_indexing

import statesearch as ss
from statesearch.sklearn import SearchSelector
from tests.evaluators.wrappers.default_folds import cross_val_score

N = 60
Z = np.random.default_rng(0).normal(size=(N, 4))
CODES = (Z[:, 0] + Z[:, 1] > 0).astype(int) + (Z[:, 2] > 0.5)
WORDS = np.array(["b", "NA", "a"])[np.digitize(Z[:, 1], [-0.5, 0.5])]
MIXED = pd.DataFrame({"x": Z[:, 0], "word": WORDS, "flag": Z[:, 2] > 0.5, "noise": Z[:, 3]})

TABLES = {
    "floats": Z,
    "float32": Z.astype(np.float32),
    "sparse": sparse.csr_matrix(np.where(np.arange(4) == 1, Z > 0, Z)),
    "gaps": pd.DataFrame(np.where(Z > 1.5, np.nan, Z), columns=list("abcd")),
    "infinite": np.where(Z > 1.8, np.inf, Z),
    "booleans": MIXED.drop(columns="word").assign(other=Z[:, 1] > 0),
    "nullable": MIXED.assign(word=(Z[:, 1] * 9).round()).convert_dtypes(),
    "text": MIXED.set_axis(np.arange(N)[::-1]),
    "categories": MIXED.astype({"word": pd.CategoricalDtype(["b", "unused", "a", "NA"])}),
    "numbered categories": MIXED.assign(word=pd.Categorical(np.digitize(Z[:, 1], [-1, 0, 1]))),
    "polars": pl.DataFrame({name: column.tolist() for name, column in MIXED.items()}),
}
LABELS = [
    [0, 1, 2],
    [10, -1, 2],
    [2.0, 1.0, 7.0],
    [True, False, False],
    ["NA", "EMEA", "APAC"],
    ["1", "0", "1.0"],
    ["True", "False", "False"],
    [" low", "Z", "a"],
    ["10", "9", "9"],
]


def by_type(final):
    is_number = make_column_selector(dtype_include="number")
    others = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer((StandardScaler(), is_number), remainder=others)
    return make_pipeline(columns, final)


class Witness(ClassifierMixin, BaseEstimator):
    """Its predictions depend on the types that it is given, and its fit returns nothing."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.turn_ = len(f"{type(X)} {getattr(X, 'dtypes', None)} {getattr(X, 'dtype', None)}")

    def predict(self, X):
        return self.classes_[(np.arange(X.shape[0]) // 3 + self.turn_) % len(self.classes_)]


ESTIMATORS = [
    GaussianNB(),
    KNeighborsClassifier(4),
    LogisticRegression(),
    DecisionTreeClassifier(max_depth=2, random_state=1),
    HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=5, random_state=1),
    LGBMClassifier(n_estimators=2, min_child_samples=5, verbose=-1, n_jobs=1, random_state=1),
    by_type(LogisticRegression()),
    Witness(),
]
SCORINGS = ["accuracy", "balanced_accuracy", "neg_log_loss", "roc_auc", "f1", "f1_macro", "own"]
SPLITTERS = [2, ms.StratifiedShuffleSplit(2, test_size=0.4, random_state=3)]


@settings(max_examples=120)
@given(
    st.sampled_from(sorted(TABLES)),
    st.sampled_from(LABELS),
    st.sampled_from([np.asarray, list, pd.Series, pd.Categorical]),
    st.sampled_from(ESTIMATORS),
    st.sampled_from(SCORINGS),
    st.sampled_from(SPLITTERS),
    st.sets(st.integers(0, 3), min_size=1).map(sorted),
    st.booleans(),
)
def test_what_works_in_cross_val_score_scores_the_same(
    table, labels, container, estimator, scoring, cv, columns, through_selector
):
    X, y = TABLES[table], container([labels[code] for code in CODES])
    if isinstance(X, pd.DataFrame) and isinstance(y, pd.Series):
        y.index = X.index  # A target whose labels come in another order is refused.
    if scoring == "own":
        scoring = make_scorer(f1_score, labels=[labels[1]], average="micro")
    how = {"cv": cv, "scoring": scoring}
    with warnings.catch_warnings(action="ignore"):
        try:
            part = _safe_indexing(X, columns, axis=1)
            expected = cross_val_score(estimator, part, y, error_score="raise", **how).mean()
        except (ValueError, TypeError, AttributeError):
            return
        if through_selector:
            only = {"start": columns, "size": len(columns), **how}
            found = SearchSelector(estimator, "sfs", **only).fit(X, y).result_.score
        else:
            found = ss.scorer(ss.load(X, y), ss.Wrapper(estimator, **how))(columns)
    assert found == pytest.approx(expected, rel=1e-6)


def test_booleans_are_not_doubled():
    X, y = pd.DataFrame(Z > 0, columns=list("abcd")), CODES > 0
    how = {"cv": 3, "scoring": "neg_log_loss"}
    expected = cross_val_score(GaussianNB(), X[["a", "b"]], y, **how).mean()
    found = SearchSelector(GaussianNB(), "sfs", size=2, **how).fit(X, y).result_
    assert (found.features, found.score) == (["a", "b"], pytest.approx(expected))


@pytest.mark.parametrize("labels", [["0", "1"], ["False", "True"], [" low", " high"], ["x", "NA"]])
def test_a_scorer_finds_the_label_as_it_was_spelled(labels):
    y, scoring = np.array(labels)[CODES.clip(0, 1)], make_scorer(f1_score, pos_label=labels[1])
    expected = cross_val_score(GaussianNB(), Z[:, :2], y, scoring=scoring).mean()
    for evaluator in (GaussianNB(), "naive-bayes"):
        found = SearchSelector(evaluator, "sfs", start=[0, 1], size=2, scoring=scoring).fit(Z, y)
        assert found.result_.score == pytest.approx(expected)


def test_text_that_an_estimator_refuses_becomes_indicators_beside_single_booleans():
    encoded = pd.get_dummies(MIXED, columns=["word"])
    expected = cross_val_score(LogisticRegression(), encoded, CODES, scoring="neg_log_loss")
    wrapper = ss.Wrapper(LogisticRegression(), scoring="neg_log_loss")
    assert ss.scorer((MIXED, CODES), wrapper)(range(4)) == pytest.approx(expected.mean(), rel=1e-4)


def test_numbers_that_are_declared_labels_become_indicators():
    X = pd.DataFrame({"code": np.arange(N) % 3, "noise": Z[:, 0]})
    data = ss.load(X, X["code"] == 1, categorical="code")
    assert ss.scorer(data, LogisticRegression())(["code", "noise"]) == 1


class OnlyCodes(GaussianNB):
    """As XGBoost's classifier."""

    def fit(self, X, y):
        if set(y) != set(range(len(set(y)))):
            raise ValueError("Invalid classes inferred from unique values of y")
        return super().fit(X, y)


@pytest.mark.parametrize("labels", [["well", "ill"], [1, 2]])
def test_labels_become_codes_for_an_estimator_that_takes_no_others(labels):
    y = np.array(labels)[CODES.clip(0, 1)]
    for scoring in ("accuracy", "roc_auc", make_scorer(f1_score, pos_label=labels[0])):
        expected = cross_val_score(GaussianNB(), Z, y, scoring=scoring).mean()
        found = ss.scorer((Z, y), ss.Wrapper(OnlyCodes(), scoring=scoring))(range(4))
        assert found == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_the_estimator_says_whether_whole_numbers_are_classes_or_amounts():
    expected = cross_val_score(LinearRegression(), Z, CODES).mean()
    assert ss.scorer((Z, CODES), LinearRegression())(range(4)) == pytest.approx(expected)
    X, y = np.arange(200.0)[:, None] % 100 + np.arange(200)[:, None] / 999, np.arange(200) % 100
    data = ss.load(X, y, task="regression", independent=True)
    assert ss.scorer(data, ss.Wrapper(KNeighborsClassifier(1), cv=2))([0]) == 1


def test_a_target_of_several_columns_reaches_an_estimator_that_takes_it():
    Y = (Z[:, [1, 3]] > 0).astype(int)
    expected = cross_val_score(KNeighborsClassifier(), Z[:, [1, 3]], Y, cv=3).mean()
    for target in (Y, pd.DataFrame(Y)):
        found = SearchSelector(KNeighborsClassifier(), "exhaustive", size=2, cv=3).fit(Z, target)
        assert (found.result_.indices, found.result_.score) == ([1, 3], pytest.approx(expected))
    for evaluator in ("knn", "cfs", "tree", None):
        with pytest.raises(ss.DataError, match="a table of 2 columns"):
            ss.select((Z, Y), "sfs", evaluator)


class Survival(BaseEstimator):
    def fit(self, X, y):
        self.inner_ = LinearRegression().fit(X[y["event"]], np.log(y["time"][y["event"]]))

    def predict(self, X):
        return self.inner_.predict(X)

    def score(self, X, y):
        return self.inner_.score(X, np.log(y["time"]))


def test_a_survival_record_passes_through_or_is_refused_as_what_it_is():
    y = np.rec.fromarrays([Z[:, 0] > -1, np.exp(Z[:, 2])], names="event,time")
    found = ss.select((Z, y), "sfs", Survival(), size=1)
    assert (found.indices, found.score) == ([2], pytest.approx(1))
    with pytest.raises(ss.DataError, match="fields event, time, as in survival"):
        ss.select((Z, y), "sfs", "knn")


def test_infinite_values_are_refused_by_name_where_they_cannot_be_taken():
    X = Z.copy()
    X[7, 2] = -np.inf
    with pytest.raises(ss.DataError, match=r'row 7, column "x2".*infinite'):
        ss.select((X, CODES), "sfs", "knn")
    with pytest.raises(ss.StateSearchError, match='column "x2" has infinite values'):
        ss.select((X, CODES), "sfs", GaussianNB())
    assert ss.load(X, CODES).fingerprint != ss.load(np.where(X < -99, np.nan, X), CODES).fingerprint


def test_a_column_transformer_keeps_the_names_that_a_subset_has():
    def pipeline(numbers, words):
        parts = (StandardScaler(), numbers), (OneHotEncoder(), words)
        return make_pipeline(make_column_transformer(*parts), LogisticRegression())

    score = ss.scorer((MIXED, CODES), pipeline(["x", "noise"], ["word", "flag"]))
    for numbers, words in [(["x"], []), ([], ["word"]), (["noise"], ["flag"])]:
        expected = cross_val_score(pipeline(numbers, words), MIXED, CODES).mean()
        assert score(numbers + words) == pytest.approx(expected)


def test_a_list_of_categorical_columns_is_cut_to_the_subset():
    X = MIXED.assign(word=np.digitize(Z[:, 1], [-1, 0, 1]))
    booster = HistGradientBoostingClassifier(max_iter=2, categorical_features=["word"])
    plain = HistGradientBoostingClassifier(max_iter=2)
    expected = cross_val_score(plain, X[["x"]], CODES).mean()
    assert ss.scorer((X, CODES), booster)(["x"]) == pytest.approx(expected)


def test_an_estimator_that_needs_several_columns_guides_a_forward_search_up_to_them():
    X = np.random.default_rng(1).normal(size=(N, 9))
    y = X[:, 7] + X[:, 8] + 0.1 * Z[:, 0]
    found = ss.select((X, y), "sfs", PLSRegression(5), max_size=6)
    assert {7, 8} == set(found.by_size[2].subset) < set(found.indices)
    expected = cross_val_score(PLSRegression(5), X[:, found.indices], y, error_score="raise")
    assert found.score == pytest.approx(expected.mean())
    assert ss.select((X, y), "best-first", PLSRegression(5)).size >= 5


def test_a_subset_that_the_estimator_refuses_loses_and_the_search_goes_on():
    X, estimator = np.c_[np.ones(N), Z], make_pipeline(VarianceThreshold(), GaussianNB())
    with pytest.warns(UserWarning, match="minus infinity: No feature"):
        found = ss.select((X, CODES), "sfs", estimator, size=2)
    assert (found.states[0].score, 0 in found.indices) == (-np.inf, False)
    with pytest.raises(ss.EvaluatorError, match="var_smoothing"):
        ss.select((X, CODES), "sfs", GaussianNB(var_smoothing=-1))


class Net:
    def fit(self, X, y):
        self.inner = LogisticRegression().fit(X, y)

    def predict(self, X):
        return self.inner.predict_proba(X)[:, 1:]


class Locked(RegressorMixin):
    def __init__(self):
        self.lock = threading.Lock()

    fit = predict = None


@pytest.mark.parametrize(
    ("estimator", "scoring", "message"),
    [
        (Net(), None, "Net.predict gives probabilities"),
        (Net(), "f1_macro", "needs Net to inherit"),
        (Locked(), None, "Locked cannot be copied"),
        (GaussianNB(), lambda *_: {"f1": 1, "auc": 1}, "one score, but <lambda> gives f1, auc"),
        (GaussianNB(), "roc_auc", "3 classes; use roc_auc_ovr"),
        (GaussianNB(), "f1", "3 classes; use f1_macro"),
        (GaussianNB(), "recall", "3 classes; use recall_macro"),
    ],
)
def test_what_cannot_work_is_refused(estimator, scoring, message):
    y = CODES if isinstance(estimator, GaussianNB) else CODES.clip(0, 1)
    with pytest.raises(ss.StateSearchError, match=message):
        ss.select((Z, y), "sfs", ss.Wrapper(estimator, scoring=scoring))


@pytest.mark.parametrize("table", ["categories", "text", "polars", "float32", "sparse", "nullable"])
def test_a_model_takes_new_rows_in_another_form_as_it_took_the_training_rows(table):
    data = ss.load(TABLES[table], CODES)
    takes_frame = hasattr(TABLES[table], "iloc")
    estimator = by_type(LogisticRegression()) if takes_frame else LogisticRegression()
    if table == "polars":
        columns = make_column_transformer((OneHotEncoder(), ["word"]), remainder="passthrough")
        estimator = make_pipeline(columns, estimator)
    model = ss.Wrapper(estimator).fit(data, ss.Subset(range(4)))
    expected = estimator.fit(TABLES[table], CODES).predict_proba(TABLES[table])
    assert model.predict_proba(data) == pytest.approx(expected)
    assert model.predict_proba(attrs.evolve(data, given=None)) == pytest.approx(expected)


def test_groups_give_the_folds_that_scikit_learn_gives_them():
    groups = np.array(list("qwertyuiopas"))[np.arange(N) % 12]
    for cv in (ms.GroupKFold(3), ms.GroupShuffleSplit(2, random_state=0)):
        expected = cross_val_score(GaussianNB(), Z, CODES, groups=groups, cv=cv).mean()
        selector = SearchSelector(GaussianNB(), "sbs", size=4, cv=cv, scoring="accuracy")
        assert selector.fit(Z, CODES, groups=groups).result_.score == pytest.approx(expected)


def test_a_scorer_sees_the_targets_own_index_and_type():
    def scoring(model, X, y):
        return y.index[0] + X.index[-1] + (y.dtype == np.int16)

    X = TABLES["gaps"].set_axis(np.arange(N) + 500)
    y, tree = (X["a"].fillna(2) * 99).astype(np.int16), DecisionTreeRegressor()
    expected = cross_val_score(tree, X, y, scoring=scoring).mean()
    assert ss.scorer((X, y), ss.Wrapper(tree, scoring=scoring))(range(4)) == expected


@pytest.mark.parametrize("table", ["floats", "float32", "sparse", "booleans"])
def test_added_columns_and_another_target_reach_the_estimator(table):
    new = np.random.default_rng(1).normal(size=(N - 9, 1))
    data = ss.load(TABLES[table], CODES).take_rows(np.arange(9, N))
    grown = data.with_columns(new, ["new"]).with_target(2 * new[:, 0])
    found = ss.select(grown, "sfs", LinearRegression(), size=1)
    assert (found.features, found.score) == (["new"], pytest.approx(1))
