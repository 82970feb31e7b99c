"""Rows that are equal, or equal but for one column, more often than chance would make them.

Chance shows in the rows that agree in all but some part of the columns. If `a` pairs differ only
there, and two rows agree there at odds of `o`, then about `a * o` pairs are equal by chance.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints, Mask
from statesearch.data.dependence import groups

Hashes = NDArray[np.uint64]

_MOST_PARTS = 32  # In a wider table, neighbouring columns are taken as one.
_FEWEST_HALVED = 8
_SAMPLE_ROWS = 5000
_SAMPLE_PER_ROOT = 30
_SCREEN_COLUMNS = 8
_BLOCK_CELLS = 1 << 15
_BEYOND_CHANCE = 3
_HIGHEST_ODDS = 2  # Beyond them, one stray pair would pass for many coincidences.
_FEWEST_PAIRS = 5
_FEWEST_SOURCES = 10
_RAREST = 0.05  # Pairs one column apart for each row. Fewer could hardly move a score.
# With no column finer than this, a few equal rows are no surprise.
MOST_COARSE_VALUES = 20


def find_equal(X: Floats) -> Ints | None:
    """A code for each row, shared by those that are equal in every feature; None if none are."""
    return _equal_in(X, np.arange(X.shape[1]))


def are_copies(equal: Ints, X: Floats, numeric: Mask, y: NDArray[Any]) -> bool:
    """Whether the rows that `find_equal` found are copies, and not equal by chance."""
    # A few equal rows cost nothing to keep together, so they get the benefit of the doubt.
    if 10 * groups.count_repeats(equal) <= len(X) and _has_fine_column(X, numeric):
        return True
    rows = _sample(len(X))
    hashes = _hash_parts(X[rows], _parts(X))
    varying = np.flatnonzero((hashes != hashes[:, :1]).any(axis=1))
    if len(varying) == 1 and len(hashes) == X.shape[1]:
        return bool(numeric[varying[0]]) and _stand_out(equal, X[:, varying[0]], y)
    return _exceed_chance(hashes, y[rows])


def find_equal_but_one(X: Floats, y: NDArray[Any]) -> Ints | None:
    """Codes for rows that are copies once one column, such as a batch's number, is set aside."""
    rows, columns = _sample(len(X)), np.arange(X.shape[1])
    sample, sample_y = X[rows], y[rows]
    if len(columns) < 3 or not any(
        _repeats_in(sample[:, _spread(half)]).any() for half in np.array_split(columns, 2)
    ):
        return None
    starts = _parts(X)
    hashes = _hash_parts(sample, starts)
    whole = hashes.sum(axis=0)
    apart = _count_pairs(whole - hashes) - groups.count_equal_pairs(whole)
    if apart.sum() < max(2 * _FEWEST_PAIRS, _RAREST * len(sample) ** 2 / len(X)):
        return None
    # Chance has most room in the part that most pairs differ in, so that one speaks for all.
    top = int(apart.argmax())
    if groups.disagreement(groups.renumber(whole - hashes[top]), sample_y) > 0.5:
        return None  # Such rows give little away.
    # Where the column differs from pair to pair, no one part has many pairs. But if rows hardly
    # agree in half their columns without agreeing in nearly all, chance has no room anywhere.
    in_half = _count_pairs(np.array([half.sum(axis=0) for half in np.array_split(hashes, 2)]))
    is_scattered = len(hashes) >= _FEWEST_HALVED and 2 * apart[top] < apart.sum()
    is_sparse = is_scattered and in_half.sum() < 4 * apart.sum() < len(sample) ** 2 / 30
    if not (is_sparse or _exceed_chance(np.delete(hashes, top, axis=0), sample_y)):
        return None
    if len(sample) < len(X):
        hashes = _hash_parts(X, starts)
        whole = hashes.sum(axis=0)
    found = None
    for part in hashes[apart >= (1 if is_sparse else apart[top] / 8)]:
        found = groups.join(found, groups.renumber(whole - part))
    # A few crowds are something else, such as the rows that are zero in all columns but one.
    if found is None or np.count_nonzero(np.bincount(found) > 1) < _FEWEST_SOURCES:
        return None
    return None if groups.are_classes(found, y) else found


