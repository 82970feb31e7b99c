"""A bound scorer gives the same scores whichever threads ask, and however many cores it has."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import statesearch as ss
from statesearch.machine.cores import using_cores
from statesearch.machine.deadline import checking
from tests.evaluators.linear.tables import table

FOR_NUMBERS = ["linear", "ridge", "ridge:cv=loo", "additive", "additive:cv=loo", "rss", "bic"]
FOR_CLASSES = ["ridge", "ridge:cv=loo", "lda", "lda:cv=loo", "naive-bayes", "logistic", "aic"]
CASES = [(spec, 0) for spec in FOR_NUMBERS] + [(spec, 2) for spec in FOR_CLASSES]


def bound(spec, classes, n_rows=200, n_features=70):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    y = X[:, :5].sum(axis=1) + rng.normal(size=n_rows)
    if classes and spec != "aic":
        spec += f"{',' if ':' in spec else ':'}scoring=d2_brier_score"
    return ss.make_evaluator(spec).bind(table(X, y > 0 if classes else y, classes=classes))


def walk(scorer, seed, n_features=70):
    """Three steps forward from a start of its own, and then the other routes."""
    order, scores = np.random.default_rng(seed).permutation(n_features), []
    for size in 1, 2, 3:
        base = ss.Subset(order[:size].tolist())
        scores += scorer.score_added(base, np.sort(order[size:])).tolist()
    return [*scores, *scorer.score_removed(base, np.sort(order[:size])), scorer(base)]


@pytest.mark.parametrize(("spec", "classes"), CASES)
def test_one_scorer_serves_many_threads_at_once(spec, classes):
    expected = [walk(bound(spec, classes), seed) for seed in range(8)]
    scorer, interval = bound(spec, classes), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda seed: walk(scorer, seed), range(8))) == expected
    finally:
        sys.setswitchinterval(interval)
    assert walk(pickle.loads(pickle.dumps(scorer)), 0) == expected[0]


@pytest.mark.parametrize(("spec", "classes"), CASES)
def test_the_number_of_cores_changes_no_score(spec, classes):
    found = []
    for n_cores in 1, 7:
        with using_cores(n_cores):
            found.append(walk(bound(spec, classes, 4000, 150), 0, 150))
    assert found[0] == found[1]


@pytest.mark.parametrize(("spec", "classes"), CASES)
def test_a_long_bind_can_be_ended(spec, classes):
    def check():
        raise TimeoutError

    with checking(check), pytest.raises(TimeoutError):
        bound(spec, classes, 10_000, 150)
