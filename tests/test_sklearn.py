import pickle

import attrs
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from sklearn.cluster import KMeans
from sklearn.datasets import load_diabetes, load_iris, load_wine
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import statesearch as ss
from statesearch.evaluators.wrappers import Wrapper
from statesearch.sklearn import RelevanceSelector, SearchSelector

WINE = load_wine(return_X_y=True)
IRIS = load_iris(return_X_y=True)


class Counting(GaussianNB):
    """Counts the fits of all its clones, and is interrupted at one of them."""

    fits = 0
    interrupt_at = None

    def fit(self, X, y):
        Counting.fits += 1
        if Counting.fits == Counting.interrupt_at:
            raise KeyboardInterrupt
        return super().fit(X, y)


@pytest.fixture
def counting():
    Counting.fits, Counting.interrupt_at = 0, None
    return Counting()


def patients():
    """`scanner` tells the patient, and so the label, unless a patient's rows stay together."""
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.arange(200) % 20)
    y = groups % 2
    X = {"scanner": groups + rng.normal(0, 0.01, 200), "marker": 2.5 * y + rng.normal(size=200)}
    return pd.DataFrame(X), y, groups


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "selector",
    [
        SearchSelector(),
        SearchSelector("cfs"),
        SearchSelector(GaussianNB(), "sfs", size=1, cv=2),
    ],
    ids=["auto", "filter", "estimator"],
)
def test_it_passes_scikit_learns_checks(selector):
    assert sum(check["status"] == "passed" for check in check_estimator(selector)) > 30


def test_it_takes_every_keyword_of_a_search_with_the_same_default():
    ours = SearchSelector().get_params()
    of_select = {"strategy", "evaluator", "preselect", "keep"}
    its_own = {"cv", "scoring", "task", "categorical", "include", "independent"}
    assert ours.keys() == attrs.fields_dict(ss.Settings).keys() | of_select | its_own
    keywords = {name: ours[name] for name in attrs.fields_dict(ss.Settings)}
    assert ss.Settings.from_keywords(keywords) == ss.Settings()


def test_it_keeps_what_select_chooses():
    X, y = WINE
    options = {"max_size": 3, "required": [1], "excluded": [6]}
    selector = SearchSelector(GaussianNB(), "sfs", cv=2, scoring="f1_macro", **options).fit(X, y)
    expected = ss.select("wine", "sfs", Wrapper(GaussianNB(), cv=2, scoring="f1_macro"), **options)
    assert selector.result_.states == expected.states
    assert selector.get_support(indices=True).tolist() == expected.indices
    assert np.array_equal(pickle.loads(pickle.dumps(selector)).transform(X), X[:, expected.indices])


def test_cv_and_scoring_reach_a_named_estimator_and_are_refused_for_a_filter():
    selector = SearchSelector("lda", "sfs", size=1, cv=3, scoring="f1_macro").fit(*IRIS)
    assert selector.result_.evaluator == "lda:cv=3,scoring=f1_macro"
    with pytest.raises(ss.OptionError, match="cv can be given with an estimator only"):
        selector.set_params(evaluator="cfs", scoring=None).fit(*IRIS)
    with pytest.raises(NotFittedError):
        selector.transform(IRIS[0])


@pytest.mark.parametrize("evaluator", [None, "auto"])
def test_cv_is_refused_when_the_evaluator_is_left_open(evaluator):
    with pytest.raises(ss.OptionError, match="can be given with an estimator only"):
        SearchSelector(evaluator, cv=3).fit(*IRIS)


def test_auto_and_named_searches_share_a_folder_and_each_gives_what_select_does(tmp_path):
    pairs = [("knn", None), (None, None), (None, "sfs"), ("auto", "sfs"), (None, "auto")]
    for evaluator, strategy in [*pairs, (GaussianNB(), "auto"), (GaussianNB(), None)]:
        result = SearchSelector(evaluator, strategy, journal=tmp_path).fit(*IRIS).result_
        expected = ss.select(ss.load(*IRIS), strategy, evaluator)
        assert (result.states, result.chosen_by) == (expected.states, expected.chosen_by)


