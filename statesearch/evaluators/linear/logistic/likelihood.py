"""What a logistic regression minimises, and its minimisation in plain NumPy.

A solution has a row of coefficients for the log odds of each class against the first, and the
intercept is in column 0. The loss is the rows' weighted log loss, plus half of `ridge` times the
squares of the other coefficients. With three or more classes those are scikit-learn's, which has a
row for the first class too, and whose rows sum to zero.
"""

import functools
import math
from typing import Any

import attrs
import numpy as np

from statesearch.arrays import Floats
from statesearch.evaluators.linear.columns.forms import dense, is_sparse
from statesearch.machine.deadline import checkpoint

MOST_PASSES = 1000
# A step must gain this share of what it promised, but for this much rounding in each row's loss.
SUFFICIENT, ROUNDING = 1e-4, 1e-12
# A last step of Newton's that promises this share of the loss leaves about the square of it.
NEWTON_ENDS = 1e-9

MOST_TO_FACTOR = 150  # In coefficients. Beyond that, a step comes from conjugate gradients.
_LEFT = 0.1  # The share of the gradient that those may leave.
_ITERATION_ENDS = 1e-13  # Such a step also leaves a fixed share of the error.


@attrs.frozen(eq=False)
class Likelihood:
    """That of some training rows.

    Attributes:
        columns: Columns by rows, as an array or one of SciPy's CSR arrays. Column 0 is all ones.
        y: Each row's class, from 0 with no gaps.
        weights: How much each row counts.
    """

    columns: Any
    y: Floats
    weights: Floats
    n_classes: int
    ridge: float

    @functools.cached_property
    def penalty(self) -> Floats:
        """The penalty on one column's coefficients, as a quadratic form."""
        shared = 1 / self.n_classes if self.n_classes > 2 else 0
        return self.ridge * (np.eye(self.n_classes - 1) - shared)

    def maximise(self, solution: Floats) -> float:
        """Improve the solution in place by Newton's method, and return its loss."""
        total_weight, is_small = self.weights.sum(), solution.size <= MOST_TO_FACTOR
        # The start is tried as a step from 0, so that a bad one is shortened like any other.
        best, gain, step = total_weight * math.log(self.n_classes), 0.0, solution.copy()
        guide = None
        for _ in range(MOST_PASSES):
            checkpoint()
            loss, gradient, chances = self._measure(solution)
            if not loss <= best - SUFFICIENT * gain + ROUNDING * total_weight:
                gain, step = gain / 2, step / 2
                solution -= step
                continue
            if is_small:
                step = np.asarray(np.linalg.solve(self._hessian(chances), -gradient), np.float64)
            else:
                step, guide = self._iterate(chances, -gradient, guide)
            best, gain, step = loss, -float(step @ gradient), step.reshape(solution.shape)
            solution += step
            if gain <= (NEWTON_ENDS if is_small else _ITERATION_ENDS) * loss:
                break
        return float(best - gain / 2)

    @functools.cached_property
    def _members(self) -> Floats:
        """Whether each row is in each class but the first."""
        return np.asarray(self.y == np.arange(1, self.n_classes)[:, None], np.float64)

    def _measure(self, solution: Floats) -> tuple[float, Floats, Floats]:
        """The loss, its gradient, and the rows' probabilities of each class but the first."""
        odds = solution @ self.columns
        top = odds.max(axis=0, initial=0.0)
        chances = np.exp(odds - top)
        total = chances.sum(axis=0) + np.exp(-top)
        chances /= total
        losses = np.log(total) + (top - (odds * self._members).sum(axis=0))
        pulls = self.penalty @ solution
        pulls[:, 0] = 0
        gradient = (self.weights * (chances - self._members)) @ self.columns.T + pulls
        return losses @ self.weights + np.vdot(pulls, solution) / 2, gradient.ravel(), chances

    def _hessian(self, chances: Floats) -> Floats:
        n_odds, k = len(chances), self.columns.shape[0]
        hessian = np.empty((n_odds, k, n_odds, k))
        for c in range(n_odds):
            for d in range(c + 1):
                curvatures = self.weights * chances[c] * ((c == d) - chances[d])
                block = dense(self.columns * curvatures @ self.columns.T)
                block.flat[k + 1 :: k + 1] += self.penalty[c, d]
                hessian[c, :, d] = hessian[d, :, c] = block
        square = hessian.reshape(n_odds * k, -1)
        square.flat[:: len(square) + 1] += ROUNDING * square.diagonal() + 1e-100
        return square

    def _iterate(self, chances: Floats, side: Floats, guide: Any) -> tuple[Floats, Any]:
        """About the Hessian's inverse times `side`, by conjugate gradients.

        Their preconditioner, `guide`, is returned for the next step if it still serves. It is the
        inverse of an earlier Hessian, where one repays its cost.
        """
        from scipy.sparse import diags_array
        from scipy.sparse.linalg import LinearOperator, cg

        size, columns, by_row = len(side), self.columns, self.columns.T
        ridges = np.append(ROUNDING / self.ridge, np.ones(columns.shape[0] - 1))

        def times(vector: Floats) -> Floats:
            checkpoint()
            slopes = vector.reshape(len(chances), -1)
            odds = (by_row @ slopes.T).T
            pulls = self.weights * chances * (odds - (chances * odds).sum(axis=0))
            return np.ravel((columns @ pulls.T).T + ridges * (self.penalty @ slopes))

        hessian = LinearOperator((size, size), times, dtype=float)
        if size > (400 if is_sparse(columns) else 1500):
            # A little of the diagonal guides better than all of it (Hsia, Chiang and Lin 2018).
            diagonal = (self.weights * chances * (1 - chances)) @ (columns**2).T
            guide = diags_array(1 / np.ravel(0.01 * diagonal + self.ridge))
            return cg(hessian, side, rtol=_LEFT, maxiter=MOST_PASSES, M=guide)[0], None
        if guide is None:
            guide = np.linalg.inv(self._hessian(chances))
            return guide @ side, guide
        step, is_stale = cg(hessian, side, rtol=_LEFT, maxiter=size // 16, M=guide)
        return self._iterate(chances, side, None) if is_stale else (step, guide)
