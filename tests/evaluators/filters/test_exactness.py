import itertools
import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import statesearch as ss
from statesearch.evaluators.filters import (
    Cfs,
    Consistency,
    Distance,
    Entropy,
    Mrmr,
    ReliefF,
)
from statesearch.evaluators.filters.counting import redundancy
from statesearch.evaluators.jit import switch
from statesearch.machine.cores import using_cores
from statesearch.machine.deadline import checking
from tests.evaluators.filters.tables import subsets_of, table, tables

DISTANCES = [Distance(measure=each) for each in ("scatter", "mahalanobis", "bhattacharyya")]
MONOTONE = [Consistency(), Entropy(), Entropy(cut="frequency"), *DISTANCES]
FILTERS = [*MONOTONE, Cfs(), Cfs(cut="width"), Mrmr(), ReliefF(k=3)]
COUNTING = [Consistency(), Entropy(), Cfs(), Mrmr(cut="frequency")]


def each_of(evaluators):
    return pytest.mark.parametrize("evaluator", evaluators, ids=repr)


def singular(seed):
    """More features than rows, some of them sums of others, and a class of one row."""
    X = np.random.default_rng(seed).normal(size=(14, 24))
    X[:, 18:] = X[:, :6] + X[:, 6:12]
    return table(X, [0] * 7 + [1] * 6 + [2])


def near(expected, score):
    """Exactly equal, unless the scorer declares a tolerance."""
    return pytest.approx(expected, rel=score.traits.tolerance, abs=score.traits.tolerance)


def assert_neighbours_agree(score, fresh, base, n_features, shuffle):
    outside = np.array(shuffle([f for f in range(n_features) if f not in base]), dtype=np.intp)
    assert score.score_added(base, outside) == near([fresh(base | {f}) for f in outside], score)
    inside = np.array(shuffle(list(base)), dtype=np.intp)
    for features in (inside, inside[1:]) if len(base) > 1 else ():
        expected = [fresh(base - {f}) for f in features]
        assert score.score_removed(base, features) == near(expected, score)


@each_of(FILTERS)
@given(data=tables(), seed=st.integers(0, 99))
def test_every_route_gives_the_same_score(evaluator, data, seed):
    shuffle, score = np.random.default_rng(seed).permutation, evaluator.bind(data)
    subsets = subsets_of(data.n_features)
    alone = dict(zip(subsets, map(evaluator.bind(data), subsets), strict=True))
    for base in [ss.Subset(), *subsets]:
        assert_neighbours_agree(score, alone.get, base, data.n_features, shuffle)
    batch = [subsets[at] for at in shuffle(len(subsets))] + subsets[:2]
    assert score.score_many(batch) == near([alone[subset] for subset in batch], score)


@each_of(FILTERS)
def test_routes_agree_on_large_and_singular_subsets(evaluator):
    for seed in range(30):
        rng, score = np.random.default_rng(seed), evaluator.bind(singular(seed))
        base = ss.Subset(rng.permutation(24)[: rng.integers(5, 24)])
        assert_neighbours_agree(score, score, base, 24, rng.permutation)


@each_of(COUNTING)
@given(data=tables())
def test_the_kernels_give_the_same_floats_as_plain_numpy(evaluator, data):
    subsets, scores = subsets_of(data.n_features), []
    for seconds in (-1, math.inf):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(switch, "MOST_SECONDS_A_STEP", seconds)
            scores.append(evaluator.bind(data).score_many(subsets).tolist())
    assert scores[0] == scores[1]


