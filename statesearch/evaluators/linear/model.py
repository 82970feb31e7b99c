"""Fitted linear learners."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.columns.blocks import Blocks
from statesearch.evaluators.linear.columns.forms import block_products, run_of
from statesearch.evaluators.linear.least_squares.regression import (
    Recipe,
    Regression,
    class_sizes,
    to_logits,
)
from statesearch.evaluators.linear.scorer import classes_of, probabilities_of, snapped, targets_of


@attrs.frozen(eq=False)
class Function:
    """A linear function of blocks of columns, to one output or several.

    Attributes:
        columns: Rows of the blocks' table.
        slopes: Outputs by those columns.
        effects: For each feature that has labels, outputs by levels, and a last 0 for unseen ones.
    """

    columns: Ints
    slopes: Floats
    intercept: Floats
    effects: Mapping[int, Floats] = attrs.Factory(dict)

    def __call__(self, table: Any, labels: Mapping[int, Ints]) -> Floats:
        outputs: Floats = self.slopes @ table[run_of(self.columns)] + self.intercept[:, None]
        for feature, effects in self.effects.items():
            outputs += effects[:, labels[feature]]
        return outputs

    def then(self, matrix: Floats, offset: Floats) -> "Function":
        """The function whose outputs are `matrix @ outputs + offset`."""
        effects = {feature: matrix @ each for feature, each in self.effects.items()}
        return Function(
            self.columns, matrix @ self.slopes, matrix @ self.intercept + offset, effects
        )

    def importances(self, blocks: Blocks, features: Ints, weights: Floats | None) -> Floats:
        """The variance of each feature's part of the outputs: for a z-score, its slope squared."""
        slopes = np.zeros((len(blocks.origin), len(self.slopes)))
        slopes[self.columns] = self.slopes.T
        shares = np.ones(blocks.table.shape[1]) if weights is None else weights
        shares, found = shares / shares.sum(), np.zeros(len(features))
        means = blocks.table @ shares
        most = len(blocks.origin) if blocks.is_sparse else (1 << 20) // len(shares)
        for at, columns in blocks.pieces(features, len(features), most):
            (spread,) = block_products(blocks.table, columns, shares, [slice(0, None)])
            spread -= means[columns, None] * means[columns][:, None]
            found[at] = (slopes[columns] * (spread @ slopes[columns])).sum(axis=(1, 2))
        for feature, effects in self.effects.items():
            parts = effects[:, blocks.labels[feature]]
            found[features == feature] = ((parts - (parts @ shares)[:, None]) ** 2 @ shares).sum()
        return found


def function_of(fit: Regression, columns: Ints, recipe: Recipe, sizes: Floats) -> Function:
    """What the learner makes of a regression on these columns."""
    function = Function(columns, fit.slopes, fit.intercept, fit.effects)
    return function.then(*to_logits(fit.scatter, sizes)) if recipe.discriminant else function


def regress(
    blocks: Blocks, features: Ints, data: Dataset, recipe: Recipe, *, directly: bool = False
) -> Regression:
    """The regression on all the rows."""
    columns, alpha = blocks.columns(features), float(recipe.penalty(class_sizes(data)))
    labels = {
        feature: (blocks.labels[feature], len(blocks.levels[feature]))
        for feature in features[blocks.widths[features] == 0].tolist()
    }
    penalty, weights = np.full(len(columns), alpha), recipe.weights(data)
    values = blocks.table[run_of(columns)]
    return Regression(values, targets_of(data), weights, labels, penalty, alpha, directly)


def fit_function(data: Dataset, subset: Sequence[int], recipe: Recipe) -> tuple[Blocks, Function]:
    """The subset's columns, and the learner's function of them."""
    blocks, features = Blocks(data, subset, knots=recipe.knots), np.arange(len(subset))
    fit = regress(blocks, features, data, recipe)
    return blocks, function_of(fit, blocks.columns(features), recipe, class_sizes(data))


def _without_rows(blocks: Blocks) -> Blocks:
    blocks = copy.copy(blocks)
    blocks.table, blocks.labels = None, {}
    return blocks


@attrs.frozen(eq=False)
class LinearModel:
    """A linear function of a subset's columns, which predicts a number."""

    _blocks: Blocks = attrs.field(converter=_without_rows, repr=False)
    _function: Function = attrs.field(repr=False)
    metric: str

    def predict(self, data: Dataset) -> NDArray[Any]:
        return np.asarray(self._outputs(data)[0])

    @property
    def coefficients(self) -> dict[str, Any]:
        """In the columns' own units. With many classes, one for each."""
        return {name: _plain(each) for name, each in self._in_own_units()[0].items()}

    @property
    def intercept(self) -> Any:
        return _plain(self._in_own_units()[1])

    def importances(self, data: Dataset) -> Floats:
        """Those of the subset's features, on these rows."""
        blocks = copy.copy(self._blocks)
        blocks.table, blocks.labels = blocks.encode(data)
        return self._function.importances(blocks, np.arange(len(blocks.widths)), data.weights)

    def _outputs(self, data: Dataset) -> Floats:
        return self._function(*self._blocks.encode(data))

    def _shown(self) -> Function:
        return self._function

    def _in_own_units(self) -> tuple[dict[str, Floats], Floats]:
        function = self._shown()
        slopes = np.zeros((len(self._blocks.origin), len(function.slopes)))
        slopes[function.columns] = function.slopes.T
        effects = {feature: each.T[:-1] for feature, each in function.effects.items()}
        named, shift = self._blocks.in_own_units(slopes, effects)
        return named, function.intercept + shift


@attrs.frozen(eq=False)
class LinearClassifier(LinearModel):
    """One whose outputs are logits, or else fitted indicators."""

    logits: bool

    def predict(self, data: Dataset) -> NDArray[Any]:
        return classes_of(self._outputs(data), logits=self.logits)

    def predict_proba(self, data: Dataset) -> Floats:
        return probabilities_of(snapped(self._outputs(data)), logits=self.logits).T

    def decision_function(self, data: Dataset) -> Floats:
        """What the coefficients add up to. Of two classes, it is positive for the second."""
        outputs = snapped(self._shown()(*self._blocks.encode(data)))
        return outputs[0] if len(outputs) == 1 else outputs.T

    def _shown(self) -> Function:
        """Indicators run from -1 to 1 here, as in scikit-learn's RidgeClassifier."""
        n = len(self._function.slopes)
        return self._function if self.logits else self._function.then(2 * np.eye(n), -np.ones(n))


def _plain(values: Floats) -> Any:
    return float(values[0]) if len(values) == 1 else values
