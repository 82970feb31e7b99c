"""The scorer among threads, processes and interrupts."""

import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import statesearch as ss
from statesearch.core import scorers
from statesearch.evaluators.knn import Knn
from statesearch.evaluators.protocols import Learner
from statesearch.machine.cores import using_cores
from statesearch.machine.deadline import checking
from tests.evaluators.knn.tables import made_up

DATA = made_up(0, 900, ["normal", "decimals"] * 20, "numbers")


def children(scorer, feature=0):
    return scorer.score_added(ss.Subset([feature]), np.arange(8, 40)).tolist()


def test_it_offers_every_tuned_protocol():
    offered = (
        scorers.ChildScorer,
        scorers.BatchScorer,
        scorers.PruningScorer,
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
    scorer = Knn(ties=ties).bind(DATA)
    expected = scorer([1, 2])
    assert pickle.loads(pickle.dumps(scorer))([1, 2]) == expected


@pytest.mark.parametrize("k", [1, 3])
def test_one_scorer_on_many_threads_gives_each_its_own_answer(k):
    def ask(scorer, feature):
        base, wide = ss.Subset([feature]), ss.Subset(range(30))
        return (
            children(scorer, feature),
            scorer.score_removed(wide - base, np.arange(10, 30)).tolist(),
            [scorer(wide - {feature, other}) for other in range(10, 14)],
            scorer.best_extensions(base, ss.Subset(range(10, 19)), {2: -np.inf, 8: -np.inf}),
            scorer.details(base).losses.tolist(),
        )

    with using_cores(1):
        expected = [ask(Knn(k=k).bind(DATA), feature) for feature in range(8)]
    with ThreadPoolExecutor(8) as callers:
        assert list(callers.map(ask, [Knn(k=k).bind(DATA)] * 8, range(8))) == expected


def test_long_work_ends_at_a_checkpoint_and_leaves_the_scorer_whole():
    def refuse():
        raise TimeoutError

    data = made_up(0, 6000, ["normal"] * 40)
    scorer, expected = Knn(k=3).bind(data), children(Knn(k=3).bind(data))
    with checking(refuse), pytest.raises(TimeoutError):
        scorer.score_removed(ss.Subset(range(40)), np.arange(40))
    assert children(scorer) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="forking is the default on Linux only")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_it_works_in_a_child_forked_after_its_threads_started():
    scorer = Knn().bind(DATA)
    expected = [children(scorer), children(scorer)]
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert child.map_async(children, [scorer] * 2).get(timeout=60) == expected
