import os
import subprocess
import sys
import threading
import time

import joblib
import numpy as np
import pytest
import threadpoolctl
from sklearn.linear_model import LinearRegression

import statesearch as ss
from tests.engine.exact.test_sweep import Pruning, every_space_large
from tests.landscapes import trace


def test_a_closure_runs_in_other_processes_and_reaches_each_once(tmp_path):
    log = tmp_path / "arrivals"

    class Weights:
        def __init__(self):
            self.values = np.arange(12.0) % 5

        def __setstate__(self, state):
            vars(self).update(state)
            with log.open("a") as file:
                print(os.getpid(), file=file)

    weights = Weights()
    f = lambda subset: weights.values[list(subset)].sum()  # noqa: E731
    assert trace(ss.maximize(f, 12, "sfs", n_jobs=2)) == trace(ss.maximize(f, 12, "sfs"))
    arrivals = log.read_text().split()
    assert 1 <= len(arrivals) == len(set(arrivals)) <= 2
    assert str(os.getpid()) not in arrivals


def test_threads_work_at_the_same_time():
    both = threading.Barrier(2, timeout=30)
    with joblib.parallel_config(backend="threading", n_jobs=2):
        result = ss.maximize(lambda subset: both.wait(), 2, "sfs", max_size=1)
    assert sorted(state.score for state in result.states) == [0, 1]


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_workers_share_the_cores_between_their_native_threads(backend):
    def native_threads(subset):
        pools = threadpoolctl.threadpool_info()
        return max(pool["num_threads"] for pool in pools if pool["user_api"] == "blas")

    with joblib.parallel_config(backend=backend):
        result = ss.maximize(native_threads, 4, "sfs", max_size=1, n_jobs=2)
    assert result.score <= max(joblib.cpu_count() // 2, 1)


def test_a_workers_exception_is_the_one_that_a_single_worker_would_meet(tmp_path):
    class UnpicklableError(Exception):
        def __init__(self, first, second):
            super().__init__(first + second)

    def f(subset):
        time.sleep(0.05 * (subset == {2}))
        if max(subset) >= 3:
            raise UnpicklableError("bo", "om")
        return sum(subset)

    with pytest.raises(ss.EvaluatorError, match=r"\[3\].*boom") as caught:
        ss.maximize(f, 8, "sfs", n_jobs=2, journal=tmp_path / "journal")
    assert caught.value.result.n_evaluations == 3
    calls = []
    ss.maximize(lambda s: calls.append(s) or sum(s), 8, size=1, journal=tmp_path / "journal")
    assert calls[2] == {3}


def test_an_evaluator_that_cannot_travel_is_told_to_use_threads():
    lock = threading.Lock()
    with pytest.raises(ss.EvaluatorError, match="threads"):
        ss.maximize(lambda subset: lock.locked(), 4, n_jobs=2)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_a_killed_search_leaves_no_worker_and_no_copy_of_its_data(tmp_path):
    code = (
        "import os, time, statesearch as ss\n"
        "ss.maximize(lambda s: os.write(1, b'working\\n') and time.sleep(600), 4, n_jobs=2)"
    )
    options = {"stdout": subprocess.PIPE, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    with subprocess.Popen([sys.executable, "-c", code], **options) as search:
        assert search.stdout.readline() == search.stdout.readline() == b"working\n"
        assert any(tmp_path.iterdir())
        search.kill()
        search.communicate(timeout=120)  # The pipe closes when the last worker has gone.
    assert not any(tmp_path.iterdir())


def test_a_dask_worker_killed_in_mid_search_costs_time_only(tmp_path):
    distributed = pytest.importorskip("distributed")
    marker, second_marker, home = tmp_path / "killed", tmp_path / "killed again", os.getpid()

    def f(subset):
        if subset == {3, 7} and os.getpid() != home and not marker.exists():
            marker.touch()
            os._exit(1)
        return sum(subset)

    class Dying(Pruning):
        def with_threads(self, n_threads):
            return self

        def best_extensions(self, base, free, floors):
            if base == {7, 8} and os.getpid() != home and not second_marker.exists():
                second_marker.touch()
                os._exit(1)
            return super().best_extensions(base, free, floors)

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        result = ss.maximize(f, 8, "sfs", n_jobs=-1)
        client.wait_for_workers(2)
        with every_space_large():
            swept = ss.maximize(Dying(9, 0), 9, "exhaustive", n_jobs=-1)
    assert marker.exists()
    assert second_marker.exists()
    with every_space_large():
        assert trace(swept) == trace(ss.maximize(Pruning(9, 0), 9, "exhaustive"))
    assert trace(result) == trace(ss.maximize(sum, 8, "sfs"))


class InBatches:
    def __call__(self, subset):
        raise AssertionError("score_many is the quicker way")

    def score_many(self, subsets):
        return [os.getpid()] * len(subsets)


def test_a_scorer_that_takes_batches_still_gets_workers():
    assert ss.maximize(InBatches(), 8, "sfs", size=1, n_jobs=2).score != os.getpid()


@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing", "sequential"])
def test_on_each_back_end_workers_see_the_configuration_and_a_share_of_the_cores(backend):
    import sklearn

    def f(subset):
        assert sklearn.get_config()["working_memory"] == 77
        assert joblib.cpu_count() == (cores if os.getpid() == home else 1)
        return sum(subset)

    cores, home = joblib.cpu_count(), os.getpid()
    with sklearn.config_context(working_memory=77), joblib.parallel_config(backend=backend):
        result = ss.maximize(f, 9, "sfs", max_size=2, n_jobs=2)
    assert trace(result) == trace(ss.maximize(sum, 9, "sfs", max_size=2))
    assert joblib.cpu_count() == cores


def test_a_lone_subsets_folds_are_fitted_at_once_and_only_once():
    together, fits = threading.Barrier(3, timeout=30), []

    class Waiting(LinearRegression):
        def fit(self, X, y):
            fits.append(len(X))
            if len(X) < 442 and waits:
                together.wait()
            return super().fit(X, y)

    def search(n_jobs):
        fits.clear()
        result = ss.select("diabetes", "rfe", ss.Wrapper(Waiting(), cv=3), n_jobs=n_jobs)
        return trace(result), sum(rows < 442 for rows in fits)

    waits = False
    alone, waits = search(1), True
    with joblib.parallel_config(backend="threading"):
        assert search(4) == alone
