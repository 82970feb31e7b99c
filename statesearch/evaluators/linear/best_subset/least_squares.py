"""`rss`, `aic` and `bic` for a numeric target."""

import functools
import math
from collections.abc import Sequence

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.core.scorers import Details
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.best_subset.criteria import Criterion, Name, details_of
from statesearch.evaluators.linear.best_subset.quadratic import Matrices, QuadraticScorer, Terms
from statesearch.evaluators.linear.columns.blocks import Blocks
from statesearch.evaluators.standardizing import standardize


class LeastSquaresScorer(QuadraticScorer):
    """The value is R². Each row counts, and the weights average 1.

    A subset with a feature of too many labels for indicators is fitted apart, by sparse LSMR.
    """

    perfect = 1e-10

    def __init__(self, data: Dataset, name: Name) -> None:
        blocks, n = Blocks(data), data.n_rows
        weights = np.ones(n) if data.weights is None else data.weights
        self._data, self._labels, self._roots = data, blocks.labels, np.sqrt(weights / n)
        self._columns = self._normalize(blocks.table, weights)
        target, scale = standardize(np.asarray(data.y, np.float64)[:, None], data.weights)
        self._target = target[0] * self._roots
        # The intercept stands in for one indicator, and a constant column has no degree of freedom.
        varies = np.count_nonzero(self._columns, axis=1) > 0
        varies[blocks.starts[blocks.widths > 1]] = False
        spans = map(range, blocks.starts, blocks.starts + blocks.widths)
        vectors = (self._columns @ self._target)[None, :, None]
        super().__init__(
            Matrices([self._columns], np.ones((1, 1)), vectors, np.zeros(len(varies))),
            Terms(np.ones((1, 1)), np.zeros(1)),
            [[column for column in span if varies[column]] for span in spans],
        )
        log_spread = math.log(scale.spread[0]) if target.any() else 0.0
        deviance = n * (math.log(2 * math.pi) + 2 * log_spread + 1) - np.log(weights).sum()
        self.criterion = Criterion(name, n, 0, float(deviance))
        self.widths = np.array(list(map(len, self.of_feature)))
        for feature in blocks.labels:
            self.widths[feature] = len(blocks.levels[feature]) - 1
        self.traits = self.criterion.traits(data.n_features, int(self.widths.sum()))

    def _normalize(self, columns: Floats, weights: Floats) -> Floats:
        """In place: centred, weighted, and of length 1 or 0."""
        is_constant = np.ptp(columns, axis=1) == 0
        columns -= (columns @ weights / len(weights))[:, None]
        columns *= self._roots
        columns /= np.where(is_constant, np.inf, np.sqrt(np.vecdot(columns, columns)))[:, None]
        return columns

    def scores(self, values: Floats, ranks: Ints) -> Floats:
        return self.criterion.scores(1 - values, ranks)

    def loss_at(self, score: float) -> float:
        criterion = self.criterion
        if criterion.name == "rss":
            return 1 - score
        exponent = (-score - criterion.null_deviance - 2 * criterion.price) / criterion.n_rows
        return math.exp(min(exponent, 700))

    def prices(self, ranks: Ints) -> Floats:
        n_rows = self.criterion.n_rows
        return np.exp(self.criterion.price * np.minimum(ranks, n_rows) / n_rows)

    def measure(self, subsets: Sequence[Subset]) -> tuple[Floats, Ints]:
        values, ranks = super().measure(subsets)
        for at in np.flatnonzero(self._label_freedom(subsets)).tolist():
            residuals = self._residuals(subsets[at])
            values[at] = self._target @ self._target - max(residuals @ residuals, self.perfect)
        return np.maximum(values, 0), ranks + self._label_freedom(subsets)

    def score_added(self, base: Subset, features: Ints) -> Floats:
        children = [base | {feature} for feature in features.tolist()] if self._labels else []
        return self._mend(super().score_added(base, features), children)

    def score_removed(self, base: Subset, features: Ints) -> Floats:
        children = [base - {feature} for feature in features.tolist()] if self._labels else []
        return self._mend(super().score_removed(base, features), children)

    @property
    def can_explore(self) -> bool:
        return super().can_explore and not self._labels

    def details(self, subset: Subset) -> Details:
        """Each row's squared residual, and what the score would lose without each feature."""
        target, residuals = self._target / self._roots, self._residuals(subset) / self._roots
        spread = np.sqrt(np.cov(self._data.y, aweights=self._data.weights, ddof=0))
        details = details_of(self, self.criterion, subset, residuals**2, target**2, self._roots**2)
        return attrs.evolve(details, losses=(residuals * spread) ** 2)

    def ranks(self, subsets: Sequence[Subset]) -> Ints:
        """The subsets' degrees of freedom."""
        if self.can_explore and not self.nullity:
            return np.array([self.widths[list(subset)].sum() for subset in subsets], np.intp)
        return super().measure(subsets)[1] + self._label_freedom(subsets)

    @functools.cached_property
    def nullity(self) -> int:
        """How many of all the columns add nothing to the others."""
        everything = Subset(range(len(self.widths)))
        return len(self.columns(everything)) - int(super().measure([everything])[1][0])

    def _label_freedom(self, subsets: Sequence[Subset]) -> Ints:
        """The degrees of freedom of each subset's features of many labels."""
        if not self._labels:
            return np.zeros(len(subsets), np.intp)
        return np.array(
            [self.widths[list(self._labels.keys() & each)].sum() for each in subsets], np.intp
        )

    def _mend(self, scores: Floats, subsets: list[Subset]) -> Floats:
        apart = np.flatnonzero(self._label_freedom(subsets))
        scores[apart] = self.score_many([subsets[at] for at in apart])
        return scores

    def _residuals(self, subset: Subset) -> Floats:
        columns = self.columns(subset)
        basis = self.factor(np.array([columns], np.intp))[0][0, 0] @ self._columns[columns]
        if not (labelled := sorted(self._labels.keys() & subset)):
            return np.asarray(self._target - basis @ self._target @ basis)
        from scipy import sparse
        from scipy.sparse.linalg import lsmr

        parts = [sparse.csr_array(basis.T)]
        for labels in map(self._labels.__getitem__, labelled):
            entries = self._roots / np.sqrt(np.bincount(labels, self._roots**2))[labels]
            parts.append(sparse.csr_array((entries, (np.arange(len(labels)), labels))))
        design = sparse.hstack(parts)
        slopes = lsmr(design, self._target, atol=1e-12, btol=1e-12, maxiter=10_000)[0]
        return np.asarray(self._target - design @ slopes)
