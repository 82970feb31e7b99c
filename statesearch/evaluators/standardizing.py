"""Numbers as z-scores, whatever their size, gaps and weights."""

import attrs
import numpy as np

from statesearch.arrays import Floats, Mask


@attrs.frozen(eq=False)
class Scale:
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

    Missing values stay NaN, and rows of no weight shape nothing.
    """
    shares = np.full(len(X), 1 / len(X)) if weights is None else weights / weights.sum()
    scores = np.empty(X.shape[::-1]) if out is None else out
    with np.errstate(all="ignore"):
        centre = shares @ X
        if scores.strides[0] < scores.strides[1]:
            np.subtract(X, centre, out=scores.T)
        else:
            for start in range(0, len(X), 256):  # A strip at a time stays in the cache.
                scores[:, start : start + 256] = (X[start : start + 256] - centre).T
        if weights is None:
            spread = np.sqrt(np.einsum("ij,ij->i", scores, scores) / len(X))
        else:
            spread = np.sqrt(np.einsum("ij,ij,j->i", scores, scores, shares))
        scores *= 1 / spread[:, None]
        is_plain = (1e-100 + 1e-8 * np.abs(centre) < spread) & (spread < 1e100)
    has_gaps = np.zeros(len(centre), dtype=bool)
    if not is_plain.all():
        odd = _careful_scale(X[:, ~is_plain], shares)
        centre[~is_plain], spread[~is_plain], has_gaps[~is_plain] = attrs.astuple(odd)
        scores[~is_plain] = odd(X[:, ~is_plain]).T
    return scores, Scale(centre, spread, has_gaps)


def _careful_scale(X: Floats, shares: Floats) -> Scale:
    """For columns that have gaps, are constant or nearly so, or whose squares leave the floats."""
    has_gaps = np.asarray(np.isnan(X).any(axis=0))
    X, shares = X[shares > 0], shares[shares > 0]
    low, high = np.fmin.reduce(X), np.fmax.reduce(X)
    exponent = np.frexp(np.fmax(high, -low))[1]  # A power of two changes no digit.
    known = ~np.isnan(X)
    X, total = np.where(known, np.ldexp(X, -exponent), 0), np.maximum(shares @ known, 1e-300)
    mean = shares @ X / total
    spread = np.ldexp(np.sqrt(shares @ (known * (X - mean) ** 2) / total), exponent)
    varies = (low < high) & (spread > 1e-307)
    return Scale(np.ldexp(mean, exponent), np.where(varies, spread, np.inf), has_gaps)
