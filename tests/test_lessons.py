"""What Kohavi and John (1997) showed on their artificial problems."""

import pytest

import statesearch as ss

DECIDING = ["A0", "A1", "B0", "B1"]
SEVEN = list(range(2, 9))


@pytest.mark.parametrize("evaluator", ["knn", "consistency", "entropy", "cfs", "distance", "tree"])
def test_on_corral_a_forward_search_takes_the_correlated_feature_first(evaluator):
    assert ss.select("corral", "sfs", evaluator, size=1).features == ["Correlated"]


@pytest.mark.parametrize("evaluator", ["consistency", "entropy"])
def test_on_corral_an_exhaustive_search_finds_the_four_that_decide(evaluator):
    result = ss.select("corral", "exhaustive", evaluator)
    assert (result.features, result.score) == (DECIDING, 1)


def test_m_of_n_defeats_a_forward_search_and_not_a_backward_one():
    forward = ss.select("m-of-n", "best-first", "knn")
    backward = ss.select("m-of-n", "best-first:direction=backward", "knn")
    assert (len(forward.indices), forward.score) == (1, 0.5)
    assert (backward.indices, backward.score) == (SEVEN, 1)


def test_best_first_finds_the_rule_of_monk_1_in_its_training_rows(shared):
    train, test = (shared(f"monks-1.{part}.arff") for part in ("train", "test"))
    train, test = ss.load(train), ss.load(test)
    result = ss.select(train, "best-first", "knn")
    assert result.indices == [0, 1, 4]  # a1, a2 and a5
    assert (train.features, train.classes) == (test.features, test.classes)
    assert (ss.make_evaluator("knn").fit(train, result.subset).predict(test) == test.y).all()


def test_on_monk_1_hill_climbing_stops_where_best_first_goes_on():
    assert ss.select("monk-1", "hill-climbing", "consistency").features == ["a5"]
    assert ss.select("monk-1", "best-first", "consistency").features == ["a1", "a2", "a5"]
