"""Made-up tables for the tests of held-out scores."""

import numpy as np

import statesearch as ss


def table(X, y, **more):
    """A data set with classes if `y` holds whole numbers, and a numeric target otherwise."""
    X, y = np.asarray(X, dtype=float), np.asarray(y)
    classes = tuple(map(str, range(y.max() + 1))) if y.dtype.kind == "i" else ()
    features = tuple(ss.Feature(f"x{i}") for i in range(X.shape[1]))
    return ss.Dataset(X=X, y=y, features=features, classes=classes, **more)


def noise(n_rows, n_features, seed=0, **more):
    """Two classes of equal size, at random."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    return table(X, rng.permutation(n_rows) % 2, **more)


def signal(n_rows=60, n_features=6, seed=0, **more):
    """The class is the sign of x0 + x1."""
    X = np.random.default_rng(seed).normal(size=(n_rows, n_features))
    return table(X, (X[:, 0] + X[:, 1] > 0).astype(np.intp), **more)
