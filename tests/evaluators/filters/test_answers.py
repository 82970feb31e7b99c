import itertools

import numpy as np
import pytest
from scipy.stats import chi2_contingency

import statesearch as ss
from statesearch.evaluators.filters.counting.significance import pearson_excess, surprise
from tests.evaluators.filters.tables import table

DISTANCES = [f"distance:measure={each}" for each in ("scatter", "mahalanobis", "bhattacharyya")]
MONOTONE = ["consistency", "entropy", *DISTANCES]


def five_among_noise(rule, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1000, 50))
    if rule == "shifted":
        y = rng.integers(3, size=1000)
        X[:, :5] += 0.7 * y[:, None]
        return table(X, y)
    amount = X[:, :5].sum(axis=1) + rng.normal(size=1000)
    return table(X, amount if rule == "amount" else amount > 0)


@pytest.mark.parametrize("evaluator", [*MONOTONE, "cfs", "mrmr"])
@pytest.mark.parametrize("rule", ["shifted", "threshold", "amount"])
def test_the_default_answer_is_the_five_informative_features_and_few_others(evaluator, rule):
    for seed in range(3):
        chosen = ss.select(five_among_noise(rule, seed), evaluator=evaluator).indices
        assert chosen[:5] == [0, 1, 2, 3, 4]
        assert len(chosen) <= 8


@pytest.mark.parametrize("evaluator", [*MONOTONE, "cfs", "mrmr", "relieff"])
@pytest.mark.parametrize("strategy", ["best-first", "sfs", "sbs"])
def test_purely_categorical_noise_gives_one_feature(evaluator, strategy):
    rng = np.random.default_rng(0)
    data = table(rng.integers(3, size=(1000, 30)), rng.integers(2, size=1000), range(30))
    assert len(ss.select(data, strategy, evaluator).indices) == 1


@pytest.mark.parametrize("evaluator", ["consistency", "entropy"])
def test_categorical_noise_is_left_out_where_a_tolerance_would_keep_it(evaluator):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(1000, 30))
    data = table(X, (X[:, :5].sum(axis=1) >= 3) ^ (rng.random(1000) < 0.1), range(30))
    assert ss.select(data, "sfs", evaluator).indices == [0, 1, 2, 3, 4]
    assert len(ss.select(data, "sfs", evaluator, tolerance=0.01).indices) > 10


@pytest.mark.parametrize("evaluator", ["consistency", "entropy"])
def test_features_that_matter_only_together_beat_chance(evaluator):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(300, 9))
    data = table(X, X[:, 2] ^ X[:, 5] ^ X[:, 7] ^ (rng.random(300) < 0.1), range(9))
    assert ss.select(data, "exhaustive", evaluator).indices == [2, 5, 7]


@pytest.mark.parametrize("evaluator", ["consistency", "entropy"])
def test_a_truth_table_is_believed_however_small(evaluator):
    xor = table([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0], range(2))
    assert ss.select(xor, "exhaustive", evaluator).indices == [0, 1]
    assert ss.select("monk-2", "exhaustive", evaluator).indices == list(range(6))


@pytest.mark.parametrize("evaluator", DISTANCES)
def test_distance_does_not_fill_up_the_rank_of_wide_noise(evaluator):
    rng = np.random.default_rng(0)
    data = table(rng.normal(size=(40, 500)), np.arange(40) % 2)
    assert len(ss.select(data, evaluator=evaluator).indices) <= 2


@pytest.mark.parametrize("evaluator", MONOTONE)
def test_the_result_names_the_rule_and_a_size_turns_it_off(evaluator):
    assert "subset" in ss.select("wine", evaluator=evaluator).rule
    sized = ss.select("wine", "sfs", evaluator, size=11)
    assert (sized.rule, len(sized.indices)) == (None, 11)


