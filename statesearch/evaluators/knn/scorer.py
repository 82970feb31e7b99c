"""The scorers that `Knn.bind` returns. Small work goes to the twin, and the rest to kernels."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.core.scorers import Details, Traits
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.errors import PositionError
from statesearch.evaluators.jit.switch import import_kernels, use_kernels
from statesearch.evaluators.knn.definition.plain_twin import Products, Twin
from statesearch.evaluators.knn.definition.prepared_data import PreparedData
from statesearch.evaluators.knn.definition.target import Votes
from statesearch.resampling.metrics import make_metric

_PAIRS_A_BLOCK = 1 << 41  # Seconds of work for one core, as most are soon abandoned.
_LARGEST_BLOCK = 1 << 22
MOST_PAIRS_FOR_PRODUCTS = 1 << 21  # The votes on so few are not worth compiling another kernel.


class KnnScorer:
    """What both rules on ties offer. `data` holds the rows that vote."""

    def __init__(self, data: Dataset, prepared: PreparedData) -> None:
        self._data, self._prepared, self._twin = data, prepared, Twin(prepared)
        block = min(max(_PAIRS_A_BLOCK // prepared.n_rows**2, 16), _LARGEST_BLOCK)
        self.traits = Traits(metric=prepared.metric, block=block)

    def __call__(self, subset: Iterable[int]) -> float:
        return float(self.score_many([Subset(subset)])[0])

    @property
    def empty_score(self) -> float:
        """With no feature all rows tie, so each is predicted by the others' votes or mean."""
        return self(())

    def score_many(self, subsets: Sequence[Subset]) -> Floats:
        if not subsets:
            return np.empty(0)
        self._check([subset.positions[-1] for subset in subsets if subset])
        size = sum(map(len, subsets)) / len(subsets)
        route = self._routes if self._use_kernels(len(subsets), size) else self._twin
        return np.asarray(route.score_many(subsets))

    def votes(self, subset: Subset) -> Votes:
        """The votes on each asked row."""
        self._check(subset.positions[-1:])
        prepared, is_few = self._prepared, self._prepared.n_pairs <= MOST_PAIRS_FOR_PRODUCTS
        n_by_terms = (~prepared.is_plain[list(subset)]).sum()
        if is_few and not use_kernels(self._twin.seconds(n_by_terms)):
            return Products(prepared).votes(subset)
        votes: Votes = self._routes.votes(subset)
        return votes

    def predictions(self, votes: Votes) -> Floats:
        """The voters' mean of a numeric target, in its own units."""
        y, values = self._data.y, self._prepared.target.values
        unit = np.ptp(y) / np.ptp(values) if np.ptp(y) else 0.0
        above_least: Floats = votes.totals[:, 0] - votes.counts * values.min()
        return float(y.min()) + above_least * float(unit) / votes.counts

    def details(self, subset: Subset) -> Details:
        metric, votes = make_metric(self._prepared.metric, self._data), self.votes(Subset(subset))
        if metric.form == "numbers":
            return metric.details(self.predictions(votes))
        if metric.form == "credit":
            return metric.details(votes.credit(self._data.y))
        return metric.details(votes.shares())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._data, self._prepared)

    @functools.cached_property
    def _routes(self) -> Any:
        if self._prepared.ties == "first":
            return Products(self._prepared)
        return import_kernels("statesearch.evaluators.knn.routes.rules").Routes(self._prepared)

    def _use_kernels(self, n_subsets: int, size: float) -> bool:
        """For these subsets, or for an average step on this table, since more will follow."""
        n_features, seconds = self._prepared.X.shape[1], self._twin.seconds
        return use_kernels(max(n_subsets * seconds(size), n_features * seconds(n_features / 2)))

    def _check(self, extremes: Iterable[int]) -> None:
        """Kernels do not check their indices."""
        n_features = self._prepared.X.shape[1]
        for position in extremes:
            if not 0 <= position < n_features:
                raise PositionError(
                    f"there is no position {position} among {n_features:,} features"
                )


class VotingScorer(KnnScorer):
    """`ties=vote`, whose kernels also score children together."""

    def score_added(self, base: Subset, features: Ints) -> Floats:
        return self._score_children(base, features, removes=False)

    def score_removed(self, base: Subset, features: Ints) -> Floats:
        return self._score_children(base, features, removes=True)

    def _score_children(self, base: Subset, features: Ints, removes: bool) -> Floats:
        if not len(features):
            return np.empty(0)
        shared, features = np.array(base.positions, np.int64), np.array(features, np.int64)
        self._check((features.min(), features.max(), *base.positions[-1:]))
        in_base = np.zeros(self._prepared.X.shape[1], bool)
        in_base[shared] = True
        # The kernels expect each feature to change something.
        all_change = np.count_nonzero(in_base[features]) == removes * len(features)
        compiled = self._use_kernels(len(features), len(base) + 1)
        if all_change and compiled:
            return np.asarray(self._routes.score_children(shared, features, removes))
        children = [base - {f} if removes else base | {f} for f in features.tolist()]
        return (self if compiled else self._twin).score_many(children)


class DenseVotingScorer(VotingScorer):
    """On an array they can also abandon subsets."""

    def best_extensions(
        self, base: Subset, free: Subset, floors: Mapping[int, float]
    ) -> Mapping[int, State]:
        self._check((base | free).positions[-1:])
        return dict(self._routes.best_extensions(base, free, floors))


def scorer_of(data: Dataset, prepared: PreparedData) -> KnnScorer:
    if prepared.ties == "first":
        return KnnScorer(data, prepared)
    return (VotingScorer if prepared.is_sparse else DenseVotingScorer)(data, prepared)
