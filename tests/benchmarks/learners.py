"""The linear learners, beside a loop over scikit-learn's bare estimator, and beside abess.

Run it with `python -m tests.benchmarks.learners [WORD ...]`, for the rows that hold those words.
"""

import collections
import functools
import importlib.util
import math
import sys
import time

import numpy as np
from sklearn.datasets import make_classification, make_regression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.naive_bayes import GaussianNB
from threadpoolctl import threadpool_limits

import statesearch as ss
from tests.benchmarks.folder import DATA
from tests.evaluators.linear import plain

BARE = {
    "linear": LinearRegression,
    "ridge": Ridge,
    "additive": Ridge,
    "lda": LinearDiscriminantAnalysis,
    "naive-bayes": GaussianNB,
    "logistic": functools.partial(LogisticRegression, max_iter=1000),
}
SWAPS = "hill-climbing:operators=swap"

# The table, the evaluator, the strategy, and the size at which it ends.
ROWS = [
    ("2,000 x 500", "linear", "sfs", 20),
    ("2,000 x 500", "ridge:cv=loo", "sfs", 20),
    ("2,000 x 500", "additive", "sfs", 20),
    ("2,000 x 500", "additive:cv=loo", "sfs", 20),
    ("spambase", "lda", "sfs", 10),
    ("spambase", "naive-bayes", "sfs", 10),
    ("2,000 x 100", "linear", "sbs", 20),
    ("2,000 x 100", "ridge:cv=loo", "sbs", 20),
    ("2,000 x 100", "additive", "sbs", 20),
    ("spambase", "lda", "sbs", 10),
    ("spambase", "naive-bayes", "sbs", 10),
    ("2,000 x 500", "linear", SWAPS, 10),
    ("2,000 x 100", "ridge:cv=loo", SWAPS, 10),
    ("spambase", "lda", SWAPS, 5),
    ("spambase", "naive-bayes", SWAPS, 5),
    ("ames", "linear", "sfs", 20),
    ("ames", "ridge:cv=loo", "sfs", 20),
    ("ames", "additive", "sfs", 20),
    ("splice", "lda", "sfs", 10),
    ("splice", "naive-bayes", "sfs", 10),
    ("digits", "lda", "sfs", 10),
    ("digits", "naive-bayes", "sfs", 10),
    ("spambase", "lda:scoring=d2_brier_score", "sfs", 10),
    ("spambase", "lda:scoring=neg_log_loss", "sfs", 10),
    ("spambase", "lda:scoring=roc_auc", "sfs", 10),
    ("spambase", "naive-bayes:scoring=d2_brier_score", "sfs", 10),
    ("spambase", "naive-bayes:scoring=roc_auc", "sfs", 10),
    ("spambase", "logistic", "sfs", 10),
    ("spambase", "logistic", "sbs", 50),
    ("spambase", "logistic", SWAPS, 5),
    ("splice", "logistic", "sfs", 10),
    ("digits", "logistic", "sfs", 10),
    ("spambase", "logistic:scoring=neg_log_loss", "sfs", 10),
    ("spambase", "logistic:scoring=roc_auc", "sfs", 10),
    ("200,000 x 30, classes", "logistic", "sfs", 3),
    ("200,000 x 30", "linear", "sfs", 10),
    ("200,000 x 30, classes", "lda", "sfs", 10),
    ("200,000 x 30, classes", "naive-bayes", "sfs", 10),
    ("100 x 10,000", "linear", "sfs", 10),
    ("100 x 10,000", "ridge:cv=loo", "sfs", 10),
]
FILES = {
    "spambase": ("spambase.arff", None),
    "splice": ("splice.arff", None),
    "ames": ("ames.csv", "SalePrice"),
}


