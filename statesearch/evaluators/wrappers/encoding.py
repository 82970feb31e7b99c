"""What an estimator is given for a subset's columns. Only the training rows shape it."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.data.dataset import Feature
from statesearch.errors import import_extra


class Encoding(Protocol):
    def __call__(self, features: Sequence[Feature], train: Floats, test: Floats) -> tuple[Any, Any]:
        """The training and test rows for the estimator. The first is None if nothing varies."""


@attrs.frozen
class AsGiven:
    """For a user's estimator: numbers as they are, and categories in the form that it asks for."""

    categorical: Literal["one-hot", "codes", "frame"]

    def __call__(self, features: Sequence[Feature], train: Floats, test: Floats) -> tuple[Any, Any]:
        if self.categorical == "frame":
            return _frame(features, train), _frame(features, test)
        return (train, test) if self.categorical == "codes" else _one_hot(features, train, test)


@attrs.frozen
class Standardized:
    """Numbers as z-scores, with the mean where they are missing; categories as indicators."""

    def __call__(self, features: Sequence[Feature], train: Floats, test: Floats) -> tuple[Any, Any]:
        numeric = _are_numeric(features)
        train, test = train.copy(), test.copy()
        standard = _z_scores(train[:, numeric], test[:, numeric])
        train[:, numeric], test[:, numeric] = (np.nan_to_num(each) for each in standard)
        train, test = _one_hot(features, train, test)
        varies = np.ptp(train, axis=0) > 0
        return (train[:, varies] if varies.any() else None), test[:, varies]


@attrs.frozen(eq=False)
class Mixed:
    """Rows in two parts: z-scores, NaN where missing, and category codes up to `n_values`."""

    numbers: Floats
    codes: NDArray[np.intp]
    n_values: list[int]


@attrs.frozen
class WithCodes:
    """For naive Bayes, which models each kind of column in its own way."""

    def __call__(self, features: Sequence[Feature], train: Floats, test: Floats) -> tuple[Any, Any]:
        numeric = _are_numeric(features)
        numbers = _z_scores(train[:, numeric], test[:, numeric])
        codes = [np.empty((len(rows), (~numeric).sum()), dtype=np.intp) for rows in (train, test)]
        n_values = []
        for at, position in enumerate(np.flatnonzero(~numeric)):
            levels, codes[0][:, at] = np.unique(_levels(train[:, position]), return_inverse=True)
            asked = _levels(test[:, position])
            # One more code stands for the categories that training never saw.
            seen = np.isin(asked, levels)
            codes[1][:, at] = np.where(seen, np.searchsorted(levels, asked), len(levels))
            n_values.append(len(levels))
        return Mixed(numbers[0], codes[0], n_values), Mixed(numbers[1], codes[1], n_values)


def _are_numeric(features: Sequence[Feature]) -> NDArray[np.bool_]:
    return np.array([feature.kind == "numeric" for feature in features])


def _levels(column: Floats) -> Floats:
    """Missing is a category of its own, the last."""
    return np.where(np.isnan(column), np.inf, column)


def _z_scores(train: Floats, test: Floats) -> tuple[Floats, Floats]:
    """A column that does not vary in training becomes missing throughout."""
    low, high = np.fmin.reduce(train), np.fmax.reduce(train)
    # A power of two changes no digit, and keeps the squares within range.
    shift = -np.frexp(np.fmax(high, -low))[1]
    train, test = np.ldexp(train, shift), np.ldexp(test, shift)
    n_known = np.maximum((~np.isnan(train)).sum(axis=0), 1)
    mean = np.nansum(train, axis=0) / n_known
    spread = np.sqrt(np.nansum((train - mean) ** 2, axis=0) / n_known)
    spread = np.where(low < high, spread, np.nan)
    return (train - mean) / spread, (test - mean) / spread


def _one_hot(features: Sequence[Feature], train: Floats, test: Floats) -> tuple[Floats, Floats]:
    """A category that training never saw has all its indicators at 0."""
    if _are_numeric(features).all():
        return train, test
    blocks = []
    for feature, column in zip(features, np.vstack([train, test]).T, strict=True):
        if feature.kind == "numeric":
            blocks.append(column)
        else:
            column = _levels(column)
            blocks.append(column[:, None] == np.unique(column[: len(train)]))
    both = np.column_stack(blocks).astype(np.float64)
    return both[: len(train)], both[len(train) :]


def _frame(features: Sequence[Feature], rows: Floats) -> Any:
    pandas = import_extra("pandas", "frames")
    columns = {}
    for feature, column in zip(features, rows.T, strict=True):
        columns[feature.name] = column
        if feature.kind == "categorical":
            codes = np.nan_to_num(column, nan=-1).astype(np.intp)
            columns[feature.name] = pandas.Categorical.from_codes(codes, feature.categories)
    return pandas.DataFrame(columns)
