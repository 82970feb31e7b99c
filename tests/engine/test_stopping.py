import contextlib
import itertools
import math
import pickle

import pytest

import statesearch as ss
from statesearch.engine.dispatch import calls as calling
from statesearch.machine.deadline import clock
from tests.engine.test_search import Doing, Tuned
from tests.landscapes import Landscape


@pytest.fixture
def slow(monkeypatch):
    """A function whose every call takes one second, on a clock that nothing else moves."""
    calls = []
    monkeypatch.setattr(clock, "now", lambda: float(len(calls)))
    monkeypatch.setattr(calling, "monotonic", clock.now)
    return lambda subset: calls.append(subset) or sum(subset)


def test_max_seconds_stops_inside_a_batch(slow):
    result = ss.maximize(slow, 50, "sfs", max_seconds=7.5)
    assert (result.stopped, result.n_evaluations, result.indices) == ("max_seconds", 8, [7])


def test_max_seconds_holds_when_a_tuned_scorers_subsets_grow_dearer(slow):
    class Dearer(Tuned):
        def score_many(self, subsets):
            for _ in range(sum(map(len, subsets)) // 100):
                slow(())
            return [0.0] * len(subsets)

    result = ss.maximize(Dearer(400, 0), 400, "ranking", max_seconds=200)
    assert result.stopped == "max_seconds"
    assert result.seconds < 210


@pytest.mark.parametrize("kind", [Landscape, Tuned])
def test_the_callback_sees_each_new_best_state_and_may_stop(kind):
    seen = []
    whole = ss.maximize(kind(7, 5), 7, "sbs", excluded=2, max_size=4, callback=seen.append)
    within = [state for state in whole.states if len(state.subset) <= 4]
    assert seen == list(dict.fromkeys(itertools.accumulate(within, max)))
    assert len(seen) > 2

    part = ss.maximize(kind(7, 5), 7, "sbs", excluded=2, max_size=4, callback=seen[1].__eq__)
    assert (part.stopped, part.states[-1], part.subset) == ("callback", seen[1], seen[1].subset)


def test_the_curve_has_each_rise_of_the_best_score():
    scores = [1, 0, 3, 3, 4]
    assert ss.maximize(lambda s: scores[max(s)], 5, size=1).curve == ((1, 1), (3, 3), (5, 4))


@pytest.mark.parametrize(("n", "stopped"), [(1, "finished"), (3, "stalled")])
@pytest.mark.parametrize(
    "ask",
    [
        lambda search: search.evaluate([0]),
        lambda search: search.evaluate_many([[0]] * 50),
        lambda search: search.expand(search.best, ss.Remove()),
    ],
)
def test_asking_only_for_known_states_is_stopped(n, stopped, ask):
    def run(search):
        search.evaluate([0])
        while True:
            ask(search)

    assert ss.maximize(sum, n, Doing(run)).stopped == stopped


@pytest.mark.parametrize("swallowed", [Exception, BaseException])
def test_a_strategy_cannot_swallow_a_spent_budget(swallowed):
    def run(search):
        for i in range(9):
            with contextlib.suppress(swallowed):
                search.evaluate([i])
        search.declare_optimal()

    result = ss.maximize(sum, 9, Doing(run), max_evaluations=3)
    assert (result.stopped, result.n_evaluations, result.optimal) == ("max_evaluations", 3, False)


def test_no_state_within_bounds_is_an_error_that_names_the_stop():
    with pytest.raises(ss.SearchError, match=r"within bounds \(3 features\).*max_evaluations"):
        ss.maximize(sum, 9, "sfs", size=3, max_evaluations=5)


def failing_at(subset, error):
    def f(given):
        if given == subset:
            raise error
        return sum(given)

    return f


def test_ctrl_c_ends_the_callers_loop_and_carries_the_best_so_far():
    with pytest.raises(KeyboardInterrupt) as caught:
        ss.maximize(failing_at({2, 5}, KeyboardInterrupt()), 6, "sfs")
    result = caught.value.result
    assert (result.stopped, result.n_evaluations, result.indices) == ("interrupted", 8, [1, 5])


@pytest.mark.parametrize("kind", [ZeroDivisionError, KeyError, OSError, RuntimeError])
def test_an_evaluators_exception_names_the_subset_and_keeps_the_scores_before_it(kind):
    with pytest.raises(kind, match=r"\[2, 5\] \(x2, x5\).*boom") as caught:
        ss.maximize(failing_at({2, 5}, kind("boom")), 6, "sfs")
    assert isinstance(caught.value, ss.EvaluatorError)
    assert type(caught.value.__cause__) is kind
    assert caught.value.result.n_evaluations == 8
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize("value", [math.nan, None, "0.5", [1, 2]])
def test_a_score_that_is_no_number_names_the_subset(value):
    with pytest.raises(ss.ScoreError, match=r"\[2\]") as caught:
        ss.maximize(lambda subset: value if subset == {2} else 0.0, 4)
    assert caught.value.result.n_evaluations == 2


def test_infinite_scores_are_scores():
    result = ss.maximize(lambda s: math.inf if s == {1} else -math.inf, 3, "sfs", penalty=0.1)
    assert (result.indices, result.n_evaluations) == ([1], 6)


@pytest.mark.parametrize(
    ("strategy", "n", "message"),
    [
        ("exhaustive", 64, "18,446,744,073,709,551,615 subsets.*in a day.*max_size"),
        ("exhaustive", 5000, r"1\.41e\+1505 subsets"),
        ("gsfs:step=4", 700, "fit in memory"),
    ],
)
def test_a_search_that_could_not_end_is_refused_unless_it_has_a_budget(strategy, n, message):
    f = Landscape(n, 0)
    with pytest.raises(ss.SearchError, match=message):
        ss.maximize(f, n, strategy)
    assert not f.calls
    assert ss.maximize(f, n, strategy, max_evaluations=9).n_evaluations == 9


def test_a_search_that_is_too_long_for_its_evaluator_is_refused_after_a_few_calls(slow):
    with pytest.raises(ss.SearchError, match=r"about 3\.0 days") as caught:
        ss.maximize(slow, 18, "exhaustive")
    assert caught.value.result.n_evaluations == 5
