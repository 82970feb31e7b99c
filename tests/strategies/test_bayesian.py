import math

import numpy as np
import pytest

import statesearch as ss
from statesearch_strategies.gaussian_process import GaussianProcess
from tests.landscapes import trace


def additive(n, seed=0, noise=0.0):
    """Five features help, and each of the others costs a little."""
    rng = np.random.default_rng(seed)
    weights = np.full(n, -0.05)
    weights[rng.choice(n, 5, replace=False)] = [1, 0.8, 0.6, 0.5, 0.4]
    return weights, lambda subset: weights[subset].sum() + noise * rng.normal()


def test_the_gradient_is_that_of_the_marginal_likelihood():
    rng = np.random.default_rng(0)
    masks, scores = (rng.random((12, 5)) < 0.5) * 1.0, rng.normal(size=12)
    model = GaussianProcess(rng.random(5))
    model.learn(masks, scores, n_steps=0)

    def likelihood(logs):
        (*w, a, b, c, t, e), x = np.exp(logs), masks - masks.mean(axis=0)
        size, guessed = np.log1p(masks.sum(axis=1)), x @ model._guess
        K = a * np.exp(-np.abs(x[:, None] - x) @ w) + b * (x * w) @ x.T + 1 + e * np.eye(12)
        K += c * np.exp(-((size[:, None] - size) ** 2)) + t * np.outer(guessed, guessed)
        return -(scores @ np.linalg.solve(K, scores) + np.linalg.slogdet(K)[1]) / 2

    steps = 1e-6 * np.eye(10)
    slopes = [(likelihood(model._logs + it) - likelihood(model._logs - it)) / 2e-6 for it in steps]
    assert model._gradient(masks, scores) == pytest.approx(slopes, abs=1e-5)


@pytest.mark.parametrize("strategy", ["bayesian", "bayesian:batch=8"])
def test_it_finds_the_features_that_help_long_before_a_genetic_search_does(strategy):
    weights, f = additive(40)
    result = ss.maximize(f, 40, strategy, max_evaluations=96)
    assert result.score > 3.15 > ss.maximize(f, 40, "genetic", max_evaluations=192).score
    effects = np.array(list(result.extras["effects"].values()))
    assert np.corrcoef(effects, weights)[0, 1] > 0.9


def test_it_copes_with_noise_and_with_scores_that_fail():
    weights, f = additive(30, noise=0.1)
    result = ss.maximize(lambda it: -math.inf if 0 in it else f(it), 30, "bayesian")
    assert weights[result.indices].sum() > 2.8
    assert sum(state.score == -math.inf for state in result.states[50:]) < 10


def test_it_scores_nothing_out_of_bounds():
    _, f = additive(30)
    keywords = {"min_size": 3, "max_size": 4, "feasible": lambda subset: sum(subset) < 60}
    result = ss.maximize(f, 30, "bayesian", max_evaluations=40, **keywords)
    assert len(result.states) == 40
    assert all(3 <= state.size <= 4 and sum(state.subset) < 60 for state in result.states)


def test_a_laboratory_gets_different_subsets_in_each_batch():
    _, f = additive(20)
    with ss.AskTell(20, "bayesian:batch=8", max_evaluations=32) as search:
        while subsets := search.ask():
            assert len(set(subsets)) == 8
            search.tell(subsets, map(f, subsets))


def test_it_learns_from_another_strategys_journal_and_still_resumes_exactly(tmp_path):
    _, f = additive(40)
    for name in ("whole", "parts"):
        drawn = ss.maximize(f, 40, "random", max_evaluations=80, journal=tmp_path / name)
    whole = ss.maximize(f, 40, "bayesian", max_evaluations=15, journal=tmp_path / "whole")
    assert whole.score > max(drawn.score, ss.maximize(f, 40, "bayesian", max_evaluations=15).score)
    for budget in (6, 15):
        parts = ss.maximize(f, 40, "bayesian", max_evaluations=budget, journal=tmp_path / "parts")
    assert trace(parts) == trace(whole)


class Misleading:
    def bind(self, data):
        return lambda subset: float(sum(subset))


def test_a_helper_gives_it_a_start_and_a_wrong_one_is_outgrown():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 40))
    data = ss.load(X, target=X[:, :3].sum(axis=1) + 0.5 * rng.normal(size=200))
    assert {0, 1, 2} <= set(ss.select(data, "bayesian", "linear", max_evaluations=4).indices)
    misled = type(ss.make_strategy("bayesian"))(helper=Misleading())
    assert {0, 1, 2} <= set(
        ss.select(data, misled, "linear", max_evaluations=80, max_size=8).indices
    )


def test_an_effect_is_what_the_model_expects_of_flipping_the_feature():
    rng = np.random.default_rng(0)
    masks, scores = 1.0 * (rng.random((12, 7)) < 0.5), rng.normal(size=12)
    model = GaussianProcess(rng.random(7))
    model.learn(masks, scores - scores.mean())
    flipped, own = model.predict(abs(masks[0] - np.eye(7)))[0], model.predict(masks[:1])[0]
    assert model.effects(masks[0], scores) == pytest.approx((flipped - own) * (1 - 2 * masks[0]))
