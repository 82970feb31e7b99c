"""Checks of `fit`, on which every held-out score rests."""

import contextlib
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from statesearch.arrays import Floats
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.evaluators.models import score_model
from statesearch.testing.evaluators.bound import Bound, NotANumber, copy_of
from statesearch.testing.evaluators.offers import are_alike
from statesearch.testing.under_test import Broken, Excused


def _splits(evaluator: Any, data: Dataset) -> Iterator[tuple[Dataset, Dataset]]:
    """Training and test rows; with three classes, also training rows that lack one."""
    if not hasattr(evaluator, "fit"):
        raise Excused("It has no fit.")
    Bound.if_able(evaluator, data)
    held_out = np.zeros(data.n_rows, bool)
    held_out[np.argsort(data.y, kind="stable")[1::3]] = True
    test = data.take_rows(np.flatnonzero(held_out))
    yield data.take_rows(np.flatnonzero(~held_out)), test
    if len(data.classes) > 2:
        yield data.take_rows(np.flatnonzero(~held_out & (data.y != 0))), test


def _subsets(evaluator: Any, train: Dataset, test: Dataset) -> list[Subset]:
    """They do not start at 0, so that a place in the subset is not also a column."""
    last = train.n_features - 1
    subsets = [Subset({last}), Subset({min(1, last), min(2, last)})]
    # Where a learner raises on the empty subset, `assess` puts in a baseline of its own.
    with contextlib.suppress(Exception):
        _predictions(evaluator.fit(train, Subset()), test, Subset())
        subsets.append(Subset())
    return subsets


def fits(evaluator: Any, data: Dataset) -> None:
    for train, test in _splits(evaluator, data):
        for subset in _subsets(evaluator, train, test):
            model = evaluator.fit(train, subset)
            first = _predictions(model, test, subset)
            evaluator.fit(attrs.evolve(train, y=train.y[::-1].copy()), subset)
            if not are_alike(first, _predictions(model, test, subset)):
                raise Broken("A model's predictions changed once another model had been fitted.")
            score_model(model, test)
            _assert_honest(evaluator, train, test, subset)


def _predictions(model: Any, test: Dataset, subset: Subset) -> Floats:
    """For each row, the prediction and then any probabilities."""
    whose = f"The model of the subset {list(subset)}"
    if not hasattr(model, "predict"):
        raise Broken(f"fit returned {model!r}, which has no predict.")
    predicted, n_classes = np.asarray(model.predict(test)), len(test.classes)
    if predicted.shape != (test.n_rows,):
        raise Broken(
            f"{whose} predicts an array of shape {predicted.shape} for {test.n_rows} rows."
        )
    if predicted.dtype.kind not in "biuf" or not np.isfinite(predicted).all():
        raise NotANumber(f"{whose} predicts {predicted.tolist()}, not all finite numbers.")
    if n_classes and not np.isin(predicted, range(n_classes)).all():
        raise Broken(f"{whose} predicts {predicted.tolist()}, for classes 0 to {n_classes - 1}.")
    if not n_classes or not hasattr(model, "predict_proba"):
        return predicted[:, None].astype(np.float64)
    chances = np.asarray(model.predict_proba(test), np.float64)
    if chances.shape != (test.n_rows, n_classes):
        raise Broken(
            f"{whose} gives probabilities of shape {chances.shape} for {test.n_rows} rows and "
            f"{n_classes} classes. A class that the training rows lack still needs its column."
        )
    if (chances < 0).any() or not np.allclose(chances.sum(axis=1), 1):
        raise NotANumber(f"{whose} gives probabilities that are negative, or do not sum to 1.")
    return np.column_stack([predicted, chances])


def _assert_honest(evaluator: Any, train: Dataset, test: Dataset, subset: Subset) -> None:
    """What it says of a row must depend on the subset's columns of that row and of `train`."""

    def said(train: Dataset, test: Dataset) -> Floats:
        return _predictions(evaluator.fit(train, subset), test, subset)

    who, copies = f"The model of the subset {list(subset)}", (copy_of(train), copy_of(test))
    plain = said(*copies)
    if not (are_alike(copies[0].y, train.y) and are_alike(copies[1].y, test.y)):
        raise Broken(f"{who} changed the data that it was given.")
    others = [i for i in range(test.n_features) if i not in subset]
    changes = {
        "when it is made again": (train, test),
        "once the columns outside its subset are shuffled": (
            _rolled(train, others),
            _rolled(test, others),
        ),
        "once the test rows' targets are shuffled, so it sees them": (
            train,
            attrs.evolve(test, y=np.roll(test.y, 1)),
        ),
    }
    for change, rows in changes.items():
        if not are_alike(plain, said(*rows)):
            raise Broken(f"{who} predicts differently {change}.")
    # Two copies of the rows at one end move any mean or spread that is taken over the test rows.
    more = np.r_[: test.n_rows, np.tile(np.argsort(test.y)[: test.n_rows // 2], 2)]
    if not are_alike(plain, said(train, test.take_rows(more))[: test.n_rows]):
        raise Broken(
            f"{who} predicts a test row differently when other test rows come with it, so it "
            "learns from them."
        )
    if not subset and not are_alike(plain, plain[np.zeros(test.n_rows, int)]):
        raise Broken(f"{who} has no features, but does not predict the same for every row.")


def _rolled(data: Dataset, columns: list[int]) -> Dataset:
    X = data.X.copy()
    X[:, columns] = np.roll(X[:, columns], 1, axis=0)
    return attrs.evolve(data, X=X)
