"""A sparse table stays sparse, and holds what its dense form does."""

import io
import tracemalloc

import arff
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from statesearch import DataError, load
from statesearch.data.description import describe
from statesearch.data.load import load_like
from statesearch.data.writing import write_selection
from tests.data.tables import assert_same


def words(n_rows, n_columns, seed=0):
    """Three values a row, and one in the last column so that every format knows the width."""
    rng = np.random.default_rng(seed)
    columns = np.r_[n_columns - 1, rng.integers(n_columns, size=3 * n_rows - 1)]
    values = rng.integers(1, 99, 3 * n_rows) / 8
    X = sparse.csr_array((values, (np.arange(3 * n_rows) // 3, columns)), (n_rows, n_columns))
    return sparse.csr_matrix(X), np.arange(n_rows) % 2


def saved(write):
    write(file := io.BytesIO())
    return io.BytesIO(file.getvalue())


def as_arff(X, y):
    header = "".join(f"@attribute w{i} numeric\n" for i in range(X.shape[1]))
    rows = (
        "".join(f"{i} {v}," for i, v in zip(row.indices, row.data, strict=True))
        + f"{X.shape[1]} {label}"
        for row, label in zip(X, y, strict=True)
    )
    body = "".join(f"{{{row}}}\n" for row in rows)
    return io.BytesIO(f"@relation r\n{header}@attribute c {{0,1}}\n@data\n{body}".encode())


def as_frame(X, y):
    frame = pd.DataFrame.sparse.from_spmatrix(X, columns=[f"w{i}" for i in range(X.shape[1])])
    return frame.assign(label=y)


FORMS = {
    "pair": lambda X, y: (X, y),
    "coo with the target last": lambda X, y: sparse.hstack([X, y[:, None]], "coo"),
    "frame": as_frame,
    "npz": lambda X, y: saved(lambda f: sparse.save_npz(f, sparse.hstack([X, y[:, None]]))),
    "mat": lambda X, y: saved(lambda f: savemat(f, {"X": X, "Y": y})),
    "libsvm": lambda X, y: saved(lambda f: dump_svmlight_file(X, y, f, zero_based=False)),
    "arff": as_arff,
}


@pytest.mark.parametrize("form", FORMS)
def test_nothing_makes_a_sparse_table_dense(form, tmp_path):
    def use(first, second):
        data = load(first)
        describe(data)
        write_selection(data, range(data.n_features), tmp_path / "out.arff")
        return data, load_like(data, second), load(data, ignore=[0])

    use(*(FORMS[form](*words(20, 30)) for _ in range(2)))  # Imports take memory too.
    (X, y), (other, _) = words(3000, 4000), words(3000, 4000, seed=1)
    sources = FORMS[form](X, y), FORMS[form](other, y)
    tracemalloc.start()
    try:
        found = use(*sources)
        assert tracemalloc.get_traced_memory()[1] < 3000 * 4000 * 8 / 4
    finally:
        tracemalloc.stop()
    for data, expected in zip(found, (X, other, X[:, 1:]), strict=True):
        assert data.store.is_sparse
        assert (data.store.matrix != expected).nnz == 0
        assert data.y.tolist() == y.tolist()


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from([(), (1,), (0, 3)]), st.sampled_from([None, 2]))
def test_sparse_and_dense_forms_load_and_are_described_alike(seed, categorical, ignore):
    rng = np.random.default_rng(seed)
    X = rng.choice([0, 0, 0, -1.5, 2, np.nan], (12, 5))
    X[:, 4] = rng.choice([0, 7])
    y = np.r_[0, 1, rng.choice([0, 1, np.nan], 10)]
    options = {"categorical": categorical, "ignore": ignore, "independent": True}
    dense, thin = (load(each, y, **options) for each in (X, sparse.csr_array(X)))
    assert_same(thin, dense)
    assert describe(thin) == describe(dense)


def test_a_new_table_is_stored_as_the_first_one_is():
    X, y = words(20, 8)
    dense, thin = load(X.toarray(), y), load(X, y)
    for first, source in (dense, X), (thin, X.toarray()), (thin, pd.DataFrame(X.toarray())):
        new = load_like(first, source, y)
        assert new.store.is_sparse == first.store.is_sparse
        assert_same(new, dense)
    rows = load_like(thin, X[:, [2, 5]], features=[2, 5], labelled=False)
    assert rows.store.is_sparse
    np.testing.assert_array_equal(rows.columns([2, 5]), dense.columns([2, 5]))


def test_a_target_may_be_a_sparse_column():
    assert load(np.eye(3), sparse.csr_array([[0], [7], [0]])).y.tolist() == [0, 1, 0]


def test_a_frame_may_mix_sparse_and_other_columns():
    frame = pd.get_dummies(pd.Series(["id", "no", "date"] * 5), sparse=True)
    frame.insert(1, "town", ["p", "q", None, "p", "q"] * 3)
    frame["gaps"] = pd.arrays.SparseArray([np.nan, 2.5, np.nan] * 5)
    data = load(frame, np.arange(15) % 2)
    assert (data.store.is_sparse, data.feature_names) == (True, tuple(frame))
    np.testing.assert_array_equal(data.X[1:3], [[0, 1, 0, 1, 2.5], [1, np.nan, 0, 0, np.nan]])


def test_the_data_set_does_not_change_with_the_matrix(tmp_path):
    X = sparse.csc_array(np.eye(3))
    data = load(X, [0, 1, 0])
    X.data[:] = 9
    write_selection(data, [0], tmp_path / "out.csv")
    assert data.X.max() == load(tmp_path / "out.csv").X.max() == 1


ARFF = """@relation r
@attribute name string
@attribute n numeric
@attribute seen {no,yes}
@attribute town {Oslo,Bern}
@attribute class {ham,spam}
@data
{0 a,1 2.5,4 spam}
{0 a,2 yes}
{0 b,3 Bern,1 ?}
{0 b,2 ?}
{0 b}
"""


@pytest.mark.parametrize("extension", ["arff", "csv", "parquet", "xlsx"])
def test_a_sparse_arff_reads_and_writes_as_another_library_reads_it(extension, save, tmp_path):
    data = load(save(ARFF))
    rows = arff.loads(ARFF)["data"]
    assert data.store.is_sparse
    np.testing.assert_array_equal(data.X, load(rows).X)
    assert [data.classes[code] for code in data.y] == [row[-1] for row in rows]
    write_selection(data, [1, 2, 3], path := tmp_path / f"out.{extension}")
    assert_same(load(path), data.take_features([1, 2, 3]))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("{1 two}", 'line 13, column "n": "two" is no number'),
        ("{1 inf}", 'line 13, column "n": the value is infinite'),
        ("{2 maybe}", 'line 13, column "seen": "maybe" is not among'),
    ],
)
def test_a_bad_value_in_a_sparse_arff_has_its_line(row, message, save):
    with pytest.raises(DataError, match=message):
        load(save(ARFF + row + "\n{}\n{}\n"))


def test_limits_count_the_stored_values():
    wide = load(sparse.eye_array(40_000, format="csr"), np.arange(40_000) % 2)
    assert wide.store.shape == (40_000, 40_000)
    with pytest.raises(DataError, match="the limits are"):
        load(sparse.coo_array((10**9, 2)))
