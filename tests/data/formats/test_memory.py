import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from statesearch import DataError, OptionError, load
from tests.data.tables import NAMES, ROWS, assert_is_the_table

COLUMNS = {
    name: [(float(row[i]) if i < 2 else row[i]) if row[i] else None for row in ROWS]
    for i, name in enumerate(NAMES)
}
FRAMES = {
    "dictionary": COLUMNS,
    "pandas": pd.DataFrame(COLUMNS),
    "pandas objects": pd.DataFrame(COLUMNS, dtype=object),
    "pandas text": pd.DataFrame(ROWS, columns=NAMES),
    "pandas nullable": pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas arrow": pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"),
    "pandas categories": pd.DataFrame(COLUMNS).astype({"city": "category", "class": "category"}),
    "pandas sparse": pd.DataFrame(COLUMNS).astype({"income": pd.SparseDtype(float)}),
    "polars": pl.DataFrame(COLUMNS),
    "polars categories": pl.DataFrame(COLUMNS).cast({"city": pl.Categorical}),
    "polars lazy": pl.LazyFrame(COLUMNS),
    "arrow": pa.table(COLUMNS),
    "records": pd.DataFrame(COLUMNS).to_records(index=False),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_every_kind_of_frame_gives_the_same_table(kind):
    assert_is_the_table(load(FRAMES[kind]))


@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, pl.Series, pa.array, pd.Categorical])
def test_the_target_may_be_any_sequence(wrap):
    data = load(np.eye(3), target=wrap(["b", "a", "b"]))
    assert (data.n_features, data.classes, data.y.tolist()) == (3, ("a", "b"), [1, 0, 1])


@pytest.mark.parametrize(
    "wrap", [np.array, np.ndarray.tolist, sparse.csr_array, sparse.coo_matrix, pd.DataFrame]
)
def test_an_array_keeps_every_column_in_place(wrap):
    X = np.column_stack([np.arange(30.0), np.zeros(30), np.full(30, np.nan), np.arange(30) % 4])
    data = load(wrap(X), target=np.arange(30) // 15)
    np.testing.assert_array_equal(data.X, X)
    assert data.X.flags.c_contiguous


def test_the_data_set_does_not_change_with_the_array():
    X = np.eye(3)
    data = load(X, target=[0, 1, 0])
    X[0, 0] = 9
    assert data.X[0, 0] == 1


def test_missing_is_missing_in_every_library():
    for frame in (pd.DataFrame, pl.DataFrame):
        data = load(frame({"a": ["x", None, "y"], "n": [1, None, 3], "class": [True, False, True]}))
        np.testing.assert_array_equal(data.X, [[0, 1], [np.nan, np.nan], [1, 3]])
    masked = np.ma.masked_equal([[1, 9], [2, 3]], 9)
    np.testing.assert_array_equal(load(masked, target=[0, 1]).X, [[1, np.nan], [2, 3]])


def test_a_frames_own_types_are_respected():
    frame = pd.DataFrame(
        {
            "grade": pd.Categorical([10, 2, 10]),
            "price": [decimal.Decimal("0.1"), None, decimal.Decimal(2)],
            "wait": pd.to_timedelta([1, 2, None], unit="m"),
            "day": pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-03"], utc=True),
            "tags": [[1], [2], []],
            "class": [0, 1, 0],
        }
    )
    data = load(frame)
    np.testing.assert_array_equal(data.X.T, [[1, 0, 1], [0.1, np.nan, 2], [60, 120, np.nan]])
    assert data.features[0].categories == ("2", "10")
    assert [column.name for column in data.left_out] == ["day", "tags"]


def test_a_frames_own_column_given_as_the_target_is_no_feature():
    frame = FRAMES["pandas"]
    assert_is_the_table(load(frame, target=frame["class"]))


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        (np.zeros(3), [0, 1, 0], "two dimensions"),
        ([[1, 2], [3]], [0, 1], "two dimensions"),
        (np.eye(3), [0, 1], "target has 2 values, but data has 3 rows"),
        (np.eye(3), np.ones((3, 1, 2)), "one value for each row"),
        (np.eye(2) * 1j, [0, 1], "Complex"),
        (np.empty((0, 3)), None, "no rows"),
        (np.empty((3, 0)), [0, 1, 0], "no columns"),
        (np.eye(3), [0.5, np.inf, 1], 'row 1, column "target": the value is infinite'),
        ({"a": [1, 2], "b": [1]}, None, '"b" has 1 value'),
        (pd.DataFrame(np.eye(3), columns=["a", "a", "b"]), None, 'both called "a"'),
    ],
)
def test_bad_arrays_are_refused(source, target, message):
    with pytest.raises(DataError, match=message):
        load(source, target)


def test_what_is_no_table_is_a_type_error():
    with pytest.raises(OptionError, match="cannot read a table from int") as caught:
        load(3)
    assert isinstance(caught.value, TypeError)


def test_intervals_and_periods_of_pandas_are_labels():
    age = pd.Series([10, 20, None, 40, 50, 60])
    month = pd.Series(pd.period_range("2024-01", periods=6, freq="M"))
    frame = pd.DataFrame({"band": pd.cut(age, [0, 30, 60]), "month": month})
    data = load(frame, target=pd.cut(age.fillna(5), [0, 30, 60]))
    assert data.features[0].categories == ("(0.0, 30.0]", "(30.0, 60.0]")
    assert data.y.tolist() == [0, 0, 0, 1, 1, 1]
    np.testing.assert_array_equal(data.X[:, 0], [0, 0, np.nan, 1, 1, 1])
    assert data.left_out[0].reason.startswith("dates")


def test_a_pair_is_features_and_target():
    X, y = np.arange(12.0).reshape(4, 3), ["a", "b", "a", "b"]
    for features in X, pd.DataFrame(X):
        data = load((features, y))
        assert (data.X.tolist(), data.classes) == (X.tolist(), ("a", "b"))
    with pytest.raises(DataError, match="differ in shape"):
        load([X, np.arange(4)])
