"""The factorisation behind every linear scorer."""

import contextlib

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.machine.deadline import checkpoint

# A column is redundant if those before it leave no more than this share of its sum of squares.
REDUNDANT = 1e-14

_LARGEST_WHOLE = 32


def inverse_factor(gram: Floats, sizes: Floats | None = None, floor: float = REDUNDANT) -> Floats:
    """The inverse F of the Cholesky factor of a Gram matrix, or of each in a stack.

    If `gram` is Z Z', the rows of F Z are orthonormal, and F' F b solves `gram x = b`. A constant,
    copied or collinear column is left out: its row and its column in F are 0.

    Args:
        gram: Symmetric, and positive semi-definite but for rounding.
        sizes: The columns' sums of squares, where `gram` holds only what other columns leave of
            them. By default, its diagonal.
        floor: The share of its size that a column must add.
    """
    if sizes is None:
        sizes = gram.diagonal(axis1=-2, axis2=-1)
    return _inverse_factor(gram, floor * sizes)


def _inverse_factor(gram: Floats, least: Floats) -> Floats:
    n = gram.shape[-1]
    if n <= 1:
        return 1 / np.sqrt(np.where(gram > least[..., None], gram, np.inf))
    if n <= _LARGEST_WHOLE:
        with contextlib.suppress(np.linalg.LinAlgError):
            lower = np.linalg.cholesky(gram)
            if (lower.diagonal(axis1=-2, axis2=-1) ** 2 > least).all():
                return np.linalg.inv(lower.mT).mT  # An upper triangle needs no pivoting.
    # Halves leave most of the work to matrix products, and close in on redundant columns.
    if n > 500:
        checkpoint()
    a, b = slice(n // 2), slice(n // 2, n)
    factor = np.zeros(gram.shape)
    factor[..., a, a] = first = _inverse_factor(gram[..., a, a], least[..., a])
    shared = gram[..., b, a] @ first.mT
    factor[..., b, b] = last = _inverse_factor(gram[..., b, b] - shared @ shared.mT, least[..., b])
    factor[..., b, a] = -last @ (shared @ first)
    return factor


def multiply(left: Floats, right: Floats) -> Floats:
    """`left @ right`, which NumPy is slow at where it is an outer product."""
    return left * right if left.shape[-1] == 1 else left @ right


def lost_directions(factor: Floats, columns: Ints) -> Floats:
    """What each block of `columns` alone adds to the orthonormal rows of `inverse_factor`.

    Returns:
        (..., blocks, width, rows of the factor): orthonormal combinations of those rows.
    """
    directions = factor.mT[..., columns, :]
    if columns.shape[1] > 1:
        return np.linalg.qr(directions.mT).Q.mT
    return np.asarray(directions / np.linalg.norm(directions, axis=-1, keepdims=True))
