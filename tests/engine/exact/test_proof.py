"""The engine's side of branch and bound, with a scorer that only splits and enumerates."""

import itertools
import threading

import joblib
import pytest

import statesearch as ss
from statesearch.core.scorers import Branch, Explored
from tests.engine.exact.test_sweep import every_space_large
from tests.landscapes import Landscape, trace


class Splitting(Landscape):
    can_explore = True

    def explore(self, base, free, floors, most):
        self.threads.add(threading.get_ident())
        if len(free) > 3:
            rest = list(range(1, len(free)))
            return Explored([], [Branch([0], rest), Branch([], rest)], 1)
        best = []
        for count, floor in floors.items():
            parts = itertools.combinations(free, count)
            subsets = (base | itertools.chain(*part) for part in parts)
            top = max(ss.State(subset, self.score(subset)) for subset in subsets)
            if top.score >= floor:
                best.append(top)
        return Explored(best, [], 1)


@pytest.mark.parametrize("budget", [None, 25])
def test_branches_on_workers_leave_the_record_and_the_journal_of_one(budget, tmp_path):
    def search(n_jobs):
        f, journal = Splitting(8, 2), tmp_path / str(n_jobs)
        f.threads = set()
        keywords = {"n_jobs": n_jobs, "journal": journal, "max_evaluations": budget}
        result = ss.maximize(f, 8, "exhaustive", **keywords)
        assert (f.threads == {threading.get_ident()}) == (n_jobs == 1)
        return trace(result), result.n_evaluations, journal.read_bytes()

    with every_space_large(), joblib.parallel_config(backend="threading"):
        assert search(3) == search(1)
