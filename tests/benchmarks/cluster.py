"""What two one-thread Dask workers gain over one thread, and what losing one of them costs.

Run it with `python -m tests.benchmarks cluster`. The cluster is on this machine.
"""

import functools
import logging
import os
import signal
import threading
import time

import distributed
import joblib
from sklearn.datasets import make_classification
from threadpoolctl import threadpool_limits

import statesearch as ss


def exact_search(n_rows, n_jobs, n_features):
    X, y = make_classification(n_rows, n_features, n_informative=8, random_state=0)
    result = ss.select(ss.load(X, target=y), "exhaustive", "knn", n_jobs=n_jobs)
    return result.optimal, result.n_evaluations, result.by_size, result.indices


def assessment(n_jobs, n_features):
    X, y = make_classification(2000, n_features, random_state=0)
    found = ss.assess(ss.load(X, target=y), "sfs", "tree", size=4, n_jobs=n_jobs)
    return found.result.indices, found.fold_scores, [fold.result.indices for fold in found.folds]


# Each with its number of features, and that of its warm-up.
WORKS = {
    "`exhaustive` with `knn`, 1,500 x 20": (functools.partial(exact_search, 1500), 20, 17),
    "`exhaustive` with `knn`, 500 x 26": (functools.partial(exact_search, 500), 26, 17),
    "`assess` of `sfs` with `tree`, 2,000 x 12": (assessment, 12, 5),
}


def timed(work, expected=None):
    began = time.perf_counter()
    answer = work()
    if expected is not None and answer != expected:
        raise AssertionError(f"the cluster gave {answer}, and not {expected}")
    return time.perf_counter() - began, answer


def timed_with_a_loss(client, work, expected, delay):
    """One of the cluster's two workers is killed on the way, and its nanny starts another."""
    victim = min(client.run(os.getpid).values())
    killer = threading.Timer(delay, os.kill, [victim, signal.SIGKILL])
    killer.start()
    seconds, _ = timed(work, expected)
    if killer.is_alive():
        killer.cancel()
        raise AssertionError("the work ended before the worker did")
    client.wait_for_workers(2)
    return seconds


def run(titles=WORKS):
    print("The ceiling is what this machine gains when each worker does the whole work alone.\n")
    print("| Work | One thread | Two workers | Gain | Ceiling | With one killed |")
    print("|---|--:|--:|--:|--:|--:|")
    options = {"threads_per_worker": 1, "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with (
        distributed.LocalCluster(n_workers=2, host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        for title in titles:
            work, n_features, warm_up = WORKS[title]
            with threadpool_limits(1):
                work(1, warm_up)
                one, answer = timed(functools.partial(work, 1, n_features))
            with joblib.parallel_config(backend="dask"):
                client.run(work, 1, warm_up)
                both, _ = timed(functools.partial(client.run, work, 1, n_features))
                spread = functools.partial(work, -1, n_features)
                two, _ = timed(spread, answer)
                losing = timed_with_a_loss(client, spread, answer, two / 2)
            gains = f"{one / two:.1f}x | {2 * one / both:.1f}x"
            print(f"| {title} | {one:.1f} s | {two:.1f} s | {gains} | {losing:.1f} s |", flush=True)
