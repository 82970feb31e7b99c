"""Best subsets by leaps and bounds (Furnival and Wilson 1974), in one kernel.

A branch holds its fixed features and any choice of its free ones. None of its subsets fits better
than all of them together, and the inverse of their Gram matrix tells what each free feature's loss
would cost. The free features are sorted by that cost, dearest first. Child j fixes those before the
j-th, drops it, and leaves the rest free, so the largest children have the worst bounds.

Bounds come from eliminating dropped columns in the inverse, and fits from eliminating fixed columns
in the Gram matrix. One step of that scores every subset with one more feature, so a branch needs
opening only for its subsets with two more.

`quadratic` says how a subset's value comes from several such matrices. Its loss is 1 less that
value, times a price for its rank.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints, Mask
from statesearch.evaluators.jit.compiling import inlined, lean_kernel
from statesearch.evaluators.jit.vectors import WIDTH, load, multiply_add, store

FIXED, FREE = 1, 2
_TIE = 1e-12
_MOST_WORK = 5e7  # In operations on vectors: about a tenth of a second.
_DEEP = 48


class Factor(NamedTuple):
    """Cholesky factorisations, with what is left of each matrix after each number of steps."""

    matrices: Floats
    rows: Floats
    diagonals: Floats
    vectors: Floats
    forms: Floats
    spreads: Floats  # The weighted sum of the log determinants.
    sign: float  # 1 where a step adds a column, and -1 where it drops one from an inverse.

    @classmethod
    def of(
        cls, matrices: Floats, vectors: Floats, forms: Floats, spread: float, sign: float
    ) -> "Factor":
        count, n = vectors.shape
        whole, rows, diagonals, left = np.zeros((4, count, n + 1, n + -n % WIDTH))
        whole[:, :n, :n], left[:, 0, :n] = matrices, vectors
        diagonals[:, 0, :n] = matrices.diagonal(axis1=1, axis2=2)
        each_form, spreads = np.tile(forms, (n + 1, 1)), np.full(n + 1, spread)
        return cls(whole, rows, diagonals, left, each_form, spreads, sign)


class Problem(NamedTuple):
    """A branch to explore. Feature 0 is fixed, and the others are free.

    Attributes:
        starts: Each feature's first column, and then the number of columns.
        form_weights, determinant_weights, takes_roots: The value's terms, for each matrix.
        least_pivot: A column with no more variance of its own adds nothing.
        doubtful: Between these, that variance is more than rounding, but too little to trust.
        prices: For each rank, the factor in a loss.
        fewest: For each count, the fewest columns that so many free features have.
        nullity: The most columns in any subset that add nothing to its rank.
        slack: How far rounding may have raised a bound.
        perfect: No loss before its price counts as less than this.
        lowest: That loss with all the features.
    """

    starts: Ints
    form_weights: Floats
    determinant_weights: Floats
    takes_roots: bool
    least_pivot: float
    doubtful: tuple[float, float]
    prices: Floats
    fewest: Ints
    nullity: int
    slack: float
    perfect: float
    lowest: float


class Leaders(NamedTuple):
    """For each size, feature 0 included: the loss to reach, and the subset that has reached it."""

    losses: Floats  # Minus infinity for a size that is not wanted.
    members: Mask
    reach: Floats  # No greater loss before its price can lead this size, or a greater one.


class Path(NamedTuple):
    """The way from the root to the open branch."""

    # By depth: the free features, and the loss without each.
    order: Ints
    costs: Floats
    frames: Ints  # How many features are fixed and free, columns dropped, and children untried.
    # By size: the fixed features, and the columns and rank of those before each.
    fixed: Ints
    n_columns: Ints
    ranks: Ints
    marks: Mask  # Room to spell out one subset.
    met_doubt: Mask  # One flag.

    @classmethod
    def of(cls, n: int) -> "Path":
        order, frames = np.zeros((n + 1, n + 1), np.intp), np.zeros((n + 1, 4), np.intp)
        fixed, n_columns, ranks = np.zeros((3, n + 2), np.intp)
        marks = np.zeros(n, bool), np.zeros(1, bool)
        return cls(order, np.zeros(order.shape), frames, fixed, n_columns, ranks, *marks)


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
    n_vectors = len(fits.matrices) * fits.matrices.shape[2] // WIDTH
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
        _sort(problem, bounds, n_dropped, order, costs, depth, n_free)
        n_fitted = min(n_fitted, n_fixed)
        n_children = min(n_free, largest - n_fixed)
        for j in range(n_children):
            size, feature = n_fixed + j, order[depth, j]
            path.fixed[size] = feature
            path.n_columns[size + 1] = path.n_columns[size] + starts[feature + 1] - starts[feature]
            bound = costs[depth, j + 1]
            is_new = j > 0 or depth == 0
            if is_new and _may_lead(problem, leaders, path, bound, size, depth, j, n_free, 1, 1):
                while n_fitted < size:
                    level = path.n_columns[n_fitted]
                    rank = _take(problem, fits, level, path.fixed[n_fitted], True)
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
            bound = costs[depth, j]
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
            _take(problem, bounds, n_dropped, feature, True)
            n_dropped += starts[feature + 1] - starts[feature]
            work += n_dropped * n_vectors
        for at in range(n_free):
            order[depth + 1, at] = order[depth, j + 1 + at]
        depth += 1
        work += 16 * n_free * len(fits.matrices)


@inlined
def _take(problem: Problem, factor: Factor, level: int, feature: int, everywhere: bool) -> int:
    """Eliminate a feature's columns from all the others, or only from each other. Its rank."""
    matrices, rows, diagonals, vectors, forms, spreads, sign = factor
    start, stop = problem.starts[feature], problem.starts[feature + 1]
    n_vectors, rank = matrices.shape[2] // WIDTH, 0
    first, end = (0, n_vectors) if everywhere else (start // WIDTH, (stop + WIDTH - 1) // WIDTH)
    for column in range(start, stop):
        rank += diagonals[0, level, column] > problem.least_pivot
        spreads[level + 1] = spreads[level]
        for m in range(len(matrices)):
            pivot, scale, top = diagonals[m, level, column], 0.0, m * matrices.shape[1] * n_vectors
            if pivot > problem.least_pivot:
                scale = 1 / math.sqrt(pivot)
                if problem.determinant_weights[m]:
                    spreads[level + 1] += problem.determinant_weights[m] * math.log(pivot)
            step = vectors[m, level, column] * scale
            forms[level + 1, m] = forms[level, m] + sign * step * step
            for at in range(top + first, top + end):
                row = load(matrices, at + column * n_vectors)
                for before in range(level):
                    earlier = load(rows, at + before * n_vectors)
                    row = multiply_add(earlier, -rows[m, before, column], row)
                row, here = row * scale, at + level * n_vectors
                store(rows, here, row)
                store(diagonals, here + n_vectors, load(diagonals, here) - row * row)
                store(vectors, here + n_vectors, load(vectors, here) - row * step)
        level += 1
    return rank


@inlined
def _loss(problem: Problem, factor: Factor, level: int, column: int) -> float:
    """The loss before its price, after one more step on the column, or none if that is -1."""
    value = factor.spreads[level]
    for m in range(len(factor.matrices)):
        form = factor.forms[level, m]
        if column >= 0:
            pivot = factor.diagonals[m, level, column]
            form += factor.sign * factor.vectors[m, level, column] ** 2 / pivot
            if problem.determinant_weights[m]:
                value += problem.determinant_weights[m] * math.log(pivot)
        if problem.takes_roots:
            form = math.sqrt(max(form, 0.0))
        value += problem.form_weights[m] * form
    return float(1 - value)


@inlined
def _sort(
    problem: Problem, bounds: Factor, level: int, order: Ints, costs: Floats, depth: int, end: int
) -> None:
    """By insertion, as the parent's order is nearly right. A feature costs its dearest column."""
    own = costs[depth, end] = _loss(problem, bounds, level, -1)
    for at in range(end):
        feature, cost = order[depth, at], own
        for column in range(problem.starts[feature], problem.starts[feature + 1]):
            cost = max(cost, _loss(problem, bounds, level, column))
        place = at
        while place and costs[depth, place - 1] < cost:
            order[depth, place] = order[depth, place - 1]
            costs[depth, place] = costs[depth, place - 1]
            place -= 1
        order[depth, place], costs[depth, place] = feature, cost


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
    plain = max(problem.least_pivot, problem.doubtful[1])
    for at in range(first, end):
        feature = path.order[depth, at]
        column, width = starts[feature], starts[feature + 1] - starts[feature]
        if width == 1 and fits.diagonals[0, level, column] > plain:
            loss, rank = _loss(problem, fits, level, column), 1
            work += 2
        else:
            rank = _take(problem, fits, level, feature, False)
            loss = _loss(problem, fits, level + width, -1)
            work += width * (level + width) * (width // WIDTH + 2)
            # Past the rank of all the columns, a pivot can only be rounding.
            for step in range(min(width, starts[-1] - problem.nullity - path.ranks[size])):
                pivot = fits.diagonals[0, level + step, column + step]
                path.met_doubt[0] |= problem.doubtful[0] < pivot < problem.doubtful[1]
        loss = max(loss, problem.perfect) * problem.prices[path.ranks[size] + rank]
        to_reach = leaders.losses[size + 1]
        if loss <= to_reach + _TIE:
            _mark(path, size, depth, at, at + 1, 1)
            if loss < to_reach - _TIE or _comes_first(path.marks, leaders.members, size + 1):
                leaders.losses[size + 1] = min(loss, to_reach)
                for each in range(len(path.marks)):
                    leaders.members[size + 1, each] = path.marks[each]
                _update_reach(problem, leaders)
    return work * len(fits.matrices)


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
        if loss < to_reach - _TIE:
            return True
        if loss <= to_reach + _TIE:  # After a perfect fit, nearly all subsets tie.
            _mark(path, size, depth, first, end, count)
            if _comes_first(path.marks, leaders.members, size + count):
                return True
    return False


@inlined
def _update_reach(problem: Problem, leaders: Leaders) -> None:
    reach = -math.inf
    for size in range(len(leaders.losses) - 1, 0, -1):
        rank = max(problem.starts[1] + problem.fewest[size - 1] - problem.nullity, 0)
        reach = max(reach, (leaders.losses[size] + _TIE) / problem.prices[rank])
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
