"""A subset scores as under an estimator that was set up for its columns alone."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from lightgbm import LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import statesearch as ss
from statesearch.sklearn import SearchSelector
from tests.evaluators.wrappers.default_folds import cross_val_score

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(150, 4)), columns=list("abcd")).assign(
    e=RNG.integers(6, size=150)
)
Y = np.sin(2 * X.b) - X.d + X.b * X.d + 2 * (X.e % 2) + 0.1 * RNG.normal(size=150)
KEPT = ["b", "d", "e"]


def tree(**settings):
    return DecisionTreeRegressor(max_depth=4, random_state=0, **settings)


def boosted(**settings):
    return HistGradientBoostingRegressor(max_iter=4, min_samples_leaf=5, **settings)


def light(**settings):
    few = {"n_estimators": 4, "min_child_samples": 5, "min_data_per_group": 5}
    return LGBMRegressor(n_jobs=1, verbose=-1, random_state=0, **few, **settings)


def scaled(**settings):
    return make_pipeline(StandardScaler(), tree(**settings))


def tuned(monotonic_cst):
    return GridSearchCV(tree(), {"monotonic_cst": monotonic_cst}, cv=2)


def near(V):
    return KNeighborsRegressor(metric="seuclidean", metric_params={"V": np.array(V, float)})


def encoded(columns):
    return make_pipeline(
        make_column_transformer((OneHotEncoder(), columns), remainder="passthrough"), Ridge()
    )


CASES = [
    (tree, "monotonic_cst", [1, 0, 1, -1, 0], [0, -1, 0]),
    (scaled, "monotonic_cst", np.array([1, 0, 1, 1, 0]), [0, 1, 0]),
    (tuned, "monotonic_cst", [[0, 1, 0, 1, 0], [1, -1, 1, 1, 0]], [[1, 1, 0], [-1, 1, 0]]),
    (boosted, "monotonic_cst", {"a": 1, "d": 1}, {"d": 1}),
    (boosted, "categorical_features", [4], [2]),
    (boosted, "categorical_features", [False] * 4 + [True], [2]),
    (boosted, "interaction_cst", [{0, 1}, {2}, {3, 4}], [{0}, {1, 2}]),
    (light, "monotone_constraints", [0, 1, 0, 1, 0], [1, 1, 0]),
    (light, "monotone_constraints", "0,1,0,1,0", [1, 1, 0]),
    (light, "interaction_constraints", [[0, 1], [3, 4]], [[0], [1, 2]]),
    (light, "feature_contri", [1, 0.1, 1, 0.5, 1], [0.1, 0.5, 1]),
    (near, "V", [1, 2, 3, 4, 5], [2, 4, 5]),
    (encoded, "columns", [4], [2]),
    (encoded, "columns", [-1], [2]),
    (encoded, "columns", slice(4, 5), [2]),
]


@pytest.mark.parametrize(("make", "name", "given", "cut"), CASES)
def test_a_parameter_follows_its_columns(make, name, given, cut):
    expected = cross_val_score(make(**{name: cut}), X[KEPT], Y).mean()
    assert ss.scorer((X, Y), make(**{name: given}))(KEPT) == pytest.approx(expected)


def test_positions_pass_over_the_target_and_reach_the_keywords_of_fit():
    expected = cross_val_score(light(), X[KEPT], Y, params={"categorical_feature": [2]}).mean()
    data = ss.load(pd.concat([Y.rename("y"), X], axis=1), target="y")
    wrapper = ss.Wrapper(light(), fit_params={"categorical_feature": [4]})
    assert ss.scorer(data, wrapper)(KEPT) == pytest.approx(expected)


@pytest.mark.parametrize(
    "estimator",
    [
        RidgeCV(alphas=[1e4, 1e3, 0.1, 1e5, 1e6]),
        make_pipeline(MinMaxScaler((0, 9)), Ridge()),
        make_pipeline(PCA(2), tree(monotonic_cst=[0, 1])),
    ],
)
def test_numbers_that_are_not_for_the_tables_columns_stay_whole(estimator):
    expected = cross_val_score(estimator, X[KEPT], Y).mean()
    assert ss.scorer((X, Y), estimator)(KEPT) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("estimator", "fault"),
    [
        (light(monotone_constraints=[1, 0]), "has 2 values for 5 columns"),
        (light(monotone_constraints="0:1,3:-1"), "is the text"),
        (boosted(categorical_features=[7]), "names position 7"),
        (make_pipeline(SelectKBest(k=2), tree(monotonic_cst=[1, 0])), "that SelectKBest makes"),
    ],
)
def test_what_cannot_follow_is_refused_with_advice(estimator, fault):
    with pytest.raises(ss.OptionError, match=f"{fault}.*position.*name the columns"):
        ss.select((X, Y), "sfs", estimator)


class CopiesItsList(Ridge):
    """As CatBoost does, which `clone` refuses."""

    def __init__(self, cat_features):
        super().__init__()
        self.cat_features = list(cat_features) if isinstance(cat_features, list) else cat_features

    def fit(self, X, y):
        self.seen_ = list(X[list(self.cat_features)])
        return Ridge.fit(self, X, y)


def test_a_list_that_the_estimator_copies_is_cloned_and_cut():
    model = ss.Wrapper(CopiesItsList(["a", "e"])).fit(ss.load(X, Y), ss.Subset([1, 4]))
    assert model.estimator.seen_ == ["e"]


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_groups_reach_an_inner_tuner(routing, in_pipeline):
    groups, folds = np.arange(150) % 15, GroupKFold(3)
    tuner = GridSearchCV(Ridge(), {"alpha": [0.1, 30]}, cv=GroupKFold(2))
    estimator = make_pipeline(StandardScaler(), tuner) if in_pipeline else tuner
    with sklearn.config_context(enable_metadata_routing=True):
        expected = cross_val_score(estimator, X, Y, cv=folds, params={"groups": groups}).mean()
    with sklearn.config_context(enable_metadata_routing=routing):
        selector = SearchSelector(estimator, "sbs", size=5, cv=folds).fit(X, Y, groups=groups)
    assert selector.result_.score == pytest.approx(expected)


class Stretching(KNeighborsRegressor):
    """No list of known names holds its parameter."""

    def __init__(self, stretch):
        super().__init__()
        self.stretch = stretch

    def fit(self, X, y):
        return super().fit(X * self.stretch, y)


def test_a_value_for_each_column_under_an_unknown_name_fails_its_subsets_and_says_so():
    with pytest.warns(UserWarning, match="Stretching fails on some subsets"):
        assert ss.scorer((X, Y), Stretching([1, 2, 3, 4, 5]))(KEPT) == -np.inf
