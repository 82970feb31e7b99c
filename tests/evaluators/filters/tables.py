"""Small tables with every awkward kind of column."""

import itertools
import tracemalloc

import attrs
import numpy as np
from hypothesis import strategies as st
from scipy import sparse

import statesearch as ss

KINDS = ["number", "decimal", "category", "identifier", "gaps", "constant", "copy", "sum", "label"]
KINDS += ["outlier", "tiny"]


def table(X, y, categorical=()):
    """A data set as given, with nothing inferred: whole-number targets are classes."""
    X, y = np.array(X, dtype=float), np.asarray(y)
    features = tuple(
        ss.Feature(f"x{i}", "categorical", tuple(map(str, range(int(np.nanmax(column)) + 1))))
        if i in categorical
        else ss.Feature(f"x{i}")
        for i, column in enumerate(X.T)
    )
    if y.dtype.kind == "f":
        return ss.Dataset(X=X, y=y, features=features)
    y = y.astype(np.intp)
    return ss.Dataset(X=X, y=y, features=features, classes=tuple(map(str, range(y.max() + 1))))


def subsets_of(n):
    sizes = range(1, n + 1)
    return [ss.Subset(each) for size in sizes for each in itertools.combinations(range(n), size)]


@st.composite
def tables(draw, kinds=KINDS, rows=(3, 60)):
    n, n_classes = draw(st.integers(*rows)), draw(st.integers(2, 4))
    chosen = draw(st.lists(st.sampled_from(kinds), min_size=2, max_size=5))
    rng = np.random.default_rng(draw(st.integers(0, 2**20)))
    y = rng.permutation(np.append([0, 1], rng.integers(n_classes, size=n - 2)))
    columns = []
    for kind in chosen:
        number = rng.normal(size=n) + rng.uniform(0, 3) * y
        gaps = (rng.random(n) < 0.2) & (np.arange(n) > 0)
        earlier = columns or [number]
        made = {
            "number": number,
            "decimal": number.round(1) + 1000,
            "category": np.where(
                gaps, np.nan, (rng.integers(3, size=n) + (y > 0) * gaps[::-1]) % 3
            ),
            "identifier": rng.integers(n, size=n),
            "gaps": np.where(gaps, np.nan, number),
            "constant": np.full(n, 0.1),
            "copy": earlier[-1],
            "sum": earlier[0] + 2.54 * earlier[-1],
            "label": y * 0.3,
            "outlier": np.append(number[1:], 1e11),
            "tiny": number * 1e-9,
        }
        columns.append(made[kind])
    categorical = [i for i, kind in enumerate(chosen) if kind in ("category", "identifier")]
    target = y + rng.random(n) if draw(st.booleans()) else y
    return table(np.column_stack(columns), target, categorical)


@st.composite
def mostly_zero(draw, kinds=KINDS, rows=(3, 60)):
    """A table in which many cells are 0, and its sparse form."""
    data, rng = draw(tables(kinds, rows)), np.random.default_rng(draw(st.integers(0, 99)))
    zeros = rng.random(data.X.shape) < rng.choice([0, 0.5, 0.9, 1], data.n_features)
    dense = attrs.evolve(data, X=np.where(zeros, 0, data.X))
    return dense, attrs.evolve(dense, X=sparse.csc_array(dense.X))


def words(n_rows, n_words):
    """Twenty words a row, of which the first three of the vocabulary tell the class."""
    rng, rows = np.random.default_rng(0), np.repeat(np.arange(n_rows, dtype=np.int32), 20)
    y, said = rng.integers(2, size=n_rows), rng.integers(3, n_words, len(rows), np.int32)
    telling = rng.random(len(rows)) < 0.1 * y[rows]
    said[telling] = rng.integers(3, size=telling.sum())
    X = sparse.csc_array((np.ones(len(rows)), (rows, said)), (n_rows, n_words))
    features = tuple(ss.Feature(f"x{at}") for at in range(n_words))
    return ss.Dataset(X=X, y=y, features=features, classes=("0", "1"), independent=True)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
