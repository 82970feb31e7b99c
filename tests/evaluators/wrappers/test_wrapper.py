import pickle

import cloudpickle
import numpy as np
import pytest
from mlxtend.feature_selection import SequentialFeatureSelector
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import f1_score, make_scorer, mean_absolute_error, recall_score
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import statesearch as ss
from statesearch.evaluators.models import ask, score_model
from statesearch.evaluators.wrappers import Wrapper
from statesearch.machine.cores import using_cores
from tests.evaluators.filters.tables import table
from tests.evaluators.wrappers.default_folds import cross_val_score
from tests.peers import working_mlxtend

SHUFFLED = ms.KFold(3, shuffle=True, random_state=1)


def rare_class(n_rare, n=40):
    y = np.arange(n) < n_rare
    return table(np.random.default_rng(0).normal(size=(n, 2)) + 2 * y[:, None], y)


@pytest.mark.parametrize("strategy", ["sfs", "sbs"])
@pytest.mark.parametrize(
    ("name", "estimator", "scoring", "cv"),
    [
        ("wine", GaussianNB(), "neg_log_loss", SHUFFLED),
        ("breast-cancer", GaussianNB(), "accuracy", 3),
        ("diabetes", LinearRegression(), "r2", 3),
        ("diabetes", LinearRegression(), "neg_mean_absolute_error", SHUFFLED),
    ],
)
def test_sequential_searches_give_mlxtends_subsets_and_scores(
    strategy, name, estimator, scoring, cv
):
    data, forward = ss.load(name).take_features(range(6)), strategy == "sfs"
    peer = SequentialFeatureSelector(
        estimator, 5 if forward else 1, forward, scoring=scoring, cv=cv
    )
    bound = {"max_size": 5} if forward else {}
    ours = ss.select(data, strategy, Wrapper(estimator, cv=cv, scoring=scoring), **bound).by_size
    with working_mlxtend():
        theirs = peer.fit(data.X, data.y).subsets_
    assert ours.keys() == theirs.keys()
    for size, step in theirs.items():
        assert tuple(ours[size].subset) == step["feature_idx"]
        assert ours[size].score == pytest.approx(step["avg_score"], rel=1e-12)


@pytest.mark.parametrize(
    ("name", "estimator"), [("wine", GaussianNB()), ("diabetes", LinearRegression())]
)
def test_a_bare_estimator_scores_as_in_cross_val_score(name, estimator):
    data = ss.load(name)
    expected = cross_val_score(estimator, data.X[:, [0, 2]], data.y).mean()
    assert ss.scorer(data, estimator)([0, 2]) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("estimator", "metric"),
    [(GaussianNB(), "roc_auc"), (RidgeClassifier(class_weight="balanced"), "balanced_accuracy")],
)
def test_a_lopsided_target_is_scored_without_a_threshold_unless_classes_are_weighed(
    estimator, metric
):
    data = rare_class(7)
    expected = cross_val_score(estimator, data.X, data.y, scoring=metric).mean()
    score = ss.scorer(data, estimator)
    assert (score.metric, score([0, 1])) == (metric, pytest.approx(expected))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("evaluator", [LogisticRegression(C=0.01), "tree:max_depth=2,min_leaf=300"])
def test_an_estimator_that_never_predicts_a_rare_class_still_finds_its_feature(
    evaluator, n_classes
):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 6))
    y = (0.9 * X[:, 4] + rng.logistic(size=2000) > 3) * rng.integers(1, n_classes, 2000)
    assert ss.select((X, y), "sfs", evaluator, size=1).indices == [4]


@pytest.mark.parametrize("is_numeric", [False, True])
def test_a_table_that_is_sorted_by_a_feature_scores_as_it_does_shuffled(is_numeric):
    rng = np.random.default_rng(0)
    X = np.sort(rng.normal(size=(600, 1)), axis=0)
    y = np.cos(3 * X[:, 0]) + 0.1 * rng.normal(size=600)
    data = table(X, y if is_numeric else y > 0)
    shuffled = ss.scorer(data.take_rows(rng.permutation(600)), "tree")([0])
    assert ss.scorer(data, "tree")([0]) == pytest.approx(shuffled, abs=0.03)
    assert ss.scorer(data, "tree:cv=5")([0]) < shuffled - 0.1


