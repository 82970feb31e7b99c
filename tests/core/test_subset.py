import itertools
import operator
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import statesearch as ss

sets = st.frozensets(st.integers(0, 200), max_size=8)


@given(sets, sets)
def test_a_subset_behaves_as_the_frozenset_but_in_order(a, b):
    for combine in (operator.or_, operator.and_, operator.sub, operator.xor):
        for left, right in ((ss.Subset(a), ss.Subset(b)), (ss.Subset(a), b), (a, ss.Subset(b))):
            assert list(combine(left, right)) == sorted(combine(a, b))
    for compare in (operator.le, operator.lt, operator.ge, operator.eq):
        assert compare(ss.Subset(a), ss.Subset(b)) == compare(a, b)
    assert ss.Subset(a) in {a}
    assert pickle.loads(pickle.dumps(ss.Subset(a))) == a


def test_numpy_positions_become_plain_integers():
    assert repr(ss.Subset(np.array([3, 1, 3]))) == "Subset([1, 3])"


@pytest.mark.parametrize("positions", [[-1], [1.5], ["a"], 3, [True, False], np.ones(2, bool)])
def test_anything_but_positions_is_refused(positions):
    with pytest.raises(ss.OptionError):
        ss.Subset(positions)


def test_states_rank_by_score_then_size_then_positions():
    ranked = [([4, 5], 2), ([9], 1), ([0, 9], 1), ([1, 2], 1), ([3], -np.inf), ([], -np.inf)]
    states = [ss.State(ss.Subset(positions), score) for positions, score in ranked]
    assert all(a > b for a, b in itertools.combinations(states, 2))


@given(st.lists(st.booleans(), max_size=9))
def test_masks_go_in_and_out_and_a_subset_indexes_columns(flags):
    subset = ss.Subset.from_mask(flags)
    assert subset == ss.Subset.from_mask(list(map(int, flags)))
    assert subset.mask(len(flags)).tolist() == flags
    X = np.arange(2 * len(flags)).reshape(2, -1)
    assert np.array_equal(X[:, subset], X[:, np.array(flags, bool)])


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: ss.Subset([1, 0, 1]),
        lambda: ss.Subset.from_mask([0, 2]),
        lambda: ss.Subset.from_mask(ss.Subset([0, 1])),
        lambda: ss.Subset([3]).mask(3),
    ],
)
def test_masks_and_positions_are_not_mistaken_for_each_other(misuse):
    with pytest.raises(ss.OptionError, match="mask"):
        misuse()
