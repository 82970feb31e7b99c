import math
import random

import joblib
import pytest
from hypothesis import given
from hypothesis import strategies as st

import statesearch as ss
from tests.engine.test_search import Doing
from tests.landscapes import seeds, trace


class Folds:
    """Feature i is worth i, and each fold adds an effect of its own and a little noise."""

    n_folds = 5

    def __init__(self, seed=0, noise=1.0):
        self.seed, self.noise, self.fits = seed, noise, []

    def score_fold(self, subset, fold):
        self.fits.append((tuple(subset), fold))
        noise = random.Random(f"{self.seed} {list(subset)} {fold}").gauss(0, self.noise)
        return sum(subset) + 100 * fold + noise

    def __call__(self, subset):
        return sum(self.score_fold(subset, fold) for fold in range(5)) / 5


def forward(race):
    def run(search):
        state = search.evaluate([])
        while children := search.expand(state, ss.Add(), race=race):
            state = children[0]

    return Doing(run)


def test_a_race_finds_the_winners_with_far_fewer_fits_and_counts_them():
    plain, raced = Folds(), Folds()
    expected = ss.maximize(plain, 40, forward(False), max_size=5)
    result = ss.maximize(raced, 40, forward(True), max_size=5)
    assert result.path == expected.path
    assert len(raced.fits) < 0.45 * len(plain.fits)
    assert result.n_evaluations == math.ceil(len(raced.fits) / 5)


def test_a_race_seldom_drops_the_best_child_among_close_ones():
    def winner(seed, race):
        return ss.maximize(Folds(seed, noise=20), 20, forward(race), size=1).indices

    assert sum(winner(seed, True) == winner(seed, False) for seed in range(100)) >= 90


@given(st.integers(1, 20), seeds)
def test_a_race_keeps_to_a_budget_and_resumes(tmp_path_factory, budget, seed):
    journal, keywords = tmp_path_factory.mktemp("race") / "journal", {"max_size": 3}
    whole, first, second = Folds(seed), Folds(seed), Folds(seed)
    expected = ss.maximize(whole, 20, forward(True), **keywords)
    part = ss.maximize(
        first, 20, forward(True), max_evaluations=budget, journal=journal, **keywords
    )
    assert len(first.fits) <= 5 * budget
    assert part.n_evaluations == min(budget, expected.n_evaluations)

    resumed = ss.maximize(second, 20, forward(True), journal=journal, **keywords)
    assert (trace(resumed), resumed.n_evaluations) == (trace(expected), expected.n_evaluations)
    assert len(first.fits) + len(second.fits) <= len(whole.fits) + 2 * 5  # The spot check.


def test_a_race_is_the_same_on_workers_and_under_constraints():
    keywords = {"required": 3, "penalty": {11: 30}, "feasible": lambda s: 10 not in s, "size": 3}
    result = ss.maximize(Folds(noise=0.1), 12, forward(True), **keywords)
    assert result.indices == [3, 8, 9]
    with joblib.parallel_config(backend="threading", n_jobs=2):
        assert trace(ss.maximize(Folds(noise=0.1), 12, forward(True), **keywords)) == trace(result)


def test_without_single_folds_a_race_changes_nothing():
    assert trace(ss.maximize(sum, 6, forward(True))) == trace(ss.maximize(sum, 6, forward(False)))
    with pytest.raises(ss.OptionError, match="n_folds is 0"):
        ss.maximize(sum, 6, Doing(lambda search: search.fold_scores([[1]], 0)))