def test_equal_accuracies_are_equal_whichever_folds_hold_the_errors():
    class Echo(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            return self

        def predict(self, X):
            return X[:, 0].astype(int)

    rng, y = np.random.default_rng(0), np.arange(150) % 2
    wrong = np.column_stack([rng.permutation(150) < 37 for _ in range(12)])
    score = ss.scorer(table(y[:, None] ^ wrong, y), Echo())
    assert {score([feature]) for feature in range(12)} == {113 / 150}


def test_an_unseeded_estimator_and_splitter_are_seeded_on_copies():
    estimator = make_pipeline(StandardScaler(), ExtraTreesClassifier(1))
    splitter = ms.ShuffleSplit(3, test_size=0.5)

    def score(seed):
        return ss.scorer("breast-cancer", Wrapper(estimator, cv=splitter, seed=seed))

    first = score(0)
    assert first([0, 1]) == first([0, 1]) == score(0)([0, 1]) != score(1)([0, 1])
    assert estimator[-1].random_state is splitter.random_state is None


def test_a_splitter_inside_the_estimator_is_seeded():
    grid, splitter = {"n_neighbors": [1, 2, 3, 4]}, ms.ShuffleSplit(1, test_size=5)
    tuned = ms.GridSearchCV(KNeighborsClassifier(), grid, cv=splitter)
    assert len({ss.scorer("breast-cancer", Wrapper(tuned, cv=2))([1]) for _ in range(4)}) == 1


def test_a_generator_of_splits_serves_every_subset_and_every_search():
    iris = ss.load("iris")
    wrapper = Wrapper(GaussianNB(), cv=SHUFFLED.split(iris.X))
    expected = cross_val_score(GaussianNB(), iris.X[:, [1]], iris.y, cv=SHUFFLED).mean()
    assert [ss.scorer(iris, wrapper)([1]) for _ in range(2)] == pytest.approx([expected] * 2)
    with pytest.raises(ss.OptionError, match="fits one table only"):
        wrapper.bind(iris.take_rows(np.arange(120)))


@pytest.mark.parametrize("cv", [None, 3, ms.GroupKFold(4), ms.LeaveOneGroupOut()])
def test_a_group_of_rows_is_never_split(cv):
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.arange(160) % 20)
    X, y = (groups + rng.normal(0, 0.01, 160))[:, None], groups % 2
    nearest = KNeighborsClassifier(1)
    assert ss.scorer(ss.load(X, y, independent=True), nearest)([0]) == 1
    assert ss.scorer(ss.load(X, y, row_groups=groups), Wrapper(nearest, cv=cv))([0]) < 0.5


def test_fewer_groups_than_folds_give_fewer_folds():
    data = ss.load("diabetes")
    groups = np.arange(data.n_rows) % 3
    expected = cross_val_score(
        LinearRegression(), data.X, data.y, groups=groups, cv=ms.LeaveOneGroupOut()
    )
    score = ss.scorer(ss.load(data.X, data.y, row_groups=groups), LinearRegression())
    assert score(range(10)) == pytest.approx(expected.mean())


def test_a_table_sorted_by_its_numeric_target_is_shuffled_by_default():
    data = ss.load("diabetes")
    score = ss.scorer(data.take_rows(np.argsort(data.y)), LinearRegression())
    assert score(range(10)) > 0.4


def test_leave_one_out_gives_r2_over_all_rows():
    data, loo = ss.load("diabetes").take_rows(np.arange(20)), ms.LeaveOneOut()
    said = ms.cross_val_predict(LinearRegression(), data.X[:, [2]], data.y, cv=loo)
    expected = 1 - np.mean((said - data.y) ** 2) / data.y.var()
    assert ss.scorer(data, Wrapper(LinearRegression(), cv=loo))([2]) == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
