"""Shortlists and races, as options of the sequential, floating and local strategies."""

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

import statesearch as ss

NAMES = ["sfs", "sbs", "gsfs", "sffs", "sbfs", "hill-climbing", "best-first"]


class Counting(GaussianNB):
    fits = 0

    def fit(self, X, y):
        Counting.fits += 1
        return super().fit(X, y)


def two_of(n):
    X = np.random.default_rng(0).normal(size=(200, n))
    return ss.load(X, X[:, 2] + X[:, 5] > 0)


@pytest.mark.parametrize("name", NAMES)
def test_a_shortlist_spares_evaluations_and_one_that_holds_every_child_changes_nothing(name):
    data = two_of(10)
    plain = ss.select(data, name, "knn", size=2)
    short = ss.select(data, f"{name}:shortlist=cfs,keep=3", "knn", size=2)
    assert short.indices == plain.indices == [2, 5]
    assert short.n_evaluations < plain.n_evaluations
    assert ss.select(data, f"{name}:shortlist=cfs,keep=99", "knn", size=2).states == plain.states


@pytest.mark.parametrize("name", ["sfs", "sffs", "hill-climbing"])
def test_a_race_reaches_the_same_answer_in_fewer_fits(name):
    def run(spec):
        Counting.fits = 0
        result = ss.select(two_of(12), spec, Counting(), max_size=2)
        return (result.indices, result.score), Counting.fits

    (plain, all_fits), (raced, fits) = run(name), run(f"{name}:race")
    assert raced == plain
    assert fits < 0.6 * all_fits


def test_on_noise_a_hybrids_held_out_score_is_near_chance():
    rng = np.random.default_rng(0)
    noise = ss.load(rng.normal(size=(100, 1000)), np.arange(100) % 2)
    found = ss.assess(noise, "sffs:shortlist=distance,keep=2", "knn", max_size=8)
    assert found.result.score > 0.68
    assert abs(found.score - 0.5) < 0.12
