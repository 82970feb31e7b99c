"""Rows that differ by a little noise: far closer to each other than to any other row.

Among independent rows that fill D dimensions, the pairs within a distance r grow as r^D. Near
copies make a gap: many close pairs, and then hardly any until the ordinary neighbours begin.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Ints, Mask
from statesearch.data.codes import renumber
from statesearch.data.dependence import groups
from statesearch.data.store import Store, strips
from statesearch.machine.deadline import checkpoint

Points = NDArray[np.float32]

# How far the distance grows from an eighth fewer pairs than lie within a gap to an eighth more.
# Independent rows make it (9/7)^(1/D), which is 1.29 even if they lie on a line.
SHARP_GAP = 1.7
MOST_COLUMNS = 64  # Near copies are near in any of their columns.
PATCH_ROWS = 2048
FEWEST_MEASUREMENTS = 3  # Rows on a grid, or in a plane, have gaps of their own.
_FILLED = 20  # Of so many rows, one is not zero.
MOST_COARSE_VALUES = 20
_ROWS_FOR_SCALE = 256
_PROBES, _MOST_NEIGHBOURS, _FEWEST_PAIRS = 96, 128, 16
# A tall table is cut into small patches several times, each time across other directions.
_ROUNDS, _LINKED_ROWS = 6, 256


def some_columns(store: Store) -> Ints:
    """Enough columns to tell rows apart by, of those that are not nearly all zeros."""
    sample = store.take_rows(groups.evenly(store.shape[0], _ROWS_FOR_SCALE))
    filled = np.flatnonzero(_FILLED * sample.count_nonzero() >= sample.shape[0])
    return filled[groups.evenly(len(filled), MOST_COLUMNS)]


def measurements(store: Store, numeric: Mask) -> Ints:
    """Those of `some_columns` that hold many different numbers, unlike a visit's or a batch's."""
    columns = (some := some_columns(store))[numeric[some]]
    rows = groups.evenly(store.shape[0], _ROWS_FOR_SCALE)
    ordered = np.sort(store.take_rows(rows).columns(columns), axis=0)
    return columns.compress((ordered[1:] > ordered[:-1]).sum(axis=0) >= MOST_COARSE_VALUES)


def as_points(store: Store, columns: Ints) -> Points:
    """These columns in standard deviations. A missing value is the mean."""
    sample = store.take_rows(groups.evenly(store.shape[0], _ROWS_FOR_SCALE)).columns(columns)
    points = np.empty((store.shape[0], len(columns)), np.float32)
    values, within = (store.columns(columns), ...) if store.is_sparse else (store.dense, columns)
    with np.errstate(all="ignore"):
        n_known = np.isfinite(sample).sum(axis=0)
        centre = np.nansum(sample, axis=0) / n_known
        scale = np.sqrt(n_known / np.nansum(np.square(sample - centre), axis=0))
        scale[np.isinf(scale)] = 0
        for rows in strips(points):
            points[rows] = ((values[rows][:, within] - centre) * scale).clip(-100, 100)
    np.copyto(points, 0, where=np.isnan(points))
    return points


def find_near(
    store: Store, columns: Ints, y: NDArray[Any], may_probe: Mask, gap: float = SHARP_GAP
) -> Ints | None:
    """A code for each row, shared by near copies. The rows that `may_probe` must show the gap."""
    points = as_points(store, columns)
    patch = next(patches(points, PATCH_ROWS))
    if (radius := _radius_of_copies(points[patch], y[patch], may_probe[patch], gap)) is None:
        return None
    codes = _link(points, radius)
    is_crowd = 10 * np.bincount(codes).max() > len(codes)  # Such as the small values of a column
    return codes if groups.could_be_subjects(codes, y) and not is_crowd else None


def patches(points: Points, most: int, seed: int = 0) -> Iterator[Ints]:
    """The rows, halved across random directions until few are left. Neighbours seldom part."""
    depth = ((len(points) - 1) // most).bit_length()
    directions = np.random.RandomState(seed).standard_normal((depth, points.shape[1]))
    heights = directions.astype(np.float32) @ points.T

    def halves(rows: Ints, level: int) -> Iterator[Ints]:
        if level == depth:
            checkpoint()
            yield np.sort(rows)
            return
        middle = len(rows) // 2
        rows = rows[np.argpartition(heights[level][rows], middle)]
        yield from halves(rows[:middle], level + 1)
        yield from halves(rows[middle:], level + 1)

    return halves(np.arange(len(points)), 0)


def _radius_of_copies(points: Points, y: NDArray[Any], may_probe: Mask, gap: float) -> float | None:
    """The squared distance within the widest gap whose pairs share their target, if any."""
    probes = np.flatnonzero(may_probe)[groups.evenly(int(may_probe.sum()), _PROBES)]
    n_neighbours = min(_MOST_NEIGHBOURS, len(points) // 2)
    if len(probes) * n_neighbours < 8 * _FEWEST_PAIRS:
        return None
    squares = _squared_distances(points[probes], points)
    np.maximum(squares, 1e-5 * points.shape[1], out=squares)  # Above the rounding of float32.
    # A pair of two probes counts once.
    squares[:, probes] += np.where(np.tri(len(probes)), np.inf, 0)
    # Positive floats are in the order of their bits, which NumPy partitions faster.
    closest = np.partition(squares.view(np.int32), n_neighbours, axis=1)[:, :n_neighbours]
    nearest = np.sqrt(np.sort(closest, axis=None).view(np.float32))
    counts = np.geomspace(_FEWEST_PAIRS, len(nearest) / 4, 60).astype(np.intp)
    before, after = counts - counts // 8, counts + counts // 8
    growth = nearest[after] / nearest[before]
    further = np.minimum(4 * counts, 3 * len(nearest) // 4)
    exponent = np.log(nearest[further] / nearest[after]) / np.log(further / after)  # 1/D
    growth[growth < (after / before) ** (2 * exponent)] = 0
    for at in np.argsort(-growth)[: np.count_nonzero(growth >= gap)]:
        around = nearest[before[at] : after[at] + 1]
        within = before[at] + int((around[1:] / around[:-1]).argmax()) + 1
        inner, outer = nearest[within - 1 : within + 1]
        radius = float(min((inner + outer) / 2, 2 * inner) ** 2)
        probe, row = np.nonzero(squares <= (1.001 * nearest[3 * within]) ** 2)
        is_copy = squares[probe, row] <= radius
        differences = groups.differences(y[probes[probe]], y[row])
        # Copies share their target far better than the next pairs do, and many rows have them.
        usual = min(differences[~is_copy].mean(), groups.mean_difference(y))
        if 3 * differences[is_copy].mean() < usual and len(set(probe[is_copy])) >= _FEWEST_PAIRS:
            return radius
    return None


def _link(points: Points, radius: float) -> Ints:
    """Codes for the rows that chains of steps within the radius connect."""
    rows = lowest = np.arange(len(points))
    n_rounds, most = (1, PATCH_ROWS) if len(rows) <= PATCH_ROWS else (_ROUNDS, _LINKED_ROWS)
    for seed in range(n_rounds):
        firsts, seconds = [rows], [lowest]
        for patch in patches(points, most, seed):
            first, second = np.nonzero(_squared_distances(points[patch], points[patch]) <= radius)
            firsts.append(patch)
            seconds.append(patch[groups.connect(len(patch), first, second)])
        lowest = groups.connect(len(rows), np.concatenate(firsts), np.concatenate(seconds))
    return renumber(lowest)


def _squared_distances(some: Points, points: Points) -> Points:
    squares: Points = (-2 * some) @ points.T
    squares += np.einsum("ij,ij->i", points, points)
    squares += np.einsum("ij,ij->i", some, some)[:, None]
    return squares
