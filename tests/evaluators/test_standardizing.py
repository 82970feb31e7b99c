import numpy as np
import pytest

from statesearch.evaluators.standardizing import standardize


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e300, 0), (1e-300, 0), (1, 1e12)])
def test_z_scores_do_not_depend_on_units(unit, offset):
    X = offset + unit * np.array([[1.0, 1], [3, np.nan], [1, 5], [3, np.nan]])
    scores, scale = standardize(X)
    expected = np.array([[-1, 1, -1, 1], [-1, np.nan, 1, np.nan]])
    assert scores == pytest.approx(expected, nan_ok=True)
    assert scale(X) == pytest.approx(expected.T, nan_ok=True)
    assert scale.has_gaps.tolist() == [False, True]


def test_a_column_that_is_constant_in_the_rows_that_count_becomes_zero():
    X = np.array([[0.1, 0], [0.1, 4], [7, 9]])
    scores, _ = standardize(X, np.array([3.0, 1, 0]))
    assert scores == pytest.approx(np.array([[0, 0, 0], np.array([-1, 3, 8]) / 3**0.5]))
