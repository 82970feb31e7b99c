import numpy as np
import pandas as pd
import pytest
import sklearn
from lightgbm import LGBMRegressor
from sklearn.base import clone
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error, r2_score
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import statesearch as ss
from statesearch.sklearn import SearchSelector
from tests.evaluators.wrappers.default_folds import cross_val_score

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 2))
HEAVY = np.arange(120) % 4 == 0  # These rows hold 97% of the weight, and follow column 1.
Y, W = np.where(HEAVY, X[:, 1], X[:, 0]), np.where(HEAVY, 100.0, 1.0)


def mixed(task, **keywords):
    frame = pd.DataFrame({"a": X[:, 0], "b": np.where(HEAVY, np.nan, X[:, 1])})
    frame["c"] = np.array(list("xyz"))[np.arange(120) % 3]
    y = Y + (frame["c"] == "x")
    return ss.load(frame, y if task == "regression" else y > 0.5, **keywords)


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("spec", ["tree", "svm", "forest:trees=3", "boosting:trees=3", "pls"])
def test_whole_weights_give_the_fit_of_repeated_rows(spec, task):
    counts = np.random.default_rng(1).integers(4, size=120)
    plain, learner, subset = mixed(task), ss.make_evaluator(spec), ss.Subset(range(3))
    repeated = learner.fit(plain.take_rows(np.repeat(np.arange(120), counts)), subset)
    weighted = learner.fit(mixed(task, weights=counts), subset)
    assert weighted.predict(plain) == pytest.approx(repeated.predict(plain))
    assert (weighted.predict(plain) != learner.fit(plain, subset).predict(plain)).any()


def test_fractional_weights_give_pls_the_fit_of_whole_ones():
    counts, subset = np.random.default_rng(1).integers(4, size=120), ss.Subset(range(3))
    whole, fractions = (mixed("regression", weights=each) for each in (counts, counts / 7))
    learner = ss.make_evaluator("pls")
    expected = learner.fit(whole, subset).predict(whole)
    assert learner.fit(fractions, subset).predict(whole) == pytest.approx(expected)


@pytest.mark.parametrize("spec", ["tree", "svm", "forest:trees=5", "boosting:trees=9", "pls"])
def test_fractional_weights_change_the_choice(spec):
    assert SearchSelector(spec, "sfs", size=1).fit(X, Y).result_.indices == [0]
    selector = SearchSelector(spec, "sfs", size=1).fit(
        X, Y, sample_weight=W * np.linspace(1, 2, 120)
    )
    assert selector.result_.indices == [1]


@pytest.mark.parametrize(
    ("scoring", "metric"),
    [("r2", r2_score), ("neg_mean_absolute_error", lambda *a, **k: -mean_absolute_error(*a, **k))],
)
def test_weights_reach_every_step_of_a_pipeline_and_the_score(scoring, metric):
    pipeline, scores = make_pipeline(StandardScaler(), Ridge(500)), []
    for train, test in KFold(3).split(X):
        rows = np.repeat(train, W[train].astype(int))
        said = clone(pipeline).fit(X[rows], Y[rows]).predict(X[test])
        scores.append(metric(Y[test], said, sample_weight=W[test]))
    wrapper = ss.Wrapper(pipeline, cv=3, scoring=scoring)
    for routing in (False, True):
        with sklearn.config_context(enable_metadata_routing=routing):
            found = ss.scorer(ss.load(X, Y, weights=W), wrapper)([0, 1])
        assert found == pytest.approx(np.mean(scores))


@pytest.mark.parametrize("request_", [True, "importance"])
def test_routed_weights_reach_an_estimator_that_requests_them(request_):
    params = {"sample_weight" if request_ is True else request_: W}

    def fitted(selector):
        return make_pipeline(selector, model).fit(X, Y, **params)[0]

    with sklearn.config_context(enable_metadata_routing=True):
        model = Ridge().set_fit_request(sample_weight=request_)
        model.set_score_request(sample_weight=request_)
        ours = fitted(SearchSelector(model, "sfs", size=1))
        peer = fitted(SequentialFeatureSelector(model, n_features_to_select=1))
        expected = cross_val_score(model, X[:, [1]], Y, params=params).mean()
    assert ours.get_support().tolist() == peer.get_support().tolist() == [False, True]
    assert ours.result_.score == pytest.approx(expected)


