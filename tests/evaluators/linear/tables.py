"""Made-up tables with every kind of column and row."""

import numpy as np
from scipy import sparse

from statesearch.data.dataset import Dataset, Feature


def table(X, y, categorical=(), classes=0, **rows):
    X = np.asarray(X, float)
    features = tuple(
        Feature(f"x{at}", "categorical", tuple(map(str, range(int(np.nanmax(X[:, at])) + 1))))
        if at in categorical
        else Feature(f"x{at}")
        for at in range(X.shape[1])
    )
    y = np.asarray(y, np.intp if classes else float)
    names = tuple(f"c{at}" for at in range(classes))
    return Dataset(X=X, y=y, features=features, classes=names, copies=None, **rows)


def mixed(seed=0, n=48, classes=0, rows="plain"):
    """Numbers of all sizes, with gaps, a copy and a constant, and three categorical columns."""
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(n, 4))
    labels = [rng.integers(2, size=n), rng.integers(4, size=n), rng.integers(3, size=n)]
    amount = numbers[:, 0] + numbers[:, 1] ** 2 + (labels[1] == 1) + rng.normal(size=n)
    numbers = numbers * [1, 1e6, 1e-6, 1] + [0, 0, 0, 1e4]
    X = np.column_stack([numbers, *labels, numbers[:, 0], np.full(n, 0.1), rng.poisson(0.6, n)])
    for gappy in (1, 2, 6):
        X[rng.random(n) < 0.15, gappy] = np.nan
    cuts = np.quantile(amount, np.linspace(0, 1, classes + 1)[1:-1] ** 0.7)
    given = {}
    if "weights" in rows:
        given["weights"] = rng.choice([0.0, 1, 2, 4, 6], n, p=[0.05, 0.2, 0.35, 0.2, 0.2])
    if "groups" in rows:
        given["row_groups"] = np.unique(rng.integers(n // 3, size=n), return_inverse=True)[1]
    if "sites" in rows:
        given["row_groups"] = rng.permutation(n) % 4
    if "time" in rows:
        given["time"] = rng.random(n)
    y = np.searchsorted(cuts, amount) if classes else 100 + 7 * amount
    return table(X, y, [4, 5, 6], classes, **given)


def spectra(n=40, n_bands=120):
    """Sums of a few broad peaks, with a trace of noise."""
    rng, bands = np.random.default_rng(0), np.linspace(0, 1, n_bands)
    peaks = np.exp(-(((bands - rng.random((8, 1))) / 0.15) ** 2))
    amounts = rng.random((n, 8))
    X = amounts @ peaks + rng.normal(0, 1e-4, (n, n_bands))
    return table(X, amounts[:, 0] - amounts[:, 1] + rng.normal(0, 0.05, n))


def counts_of_words(n_rows, n_words, classes):
    """Twenty words to a row, by Zipf's law. The first two carry the target."""
    rng, chances = np.random.default_rng(0), 1 / np.arange(10, n_words + 10)
    cells = (
        np.arange(20 * n_rows) // 20,
        rng.choice(n_words, 20 * n_rows, p=chances / chances.sum()),
    )
    X = sparse.csc_array((np.ones(20 * n_rows), cells), (n_rows, n_words))
    y = X[:, :2] @ np.array([1.0, -1]) + rng.normal(0, 0.2, n_rows)
    features, names = tuple(Feature(f"w{at}") for at in range(n_words)), ("a", "b")[:classes]
    return Dataset(
        X=X, y=1 * (y > 0) if classes else y, features=features, classes=names, copies=None
    )
