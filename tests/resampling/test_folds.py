import subprocess
import sys

import numpy as np
import pytest
from sklearn import model_selection as sk

from statesearch.resampling import folds
from statesearch.resampling.inner_folds import make_folds
from tests.analysis.tables import table


def listed(splits):
    return [(list(train), list(test)) for train, test in splits if len(test)]


@pytest.mark.filterwarnings("ignore:The least populated")
@pytest.mark.parametrize("seed", range(20))
def test_a_number_gives_the_folds_of_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_folds = rng.integers(80, 120), int(rng.integers(2, 10))
    X, groups = rng.normal(size=(n_rows, 1)), rng.integers(30, size=n_rows)
    y = rng.integers(2 + seed % 9, size=n_rows) ** 2 % 11
    for splitter, data in [
        (sk.KFold, table(X, 1.0 * y)),
        (sk.StratifiedKFold, table(X, y)),
        (sk.GroupKFold, table(X, 1.0 * y, row_groups=groups)),
        (sk.StratifiedGroupKFold, table(X, y, row_groups=groups)),
    ]:
        expected = splitter(n_folds).split(X, data.y, data.row_groups)
        assert listed(make_folds(n_folds, data, seed)) == listed(expected)
    shuffled = sk.KFold(5, shuffle=True, random_state=seed).split(X)
    assert listed(make_folds(None, table(X, np.sort(X[:, 0])), seed)) == listed(shuffled)


def test_one_row_or_one_group_is_left_out_at_a_time():
    X, groups = np.arange(6.0)[:, None], np.array([4, 1, 4, 2, 1, 4])
    assert listed(make_folds("loo", table(X, X[:, 0]), 0)) == listed(sk.LeaveOneOut().split(X))
    grouped = make_folds("loo", table(X, X[:, 0], row_groups=groups), 0)
    assert listed(grouped) == listed(sk.LeaveOneGroupOut().split(X, groups=groups))


@pytest.mark.parametrize("seed", range(10))
def test_dealing_is_that_of_one_group_at_a_time(seed):
    rng = np.random.default_rng(seed)
    groups = np.unique(rng.integers(40 + 50 * seed, size=300), return_inverse=True)[1]
    y, sizes = rng.integers(3, size=300), np.bincount(groups)
    label = [
        2 - np.bincount(y[groups == at], minlength=3)[::-1].argmax() for at in range(len(sizes))
    ]
    shuffled = np.random.RandomState(seed).permutation(len(sizes))
    loads, expected = np.zeros((3, 4)), np.empty(300)
    for group in np.lexsort((shuffled, label, -sizes)):
        fold = min(range(4), key=lambda at: (loads[label[group], at], loads[:, at].sum()))
        loads[label[group], fold] += sizes[group]
        expected[groups == group] = fold
    assert folds.dealt(groups, y, 4, seed).tolist() == expected.tolist()


def test_a_number_of_folds_does_not_load_scikit_learn():
    program = """
import sys, numpy as np
from statesearch.resampling.inner_folds import make_folds
from tests.analysis.tables import signal
make_folds(5, signal(), 0), make_folds(5, signal(row_groups=np.arange(60) // 3), 0)
sys.exit("sklearn" in sys.modules)"""
    subprocess.run([sys.executable, "-c", program], check=True)
