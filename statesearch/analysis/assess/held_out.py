"""Trying the searches' subsets on the rows that they never saw."""

from collections import Counter
from collections.abc import Sequence

import attrs
import numpy as np

from statesearch.analysis.assess.pool import Pool
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.engine.result.result import Result
from statesearch.errors import HeldOutError
from statesearch.evaluators.protocols import Learner
from statesearch.resampling.splits import Plan
from statesearch.resampling.trial import Trial

_MOST_SIZES = 24


@attrs.frozen
class SizeScore:
    """The held-out score, and its standard error, of the searches' best subsets of one size."""

    size: int
    score: float
    error: float | None


class HeldOut:
    """The trials of a plan's splits. Each split has its search's result, or None if that failed.

    A split with no result, or whose rows the learner cannot use, counts as the baseline. Leaving
    it out would drop the hardest rows from the score.

    Attributes:
        all_features: None if the learner cannot use them all, in any split.
        failures: For each split in which the learner failed on the selection, why it did.
        notices: Its other failures.
    """

    def __init__(
        self, plan: Plan, results: Sequence[Result | None], learner: Learner, everything: Subset
    ) -> None:
        self.plan = plan
        self.pool = Pool(plan)
        self._results = results
        self._learner = learner
        self._trials: dict[tuple[int, Subset], Trial] = {}
        self._errors: dict[tuple[int, Subset], str] = {}
        answers = [Subset() if result is None else result.subset for result in results]
        whole = [everything] * len(results)
        self.baseline, self.selection, tried = self._try(
            [[Subset()] * len(results), answers, whole]
        )
        self.failures = self._failures(answers)
        if all(result is None or at in self.failures for at, result in enumerate(results)):
            raise HeldOutError(f"the held-out rows cannot be predicted: {_first(self.failures)}")
        refusals = self._failures(whole)
        self.all_features = None if len(refusals) == len(results) else tried
        self.notices = []
        if self.all_features is None:
            self.notices.append(f"all features have no score: {_first(refusals)}")
        elif any(results[at] is not None and at not in self.failures for at in refusals):
            self.notices.append(
                f"all features count as the baseline in {len(refusals)} of {len(results)} folds: "
                f"{_first(refusals)}"
            )

    def by_size(self, wanted: int) -> list[SizeScore]:
        """The sizes that half of the searches reached; if they are many, `wanted` and a few more.

        A search that did not grow so far takes part with its largest subset.
        """
        leaders = [{} if result is None else result.by_size for result in self._results]
        searched = [each for each in leaders if each]
        smallest = max(min(each) for each in searched)
        reached = Counter(size for each in searched for size in each if size >= smallest)
        common = sorted(size for size, count in reached.items() if 2 * count >= len(searched))
        sizes = sorted({*_thinned(common), *{wanted}.intersection(common)})
        rounds = [
            [
                each[max(at for at in each if at <= size)].subset if each else Subset()
                for each in leaders
            ]
            for size in sizes
        ]
        estimates = map(self.pool.estimate, self._try(rounds))
        return [
            SizeScore(size, estimate.score, estimate.error)
            for size, subsets, estimate in zip(sizes, rounds, estimates, strict=True)
            if self._failures(subsets).keys() <= self.failures.keys()
        ]

    def _try(self, rounds: list[list[Subset]]) -> list[list[Trial]]:
        """The trial of each round's subset in each split, with one split in memory at a time."""
        data = self.plan.data
        for index, split in enumerate(self.plan.splits):
            train, test = data.take_rows(split.train), data.take_rows(split.test)
            for subset in (each[index] for each in rounds):
                if (index, subset) not in self._trials:
                    self._trials[index, subset] = self._trial(index, train, test, subset)
        return [[self._trials[pair] for pair in enumerate(subsets)] for subsets in rounds]

    def _trial(self, index: int, train: Dataset, test: Dataset, subset: Subset) -> Trial:
        try:
            return self._learner.trial(train, test, subset)
        except Exception as error:  # An estimator has its own ways of refusing rows.
            if not subset:
                raise HeldOutError(f"the held-out rows cannot be scored: {error}") from error
            self._errors[index, subset] = str(error)
            return self._trials[index, Subset()]

    def _failures(self, subsets: list[Subset]) -> dict[int, str]:
        return {pair[0]: self._errors[pair] for pair in enumerate(subsets) if pair in self._errors}


def _first(failures: dict[int, str]) -> str:
    return failures[min(failures)]


def _thinned(sizes: list[int]) -> list[int]:
    """Every small size, then ever fewer, up to the largest."""
    if len(sizes) <= _MOST_SIZES:
        return sizes
    dense = _MOST_SIZES // 3
    sparse = np.geomspace(dense + 1, len(sizes), _MOST_SIZES - dense).round().astype(int)
    return sizes[:dense] + [sizes[rank - 1] for rank in sparse.tolist()]
