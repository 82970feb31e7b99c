"""A fold's fit from its rows, for subsets with too many columns or labels for a Gram matrix."""

from collections.abc import Iterator

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.evaluators.linear.factoring import inverse_factor
from statesearch.evaluators.linear.least_squares.discriminant import to_logits
from statesearch.evaluators.linear.least_squares.moments import Moments
from statesearch.evaluators.linear.least_squares.recipe import Recipe
from statesearch.evaluators.linear.least_squares.regression import Regression, roots_of
from statesearch.evaluators.linear.model import Function


def refitted_outputs(moments: Moments, recipe: Recipe, features: Ints) -> Floats:
    """The subset's outputs for the test rows, fold after fold."""
    nothing = np.zeros((1, 0), dtype=np.intp)
    return np.asarray(children_outputs(moments, recipe, features, nothing, 1)[0])


def children_outputs(
    moments: Moments, recipe: Recipe, base: Ints, blocks: Ints, sign: int
) -> Floats:
    """The same for the base with each row of `blocks` added (1) or removed (-1).

    The blocks' columns are fitted like more targets. A child differs from the base by what that fit
    leaves of its block, and removing a block is adding it again with the opposite penalty.
    """
    return np.concatenate(list(_by_fold(moments, recipe, base, blocks, sign)), axis=-1)


def _by_fold(
    moments: Moments, recipe: Recipe, base: Ints, blocks: Ints, sign: int
) -> Iterator[Floats]:
    m, columns = len(moments.head) - 1, moments.blocks.columns(base)
    fitted_columns = np.append(moments.head[:m], blocks)
    labels = {each: moments.blocks.labels[each] for each in base if each in moments.blocks.labels}
    for fold, test in enumerate(moments.strata.tests):
        weights = moments.strata.row_weights(moments.training[fold])
        train = np.flatnonzero(weights)
        targets = moments.values(fitted_columns, train, fold)
        fit = Regression(
            moments.values(columns, train, fold),
            targets,
            weights[train],
            moments.penalty[fold, columns],
            {each: (labels[each][train], len(moments.blocks.levels[each])) for each in labels},
            moments.alphas[fold],
        )
        function = Function(np.arange(len(columns)), fit.slopes, fit.intercept, fit.effects)
        fitted = function(
            moments.values(columns, test, fold), {each: labels[each][test] for each in labels}
        )
        targets = targets * roots_of(weights[train])
        left = fit.residuals[m:].reshape(*blocks.shape, len(train))
        penalty = moments.penalty[fold, blocks, None] * np.eye(blocks.shape[1])
        factor = inverse_factor(penalty + sign * left @ targets[m:].reshape(left.shape).mT)
        gains = factor @ (left @ targets[:m].T)
        errors = moments.values(fitted_columns[m:], test, fold) - fitted[m:]
        errors = errors.reshape(*blocks.shape, fitted.shape[1])
        outputs = fitted[:m] + moments.level + sign * gains.mT @ factor @ errors
        if recipe.discriminant:
            scatter = fit.scatter[:m, :m] - sign * gains.mT @ gains
            matrix, offset = to_logits(scatter, moments.sizes[fold])
            outputs = matrix @ outputs + offset[..., None]
        yield outputs