def test_the_moments_of_chi_square_are_those_over_every_shuffle():
    values, y = np.array([0, 0, 0, 1, 1, 2, 2]), np.array([0, 0, 0, 0, 1, 1, 2])
    one_cell, statistics, excesses = np.zeros(7, dtype=np.intp), [], []
    for shuffled in sorted(set(itertools.permutations(values.tolist()))):
        counts = np.histogram2d(shuffled, y, bins=3)[0]
        statistics.append(chi2_contingency(counts, correction=False).statistic)
        excess, variance = pearson_excess(np.array(shuffled), y, one_cell)
        excesses.append(excess)
    assert excesses == pytest.approx(statistics - np.mean(statistics))
    assert variance == pytest.approx(np.var(statistics))


@pytest.mark.parametrize("n_cells", [1, 10, 60])
def test_noise_is_surprising_no_more_often_than_claimed(n_cells):
    rng = np.random.default_rng(0)
    cells, y = np.arange(300) % n_cells, rng.choice(3, size=300, p=[0.7, 0.2, 0.1])
    surprises = np.array([surprise(rng.integers(4, size=300), y, cells) for _ in range(400)])
    assert np.mean(surprises > -np.log(0.02)) <= 0.02


@pytest.mark.parametrize("evaluator", DISTANCES)
def test_a_column_that_sets_one_class_apart_does_not_hide_those_that_tell_the_others(evaluator):
    rng, y = np.random.default_rng(0), np.arange(300) % 3
    X = np.column_stack([y == 0, rng.normal(size=(300, 5))])
    X[:, 3] += 3 * (y == 1)
    assert ss.select(table(X, y), evaluator=evaluator).indices == [0, 3]


def test_relieff_keeps_features_that_matter_only_together_and_no_noise():
    X = np.random.default_rng(0).uniform(-1, 1, (400, 12))
    assert ss.select(table(X, X[:, 1] * X[:, 4] > 0), evaluator="relieff").indices == [1, 4]


def test_cfs_keeps_none_of_the_wide_noise_that_chance_has_cut():
    data = table(np.random.default_rng(0).normal(size=(60, 2000)), np.arange(60) % 2)
    assert len(ss.select(data, evaluator="cfs", tolerance=0).indices) > 10
    assert len(ss.select(data, evaluator="cfs").indices) == 1


@pytest.mark.parametrize("name", ["wine", "breast-cancer", "diabetes"])
def test_where_there_is_signal_the_answer_of_cfs_is_its_best_subset(name):
    result = ss.select(name, evaluator="cfs")
    assert result.score == result.top_score


@pytest.mark.parametrize("evaluator", ["cfs", "mrmr", "entropy", "consistency"])
@pytest.mark.parametrize("n_categories", [12, 30, 200])
def test_noise_of_many_categories_is_not_kept(evaluator, n_categories):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(2, size=(600, 6)), rng.integers(n_categories, size=600)])
    data = table(X, X[:, :3].sum(axis=1) + 0.9 * rng.normal(size=600) > 1.5, range(7))
    assert ss.select(data, evaluator=evaluator).indices == [0, 1, 2]


@pytest.mark.parametrize("evaluator", ["cfs", "mrmr", "entropy", "consistency"])
def test_a_column_of_many_categories_that_tells_the_class_is_kept(evaluator):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(2, size=(600, 3)), rng.integers(100, size=600)])
    data = table(X, (X[:, 3] % 2) ^ (rng.random(600) < 0.2), range(4))
    assert ss.select(data, evaluator=evaluator).indices == [3]


def test_without_the_test_columns_of_many_categories_may_matter_only_together():
    X = np.array(list(itertools.product(range(12), range(12), range(2))))
    data = table(X, (X[:, 0] + X[:, 1]) % 2, range(3))
    assert ss.select(data, "exhaustive", "entropy:untested=none").indices == [0, 1]


@pytest.mark.parametrize("evaluator", [*MONOTONE, "cfs", "mrmr", "relieff"])
def test_the_empty_subset_scores_as_a_constant_column(evaluator):
    scorer = ss.make_evaluator(evaluator).bind(table(np.ones((9, 1)), np.arange(9) // 7))
    assert scorer.empty_score == scorer(ss.Subset([0]))
