"""The kernel for small tables equals the twin where it stops early, and where its room is full."""

import attrs
import numpy as np
import pytest
from hypothesis import given, settings

from statesearch import Subset
from statesearch.evaluators.knn import Knn
from statesearch.evaluators.knn.kernels.small_table import MOST_FEATURES
from tests.evaluators.knn.tables import made_up, problems


@settings(max_examples=60)
@given(problems(n_features=(3, 5, 17), n_rows=(9, 30, 70)))
def test_children_equal_the_twin_where_most_rows_are_far_from_other_classes(problem):
    data, knn, rng = problem
    column = np.nan_to_num(data.X[:, 0])
    is_high = (column > np.median(column)) ^ (rng.random(data.n_rows) < 0.05)
    is_high[:2] = False, True
    data = attrs.evolve(data, y=is_high.astype(np.intp), classes=("low", "high"), metric="accuracy")
    scorer, twin, base = knn.bind(data), knn.twin(data), Subset([0, 1])
    others = np.arange(2, data.n_features)
    assert scorer.score_added(base, others).tolist() == [twin(base | {f}) for f in others]
    removed = scorer.score_removed(base | {2}, np.arange(3))
    assert removed.tolist() == [twin([1, 2]), twin([0, 2]), twin([0, 1])]


@pytest.mark.parametrize("n_features", [MOST_FEATURES, MOST_FEATURES + 1])
def test_the_most_features_and_one_more_equal_the_twin(n_features):
    data = made_up(0, 65, (["normal", "outlier", "tiny", "integers"] * 40)[:n_features], "numbers")
    knn, every = Knn(scale="none"), Subset(range(n_features))
    scorer, twin = knn.bind(data), knn.twin(data)
    assert scorer.score_removed(every, np.array(every)).tolist()[::9] == [
        twin(every - {f}) for f in every.positions[::9]
    ]
    added = scorer.score_added(Subset([2]), np.array(every - {2}))
    assert added.tolist() == [twin([2, f]) for f in every - {2}]


def test_a_feature_that_is_asked_for_many_times_gets_its_score_each_time():
    data = made_up(0, 30, ["normal"] * 3)
    scores = Knn().bind(data).score_added(Subset([0]), np.full(100, 1))
    assert scores.tolist() == [Knn().twin(data)([0, 1])] * 100