def test_routed_weights_pass_by_an_estimator_that_declines_them():
    with sklearn.config_context(enable_metadata_routing=True):
        declining = Ridge().set_fit_request(sample_weight=False)
        declining.set_score_request(sample_weight=False)
        final = Ridge().set_fit_request(sample_weight=True)
        for evaluator, chosen in [(declining, [0]), ("pls", [1])]:
            pipeline = make_pipeline(SearchSelector(evaluator, "sfs", size=1), final)
            assert pipeline.fit(X, Y, sample_weight=W)[0].result_.indices == chosen


def test_what_cannot_honour_weights_refuses_them():
    data = ss.load(X, Y, weights=W)
    with pytest.raises(ss.OptionError, match=r"KNeighborsRegressor\.fit takes no sample_weight"):
        ss.scorer(data, KNeighborsRegressor())
    with pytest.raises(ss.OptionError, match="scoring=<lambda> takes no sample_weight"):
        ss.scorer(data, ss.Wrapper(Ridge(), scoring=lambda model, X, y: 0))


def test_fit_params_for_each_row_follow_the_folds_as_in_cross_val_score():
    params = {"sample_weight": W}
    expected = cross_val_score(Ridge(), X[:, [1]], Y, params=params).mean()
    wrapper = ss.Wrapper(Ridge(), fit_params=params)
    assert ss.scorer((X, Y), wrapper)([1]) == pytest.approx(expected)
    expected = cross_val_score(Ridge(), X[30:, [1]], Y[30:], params={"sample_weight": W[30:]})
    part = ss.load(X, Y).take_rows(np.arange(30, 120))
    assert ss.scorer(part, wrapper)([1]) == pytest.approx(expected.mean())
    assert repr(wrapper) != repr(ss.Wrapper(Ridge(), fit_params={"sample_weight": W[::-1]}))


@pytest.mark.filterwarnings("ignore:.*eval_set.*deprecated")
def test_a_table_among_the_fit_params_is_cut_to_the_subset():
    frame = pd.DataFrame(X, columns=["a", "b"])
    train, apart = frame[:90], frame[90:]
    booster = LGBMRegressor(early_stopping_round=2, verbose=-1, n_jobs=1)
    params = {"eval_set": [(apart[["a"]], Y[90:])]}
    expected = cross_val_score(booster, train[["a"]], Y[:90], cv=2, params=params).mean()
    selector = SearchSelector(booster, "sfs", size=1, cv=2)
    found = selector.fit(train, Y[:90], eval_set=[(apart, Y[90:])]).result_
    assert (found.features, found.score) == (["a"], pytest.approx(expected))
    with pytest.raises(ss.OptionError, match="fit got eval_set"):
        SearchSelector("cfs").fit(train, Y[:90], eval_set=[])


@pytest.mark.parametrize(
    "weights", [np.arange(120) % 3 + 2.0, np.exp(X[:, 0])], ids=["whole", "any"]
)
@pytest.mark.parametrize("spec", ["tree", "svm", "forest:trees=3", "boosting:trees=3", "pls"])
def test_the_unit_of_the_weights_changes_no_score(spec, weights):
    scores = [
        ss.scorer(ss.load(X[:, :1], Y, weights=weights * unit), spec)([0])
        for unit in (1, 1e-7, 3e8)
    ]
    assert scores == pytest.approx([scores[0]] * 3, abs=1e-3)


@pytest.mark.parametrize(
    "spec", ["tree", "svm", "forest:trees=3,max_depth=3", "boosting:trees=3", "pls"]
)
def test_the_unit_of_the_target_changes_no_score(spec):
    expected = ss.scorer((X[:, :1], Y), spec)([0])
    for target in (Y * 1e-12, Y * 1e40, Y + 1e9):
        assert ss.scorer((X[:, :1], target), spec)([0]) == pytest.approx(expected, abs=1e-3)


def test_a_frequency_table_counts_as_its_rows_however_many_they_are():
    counts = np.random.default_rng(1).integers(1000, 9000, size=120)
    model = ss.make_evaluator("ridge:alpha=100").fit(ss.load(X, Y, weights=counts), ss.Subset([0]))
    scores = StandardScaler().fit_transform(X[:, :1], sample_weight=counts)
    expected = Ridge(100).fit(scores, Y, counts).predict(scores)
    assert model.predict(ss.load(X, Y)) == pytest.approx(expected)
