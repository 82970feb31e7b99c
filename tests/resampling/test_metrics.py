from fractions import Fraction

import numpy as np
import pytest
from sklearn import metrics as sk

import statesearch as ss
from statesearch.resampling.folds import LeaveOneOut, by_class, in_blocks, splits_of
from statesearch.resampling.metrics import FORMS, make_metric
from tests.analysis.tables import table


def _of_labels(score):
    return lambda y, credit, **more: score(y, np.where(credit, y, (y + 1) % (y.max() + 1)), **more)


def _ovr(y, said, **more):
    return sk.roc_auc_score(y, said if said.shape[1] > 2 else said[:, 1], multi_class="ovr", **more)


def _balanced_brier(y, said, sample_weight):
    balanced = sample_weight / np.bincount(y, sample_weight)[y]
    return sk.d2_brier_score(y, said, sample_weight=balanced)


REFERENCES = {
    "accuracy": _of_labels(sk.accuracy_score),
    "balanced_accuracy": _of_labels(sk.balanced_accuracy_score),
    "r2": sk.r2_score,
    "neg_mean_squared_error": lambda *pair, **more: -sk.mean_squared_error(*pair, **more),
    "d2_brier_score": getattr(sk, "d2_brier_score", None),
    "balanced_d2_brier_score": _balanced_brier,
    "neg_brier_score": lambda *pair, **more: -sk.brier_score_loss(*pair, **more),
    "d2_log_loss_score": sk.d2_log_loss_score,
    "neg_log_loss": lambda *pair, **more: -sk.log_loss(*pair, **more),
    "roc_auc": sk.roc_auc_score,
    "roc_auc_ovr": _ovr,
}


def drawn(name, rng, n_rows, n_classes, n_subsets):
    """A target, and what some subsets that know a little say about it, with many ties."""
    form = FORMS[name]
    if form == "numbers":
        y = rng.normal(size=n_rows)
        return y, y + rng.normal(size=(n_subsets, n_rows))
    n_classes = 2 if form == "ranking" else n_classes
    y = rng.permutation(n_rows) % n_classes
    votes = rng.integers(1, 4, size=(n_subsets, n_rows, n_classes)) + np.eye(n_classes)[y]
    shares = votes / votes.sum(axis=-1, keepdims=True)
    said = {"credit": 1.0 * (votes.argmax(axis=-1) == y), "ranking": shares[..., 1]}
    return y, said.get(form, shares)


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize(("n_classes", "weighted"), [(2, False), (3, True), (2, True)])
def test_scores_are_those_of_scikit_learn(name, n_classes, weighted):
    if REFERENCES["d2_brier_score"] is None and "brier" in name:
        pytest.skip("this scikit-learn has no Brier score for many classes")
    rng = np.random.default_rng(0)
    y, said = drawn(name, rng, 47, n_classes, 2)
    weights = rng.uniform(0.1, 3, 47) if weighted else np.ones(47)
    data = table(np.arange(47)[:, None], y, weights=weights if weighted else None)
    splits = splits_of(by_class(y, 3) if data.classes else in_blocks(47, 3, 0))

    def expected(rows):
        return [REFERENCES[name](y[rows], each[rows], sample_weight=weights[rows]) for each in said]

    assert make_metric(name, data).score(said) == pytest.approx(expected(slice(None)))
    folded = make_metric(name, data, splits)
    in_folds = np.mean([expected(test) for _, test in splits], axis=0)
    assert folded.score(said[:, folded.rows]) == pytest.approx(in_folds)
    assert folded.score(said[1][folded.rows]) == pytest.approx(in_folds[1])
    one_out = make_metric(name, data, LeaveOneOut(np.arange(47)))
    assert one_out.score(said) == pytest.approx(expected(slice(None)))


@pytest.mark.parametrize("name", FORMS)
def test_the_standard_error_is_the_spread_of_the_score_over_new_rows(name):
    rng = np.random.default_rng(1)
    estimates = []
    for _ in range(150):
        y, said = drawn(name, rng, 90, 3, 1)
        data = table(np.arange(90)[:, None], y, weights=rng.uniform(0.2, 2, 90), copies=None)
        estimates.append(make_metric(name, data).estimate(said[0]))
    spread = np.std([each.score for each in estimates])
    assert np.mean([each.error for each in estimates]) == pytest.approx(spread, rel=0.2)


@pytest.mark.parametrize("sizes", [(13, 7), (1009, 1013, 1019, 1021, 1031, 1033)])
def test_counts_are_divided_once_so_that_equal_scores_are_equal(sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    splits = splits_of(by_class(y, 3))
    metric = make_metric("balanced_accuracy", table(np.arange(len(y))[:, None], y), splits)
    for right in np.random.default_rng(0).random((20, len(y))) < 0.7:
        cells = [right[test][y[test] == code] for _, test in splits for code in range(len(sizes))]
        exact = sum(Fraction(int(cell.sum()), len(cell)) for cell in cells) / len(cells)
        assert metric.score(right[metric.rows]) == float(exact)


def test_folds_too_small_for_a_score_are_pooled():
    y, said = np.array([1.0, 1, 2, 4]), np.array([1.5, 1, 2, 3])
    metric = make_metric("r2", table(np.arange(4)[:, None], y), splits_of(in_blocks(4, 2)))
    assert metric.score(said) == pytest.approx(sk.r2_score(y, said))


def test_losses_come_in_the_order_of_the_table():
    y = np.arange(12) % 2
    metric = make_metric("accuracy", table(y[:, None], y), splits_of(in_blocks(12, 3, 0)))
    assert metric.details(metric.rows != 7).losses.tolist() == [row == 7 for row in range(12)]


@pytest.mark.parametrize(("name", "advice"), [("r2", "accuracy"), ("roc_auc", "roc_auc_ovr")])
def test_a_metric_that_does_not_suit_the_target_names_one_that_does(name, advice):
    with pytest.raises(ss.OptionError, match=f"use {advice}"):
        make_metric(name, table(np.eye(3), np.arange(3)))
