import itertools

import numpy as np
import pytest

from statesearch.data.dependence.hashes import (
    HashedTable,
    count_leading_pairs,
    count_pairs,
    has_equal,
)


def plain_pairs(X):
    return sum(a == b for a, b in itertools.combinations(X.tolist(), 2))


@pytest.mark.parametrize("width", [1, 5, 20, 32])
def test_counts_of_equal_pairs_are_those_of_comparing_every_pair(width):
    X = 1.0 * (np.random.default_rng(width).random((60, width)) < 0.15)
    parts = HashedTable(X).parts(np.arange(len(X)))
    assert count_pairs(parts).tolist() == [plain_pairs(X[:, [i]]) for i in range(width)]
    assert count_leading_pairs(parts).tolist() == [plain_pairs(X[:, : i + 1]) for i in range(width)]
    assert has_equal(parts.sum(axis=0)).tolist() == [X.tolist().count(r) > 1 for r in X.tolist()]


@pytest.mark.parametrize("shape", [(9, 3), (9, 50), (9, 127), (9, 300), (6000, 40)])
def test_a_rows_hash_is_the_sum_of_its_parts_however_it_is_reached(shape):
    table, rows = HashedTable(np.random.default_rng(0).normal(size=shape)), np.arange(shape[0])
    parts = table.parts(rows)
    assert np.array_equal(parts, [table.part(rows, i) for i in range(len(parts))])
    assert np.array_equal(parts.sum(axis=0), table.whole(rows))
    assert np.array_equal(parts.sum(axis=0)[:2], table.whole(rows[:2]))
