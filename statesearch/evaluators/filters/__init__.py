"""Filters: evaluators that judge a subset from the table alone, with no learner."""

import itertools

import attrs
import numpy as np

from statesearch.core.scorers import Scorer
from statesearch.data.dataset import Dataset
from statesearch.evaluators.filters.counting.discretizing import (
    Cut,
    DiscreteTable,
    class_codes,
    discretize,
)
from statesearch.evaluators.filters.counting.partitions import PartitionScorer
from statesearch.evaluators.filters.counting.redundancy import CfsScorer, MrmrScorer
from statesearch.evaluators.filters.counting.significance import ChiSquare
from statesearch.evaluators.filters.distance import DistanceScorer, Measure
from statesearch.evaluators.filters.relieff import ReliefScorer
from statesearch.plugins.options import option


@attrs.frozen(kw_only=True)
class _Filter:
    target_bins: int = option(
        3, "Equal-frequency bins that a numeric target is cut into.", at_least=2, at_most=1000
    )


@attrs.frozen(kw_only=True)
class _DiscreteFilter(_Filter):
    cut: Cut = option(
        "mdl",
        "How numeric columns are discretized: where the class changes (Fayyad and Irani), or "
        "into bins of equal width or frequency, which keep features that matter only together.",
    )
    bins: int = option(4, "Bins for cut=width and cut=frequency.", at_least=2, at_most=1000)
    untested: int | None = option(
        10,
        "A column of more categories than this counts as constant unless it is significant, since "
        "many say much of the class by chance. With none, no column is tested.",
        at_least=1,
    )

    def _table(self, data: Dataset) -> DiscreteTable:
        table = discretize(data, self.cut, self.bins, self.target_bins)
        many = np.flatnonzero(data.categorical & (table.n_values > (self.untested or np.inf)))
        noise = list(itertools.filterfalse(ChiSquare(table).alone, many.tolist()))
        return table.without(noise) if noise else table


@attrs.frozen(kw_only=True)
class Consistency(_DiscreteFilter):
    """The share of rows that are in the commonest class of the rows with the same values.

    Liu and Setiono (1996). Monotone.
    """

    def bind(self, data: Dataset) -> Scorer:
        return PartitionScorer(self._table(data), "consistency")


@attrs.frozen(kw_only=True)
class Entropy(_DiscreteFilter):
    """The share of the class's entropy that the features explain together: I(S; Y) / H(Y).

    Monotone.
    """

    def bind(self, data: Dataset) -> Scorer:
        return PartitionScorer(self._table(data), "entropy")


@attrs.frozen(kw_only=True)
class Cfs(_DiscreteFilter):
    """Correlation with the class, against correlation among the features.

    Hall (1999), with symmetrical uncertainty as the correlation.
    """

    def bind(self, data: Dataset) -> Scorer:
        return CfsScorer(self._table(data))


@attrs.frozen(kw_only=True)
class Mrmr(_DiscreteFilter):
    """Mutual information with the class, less that among the features.

    Peng, Long and Ding (2005). `sfs` takes the features in their order.
    """

    def bind(self, data: Dataset) -> Scorer:
        return MrmrScorer(self._table(data))


@attrs.frozen(kw_only=True)
class ReliefF(_Filter):
    """How well each feature tells near rows of different classes apart, summed.

    Kononenko (1994). It sees features that matter only in combination.
    """

    k: int = option(10, "Near rows of each class that a row is compared with.", at_least=1)
    rows: int = option(1000, "The most rows to compare so; a larger table is sampled.", at_least=1)
    seed: int = option(0, "Draws that sample.", at_least=0)

    def bind(self, data: Dataset) -> Scorer:
        probes = np.sort(np.random.default_rng(self.seed).permutation(data.n_rows)[: self.rows])
        return ReliefScorer(data, class_codes(data, self.target_bins), self.k, probes)


@attrs.frozen(kw_only=True)
class Distance(_Filter):
    """How far apart the classes lie, against their spread, on the uncut columns.

    Monotone.
    """

    measure: Measure = option(
        "scatter",
        "scatter is the trace of Sw^-1 Sb; mahalanobis and bhattacharyya are averaged over pairs "
        "of classes, and only bhattacharyya sees differences in spread.",
    )

    def bind(self, data: Dataset) -> Scorer:
        return DistanceScorer(data, class_codes(data, self.target_bins), self.measure)
