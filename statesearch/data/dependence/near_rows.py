"""Rows that differ by a little noise: far closer to each other than to any other row.

Among independent rows, the number of pairs within a distance grows steadily with that distance.
Near copies make a gap: many close pairs, and then hardly any until the ordinary neighbours begin.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints, Mask
from statesearch.data.codes import first_rows, renumber
from statesearch.data.dependence import groups
from statesearch.data.dependence.equal_rows import MOST_COARSE_VALUES
from statesearch.machine.deadline import checkpoint

Points = NDArray[np.float32]
View = Callable[[Ints], Points]  # Some rows as points. A tall table's are seldom needed at once.

_MOST_COLUMNS = 64  # Near copies are near in any of their columns.
_FEWEST_FINE_COLUMNS = 3
_FEWEST_ROWS = 30
_ROWS_FOR_SCALE = 256
_MOST_INDICATORS = 8  # A power of two
_PATCH_ROWS = 2048
_LINKED_ROWS = 256
_ROUNDS = 6  # Of cutting a tall table into patches, each time across other directions.
_PROBES = 96
_MOST_NEIGHBOURS = 128
_FEWEST_PAIRS = 16
_FEWEST_SHARP_PAIRS = 12
_FEWEST_BLURRED_PAIRS = 30
_UNUSUAL_GROWTH = 2
# How far the distance grows from an eighth fewer pairs than lie within a gap to an eighth more.
_BLURRED_GAP = 1.15
_SHARP_GAP = 1.7


def find_near(
    X: Floats, rows: Ints, numeric: Mask, y: NDArray[Any], may_probe: Mask
) -> Ints | None:
    """A code for each of the rows, shared by near copies. Those that `may_probe` must show them."""
    if len(rows) < _FEWEST_ROWS:
        return None
    for view in _views(X, rows, numeric):
        patch = next(_patches(view, rows, _PATCH_ROWS, seed=0))
        radius = _radius_of_copies(view(rows[patch]), y[patch], may_probe[patch])
        if radius is not None:
            points = np.concatenate([view(block) for block in _blocks(rows)])
            codes = _link(points, radius)
            if groups.are_many(codes) and not groups.are_classes(codes, y):
                first = first_rows(codes)
                if not (groups.are_levels(codes, y) and np.array_equal(points, points[first])):
                    return codes
    return None


def _views(X: Floats, rows: Ints, numeric: Mask) -> Iterator[View]:
    """The rows as points: by their measurements alone, and then by all their columns.

    The first finds repeats that also differ in a visit's or a batch's number.
    """
    step = -(-X.shape[1] // _MOST_COLUMNS)
    X, numeric = X[:, ::step], numeric[::step]
    ordered = np.sort(X[rows[_evenly(len(rows), _ROWS_FOR_SCALE)]], axis=0)
    is_known = np.isfinite(ordered)
    with np.errstate(all="ignore"):
        n_values = 1 + (np.diff(ordered, axis=0) > 0).sum(axis=0)
        centre = np.where(is_known, ordered, 0).sum(axis=0) / is_known.sum(axis=0)
        spread = np.sqrt(np.square(np.where(is_known, ordered - centre, 0)).mean(axis=0))
    is_scaled = numeric & (n_values > 1) & (spread > 0) & np.isfinite(spread)
    is_fine = is_scaled & (n_values > MOST_COARSE_VALUES)

    def scores(some: Ints, columns: Mask) -> Points:
        cells = X[some] if columns.all() else X[some].compress(columns, axis=1)
        with np.errstate(all="ignore"):
            cells -= centre[columns]
            cells /= spread[columns]
            points: Points = cells.astype(np.float32).clip(-100, 100)
        np.copyto(points, 0, where=np.isnan(points))
        return points

    if is_fine.sum() >= _FEWEST_FINE_COLUMNS:
        yield lambda some: scores(some, is_fine)
        if 4 * is_fine.sum() > 3 * (n_values > 1).sum():
            return
    if numeric.all():
        yield lambda some: scores(some, is_scaled)
        return
    blocks = _blocks(np.arange(len(X)))
    labels = np.concatenate([_labels(X[block].compress(~numeric, axis=1)) for block in blocks])
    ends = np.cumsum(labels[rows].max(axis=0) + 1, dtype=np.intp) + np.count_nonzero(is_scaled)

    def with_indicators(some: Ints) -> Points:
        points = np.zeros((len(some), ends[-1]), np.float32)
        points[:, : np.count_nonzero(is_scaled)] = scores(some, is_scaled)
        np.put_along_axis(points, ends - 1 - labels[some], 1, axis=1)
        return points

    yield with_indicators


def _labels(codes: Floats) -> NDArray[np.int8]:
    """Categories' codes, wrapped around to a few. A missing one counts as the last."""
    return (np.fmax(codes, -1).astype(np.int32) & (_MOST_INDICATORS - 1)).astype(np.int8)


