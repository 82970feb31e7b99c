import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score

from statesearch import DataError, Dataset, Feature, Schema, Wrapper, load, scorer
from statesearch.resampling.outer_folds import outer_splits
from tests.data.tables import assert_same

FEATURES = (Feature("a"), Feature("b", "categorical", ("p", "q")))
FIELDS = {"X": [[0.5, 0], [1.5, 1]], "y": [0, 1], "features": FEATURES, "classes": ("no", "yes")}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": [0.5, 1.5]}, "two dimensions"),
        ({"X": [["a", 0], ["b", 1]]}, "must hold numbers"),
        ({"X": [[np.inf, 0], [1, 1]]}, '"a" has an infinite'),
        ({"X": [[0, 0], [1, 2]]}, '"b" must hold positions'),
        ({"features": FEATURES[:1]}, "each of the 1 features"),
        ({"features": ("a", "b")}, "Feature objects"),
        ({"features": FEATURES[:1] * 2}, 'two features are called "a"'),
        ({"y": [0]}, "each of the 2 rows"),
        ({"y": [0, 2]}, "index the 2 classes"),
        ({"y": ["no", "yes"]}, "finite numbers"),
        ({"y": [0.5, np.nan], "classes": ()}, "finite numbers"),
        ({"weights": np.array([1, -1])}, "0 or more"),
    ],
)
def test_a_data_set_refuses_what_does_not_fit(change, message):
    with pytest.raises(DataError, match=message):
        Dataset(**FIELDS | change)


def test_a_part_remembers_nothing_that_was_derived_from_the_whole():
    data = Dataset(**FIELDS)
    assert (data.feature_names, len(data.fingerprint)) == (("a", "b"), 64)
    assert data.take_features([1]).feature_names == ("b",)
    assert data.take_rows(np.array([1, 0])).fingerprint != data.fingerprint


def test_a_schema_encodes_its_table_as_load_does(orchard):
    data = load(orchard)
    assert_same(Schema.infer(orchard).encode(orchard), data)
    assert_same(Schema.of(data).encode(orchard), data)


RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(60, 3)).astype(np.float32), RNG.normal(size=(60, 2)).astype(np.float32)
Y = X[:, 0] + NEW[:, 1] + RNG.normal(size=60)
COLUMNS = dict(zip("abc", X.T, strict=True))
CONTAINERS = {
    "array": X,
    "float64": X.astype(float),
    "sparse": sparse.csr_matrix(X),
    "pandas": pd.DataFrame(COLUMNS, index=np.arange(60) % 7),
    "numbered": pd.DataFrame(X),
    "polars": pl.DataFrame(COLUMNS),
    "arrow": pa.table(COLUMNS),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("rows", [np.arange(60), np.arange(50, 5, -1), np.arange(60) // 2])
def test_new_columns_and_a_new_target_reach_the_users_estimator(container, rows):
    data = load(CONTAINERS[container], target=np.arange(60) % 2).take_rows(rows)
    new, y = NEW[: len(rows)], Y[: len(rows)]
    data = data.with_columns(new[:, 0], "p").with_columns(new[:, 1:], ["q"]).with_target(y)
    np.testing.assert_array_equal(data.X, np.hstack([X[rows], new]))
    folds = [(np.arange(20), np.arange(20, 40))]
    expected = cross_val_score(LinearRegression(), data.X[:, [0, 4]], y, cv=folds)
    found = scorer(data, Wrapper(LinearRegression(), cv=folds))([0, 4])
    assert found == pytest.approx(expected.mean(), abs=1e-5)


def test_new_columns_and_a_new_target_keep_the_groups_and_change_the_fingerprint():
    data = load(X.repeat(2, axis=0), target=np.arange(120) // 2 % 3, weights=np.arange(120) + 1)
    wider = data.with_columns(np.arange(120) % 2, [FEATURES[1]])
    other = data.with_target(data.y[::-1])
    assert len({each.fingerprint for each in (data, wider, other)}) == 3
    assert data.with_target(data.y).fingerprint == data.fingerprint
    assert wider.categorical.tolist() == [False, False, False, True]
    for each in (wider, other):
        assert each.inner_groups.tolist() == (np.arange(120) // 2).tolist()
        assert (each.weights.tolist(), each.classes) == (data.weights.tolist(), data.classes)
    np.testing.assert_equal(*(outer_splits(each, 3, 0).splits for each in (data, wider)))


@pytest.mark.parametrize(
    ("y", "classes", "codes"),
    [
        ([1.0, 0.0], ("no", "yes"), [1, 0]),
        (["yes", "yes"], ("no", "yes"), [1, 1]),
        (["up", "down"], ("down", "up"), [1, 0]),
        ([True, False], ("False", "True"), [1, 0]),
        ([0.5, 2], (), [0.5, 2]),
    ],
)
def test_a_new_targets_values_decide_its_task(y, classes, codes):
    data = Dataset(**FIELDS).with_target(y)
    assert (data.classes, data.y.tolist()) == (classes, codes)
    assert data.metric == ("accuracy" if classes else "r2")


def test_a_new_target_lifts_the_obstacle_of_the_old_one():
    data = load(X, target=NEW)
    assert data.given.obstacle
    assert data.with_target(Y).fingerprint == load(X, target=Y).fingerprint


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.with_columns([1, 2, 3], ["c"]), "3 rows"),
        (lambda data: data.with_columns([1, 2], ["c", "d"]), "each of the 2 features"),
        (lambda data: data.with_columns([1, 2], ["a"]), 'already has a column "a"'),
        (lambda data: data.with_columns([[1, 2], [3, 4]], ["c", "c"]), 'called "c"'),
        (lambda data: data.with_columns([1, np.inf], ["c"]), '"c" has an infinite'),
        (lambda data: data.with_columns(["u", "v"], ["c"]), "must hold numbers"),
        (lambda data: data.with_target([0]), "each of the 2 rows"),
        (lambda data: data.with_target([1, 2]), "index the 2 classes"),
        (lambda data: data.with_target([0.5, np.nan]), "finite"),
        (lambda data: data.with_target(["no", None]), "no gaps"),
    ],
)
def test_new_columns_and_targets_that_do_not_fit_are_refused(change, message):
    with pytest.raises(DataError, match=message):
        change(Dataset(**FIELDS))


def test_every_array_is_read_only_but_the_users_own():
    own = {name: np.arange(2) for name in ("y", "row_groups", "time", "weights", "copies")}
    data = Dataset(**FIELDS | own)
    names = (*own, "X", "categorical", "inner_groups", "outer_groups")
    assert not any(getattr(data, name).flags.writeable for name in names)
    parts = data.take_rows(np.array([1, 1, 0])), data.take_features([0]), data.with_target(own["y"])
    for each in (*parts, data.with_columns(own["y"], "c"), pickle.loads(pickle.dumps(data))):
        assert not any(getattr(each, name).flags.writeable for name in names)
    assert all(values.flags.writeable for values in own.values())


def test_a_bootstrap_sample_keeps_each_row_with_its_repeats():
    data, rows = load(X, target=RNG.integers(2, size=60)), RNG.integers(60, size=60)
    sample = data.take_rows(rows)
    assert sample.inner_groups.tolist() == np.unique(rows, return_inverse=True)[1].tolist()
    assert data.take_rows(RNG.permutation(60)).copies is None


def test_a_sparse_table_takes_memory_by_its_stored_values():
    distinct = sparse.random_array((3000, 20_000), density=0.001, format="csr", rng=0)
    matrix, features = distinct[np.arange(4000) % 3000], [Feature(f"x{i}") for i in range(20_000)]
    tracemalloc.start()
    data = Dataset(X=matrix, y=np.arange(4000) % 2, features=tuple(features), classes=("a", "b"))
    part = data.take_rows(outer_splits(data, 5, 0).splits[0].train).with_columns(np.ones(3200), "c")
    assert part.fingerprint != data.fingerprint
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert data.copies.tolist() == (np.arange(4000) % 3000).tolist()
    assert peak < 4000 * 20_000  # An eighth of the dense form


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_infinite_values_are_kept_for_the_users_estimator(container):
    values = np.array([[0, 1, np.inf], [-np.inf, 0, 2], [1, 0, 0], [2, np.inf, 0]])
    data = load(container(values), target=[0, 1, 0, 1]).with_columns(np.ones(4), "c")
    assert np.array_equal(data.given.infinite[:, :3], np.sign(values) * np.isinf(values))
    assert np.array_equal(np.isnan(data.X[:, :3]), np.isinf(values))
    assert 'row 0, column "x2"' in data.given.obstacle
