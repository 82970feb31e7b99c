"""The budget of cores, and what a call leaves of the program around it."""

import operator
import os
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import threadpoolctl

import statesearch as ss
from statesearch.machine.cores import pieces, share, using_cores
from statesearch.machine.deadline import checkpoint


@pytest.mark.parametrize("n_jobs", [1, 3, 8])
def test_nested_work_keeps_to_one_budget_and_uses_all_of_it(n_jobs):
    lock, running, most = threading.Lock(), [0], [0]

    def leaf(item):
        with lock:
            running[0] += 1
            most[0] = max(most[0], running[0])
        time.sleep(0.02)
        with lock:
            running[0] -= 1
        return item

    with using_cores(n_jobs):
        found = share(lambda row: share(leaf, range(row, row + 9)), [0, 9])
    assert found == [list(range(9)), list(range(9, 18))]
    assert most[0] == n_jobs


def test_a_core_that_comes_free_takes_a_task_that_waits_behind_a_long_one():
    has_begun, is_done = threading.Event(), threading.Event()

    def long():
        has_begun.set()
        return is_done.wait(20)

    def branch(at):
        return share(operator.call, [long, is_done.set])[0] if at else has_begun.wait(20)

    with using_cores(2):
        assert share(branch, [0, 1]) == [True, True]


def test_the_first_tasks_error_is_raised_once_the_others_have_ended():
    ended = []

    def work(task):
        try:
            if task < 2:
                time.sleep(0.1 - 0.05 * task)
                raise KeyError(task)
            for _ in range(6000):
                time.sleep(0.01)
                checkpoint()
            raise AssertionError("it was never cancelled")
        finally:
            ended.append(task)

    with using_cores(3), pytest.raises(KeyError, match="0"):
        share(work, range(9))
    assert sorted(ended) == [0, 1, 2]


@pytest.mark.parametrize("cycles", [0, 1e7, 1e12])
@pytest.mark.parametrize("length", [0, 1, 7, 1000])
def test_pieces_cover_each_item_once(length, cycles):
    items = range(length)
    with using_cores(4):
        assert [item for piece in pieces(length, cycles) for item in items[piece]] == list(items)


@pytest.mark.parametrize("call", [(), ("sfs", "knn"), ("sffs", "ridge"), ("sfs", "cfs")])
@pytest.mark.usefixtures("threads_on_any_table")
def test_an_assessment_is_the_same_on_any_number_of_cores(call):
    one, many = (ss.assess("wine", *call, n_jobs=n_jobs) for n_jobs in (1, 7))
    assert one.summary() == many.summary()


@pytest.mark.parametrize(("n_rows", "is_shared"), [(150, False), (3000, True)])
def test_the_folds_of_a_small_table_stay_on_one_thread(monkeypatch, n_rows, is_shared):
    threads, search = set(), ss.Procedure.search

    def watched(self, data):
        threads.add(threading.get_ident())
        time.sleep(0.02)
        return search(self, data)

    monkeypatch.setattr(ss.Procedure, "search", watched)
    X = np.random.default_rng(0).normal(size=(n_rows, 4))
    ss.assess((X[:, 1:], X.sum(axis=1)), "sfs", "ridge", n_jobs=4)
    assert (len(threads) > 1) == is_shared


class Located:
    """Scores with the id of the process that it was bound in."""

    def bind(self, data):
        process = os.getpid()
        return lambda subset: process


def test_other_peoples_code_stays_in_the_callers_thread_by_default():
    threads = set()

    class Noting:
        def bind(self, data):
            return lambda subset: threads.add(threading.get_ident()) or 0

    ss.assess("iris", "sfs", Noting())
    ss.assess("iris", "sfs", "lda", accept=lambda _: threads.add(threading.get_ident()) or True)
    assert threads == {threading.get_ident()}


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_folds_on_workers_give_the_same_assessment(backend):
    with joblib.parallel_config(backend=backend):
        spread = ss.assess("iris", "sfs", "tree:cv=2", folds=2, n_jobs=2).summary()
    assert spread == ss.assess("iris", "sfs", "tree:cv=2", folds=2).summary()


def test_folds_go_to_a_dask_cluster_and_give_the_same_assessment():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=1, threads_per_worker=2, dashboard_address="127.0.0.1:0"
        ) as pool,
        distributed.Client(pool),
        joblib.parallel_config(backend="dask"),
    ):
        spread = ss.assess("iris", "sfs", n_jobs=2).summary()
        located = ss.assess("iris", "sfs", Located(), max_size=1, n_jobs=2)
    assert spread == ss.assess("iris", "sfs").summary()
    assert os.getpid() not in {fold.result.score for fold in located.folds}


def test_n_jobs_holds_blas_too():
    def n_threads(subset):
        return max(pool["num_threads"] for pool in threadpoolctl.threadpool_info())

    with threadpoolctl.threadpool_limits(2):
        assert ss.maximize(n_threads, 1, n_jobs=1).score == 1
        assert ss.maximize(n_threads, 1).score == 2


def test_calls_on_several_threads_leave_the_host_as_it_was():
    def job(_):
        ss.assess("iris", "sfs", "lda:scoring=f1_macro,cv=2", size=1, folds=3)

    def host():
        return list(warnings.filters), dict(os.environ), threadpoolctl.threadpool_info()

    job(0)
    with threadpoolctl.threadpool_limits(2), ThreadPoolExecutor(4) as pool:
        before = host()
        list(pool.map(job, range(8)))
        assert host() == before


FORKING = """
import os, sys, statesearch as ss
lab = ss.AskTell(4, journal=sys.argv[1])
wait, release = os.pipe()
if not (child := os.fork()):
    try:
        lab.ask()
    except ss.SearchError as error:
        print(error, flush=True)
    os.write(int(sys.argv[2]), b"x")
    os.read(wait, 1)
    sys.exit()
os.read(int(sys.argv[3]), 1)
lab.close()
ss.AskTell(4, journal=sys.argv[1]).close()
os.write(release, b"x")
sys.exit(os.waitpid(child, 0)[1])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_neither_hangs_on_an_open_search_nor_keeps_its_journal(tmp_path):
    read, write = os.pipe()
    command = [sys.executable, "-c", FORKING, tmp_path / "journal", str(write), str(read)]
    done = subprocess.run(command, pass_fds=[read, write], capture_output=True, timeout=100)
    assert (done.returncode, b"Traceback" in done.stderr) == (0, False)
    assert b"belongs to the process that made it" in done.stdout