def test_a_regressor_makes_a_target_of_few_whole_numbers_an_amount():
    X, y = load_diabetes(return_X_y=True)
    selector = SearchSelector(LinearRegression(), "sfs", size=1).fit(X, (y // 100).astype(int))
    assert selector.result_.metric == "r2"


def test_labels_that_differ_in_case_are_different_classes():
    selector = SearchSelector(size=1).fit(IRIS[0], np.array(["b", "a", "A"])[IRIS[1]])
    assert selector.result_.score == SearchSelector(size=1).fit(*IRIS).result_.score


def test_a_frame_keeps_its_names_and_types_and_an_identifier_shifts_nothing():
    rng = np.random.default_rng(0)
    colour = rng.choice(["red", "green", "blue"], 90)
    X = pd.DataFrame({"id": [f"p{i}" for i in range(90)], "noise": rng.normal(size=90)})
    X["colour"] = pd.Categorical(colour)
    selector = SearchSelector("entropy").set_output(transform="pandas")
    with pytest.warns(UserWarning, match='column "id" is never selected'):
        kept = selector.fit_transform(X, colour == "green")
    pd.testing.assert_frame_equal(kept, X[["colour"]])
    assert selector.get_feature_names_out().tolist() == selector.result_.features == ["colour"]
    assert selector.result_.indices == [2]


@pytest.mark.filterwarnings('ignore:column "when" is never selected')
def test_a_column_of_dates_does_not_stop_the_others_from_becoming_an_array():
    X = pd.DataFrame({"when": pd.date_range("2020-01-01", periods=150), "width": IRIS[0][:, 3]})
    assert np.array_equal(SearchSelector().fit_transform(X, IRIS[1]), IRIS[0][:, [3]])


def test_a_polars_frame_goes_in_and_comes_out():
    X = pl.DataFrame(IRIS[0], schema=list("abcd"))
    selector = SearchSelector("cfs", required="a", size=2).set_output(transform="polars")
    assert selector.fit_transform(X, IRIS[1]).equals(X.select("a", "d"))


def test_a_pipeline_that_imputes_takes_missing_values_that_it_never_saw():
    estimator = make_pipeline(SimpleImputer(), GaussianNB())
    selector = SearchSelector(estimator, "sfs", size=1, cv=2).fit(*IRIS)
    assert np.isnan(selector.transform(np.full((2, 4), np.nan))).all()


@pytest.mark.parametrize("evaluator", ["knn", KNeighborsClassifier(1)])
def test_groups_stay_together(evaluator):
    X, y, groups = patients()
    selector = SearchSelector(evaluator, size=1)
    assert selector.fit(X, y).result_.features == ["scanner"]
    assert selector.fit(X, y, groups=groups).result_.features == ["marker"]


def test_routed_groups_reach_it_without_a_request():
    X, y, groups = patients()
    pipeline = make_pipeline(SearchSelector(size=1), GaussianNB())
    with sklearn.config_context(enable_metadata_routing=True):
        run = cross_validate(
            pipeline, X, y, cv=GroupKFold(3), params={"groups": groups}, return_estimator=True
        )
    assert [fitted[0].result_.features for fitted in run["estimator"]] == [["marker"]] * 3


def test_ctrl_c_keeps_the_best_so_far_and_the_journal_resumes(counting, tmp_path):
    selector = SearchSelector(counting, "sfs", max_size=2, cv=2, journal=tmp_path / "scores")
    Counting.interrupt_at = 41
    with pytest.raises(KeyboardInterrupt):
        selector.fit(*WINE)
    assert selector.result_.stopped == "interrupted"
    assert selector.transform(WINE[0]).shape == (178, 2)
    selector.fit(*WINE)
    # 25 subsets, of which 20 were done; and the journal checks two.
    assert Counting.fits - 41 == 2 * (5 + 2)
    assert selector.result_.states == selector.set_params(journal=None).fit(*WINE).result_.states


def test_one_journal_serves_every_fold_and_estimator_of_a_grid_search(counting, tmp_path):
    selector = SearchSelector(counting, "sfs", size=2, cv=2, journal=tmp_path / "scores")
    grid = {"searchselector__evaluator__var_smoothing": [1e-9, 1.0]}
    search = GridSearchCV(make_pipeline(selector, GaussianNB()), grid, cv=2, error_score="raise")
    first, fits = search.fit(*IRIS).cv_results_["mean_test_score"], Counting.fits
    assert search.fit(*IRIS).cv_results_["mean_test_score"].tolist() == first.tolist()
    # Five searches of seven subsets, and then only the journals' two checks each.
    assert (fits, Counting.fits - fits) == (5 * 7 * 2, 5 * 2 * 2)


def test_parallel_clones_on_the_same_rows_share_a_journal(counting, tmp_path):
    selector = SearchSelector(counting, "sfs", size=2, cv=2, journal=tmp_path / "scores")
    same_fold_twice = [next(KFold(shuffle=True, random_state=0).split(WINE[0]))] * 2
    pipeline = make_pipeline(selector, GaussianNB())
    with joblib.parallel_config("threading"):
        cross_val_score(pipeline, *WINE, cv=same_fold_twice, n_jobs=2, error_score="raise")
    assert Counting.fits == 2 * (25 + 2)


def test_a_journal_that_select_began_is_used_as_it_is(counting, tmp_path):
    ss.select(ss.load(*IRIS), "sfs", counting, journal=tmp_path / "run.journal")
    fits = Counting.fits
    SearchSelector(counting, "sfs", journal=tmp_path / "run.journal").fit(*IRIS)
    assert Counting.fits - fits == 2 * 5


def test_a_repeated_column_is_named():
    frame = pd.DataFrame(np.eye(4), columns=["a", "b", "a", "c"])
    with pytest.raises(ss.DataError, match='"a"'):
        SearchSelector().fit(frame, [0, 1, 0, 1])


@pytest.mark.parametrize("dependence", ["groups", "time"])
def test_an_inner_splitter_that_would_leak_is_refused(dependence):
    patient = np.repeat(np.arange(20), 4)
    X, y = np.random.default_rng(0).normal(size=(80, 2)), patient % 2
    leaking, whole = KFold(4, shuffle=True), GroupKFold(4)
    with pytest.raises(ss.OptionError, match="inflate"):
        SearchSelector("lda", cv=leaking).fit(X, y, **{dependence: patient})
    assert SearchSelector("lda", cv=whole).fit(X, y, **{dependence: patient}).get_support().any()


def test_copies_do_not_inflate_the_score_under_a_users_splitter():
    rng = np.random.default_rng(0)
    X, y = np.repeat(rng.normal(size=(100, 2)), 3, axis=0), np.repeat(rng.integers(2, size=100), 3)
    assert SearchSelector("tree", cv=KFold(5, shuffle=True)).fit(X, y).result_.score < 0.7


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_mixed_columns_keep_their_types(library, output):
    columns = {"a": IRIS[0][:, 0], "n": IRIS[1], "flag": IRIS[1] > 0, "word": ["x", "y"] * 75}
    X, expected = (
        {"pandas": pd, "polars": pl}[each].DataFrame(columns) for each in (library, output)
    )
    selector = SearchSelector("cfs", "sfs", excluded="a", size=3).fit(X, IRIS[1])
    with sklearn.config_context(transform_output=output):
        assert selector.transform(X).equals(expected[["n", "flag", "word"]])
    assert (
        selector.set_output(transform=output).transform(X).equals(expected[["n", "flag", "word"]])
    )


def test_a_clone_waits_for_a_journal_file_that_another_holds(tmp_path):
    journal = tmp_path / "run.journal"
    ss.select(ss.load(*WINE), "sfs", GaussianNB(), size=1, journal=journal)
    clones = [SearchSelector(GaussianNB(), "sfs", size=2, journal=journal) for _ in range(3)]
    fitted = joblib.Parallel(3, "threading")(joblib.delayed(each.fit)(*WINE) for each in clones)
    assert {tuple(each.result_.indices) for each in fitted} == {(0, 6)}


@pytest.mark.parametrize("estimator", [KMeans(2, random_state=0), PCA(1)])
def test_an_unsupervised_estimator_needs_no_target(estimator):
    X = WINE[0][:, :2]
    expected = cross_val_score(estimator, X, cv=2).mean()
    selector = SearchSelector(estimator, "sbs", size=2, cv=2).fit(X)
    assert selector.result_.score == pytest.approx(expected)


def test_an_arrow_table_goes_in_and_an_array_comes_out():
    X = pa.table(dict(zip("abcd", IRIS[0].T, strict=True)))
    kept = SearchSelector(GaussianNB(), "sfs", size=1).fit_transform(X, IRIS[1])
    assert np.array_equal(kept, IRIS[0][:, [3]])


def test_independent_rows_keep_the_folds_of_cross_val_score_although_they_repeat():
    X, y = np.tile(WINE[0][:, :2], (2, 1)), np.tile(WINE[1], 2)
    selector = SearchSelector(KNeighborsClassifier(1), "sbs", size=2, cv=5, independent=True)
    expected = cross_val_score(KNeighborsClassifier(1), X, y).mean()
    assert selector.fit(X, y).result_.score == pytest.approx(expected)
    assert selector.set_params(independent=False).fit(X, y).result_.score < expected - 0.1


@pytest.mark.parametrize("strategy", [None, "sfs"])
def test_scoring_steers_the_default(strategy):
    X, y = WINE[0][:, :5], WINE[1] == 1
    found = SearchSelector(strategy=strategy, scoring="neg_log_loss").fit(X, y).result_
    assert found.states == ss.select((X, y), strategy, scoring="neg_log_loss").states
    assert found.states != ss.select((X, y), strategy).states


def test_the_relevance_selector_keeps_what_is_needed_or_all_that_is_relevant():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 7))
    X[:, 2], X[:, 3] = -X[:, 1], X[:, 0] + rng.normal(size=300)
    y = X[:, 0] + X[:, 1] + rng.normal(size=300)
    needed = RelevanceSelector(required=[6]).fit(X, y).get_support(indices=True).tolist()
    assert needed in ([0, 1, 6], [0, 2, 6])
    assert np.array_equal(RelevanceSelector(weak=True).fit_transform(X, y), X[:, :4])


@pytest.mark.filterwarnings("ignore:No features were selected")
def test_the_relevance_selector_passes_scikit_learns_checks():
    assert sum(check["status"] == "passed" for check in check_estimator(RelevanceSelector())) > 30


def test_a_relevance_fit_that_fails_leaves_no_earlier_answer():
    selector = RelevanceSelector().fit(*IRIS)
    with pytest.raises(ss.OptionError):
        selector.set_params(fdr=7).fit(*WINE)
    with pytest.raises(NotFittedError):
        selector.get_support()
