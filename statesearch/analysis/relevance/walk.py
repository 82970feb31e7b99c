"""A random walk that visits each subset S of terms as often as its posterior probability.

Each coefficient is normal, with g times the noise's variance. With G the terms' Gram matrix, c
their inner products with the K outputs, and A = G + I/g restricted to S,

    log p(S, g) = log prior(S) - K/2 log det(g A) - df K/2 log(total - trace(c' inverse(A) c))

The state is a row of slots, each empty or holding a term. A step empties one slot, and draws what
goes into it from all the terms, or none: so it adds, removes or swaps. Importing this loads numba.
"""

import math
from typing import NamedTuple

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.evaluators.jit.compiling import inlined, lean_kernel
from statesearch.machine.deadline import checkpoint, seconds_left

_SWEEPS_A_SCALE = 6


class Model(NamedTuple):
    """The posterior over the subsets of some terms.

    Attributes:
        gram: The inner products of the terms, which have length 1, and then of the outputs.
        df: The degrees of freedom of each output.
        log_odds: Each term's prior odds, once its features are in.
        owners: For each term, its features from 1, padded with 0.
        sizes: The log prior of a set of features, by its size.
        scales: The values of g, all equally likely.
    """

    gram: Floats
    df: float
    log_odds: Floats
    owners: Ints
    sizes: Floats
    scales: Floats


class _Fit(NamedTuple):
    """A ridge regression of every column on the terms in the slots. Empty slots have zeros."""

    slopes: Floats  # Slots by columns
    inverse: Floats  # Of A
    left: Floats  # Each column's residual sum of squares
    cross: Floats  # The inner products of the outputs' residuals with each column's
    uses: Ints  # For each feature, the slots that hold a term of it
    row: Floats  # Room to work


def walk(model: Model, slots: Ints, n_sweeps: int, random: np.random.Generator) -> Ints:
    """The slots after each sweep through them, where -1 is empty. Fewer, if time runs out."""
    n_slots, n_columns, n_terms = len(slots), len(model.gram), len(model.log_odds)
    visited = np.full((n_sweeps, n_slots), -1)
    for first in range(0, n_sweeps, _SWEEPS_A_SCALE):
        checkpoint()
        if first and not seconds_left():
            return visited[:first]
        fit = _Fit(
            np.zeros((n_slots, n_columns)),
            np.zeros((n_slots, n_slots)),
            model.gram.diagonal().copy(),
            model.gram[n_terms:].copy(),
            np.zeros(len(model.sizes), np.intp),
            np.empty(n_columns + n_slots),
        )
        some, slots = visited[first : first + _SWEEPS_A_SCALE], slots.copy()
        g = _draw_scale(model, slots[slots >= 0], random)
        _sweep(model, fit, g, slots, random.random(some.shape), some)
    return visited


def _draw_scale(model: Model, terms: Ints, random: np.random.Generator) -> float:
    outputs = np.arange(len(model.log_odds), len(model.gram))
    variances, axes = np.linalg.eigh(model.gram[np.ix_(terms, terms)])
    cross = ((model.gram[np.ix_(outputs, terms)] @ axes) ** 2).sum(axis=0)
    shrunk = variances + 1 / model.scales[:, None]
    misfit = model.gram[outputs, outputs].sum() - (cross / shrunk).sum(axis=1)
    logs = np.log(shrunk * model.scales[:, None]).sum(axis=1) + model.df * np.log(misfit)
    return float(model.scales[np.argmax(random.gumbel(size=len(logs)) - len(outputs) / 2 * logs)])


@lean_kernel
def _sweep(model: Model, fit: _Fit, g: float, slots: Ints, draws: Floats, visited: Ints) -> None:
    n_terms, n_empty = len(model.log_odds), len(slots)
    # The first pass only fits the terms that the slots hold.
    for sweep in range(-1, len(visited)):
        for slot in range(len(slots)):
            old, new = -1, slots[slot]
            if sweep >= 0:
                old, slots[slot] = new, -1
                n_empty += _count(model, fit, old, -1)
                _weigh(model, fit, g, slots, slot)
                # A subset can lie in the slots in many ways, which this evens out.
                fit.row[n_terms] = math.log(n_empty)
                new = _draw(fit.row[: n_terms + 1], draws[sweep, slot])
                visited[sweep, slot] = slots[slot] = new = new if new < n_terms else -1
            n_empty -= _count(model, fit, new, 1)
            if old >= 0 and old != new:
                _remove(fit, slot)
            if new >= 0 and old != new:
                _add(model, fit, g, slots, slot)


