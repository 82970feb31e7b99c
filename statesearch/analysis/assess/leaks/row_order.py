"""Whether adjacent rows are alike by more than sorting would make them.

Let g(h) be the mean squared difference of a column's ranks in rows that are h apart. If rows are
independent, and at most sorted by some key, a column is a smooth function of the key plus noise, so
for small h, g(h) = a + b h^2. Whatever a and b are, this contrast is then 0:

    g(3) - g(1) - (g(9) - g(3)) / 9

In a random walk g(h) = b h, and where a subject's rows follow each other, g levels off. Both make
the contrast positive.
"""

from collections.abc import Iterable

import numpy as np

from statesearch.arrays import Floats, Ints, Mask
from statesearch.data.codes import first_rows, renumber
from statesearch.data.dataset import Dataset
from statesearch.data.dependence.near_rows import MOST_COARSE_VALUES, MOST_COLUMNS, some_columns

_CLEARLY = 4  # Standard deviations
_MOST_ROWS = 10_000
_REACH = 9
_FEWEST_STEPS = 30
_RUNS = (1, 4, 16, 64)  # A walk under noise shows only in the means of several rows.


def inspect_order(data: Dataset, features: Iterable[int] | None) -> tuple[bool, bool]:
    """Whether any of these features, or of all, follows on from the rows before; and as a series.

    In a series the target does so too. A feature of few values shows none, as a grid has such runs.
    """
    first = max(data.n_rows - _MOST_ROWS, 0) // 2
    part = data.take_rows(np.arange(first, data.n_rows - first))
    others = some_columns(data.store)
    asked = others if features is None else np.fromiter(features, np.intp)[:MOST_COLUMNS]
    columns = np.union1d(asked, others)
    ranks = np.array([renumber(each) for each in (*part.columns(columns).T, part.y)])
    is_key, cells = _sorting_keys(ranks)
    # Over longer runs, a function of the key need not look smooth.
    runs = _RUNS[: 1 if is_key[:-1].any() or (is_key[-1] and not data.classes) else None]
    contrasts = np.max([_contrast(ranks, cells, run) for run in runs], axis=0) * ~is_key
    follows = np.isin(columns, asked) & (contrasts[:-1] > _CLEARLY)
    is_measured = (ranks[:-1].max(axis=1) >= MOST_COARSE_VALUES) & ~data.categorical[columns]
    # Stacked clusters change level where the class does. A series also moves within its long runs.
    spells = np.append(0, np.cumsum(np.diff(part.y) != 0))
    if data.classes and 2 * _REACH * spells[-1] < len(spells):
        is_measured &= np.max([_contrast(ranks, spells, run) for run in runs], 0)[:-1] > _CLEARLY
    # The target is one column, and is only asked once a feature has passed, so less will do.
    return bool(follows.any()), bool((follows & is_measured).any() and contrasts[-1] > _CLEARLY / 2)


def _sorting_keys(ranks: Ints) -> tuple[Mask, Ints]:
    """Which columns the rows are sorted by, and codes for the long runs that tie in those.

    A later key is in order only among the rows that tie in the earlier ones.
    """
    steps = np.diff(ranks, axis=1)
    # Labels may be in any order, as long as the rows of each are together.
    for at in np.flatnonzero(2 * np.count_nonzero(steps, axis=1) < ranks.shape[1]):
        if (np.diff(first_rows(ranks[at])) >= 0).all():
            steps[at] = abs(steps[at])
    is_key = np.asarray(~steps.any(axis=1))
    is_tie, cells = np.ones(steps.shape[1], bool), np.zeros(ranks.shape[1], np.intp)
    while np.count_nonzero(is_tie) >= _FEWEST_STEPS:
        among_ties = steps[:, is_tie]
        is_next = ~is_key & ((among_ties.min(axis=1) >= 0) | (among_ties.max(axis=1) <= 0))
        if not is_next.any():
            break
        is_key |= is_next
        is_tie &= ~steps[is_next].any(axis=0)
        finer = np.append(0, np.cumsum(~is_tie))
        if np.count_nonzero(finer[_REACH:] == finer[:-_REACH]) >= _FEWEST_STEPS:
            cells = finer
    return is_key, cells


def _contrast(ranks: Ints, cells: Ints, run: int) -> Floats:
    """For each column, the contrast within cells, among the means of runs, in standard errors."""
    length = ranks.shape[1] // run * run
    means = ranks[:, :length].reshape(len(ranks), -1, run).mean(axis=2)
    starts = np.flatnonzero(cells[:length:run][:-_REACH] == cells[run - 1 :: run][_REACH:])
    if len(starts) < _FEWEST_STEPS:
        return np.zeros(len(ranks))
    g1, g3, g9 = (np.square(means[:, starts + h] - means[:, starts]) for h in (1, 3, _REACH))
    # Among independent rows, the contrast's terms vary a little less than g1's own second moment.
    error = np.sqrt(np.square(g1).sum(axis=1))
    return np.asarray((g3 - g1 - (g9 - g3) / 9).sum(axis=1) / np.maximum(error, 1))