@functools.lru_cache(maxsize=4)
def load(name):
    """None if its file is absent."""
    if name in FILES:
        file, target = FILES[name]
        exists = (DATA / file).exists()
        return ss.load(DATA / file, target=target, independent=True) if exists else None
    if " x " not in name:
        return ss.load(name, independent=True)
    shape = map(int, name.removesuffix(", classes").replace(",", "").split(" x "))
    if name.endswith("classes"):
        X, y = make_classification(*shape, n_informative=8, random_state=0)
    else:
        X, y = make_regression(*shape, n_informative=20, noise=10, random_state=0)
    return ss.load(X, target=y, independent=True)


def fastest(work, seconds=0.5, clock=time.process_time):
    """The shortest time after a warm-up, and the last result."""
    work()
    times = []
    while sum(times) < seconds or len(times) < 2:
        start = clock()
        result = work()
        times.append(clock() - start)
    return min(times), result


def loop_seconds(data, spec, sizes):
    """Five folds of the bare estimator for subsets of these sizes, scaled up from a sample."""
    estimator, scoring = BARE[spec.partition(":")[0]](), ss.make_evaluator(spec).scoring
    score = get_scorer(scoring) if scoring else type(estimator).score
    folds = list(check_cv(5, data.y, classifier=bool(data.classes)).split(data.X, data.y))
    rng, ones = np.random.default_rng(0), np.ones(data.n_rows)
    varied = np.flatnonzero(np.nanstd(data.X, axis=0) > 0)

    def cross_validate(X):
        for train, test in folds:
            score(estimator.fit(X[train], data.y[train]), X[test], data.y[test])

    sample = np.unique(np.linspace(max(min(sizes), 2), max(sizes), 3).round().astype(int))
    tables = (plain.encode(data, rng.permutation(varied)[:size], ones) for size in sample)
    times = [fastest(functools.partial(cross_validate, X), 0)[0] for X in tables]
    return sum(count * np.interp(size, sample, times) for size, count in sizes.items())


def measure(name, spec, strategy, size):
    """The number of subsets, our seconds, and the loop's."""
    data = load(name)
    bounds = {"sfs": {"max_size": size}, "sbs": {"min_size": size}}.get(strategy, {"size": size})
    seconds, result = fastest(lambda: ss.select(data, strategy, spec, n_jobs=1, **bounds))
    if data.n_rows < 10_000 and "loo" not in spec:
        expected = plain.score(ss.make_evaluator(spec), data, ss.Subset(result.indices))
    else:  # Too many fits for the plain form, so another route checks the score.
        expected = ss.scorer(data, spec)(result.indices)
    if not math.isclose(result.score, expected, rel_tol=1e-6, abs_tol=1e-6):
        raise AssertionError(f"{spec} on {name} scores {result.score}, and not {expected}")
    sizes = collections.Counter(state.size for state in result.states if state.size)
    return sizes.total(), seconds, loop_seconds(data, spec, sizes)


def abess_seconds(data, size):
    from abess.linear import LinearRegression as Abess

    return fastest(lambda: Abess(support_size=range(1, size + 1)).fit(data.X, data.y))[0]


def run(words=()) -> None:
    print("| Table | Evaluator | Search | Subsets | Time | The loop | Ratio |")
    print("|---|---|---|--:|--:|--:|--:|")
    with threadpool_limits(1):
        for row in ROWS:
            name, spec, strategy, size = row
            if not all(word in " ".join(row[:3]) for word in words) or load(name) is None:
                continue
            count, ours, loop = measure(*row)
            search = f"{size} by swaps" if strategy == SWAPS else f"`{strategy}` to {size}"
            timed = [(f"`{spec}`", search, f"{count:,}", ours)]
            if row == ROWS[0] and importlib.util.find_spec("abess"):
                theirs = abess_seconds(load(name), size)
                timed.append(("abess, in sample", f"sizes 1 to {size}", "", theirs))
            for *cells, seconds in timed:
                cells += [f"{seconds * 1e3:,.0f} ms", f"{loop:.1f} s", f"{loop / seconds:,.0f}x"]
                print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    run(sys.argv[1:])
