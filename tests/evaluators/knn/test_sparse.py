"""A sparse table gives the scores and predictions of its dense form, and stays sparse."""

import tracemalloc
from unittest import mock

import attrs
import numpy as np
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier

from statesearch import Subset
from statesearch.data.dataset import Dataset, Feature
from statesearch.errors import DataError
from statesearch.evaluators.knn import Knn
from statesearch.evaluators.knn.definition import prepared_data
from tests.evaluators.knn.tables import flipped, problems


def both_forms(data, rng):
    X = np.where(rng.random(data.X.shape) < rng.choice([0.03, 0.15, 0.4, 1]), data.X, 0)
    return attrs.evolve(data, X=X), attrs.evolve(data, X=scipy.sparse.csc_array(X))


def as_if_large(data, rng):
    """Only a few columns of a large table may be dense at once."""
    most = rng.integers(data.n_features)
    return mock.patch.multiple(
        prepared_data, SMALL_IF_DENSE=data.n_rows * most, DENSE_CELLS_A_VALUE=0
    )


@settings(max_examples=200)
@given(
    problems(n_features=(3, 5, 17), n_rows=(4, 9, 30, 70, 140)),
    st.sampled_from(["vote"] * 3 + ["first"]),
)
def test_both_forms_give_the_same_scores(problem, ties):
    data, knn, rng = problem
    (dense, sparse), knn = both_forms(data, rng), attrs.evolve(knn, ties=ties)
    base, free = np.split(rng.permutation(data.n_features), [rng.integers(data.n_features)])
    base, twin = Subset(base), knn.twin(dense)
    subsets = [base, Subset(free), Subset(range(data.n_features))]
    with flipped(rng), as_if_large(data, rng):
        scorer = knn.bind(sparse)
        assert scorer.score_many(subsets).tolist() == list(map(twin, subsets))
        assert scorer(free[:1]) == knn.twin(sparse)(free[:1]) == twin(free[:1])
        if ties == "vote":
            assert scorer.score_added(base, free).tolist() == [twin(base | {f}) for f in free]
            removed = scorer.score_removed(base, np.array(base.positions[:3], int))
            assert removed.tolist() == [twin(base - {f}) for f in base.positions[:3]]


@settings(max_examples=80)
@given(problems(n_rows=(9, 30, 70)), st.sampled_from(["vote", "first"]))
def test_both_forms_give_the_same_predictions(problem, ties):
    data, knn, rng = problem
    knn, subset = attrs.evolve(knn, k=min(knn.k, 4), ties=ties), Subset(range(data.n_features))
    forms, rows = both_forms(data, rng), np.arange(data.n_rows)

    def said(train, test):
        model = knn.fit(train.take_rows(rows[::2]), subset)
        ask = model.predict_proba if data.classes else model.predict
        return ask(test.take_rows(rows[1::2])).tolist()

    try:
        expected = said(forms[0], forms[0])
    except DataError:  # A test row can be too far from training rows that barely differ.
        return
    with flipped(rng), as_if_large(data, rng):
        assert said(forms[1], forms[1]) == said(*forms) == said(*forms[::-1]) == expected


def test_a_table_of_words_is_searched_and_predicted_in_a_tenth_of_its_dense_size():
    rng, shape = np.random.default_rng(0), (2000, 40_000)
    places = rng.integers(shape[0], size=60_000), (shape[1] * rng.random(60_000) ** 3).astype(int)
    X, y = scipy.sparse.csc_array((rng.random(60_000), places), shape), rng.integers(2, size=2000)
    features = tuple(Feature(f"w{i}") for i in range(shape[1]))
    data, knn = (
        Dataset(X=X, y=y, features=features, classes=("a", "b"), copies=None),
        Knn(scale="none"),
    )
    train, test = data.take_rows(np.arange(1600)), data.take_rows(np.arange(1600, 2000))

    def work():
        added = knn.bind(data).score_added(Subset([1, 2]), np.arange(3, shape[1]))
        return added, knn.fit(train, Subset(range(shape[1]))).predict(test)

    work()  # This compiles.
    tracemalloc.start()
    try:
        added, predicted = work()
        assert tracemalloc.get_traced_memory()[1] < 0.8 * shape[0] * shape[1]
    finally:
        tracemalloc.stop()
    assert added[[0, 500]].tolist() == [knn.twin(data)([1, 2, f]) for f in (3, 503)]
    assert (
        predicted.tolist()
        == KNeighborsClassifier(1).fit(X[:1600], y[:1600]).predict(X[1600:]).tolist()
    )