def test_a_class_rarer_than_the_folds_counts_where_it_is_tested():
    data, estimator = rare_class(3), LogisticRegression(class_weight="balanced")
    separated = table(data.X + 10 * data.y[:, None], data.y)
    for scoring in (None, "roc_auc"):
        assert ss.scorer(separated, Wrapper(estimator, scoring=scoring))([0]) == 1


@pytest.mark.filterwarnings("error")
def test_a_class_of_one_row_is_missed_but_breaks_nothing():
    assert 0.4 < ss.scorer(rare_class(1), LogisticRegression())([0]) <= 0.5
    with pytest.raises(ss.DataError, match=r"undefined on every fold.*is in 1 of the rows"):
        ss.scorer(rare_class(1), Wrapper(GaussianNB(), scoring="roc_auc_ovo", cv="loo"))


def test_categories_reach_a_users_estimator_as_indicators():
    codes = np.arange(60) % 3
    data = table(codes[:, None], codes == 1, categorical=[0])
    assert ss.scorer(data, LogisticRegression())([0]) == 1
    assert ss.scorer(data, Wrapper(LogisticRegression(), categorical="codes"))([0]) < 0.7


def test_categories_can_reach_it_as_codes_or_in_a_frame():
    data, columns = ss.load("monk-3"), [1, 4]
    expected = cross_val_score(CategoricalNB(), data.X[:, columns], data.y, cv=SHUFFLED).mean()
    as_codes = Wrapper(CategoricalNB(), cv=SHUFFLED, categorical="codes")
    assert ss.scorer(data, as_codes)(columns) == pytest.approx(expected)
    encoder = OneHotEncoder(), make_column_selector(dtype_include="category")
    own = make_pipeline(make_column_transformer(encoder), LogisticRegression())
    framed = ss.scorer(data, Wrapper(own, cv=SHUFFLED, categorical="frame"))(columns)
    assert framed == ss.scorer(data, Wrapper(LogisticRegression(), cv=SHUFFLED))(columns)


@pytest.mark.parametrize(
    ("labels", "estimator", "scoring"),
    [
        ([1, 2], GaussianNB(), "f1"),
        ([False, True], GaussianNB(), "precision"),
        (["ill", "well"], GaussianNB(), make_scorer(f1_score, pos_label="ill")),
        (["ill", "well"], SVC(class_weight={"ill": 9, "well": 1}), "accuracy"),
    ],
)
def test_labels_mean_what_they_mean_to_scikit_learn(labels, estimator, scoring):
    data = ss.load("breast-cancer")
    X, y = data.X[:, :2], np.array(labels)[data.y]
    expected = cross_val_score(estimator, X, y, scoring=scoring, cv=2).mean()
    score = ss.scorer(ss.load(X, y), Wrapper(estimator, scoring=scoring, cv=2))
    assert score([0, 1]) == pytest.approx(expected)


def test_a_model_scores_unseen_rows_and_its_empty_subset_is_the_baseline():
    data = ss.load("diabetes")
    train, test = data.take_rows(np.arange(300)), data.take_rows(np.arange(300, 442))
    wrapper = Wrapper(KNeighborsRegressor(), scoring="neg_mean_absolute_error")
    said = KNeighborsRegressor().fit(train.X[:, [2, 8]], train.y).predict(test.X[:, [2, 8]])
    for subset, expected in [([2, 8], said), ([], np.full(142, train.y.mean()))]:
        model = wrapper.fit(train, ss.Subset(subset))
        assert model.predict(test) == pytest.approx(expected)
        assert model.score(test) == pytest.approx(-mean_absolute_error(test.y, expected))
        assert model.metric == "neg_mean_absolute_error"


def test_a_model_gives_each_row_its_credit():
    data = rare_class(8)
    train, test = data.take_rows(np.arange(0, 40, 2)), data.take_rows(np.arange(1, 40, 2))
    said = GaussianNB().fit(train.X, train.y).predict(test.X)
    model = Wrapper(GaussianNB(), scoring="balanced_accuracy").fit(train, ss.Subset([0, 1]))
    assert ask(model, test, "credit").tolist() == (said == test.y).tolist()
    assert model.score(test) == pytest.approx(recall_score(test.y, said, average="macro"))
    assert score_model(Wrapper(GaussianNB()).fit(train, ss.Subset()), test) == 0.5


