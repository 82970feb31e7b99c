"""Whether the target drifts with a date, so that rows near in time give each other away."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.data.codes import first_rows, renumber

# In standard deviations. A date that tells nothing reaches it in about one table in 500.
CLEAR_DRIFT = 3.5
_MOST_CLASSES = 8
_FEWEST_STEPS = 12
_RUNS = (1, 4, 16, 64)


def drift(time: Floats, y: NDArray[Any], units: Ints | None) -> float:
    """How clearly the target moves with time, in standard deviations.

    The rows of one of the `units` are alike anyway, so its mean counts once, and its rows count
    by how they move about that mean.
    """
    # Rows of one moment come in no order: the file's may follow the target.
    rows = np.random.RandomState(0).permutation(np.flatnonzero(~np.isnan(time)))
    if len(rows) < _FEWEST_STEPS:
        return 0.0
    rows = rows[np.argsort(time[rows], kind="stable")]
    time, values = time[rows], _as_numbers(y[rows])
    if units is None:
        return _persistence(values)
    units = renumber(first_rows(units[rows]))
    sizes = np.bincount(units)
    means = np.array([np.bincount(units, each) / sizes for each in values])
    moves = np.asarray(np.round(values - means[:, units], 9), dtype=np.float64)
    by_unit = np.argsort(units, kind="stable")
    # Few rows about their own mean alternate, which only makes the last test cautious.
    return max(
        _persistence(means[:, np.argsort(np.bincount(units, time) / sizes, kind="stable")]),
        _persistence(moves),
        _persistence(moves[:, by_unit], runs=(1,)),
    )


def _as_numbers(y: NDArray[Any]) -> Floats:
    """Series by rows: the target's ranks, or an indicator for each of its commonest classes."""
    if y.dtype.kind == "f":
        _, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
        return np.array([(np.cumsum(sizes) - sizes / 2)[codes] / len(y)])
    commonest = np.argsort(-np.bincount(y), kind="stable")[:_MOST_CLASSES]
    return np.array(y == commonest[:, None], dtype=np.float64)


def _persistence(series: Floats, runs: tuple[int, ...] = _RUNS) -> float:
    """The strongest sign of a trend, or of runs of rows that resemble the runs before them."""
    n = series.shape[1]
    if n < _FEWEST_STEPS:
        return 0.0
    series = series - series.mean(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        # This excursion has a tail like that of a normal deviate twice as large, a little shifted.
        excursions = abs(series.cumsum(axis=1)).max(axis=1) / np.linalg.norm(series, axis=1)
        signs = [2 * np.nan_to_num(excursions).max() - 0.6]
        for run in runs:
            if n // run >= _FEWEST_STEPS:
                sums = series[:, : n - n % run].reshape(len(series), -1, run).sum(axis=2)
                products = (sums[:, 1:] * sums[:, :-1]).sum(axis=0)
                signs.append(np.nan_to_num(products.sum() / np.linalg.norm(products)))
    return float(max(signs))
