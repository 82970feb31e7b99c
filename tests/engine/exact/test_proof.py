"""The engine's side of branch and bound, with a scorer that only splits and enumerates."""

import itertools
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import statesearch as ss
from statesearch.core.scorers import Branch, Explored
from tests.engine.exact.test_sweep import CONSTRAINTS, every_space_large
from tests.landscapes import Landscape, seeds, trace

LIMITS = [*CONSTRAINTS, {"max_evaluations": 50}]


class Splitting(Landscape):
    can_explore = True

    def explore(self, base, free, floors, most):
        self.n_explored += 1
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


def search(seed, each_size=True, **keywords):
    f = Splitting(8, seed)
    f.n_explored = 0
    with every_space_large():
        return f, ss.maximize(f, 8, f"exhaustive:each_size={each_size}", **keywords)


@given(st.sampled_from(LIMITS), st.booleans(), seeds)
def test_a_proof_is_replayed_from_its_journal(constraints, each_size, seed):
    with tempfile.TemporaryDirectory() as folder:
        journal = Path(folder, "journal")
        (first, result), (again, replayed) = (
            search(seed, each_size, journal=journal, **constraints) for _ in range(2)
        )
    assert (trace(replayed), replayed.n_evaluations) == (trace(result), result.n_evaluations)
    assert again.n_explored <= ("max_evaluations" in constraints) <= first.n_explored


@pytest.mark.parametrize("constraints", [{}, {"penalty": 0.1, "max_size": 6, "required": [2]}])
def test_a_proof_finds_what_scoring_every_subset_does(constraints):
    whole = ss.maximize(Landscape(8, 3), 8, "exhaustive", **constraints)
    _, proved = search(3, **constraints)
    assert (proved.by_size, proved.optimal) == (whole.by_size, True)
    assert len(proved.states) < len(whole.states)