def test_a_bound_wrapper_survives_pickling_with_a_lambda_inside():
    estimator = make_pipeline(FunctionTransformer(lambda X: X**2), GaussianNB())
    score = Wrapper(estimator).bind(ss.load("iris"))
    assert pickle.loads(cloudpickle.dumps(score))(ss.Subset([1])) == score(ss.Subset([1]))


def test_the_repr_holds_every_setting_and_no_address():
    def long_pipeline(depth=3, weights=None, seed=0):
        steps = [FunctionTransformer(lambda X: X, kw_args={"w": weights}) for _ in range(60)]
        tree = DecisionTreeClassifier(max_depth=depth, random_state=np.random.RandomState(seed))
        return repr(Wrapper(make_pipeline(*steps[:30], tree, *steps[30:], GaussianNB())))

    ones, nearly = np.ones(5000), np.where(np.arange(5000) == 2500, 2.0, 1.0)
    others = [{"depth": 4}, {"seed": 1}, {"weights": ones}, {"weights": nearly}]
    assert long_pipeline() == long_pipeline()
    assert "0x" not in long_pipeline()
    assert len({long_pipeline(), *(long_pipeline(**each) for each in others)}) == 5
    assert repr(Wrapper(SVC(C=2), cv=3)) == (
        "Wrapper(estimator=SVC(C=2), categorical='one-hot', cv=3, scoring=None, seed=0)"
    )


@pytest.mark.parametrize(
    ("name", "estimator", "options", "message"),
    [
        ("iris", LinearRegression(), {}, 'is a regressor.*task="regression"'),
        ("diabetes", GaussianNB(), {}, "is a classifier"),
        ("iris", StandardScaler(), {}, "a fit and a predict"),
        ("iris", GaussianNB, {}, r"GaussianNB\(\), and not its class"),
        ("iris", GaussianNB(), {"scoring": "acuracy"}, 'did you mean "accuracy"'),
        ("iris", GaussianNB(), {"scoring": "r2"}, "holds classes"),
        ("iris", GaussianNB(), {"scoring": "f1"}, "f1 does not suit"),
        ("iris", GaussianNB(), {"scoring": f1_score}, "make_scorer"),
        ("iris", GaussianNB(), {"scoring": ["accuracy"]}, "one name"),
        ("iris", SVC(), {"scoring": "neg_log_loss"}, "needs class probabilities"),
        ("iris", GaussianNB(), {"cv": 1}, "at least 2"),
        ("iris", GaussianNB(), {"cv": "five"}, "whole number or a splitter"),
        ("iris", GaussianNB(), {"cv": [1, 2]}, "pairs of training and test rows"),
        ("iris", GaussianNB(), {"cv": ms.GroupKFold()}, "load the table with row_groups"),
    ],
)
def test_a_mistake_gets_a_message_that_says_what_to_do(name, estimator, options, message):
    with pytest.raises(ss.StateSearchError, match=message):
        ss.scorer(name, Wrapper(estimator, **options))([0])


def test_an_estimator_that_refuses_missing_values_is_told_the_column():
    data = rare_class(20)
    X = data.X.copy()
    X[3, 1] = np.nan
    data = table(X, data.y)
    with pytest.raises(ss.DataError, match=r'column "x1" has missing.*such as tree'):
        ss.scorer(data, LogisticRegression())([0, 1])
    assert ss.scorer(data, DecisionTreeClassifier())([0, 1]) > 0.7


def test_an_estimator_that_would_take_every_core_keeps_within_n_jobs(monkeypatch):
    monkeypatch.setattr("statesearch.evaluators.wrappers.fitting.count_cores", lambda: 8)
    wrapper, iris = Wrapper(KNeighborsClassifier(n_jobs=-1)), ss.load("iris")
    for n_jobs, expected in [(1, 1), (8, -1)]:
        with using_cores(n_jobs):
            assert wrapper.fit(iris, ss.Subset([0])).estimator.n_jobs == expected
