"""What each door makes of `max_seconds`, on a clock that only the evaluator moves."""

import threading

import pytest

import statesearch as ss
from statesearch.cli import main
from statesearch.engine.dispatch import calls
from statesearch.evaluators.models import Baseline
from statesearch.machine.deadline import checkpoint, clock, deadline, seconds_left
from tests.analysis.tables import signal


@pytest.fixture
def spend(monkeypatch):
    """Moves the clock."""
    spent = [0.0]
    monkeypatch.setattr(clock, "now", lambda: spent[0])
    monkeypatch.setattr(calls, "monotonic", clock.now)

    def spend(seconds):
        spent[0] += seconds
        return spent[0]

    return spend


class Slow:
    """A learner that spends so many seconds on each thing that it does."""

    def __init__(self, spend, binding=0, scoring=0, fitting=0):
        self.spend, self.binding, self.scoring, self.fitting = spend, binding, scoring, fitting

    def bind(self, data):
        self.spend(self.binding)
        return lambda subset: 0 * self.spend(self.scoring) + sum(subset)

    def fit(self, data, subset):
        self.spend(self.fitting * bool(subset))
        return Baseline.fit(data)


def test_an_inner_deadline_is_due_no_later_than_the_outer_and_shares_its_cut_off(spend):
    with deadline(10):
        with deadline(60):
            assert seconds_left() == 10
        with deadline(1):
            spend(5)
            checkpoint()
            assert seconds_left() == 0
        with pytest.raises(ss.OutOfTimeError), deadline(1, firm=True):
            spend(2), checkpoint()
        assert seconds_left() == 3
        with pytest.raises(ss.OutOfTimeError), deadline(None):
            spend(6), checkpoint()


@pytest.mark.parametrize("seconds", [1, 3, 40])
@pytest.mark.parametrize("strategy", ["sfs", "auto"])
def test_max_seconds_covers_a_whole_assessment(spend, strategy, seconds):
    learner = Slow(spend, binding=0.02, scoring=0.02, fitting=0.02)
    found = ss.assess(signal(200, 60), strategy, learner, max_seconds=seconds)
    summary = found.summary()
    assert 0.5 * seconds < spend(0) <= 1.2 * seconds + 1
    assert summary["all_features"] is not None


def test_the_folds_get_as_far_as_the_search_on_all_rows(spend):
    found = ss.assess(signal(200, 60), "sfs", Slow(spend, scoring=1 / 16), max_seconds=20)
    assert found.result.stopped == "max_seconds"
    assert {fold.result.n_evaluations for fold in found.folds} == {found.result.n_evaluations}


def test_binding_counts_towards_the_limit(spend):
    learner = Slow(spend, binding=6, scoring=1)
    assert ss.select("wine", "sfs", learner, max_seconds=9.5).n_evaluations == 4


@pytest.mark.parametrize("door", [ss.select, ss.assess])
def test_with_no_score_in_time_there_is_an_error_and_no_answer(spend, door):
    with pytest.raises(ss.OutOfTimeError, match=r"max_seconds=1 ran out.* 150 rows") as raised:
        door("iris", "sfs", Slow(spend, binding=5), max_seconds=1)
    assert raised.value.result is None


def test_half_a_preselection_gives_no_answer(spend):
    with pytest.raises(ss.OutOfTimeError):
        ss.select("wine", "sfs", preselect=Slow(spend, scoring=1), keep=2, max_seconds=3)


def test_folds_that_get_no_time_are_not_scored_as_the_baseline(spend):
    with pytest.raises(ss.HeldOutError, match="max_seconds left no time") as raised:
        ss.assess("iris", "sfs", Slow(spend, fitting=30), size=2, max_seconds=60)
    assert raised.value.result.indices == [2, 3]


def test_a_call_of_the_users_code_finishes_even_if_it_calls_ours(spend):
    inner, finished = ss.scorer("iris", "lda"), []

    def f(subset):
        spend(1)
        finished.append((inner(subset), ss.select("iris", "sfs", "lda").stopped))
        return 0

    result = ss.maximize(f, 4, "sfs", max_seconds=1.5)
    assert result.n_evaluations == spend(0) == 2
    assert [stopped for _, stopped in finished] == ["finished"] * 2


def test_a_limit_starts_no_thread():
    counts = set()
    ss.maximize(lambda _: counts.add(threading.active_count()) or 0, 3, max_seconds=60)
    assert counts == {threading.active_count()}


def test_the_command_offers_a_quicker_one(spend, monkeypatch, capsys):
    monkeypatch.setattr(type(ss.make_evaluator("cfs")), "bind", lambda *_: (spend(9), checkpoint()))
    assert main(["select", "iris", "--evaluator", "cfs", "--max-seconds", "1"]) == 2
    assert capsys.readouterr().err.endswith("Try: statesearch select iris --max-seconds 1.0\n")


def test_a_run_that_is_stopped_at_any_point_leaves_a_journal_that_resumes(spend, tmp_path):
    def search(**keywords):
        return ss.select(signal(60, 12), "annealing", Slow(spend, scoring=1), **keywords)

    for step in range(1, 9):
        assert search(max_seconds=3 + step / 8, journal=tmp_path / "j").stopped == "max_seconds"
    resumed = search(max_evaluations=1000, journal=tmp_path / "j")
    assert list(resumed.states) == list(search(max_evaluations=1000).states)
