"""What a logistic regression minimises, and its minimisation in plain NumPy.

A solution has a row of coefficients for the log odds of each class against the first, and the
intercept is in column 0. The loss is the rows' weighted log loss, plus half of `ridge` times the
squares of the other coefficients. With three or more classes those are scikit-learn's, which has a
row for the first class too, and whose rows sum to zero.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.machine.deadline import checkpoint

MOST_PASSES = 1000
# A step must gain this share of what it promised, but for this much rounding in each row's loss.
SUFFICIENT, ROUNDING = 1e-4, 1e-12
# A last step of Newton's that promises this share of the loss leaves about the square of it.
NEWTON_ENDS = 1e-9

# Multiplies each of some problems' vectors by about the inverse of that problem's Hessian.
Inverse = Callable[[Ints, Floats], Floats]

MOST_FOR_NEWTON = 150  # In coefficients.
_ENDS = 1e-15  # Without a fresh Hessian, a step leaves a fixed share of the error.
_LEFT = 0.01  # The share of the gradient that conjugate gradients may leave.
_MEMORY = 25


@attrs.frozen(eq=False)
class Likelihood:
    """Some training rows. A problem picks some of their columns, the first of them column 0.

    Attributes:
        columns: Columns by rows, as an array or one of SciPy's CSR arrays. Column 0 is all ones.
        y: Each row's class, from 0 with no gaps.
        weights: How much each row counts.
    """

    columns: Any
    y: Ints
    weights: Floats
    n_classes: int
    ridge: float

    @functools.cached_property
    def coupling(self) -> Floats:
        """The penalty on one column's coefficients, as a quadratic form."""
        return np.eye(self.n_classes - 1) - (1 / self.n_classes if self.n_classes > 2 else 0)

    def affords_hessian(self, size: int) -> bool:
        """Whether one of so many coefficients repays its cost. Sparse gradients cost little."""
        return size <= (1500 if isinstance(self.columns, np.ndarray) else 400)

    def gradients(self, picks: Ints, solutions: Floats) -> tuple[Floats, Floats]:
        """Each problem's loss, and its gradient."""
        odds = log_odds(self.columns, picks, solutions)
        top, total = _exponentiate(odds)
        odds *= (self.weights / total)[:, None]
        expected = (odds.reshape(-1, len(self.y)) @ self.columns.T).reshape(*odds.shape[:2], -1)
        expected = expected[np.arange(len(picks))[:, None], :, picks].mT
        observed = self._observed[picks].mT
        pulls = self.ridge * self.coupling @ solutions
        pulls[..., 0] = 0
        top += np.log(total, out=total)
        losses = top @ self.weights + np.einsum("pck,pck->p", pulls / 2 - observed, solutions)
        return losses, expected - observed + pulls

    @functools.cached_property
    def _observed(self) -> Floats:
        """Each column's sum in each class but the first."""
        members = self.y[:, None] == np.arange(1, self.n_classes)
        return np.asarray(self.columns @ (members * self.weights[:, None]))

    def hessian(self, picks: Ints, solution: Floats) -> Floats:
        """Of one problem."""
        columns = self.columns[picks]
        chances = probabilities(solution @ columns)[1:]
        n_odds, k = solution.shape
        hessian = np.empty((n_odds, k, n_odds, k))
        for c in range(n_odds):
            for d in range(c + 1):
                block = columns * (self.weights * chances[c] * ((c == d) - chances[d])) @ columns.T
                block = block if isinstance(block, np.ndarray) else block.toarray()
                block.flat[k + 1 :: k + 1] += self.ridge * self.coupling[c, d]
                hessian[c, :, d] = hessian[d, :, c] = block
        square = hessian.reshape(n_odds * k, -1)
        square.flat[:: len(square) + 1] += ROUNDING * square.diagonal() + 1e-100
        return square

    def iterate(self, picks: Ints, solution: Floats, gradient: Floats) -> Floats:
        """About the inverse of that Hessian times the gradient, by conjugate gradients."""
        from scipy.sparse.linalg import LinearOperator, cg

        columns = self.columns[picks]
        chances = probabilities(solution @ columns)[1:]
        by_row, ridges = columns.T, np.append(ROUNDING, np.full(len(picks) - 1, self.ridge))

        def times(vector: Floats) -> Floats:
            checkpoint()
            slopes = vector.reshape(solution.shape)
            odds = (by_row @ slopes.T).T
            pulls = self.weights * chances * (odds - (chances * odds).sum(axis=0))
            return np.ravel((columns @ pulls.T).T + ridges * (self.coupling @ slopes))

        # A little of the diagonal is a better preconditioner than all (Hsia, Chiang and Lin 2018).
        diagonal = (self.weights * chances * (1 - chances)) @ (columns**2).T
        scales, shape = np.ravel(0.01 * diagonal + self.ridge), (solution.size, solution.size)
        hessian, scaling = (
            LinearOperator(shape, f, dtype=float) for f in (times, lambda v: v / scales)
        )
        return np.asarray(cg(hessian, gradient, rtol=_LEFT, maxiter=MOST_PASSES, M=scaling)[0])


