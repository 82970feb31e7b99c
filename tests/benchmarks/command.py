"""The whole command, with its defaults and held-out folds, each run in a new process."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import dump_svmlight_file, make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score

import statesearch

# A new process starts with the memory of the one that made it, so a small one stands between.
MEASURE = """import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3)"""


def timed(*arguments, **environment):
    """The seconds and the peak megabytes of a Python process."""
    command = [sys.executable, "-c", MEASURE, sys.executable, *map(str, arguments)]
    return tuple(map(float, subprocess.check_output(command, env=os.environ | environment).split()))


def select(*arguments, **environment):
    return timed("-m", "statesearch", "select", *arguments, **environment)


def show(name, cost, against=None):
    ratio = "" if against is None else f"{cost[0] / against:6.2f} times {against:.1f} s"
    print(f"{name:44}{cost[0]:7.1f} s {cost[1]:6.0f} MB {ratio}", flush=True)


def run():
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        compileall.compile_dir(Path(statesearch.__file__).parent, quiet=1)  # As pip does.
        peer = min(timed("-c", "import mlxtend.feature_selection")[0] for _ in range(2))
        for title in ("first", "second"):
            cost = select("wine", NUMBA_CACHE_DIR=str(scratch / "cache"))
            show(f"wine, {title} run, against importing mlxtend", cost, peer)
        select("digits")  # Compiles the kernels.
        costs = []
        for n_rows in (100_000, 1_000_000):
            X, y = make_classification(n_rows, 30, n_informative=8, random_state=0)
            path = scratch / f"{n_rows}.parquet"
            pd.DataFrame(X).add_prefix("x").assign(target=y).to_parquet(path)
            began = time.perf_counter()
            cross_val_score(HistGradientBoostingClassifier(), X, y)
            peer = time.perf_counter() - began
            costs.append(select(path))
            show(f"{n_rows:,} x 30, against five folds of boosting", costs[-1], peer)
        show("The same, --max-seconds 1", select(path, "--max-seconds", 1))

        rng, tall = np.random.default_rng(0), costs[0][0]
        print("Against 100,000 x 30:")
        for shape in ((100, 5_000), (100, 50_000)):
            X, y = rng.normal(size=shape), rng.integers(2, size=shape[0])
            X[:, :20] += y[:, None]
            np.savez(scratch / "wide.npz", X=X, y=y)
            show("{:,} x {:,}".format(*shape), select(scratch / "wide.npz"), tall)
        y, rates = rng.integers(2, size=2000), np.tile(rng.lognormal(-4.5, 1, 10_000), (2, 1))
        rates[1, :200] *= 4
        dump_svmlight_file(rng.poisson(rates[y]), y, str(scratch / "counts.svm"))
        show("2,000 x 10,000 sparse counts", select(scratch / "counts.svm"), tall)
        X = rng.normal(size=(2000, 10_000))
        X[:, :30] += y[:, None] / 2
        np.savez(scratch / "wide.npz", X=X, y=y)
        show("2,000 x 10,000 dense", select(scratch / "wide.npz"), tall)
