"""A table's columns as each fold's logistic regressions see them."""

from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.columns.blocks import Blocks
from statesearch.evaluators.linear.logistic.likelihood import Likelihood
from statesearch.evaluators.linear.outputs import balancing
from statesearch.evaluators.standardizing import standardize
from statesearch.resampling.folds import Split

_STRIP = 64  # The kernel takes rows in such strips. Those that fill the last have no weight.
_MOST_KEPT = 1 << 25
_NEVER = -1e4  # The logit of a class that training lacked.


@attrs.frozen(eq=False)
class FoldColumns:
    """Some columns, standardized by one split's training rows.

    Attributes:
        numbers: The columns' numbers in the `Design`, ascending.
        classes: Those that the training rows have.
    """

    numbers: Ints
    train: Likelihood
    test: Any
    classes: Ints

    def places(self, picks: Ints) -> Ints:
        return np.searchsorted(self.numbers, picks)


class Design:
    """Numbers each feature's columns, and makes the folds. Column 0 is the intercept's.

    A feature of many labels has sparse indicators, numbered after all the dense columns.
    """

    def __init__(
        self,
        data: Dataset,
        ridge: float,
        splits: Sequence[Split] | None = None,
        *,
        balanced: bool = False,
        features: Sequence[int] | None = None,
    ) -> None:
        """Without `splits`, one fold trains on all the rows."""
        splits = splits or [Split(np.arange(data.n_rows), np.arange(0))]
        self.blocks = blocks = Blocks(data, features, spare=1)
        blocks.table[0] = 1
        self.splits, self.n_dense, self.n_rows = splits, len(blocks.table), data.n_rows
        self.n_classes = len(data.classes)
        self.of_feature = list(map(range, blocks.starts, blocks.starts + blocks.widths))
        end = self.n_dense
        for feature in blocks.labels:
            self.of_feature[feature] = range(end, end := end + len(blocks.levels[feature]))
        self._data, self._ridge, self._balanced = data, ridge, balanced
        self._number_at = np.full(self.n_dense, -1)
        self._number_at[blocks.starts[blocks.numeric]] = blocks.positions[blocks.numeric]
        self._keeps = len(splits) * blocks.table.size <= _MOST_KEPT
        self._kept: dict[int, FoldColumns] = {}

    def picks(self, subset: Iterable[int]) -> list[int]:
        return [0, *(column for feature in subset for column in self.of_feature[feature])]

    def fold(self, index: int, numbers: Ints) -> FoldColumns:
        """One that has at least these ascending columns."""
        if not self._keeps or numbers[-1] >= self.n_dense:
            return self._make(index, numbers)
        if index not in self._kept:
            self._kept[index] = self._make(index, np.arange(self.n_dense))
        return self._kept[index]

    def _make(self, index: int, numbers: Ints) -> FoldColumns:
        data, (train, test) = self._data, self.splits[index]
        weights = np.ones(len(train)) if data.weights is None else data.weights[train]
        train, weights = train[weights > 0], weights[weights > 0]
        padding = -len(train) % _STRIP
        train = np.append(train, np.repeat(train[:1], padding))
        weights = np.append(weights, np.zeros(padding))
        dense = numbers[numbers < self.n_dense]
        features = self._number_at[dense][self._number_at[dense] >= 0]
        scores, scale = standardize(_cells(data.X, train, features), weights)
        unseen = self._columns(numbers, test, scale(_cells(data.X, test, features)).T)
        classes, y = np.unique(data.y[train], return_inverse=True)
        if self._balanced:
            weights = weights * balancing(np.bincount(y, weights).astype(np.float64))[y]
        seen = Likelihood(
            self._columns(numbers, train, scores), y, weights, len(classes), self._ridge
        )
        return FoldColumns(numbers, seen, unseen, classes)

    def _columns(self, numbers: Ints, rows: Ints, scores: Floats) -> Any:
        """These columns on these rows, given the z-scores of those that are numeric."""
        dense = numbers[numbers < self.n_dense]
        is_number = self._number_at[dense] >= 0
        columns = np.empty((len(dense), len(rows)))
        columns[~is_number] = self.blocks.table[dense[~is_number]][:, rows]
        np.copyto(scores, 0, where=np.isnan(scores))
        columns[is_number] = scores.clip(-1e150, 1e150, out=scores)
        return columns if len(dense) == len(numbers) else self._with_labels(columns, numbers, rows)

    def _with_labels(self, columns: Floats, numbers: Ints, rows: Ints) -> Any:
        from scipy import sparse

        parts = [sparse.csr_array(columns)]
        for feature, labels in self.blocks.labels.items():
            if self.of_feature[feature].start in numbers:
                # The last level is that of rows without weight, which no fit has seen.
                levels = sparse.eye_array(len(self.blocks.levels[feature]) + 1, format="csc")
                parts.append(levels[:-1, labels[rows]])
        return sparse.vstack(parts, format="csr")


def _cells(X: Floats, rows: Ints, columns: Ints) -> Floats:
    return X[rows] if len(columns) == X.shape[1] else X[np.ix_(rows, columns)]


def as_logits(odds: Floats, classes: Ints, n_classes: int) -> Floats:
    """Log odds against the first of `classes` as outputs: one for two classes, else one each."""
    if n_classes == len(classes) == 2:
        return odds
    logits = np.full((len(odds), n_classes, odds.shape[2]), _NEVER)
    logits[:, classes[0]], logits[:, classes[1:]] = 0, odds
    return logits[:, 1:] - logits[:, :1] if n_classes == 2 else logits
