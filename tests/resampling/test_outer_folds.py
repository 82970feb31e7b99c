import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.model_selection import GroupKFold, StratifiedKFold

import statesearch as ss
from statesearch.resampling.inner_folds import make_folds
from statesearch.resampling.outer_folds import outer_splits, split_by_table
from tests.analysis.tables import signal, table

labels = st.lists(st.integers(0, 4), min_size=2, max_size=60)


def rows(y, **more):
    return table(np.arange(len(y))[:, None], np.array(y), **more)


@given(labels, st.integers(2, 8), st.integers(0, 99))
def test_independent_rows_are_dealt_evenly_within_each_class(y, n_folds, seed):
    splits = outer_splits(rows(y), n_folds, seed).splits
    assert len(splits) == min(n_folds, len(y))
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(y)))
    assert all(sorted([*train, *test]) == list(range(len(y))) for train, test in splits)
    counts = np.array([np.bincount(np.array(y)[test], minlength=5) for _, test in splits])
    assert np.ptp(counts, axis=0).max() <= 1
    assert np.ptp(counts.sum(axis=1)) <= 1


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9)), max_size=60), st.integers(2, 8))
def test_each_group_is_tested_whole_and_once(pairs, n_folds):
    assume(len({group for _, group in pairs}) > 1)
    y, groups = np.array(pairs).T
    splits = outer_splits(rows(y, row_groups=groups), n_folds, 0).splits
    tested = [set(groups[test]) for _, test in splits]
    assert all(tested)
    assert sorted(group for fold in tested for group in fold) == sorted(set(groups))


def test_the_seed_shuffles_the_folds():
    first, again, other = (outer_splits(signal(), 5, seed).splits[0].test for seed in (0, 0, 1))
    assert list(first) == list(again) != list(other)


def test_masks_serve_as_well_as_positions():
    mask = np.arange(60) < 45
    ((train, test),) = outer_splits(signal(), [(mask, ~mask)], 0).splits
    assert (list(train), list(test)) == (list(range(45)), list(range(45, 60)))


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        (1, "at least 2 folds"),
        (0, "at least 2 folds"),
        ("five", "a whole number or a splitter"),
        (2.5, "a whole number or a splitter"),
        ([], "training rows and test rows"),
        ([(range(30), [99])], "cannot split"),
        (GroupKFold(3), "row_groups"),
        (StratifiedKFold(100), "cannot split"),
    ],
)
def test_unusable_folds_are_refused(folds, message):
    with pytest.raises(ss.OptionError, match=message):
        ss.assess(signal(), folds=folds)


@pytest.mark.parametrize("kind", ["row_groups", "time"])
def test_rows_that_all_belong_together_leave_nothing_to_hold_out(kind):
    with pytest.raises(ss.HeldOutError):
        outer_splits(signal(**{kind: np.zeros(60, dtype=int)}), 5, 0)


@pytest.mark.parametrize("groups", [np.arange(120) % 10, np.arange(120) // 7])
@pytest.mark.parametrize("cv", ["outer", 4, "loo"])
def test_no_held_out_row_shares_a_group_with_or_precedes_its_training_rows(groups, cv):
    data = signal(120, row_groups=groups, time=np.arange(120.0) // 2)
    splits = outer_splits(data, 5, 0).splits if cv == "outer" else make_folds(cv, data, 0)
    assert len(splits) >= 4
    for train, test in splits:
        assert not set(groups[train]) & set(groups[test])
        assert data.time[train].max() < data.time[test].min()


@pytest.mark.parametrize("groups", [np.arange(120) % 30, np.arange(120) // 5])
def test_with_time_too_k_nn_never_recognises_a_row_by_its_group(groups):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 3))[groups], (rng.permutation(30) % 2)[groups]
    data = table(X, y, row_groups=groups, time=np.arange(120.0), copies=None)
    assert ss.scorer(data, "knn")([0, 1, 2]) < 0.75
    assert len(set(zip(groups, data.inner_groups, strict=True))) == len(set(groups))


@pytest.mark.parametrize("independent", [False, True])
def test_the_training_table_is_no_test_table_even_if_its_rows_repeat_by_chance(independent):
    rng = np.random.default_rng(0)
    X, y, order = rng.integers(2, size=(80, 3)), rng.integers(2, size=80), rng.permutation(80)
    data, usable = ss.load(X, y, independent=independent), ss.Subset(range(3))
    with pytest.raises(ss.OptionError, match="every row"):
        split_by_table(data, (X[order], y[order]), usable)
    assert len(split_by_table(data, (X[order], y), usable).splits[0].test) == 80