def test_a_small_table_needs_no_compiling():
    code = (
        "import sys, statesearch as ss\n"
        "for name in 'consistency entropy cfs mrmr relieff distance bic'.split():\n"
        "    ss.select('iris', evaluator=name)\n"
        "print('numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@each_of(MONOTONE)
@given(data=tables())
def test_a_monotone_score_never_falls(evaluator, data):
    score, subsets = evaluator.bind(data), subsets_of(data.n_features)
    scores = dict(zip(subsets, score.score_many(subsets), strict=True))
    assert score.traits.monotone
    for subset, feature in itertools.product(subsets, range(data.n_features)):
        before, after = scores[subset], scores[subset | {feature}]
        assert 0 <= before <= after or after == near(before, score)


@each_of(MONOTONE)
def test_a_monotone_score_never_falls_past_the_rank_of_the_table(evaluator):
    for seed in range(30):
        order, score = np.random.default_rng(seed).permutation(24), evaluator.bind(singular(seed))
        chain = [score(ss.Subset(order[:size])) for size in range(1, 25)]
        assert chain == near(sorted(chain), score)


@each_of(FILTERS[:-1])
def test_interchangeable_features_tie_exactly(evaluator):
    score = ss.scorer("m-of-n", evaluator)
    for size in (1, 3, 6):
        relevant = itertools.combinations(range(2, 9), size)
        assert len({score([0, *subset]) for subset in relevant}) == 1


@each_of(MONOTONE[:-1])
def test_an_irrelevant_feature_of_a_truth_table_gains_exactly_nothing(evaluator):
    score = ss.scorer("m-of-n", evaluator)
    assert score([0, 2, 3, 9]) == score([2, 3])


@each_of(FILTERS)
@given(data=tables())
def test_a_copy_or_a_relabelled_column_ties_with_its_original(evaluator, data):
    n, first = data.n_features, data.X[:, 0]
    categorical = np.flatnonzero([*data.categorical, data.categorical[0]]).tolist()
    twin = np.nanmax(first) - first if data.categorical[0] else first
    score = evaluator.bind(table(np.column_stack([data.X, twin]), data.y, categorical))
    for rest in (ss.Subset(), ss.Subset(range(1, n))):
        assert score(rest | {0}) == score(rest | {n})
    if not isinstance(evaluator, Mrmr | ReliefF):
        assert score(ss.Subset([0, n])) == score(ss.Subset([0]))


@each_of([each for each in FILTERS if each not in (*DISTANCES, ReliefF(k=3))])
@given(data=tables())
def test_a_discrete_score_does_not_depend_on_the_order_of_rows(evaluator, data):
    subsets, backwards = subsets_of(data.n_features), data.take_rows(np.arange(data.n_rows)[::-1])
    scores = (evaluator.bind(each).score_many(subsets).tolist() for each in (data, backwards))
    assert next(scores) == next(scores)


@each_of([Cfs(), Mrmr()])
@pytest.mark.parametrize("entries", [0, 100])
def test_scores_are_the_same_once_the_cache_of_pairs_is_full(evaluator, entries, monkeypatch):
    wine, subsets = ss.load("wine"), subsets_of(13)[::40]
    expected = evaluator.bind(wine).score_many(subsets).tolist()
    monkeypatch.setattr(redundancy, "MOST_PAIRS_KEPT", entries)
    monkeypatch.setattr(switch, "MOST_SECONDS_A_STEP", -1)
    assert list(map(evaluator.bind(wine), subsets)) == expected


def tall():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=6000)
    return table(rng.normal(size=(6000, 60)) + rng.random(60) * y[:, None], y)


@each_of(FILTERS)
@pytest.mark.parametrize("seconds", [-1, math.inf], ids=["kernels", "plain"])
def test_one_scorer_serves_many_threads_and_survives_pickling(evaluator, seconds, monkeypatch):
    monkeypatch.setattr(switch, "MOST_SECONDS_A_STEP", seconds)
    wine, bases = ss.load("wine"), subsets_of(12)[12::97]

    def step(score, base):
        added = score.score_added(base, np.setdiff1d(np.arange(13), list(base)))
        return [score(base), *added, *score.score_removed(base, np.array(list(base)))]

    score = evaluator.bind(wine)
    with ThreadPoolExecutor(8) as pool:
        threaded = list(pool.map(step, itertools.repeat(score), bases))
    assert threaded == [step(evaluator.bind(wine), base) for base in bases]
    assert threaded[0] == step(pickle.loads(cloudpickle.dumps(score)), bases[0])


@each_of([Entropy(), Cfs(), ReliefF(rows=400)])
def test_the_number_of_cores_changes_no_score(evaluator):
    data, scores = tall(), []
    for n_cores in (1, 5):
        with using_cores(n_cores):
            children = evaluator.bind(data).score_removed(ss.Subset(range(60)), np.arange(60))
        scores.append(children.tolist())
    assert scores[0] == scores[1]


@each_of([Entropy(), Cfs(), ReliefF(), Distance()])
def test_binding_a_large_table_can_be_stopped(evaluator):
    def stop():
        raise TimeoutError

    data = tall()
    with checking(stop), pytest.raises(TimeoutError):
        evaluator.bind(data)


@each_of([Entropy(), Cfs()])
def test_a_batch_of_one_huge_subset_and_many_small_ones_gives_the_same_scores(evaluator):
    X = np.random.default_rng(0).integers(2, size=(8, 3000))
    score = evaluator.bind(table(X, np.arange(8) % 2, range(3000)))
    subsets = [ss.Subset(range(3000)), *(ss.Subset([at]) for at in range(3000))]
    assert score.score_many(subsets).tolist()[::500] == list(map(score, subsets[::500]))
