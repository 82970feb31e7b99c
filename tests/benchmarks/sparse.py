"""Time and memory on sparse tables, at ten times the rows and at ten times the columns.

A row has 20 words, so the first has ten times the stored values and the second as many. Run it with
`python -m tests.benchmarks sparse`, or some rows with `python -m tests.benchmarks.sparse WORD ...`.
"""

import sys
import time
import tracemalloc

import statesearch as ss
from tests.evaluators.linear.tables import counts_of_words

SHAPES = [(1500, 10_000), (15_000, 10_000), (1500, 100_000)]
FILTERS = ["consistency", "cfs", "mrmr", "distance", "relieff"]


def selecting(*plugins, **keywords):
    return lambda data, n_jobs: ss.select(data, *plugins, n_jobs=n_jobs, **keywords)


def works():
    """The title, the number of classes, and the call."""
    yield "The default", 2, ss.select
    for name in "ridge", "naive-bayes", "logistic":
        yield f"`{name}`, `rfe:step=0.5`", 2, selecting("rfe:step=0.5", name, min_size=100)
    yield "`ridge` for numbers, `sfs` to 3", 0, selecting("sfs", "ridge", max_size=3)
    for name in "ridge", "naive-bayes", "logistic", "knn", *FILTERS:
        yield f"`{name}`, `sfs` to 3", 2, selecting("sfs", name, max_size=3)
    yield "`relevance`", 2, ss.relevance


def cost(work, shape, n_classes):
    """CPU seconds on one core, and the peak of a second run's traced megabytes."""
    data, began = counts_of_words(*shape, n_classes), time.process_time()
    work(data, n_jobs=1)
    seconds = time.process_time() - began
    tracemalloc.start()
    work(data, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def run(words=()):
    print(f"| Work | {' | '.join(f'{n:,} x {d:,}' for n, d in SHAPES)} |\n|---|--:|--:|--:|")
    for title, n_classes, work in works():
        if not words or any(word in title for word in words):
            work(counts_of_words(*SHAPES[0], n_classes), n_jobs=1)  # Compiles.
            costs = [cost(work, shape, n_classes) for shape in SHAPES]
            cells = [f"{s:.2f} s ({s / costs[0][0]:.1f}x), {mb:.0f} MB" for s, mb in costs]
            print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    run(sys.argv[1:])
