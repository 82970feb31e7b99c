"""Our `boruta` beside the Boruta package, on tables of 400 rows whose first features matter.

Run it with `python -m tests.benchmarks boruta`, once that package is installed.
"""

import importlib.util
import time

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import statesearch as ss
from statesearch_strategies.boruta import Boruta

SHAPE, SEEDS = (400, 30), range(2, 5)


def logistic(rng):
    X = rng.normal(size=SHAPE)
    return X, (X[:, :5] @ [2, 1.5, 1.5, 1, 1] + rng.logistic(size=len(X)) > 0).astype(int), 5


def friedman(rng):
    a, b, c, d, e, *_ = columns = rng.uniform(size=SHAPE).T
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    return columns.T, y + rng.normal(size=len(y)), 5


def copies(rng):
    X = rng.normal(size=SHAPE)
    X[:, 3:6] = X[:, :3] + rng.normal(0, 0.5, (len(X), 3))
    return X, (X[:, 0] + X[:, 1] ** 2 - X[:, 2] > 1).astype(int), 6


def noise(rng):
    return rng.normal(size=SHAPE), rng.integers(2, size=SHAPE[0]), 0


def ours(X, y):
    return ss.select((X, y), Boruta(), "ridge", min_size=0, n_jobs=1).indices


def theirs(X, y):
    """With the depth and the number of trees that its manual advises."""
    from boruta import BorutaPy

    forest = RandomForestClassifier(max_depth=5)
    if y.dtype.kind == "f":
        forest = RandomForestRegressor(max_depth=5, max_features=1 / 3)
    return np.flatnonzero(BorutaPy(forest, n_estimators="auto", random_state=0).fit(X, y).support_)


def cell(method, tables):
    """Over the tables: the true features found, the false ones, and the CPU seconds."""
    began = time.process_time()
    is_true = [position < n_true for X, y, n_true in tables for position in method(X, y)]
    return f"{sum(is_true)}, {len(is_true) - sum(is_true)}, {time.process_time() - began:.1f} s"


def run() -> None:
    if importlib.util.find_spec("boruta") is None:
        print("Left out: the Boruta package is absent.")
        return
    print(
        "| Tables | True features | `boruta`: found, false, time | The package |\n|---|--:|--:|--:|"
    )
    for design in logistic, friedman, copies, noise:
        tables = [design(np.random.default_rng(seed)) for seed in SEEDS]
        ours(*tables[0][:2])  # It may have to compile.
        n_true = sum(table[2] for table in tables)
        print(f"| {design.__name__} | {n_true} | {cell(ours, tables)} | {cell(theirs, tables)} |")
