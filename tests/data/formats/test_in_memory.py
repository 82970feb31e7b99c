import decimal
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from statesearch import DataError, OptionError, Subset, load, select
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


def test_an_array_loads_without_arrow():
    code = (
        "import sys, numpy as np, statesearch as ss;"
        "ss.load(np.eye(4), ['a', 'b'] * 2, categorical=[1], row_groups=np.array(list('ppqq')));"
        "ss.load([[1, 2.5], [3, None]], [True, False]); assert 'pyarrow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "labels",
    [
        ["NA", "EMEA", "?"],
        ["yes", "Yes", "yes."],
        [" low", "low"],
        ["1", "1.0", "01"],
        ["1.1", "1.10"],
    ],
)
def test_labels_in_memory_stay_as_they_are(frame, labels):
    cells = labels * 4
    data = load(frame({"a": cells, "class": cells[::-1]}))
    assert [data.features[0].categories[int(code)] for code in data.X[:, 0]] == cells
    assert [data.classes[code] for code in data.y] == cells[::-1]


def test_a_frame_loses_the_columns_that_its_file_would(save):
    n, y = np.arange(40), np.arange(40) // 20
    frame = pd.DataFrame({"heat": n + 20, "n": n, "pay": 45_000 + n, "patient_id": n, "y": y})
    for source in frame, save(frame.to_csv(index=False)):
        assert load(source).feature_names == ("heat", "pay")


def test_many_numbers_that_a_frame_holds_as_text_are_numbers():
    power = [*map(str, range(60, 120, 3)), "?"]
    data = load(pd.DataFrame({"power": power, "y": np.arange(21) % 2}))
    np.testing.assert_array_equal(data.X[:, 0], [*range(60, 120, 3), np.nan])


@pytest.mark.parametrize("role", ["target", "row_groups", "time", "weights"])
def test_values_whose_index_is_in_another_order_are_refused(role):
    frame = pd.DataFrame({"a": [0.5, 1.5, 2.5, 3.5], "y": [0, 0, 1, 1]})
    values = pd.Series([1, 1, 2, 2])
    with pytest.raises(DataError, match=f"index of {role} .* another order"):
        load(frame, **{role: values[::-1]})
    assert load(frame, **{role: values}).n_rows == 4
    assert load(frame.set_axis([7, 8, 9, 10]), **{role: values}).n_rows == 4


def test_an_infinite_value_is_refused_by_an_evaluator_that_cannot_take_it():
    with pytest.raises(DataError, match='row 1, column "x1": the value is infinite'):
        select(load([[1, 2], [3, np.inf]], [0, 1]), "sfs", "knn")


def spectra(labels):
    X = np.random.default_rng(0).normal(size=(40, len(labels)))
    return pd.DataFrame(X, columns=labels), X[:, 3] > 0


def test_a_number_means_one_column_in_every_keyword():
    frame, y = spectra(range(2, 8))
    data = load(frame, y)
    assert set(data.feature_names) - set(load(frame, y, ignore=[3]).feature_names) == {"3"}
    assert select(data, "sfs", "lda", size=1, required=[7]).features == [7]
    with pytest.raises(OptionError, match='position of another; write "3" or "5"'):
        select(data, "sfs", "lda", required=[3])
    assert select(data, "sfs", "lda", size=1, required=[0]).features == [2]
    assert select(data, "sfs", "lda", size=1, required=Subset([3])).features == [5]
    assert select(data, "sfs", "lda", size=1, preselect="lda", keep=1).features == [5]


@pytest.mark.parametrize(
    "labels",
    [
        range(5),
        range(1, 6),
        np.arange(5) + 400.5,
        [f" {i} " for i in range(5)],
        pd.MultiIndex.from_product([["a"], range(5)]),
    ],
)
def test_a_results_features_index_the_frame(labels):
    frame, y = spectra(labels)
    result = select(load(frame, y), "sfs", "lda", size=1)
    assert frame[result.features].equals(frame.iloc[:, [3]])
    assert select(load(frame, y), "sfs", "lda", size=1, excluded=result.features).indices != [3]
    assert "1 of 5 features" in str(result)


def test_a_frames_index_is_no_feature_but_groups_or_orders_the_rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=120), "y": rng.normal(size=120).cumsum()})
    visits = load(frame.set_axis(pd.Index(np.arange(120) // 4, name="patient_id")), -1)
    assert (visits.feature_names, len(set(visits.row_groups))) == (("a",), 30)
    assert load(frame.set_axis(pd.date_range("2024", periods=120))).time is not None
    joined = load(frame.set_axis(np.arange(120) % 60))
    assert (joined.row_groups, joined.left_out) == (None, ())


def test_a_target_of_several_columns_survives_new_roles():
    data = load(load(np.eye(4), np.eye(4)[:, :2]), row_groups=[0, 0, 1, 1])
    assert data.given.target.shape == (4, 2)
