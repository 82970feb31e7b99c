"""Rows that are equal, or equal but for one column, more often than chance would make them.

Chance shows in the rows that agree in all but some part of the columns. If `a` pairs differ only
there, and two rows agree there at odds of `o`, then about `a * o` pairs are equal by chance.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints, Mask
from statesearch.data.codes import first_rows, renumber
from statesearch.data.dependence import groups
from statesearch.data.dependence.hashes import (
    HashedTable,
    Hashes,
    count_leading_pairs,
    count_pairs,
    has_equal,
)

_FEWEST_HALVED = 8
_SAMPLE_ROWS = 5000
_SAMPLE_PER_ROOT = 30
_SCREEN_COLUMNS = 8
_BEYOND_CHANCE = 3
_HIGHEST_ODDS = 2  # Beyond them, one stray pair would pass for many coincidences.
_FEWEST_PAIRS = 5
_FEWEST_SOURCES = 10
_RAREST = 0.05  # Pairs one column apart for each row. Fewer could hardly move a score.
# With no column finer than this, a few equal rows are no surprise.
MOST_COARSE_VALUES = 20


def find_equal(table: HashedTable) -> Ints | None:
    """Codes in the order of the rows, shared by equal rows; None if no two are equal."""
    first = np.arange(len(table.X))
    rows = np.flatnonzero(has_equal(_glimpse(table, first, 0, table.X.shape[1])))
    if not len(rows):
        return None
    first[rows] = rows[first_rows(table.whole(rows))]
    is_first = first == np.arange(len(first))
    return None if is_first.all() else (np.cumsum(is_first) - 1)[first]


def are_copies(equal: Ints, table: HashedTable, numeric: Mask, y: NDArray[Any]) -> bool:
    """Whether the rows that `find_equal` found are copies, and not equal by chance."""
    X = table.X
    # A few equal rows cost nothing to keep together, so they get the benefit of the doubt.
    if 10 * groups.count_repeats(equal) <= len(X) and _has_fine_column(X, numeric):
        return True
    rows = _sample(np.arange(len(X)))
    hashes = table.parts(rows)
    varying = np.flatnonzero((hashes != hashes[:, :1]).any(axis=1))
    if len(varying) == 1 and len(hashes) == X.shape[1]:
        return bool(numeric[varying[0]]) and _stand_out(equal, X[:, varying[0]], y)
    return _exceed_chance(hashes, y[rows])


def find_equal_but_one(table: HashedTable, rows: Ints, y: NDArray[Any]) -> Ints | None:
    """Codes for those of the rows that are copies but for one column, such as a batch's number."""
    sample, width = _sample(rows), table.X.shape[1]
    halves = (0, (width + 1) // 2), ((width + 1) // 2, width)
    glimpses = (_glimpse(table, sample, *half) for half in halves)
    if width < 3 or not any(map(groups.count_equal_pairs, glimpses)):
        return None
    hashes, sample_y = table.parts(sample), y[sample]
    whole = hashes.sum(axis=0)
    _, but_one = _but_one_part(hashes)
    apart = count_pairs(but_one) - groups.count_equal_pairs(whole)
    if apart.sum() < max(2 * _FEWEST_PAIRS, _RAREST * len(sample) ** 2 / len(rows)):
        return None
    # Chance has most room in the part that most pairs differ in, so that one speaks for all.
    top = int(apart.argmax())
    if groups.disagreement(renumber(whole - hashes[top]), sample_y) > 0.5:
        return None  # Such rows give little away.
    # Where the column differs from pair to pair, no one part has many pairs. But if rows hardly
    # agree in half their columns without agreeing in nearly all, chance has no room anywhere.
    in_half = count_pairs(np.array([half.sum(axis=0) for half in np.array_split(hashes, 2)]))
    is_scattered = len(hashes) >= _FEWEST_HALVED and 2 * apart[top] < apart.sum()
    is_sparse = is_scattered and in_half.sum() < 4 * apart.sum() < len(sample) ** 2 / 30
    if not (is_sparse or _exceed_chance(np.delete(hashes, top, axis=0), sample_y)):
        return None
    found = None
    for part in np.flatnonzero(apart >= (1 if is_sparse else apart[top] / 8)).tolist():
        found = groups.join(found, renumber(table.whole(rows) - table.part(rows, part)))
    # A few crowds are something else, such as the rows that are zero in all columns but one.
    if found is None or np.count_nonzero(np.bincount(found) > 1) < _FEWEST_SOURCES:
        return None
    return None if groups.are_classes(found, y[rows]) else found


def _exceed_chance(hashes: Hashes, y: NDArray[Any]) -> bool:
    """Whether more rows are equal than would be by chance, given a hash of each part of each."""
    whole, n_parts = hashes.sum(axis=0), len(hashes)
    codes, equal = renumber(whole), groups.count_equal_pairs(whole)
    if n_parts < 2 or equal < _FEWEST_PAIRS:
        return False
    if not groups.are_many(codes) or groups.are_levels(codes, y):
        return False
    close, but_one = _but_one_part(hashes)
    apart = count_pairs(but_one) - equal
    odds = _odds(count_pairs(hashes), apart, equal, len(whole))
    one_apart = apart.sum()
    if equal <= _BEYOND_CHANCE * (one_apart / (1 / odds).sum() + 1):
        return False
    # The indicators of one category change together, so runs of columns are tried too.
    before, after = count_leading_pairs(hashes[:-1]), count_leading_pairs(hashes[:0:-1])[::-1]
    runs_apart = np.append(after, before) - equal
    odds = np.append(odds, _odds(np.append(before, after), runs_apart, equal, len(whole)))
    apart = np.append(apart, runs_apart)
    chance = (apart * odds)[odds <= _HIGHEST_ODDS].max(initial=0)
    if equal <= _BEYOND_CHANCE * chance or groups.are_classes(codes, y):
        return False
    if _BEYOND_CHANCE * one_apart < equal:
        return True
    # Correlated columns make more coincidences than the odds say. Then the target decides: copies
    # share it, and coincidences little more than the rows that are one column apart.
    _, among_equal = groups.pairs_and_differences(codes, y)
    among_apart = sum(
        groups.pairs_and_differences(renumber(rest), y[close])[1] - among_equal for rest in but_one
    )
    margin = 0.2 * groups.mean_difference(y)
    return bool(among_apart / one_apart > 2 * among_equal / equal + margin)


def _stand_out(equal: Ints, column: Floats, y: NDArray[Any]) -> bool:
    """With one column, only the target can tell: equal values share it, and adjacent ones don't."""
    ordered = y[np.unique(column, return_index=True)[1]]
    if len(ordered) <= MOST_COARSE_VALUES or groups.disagreement(equal, y) > 1e-9:
        return False
    return bool(
        2 * groups.differences(ordered[1:], ordered[:-1]).mean() > groups.mean_difference(y)
    )


def _but_one_part(hashes: Hashes) -> tuple[Ints, Hashes]:
    """The rows that may be a part away from another, and their hashes without each part."""
    first, second = (half.sum(axis=0) for half in np.array_split(hashes, 2))
    rows = np.flatnonzero(has_equal(first) | has_equal(second))
    return rows, (first + second)[rows] - hashes.take(rows, axis=1)


def _odds(agreeing: Ints, apart: Ints, equal: int, n_rows: int) -> Floats:
    """For each part, the odds that two rows agree there if they differ elsewhere."""
    in_neither = n_rows * (n_rows - 1) // 2 - agreeing - apart
    return (agreeing - equal + 1) / (in_neither + 1)


def _glimpse(table: HashedTable, rows: Ints, start: int, stop: int) -> Hashes:
    """Hashes of a few of these columns. In most tables they already tell all rows apart."""
    step = -(-(stop - start) // _SCREEN_COLUMNS)
    return table.columns(rows, slice(start, stop, step))


def _sample(rows: Ints) -> Ints:
    """Sampling thins out all kinds of pairs alike, by the square of the share of rows kept."""
    wanted = max(_SAMPLE_ROWS, _SAMPLE_PER_ROOT * len(rows) ** 0.5)
    if len(rows) <= wanted:
        return rows
    return rows[np.random.RandomState(0).random_sample(len(rows)) < wanted / len(rows)]


def _has_fine_column(X: Floats, numeric: Mask) -> bool:
    columns = (np.sort(X[:, position]) for position in np.flatnonzero(numeric))
    return any(np.count_nonzero(each[1:] > each[:-1]) >= MOST_COARSE_VALUES for each in columns)
