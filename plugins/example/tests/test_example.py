import pytest
from hypothesis import given, settings

import statesearch as ss
from statesearch import testing
from statesearch_example.slide import Slide


# The contract. Naming the plugins by spec tests their entry points too.
@pytest.mark.parametrize("check", testing.strategy_checks("tabu"))
def test_tabu_keeps_the_contract(check):
    check()


def test_centroid_keeps_the_contract():
    testing.check_evaluator("centroid")


def test_slide_keeps_the_contract():
    testing.check_operator("slide")


# A property of one's own.
@settings(deadline=None, derandomize=True)
@given(testing.landscapes())
def test_tabu_never_does_worse_than_hill_climbing(landscape):
    case = testing.Case(landscape)
    assert case.run("tabu").score >= case.run("hill-climbing").score


def test_tabu_crosses_a_valley():
    landscape = testing.Landscape.of(lambda subset: {1: 1, 2: 0, 3: 2}[len(subset)], 3)
    assert ss.maximize(landscape, 3, "tabu").indices == [0, 1, 2]


def test_centroid_counts_the_rows_nearest_to_their_own_mean():
    # The means are 3 and 8, so the row at 6 lies nearer to the wrong one.
    data = testing.small_dataset([[1, 2, 6, 7, 9]], [0, 0, 0, 1, 1])
    assert ss.scorer(data, "centroid")([0]) == 4 / 5


def test_slide_moves_one_feature_to_a_free_column_beside_it():
    assert list(Slide().children(ss.Subset([0, 1, 4]), 5)) == [{0, 2, 4}, {0, 1, 3}]


def test_all_three_work_together():
    result = ss.select("wine", "tabu:operators=add+remove+slide", "centroid", max_size=4)
    assert "slide" in {edge["operator"] for *_, edge in result.graph().edges(data=True)}
