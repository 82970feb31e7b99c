"""Linear discriminant analysis from the least-squares fit of the classes' indicators.

A row's distance from a class, under the pooled covariance of the columns, differs by a constant
from that of its fitted indicators from the class's own, under the residuals' scatter (Hastie,
Tibshirani and Buja 1994). So a discriminant is updated as a regression is.

`sizes` are the classes' weights, on the last axis, and `scatter` is that of the residuals.
"""

import numpy as np

from statesearch.arrays import Floats
from statesearch.evaluators.linear.factoring import REDUNDANT, inverse_factor
from statesearch.evaluators.linear.outputs import IMPOSSIBLE


def degrees_of_freedom(sizes: Floats) -> Floats:
    """What the pooled scatter is divided by."""
    return np.asarray(np.maximum(sizes.sum(axis=-1) - np.count_nonzero(sizes, axis=-1), 1))


def to_logits(scatter: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """The matrices and offsets that turn fitted indicators into logits."""
    freedom, offsets = degrees_of_freedom(sizes)[..., None], _offsets(sizes)
    if scatter.shape[-1] == 1:
        slope = freedom / np.maximum(scatter[..., 0], REDUNDANT * freedom)
        slope *= sizes.all(axis=-1, keepdims=True)
        return slope[..., None], offsets[..., 1:] - offsets[..., :1] - slope / 2
    matrix = freedom[..., None] * _inverse(scatter, sizes)
    return matrix, offsets - _own_distances(matrix) / 2


def left_out_logits(
    fitted: Floats, pulls: Floats, errors: Floats, scatter: Floats, sizes: Floats, others: Floats
) -> Floats:
    """Each row's logits under the discriminant of the other rows.

    Args:
        fitted: (..., outputs, rows): what the other rows' regression says of the row.
        pulls: The row's weight, times one less its leverage.
        errors: The row's indicators less `fitted`.
        scatter: That of all the rows.
        sizes: Those of all the rows.
        others: Rows by classes: the sizes without the row.
    """
    if scatter.shape[-1] == 1:
        rest = scatter[..., 0] - pulls * errors[..., 0, :] ** 2
        slope, offset = to_logits(rest[..., None, None], others)
        return slope[..., None, :, 0, 0] * fitted + offset[..., None, :, 0]
    inverse = _inverse(scatter, sizes)
    leaning = inverse @ errors
    left = np.maximum(1 - pulls * np.einsum("...cr,...cr->...r", errors, leaning), REDUNDANT)
    # Sherman and Morrison's correction of the distances, for the row's share of the scatter.
    along = np.einsum("...cr,...cr->...r", fitted, leaning)[..., None, :] - leaning
    distances = along**2 * (pulls / left)[..., None, :] - 2 * inverse @ fitted
    distances += _own_distances(inverse)[..., None]
    return np.asarray(_offsets(others).T - degrees_of_freedom(others) / 2 * distances)


def _own_distances(inverse: Floats) -> Floats:
    """The diagonal. It is huge where a column sets classes apart perfectly, and its rounding would
    then settle ties, so each class gets a little more than the one before."""
    own = inverse.diagonal(axis1=-2, axis2=-1)
    return np.asarray(own + 4e-15 * own.max(axis=-1, keepdims=True) * np.arange(own.shape[-1]))


def _offsets(sizes: Floats) -> Floats:
    present = np.where(sizes > 0, sizes, 1)
    offsets = np.log(present) + degrees_of_freedom(sizes)[..., None] / (2 * present)
    return np.where(sizes > 0, offsets, IMPOSSIBLE)


def _inverse(scatter: Floats, sizes: Floats) -> Floats:
    """Indicators add up to 1, so the scatter is singular until the sizes' products are added."""
    shares = sizes / sizes.sum(axis=-1, keepdims=True)
    floor = np.where(sizes > 0, REDUNDANT * sizes, 1)[..., None] * np.eye(sizes.shape[-1])
    factor = inverse_factor(scatter + sizes[..., None] * shares[..., None, :] + floor, floor=0)
    return factor.mT @ factor
