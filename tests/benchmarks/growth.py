"""Time and memory at ten times the rows, the features and a column's labels, for each evaluator.

Run it with `python -m tests.benchmarks growth`, or some rows with
`python -m tests.benchmarks.growth EVALUATOR ...`. It needs Linux with glibc.
"""

import ctypes
import functools
import gc
import re
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import statesearch as ss

DEFAULT = "the default"
OF_NUMBERS = ["linear", "ridge:cv=loo", "additive", "rss", "bic"]
OF_CLASSES = ["knn", "lda", "naive-bayes", "logistic", "aic"]
FILTERS = ["consistency", "cfs", "mrmr", "distance", "relieff"]
ELIMINATING = ["extra-trees", "tree:max_depth=4"]  # Each subset costs whole fits.
EVALUATORS = [DEFAULT, *OF_NUMBERS, *OF_CLASSES, *FILTERS, *ELIMINATING]
SIZE = 3
ROWS_A_LABEL = 4


@functools.cache
def table(n_rows, n_features, n_labels, *, has_classes):
    """Four numeric columns matter; so do the labels, if there are any, which replace another."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n_rows, n_features))).add_prefix("x")
    y = frame.iloc[:, :4].sum(axis=1) + frame["x0"] * frame["x1"] + rng.normal(size=n_rows)
    if n_labels:
        codes = rng.permutation(n_rows) % n_labels
        frame["x4"] = pd.Categorical.from_codes(codes, [f"c{code}" for code in range(n_labels)])
        y += 2 * rng.normal(size=n_labels)[codes]
    frame["y"] = y > 0 if has_classes else y
    return ss.load(frame, target="y", include=["x4"], independent=True)


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def cost(evaluator, n_rows, n_features, n_labels=0):
    """The seconds of a search, and how far it raises the process's memory."""
    data = table(n_rows, n_features, n_labels, has_classes=evaluator not in OF_NUMBERS)
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    before, began = megabytes("VmRSS"), time.perf_counter()
    if evaluator == DEFAULT:
        ss.select(data, progress=False)
    else:
        strategy = "rfe:step=0.5" if evaluator in ELIMINATING else "sfs"
        ss.select(data, strategy, evaluator, size=SIZE, progress=False)
    return time.perf_counter() - began, max(megabytes("VmHWM") - before, 0)


def cell(evaluator, shape, first, repeats=2):
    """The least of a few runs if they are short. The first may have had to load a kernel."""
    try:
        seconds, memory = cost(evaluator, *shape)
    except ss.DataError:
        return None, "refuses"
    for _ in range(repeats if seconds < 0.5 else 0):
        seconds, memory = min((seconds, memory), cost(evaluator, *shape))
    growth = f" ({seconds / first:.1f}x)" if first else ""
    return seconds, f"{seconds * 1000:,.0f} ms{growth}, {memory:,.0f} MB"


def print_table(shapes, headings, evaluators):
    print(f"| Evaluator | {' | '.join(headings)} |\n|---|{'--:|' * len(shapes)}")
    for evaluator in evaluators:
        cell(evaluator, shapes[0], None, repeats=0)  # Compiles.
        first, text = cell(evaluator, shapes[0], None)
        rest = [cell(evaluator, shape, first)[1] for shape in shapes[1:]]
        name = evaluator if evaluator == DEFAULT else f"`{evaluator}`"
        print(f"| {name} | {' | '.join([text, *rest])} |", flush=True)


def run(evaluators=EVALUATORS):
    print(f"To {SIZE} features by sfs, or by rfe for trees. Memory is the peak above the table.\n")
    shapes = [(10_000, 30), (100_000, 30), (10_000, 300)]
    print_table(shapes, [f"{rows:,} x {features}" for rows, features in shapes], evaluators)
    print(f"\nOne of six columns is categorical, with {ROWS_A_LABEL} rows for each label.\n")
    counts = [500, 5_000, 50_000]
    shapes = [(ROWS_A_LABEL * count, 6, count) for count in counts]
    print_table(shapes, [f"{count:,} labels" for count in counts], evaluators)


if __name__ == "__main__":
    run(sys.argv[1:] or EVALUATORS)