def log_odds(columns: Any, picks: Ints, solutions: Floats) -> Floats:
    """Problems, by classes but the first, by rows."""
    if isinstance(columns, np.ndarray) and len(columns) > 8 * solutions[0].size:
        return np.asarray(solutions @ columns[picks])
    spread = np.zeros((*solutions.shape[:2], columns.shape[0]))
    spread[np.arange(len(picks))[:, None], :, picks] = solutions.mT
    odds = spread.reshape(-1, columns.shape[0]) @ columns
    return np.ascontiguousarray(odds).reshape(*spread.shape[:2], columns.shape[1])


def probabilities(odds: Floats) -> Floats:
    """Of every class, from log odds whose last two axes are classes and rows."""
    odds = odds.copy()
    top, total = _exponentiate(odds)
    terms: Floats = np.concatenate([np.exp(-top)[..., None, :], odds], -2)
    return terms / total[..., None, :]


def _exponentiate(odds: Floats) -> tuple[Floats, Floats]:
    """In place, less each row's top log odds. Returns those, and the sum over every class."""
    top = odds.max(axis=-2, initial=0.0)
    odds -= top[..., None, :]
    np.exp(odds, out=odds)
    return top, odds.sum(axis=-2) + np.exp(-top)


def quasi_newton(
    rows: Likelihood, picks: Ints, solutions: Floats, inverse: Inverse | None = None
) -> Floats:
    """Improve each of `solutions` in place, until it has converged. Returns their losses.

    This is L-BFGS from an inverse Hessian. A small problem gets a fresh Hessian at every step,
    which is Newton's method as the kernel runs it. A large one gets it only now and then, and a
    vast one never makes it: its Newton steps come from conjugate gradients.
    """
    shape, flat = solutions.shape[1:], solutions.reshape(len(solutions), -1)
    size, total_weight = flat.shape[1], rows.weights.sum()
    is_newton = (size <= MOST_FOR_NEWTON or not rows.affords_hessian(size)) and inverse is None
    period = 1 if is_newton else _MEMORY + size // 8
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
        ends = (
            _ENDS
            if not is_fresh
            else NEWTON_ENDS
            if rows.affords_hessian(size)
            else _ENDS / _LEFT**2
        )
        if not len(active := active[gains[active] > ends * losses[active]]):
            break
    return np.asarray(losses - gains / 2)


def _inverse_at(rows: Likelihood, picks: Ints, solutions: Floats, active: Ints) -> Inverse:
    if not rows.affords_hessian(solutions[0].size):
        return lambda some, vectors: np.array(
            [
                rows.iterate(picks[at], solutions[at], each)
                for at, each in zip(some, vectors, strict=True)
            ]
        )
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
