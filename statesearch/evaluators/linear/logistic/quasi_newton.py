"""Many logistic regressions of any size at once, by L-BFGS from an inverse Hessian, in NumPy.

A small problem gets a fresh Hessian at every step, which is Newton's method as the kernel runs it.
A large one gets it only now and then, and a vast one makes do with its diagonal.
"""

import math
from collections.abc import Callable

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.evaluators.linear.logistic.likelihood import (
    MOST_PASSES,
    NEWTON_ENDS,
    ROUNDING,
    SUFFICIENT,
    Likelihood,
)
from statesearch.machine.deadline import checkpoint

# Multiplies each of some problems' vectors by about the inverse of that problem's Hessian.
Inverse = Callable[[Ints, Floats], Floats]

MOST_FOR_NEWTON = 150  # In coefficients.
_ENDS = 1e-15  # Without a fresh Hessian, a step leaves a fixed share of the error.
_MEMORY = 25


def quasi_newton(
    rows: Likelihood, picks: Ints, solutions: Floats, inverse: Inverse | None = None
) -> Floats:
    """Improve each of `solutions` in place, until it has converged. Returns their losses."""
    shape, flat = solutions.shape[1:], solutions.reshape(len(solutions), -1)
    size, total_weight = flat.shape[1], rows.weights.sum()
    period = 1 if size <= MOST_FOR_NEWTON and inverse is None else _MEMORY + size // 8
    if not rows.affords_hessian(size):
        period = _MEMORY  # A diagonal costs little, and goes stale as labels separate the classes.
    # The start is tried as a step from 0, so that a bad one is shortened like any other.
    losses = np.full(len(flat), total_weight * math.log(rows.n_classes))
    steps, gains, slopes = flat.copy(), np.zeros(len(flat)), np.zeros(flat.shape)
    active = np.arange(len(flat))
    history: list[tuple[Floats, Floats, Floats]] = []
    for iteration in range(MOST_PASSES):
        checkpoint()
        earlier, trying = slopes.copy(), active
        for _ in range(MOST_PASSES):
            found, gradients = rows.gradients(picks[trying], flat[trying].reshape(-1, *shape))
            good = found <= losses[trying] - SUFFICIENT * gains[trying] + ROUNDING * total_weight
            losses[trying[good]] = found[good]
            slopes[trying] = gradients.reshape(len(trying), -1)
            if not len(trying := trying[~good]):
                break
            gains[trying] /= 2
            steps[trying] /= 2
            flat[trying] -= steps[trying]
        is_fresh = inverse is None or (iteration > 0 and iteration % period == 0)
        if inverse is None or is_fresh:
            inverse, history = _inverse_at(rows, picks, solutions, active), []
        elif iteration:
            change = slopes - earlier
            curvature = np.vecdot(steps, change)
            weight = np.divide(1, curvature, out=np.zeros(len(flat)), where=curvature > 1e-200)
            history = [*history[1 - _MEMORY :], (steps.copy(), change, weight)]
        steps[active] = -_two_loops(history, inverse, active, slopes[active])
        gains[active] = -np.vecdot(steps[active], slopes[active])
        flat[active] += steps[active]
        ends = NEWTON_ENDS if is_fresh and rows.affords_hessian(size) else _ENDS
        if not len(active := active[gains[active] > ends * losses[active]]):
            break
    return np.asarray(losses - gains / 2)


def _inverse_at(rows: Likelihood, picks: Ints, solutions: Floats, active: Ints) -> Inverse:
    if not rows.affords_hessian(solutions[0].size):
        diagonals = np.array([rows.curvatures(picks[at], solutions[at]) for at in active])
        return lambda some, vectors: vectors / diagonals[np.searchsorted(active, some)]
    inverses = {at: np.linalg.inv(rows.hessian(picks[at], solutions[at])) for at in active}
    return lambda some, vectors: np.array(
        [inverses[at] @ vector for at, vector in zip(some, vectors, strict=True)]
    )


def _two_loops(
    history: list[tuple[Floats, Floats, Floats]], inverse: Inverse, active: Ints, vectors: Floats
) -> Floats:
    """Nocedal's product with the inverse, as the last steps and changes of slope correct it."""
    corrections = []
    for step, change, weight in reversed(history):
        step, change, weight = step[active], change[active], weight[active]
        share = weight * np.vecdot(step, vectors)
        vectors = vectors - share[:, None] * change
        corrections.append((step, change, weight, share))
    vectors = inverse(active, vectors)
    for step, change, weight, share in reversed(corrections):
        vectors += (share - weight * np.vecdot(change, vectors))[:, None] * step
    return vectors
