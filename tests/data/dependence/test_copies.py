import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from statesearch.data.codes import renumber
from statesearch.data.dependence import copies, groups
from statesearch.data.dependence.copies import find_equal
from statesearch.data.store import DenseStore, SparseStore
from tests.data.dependence.tables import COPIED, HONEST, copied, honest, share_kept_together

cells = st.sampled_from([0.0, -0.0, 0.0, 1.0, None])


def find_copies(X, numeric, y):
    return copies.find_copies(DenseStore(X), numeric, y)


@pytest.mark.parametrize("store", [DenseStore, SparseStore])
@given(rows=st.lists(st.lists(cells, min_size=10, max_size=10), min_size=1))
def test_equal_rows_share_a_code_and_codes_follow_the_first_rows(store, rows):
    codes = {}
    expected = [codes.setdefault(tuple(row), len(codes)) for row in rows]
    found = find_equal(store(np.array(rows, dtype=float)))
    assert (list(range(len(rows))) if found is None else found.tolist()) == expected


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), min_size=1))
def test_joined_groups_are_the_connected_components(pairs):
    from scipy.sparse import coo_array, csgraph

    first, second = np.array(pairs).T
    links = coo_array((np.ones(len(pairs)), (first, second + 31)), shape=(62, 62))
    components = csgraph.connected_components(links, directed=False)[1][first]
    assert groups.join(first, second).tolist() == renumber(components).tolist()


def test_independent_rows_are_seldom_taken_for_copies():
    tables = [honest(seed, kind) for kind in HONEST for seed in range(100, 108)]
    n_wrong = sum(groups.are_common(find_copies(X, ~labels, y), y) for X, labels, y in tables)
    assert n_wrong <= 1


@pytest.mark.parametrize("how", ["exact", "oversampled", "noise", "oversampled with noise"])
def test_copies_stay_together(how):
    shares = [
        share_kept_together(find_copies(X, ~labels, y), source)
        for X, labels, y, source in (copied(seed, how) for seed in range(100, 106))
    ]
    assert sum(share > 0.9 for share in shares) >= 5


def test_near_copies_are_found_across_the_patches_of_a_tall_table():
    rng = np.random.default_rng(0)
    source = rng.permutation(np.repeat(np.arange(3000), 3))
    X = rng.normal(size=(3000, 12))[source] + 0.05 * rng.normal(size=(9000, 12))
    codes = find_copies(X, np.ones(12, bool), rng.integers(2, size=3000)[source])
    assert share_kept_together(codes, source) > 0.99
    assert codes.max() > 2900


def test_small_tables_with_labels_free_of_noise_have_no_copies():
    n_wrong = 0
    for seed in range(40):
        X = np.random.default_rng(seed).normal(size=(80, 4))
        y = (X[:, 0] + X[:, 1] > 0).astype(np.intp)
        assert find_copies(X, np.ones(4, bool), y) is None
        n_wrong += groups.are_common(find_copies(np.maximum(X, 0), np.ones(4, bool), y), y)
    assert n_wrong <= 1  # Clipped at zero, rows crowd on the axes.


@pytest.mark.parametrize("seed", range(3))
def test_a_sparse_table_has_the_copies_of_its_dense_form(seed):
    tables = [honest(seed, kind) for kind in HONEST] + [copied(seed, how) for how in COPIED]
    for X, labels, y, *_ in tables:
        found = copies.find_copies(SparseStore(sparse.csr_array(X)), ~labels, y)
        np.testing.assert_array_equal(found, find_copies(X, ~labels, y))


def test_rows_that_share_all_but_one_column_are_no_sure_copies():
    X, labels, y, _ = copied(101, "one column")
    assert find_copies(X, ~labels, y) is None


def test_tight_classes_are_no_copies():
    rng, y = np.random.default_rng(0), np.repeat(np.arange(30), 8)
    X = rng.normal(size=(30, 6))[y] + 0.02 * rng.normal(size=(240, 6))
    assert find_copies(X, np.ones(6, bool), y) is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_columns_whose_squares_leave_the_floats_raise_no_warning(unit):
    X = unit * np.random.default_rng(0).normal(size=(200, 4))
    assert find_copies(X, np.ones(4, bool), np.arange(200) % 2) is None
