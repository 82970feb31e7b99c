"""The engine's side of branch and bound, with a scorer that only splits and enumerates."""

import itertools
import json
import tempfile
import threading
from pathlib import Path
from unittest import mock

import joblib
import pytest
from hypothesis import given
from hypothesis import strategies as st

import statesearch as ss
from statesearch.core.scorers import Branch, Explored
from statesearch.engine.exact import explorer
from tests.engine.exact.test_sweep import CONSTRAINTS, every_space_large
from tests.landscapes import Landscape, seeds, trace

LIMITS = [*CONSTRAINTS, {"max_evaluations": 25}]


class Splitting(Landscape):
    can_explore = True

    def explore(self, base, free, floors, most):
        self.threads.add(threading.get_ident())
        self.requests.append(explorer.Request(base, free, floors))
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


def search(n_jobs, seed, each_size=True, **keywords):
    """With a clock that ticks at each reading, so that workers start soon and descend a little."""
    f, ticks = Splitting(8, seed), itertools.count(step=0.1)
    f.threads, f.requests = set(), []
    clock = mock.patch.object(explorer, "monotonic", ticks.__next__)
    with every_space_large(), clock, joblib.parallel_config(backend="threading"):
        return f, ss.maximize(f, 8, f"exhaustive:each_size={each_size}", n_jobs=n_jobs, **keywords)


def entries(journal):
    """Its blocks in order, and its scores however the workers cut them into lines."""
    lines = [json.loads(line)[1] for line in journal.read_text().splitlines()[1:]]
    scored = (zip(x["subsets"], x["scores"], strict=True) for x in lines if "block" not in x)
    return [x for x in lines if "block" in x], sorted(itertools.chain(*scored))


@given(st.sampled_from(LIMITS), st.booleans(), seeds)
def test_branches_on_workers_leave_the_record_and_the_journal_of_one(constraints, each_size, seed):
    def outcome(n_jobs):
        with tempfile.TemporaryDirectory() as folder:
            journal = Path(folder, "journal")
            _, result = search(n_jobs, seed, each_size, journal=journal, **constraints)
            # Under `accept`, small branches are scored whole, as a batch.
            written = entries(journal) if "accept" in constraints else journal.read_bytes()
            return trace(result), result.n_evaluations, written

    assert outcome(3) == outcome(1)


@pytest.mark.parametrize("constraints", [{}, {"penalty": 0.1, "max_size": 6, "required": [2]}])
def test_a_worker_names_a_part_as_the_proof_will(constraints):
    f, _ = search(1, 0, **constraints)
    splits = [pair for pair in itertools.pairwise(f.requests) if len(pair[0].free) > 3]
    assert len(splits) > 10
    for whole, first in splits:
        assert whole.part([0], list(range(1, len(whole.free)))).digest() == first.digest()


@pytest.mark.parametrize("budget", [None, 25])
def test_workers_join_a_proof_once_its_floors_have_stood_for_a_while(budget):
    alone, spread = (search(n_jobs, 2, max_evaluations=budget)[0] for n_jobs in (1, 3))
    assert spread.threads > alone.threads == {threading.get_ident()}
