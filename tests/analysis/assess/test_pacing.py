"""Time limits, on a clock that only the learner moves; and folds on other workers."""

import os
import time

import attrs
import joblib
import pytest

import statesearch as ss
from statesearch.analysis.assess import searches
from statesearch.engine.dispatch import calls
from statesearch.evaluators.models import Baseline
from tests.analysis.tables import signal


@attrs.define
class Clock:
    now: float = 0.0


@attrs.frozen(eq=False)
class Slow:
    """A subset takes a tenth of a second to score, and a fit is quadratic in the rows."""

    clock: Clock = attrs.field(repr=False)

    def bind(self, data):
        def score(subset):
            self.clock.now += 0.1
            return len(subset)

        return score

    def fit(self, data, subset):
        self.clock.now += len(subset) ** 0.5 * (data.n_rows / 20_000) ** 2
        return Baseline.fit(data)


@pytest.mark.parametrize(("n_rows", "seconds"), [(500, 1), (40_000, 1), (40_000, 20)])
def test_max_seconds_bounds_the_whole_assessment(monkeypatch, n_rows, seconds):
    clock = Clock()
    for module in (time, calls):
        monkeypatch.setattr(module, "monotonic", lambda: clock.now)
    found = ss.assess(signal(n_rows, 40), "sfs", Slow(clock), max_seconds=seconds)
    summary = found.summary()
    assert 6 * seconds <= clock.now <= 6.5 * seconds + 3
    assert summary["all_features"] is not None
    assert ("sampled" in [notice.kind for notice in found.notices]) == (n_rows > 500)


class Located:
    """Scores with the id of the process that it was bound in."""

    def bind(self, data):
        process = os.getpid()
        return lambda subset: process


def test_folds_on_threads_give_the_same_assessment(monkeypatch):
    monkeypatch.setattr(searches, "_SECONDS_TO_START_PROCESSES", 0)
    with joblib.parallel_config(backend="threading"):
        spread = ss.assess("wine", "sfs", max_size=4, n_jobs=2)
    assert spread.summary() == ss.assess("wine", "sfs", max_size=4).summary()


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


def test_folds_search_samples_where_binding_alone_outlasts_their_time(monkeypatch):
    class SlowToBind(Slow):
        def bind(self, data):
            self.clock.now += data.n_rows / 10_000
            return lambda subset: setattr(clock, "now", clock.now + data.n_rows / 3e5) or 1

    clock = Clock()
    for module in (time, calls):
        monkeypatch.setattr(module, "monotonic", lambda: clock.now)
    found = ss.assess(signal(30_000, 40), "sfs", SlowToBind(clock), max_seconds=1)
    found.summary()
    assert clock.now <= 6.5 + 3
    assert "5 of 5 folds searched a sample" in found.notices[-1]
    assert max(fold.result.n_evaluations for fold in found.folds) <= found.result.n_evaluations