def _radius_of_copies(points: Points, y: NDArray[Any], may_probe: Mask) -> float | None:
    """The squared distance within a gap that sets near copies apart, if there is one."""
    candidates = np.flatnonzero(may_probe)
    probes = candidates[_evenly(len(candidates), _PROBES)]
    n_neighbours = min(_MOST_NEIGHBOURS, len(points) // 2)
    if len(probes) * n_neighbours < 8 * _FEWEST_PAIRS or not points.size:
        return None
    squares = _squared_distances(points[probes], points)
    np.maximum(squares, 1e-5 * points.shape[1], out=squares)  # Above the rounding of float32.
    squares[np.arange(len(probes)), probes] = np.inf
    # Positive floats are in the order of their bits, which NumPy partitions faster.
    closest = np.partition(squares.view(np.int32), n_neighbours, axis=1)[:, :n_neighbours]
    nearest = np.sort(closest, axis=None).view(np.float32)
    for within, sharpness in _gaps(np.log(nearest) / 2):
        inner, outer = np.sqrt(nearest[within - 1 : within + 1])
        radius = float(min((inner + outer) / 2, 2 * inner) ** 2)
        probe, row = np.divmod(np.flatnonzero(squares <= nearest[3 * within]), len(points))
        is_copy = squares[probe, row] <= radius
        differences = groups.differences(y[probes[probe]], y[row])
        if is_copy.all() or (n_copied := len(np.unique(probe[is_copy]))) < _FEWEST_PAIRS // 2:
            continue
        among_next, among_all = differences[~is_copy].mean(), groups.mean_difference(y)
        # Copies share their target, far more than the next pairs do. A gap that is blurred, or
        # that few rows have, counts only if those next pairs say nothing of the target.
        is_plain = sharpness >= _SHARP_GAP and 4 * n_copied >= len(probes)
        shares_target = 3 * differences[is_copy].mean() <= min(among_next, among_all)
        # Among few pairs, both happen by chance. Two probes that are a pair count it twice.
        n_pairs = within - np.count_nonzero(np.isin(row[is_copy], probes)) / 2
        is_leak = among_next > 0.75 * among_all and (
            n_pairs >= _FEWEST_BLURRED_PAIRS or sharpness >= _SHARP_GAP**2
        )
        if shares_target and (is_leak or (is_plain and n_pairs >= _FEWEST_SHARP_PAIRS)):
            return radius
    return None


def _gaps(levels: NDArray[Any]) -> Iterator[tuple[int, float]]:
    """Gaps in sorted log distances, the widest first: the pairs within each, and its sharpness."""
    counts = _counts_to_try(len(levels))
    before, after = counts - counts // 8, counts + counts // 8
    further = np.minimum(4 * counts, 3 * len(levels) // 4)
    growth = levels[after] - levels[before]
    usual = (levels[further] - levels[after]) * np.log(after / before) / np.log(further / after)
    is_gap = (growth > _UNUSUAL_GROWTH * usual) & (growth > np.log(_BLURRED_GAP))
    edges = {
        int(low + np.diff(levels[low : high + 1]).argmax()) + 1
        for low, high in zip(before[is_gap], after[is_gap], strict=True)
    }
    for edge in sorted(edges, key=lambda edge: levels[edge - 1] - levels[edge]):
        # On a grid, the distance also jumps, but to a shell that holds as many pairs at once.
        if 3 * edge < len(levels) and levels[edge + edge // 2] > levels[edge] + 1e-3:
            yield edge, float(np.exp(levels[edge + edge // 8] - levels[edge - 1 - edge // 8]))


@functools.lru_cache(maxsize=8)
def _counts_to_try(n_pairs: int) -> Ints:
    return np.geomspace(_FEWEST_PAIRS, n_pairs / 3 - 1, 60).astype(np.intp)


def _link(points: Points, radius: float) -> Ints:
    """Codes for the rows that chains of steps within the radius connect."""
    rows = lowest = np.arange(len(points))
    n_rounds, most = (1, _PATCH_ROWS) if len(rows) <= _PATCH_ROWS else (_ROUNDS, _LINKED_ROWS)
    for seed in range(n_rounds):
        firsts, seconds = [rows], [lowest]
        for patch in _patches(points.__getitem__, rows, most, seed):
            checkpoint()
            some, known = points[patch], lowest[patch]
            links = np.flatnonzero(_squared_distances(some, some) <= radius)
            first, second = np.divmod(links, len(patch))
            if (is_new := known[first] < known[second]).any():
                firsts.append(patch)
                seconds.append(patch[groups.connect(len(patch), first[is_new], second[is_new])])
        lowest = groups.connect(len(rows), np.concatenate(firsts), np.concatenate(seconds))
    return renumber(lowest)


def _patches(view: View, rows: Ints, most: int, seed: int) -> Iterator[Ints]:
    """Places in `rows`, halved across random directions until few are left.

    Neighbours seldom part.
    """
    if len(rows) <= most:
        return iter([np.arange(len(rows))])
    depth, width = ((len(rows) - 1) // most).bit_length(), view(rows[:1]).shape[1]
    directions = np.random.RandomState(seed).standard_normal((depth, width)).astype(np.float32)
    heights = np.concatenate([directions @ view(block).T for block in _blocks(rows)], axis=1)

    def halves(rows: Ints, level: int) -> Iterator[Ints]:
        if level == depth:
            yield np.sort(rows)
            return
        middle = len(rows) // 2
        rows = rows[np.argpartition(heights[level][rows], middle)]
        yield from halves(rows[:middle], level + 1)
        yield from halves(rows[middle:], level + 1)

    return halves(np.arange(len(rows)), 0)


def _blocks(rows: Ints) -> Iterator[Ints]:
    """Pieces that stay in the cache."""
    return (rows[start : start + _PATCH_ROWS] for start in range(0, len(rows), _PATCH_ROWS))


def _squared_distances(some: Points, points: Points) -> Points:
    squares: Points = (-2 * some) @ points.T
    squares += np.einsum("ij,ij->i", points, points)
    squares += np.einsum("ij,ij->i", some, some)[:, None]
    return squares


def _evenly(length: int, most: int) -> Ints:
    """Positions spread by the golden ratio, which no period of the rows can fall in with."""
    if length <= most:
        return np.arange(length)
    return np.unique((np.arange(most) * 0.6180339887498949 % 1 * length).astype(np.intp))
