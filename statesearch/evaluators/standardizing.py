"""Numbers as z-scores, whatever their size, gaps and weights."""

import attrs
import numpy as np

from statesearch.arrays import Floats, Mask
from statesearch.machine.cores import fixed_pieces, share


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
    centre, spread = np.empty((2, len(scores)))
    has_gaps = np.zeros(len(scores), dtype=bool)

    def fill(at: slice) -> None:
        _fill(X[:, at], shares, scores[at], Scale(centre[at], spread[at], has_gaps[at]))

    share(fill, fixed_pieces(len(scores), 10 * X.size, shortest=8))  # Eight fill a line of cache.
    return scores, Scale(centre, spread, has_gaps)


def _fill(X: Floats, shares: Floats, scores: Floats, scale: Scale) -> None:
    centre, spread, has_gaps = scale.centre, scale.spread, scale.has_gaps
    with np.errstate(all="ignore"):
        centre[:] = shares @ X
        for start in range(0, len(X), 1024):  # A strip at a time stays in the cache.
            scores[:, start : start + 1024] = (X[start : start + 1024] - centre).T
        spread[:] = np.sqrt(np.einsum("ij,ij,j->i", scores, scores, shares))
        scores *= 1 / spread[:, None]
        is_plain = (1e-100 + 1e-8 * np.abs(centre) < spread) & (spread < 1e100)
    if not is_plain.all():
        odd = _careful_scale(X[:, ~is_plain], shares)
        centre[~is_plain], spread[~is_plain], has_gaps[~is_plain] = attrs.astuple(odd)
        scores[~is_plain] = odd(X[:, ~is_plain]).T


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
