"""Exact searches: `rss` beside R's leaps, and `distance` beside branch and bound in Python.

Run it with `python -m tests.benchmarks exact`. leaps is Debian's package r-cran-leaps.
"""

import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import statesearch as ss
from statesearch.evaluators.filters import Distance
from tests.benchmarks.filters import fastest
from tests.evaluators.linear.best_subset.tables import OPTIMA, quadratic_diabetes

LEAPS = """
table <- as.matrix(read.table(commandArgs(TRUE)))
seconds <- system.time(found <- leaps::regsubsets(table[, -1], table[, 1], nvmax = ncol(table) - 1))
cat(seconds[["elapsed"]], summary(found)$rss)
"""


def leaps(data):
    """Its seconds, without R's start, and its sum of squares for each size; None without it."""
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.txt")
        np.savetxt(path, np.column_stack([data.y, data.X]))
        done = subprocess.run(["Rscript", "-e", LEAPS, path], capture_output=True, text=True)
    return None if done.returncode else np.array(done.stdout.split(), float)


def timed(search):
    search()
    return fastest(search, 3)


def row(work, seconds, result, peer, theirs):
    beside = f"{theirs:.1f} s | {theirs / seconds:.0f}x" if theirs else "not installed | "
    print(
        f"| {work} | {result.n_evaluations:,} | {seconds:.3f} s | {peer} | {beside} |", flush=True
    )


def run() -> None:
    print("| Work | Branches | statesearch | Peer | Its time | Ratio |")
    print("|---|--:|--:|---|--:|--:|")
    theirs = leaps(quadratic_diabetes(40))
    if theirs is not None:
        assert np.allclose(theirs[1:], [each["rss"] for each in OPTIMA["best"]["first_40"]])
    for n_columns in (40, 50):
        data, optima = quadratic_diabetes(n_columns), OPTIMA["best"][f"first_{n_columns}"]
        seconds, result = timed(functools.partial(ss.select, data, "exhaustive", "rss"))
        assert [list(each.subset) for each in result.front] == [each["columns"] for each in optima]
        work = f"`exhaustive` with `rss`, every size, {n_columns} columns"
        row(work, seconds, result, "leaps on 40 columns", None if theirs is None else theirs[0])

    data, evaluator = ss.load("breast-cancer"), "distance:measure=bhattacharyya"
    search = functools.partial(ss.select, data, "branch-and-bound", size=10)
    seconds, result = timed(functools.partial(search, evaluator))
    theirs, expected = fastest(functools.partial(search, WithoutKernel()), 1)
    assert result.indices == expected.indices
    work = "`branch-and-bound`, Bhattacharyya, 10 of 30"
    row(
        work,
        seconds,
        result,
        f"the strategy's own tree, {expected.n_evaluations:,} subsets",
        theirs,
    )


class WithoutKernel:
    """The same scores by the same routes, with the tree left to the strategy."""

    def bind(self, data):
        scorer = Distance(measure="bhattacharyya").bind(data)
        scorer.explore = None
        return scorer


if __name__ == "__main__":
    run()
