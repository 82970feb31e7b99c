"""`python -m tests.benchmarks intervals` measures how often the default's intervals cover."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import r2_score

import statesearch as ss
from tests.analysis.tables import signal, table


def test_the_interval_covers_the_models_true_score_on_a_skewed_target():
    covered = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(20_200, 2))
        y = 2 * X[:, 0] + rng.lognormal(size=len(X))
        found = ss.assess(table(X[:200], y[:200]), "sfs", "linear", size=1)
        true = r2_score(y[200:], found.model.predict(X[200:]))
        covered.append(found.interval[0] < true < found.interval[1] < 1)
    assert np.mean(covered) >= 0.9


def test_a_perfect_score_still_has_an_interval_as_wide_as_the_exact_one():
    y = np.arange(60) % 2
    found = ss.assess(table((y + np.linspace(0, 0.1, 60))[:, None], y), "sfs", "lda")
    exact = stats.binomtest(60, 60).proportion_ci().low
    assert found.score == found.interval[1] == 1
    assert 0.85 < found.interval[0] < exact


def test_the_difference_is_paired_and_under_one_learner():
    X = np.random.default_rng(0).normal(size=(400, 4))
    found = ss.assess(table(X[:, :3], X @ [1, 1, 0.05, 1]), "sfs", "linear", size=2)
    (low, high), width = found.difference, np.ptp(found.interval)
    assert (low + high) / 2 == pytest.approx(found.score - found.all_features)
    assert low < 0 < high < low + width / 4
    assert found.all_features_learner == found.learner


def test_without_a_score_for_all_features_there_is_no_difference():
    found = ss.assess(signal(), "sfs", "lda", feasible=lambda subset: len(subset) < 3)
    assert np.isnan(found.difference).all()
    assert found.summary()["difference"] == [None, None]
