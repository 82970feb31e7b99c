"""Large exhaustive searches, made small by lowering the limits."""

import contextlib
import itertools
import tempfile
from pathlib import Path
from unittest import mock

import joblib
import pytest
from hypothesis import given
from hypothesis import strategies as st

import statesearch as ss
from statesearch.engine.dispatch import dispatcher
from statesearch.engine.exact import sweep
from tests.engine.test_search import Doing
from tests.landscapes import Landscape, bounded, seeds, trace


class Pruning(Landscape):
    n_blocks = 0

    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)
        self.traits = ss.Traits(block=8)

    def best_extensions(self, base, free, floors):
        self.n_blocks += 1
        best = {}
        for count, floor in floors.items():
            extended = (base | more for more in itertools.combinations(free, count))
            top = max(ss.State(subset, self.score(subset)) for subset in extended)
            if top.score >= floor:
                best[count] = top
        return best


@contextlib.contextmanager
def every_space_large():
    with mock.patch.multiple(sweep, MOST_RECORDED=0, MOST_RECORDED_IF_PRUNABLE=0):
        yield


CONSTRAINTS = [
    {},
    {"required": [0], "excluded": [7]},
    {"penalty": 0.125},
    {"tolerance": 0.25},
    {"feature_groups": {"g": [0, 7]}},
    {"penalty": {0: 0.5}},
    {"accept": lambda subset: 0 not in subset},
]


@pytest.mark.parametrize("kind", [Landscape, Pruning])
@given(bounded(7), st.sampled_from(CONSTRAINTS), st.booleans(), seeds)
def test_a_large_sweep_gives_the_answer_of_a_recorded_one(
    kind, bounds, constraints, each_size, seed
):
    keywords = {"min_size": bounds[1], "max_size": bounds[2], **constraints}
    recorded = ss.maximize(kind(8, seed), 8, "exhaustive", **keywords)
    with every_space_large():
        swept = ss.maximize(kind(8, seed), 8, f"exhaustive:each_size={each_size}", **keywords)

    assert (swept.indices, swept.score) == (recorded.indices, recorded.score)
    on_the_way = {state for state in swept.states if state.size < bounds[1]}
    assert swept.n_evaluations - len(on_the_way) == recorded.n_evaluations
    assert swept.optimal == recorded.optimal
    assert swept.by_size.items() <= recorded.by_size.items()
    assert swept.by_size == recorded.by_size or not each_size
    assert set(swept.states) - on_the_way <= set(recorded.states)
    assert swept.n_abandoned + len(swept.states) == swept.n_evaluations


def test_without_each_size_no_size_shows_a_subset_that_may_not_be_its_best():
    with every_space_large():
        result = ss.maximize(Pruning(9, 0, monotone=True), 9, "exhaustive:each_size=false")
    assert [state.subset for state in result.by_size.values()] == [result.subset]


@given(st.integers(1, 511), seeds)
def test_a_pruned_sweep_has_an_exact_budget_and_resumes(budget, seed):
    with every_space_large(), tempfile.TemporaryDirectory() as folder:
        journal, last = Path(folder, "journal"), Pruning(9, seed)
        whole = ss.maximize(Pruning(9, seed), 9, "exhaustive")
        part = ss.maximize(
            Pruning(9, seed), 9, "exhaustive", max_evaluations=budget, journal=journal
        )
        resumed = ss.maximize(Pruning(9, seed), 9, "exhaustive", journal=journal)
        ss.maximize(last, 9, "exhaustive", journal=journal)

    assert (part.n_evaluations, part.optimal) == (budget, budget == 511)
    assert resumed.states == whole.states
    assert len(whole.states) < 100
    assert last.n_blocks == 0


@pytest.mark.parametrize("kind", [Landscape, Pruning])
def test_states_scored_before_a_sweep_are_counted_once(kind):
    def run(search):
        search.expand(search.evaluate([1, 4]), ss.Swap())
        search.sweep()

    with every_space_large():
        assert ss.maximize(kind(7, 0), 7, Doing(run)).n_evaluations == 127


def test_a_pruned_search_finds_its_first_answers_early():
    data = ss.load("breast-cancer").take_features(range(18))
    result = ss.select(data, "exhaustive", target_score=0.9)
    assert result.curve[0][0] <= 18
    assert (result.stopped, result.n_evaluations <= 128) == ("target_score", True)


def blocks_in(journal):
    return [line for line in journal.read_text().splitlines() if '"block"' in line]


def test_a_journal_that_began_without_a_greedy_walk_resumes_without_one(tmp_path):
    journal, again = tmp_path / "journal", Pruning(9, 0)
    with every_space_large():
        with mock.patch.object(sweep, "walk_forward"):
            first = ss.maximize(Pruning(9, 0), 9, "exhaustive", journal=journal)
        assert ss.maximize(again, 9, "exhaustive", journal=journal).states == first.states
    assert blocks_in(journal)
    assert again.n_blocks == 0


@pytest.mark.parametrize("each_size", [False, True])
@pytest.mark.parametrize("budget", [None, 300])
def test_blocks_on_workers_leave_the_record_and_the_journal_of_one(each_size, budget, tmp_path):
    def search(n_jobs):
        journal = tmp_path / str(n_jobs)
        keywords = {"n_jobs": n_jobs, "journal": journal, "max_evaluations": budget}
        result = ss.maximize(Pruning(9, 2), 9, f"exhaustive:each_size={each_size}", **keywords)
        return trace(result), result.n_evaluations, blocks_in(journal)

    with every_space_large(), joblib.parallel_config(backend="threading"):
        assert search(3) == search(1)


@given(st.sampled_from(CONSTRAINTS[:4]), st.booleans(), seeds)
def test_a_task_of_many_blocks_leaves_the_record_of_one_worker(constraints, each_size, seed):
    def search(n_jobs):
        strategy = f"exhaustive:each_size={each_size}"
        result = ss.maximize(Pruning(10, seed), 10, strategy, n_jobs=n_jobs, **constraints)
        return trace(result), result.n_evaluations, result.by_size

    one_task = mock.patch.object(dispatcher.RemoteScores, "_shares", lambda _, total: [(0, total)])
    with every_space_large(), one_task, joblib.parallel_config(backend="threading"):
        assert search(2) == search(1)
