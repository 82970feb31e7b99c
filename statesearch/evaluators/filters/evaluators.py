"""The filters and their options. `bind` imports their kernels, since numba is slow to load."""

from typing import TYPE_CHECKING

import attrs

from statesearch.core.scorers import Scorer
from statesearch.data.dataset import Dataset
from statesearch.evaluators.filters.choices import Cut, Measure
from statesearch.options import option

if TYPE_CHECKING:
    from statesearch.evaluators.filters.counting.discretizing import CutTable


@attrs.frozen(kw_only=True)
class _Filter:
    target_bins: int = option(
        3, "Equal-frequency bins that a numeric target is cut into.", at_least=2, at_most=1000
    )


@attrs.frozen(kw_only=True)
class _DiscreteFilter(_Filter):
    cut: Cut = option(
        "mdl",
        "How numeric columns are cut: where the class changes (Fayyad and Irani), or into bins "
        "of equal width or frequency, which keep features that matter only in combination.",
    )
    bins: int = option(4, "Bins for cut=width and cut=frequency.", at_least=2, at_most=1000)

    def _table(self, data: Dataset) -> "CutTable":
        from statesearch.evaluators.filters.counting.discretizing import cut_table

        return cut_table(data, self.cut, self.bins, self.target_bins)


@attrs.frozen(kw_only=True)
class Consistency(_DiscreteFilter):
    """The share of rows that are in the commonest class of the rows with the same values.

    Liu and Setiono (1996). Monotone.
    """

    def bind(self, data: Dataset) -> Scorer:
        from statesearch.evaluators.filters.counting.partitions import PartitionScorer

        return PartitionScorer(self._table(data), "consistency")


@attrs.frozen(kw_only=True)
class Entropy(_DiscreteFilter):
    """The share of the class's entropy that the features explain together: I(S; Y) / H(Y).

    Monotone.
    """

    def bind(self, data: Dataset) -> Scorer:
        from statesearch.evaluators.filters.counting.partitions import PartitionScorer

        return PartitionScorer(self._table(data), "entropy")


@attrs.frozen(kw_only=True)
class Cfs(_DiscreteFilter):
    """Correlation with the class, against correlation among the features.

    Hall (1999), with symmetrical uncertainty as the correlation.
    """

    def bind(self, data: Dataset) -> Scorer:
        from statesearch.evaluators.filters.counting.cfs import MeritScorer

        return MeritScorer(self._table(data))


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
        from statesearch.evaluators.filters.counting.discretizing import class_codes
        from statesearch.evaluators.filters.distance.scorer import SeparationScorer

        return SeparationScorer(data, class_codes(data, self.target_bins), self.measure)
