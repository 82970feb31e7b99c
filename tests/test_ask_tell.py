import gc
import math
import random

import pytest

import statesearch as ss
from tests.engine.test_search import Doing
from tests.landscapes import BUILT_IN, Landscape, trace

NEEDS_MORE_THAN_SCORES = {"branch-and-bound", "rfe"}


@pytest.mark.parametrize("strategy", sorted(set(BUILT_IN) - NEEDS_MORE_THAN_SCORES))
def test_told_in_any_order_over_many_sittings_it_is_the_search_of_maximize(strategy, tmp_path):
    f, draw, subsets = Landscape(6, 1), random.Random(0), True
    keywords = {"max_evaluations": 20, "required": 5, "penalty": 0.01}
    while subsets:
        with ss.AskTell(6, strategy, journal=tmp_path / "journal", **keywords) as lab:
            for _ in range(3):
                subsets = lab.ask()
                some = draw.sample(subsets, min(len(subsets), 3))
                lab.tell(some, map(f, some))
    assert len(f.calls) == len(set(f.calls))
    assert trace(lab.result) == trace(ss.maximize(Landscape(6, 1), 6, strategy, **keywords))


def test_the_result_is_the_best_so_far_and_keeps_what_was_told_out_of_turn():
    with ss.AskTell(4, "sfs") as lab:
        assert lab.result is None
        lab.tell([[0], [3]], [1, 5])
        early = lab.result
        assert lab.ask() == [{1}, {2}]
    assert (early.n_evaluations, early.stopped) == (1, "interrupted")
    assert (lab.result.indices, lab.result.n_evaluations, lab.ask()) == ([3], 2, [])
    with pytest.raises(ss.SearchError, match="closed"):
        lab.tell([[1]], [0])


@pytest.mark.parametrize(
    ("subsets", "scores", "message"),
    [
        ([[1], [1, 2]], [0, 0], "not asked for"),
        ([[1], [9]], [0, 0], "not asked for"),
        ([[1], [2]], [0], "1 scores for 2"),
        ([[1], [2]], [0, math.nan], "NaN"),
        ([[1], [0]], [0, 2], "told as 1.0, and now as 2.0"),
        ([1], 0.5, "two lists"),
    ],
)
def test_a_bad_tell_stores_nothing(subsets, scores, message):
    with ss.AskTell(3, "sfs") as lab:
        lab.tell([[0], [0]], [1, 1])
        with pytest.raises(ss.StateSearchError, match=message):
            lab.tell(subsets, scores)
        assert lab.ask() == [{1}, {2}]


def test_measurements_that_come_after_the_end_are_kept(tmp_path):
    lab = ss.AskTell(3, "sfs", target_score=1, journal=tmp_path / "journal")
    lab.tell([[0]], [1])
    assert (lab.ask(), lab.result.stopped) == ([], "target_score")
    lab.tell([[2], [1]], [3, 2])
    assert ss.AskTell(3, "sfs", journal=tmp_path / "journal").ask() == [{0, 2}, {1, 2}]


def test_one_that_is_dropped_releases_its_journal(tmp_path):
    ss.AskTell(3, journal=tmp_path / "journal").tell([[1]], [0])
    gc.collect()
    assert ss.AskTell(3, journal=tmp_path / "journal").ask() == [{0}, {2}]


def test_a_strategys_error_reaches_the_caller():
    lab = ss.AskTell(3, Doing(lambda search: search.evaluate([1]).score / 0))
    with pytest.raises(ZeroDivisionError):
        lab.tell(lab.ask(), [1])
    assert (lab.ask(), lab.result.indices) == ([], [1])
