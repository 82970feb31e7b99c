"""Made-up tables: honest ones, and ones whose rows depend on each other."""

import numpy as np
from sklearn.datasets import make_classification

import statesearch as ss


def _columns(rng, kind, n, d):
    """Independent rows, and for each column whether it holds labels."""
    normal, labels = rng.normal(size=(n, d)), np.zeros(d, bool)
    if kind == "normal":
        return normal.round(3), labels
    if kind == "skewed":
        return np.exp(1.5 * normal).round(2), labels
    if kind == "correlated":
        return (rng.normal(size=(n, 2)) @ rng.normal(size=(2, d)) + 0.2 * normal).round(3), labels
    if kind == "clusters":
        return (6 * rng.normal(size=(4, d))[rng.integers(4, size=n)] + normal).round(3), labels
    if kind == "ratings":
        return rng.integers(1, 6, size=(n, d)).astype(float), labels
    if kind == "labels":
        return rng.integers(4, size=(n, d)).astype(float), ~labels
    if kind == "flags":
        return 1.0 * (rng.random((n, d)) < rng.uniform(0.05, 0.5, d)), labels
    if kind == "votes":
        return 1.0 * (rng.integers(2, size=(n, 1)) ^ (rng.random((n, d)) < 0.12)), ~labels
    if kind == "counts":
        return rng.poisson(0.6 * rng.gamma(2, 0.5, (n, 1)), (n, d)).astype(float), labels
    if kind == "indicators":
        levels = rng.integers(2, 7, size=min(d, 5))
        X = np.hstack([np.eye(k)[rng.integers(k, size=n)] for k in levels])
        return X, np.zeros(X.shape[1], bool)
    if kind == "calendar":
        hour = rng.integers(24, size=(n, 1))
        angle = hour * np.pi / 12
        X = np.hstack([hour, np.sin(angle), np.cos(angle), rng.integers(2, size=(n, 1))])
        return np.hstack([X, normal[:, : d % 2]]), np.zeros(4 + d % 2, bool)
    if kind == "gaps":
        return np.where(rng.random((n, d)) < 0.25, np.nan, normal.round(2)), labels
    assert kind == "mixed"
    labels[1::2] = True
    return np.where(labels, rng.integers(3, size=(n, d)), normal.round(2)), labels


HONEST = (
    *("normal", "skewed", "correlated", "clusters", "ratings", "labels", "flags", "votes"),
    *("counts", "indicators", "calendar", "gaps", "mixed"),
)


def _target(rng, X, noise):
    """Classes or numbers, from the first columns and this much noise."""
    first = np.nan_to_num(X[:, :3])
    signal = (
        (first - first.mean(axis=0)) / (first.std(axis=0) + 1e-9) @ [1, -0.7, 0.5][: X.shape[1]]
    )
    y = signal + noise * rng.normal(size=len(X))
    return y.round(3) if rng.random() < 0.4 else (y > np.median(y) - 1e-9).astype(np.intp)


def honest(seed, kind):
    """Independent rows: X, which columns hold labels, and y."""
    rng = np.random.default_rng(seed)
    n, d = rng.choice([60, 150, 400, 1000, 3000]), rng.choice([2, 3, 4, 5, 8, 12, 20, 50])
    X, labels = _columns(rng, kind, n, d)
    return X, labels, _target(rng, X, rng.choice([0, 0.1, 0.5, 1, 100]))


# For each way of copying, the kinds of columns that it applies to.
COPIED = {
    "exact": ("normal", "ratings", "labels", "mixed", "gaps", "skewed"),
    "oversampled": ("normal", "ratings", "labels", "mixed"),
    "one column": ("normal", "ratings", "labels", "mixed"),
    "one cell": ("ratings", "labels", "normal"),
    "noise": ("normal", "mixed", "gaps"),
    "noise and visit": ("normal", "mixed"),
    "oversampled with noise": ("normal", "mixed"),
}


def copied(seed, how):
    """Rows that repeat sources: X, which columns hold labels, y, and each row's source."""
    rng = np.random.default_rng(seed)
    n, d = rng.choice([60, 150, 400, 1200]), rng.choice([8, 12, 20, 50])
    X, labels = _columns(rng, rng.choice(COPIED[how]), n, d)
    y = _target(rng, X, rng.choice([1, 100]))
    if how.startswith("oversampled"):
        y = (np.arange(n) < n * rng.choice([0.15, 0.3])).astype(np.intp)
        extra = rng.integers(y.sum(), size=n - 2 * y.sum())
    else:
        extra = np.repeat(np.arange(int(n * rng.choice([0.3, 0.6, 1]))), rng.choice([1, 2, 4, 9]))
    source = np.concatenate([np.arange(n), extra])
    X, y = X[source], y[source]
    if "noise" in how:
        X += rng.choice([0.001, 0.02, 0.05, 0.1, 0.15]) * rng.normal(size=X.shape) * ~labels
    if how == "one cell":
        X[np.arange(n, len(X)), rng.integers(d, size=len(extra))] = rng.choice(X[:, 0], len(extra))
    if how in ("one column", "noise and visit"):
        visit = np.concatenate([np.zeros(n), 1 + np.arange(len(extra)) % 9])
        column = rng.normal(size=len(X)) if how == "one column" and seed % 2 else visit
        X, labels = np.column_stack([column, X]), np.append(False, labels)
    order = rng.permutation(len(X))
    return X[order], labels, y[order], source[order]


