"""Numbers as z-scores, whatever their size, gaps and weights."""

from typing import NamedTuple

import numpy as np

from statesearch.arrays import Floats, Mask


class Scale(NamedTuple):
    """Each column's weighted mean and standard deviation, over its known values.

    Attributes:
        spread: Infinite for a column that does not vary, whose z-scores are thus all 0.
        has_gaps: Whether the column had missing values.
    """

    centre: Floats
    spread: Floats
    has_gaps: Mask

    def __call__(self, X: Floats) -> Floats:
        """Rows by columns as z-scores. Missing values stay NaN."""
        return (X / 2 - self.centre / 2) / (self.spread / 2)  # Whole, a difference may overflow.


def standardize(
    X: Floats, weights: Floats | None = None, out: Floats | None = None
) -> tuple[Floats, Scale]:
    """The z-scores of rows by columns, transposed to columns by rows, and their scale.

    There may be a weight for each row, or for each value. Missing values stay NaN, and those of no
    weight shape nothing.
    """
    shares = np.full(len(X), 1 / len(X)) if weights is None else weights / weights.sum(axis=0)
    each = np.broadcast_to(shares.T, X.shape[::-1])
    scores = np.empty(X.shape[::-1]) if out is None else out
    with np.errstate(all="ignore"):
        for start in range(0, len(X), 1024):  # A strip at a time stays in the cache.
            scores[:, start : start + 1024] = X[start : start + 1024].T
        centre = np.vecdot(scores, each)
        scores -= centre[:, None]
        spread = np.sqrt(
            np.vecdot(scores, scores) / len(X)
            if weights is None
            else np.einsum("ij,ij,ij->i", scores, scores, each)
        )
        scores *= 1 / spread[:, None]
        is_odd = ~((1e-100 + 1e-8 * np.abs(centre) < spread) & (spread < 1e100))
    has_gaps = np.zeros(len(centre), dtype=bool)
    if is_odd.any():
        odd = _careful_scale(X[:, is_odd], each[is_odd].T)
        centre[is_odd], spread[is_odd], has_gaps[is_odd] = odd
        scores[is_odd] = odd(X[:, is_odd]).T
    return scores, Scale(centre, spread, has_gaps)


def _careful_scale(X: Floats, shares: Floats) -> Scale:
    """For columns that have gaps, are constant or nearly so, or whose squares leave the floats."""
    has_gaps = np.asarray(np.isnan(X).any(axis=0))
    X = np.where(shares > 0, X, np.nan)
    low, high = np.fmin.reduce(X), np.fmax.reduce(X)
    exponent = np.frexp(np.fmax(high, -low))[1]  # A power of two changes no digit.
    known = ~np.isnan(X)
    X, shares = np.where(known, np.ldexp(X, -exponent), 0), shares * known
    total = np.maximum(shares.sum(axis=0), 1e-300)
    mean = (shares * X).sum(axis=0) / total
    spread = np.ldexp(np.sqrt((shares * (X - mean) ** 2).sum(axis=0) / total), exponent)
    varies = (low < high) & (spread > 1e-307)
    return Scale(np.ldexp(mean, exponent), np.where(varies, spread, np.inf), has_gaps)
