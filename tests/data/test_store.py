import pickle

import numpy as np
import pytest
from scipy import sparse

from statesearch.data.store import DenseStore, SparseStore
from statesearch.machine.deadline import checking

RNG = np.random.default_rng(0)
X = RNG.choice([0, 0, 0, 1, -2.5, np.nan], size=(40, 7))


@pytest.fixture(params=["dense", "sparse"])
def make(request):
    return DenseStore if request.param == "dense" else lambda X: SparseStore(sparse.csr_array(X))


@pytest.mark.parametrize("positions", [[], [3], [5, 0, 5], range(7), range(6, -1, -1)])
def test_columns_are_those_of_the_array(make, positions):
    store, expected = make(X), X[:, list(positions)]
    np.testing.assert_array_equal(store.columns(iter(positions)), expected)
    np.testing.assert_array_equal(store.take_columns(positions).dense, expected)


@pytest.mark.parametrize("rows", [np.array([7, 7, 2]), np.arange(40) % 3 == 0, np.arange(0)])
def test_rows_are_those_of_the_array(make, rows):
    part = make(X).take_rows(rows)
    assert (type(part), part.shape) == (type(make(X)), X[rows].shape)
    np.testing.assert_array_equal(part.dense, X[rows])


def test_blocks_cover_the_columns_in_order_with_a_checkpoint_before_each(make):
    tall, checks = np.tile(X, (10_000, 1)), []
    with checking(lambda: checks.append(1)):
        positions, values = zip(*make(tall).blocks([6, 1, 2, 4, 0]), strict=True)
    assert len(checks) == len(positions) > 1
    assert np.concatenate(positions).tolist() == [6, 1, 2, 4, 0]
    np.testing.assert_array_equal(np.hstack(values), tall[:, [6, 1, 2, 4, 0]])


def test_the_values_are_read_only_even_after_pickling_but_the_users_array_is_not(make):
    own = X.copy()
    for store in (make(own), pickle.loads(pickle.dumps(make(own)))):
        with pytest.raises(ValueError, match="read-only"):
            store.dense[0, 0] = 1
    own[0, 0] = 1


def test_a_sparse_store_adds_up_repeated_entries_and_drops_zeros_in_a_copy():
    own = sparse.coo_array(([1.0, 2.0, 0.0], ([1, 1, 0], [0, 0, 1])), shape=(2, 2))
    store = SparseStore(own)
    assert (store.matrix.nnz, store.dense.tolist(), own.nnz) == (1, [[0, 0], [3, 0]], 3)
