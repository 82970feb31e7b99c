"""The errors of a regression on groups of rows that are left out, each in turn.

A group's errors solve `(I - H) errors = residuals`, on its own block of the hat matrix H.
"""

import numpy as np

from statesearch.arrays import Floats, Ints

_LEAST_PIVOT = 1e-15  # Rounding may leave a leverage of 1.


def by_size(units: Ints) -> list[Ints]:
    """For each size of group, a matrix of such groups by their rows."""
    sizes, order = np.bincount(units), np.argsort(units, kind="stable")
    starts = sizes.cumsum() - sizes
    return [order[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]


def group_errors(
    groups: list[Ints], complements: list[Floats], residuals: Floats, change: Floats, sign: int
) -> Floats:
    """The errors of several fits, whose hat matrices differ from one by `sign * change' change`.

    Args:
        groups: As `by_size` gives them.
        complements: For each of those matrices, the groups' blocks of that one I - H.
        residuals: Fits by outputs by rows.
        change: Fits by directions by rows.
        sign: 1 or -1.
    """
    errors, width = np.empty(residuals.shape), change.shape[1]
    for rows, blocks in zip(groups, complements, strict=True):
        # The many groups go on the last axis, and the smaller of two systems is solved.
        own, along = residuals.take(rows.T, axis=-1), change.take(rows.T, axis=-1)
        if rows.shape[1] <= width:
            system = np.moveaxis(blocks, 0, -1) - sign * np.einsum("cbsg,cbtg->cstg", along, along)
            found = _solve(system, own)
        else:
            floor = _LEAST_PIVOT * np.maximum(blocks.max(axis=(1, 2), keepdims=True), _LEAST_PIVOT)
            inverse = np.linalg.inv(blocks + floor * np.eye(rows.shape[1]))
            found, bent = _apply(inverse, own), _apply(inverse, along)
            system = np.eye(width)[..., None] - sign * np.einsum("casg,cbsg->cabg", along, bent)
            amounts = _solve(system, np.einsum("cbsg,cmsg->cmbg", along, found))
            found += sign * np.einsum("cmbg,cbsg->cmsg", amounts, bent)
        errors[..., rows.T] = found
    return errors


def _apply(matrices: Floats, vectors: Floats) -> Floats:
    """Each group's symmetric matrix times its part of the vectors."""
    n_groups, size, _ = matrices.shape
    flat = np.ascontiguousarray(vectors.reshape(-1, size, n_groups).T)
    return np.ascontiguousarray((matrices @ flat).T).reshape(vectors.shape)


def _solve(systems: Floats, sides: Floats) -> Floats:
    """Gauss-Jordan elimination, in place. LAPACK is slow at so many tiny systems."""
    for at in range(systems.shape[1]):
        pivot = np.maximum(systems[:, at, at], _LEAST_PIVOT)[:, None]
        row, side = systems[:, at, at + 1 :] / pivot, sides[:, :, at] / pivot
        column = systems[:, :, at]
        systems[:, :, at + 1 :] -= column[:, :, None] * row[:, None]
        sides -= column[:, None] * side[:, :, None]
        systems[:, at, at + 1 :], sides[:, :, at] = row, side
    return sides
