"""Newton's method for many small logistic regressions, in one kernel.

`likelihood` states what is minimised, and finds the same minimum in plain NumPy.
"""

import math

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.evaluators.jit.compiling import inlined, kernel
from statesearch.evaluators.jit.vectors import (
    STRIP,
    WIDTH,
    Lanes,
    align_stack,
    bits,
    count_bits,
    greater,
    load,
    load_strip,
    multiply_add,
    onward,
    splat,
    store,
    sum_of,
    where,
)
from statesearch.evaluators.linear.logistic.likelihood import (
    MOST_PASSES,
    NEWTON_ENDS,
    ROUNDING,
    SUFFICIENT,
)

_VECTORS = STRIP // WIDTH
# A fresh Hessian costs each row the square of the coefficients. With so many of them, and once a
# step promises under this share of the loss, the last Hessian is corrected for some steps instead.
_MANY, _NEAR, _MOST_CORRECTIONS = 12, 1e-2, 12
_CORRECTION_ENDS = 1e-15  # Such a step leaves a fixed share of the error.
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(10, -1, -1))
_LOG_SERIES = tuple(2 / power for power in range(17, 0, -2))


@kernel
def newton(
    train: tuple[Floats, Floats, Floats],
    penalty: Floats,
    test: Floats,
    picks: Ints,
    solutions: Floats,
    losses: Floats,
    odds: Floats,
) -> None:
    """Improve each of `solutions` in place until it has converged, and give its `odds` on `test`.

    `train` holds the columns, classes and weights, in whole strips of rows.
    """
    align_stack()
    _, n_odds, k = solutions.shape
    size, n_pairs, n_tested = n_odds * k, n_odds * (n_odds + 1) // 2, test.shape[1]
    strips = _aligned(k * STRIP), _aligned(n_odds * STRIP), _aligned(n_pairs * STRIP)
    scratch = (*strips, np.empty(k, np.intp))
    sums = _aligned(WIDTH * _entry(n_odds, k, 0, k, 0))
    gradient, earlier, step = _aligned(size), _aligned(size), _aligned(size)
    hessian, factor, total_weight = _aligned(size * size), _aligned(size * size), 0.0
    for weight in train[2]:
        total_weight += weight
    for at in range(len(picks)):
        # The start is tried as a step from 0, so that a bad one is shortened like any other.
        own, solution = onward(picks, at * k), onward(solutions, at * size)
        for each in range(size):
            step[each] = solution[each]
        best, gain, length, age = total_weight * math.log(n_odds + 1), 0.0, 1.0, 0
        for _ in range(MOST_PASSES):
            loss = _sum_rows(train, own, solution, scratch, sums, not age)
            loss += _collect(sums, solution, penalty, gradient, hessian, not age)
            if not loss <= best - SUFFICIENT * length * gain + ROUNDING * total_weight:
                length /= 2
                for each in range(size):
                    step[each] /= 2
                    solution[each] -= step[each]
                continue
            if age:
                _correct(hessian, step, earlier, gradient, gain)
            best, gain, length = loss, _solve(hessian, factor, gradient, step), 1.0
            for each in range(size):
                solution[each] += step[each]
                earlier[each] = gradient[each]
            if gain <= (_CORRECTION_ENDS if age else NEWTON_ENDS) * loss:
                break
            is_near = size >= _MANY and gain < _NEAR * loss and age < _MOST_CORRECTIONS
            age = age + 1 if is_near else 0
        losses[at] = best - length * gain / 2
        for each in range(size):
            is_first, slope = each % k == 0, solution[each]
            column = onward(test, own[each % k] * n_tested)
            total = onward(odds, (at * n_odds + each // k) * n_tested)
            for row in range(n_tested):
                total[row] = slope * column[row] + (0.0 if is_first else total[row])


@inlined
def _aligned(length: int) -> Floats:
    """Room that starts on a cache line. Otherwise every vector in it would straddle two."""
    room = np.empty(length + 8)
    start = 8 - np.intp(room.ctypes.data) % 64 // 8
    return room[start : start + length]


@inlined
def _sum_rows(
    train: tuple[Floats, Floats, Floats],
    picks: Ints,
    solution: Floats,
    scratch: tuple[Floats, Floats, Floats, Ints],
    sums: Floats,
    anew: bool,
) -> float:
    """The rows' loss. `sums` gets its gradient, and if `anew` its Hessian's distinct entries."""
    (columns, y, weights), (strip, chances, curvatures, live) = train, scratch
    k, n_odds, n_strips = len(live), len(chances) // STRIP, len(y) // STRIP
    for entry in range(len(sums) // WIDTH if anew else n_odds * k):
        store(sums, entry, splat(0.0))
    loss = load_strip(weights, 0) * 0.0
    for rows in range(n_strips):
        # A column that is 0 in all these rows, as a rare category's is, adds nothing to any sum.
        n_live = 0
        for i in range(k):
            column = load_strip(columns, picks[i] * n_strips + rows)
            if count_bits(bits(column == 0.0)) < STRIP:
                store(strip, n_live, column)
                live[n_live] = i
                n_live += 1
        labels, weight = load_strip(y, rows), load_strip(weights, rows)
        loss = multiply_add(weight, _losses(strip, live, n_live, solution, labels, chances), loss)
        pair = 0
        for c in range(n_odds):
            expected = weight * load_strip(chances, c)
            store(curvatures, pair, expected - where(labels == c + 1.0, weight, 0.0))
            _add_products(sums, c * k, live, curvatures, pair, strip, 0, n_live)
            for d in range(c + 1 if anew else 0):
                own = 1.0 if c == d else 0.0
                store(curvatures, pair, expected * (own - load_strip(chances, d)))
                pair += 1
        for i in range(n_live):
            for each in range(pair):
                entry = _entry(n_odds, k, each, live[i], 0)
                _add_products(sums, entry, live, curvatures, each, strip, i, i + 1)
    return float(sum_of(loss))


@inlined
def _entry(n_odds: int, k: int, pair: int, i: int, j: int) -> int:
    """Where the Hessian's sum for a pair of classes and of columns lies, after the gradient's."""
    n_pairs, before = n_odds * (n_odds + 1) // 2, i * (i + 1) // 2
    return n_odds * k + before * n_pairs + pair * (i + 1) + j


@inlined
def _add_products(
    sums: Floats, entry: int, places: Ints, a: Floats, i: int, b: Floats, j: int, count: int
) -> None:
    """Add `a[i] * b[j]` times each of the first `count` of `b` to its place after `entry`."""
    i, j = i * _VECTORS, j * _VECTORS
    first, second = load(a, i) * load(b, j), load(a, i + 1) * load(b, j + 1)
    third, fourth = load(a, i + 2) * load(b, j + 2), load(a, i + 3) * load(b, j + 3)
    for each in range(count):
        at, place = each * _VECTORS, entry + places[each]
        total = multiply_add(first, load(b, at), load(sums, place))
        total = multiply_add(second, load(b, at + 1), total)
        total = multiply_add(third, load(b, at + 2), total)
        store(sums, place, multiply_add(fourth, load(b, at + 3), total))


@inlined
def _losses(
    strip: Floats, live: Ints, n_live: int, solution: Floats, labels: Lanes, chances: Floats
) -> Lanes:
    """Each row's log loss. `chances` gets the probability of each class but the first."""
    k, n_odds = len(live), len(chances) // STRIP
    top = own = zero = labels * 0.0
    for c in range(n_odds):
        odds = zero
        for i in range(n_live):
            odds = multiply_add(load_strip(strip, i), solution[c * k + live[i]], odds)
        store(chances, c, odds)
        top, own = greater(top, odds), where(labels == c + 1.0, odds, own)
    total = _exp(zero - top)
    for c in range(n_odds):
        term = _exp(load_strip(chances, c) - top)
        store(chances, c, term)
        total = total + term
    inverse = 1.0 / total
    for c in range(n_odds):
        store(chances, c, load_strip(chances, c) * inverse)
    return _log(total, n_odds + 1.0) + (top - own)


@inlined
def _exp(x: Lanes) -> Lanes:
    """For x up to 0, to within 1e-14."""
    x = greater(x, -50.0) * 2.0**-7
    value = x * 0.0
    for coefficient in _EXP_SERIES:
        value = multiply_add(value, x, coefficient)
    for _ in range(7):
        value = value * value
    return value


@inlined
def _log(x: Lanes, most: float) -> Lanes:
    """For x from 1 to `most`, to within 1e-15."""
    whole = x * 0.0
    while most > 1.42:
        is_large = x > 1.42
        x, whole = where(is_large, x * 0.5, x), where(is_large, whole + math.log(2.0), whole)
        most /= 2
    ratio = (x - 1.0) / (x + 1.0)
    square, series = ratio * ratio, x * 0.0
    for coefficient in _LOG_SERIES:
        series = multiply_add(series, square, coefficient)
    return multiply_add(series, ratio, whole)


@inlined
def _collect(
    sums: Floats, solution: Floats, penalty: Floats, gradient: Floats, hessian: Floats, anew: bool
) -> float:
    """Fill the gradient and if `anew` the Hessian's lower triangle. Returns the penalty."""
    n_odds, size = len(penalty), len(gradient)
    k, cost = size // n_odds, 0.0
    for c in range(n_odds):
        for i in range(k):
            at, pull = c * k + i, 0.0
            for d in range(n_odds if i else 0):
                pull += penalty[c, d] * solution[d * k + i]
            gradient[at] = sum_of(load(sums, at)) + pull
            cost += pull * solution[at] / 2
            for d in range(c + 1 if anew else 0):
                for j in range(i + 1):
                    total = sum_of(load(sums, _entry(n_odds, k, c * (c + 1) // 2 + d, i, j)))
                    total += penalty[c, d] if i == j > 0 else 0.0
                    hessian[at * size + d * k + j] = hessian[(c * k + j) * size + d * k + i] = total
    return cost


@inlined
def _correct(hessian: Floats, step: Floats, before: Floats, after: Floats, gain: float) -> None:
    """BFGS: H += y y' / y's - g g' / gain, where the step s changed the gradient from g by y."""
    size, bend = len(step), 0.0
    for i in range(size):
        bend += (after[i] - before[i]) * step[i]
    for i in range(size if bend > 0 else 0):
        row, rise, fall = onward(hessian, i * size), (after[i] - before[i]) / bend, before[i] / gain
        for j in range(i + 1):
            row[j] += rise * (after[j] - before[j]) - fall * before[j]


@inlined
def _solve(hessian: Floats, factor: Floats, gradient: Floats, step: Floats) -> float:
    """Newton's step, by Cholesky's `factor`. Returns twice the fall in loss that it promises."""
    size, gain = len(step), 0.0
    for j in range(size):  # By columns, whose entries need not wait for each other.
        row, least = onward(factor, j * size), ROUNDING * abs(hessian[j * size + j]) + 1e-100
        for i in range(j, size):
            entry = hessian[i * size + j] - _dot(onward(factor, i * size), row, j)
            factor[i * size + j] = entry * row[j] if i > j else 1 / math.sqrt(max(entry, least))
        step[j] = (-gradient[j] - _dot(row, step, j)) * row[j]
        gain += step[j] * step[j]
    for i in range(size - 1, -1, -1):
        solved = step[i] = step[i] * factor[i * size + i]
        for j in range(i):
            step[j] -= factor[i * size + j] * solved
    return gain


@inlined
def _dot(a: Floats, b: Floats, n: int) -> float:
    lanes = splat(0.0)
    for vector in range(n // WIDTH):
        lanes = multiply_add(load(a, vector), load(b, vector), lanes)
    total = sum_of(lanes)
    for each in range(n - n % WIDTH, n):
        total += a[each] * b[each]
    return float(total)