def _exceed_chance(hashes: Hashes, y: NDArray[Any]) -> bool:
    """Whether more rows are equal than would be by chance, given a hash of each part of each."""
    whole, n_parts = hashes.sum(axis=0), len(hashes)
    codes, equal = groups.renumber(whole), groups.count_equal_pairs(whole)
    if n_parts < 2 or equal < _FEWEST_PAIRS:
        return False
    if not groups.are_many(codes) or groups.are_levels(codes, y):
        return False
    apart, odds = _pairs_apart(hashes, whole, equal)
    one_apart = apart.sum()
    if equal <= _BEYOND_CHANCE * (one_apart / (1 / odds).sum() + 1):
        return False
    # The indicators of one category change together, so runs of columns are tried too.
    leading = np.cumsum(hashes[:-1], axis=0)
    apart, odds = _pairs_apart(np.concatenate([hashes, leading, whole - leading]), whole, equal)
    chance = (apart * odds)[odds <= _HIGHEST_ODDS].max(initial=0)
    if equal <= _BEYOND_CHANCE * chance or groups.are_classes(codes, y):
        return False
    if _BEYOND_CHANCE * one_apart < equal:
        return True
    # Correlated columns make more coincidences than the odds say. Then the target decides: copies
    # share it, and coincidences little more than the rows that are one column apart.
    _, among_equal = groups.pairs_and_differences(codes, y)
    among_apart = sum(
        groups.pairs_and_differences(groups.renumber(whole - part), y)[1] - among_equal
        for part in hashes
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


def _pairs_apart(parts: Hashes, whole: Hashes, equal: int) -> tuple[Ints, Floats]:
    """For each part, the pairs that differ only there, and the odds that others agree there."""
    agreeing, apart = _count_pairs(parts), _count_pairs(whole - parts) - equal
    in_neither = len(whole) * (len(whole) - 1) // 2 - agreeing - apart
    return apart, (agreeing - equal + 1) / (in_neither + 1)


def _equal_in(X: Floats, columns: Ints) -> Ints | None:
    """Codes in the order of the rows; None if no two rows are equal in these columns."""
    rows = np.flatnonzero(_repeats_in(X[:, _spread(columns)]))  # This settles most tables.
    if not len(rows):
        return None
    hashes = _hash_parts(X[np.ix_(rows, columns)], np.zeros(1, np.intp))[0]
    first = np.arange(len(X))
    first[rows] = rows[groups.first_rows(hashes)]
    is_first = first == np.arange(len(X))
    return None if is_first.all() else (np.cumsum(is_first) - 1)[first]


def _repeats_in(X: Floats) -> Mask:
    """For each row, whether another is equal to it."""
    (hashes,) = _hash_parts(X, np.zeros(1, np.intp))
    ordered = np.sort(hashes)
    if not (ordered[1:] == ordered[:-1]).any():
        return np.zeros(len(X), bool)
    codes = groups.renumber(hashes)
    return np.bincount(codes)[codes] > 1


def _hash_parts(X: Floats, starts: Ints) -> Hashes:
    """Parts by rows. The sum of some parts' hashes is the hash of those parts together."""
    salts = np.arange(1, X.shape[1] + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    hashes = np.empty((len(starts), len(X)), np.uint64)
    step = max(_BLOCK_CELLS // X.shape[1], 1)
    for start in range(0, len(X), step):
        cells = np.add(X[start : start + step], 0.0, dtype=np.float64)  # Minus zero is zero.
        cells[np.isnan(cells)] = np.nan
        bits = cells.view(np.uint64)
        bits += salts
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            bits ^= bits >> np.uint64(32)
            bits *= np.uint64(multiplier)
        bits ^= bits >> np.uint64(32)
        hashes[:, start : start + step] = np.add.reduceat(bits, starts, axis=1).T
    return hashes


def _count_pairs(hashes: Hashes) -> Ints:
    """For each row of hashes, how many pairs of them are equal."""
    ordered = np.sort(hashes, axis=1)
    is_new = np.ones(ordered.shape, bool)
    is_new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(is_new)
    sizes = np.diff(starts, append=is_new.size)
    firsts = np.searchsorted(starts, np.arange(0, is_new.size, ordered.shape[1]))
    return np.asarray(np.add.reduceat(sizes * (sizes - 1) // 2, firsts))


def _parts(X: Floats) -> Ints:
    """The first column of each part."""
    n_parts = min(X.shape[1], _MOST_PARTS)
    return np.asarray(np.arange(n_parts) * X.shape[1] // n_parts)


def _spread(columns: Ints) -> Ints:
    return columns[:: -(-len(columns) // _SCREEN_COLUMNS)]


def _sample(n_rows: int) -> slice | Ints:
    """Sampling thins out all kinds of pairs alike, by the square of the share of rows kept."""
    wanted = max(_SAMPLE_ROWS, _SAMPLE_PER_ROOT * n_rows**0.5)
    if n_rows <= wanted:
        return slice(None)
    return np.flatnonzero(np.random.RandomState(0).random_sample(n_rows) < wanted / n_rows)


def _has_fine_column(X: Floats, numeric: Mask) -> bool:
    columns = (X[:, position] for position in np.flatnonzero(numeric))
    return any(len(np.unique(each[~np.isnan(each)])) > MOST_COARSE_VALUES for each in columns)
