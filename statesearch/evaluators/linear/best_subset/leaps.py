"""Least squares' best subsets by leaps and bounds (Furnival and Wilson 1974), in one kernel.

A branch holds its fixed features and any choice of its free ones. None of its subsets fits better
than all of them together, and the inverse of their Gram matrix tells what each free feature's loss
would cost. The free features are sorted by that cost, dearest first. Child j fixes those before the
j-th, drops it, and leaves the rest free, so the largest children have the worst bounds.

Bounds come from eliminating dropped columns in the inverse, and fits from eliminating fixed columns
in the Gram matrix. One step of that scores every subset with one more feature, so a branch needs
opening only for its subsets with two more.

A subset's loss is its share of the squares left, times a price for its rank.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints, Mask
from statesearch.evaluators.jit.compiling import inlined, lean_kernel
from statesearch.evaluators.jit.vectors import WIDTH, load, multiply_add, store

# A column adds nothing once less than this share of its variance is its own.
LEAST_PIVOT = 1e-11
# A smaller share of the squares is rounding, and counts as this. Losses this close tie.
PERFECT = 2.0**-40
FIXED, FREE = 1, 2
_MOST_WORK = 5e7  # In operations on vectors: about a tenth of a second.
_DEEP = 48


class Factor(NamedTuple):
    """A Cholesky factorisation, with what is left of the matrix after each number of steps."""

    matrix: Floats
    rows: Floats
    diagonal: Floats
    cross: Floats  # With the target.
    squares: Floats  # Of the target.

    @classmethod
    def of(cls, matrix: Floats, cross: Floats, squares: float) -> "Factor":
        n = len(matrix)
        parts = np.zeros((4, n + 1, n + -n % WIDTH))
        parts[0, :n, :n], parts[2, 0, :n], parts[3, 0, :n] = matrix, matrix.diagonal(), cross
        return cls(parts[0], parts[1], parts[2], parts[3], np.full(n + 1, squares))


class Problem(NamedTuple):
    """A branch to explore. Feature 0 is fixed, and the others are free.

    Attributes:
        starts: Each feature's first column, and then the number of columns.
        prices: For each rank, the factor in a loss.
        fewest: For each count, the fewest columns that so many free features have.
        nullity: The most columns in any subset that add nothing to its rank.
        slack: How far rounding may have raised a bound.
        lowest: The share of the squares that is left by all the features.
    """

    starts: Ints
    prices: Floats
    fewest: Ints
    nullity: int
    slack: float
    lowest: float


class Leaders(NamedTuple):
    """For each size, feature 0 included: the loss to reach, and the subset that has reached it."""

    losses: Floats  # Minus infinity for a size that is not wanted.
    members: Mask
    reach: Floats  # No larger share of the squares can lead this size, or a greater one.


class Path(NamedTuple):
    """The way from the root to the open branch."""

    # By depth: the free features and their costs, and a `_FRAME`.
    order: Ints
    costs: Floats
    frames: Ints
    # By size: the fixed features, and the columns and rank of those before each.
    fixed: Ints
    n_columns: Ints
    ranks: Ints
    marks: Mask  # Room to spell out one subset.

    @classmethod
    def of(cls, n: int) -> "Path":
        order, frames = np.zeros((n + 1, n + 1), np.intp), np.zeros((n + 1, 4), np.intp)
        fixed, n_columns, ranks = np.zeros((3, n + 2), np.intp)
        return cls(order, np.zeros(order.shape), frames, fixed, n_columns, ranks, np.zeros(n, bool))


@lean_kernel
def explore(
    problem: Problem,
    fits: Factor,
    bounds: Factor,
    leaders: Leaders,
    path: Path,
    left: NDArray[np.int8],
    most: int,
) -> tuple[int, int]:
    """Open up to `most` branches. Returns how many, and how many others it has listed in `left`."""
    starts, order, costs, frames = problem.starts, path.order, path.costs, path.frames
    n_vectors = fits.matrix.shape[1] // WIDTH
    largest = len(leaders.losses) - 1
    _update_reach(problem, leaders)
    n_fixed, n_free, n_dropped = 1, len(starts) - 2, 0
    for at in range(n_free):
        order[0, at] = at + 1
    path.n_columns[1] = starts[1]
    depth, n_fitted, n_opened, n_left, work = 0, 0, 0, 0, 0
    while True:
        # Open a branch: sort its free features, and try one more on each start of that order.
        n_opened += 1
        _sort(starts, bounds, n_dropped, order, costs, depth, n_free)
        n_fitted = min(n_fitted, n_fixed)
        n_children = min(n_free, largest - n_fixed)
        for j in range(n_children):
            size, feature = n_fixed + j, order[depth, j]
            path.fixed[size] = feature
            path.n_columns[size + 1] = path.n_columns[size] + starts[feature + 1] - starts[feature]
            bound = costs[depth, j + 1] - bounds.squares[n_dropped]
            is_new = j > 0 or depth == 0
            if is_new and _may_lead(problem, leaders, path, bound, size, depth, j, n_free, 1, 1):
                while n_fitted < size:
                    rank = _take(starts, fits, path.n_columns[n_fitted], path.fixed[n_fitted], True)
                    path.ranks[n_fitted + 1] = path.ranks[n_fitted] + rank
                    n_fitted += 1
                    work += path.n_columns[n_fitted] * n_vectors
                work += _try_each(problem, fits, leaders, path, size, depth, j, n_free)
        frames[depth, 0], frames[depth, 1] = n_fixed, n_free
        frames[depth, 2], frames[depth, 3] = n_dropped, n_children

        # Find the next child that may hold a leader: the most promising first, then back up.
        while True:
            while frames[depth, 3] == 0:
                depth -= 1
                if depth < 0:
                    return n_opened, n_left
            frames[depth, 3] -= 1
            j, end, n_dropped = frames[depth, 3], frames[depth, 1], frames[depth, 2]
            n_fixed, n_free = frames[depth, 0] + j, end - j - 1
            bound = costs[depth, j] - bounds.squares[n_dropped]
            if not _may_lead(problem, leaders, path, bound, n_fixed, depth, j + 1, end, 2, n_free):
                continue
            if n_opened < most and work < _MOST_WORK:
                break
            for at in range(n_fixed):
                left[n_left, path.fixed[at]] = FIXED
            for at in range(j + 1, end):
                left[n_left, order[depth, at]] = FREE
            n_left += 1

        # Deep in a wide table, the last few subsets cost less than a tighter bound on them would.
        if n_dropped < _DEEP or n_fixed + 2 < largest:
            feature = order[depth, j]
            _take(starts, bounds, n_dropped, feature, True)
            n_dropped += starts[feature + 1] - starts[feature]
            work += n_dropped * n_vectors
        for at in range(n_free):
            order[depth + 1, at] = order[depth, j + 1 + at]
        depth += 1
        work += 16 * n_free


@inlined
def _take(starts: Ints, factor: Factor, level: int, feature: int, everywhere: bool) -> int:
    """Eliminate a feature's columns from all the others, or only from each other. Its rank."""
    matrix, rows, diagonal, cross, squares = factor
    n_vectors = matrix.shape[1] // WIDTH
    first = 0 if everywhere else starts[feature] // WIDTH
    end = n_vectors if everywhere else (starts[feature + 1] + WIDTH - 1) // WIDTH
    rank = 0
    for column in range(starts[feature], starts[feature + 1]):
        pivot = diagonal[level, column]
        scale = 1 / math.sqrt(pivot) if pivot > LEAST_PIVOT else 0.0
        step = cross[level, column] * scale
        for vector in range(first, end):
            row = load(matrix, column * n_vectors + vector)
            for before in range(level):
                earlier = load(rows, before * n_vectors + vector)
                row = multiply_add(earlier, -rows[before, column], row)
            row, here = row * scale, level * n_vectors + vector
            store(rows, here, row)
            store(diagonal, here + n_vectors, load(diagonal, here) - row * row)
            store(cross, here + n_vectors, load(cross, here) - row * step)
        squares[level + 1] = squares[level] - step * step
        rank += pivot > LEAST_PIVOT
        level += 1
    return rank