def share_kept_together(codes, source):
    """Of the rows that repeat a source, the share in the group of its first row."""
    if codes is None:
        return 0.0
    _, first, inverse = np.unique(source, return_index=True, return_inverse=True)
    is_repeat = first[inverse] < np.arange(len(source))
    return (codes == codes[first[inverse]])[is_repeat].mean()


def as_dataset(X, labels, y):
    kinds = np.where(labels, "categorical", "numeric").tolist()
    features = tuple(ss.Feature(f"x{at}", kind) for at, kind in enumerate(kinds))
    return ss.Dataset(
        X=X, y=y, features=features, classes=() if y.dtype.kind == "f" else ("a", "b")
    )


ORDERS = {
    "as drawn": lambda X, y: np.arange(len(y)),
    "by a feature": lambda X, y: np.argsort(X[:, 0], kind="stable"),
    "by all features": lambda X, y: np.lexsort(X.T[::-1]),
    "by the target": lambda X, y: np.argsort(y, kind="stable"),
}


def _walks(rng, n_rows=300, noise=0):
    walks = rng.normal(size=(n_rows, 9)).cumsum(axis=0) + noise * rng.normal(size=(n_rows, 9))
    return walks[:, :8], walks[:, 8]


def _visits(rng):
    subject = rng.permutation(400) % 100
    X = np.hstack([rng.normal(size=(400, 3)), rng.normal(size=(100, 7))[subject]])
    return X, rng.integers(2, size=100)[subject]


def _subjects(rng, count, *, column=False, by_class=False):
    subject, y = rng.permutation(400) % count, rng.integers(2, size=count)
    if by_class:
        subject, y = np.sort(subject), np.sort(y)
    X = rng.normal(size=(count, 6))[subject] + 0.45 * rng.normal(size=(400, 6))
    return np.column_stack([X, subject + 1]) if column else X, y[subject]


# In each, nothing predicts new rows.
DEPENDENT = {
    "random walks": _walks,
    "random walks under noise": lambda rng: _walks(rng, 1000, noise=3),
    "visits that differ in three columns": _visits,
    "subjects in a column": lambda rng: _subjects(rng, 40, column=True),
    "many subjects in a column": lambda rng: _subjects(rng, 100, column=True),
    "subjects in no column": lambda rng: _subjects(rng, 50),
    "subjects in turn, sorted by class": lambda rng: _subjects(rng, 25, by_class=True),
}


def _curve(rng):
    x = np.sort(rng.uniform(0, 10, 500))
    X = np.column_stack([x, np.sin(x), x**2 + rng.normal(size=500)])
    return X, np.sin(x) + 0.1 * rng.normal(size=500)


def _hidden_key(rng):
    key = np.sort(rng.normal(size=(1000, 1)), axis=0)
    noisy = key * rng.normal(size=5) + 0.1 * rng.normal(size=(1000, 5))
    return noisy[:, :4], noisy[:, 4]


def _many_classes(rng):
    y = np.sort(rng.integers(26, size=600))
    return rng.normal(size=(26, 6))[y] + 0.3 * rng.normal(size=(600, 6)), y


def _cities(rng):
    city, X = np.sort(rng.integers(30, size=600)), rng.normal(size=(600, 3))
    return np.column_stack([city, X]), rng.normal(size=30)[city] + (X[:, 0] + X[:, 1]) / 2


def _chessboard(rng):
    X = rng.uniform(0, 6, size=(600, 2))
    return X, X.astype(int).sum(axis=1) % 2


def _parity(rng):
    X = rng.integers(2, size=(400, 10))
    return X, X[:, :5].sum(axis=1) % 2


def _stacked_clusters(rng):
    seed = int(rng.integers(1000))
    return make_classification(1000, 12, n_informative=5, shuffle=False, random_state=seed)


def _grid(rng):
    X = np.indices((12, 12, 5)).reshape(3, -1).T
    return X, np.sin(X[:, 0]) * X[:, 1] + X[:, 2] + rng.normal(size=len(X))


# Honest tables, on which stricter folds would cost most of the score.
HARD = {
    "a curve, sorted": _curve,
    "sorted by a column that is gone": _hidden_key,
    "many classes, sorted": _many_classes,
    "cities, sorted": _cities,
    "a chessboard": _chessboard,
    "parity": _parity,
    "stacked clusters": _stacked_clusters,
    "a full grid": _grid,
}
