import re

import numpy as np
import pytest
from scipy import sparse

import statesearch as ss
from statesearch.analysis.assess.leaks.groupings import suspect_groupings
from statesearch.analysis.assess.leaks.stricter_folds import find_collapse
from statesearch.machine.cores import using_cores
from statesearch.machine.deadline import checking
from tests.analysis.tables import table
from tests.data.dependence.tables import (
    DEPENDENT,
    HARD,
    HONEST,
    ORDERS,
    as_dataset,
    copied,
    honest,
    share_kept_together,
)

TREES = ss.make_evaluator("extra-trees:trees=15")


def collapse_of(data, learner=TREES):
    return find_collapse(data, ss.Subset(range(min(data.n_features, 10))), learner, None, 0)


def scores_in(found):
    return list(map(float, re.findall(r"-?\d+\.\d{3}", found.doubt)))


def made(make, seed=0):
    return table(*make(np.random.default_rng(seed)))


@pytest.mark.parametrize(
    ("name", "held_out", "is_plain"),
    [
        ("random walks", "later rows", True),
        ("random walks under noise", "later rows", True),
        ("visits that differ in three columns", "each row with its copies", True),
        ("subjects in a column", "whole values", False),
        ("many subjects in a column", "whole values", True),
        ("subjects in no column", "whole clusters", False),
        ("subjects in turn, sorted by class", "runs of rows", False),
    ],
)
def test_a_score_that_rests_on_dependent_rows_collapses(name, held_out, is_plain):
    found = collapse_of(made(DEPENDENT[name]))
    assert (f"holding out {held_out}" in found.doubt, found.is_plain) == (True, is_plain)
    usual, strict = scores_in(found)
    assert usual > strict + 0.15


@pytest.mark.parametrize("name", HARD)
def test_an_honest_model_that_cannot_extrapolate_draws_no_doubt(name):
    assert not any(collapse_of(made(HARD[name], seed)) for seed in range(2))


@pytest.mark.parametrize("kind", HONEST)
def test_an_honest_table_draws_no_doubt_however_it_is_sorted(kind):
    X, labels, y = honest(100 + HONEST.index(kind), kind)
    for order in ORDERS.values():
        rows = order(X[:1000], y[:1000])
        assert collapse_of(as_dataset(X[rows], labels, y[rows])) is None


@pytest.mark.parametrize("how", ["one column", "one cell", "noise and visit"])
def test_copies_that_load_is_not_sure_of_are_kept_together(how):
    n_found = 0
    for X, labels, y, source in (copied(seed, how) for seed in range(100, 106)):
        data = as_dataset(X, labels, y)
        tables = [data, *(it.data for it in suspect_groupings(data) if it.data.n_rows == len(y))]
        n_found += any(share_kept_together(it.outer_groups, source) > 0.9 for it in tables)
    assert n_found >= 5


@pytest.mark.parametrize("name", DEPENDENT)
def test_a_sparse_table_and_any_number_of_cores_give_the_same_finding(name):
    data = made(DEPENDENT[name])
    thin = ss.Dataset(
        X=sparse.csr_array(data.X), y=data.y, features=data.features, classes=data.classes
    )
    dense, stored = ([it.data.outer_groups for it in suspect_groupings(d)] for d in (data, thin))
    np.testing.assert_equal(dense, stored)
    assert "dense" not in vars(thin.store)
    with using_cores(1):
        alone = collapse_of(data)
    with using_cores(3):
        assert collapse_of(data).doubt == alone.doubt


def test_a_tall_table_is_tested_on_a_sample_of_whole_subjects():
    rng = np.random.default_rng(0)
    subject = rng.permutation(30_000) % 10_000
    X = np.hstack([rng.normal(size=(10_000, 7))[subject], rng.normal(size=(30_000, 2))])
    found = collapse_of(table(X, rng.integers(2, size=10_000)[subject]))
    assert scores_in(found)[0] > 0.6 > scores_in(found)[1]
    assert share_kept_together(found.data.outer_groups, subject) == 1


def test_a_checkpoint_can_end_it():
    def stop():
        raise TimeoutError

    data = made(DEPENDENT["random walks"])
    with pytest.raises(TimeoutError), checking(stop):
        collapse_of(data)


def test_a_learner_that_refuses_the_rows_shows_nothing():
    class Refusing:
        def fit(self, data, subset):
            raise RuntimeError("no")

    assert collapse_of(made(DEPENDENT["random walks"]), Refusing()) is None
