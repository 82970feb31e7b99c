import pickle

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.model_selection import RepeatedKFold, cross_val_score

import statesearch as ss
from statesearch import testing
from statesearch.evaluators.trees import ExtraTrees, kernels
from statesearch.machine.cores import share, using_cores
from tests.evaluators.trees import plain


def everything(data):
    return ss.Subset(range(data.n_features))


def by_each_route(work):
    tuned = work()
    with pytest.MonkeyPatch.context() as patch:
        for name in ("grow", "mean_of_trees", "cost_of_detours"):
            patch.setattr(kernels, name, getattr(plain, name))
        return work(), tuned


def assert_routes_agree(data, evaluator):
    def work():
        scorer, subset = evaluator.bind(data), everything(data)
        said = evaluator.fit(data, subset).predict_proba(data)
        return scorer(subset), scorer.details(subset).importances.tolist(), said.tolist()

    defined, tuned = by_each_route(work)
    assert defined == tuned


@given(testing.datasets(), st.integers(0, 3), st.booleans())
def test_the_kernels_grow_the_trees_of_the_definition(data, seed, weighted):
    if weighted:
        data = attrs.evolve(data, weights=np.arange(data.n_rows) % 3 + 0.5)
    scoring = "d2_brier_score" if data.classes else "r2"
    assert_routes_agree(data, ExtraTrees(scoring=scoring, trees=6, seed=seed))


@pytest.mark.parametrize("shape", [(60, 700), (9000, 3)])
def test_the_routes_agree_on_several_windows_and_on_sampled_rows(shape):
    rng = np.random.default_rng(0)
    X = rng.poisson(0.3, shape).astype(float)
    data = ss.load(X, target=X[:, 0] + rng.normal(size=len(X)), independent=True)
    assert_routes_agree(data, ExtraTrees(trees=3))


@pytest.mark.parametrize(
    ("name", "peer"),
    [("breast-cancer", ExtraTreesClassifier), ("diabetes", ExtraTreesRegressor)],
)
def test_the_score_is_near_that_of_scikit_learn(name, peer):
    data = ss.load(name)
    folds = RepeatedKFold(n_splits=3, n_repeats=4, random_state=0)
    theirs = cross_val_score(
        peer(30, min_samples_split=4, random_state=0), data.X, data.y, cv=folds
    )
    ours = ExtraTrees(trees=90).bind(data)(everything(data))
    assert ours == pytest.approx(theirs.mean(), abs=0.03)


def test_importances_find_features_that_matter_only_together():
    X = np.random.default_rng(0).normal(size=(400, 12))
    data = ss.load(X, target=X[:, 3] * X[:, 8] > 0)
    assert ss.select(data, "rfe:step=0.25", "extra-trees:scoring=d2_brier_score").indices == [3, 8]


def test_a_row_is_never_predicted_from_its_own_group():
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(80), 4)
    X = rng.normal(size=(80, 5))[patient] + rng.normal(scale=0.01, size=(320, 5))
    y = rng.integers(2, size=80)[patient]
    score = {
        name: ss.scorer(ss.load(X, target=y, **how), "extra-trees")(range(5))
        for name, how in {"leak": {"independent": True}, "grouped": {"row_groups": patient}}.items()
    }
    assert score["leak"] > 0.9
    assert score["grouped"] < 0.65


def test_a_row_of_no_weight_teaches_nothing():
    X = np.random.default_rng(0).normal(size=(200, 2))
    y, honest = X[:, 0] > 0, np.arange(200) < 60
    data = ss.load(X, target=np.where(honest, y, ~y), weights=1.0 * honest)
    assert ss.scorer(data, "extra-trees")([0, 1]) > 0.85
    assert (ExtraTrees().fit(data, ss.Subset([0, 1])).predict(data) == y).mean() > 0.9


@pytest.mark.parametrize("column", [lambda x: 1.7e12 + x, lambda x: x * 1e-200, lambda x: 4.0**x])
def test_only_the_order_of_a_column_s_values_matters(column):
    x = np.random.default_rng(0).integers(20, size=(150, 1)).astype(float)
    y = x[:, 0] % 3 == 0
    scores = [
        ss.scorer(ss.load(X, target=y, independent=True), "extra-trees:scoring=neg_log_loss")([0])
        for X in (x, column(x))
    ]
    assert scores[0] == scores[1]


def test_a_model_can_be_stored():
    data = ss.load("wine")
    model = pickle.loads(pickle.dumps(ExtraTrees().fit(data, ss.Subset([6, 9, 12]))))
    assert (model.predict(data) == data.y).mean() > 0.97


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_model_of_a_tall_table_learns_from_every_row(task):
    # One leaf holds all of a tree's rows, so the model predicts the mean of those that it saw.
    y = np.random.default_rng(0).integers(2, size=3 * 32_768)
    data = ss.load(np.zeros((len(y), 1)), target=y, task=task, independent=True)
    model = ExtraTrees(trees=3).fit(data, ss.Subset([0]))
    assert model.predict_proba(data.take_rows([0]))[0, -1] == pytest.approx(y.mean(), abs=1e-12)


def many_classes(n_rows, n_classes):
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    X = rng.normal(size=(n_rows, 4)) + 3 * rng.normal(size=(n_classes, 4))[y]
    return ss.load(X, target=y, task="classification", independent=True)


def test_the_routes_agree_on_many_classes():
    assert_routes_agree(many_classes(1200, 150), ExtraTrees(scoring="d2_brier_score", trees=12))


def test_the_routes_agree_where_a_node_s_targets_add_up_to_zero():
    X = np.random.default_rng(0).normal(size=(90, 2))
    data = ss.load(X, target=np.arange(90) % 3 - 1.0, task="regression", independent=True)
    assert_routes_agree(data, ExtraTrees())


def test_a_model_s_size_does_not_grow_with_the_classes():
    few, many = (
        len(pickle.dumps(ExtraTrees(trees=3).fit(many_classes(2000, n), ss.Subset([0]))))
        for n in (50, 500)
    )
    assert many < 1.5 * few


@pytest.mark.parametrize(("shape", "task"), [((900, 700), "regression"), ((9000, 9), None)])
def test_threads_grow_the_same_trees(shape, task):
    X = np.random.default_rng(0).poisson(0.3, shape).astype(float)
    data = ss.load(X, target=(X[:, 0] + X[:, 1] ** 2).clip(0, 3), task=task, independent=True)

    def details(n_jobs):
        with using_cores(n_jobs):
            return ExtraTrees().bind(data).details(everything(data))

    one, many = details(1), details(3)
    assert one.importances.tolist() == many.importances.tolist()
    assert one.losses.tolist() == many.losses.tolist()


def test_one_scorer_serves_many_threads():
    scorer = ExtraTrees(scoring="d2_brier_score").bind(ss.load("wine"))
    subsets = [ss.Subset([at % 13, (at + 5) % 13]) for at in range(40)]
    with using_cores(4):
        assert share(scorer, subsets) == list(map(scorer, subsets))
