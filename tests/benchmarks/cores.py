"""What more cores gain, and what they burn. Every answer is checked to be that of one core.

Run it with `python -m tests.benchmarks cores`.
"""

import time
from types import SimpleNamespace
from unittest import mock

import numpy as np
from sklearn.datasets import make_classification
from sklearn.linear_model import LinearRegression

import statesearch as ss
from statesearch.machine import cores
from statesearch.machine.cores import count_cores
from tests.benchmarks.folder import DATA


def made_up(n_rows, n_features):
    return ss.load(make_classification(n_rows, n_features, random_state=0))


def assessing(data, *plugins, **keywords):
    def work(n_jobs):
        found = ss.assess(data, *plugins, n_jobs=n_jobs, **keywords)
        return found.result.indices, found.fold_scores

    return work


def selecting(data, *plugins, **keywords):
    return lambda n_jobs: ss.select(data, *plugins, n_jobs=n_jobs, **keywords).by_size


def works():
    wide = made_up(10_000, 300)
    yield "`assess`, 10,000 x 300", assessing(wide)
    if (DATA / "madelon.csv.gz").exists():
        madelon = ss.load(DATA / "madelon.csv.gz", target=-1)
        yield "`assess`, madelon", assessing(madelon)
        yield "`relevance`, madelon", lambda n_jobs: ss.relevance(madelon, n_jobs=n_jobs).strong
    yield "`assess`, breast-cancer", assessing("breast-cancer")
    yield "`assess` of `genetic`, wine", assessing("wine", "genetic")
    yield "`knn`, SFS to 6, 100,000 x 30", selecting(made_up(100_000, 30), "sfs", max_size=6)
    first = ss.load("breast-cancer").take_features(range(25))
    yield "`knn`, exhaustive, 25 of breast-cancer", selecting(first, "exhaustive")
    yield "`logistic`, SFS to 6, 10,000 x 300", selecting(wide, "sfs", "logistic", max_size=6)
    yield "`relieff`, 10,000 x 300", selecting(wide, None, "relieff")


def timed(work, n_jobs):
    began, cpu = time.perf_counter(), time.process_time()
    answer = work(n_jobs)
    return time.perf_counter() - began, time.process_time() - cpu, answer


def gains(work, counts):
    work(counts[-1])  # Compiles, and starts the workers.
    rounds = [[timed(work, n_jobs) for n_jobs in (1, *counts)] for _ in range(3)]
    best = (min(runs, key=lambda run: run[0]) for runs in zip(*rounds, strict=True))
    (one, cpu_of_one, answer), *more = best
    if any(same != answer for runs in rounds for _, _, same in runs):
        raise AssertionError("the answer depends on the number of cores")
    cells = [f"{one:.2f} s", *(f"{one / seconds:.1f}x" for seconds, _, _ in more)]
    return cells, more[-1][1] / cpu_of_one


class CriticalPath:
    """Stands in for the pool: it does the tasks in turn, and counts only the longest of them."""

    def __init__(self):
        self.saved = 0.0  # The seconds that lie off the path.

    def __call__(self, work, tasks):
        results, spans, before = [], [], self.saved
        began = time.thread_time()
        for task in tasks:
            start = time.thread_time() - self.saved
            results.append(work(task))
            spans.append(time.thread_time() - self.saved - start)
        self.saved = before + time.thread_time() - began - max(spans)
        return SimpleNamespace(results=lambda: results)


def path_share(work):
    """The share of the work that no number of cores can spread, when it is cut for sixteen."""
    with mock.patch.object(cores, "_Sharing", path := CriticalPath()):
        began = time.thread_time()
        work(16)
        return 1 - path.saved / (time.thread_time() - began)


class Sleeping(LinearRegression):
    def fit(self, X, y):
        time.sleep(0.05)
        return super().fit(X, y)


def run():
    counts = sorted({min(n, count_cores()) for n in (2, 4, count_cores())})
    print("| Work | One core |", " | ".join(f"Gain on {n}" for n in counts), "| CPU | Path |")
    print("|---|" + "--:|" * (len(counts) + 3))
    for title, work in works():
        cells, burnt = gains(work, counts)
        print(
            f"| {title} | {' | '.join(cells)} | {burnt:.1f}x | {path_share(work):.0%} |", flush=True
        )
    X = np.random.default_rng(0).normal(size=(200, 10))
    data = ss.load(X, target=X[:, :3].sum(axis=1) + X[::-1, 0])
    (one, gain), _ = gains(assessing(data, "rfe", Sleeping()), [16])
    print(f"\n`assess` of `rfe` with an estimator that sleeps: {one}, and {gain} on 16 workers.")
