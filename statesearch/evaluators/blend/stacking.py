"""Joining several learners by what they said of held-out rows (Wolpert 1992; Breiman 1996).

With m_k the margins of learner k, the outputs are  b + sum of a_k m_k,  where each a_k >= 0.
For a number, b is 0 and the a_k add up to 1. For classes the outputs are log odds, fitted by
maximum likelihood, which also calibrates them (Platt 1999).
"""

from collections.abc import Iterable

import attrs
import numpy as np

from statesearch.arrays import Floats
from statesearch.data.dataset import Dataset


@attrs.frozen(eq=False)
class Stack:
    """The weights a and the intercepts b.

    Attributes:
        prior: What one more row would say: the classes' shares. None for a number.
        n_rows: How many rows outweigh that one, so that no probability is 0 or 1.
    """

    weights: Floats
    intercepts: Floats
    prior: Floats | None = None
    n_rows: int = 0

    @classmethod
    def fit(cls, margins: Floats, rows: Dataset) -> "Stack":
        """`margins` is learners by rows by outputs."""
        from scipy import optimize, special

        n_learners, n_rows, n_outputs = margins.shape
        counts = _shares(rows)
        if not rows.classes:
            misses = (margins[..., 0] - rows.y) * np.sqrt(counts)
            misses /= np.abs(misses).max() or 1
            # The last row asks for a sum of 1. Any other sum would only scale the solution.
            system = np.vstack([misses.T, np.ones(n_learners)])
            weights = optimize.nnls(system, np.arange(n_rows + 1) == n_rows)[0]
            return cls(weights / weights.sum(), np.zeros(1))
        prior = _prior(rows)
        targets = (n_rows * np.eye(n_outputs)[rows.y] + prior) / (n_rows + 1)
        flat = (margins - margins.mean(axis=2, keepdims=True)).reshape(n_learners, targets.size)

        def loss(parameters: Floats) -> tuple[float, Floats]:
            outputs = (parameters[:n_learners] @ flat).reshape(targets.shape)
            logs = special.log_softmax(outputs + parameters[n_learners:], axis=1)
            misses = counts[:, None] * (np.exp(logs) - targets)
            slopes = np.append(flat @ misses.ravel(), misses.sum(axis=0))
            return -float(counts @ (targets * logs).sum(axis=1)), slopes

        start = np.append(np.zeros(n_learners), np.log(prior))
        bounds = [(0, None)] * n_learners + [(None, None)] * n_outputs
        best = optimize.minimize(loss, start, jac=True, bounds=bounds, tol=1e-7).x
        return cls(best[:n_learners], best[n_learners:], prior, n_rows)

    @classmethod
    def constant(cls, guess: Floats, rows: Dataset) -> "Stack":
        """That of no learners, which gives this mean or these shares."""
        if not rows.classes:
            return cls(np.empty(0), guess)
        return cls(np.empty(0), np.log(guess + 1e-300), _prior(rows), rows.n_rows)

    def __call__(self, margins: Iterable[Floats], n_rows: int) -> Floats:
        """Rows by outputs: the number, or the classes' probabilities."""
        outputs = np.tile(self.intercepts, (n_rows, 1))
        for weight, each in zip(self.weights, margins, strict=True):
            outputs += weight * each
        if self.prior is None:
            return outputs
        odds = np.exp(outputs - outputs.max(axis=1, keepdims=True))
        chances = odds / odds.sum(axis=1, keepdims=True)
        return np.asarray((self.n_rows * chances + self.prior) / (self.n_rows + 1))

    def losses(self, margins: Floats, rows: Dataset) -> Floats:
        """Each row's part of the mean squared error, or of the log loss."""
        means = self(margins, rows.n_rows)
        if rows.classes:
            return np.asarray(-_shares(rows) * np.log(means[np.arange(rows.n_rows), rows.y]))
        return np.asarray(_shares(rows) * ((means[:, 0] - rows.y) / (np.ptp(rows.y) or 1)) ** 2)


def _shares(rows: Dataset) -> Floats:
    """The rows' weights, scaled to add up to 1."""
    if rows.weights is None or not rows.weights.any():
        return np.full(rows.n_rows, 1 / rows.n_rows)
    return np.asarray(rows.weights / rows.weights.sum())


def _prior(rows: Dataset) -> Floats:
    """The classes' shares, with one more row divided among them."""
    shares = np.bincount(rows.y, _shares(rows), len(rows.classes))
    return (rows.n_rows * shares + 1 / len(shares)) / (rows.n_rows + 1)
