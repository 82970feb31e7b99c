"""The limit itself, and what each door makes of work that never ends."""

import contextlib
import sys
import threading
import time
from functools import partial

import pytest
from sklearn import config_context, get_config
from sklearn.dummy import DummyClassifier

import statesearch as ss
from statesearch import procedure
from statesearch.analysis.assess import run as assessing
from statesearch.analysis.benchmark import outcome
from statesearch.cli import main
from statesearch.evaluators.models import Baseline
from statesearch.machine import time_limit
from statesearch.machine.time_limit import within
from tests.analysis.tables import signal

pytestmark = pytest.mark.usefixtures("short_limits")


@pytest.fixture
def short_limits(monkeypatch):
    for module in (procedure, assessing, outcome):
        monkeypatch.setattr(module, "longest_run", lambda seconds: 0.4 if seconds else float("inf"))


def hang(*_):
    for _ in range(6000):
        time.sleep(0.01)
    raise AssertionError("it was never interrupted")


class Hangs:
    """A learner that hangs wherever the predicates say."""

    def __init__(self, binding=None, scoring=None, fitting=None):
        self.binding, self.scoring, self.fitting = binding, scoring, fitting

    def bind(self, data):
        if self.binding and self.binding(data):
            hang()
        return lambda subset: hang() if self.scoring and self.scoring(subset) else sum(subset)

    def fit(self, data, subset):
        return hang() if self.fitting and self.fitting(subset) else Baseline.fit(data)


def test_each_limit_ends_only_its_own_work():
    def outer(seconds):
        with pytest.raises(ss.OutOfTimeError):
            within(seconds, hang)
        return "went on"

    assert within(60, partial(outer, 0.01)) == "went on"
    with pytest.raises(ss.OutOfTimeError):
        within(0.01, partial(outer, 60))


def test_no_interrupt_arrives_after_the_work_has_ended(monkeypatch):
    monkeypatch.setattr(time_limit, "_SECONDS_BETWEEN_LOOKS", 0.001)
    endings = set()
    for step in range(100):
        try:
            endings.add(within(0.002, lambda step=step: time.sleep(step * 1e-4)))
        except ss.OutOfTimeError:
            endings.add("interrupted")
    assert endings == {None, "interrupted"}


def test_an_import_is_left_to_finish(tmp_path, monkeypatch):
    (tmp_path / "slow_module.py").write_text("import time\nfor _ in range(20): time.sleep(0.01)")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ss.OutOfTimeError):
        within(0.1, lambda: hang(__import__("slow_module")))
    assert sys.modules.pop("slow_module")


@pytest.mark.parametrize("door", [ss.select, ss.assess])
@pytest.mark.parametrize("evaluator", [Hangs(binding=bool), Hangs(scoring=bool)])
def test_with_no_score_in_time_there_is_an_error_and_no_answer(door, evaluator):
    with pytest.raises(ss.OutOfTimeError, match=r"max_seconds=0.1 ran out.* 150 rows") as raised:
        door("iris", "sfs", evaluator, max_seconds=0.1)
    assert raised.value.result is None


def test_half_a_preselection_gives_no_answer():
    with pytest.raises(ss.OutOfTimeError):
        ss.select("iris", "sfs", preselect=Hangs(scoring={2}.issubset), keep=2, max_seconds=0.1)


@pytest.mark.parametrize("strategy", ["sfs", "auto"])
def test_an_evaluation_that_hangs_leaves_the_best_so_far(strategy):
    result = ss.select("iris", strategy, Hangs(scoring=lambda it: len(it) > 1), max_seconds=60)
    assert (result.indices, result.stopped, result.optimal) == ([3], "max_seconds", False)


@pytest.mark.parametrize(
    "evaluator", [Hangs(binding=lambda data: data.n_rows < 150), Hangs(fitting=bool)]
)
def test_folds_that_get_no_time_are_not_scored_as_the_baseline(evaluator):
    with pytest.raises(ss.HeldOutError, match="max_seconds left no time") as raised:
        ss.assess("iris", "sfs", evaluator, size=2, max_seconds=60)
    assert raised.value.result.indices == [2, 3]


def test_a_run_of_a_benchmark_is_limited_with_its_judge():
    methods = {"slow": {"strategy": "sfs", "evaluator": Hangs(fitting=bool)}}
    found = ss.benchmark(["iris"], methods, folds=2, max_seconds=60)
    assert {run.error for run in found.runs.values()} == {"max_seconds left no time"}


def test_a_fit_in_one_native_call_is_left_behind():
    released, settings = threading.Event(), []

    class Stuck(DummyClassifier):
        def fit(self, X, y):
            settings.append(get_config()["working_memory"])
            released.wait(60)
            settings.append("it went on")

    with config_context(working_memory=7), pytest.raises(ss.OutOfTimeError):
        ss.select(signal(3000, 3), "sfs", Stuck(), max_seconds=0.1)
    released.set()
    time.sleep(0.05)
    assert settings == [7]


def test_the_command_offers_a_quicker_one(monkeypatch, capsys):
    monkeypatch.setattr(type(ss.make_evaluator("cfs")), "bind", hang)
    assert main(["select", "iris", "--evaluator", "cfs", "--max-seconds", "1"]) == 2
    assert capsys.readouterr().err.endswith("Try: statesearch select iris --max-seconds 1.0\n")


def test_a_run_that_is_interrupted_at_any_point_leaves_a_journal_that_resumes(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(time_limit, "_SECONDS_BETWEEN_LOOKS", 0.001)
    data, search = signal(60, 12), partial(ss.select, strategy="annealing", evaluator=Hangs())
    whole, sizes = search(data, max_evaluations=1000), set()
    for step in range(1, 9):
        monkeypatch.setattr(procedure, "longest_run", lambda _, step=step: step * 0.002)
        with contextlib.suppress(ss.OutOfTimeError):
            sizes.add(search(data, max_seconds=60, journal=tmp_path / "j").n_evaluations)
    monkeypatch.undo()
    resumed = search(data, max_evaluations=1000, journal=tmp_path / "j")
    assert len(sizes) > 1
    assert list(resumed.states) == list(whole.states)
