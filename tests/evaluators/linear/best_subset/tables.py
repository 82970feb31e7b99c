"""Tables for best-subset regression."""

import itertools
import json
from pathlib import Path

import numpy as np
from sklearn.datasets import load_diabetes

from tests.evaluators.filters.tables import table

OPTIMA = json.loads(Path(__file__).with_name("optima.json").read_text())


def quadratic_diabetes(n_columns):
    """The ten measurements, their squares and their products, as `optima.json` describes them."""
    z, y = load_diabetes(return_X_y=True, scaled=False)
    z = ((z - z.mean(axis=0)) / z.std(axis=0)).T
    squares = [each * each for at, each in enumerate(z) if at != 1]
    products = [a * b for a, b in itertools.combinations(z, 2)]
    return table(np.column_stack([*z, *squares, *products])[:, :n_columns], y)


def awkward(kind, seed, n_classes=0, n_features=9):
    """Correlated numbers and a noisy target, but for one kind of trouble."""
    rng = np.random.default_rng(seed)
    n = 7 if kind == "wide" else 80
    X = rng.normal(size=(n, n_features)) + rng.normal(size=(n, 1))
    categorical = [1, 4, 6] if kind == "categories" else []
    for at, levels in zip(categorical, (2, 5, 3), strict=False):
        X[:, at] = rng.integers(levels, size=n)
    y = X[:, 2] - X[:, 5] + 0.5 * X[:, 4] + (0 if kind == "perfect" else rng.normal(size=n))
    if kind == "copies":
        X[:, 0], X[:, 7], X[:, 8] = X[:, 5], X[:, 2], X[:, 3] - 2 * X[:, 4]
    if kind == "constants":
        X[:, [0, 3, 8]] = 0.1
    if n_classes:
        y = np.argsort(np.argsort(y)) * n_classes // n
    return table(X, y, categorical)


def powers(degree, n_classes=0):
    """t, t², and so on, of which the later are all but sums of the earlier; and a noisy curve."""
    rng = np.random.default_rng(0)
    t = rng.random(200)
    y = np.sin(6 * t) + rng.normal(0, 2 if n_classes else 0.5, 200)
    return table(t[:, None] ** np.arange(1, degree + 1), y > 0 if n_classes else y)
