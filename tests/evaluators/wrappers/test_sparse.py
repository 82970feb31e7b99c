import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from scipy import sparse
from sklearn.naive_bayes import GaussianNB, MultinomialNB

import statesearch as ss
from statesearch.sklearn import SearchSelector
from tests.evaluators.filters.tables import mostly_zero, peak_bytes, table, words

NAMED = ["tree", "forest:trees=2", "svm", "boosting:trees=2", "pls"]


@pytest.mark.parametrize("spec", NAMED)
@settings(max_examples=8)
@given(forms=mostly_zero(rows=(20, 60)))
def test_sparse_and_dense_forms_of_a_table_score_alike(spec, forms):
    dense, stored = (ss.scorer(each, spec + ",:"[":" not in spec] + "cv=2") for each in forms)
    everything = range(forms[0].n_features)
    assert stored(everything) == pytest.approx(dense(everything))


@pytest.mark.parametrize("estimator", [MultinomialNB(), GaussianNB()], ids=["sparse", "dense"])
def test_an_estimator_of_ones_own_scores_both_forms_alike(estimator):
    data, wrapper = words(200, 30), ss.Wrapper(estimator, scoring="neg_log_loss")
    expected = ss.scorer(attrs.evolve(data, X=data.X), wrapper)(range(9))
    assert ss.scorer(data, wrapper)(range(9)) == pytest.approx(expected)


@pytest.mark.parametrize("spec", ["tree:max_depth=2", "svm", "svm:kernel=linear", "pls"])
@pytest.mark.parametrize("has_categories", [False, True])
def test_a_large_subset_stays_sparse_and_gives_the_dense_model(spec, has_categories):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3600)) * (rng.random((300, 3600)) < 0.02)
    X[:, 0], X[:, 1], X[:, 2] = rng.integers(3, size=300), rng.normal(size=300) + 5, 7
    y = 3 * (X[:, 0] == 1) + X[:, 1]
    X[::9, 1] = np.nan
    dense = table(X, y, [0] if has_categories else [])
    stored, learner = attrs.evolve(dense, X=sparse.csc_array(X)), ss.make_evaluator(spec)
    expected = learner.fit(dense, ss.Subset(range(3600))).predict(dense)
    found = learner.fit(stored, ss.Subset(range(3600))).predict(stored)
    assert found == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("evaluator", ["tree:max_depth=3", "pls", MultinomialNB()], ids=str)
def test_elimination_and_the_model_take_a_small_part_of_the_dense_size(evaluator):
    data, learner = words(5000, 10_000), ss.make_evaluator(evaluator)
    everything = ss.Subset(range(data.n_features))

    def work():
        learner.bind(data).details(everything)
        assert learner.fit(data, everything).score(data) > 0.8

    learner.fit(words(50, 9), ss.Subset([0]))  # Loading modules takes memory too.
    assert peak_bytes(work) < 8 * data.n_rows * data.n_features / 10


def test_an_estimator_that_needs_dense_columns_refuses_more_than_a_gigabyte():
    with pytest.raises(ss.DataError, match="needs dense columns"):
        ss.scorer(words(10_000, 20_000), "boosting")(range(20_000))


def test_the_selector_keeps_a_sparse_table_sparse():
    data = words(3000, 6000)
    X, selector = data.store.matrix.tocsr(), SearchSelector("cfs", "sfs", size=3, n_jobs=1)
    selector.fit(X[:60], data.y[:60])
    assert peak_bytes(lambda: selector.fit(X, data.y)) < 8 * data.n_rows * data.n_features / 10
    assert (selector.transform(X) != X[:, :3]).nnz == 0
