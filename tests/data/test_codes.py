import numpy as np
import pytest

from statesearch.data.codes import cross, evened, first_rows, mid_ranks, renumber


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.intp, np.uint64, np.float64])
@pytest.mark.parametrize("values", [[], [7, 2, 7, 0, 2], [120, 3], [5]])
def test_codes_follow_the_order_of_the_values_with_no_gaps(values, dtype):
    array = np.array(values, dtype)
    assert renumber(array).tolist() == [sorted(set(values)).index(each) for each in values]
    assert first_rows(array).tolist() == [values.index(each) for each in values]


def test_negative_values_come_first():
    assert renumber(np.array([1, -4, 0])).tolist() == [2, 0, 1]


def test_evened_weights_give_each_code_the_same_total_unless_it_has_none():
    weights = evened(np.array([0, 0, 2, 3]), np.array([1.0, 3.0, 5.0, 0.0]))
    assert weights.tolist() == [0.25, 0.75, 1.0, 0.0]


def test_crossed_codes_are_shared_by_the_rows_that_agree_in_both():
    first, second = np.array([[100, 0, 100, 0, 100], [3, 120, 0, 120, 3]], np.int8)
    assert cross(first, second).tolist() == [2, 0, 1, 0, 2]


def test_mid_ranks_count_the_lower_weight_and_half_of_the_equal():
    values, weights = np.random.default_rng(0).integers(6, size=(2, 3, 20))
    signs = np.sign(values[:, :, None] - values[:, None])
    assert (mid_ranks(values, weights) == ((signs + 1) / 2 * weights[:, None]).sum(axis=2)).all()