@inlined
def _sort(
    starts: Ints, bounds: Factor, level: int, order: Ints, costs: Floats, depth: int, end: int
) -> None:
    """By insertion, as the parent's order is nearly right. A feature costs its dearest column."""
    for at in range(end):
        feature, cost = order[depth, at], 0.0
        for column in range(starts[feature], starts[feature + 1]):
            cost = max(cost, bounds.cross[level, column] ** 2 / bounds.diagonal[level, column])
        place = at
        while place and costs[depth, place - 1] < cost:
            order[depth, place] = order[depth, place - 1]
            costs[depth, place] = costs[depth, place - 1]
            place -= 1
        order[depth, place], costs[depth, place] = feature, cost
    costs[depth, end] = 0.0


@inlined
def _try_each(
    problem: Problem,
    fits: Factor,
    leaders: Leaders,
    path: Path,
    size: int,
    depth: int,
    first: int,
    end: int,
) -> int:
    """Score the first `size` fixed features with each of some free ones. Returns the work."""
    starts, level, work = problem.starts, path.n_columns[size], 0
    for at in range(first, end):
        feature = path.order[depth, at]
        column, width = starts[feature], starts[feature + 1] - starts[feature]
        if width == 1 and fits.diagonal[level, column] > LEAST_PIVOT:
            gain = fits.cross[level, column] ** 2 / fits.diagonal[level, column]
            squares, rank = fits.squares[level] - gain, 1
            work += 2
        else:
            rank = _take(starts, fits, level, feature, False)
            squares = fits.squares[level + width]
            work += width * (level + width) * (width // WIDTH + 2)
        loss = max(squares, PERFECT) * problem.prices[path.ranks[size] + rank]
        to_reach = leaders.losses[size + 1]
        if loss <= to_reach + PERFECT:
            _mark(path, size, depth, at, at + 1, 1)
            if loss < to_reach - PERFECT or _comes_first(path.marks, leaders.members, size + 1):
                leaders.losses[size + 1] = min(loss, to_reach)
                for each in range(len(path.marks)):
                    leaders.members[size + 1, each] = path.marks[each]
                _update_reach(problem, leaders)
    return work


@inlined
def _may_lead(
    problem: Problem,
    leaders: Leaders,
    path: Path,
    bound: float,
    size: int,
    depth: int,
    first: int,
    end: int,
    fewest: int,
    most: int,
) -> bool:
    """Whether the fixed features with `fewest` to `most` of some free ones may lead their size."""
    most = min(most, len(leaders.losses) - 1 - size)
    bound = max(bound - problem.slack, problem.lowest)
    if fewest > most or bound > leaders.reach[size + fewest]:
        return False
    for count in range(fewest, most + 1):
        rank = max(path.n_columns[size] + problem.fewest[count] - problem.nullity, 0)
        loss, to_reach = bound * problem.prices[rank], leaders.losses[size + count]
        if loss < to_reach - PERFECT:
            return True
        if loss <= to_reach + PERFECT:  # After a perfect fit, nearly all subsets tie.
            _mark(path, size, depth, first, end, count)
            if _comes_first(path.marks, leaders.members, size + count):
                return True
    return False


@inlined
def _update_reach(problem: Problem, leaders: Leaders) -> None:
    reach = -math.inf
    for size in range(len(leaders.losses) - 1, 0, -1):
        rank = max(problem.starts[1] + problem.fewest[size - 1] - problem.nullity, 0)
        reach = max(reach, (leaders.losses[size] + PERFECT) / problem.prices[rank])
        leaders.reach[size] = reach


@inlined
def _mark(path: Path, size: int, depth: int, first: int, end: int, count: int) -> None:
    """Spell out the fixed features with the `count` lowest of some free ones."""
    marks = path.marks
    for feature in range(len(marks)):
        marks[feature] = False
    for at in range(first, end):
        marks[path.order[depth, at]] = True
    for feature in range(len(marks)):
        if marks[feature]:
            marks[feature] = count > 0
            count -= 1
    for at in range(size):
        marks[path.fixed[at]] = True


@inlined
def _comes_first(marks: Mask, members: Mask, size: int) -> bool:
    """Whether the marked subset wins a tie with the leader, as it does if there is none."""
    for feature in range(len(marks)):
        if marks[feature] != members[size, feature]:
            return bool(marks[feature])
    return False
