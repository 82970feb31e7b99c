"""The scorer among threads, processes and interrupts."""

import multiprocessing
import pickle
import subprocess
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import statesearch as ss
from statesearch.core import scorers
from statesearch.engine import budget
from statesearch.evaluators.jit.threads import Threads
from statesearch.evaluators.knn import Knn
from statesearch.evaluators.protocols import Learner
from tests.evaluators.knn.tables import made_up

DATA = made_up(0, 900, ["normal", "decimals"] * 20, "numbers")


def children(scorer, feature=0):
    return scorer.score_added(ss.Subset([feature]), np.arange(8, 40)).tolist()


def test_it_offers_every_tuned_protocol():
    offered = (
        scorers.ChildScorer,
        scorers.BatchScorer,
        scorers.PruningScorer,
        scorers.ThreadedScorer,
        scorers.DetailScorer,
    )
    assert all(isinstance(Knn().bind(DATA), protocol) for protocol in offered)
    assert isinstance(Knn(), Learner)


def test_a_small_table_is_searched_and_assessed_without_numba_and_to_the_same_answer():
    program = (
        "import sys, statesearch as ss\n"
        "found = ss.assess(ss.load('wine'), strategy='best-first', evaluator='knn')\n"
        "print('numba' in sys.modules, found.result.indices, found.result.score)"
    )
    result = ss.select(ss.load("wine"), strategy="best-first", evaluator="knn")
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.strip() == f"False {result.indices} {result.score}"


@pytest.mark.parametrize("ties", ["vote", "first"])
def test_a_used_scorer_can_be_pickled(ties):
    scorer = Knn(ties=ties).bind(DATA).with_threads(2)
    expected = scorer([1, 2])
    assert pickle.loads(pickle.dumps(scorer))([1, 2]) == expected


def test_threads_and_concurrent_callers_change_no_bit():
    alone, shared = Knn(k=3).bind(DATA).with_threads(1), Knn(k=3).bind(DATA).with_threads(5)
    with ThreadPoolExecutor(4) as callers:
        found = list(callers.map(children, [shared] * 8, range(8)))
    assert found == [children(alone, feature) for feature in range(8)]


@pytest.mark.skipif(sys.platform != "linux", reason="forking is the default on Linux only")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_it_works_in_a_child_forked_after_its_threads_started():
    scorer = Knn().bind(DATA).with_threads(2)
    expected = [children(scorer), children(scorer)]
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert child.map_async(children, [scorer] * 2).get(timeout=60) == expected


def test_an_interrupt_ends_the_other_threads_tasks_between_two_calls():
    started, interrupted, ended, calls = threading.Event(), threading.Event(), threading.Event(), []

    def work(task):
        if task == "warm up":
            return
        if threading.current_thread() is threading.main_thread():
            started.wait(10)
            raise KeyboardInterrupt
        try:
            for _ in range(3):
                calls.append(task)
                started.set()
                interrupted.wait(10)
                yield
        finally:
            ended.set()

    with pytest.raises(KeyboardInterrupt):
        Threads(2).share(work, ["warm up", *range(9)], cycles=1e9)
    interrupted.set()
    assert ended.wait(10)
    assert len(calls) == 1


def test_max_seconds_ends_a_long_call_between_its_tasks(monkeypatch):
    now, done = [0.0], []
    monkeypatch.setattr(budget, "time", types.SimpleNamespace(monotonic=lambda: now[0]))

    def a_second_long(task):
        now[0] += 1
        done.append(task)

    def score(subset):
        if len(subset) > 1:
            Threads(1).share(a_second_long, range(1000), cycles=1e12)
        return len(subset)

    class Batches:
        __call__ = staticmethod(score)

        def score_many(self, subsets):
            return np.array([score(each) for each in subsets])

    result = ss.maximize(Batches(), 3, "sfs", max_seconds=5)
    assert (result.stopped, result.score, len(done)) == ("max_seconds", 1, 6)


def test_an_error_on_another_thread_reaches_the_caller():
    failed = threading.Event()

    def work(task):
        if threading.current_thread() is not threading.main_thread():
            failed.set()
            raise MemoryError
        if task:
            failed.wait(10)

    with pytest.raises(MemoryError):
        Threads(2).share(work, range(3), cycles=1e9)
