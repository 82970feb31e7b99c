"""Awkward little tables for property tests, and settings that flip each switch between paths."""

import contextlib
from unittest import mock

import numpy as np
from hypothesis import strategies as st

from statesearch.data.dataset import Dataset, Feature
from statesearch.evaluators.knn import Knn, scorer
from statesearch.evaluators.knn.kernels import near_rows, sieve
from statesearch.evaluators.knn.routes import children, extensions, sparse_children, workspace
from statesearch.machine import cores


def _outlier(rng, n):
    return np.where(np.arange(n) == rng.integers(n), 1e11, rng.normal(size=n))


def _holes(rng, values):
    return np.where(rng.random(len(values)) < 0.2, np.nan, values)


NUMERIC = {
    "normal": lambda rng, n: rng.normal(size=n),
    "decimals": lambda rng, n: rng.normal(size=n).round(1),
    "offset decimals": lambda rng, n: 1e6 + rng.integers(9, size=n) / 10,
    "integers": lambda rng, n: rng.integers(6, size=n) * 1.0,
    "binary": lambda rng, n: rng.integers(2, size=n) * 1.0,
    "sparse": lambda rng, n: (rng.random(n) < 0.2) * rng.exponential(size=n).round(2),
    "outlier": _outlier,
    "huge": lambda rng, n: rng.normal(size=n) * 1e30,
    "large": lambda rng, n: rng.integers(9, size=n) * 1e7,
    "tiny": lambda rng, n: rng.normal(size=n) * 1e-25,
    "underflowing": lambda rng, n: rng.integers(5, size=n) * 1e-162,
    "finer than float32": lambda rng, n: rng.integers(3, size=n) + rng.integers(3, size=n) * 1e-9,
    "two far clusters": lambda rng, n: rng.integers(2, size=n) * 1e6 + rng.normal(size=n),
    "constant": lambda rng, n: np.full(n, 0.1),
    "constant with holes": lambda rng, n: _holes(rng, np.full(n, 3.0)),
    "normal with holes": lambda rng, n: _holes(rng, rng.normal(size=n)),
    "binary with holes": lambda rng, n: _holes(rng, rng.integers(2, size=n) * 1.0),
    "empty": lambda rng, n: np.full(n, np.nan),
}
CATEGORICAL = {
    "two categories": lambda rng, n: rng.integers(2, size=n) * 1.0,
    "four categories": lambda rng, n: rng.integers(4, size=n) * 1.0,
    "many categories": lambda rng, n: rng.integers(50, size=n) * 1.0,
    "categories with holes": lambda rng, n: _holes(rng, rng.integers(2, size=n) * 1.0),
}
KINDS = {**NUMERIC, **CATEGORICAL}
TARGETS = {
    "two classes": lambda rng, n: rng.integers(2, size=n),
    "three classes": lambda rng, n: rng.integers(3, size=n),
    "lopsided": lambda rng, n: (rng.random(n) < 0.1) * rng.integers(1, 3, size=n),
    "many classes": lambda rng, n: rng.integers(30, size=n),
    "numbers": lambda rng, n: rng.normal(size=n),
    "ratings": lambda rng, n: rng.integers(5, size=n) / 10,
}


def dataset(X, y, categorical=(), groups=None):
    X, y = np.array(X, dtype=float).reshape(len(y), -1), np.asarray(y)
    categories = tuple(map(str, range(50)))
    features = [
        Feature(f"x{i}", "categorical", categories) if i in categorical else Feature(f"x{i}")
        for i in range(X.shape[1])
    ]
    classes = tuple(map(str, range(y.max() + 1))) if y.dtype.kind == "i" else ()
    row_groups = None if groups is None else np.asarray(groups)
    return Dataset(
        X=X, y=y, features=tuple(features), classes=classes, row_groups=row_groups, copies=None
    )


def made_up(seed, n_rows, kinds, target="three classes", group_size=1, repeats=False):
    rng = np.random.default_rng(seed)
    X = np.column_stack([KINDS[kind](rng, n_rows) for kind in kinds])
    if repeats:
        X = X[rng.integers(n_rows // 2, size=n_rows)]
    y = TARGETS[target](rng, n_rows)
    y[:2] = 0, 1
    groups = rng.permutation(n_rows) // group_size if group_size > 1 else None
    return dataset(X, y, [i for i, kind in enumerate(kinds) if kind in CATEGORICAL], groups)


@st.composite
def tables(draw, n_features=(2, 3, 5, 17, 40), n_rows=(4, 9, 30, 70, 140, 300)):
    # Hypothesis favours small values, so the choices come from a seeded generator.
    rng = np.random.default_rng(seed := draw(st.integers(0, 2**32)))
    palette = rng.choice(list(KINDS), size=rng.choice([1, 1, 2, 3, 8]))
    kinds, rows = rng.choice(palette, size=rng.choice(n_features)), int(rng.choice(n_rows))
    group_size = rng.choice([1, 1, 1, 2, rows // 3])
    return made_up(seed, rows, kinds, rng.choice(list(TARGETS)), group_size, rng.random() < 0.25)


@st.composite
def problems(draw, ties="vote", **shape):
    """A table, an evaluator that suits it, and a generator for further choices."""
    data = draw(tables(**shape))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    left_out = 1 if data.inner_groups is None else np.bincount(data.inner_groups).max()
    k = int(min(rng.choice([1, 1, 1, 2, 3, 5, 20, 1000]), data.n_rows - left_out))
    scale = str(rng.choice(["standard", "range", "none"]))
    metrics = ["auto", "auto", "d2_brier_score", "balanced_d2_brier_score"]
    metric = str(rng.choice(metrics)) if data.classes else "auto"
    return data, Knn(k=k, scale=scale, ties=ties, metric=metric), rng


# Each makes a small table take a path that only a far larger one would.
SWITCHES = [
    (children, "FEWEST_PAIRS_FOR_SHORTCUTS", 0),
    (children, "ROWS_WORTH_A_TREE", 1),
    (children, "IDLE_VECTORS_WORTH_A_COPY", 0),
    (children, "CROWD_WORTH_COUNTING", 0),
    (sparse_children, "FEWEST_ROWS", 0),
    (sparse_children, "SPARSE_SHARE", 1),
    (sparse_children, "SPARE_CELLS", 1),
    (workspace, "FEWEST_RARE_ROWS", 1),
    (workspace, "MOST_MATES", 3),
    (scorer, "MOST_PAIRS_FOR_PRODUCTS", 0),
    (extensions, "MOST_AT_ONCE", 300),
    (extensions, "BATCHES_A_TASK", 8),
    (extensions, "LONGEST_CALL", 1e4),
    (sieve, "LONGEST_CALL", 1e5),
    (near_rows, "FEW_STRIPS", 0),
    (cores, "LONGEST_CALL", 1e5),
]


@contextlib.contextmanager
def flipped(rng):
    """On three threads, with each switch on or off by chance."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(cores.using_cores(3))
        for switch in SWITCHES:
            if rng.random() < 0.5:
                stack.enter_context(mock.patch.object(*switch))
        yield
