"""A sparse table gives the scores and models of its dense form, and is never made dense."""

import tracemalloc

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.model_selection import ShuffleSplit

import statesearch as ss
from statesearch import Subset
from tests.evaluators.linear.tables import counts_of_words, table

LEARNERS = ["linear", "ridge", "additive", "lda", "naive-bayes", "logistic"]
SCORINGS = ["accuracy", "balanced_accuracy", "d2_brier_score", "neg_log_loss"]


def both_forms(rng, classes, n=90):
    """Columns from empty to full, one far from 0, one with gaps, and two categorical ones."""
    X = rng.integers(1, 9, (n, 12)) * (rng.random((n, 12)) < np.linspace(0, 0.6, 12)) / 2
    X[:, 2], X[:, 3] = 1e6 + rng.normal(size=n), X[:, 3] * rng.normal(size=n)
    X[:, 4], X[:, 5], X[rng.random(n) < 0.1, 6] = X[:, 4] > 0, np.ceil(X[:, 5]), np.nan
    amount = X[:, 7] - X[:, 9] + X[:, 5] + rng.normal(size=n)
    y = np.argsort(np.argsort(amount)) * classes // n if classes else amount
    weights = rng.choice([0, 0.7, 1, 2], n, p=[0.1, 0.3, 0.3, 0.3]) if rng.random() < 0.5 else None
    data = table(X, y, [4, 5], classes, weights=weights)
    return data, attrs.evolve(data, X=sparse.csc_array(X))


def everything(evaluator, data, other, base):
    scorer, outside = evaluator.bind(data), np.setdiff1d(np.arange(data.n_features), list(base))
    model = evaluator.fit(data, base)
    predict = model.predict_proba if data.classes else model.predict
    return np.concatenate(
        [
            [scorer(base), scorer.empty_score],
            scorer.score_added(Subset(), outside),
            scorer.score_added(base, outside),
            scorer.score_removed(base, np.array(base.positions)),
            scorer.details(base).importances,
            np.ravel([predict(data), predict(other)]),
            np.ravel(getattr(model, "intercept", [])) / 1e6,
        ]
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [*LEARNERS, "bic"])
@settings(max_examples=12)
@given(seed=st.integers(0, 10**6))
def test_both_forms_give_the_same_scores_and_models(name, seed):
    rng = np.random.default_rng(seed)
    classes = int(rng.choice([2, 3] if name in LEARNERS[3:] else [0, 2, 3]))
    evaluator = ss.make_evaluator(name)
    if name != "bic":
        cv = [3, ShuffleSplit(2, test_size=0.4), "loo"][
            rng.integers(2 if name == "logistic" else 3)
        ]
        scorings = [*SCORINGS, "roc_auc_ovr"] if name in ("ridge", "logistic") else SCORINGS
        evaluator = attrs.evolve(
            evaluator, cv=cv, scoring=str(rng.choice(scorings)) if classes else None
        )
    (full, stored), base = both_forms(rng, classes), Subset(rng.permutation(12)[:4].tolist())
    expected = everything(evaluator, full, stored, base)
    close = 2e-5 if name in ("bic", "linear", "lda") else 1e-6  # These have next to no penalty.
    assert everything(evaluator, stored, full, base) == pytest.approx(
        expected, rel=close, abs=close
    )


@pytest.mark.parametrize("name", ["ridge", "additive", "naive-bayes", "logistic"])
def test_a_subset_of_thousands_of_sparse_columns_scores_as_its_dense_form(name):
    data, every = counts_of_words(1700, 1500, 2), Subset(range(1400 if name == "ridge" else 900))
    evaluator = ss.make_evaluator(f"{name}:cv=3,scoring=d2_brier_score")
    full = attrs.evolve(data, X=data.store.matrix.toarray())
    ours, theirs = (evaluator.bind(each).details(every) for each in (data, full))
    assert ours.losses == pytest.approx(theirs.losses, abs=1e-5)
    assert ours.importances == pytest.approx(theirs.importances, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("name", LEARNERS)
def test_memory_follows_the_stored_values(name):
    data = counts_of_words(5000, 8000, 0 if name == "linear" else 2)
    evaluator, every = ss.make_evaluator(f"{name}:cv=2"), Subset(range(8000))
    evaluator.bind(counts_of_words(99, 200, len(data.classes))).score_added(
        Subset(), np.arange(2)
    )  # Loads.
    tracemalloc.start()
    scores = evaluator.bind(data).score_added(Subset([1]), np.append(0, np.arange(2, 8000)))
    if name not in ("linear", "lda"):
        evaluator.fit(data, every).predict(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scores.argmax() == 0
    assert peak < 100e6  # The dense table alone would take 320 MB.


def test_leave_one_out_refuses_a_subset_that_it_would_have_to_make_dense():
    scorer = ss.make_evaluator("ridge:cv=loo").bind(counts_of_words(9000, 9000, 0))
    with pytest.raises(ss.DataError, match="give a number of folds"):
        scorer(Subset(range(9000)))


@pytest.mark.parametrize("name", ["ridge", "lda", "naive-bayes", "logistic"])
def test_empty_columns_add_nothing(name):
    data, base = counts_of_words(200, 3000, 2), Subset([0, 1])
    empty = np.flatnonzero(data.store.count_nonzero() == 0)[:20]
    scorer = ss.make_evaluator(f"{name}:scoring=d2_brier_score").bind(data)
    expected = [scorer(base | {2}), *[scorer(base)] * 20]
    assert scorer.score_added(base, np.append(2, empty)) == pytest.approx(expected, abs=1e-7)
    assert scorer.score_added(base, empty) == pytest.approx(expected[1:], abs=1e-7)
    assert scorer(base | empty.tolist()) == pytest.approx(expected[1], abs=1e-7)


@pytest.mark.filterwarnings("error")
def test_new_rows_may_have_gaps_and_wild_values_where_training_had_none():
    data, subset = counts_of_words(200, 300, 0), Subset(range(6))
    X = data.store.matrix.toarray()
    full = attrs.evolve(data, X=X.copy())
    X[::3, 0], X[1, 1] = np.nan, 1e308
    new = attrs.evolve(data, X=sparse.csc_array(X))
    ours, theirs = (ss.make_evaluator("ridge").fit(each, subset) for each in (data, full))
    assert ours.predict(new) == pytest.approx(theirs.predict(new), rel=1e-9, abs=1e-9)