@inlined
def _weigh(model: Model, fit: _Fit, g: float, slots: Ints, slot: int) -> None:
    """Into `fit.row`, the log odds of each term in this slot, against none."""
    n_terms, n_outputs = len(model.log_odds), len(fit.cross)
    slopes, row, left, uses = fit.slopes[slot], fit.row, fit.left, fit.uses
    # Without the slot's term, the residuals' inner products grow by slopes slopes' / inverse.
    length = 1 / fit.inverse[slot, slot] if fit.inverse[slot, slot] else 0.0
    misfit, n_in = 0.0, 0
    for term in range(n_terms):
        row[term] = 0.0
    for output in range(n_outputs):
        effect, cross = slopes[n_terms + output] * length, fit.cross[output]
        misfit += left[n_terms + output] + effect * slopes[n_terms + output]
        for term in range(n_terms):
            row[term] += (cross[term] + effect * slopes[term]) ** 2
    for term in range(n_terms):
        pivot = max(left[term] + slopes[term] ** 2 * length, 0.0) + 1 / g
        share_left = max(1 - row[term] / (pivot * misfit), 1e-12)
        row[term] = -n_outputs / 2 * (_log(g * pivot) + model.df * _log(share_left))
    for feature in range(1, len(uses)):
        n_in += uses[feature] > 0
    for term in range(n_terms):
        count = n_in
        for at in range(model.owners.shape[1]):
            owner = np.uint64(model.owners[term, at])  # Unsigned indices need no wrapping.
            count += (owner > 0) & (uses[owner] == 0)
        row[term] += model.log_odds[term] + model.sizes[np.uint64(count)] - model.sizes[n_in]
    for term in slots:
        if term >= 0:
            row[term] = -np.inf


@inlined
def _count(model: Model, fit: _Fit, term: int, change: int) -> bool:
    for at in range(model.owners.shape[1] if term >= 0 else 0):
        fit.uses[model.owners[term, at]] += change
    return term >= 0


@inlined
def _draw(logs: Floats, uniform: float) -> int:
    """A position, with a chance in proportion to exp(logs). It overwrites them."""
    top, total = -np.inf, 0.0
    for at in range(len(logs)):
        top = max(top, logs[at])
    for at in range(len(logs)):
        logs[at] = _exp(logs[at] - top)
    for at in range(len(logs)):
        total += logs[at]
        logs[at] = total
    at = 0
    while at < len(logs) - 1 and logs[at] <= uniform * total:
        at += 1
    return at


@inlined
def _add(model: Model, fit: _Fit, g: float, slots: Ints, slot: int) -> None:
    term, new, row = slots[slot], fit.slopes[slot], fit.row
    _add_multiple(new, 1.0, model.gram[term])
    for other in range(len(slots)):
        row[other] = fit.slopes[other, term] if other != slot else -1.0
        if fit.inverse[other, other]:
            _add_multiple(new, -model.gram[term, slots[other]], fit.slopes[other])
    length = new[term] + 1 / g
    for column in range(len(new)):
        new[column] /= length
    _update(fit, slot, length, -1.0)


@inlined
def _remove(fit: _Fit, slot: int) -> None:
    length = 1 / fit.inverse[slot, slot]
    for other in range(len(fit.inverse)):
        fit.row[other] = -fit.inverse[slot, other] * length
    _update(fit, slot, length, 1.0)
    for other in range(len(fit.inverse)):
        fit.inverse[other, slot] = fit.inverse[slot, other] = 0.0
    for column in range(len(fit.left)):
        fit.slopes[slot, column] = 0.0


@inlined
def _update(fit: _Fit, slot: int, length: float, sign: float) -> None:
    """Put a slot's part back into the residuals, or take it out.

    `fit.row` holds its term's slopes on the other slots, and `length` is what they leave of it.
    """
    own = fit.slopes[slot]
    for column in range(len(own)):
        fit.left[column] += sign * length * own[column] ** 2
    for output in range(len(fit.cross)):
        effect = own[len(own) - len(fit.cross) + output]
        _add_multiple(fit.cross[output], sign * length * effect, own)
    for other in range(len(fit.inverse)):
        if fit.row[other]:
            _add_multiple(fit.inverse[other], -sign * fit.row[other] / length, fit.row)
            if other != slot:
                _add_multiple(fit.slopes[other], sign * fit.row[other], own)


@inlined
def _add_multiple(target: Floats, factor: float, source: Floats) -> None:
    for at in range(len(target)):
        target[at] += factor * source[at]


# The library's log and exp would keep the loops above from being vectorized.
@inlined
def _log(x: float) -> float:
    """With x = m 2^e and m near 1, e log 2 + 2 atanh((m - 1) / (m + 1)), to eleven digits."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52  # Those are the bits of sqrt(1/2).
    m = np.int64(bits - (exponent << 52)).view(np.float64)
    u = (m - 1) / (m + 1)
    v = u * u
    series = 1 + v * (1 / 3 + v * (1 / 5 + v * (1 / 7 + v * (1 / 9 + v * (1 / 11)))))
    return np.int32(exponent) * math.log(2) + 2 * u * series


@inlined
def _exp(x: float) -> float:
    """exp(x / 256)^256, to four digits. It is 0 below -25."""
    y = x / 256
    return (1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24))))) ** 256 if x > -25 else 0.0
