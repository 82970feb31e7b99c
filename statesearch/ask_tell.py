"""A search whose scores come from outside, such as from a laboratory or a job queue."""

import numbers
import weakref
from collections.abc import Iterable, Sequence
from typing import Self, Unpack

import attrs

from statesearch.api import function_objective
from statesearch.core.subset import Positions, Subset, from_sorted
from statesearch.engine.dispatch.failure import checked_score, spell
from statesearch.engine.pausing import PausingSearch
from statesearch.engine.result.result import Result
from statesearch.engine.search import Strategy
from statesearch.engine.space.settings import Settings
from statesearch.errors import OptionError, SearchError
from statesearch.keywords import SearchKeywords
from statesearch.procedure import DEFAULT_STRATEGY
from statesearch.specs import make_strategy, spec_of


def measured(subset: Subset) -> float:
    """Stands for the function that nobody can call."""
    raise SearchError("the scores of an AskTell come from tell")


class AskTell:
    """`maximize` without a function: ask for subsets, measure them, and tell their scores.

    Any strategy works, and takes the path that it takes in `maximize`. With a `journal`, each score
    is on the disk when `tell` returns, and the same call resumes without asking for it again.

    Args:
        n_features: How many features there are.
        strategy: A spec, or a strategy.
        feature_names: By default `x0`, `x1` and so on.
        keywords: Constraints and budgets, as for `maximize`.

    Examples:
        >>> with AskTell(8) as lab:
        ...     while subsets := lab.ask():
        ...         lab.tell(subsets, [-abs(sum(subset) - 12) for subset in subsets])
        >>> lab.result.indices
        [5, 7]
    """

    def __init__(
        self,
        n_features: int,
        strategy: str | Strategy = DEFAULT_STRATEGY,
        *,
        feature_names: Sequence[str] | None = None,
        **keywords: Unpack[SearchKeywords],
    ) -> None:
        objective = function_objective(measured, n_features, feature_names)
        settings, chosen = Settings.from_keywords(keywords), make_strategy(strategy)
        label, described = spec_of("strategy", chosen), settings.describe()
        self._names = objective.names
        self._search = PausingSearch(objective, label, attrs.evolve(settings, n_jobs=1), described)
        self._close = weakref.finalize(self, self._search.close)
        self._search.start(chosen)

    def ask(self) -> list[Subset]:
        """The subsets whose scores the search is waiting for; none once it has ended.

        They can all be measured at once. Until a subset's score is told, it is listed every time.
        """
        self._search.wait()
        return [] if self._search.has_ended else list(map(from_sorted, self._search.pending()))

    def tell(self, subsets: Iterable[Iterable[int]], scores: Iterable[float]) -> None:
        """Give the scores of any of the subsets asked for, in any order. Higher is better.

        If one of them is refused, none is stored. Tell minus infinity for a failed measurement.
        """
        search = self._search
        if search.is_closed:
            raise SearchError("this search is closed; open it again with the same journal")
        search.wait()
        if isinstance(scores, numbers.Real):
            raise OptionError("tell takes two lists; for one subset, tell([subset], [score])")
        subsets, scores = list(subsets), list(scores)
        if len(subsets) != len(scores):
            raise OptionError(f"tell got {len(scores)} scores for {len(subsets)} subsets")
        new: dict[Positions, float] = {}
        for subset, value in zip(subsets, scores, strict=True):
            positions = Subset(subset).positions
            before = new.get(positions, self._told(positions))
            score = checked_score(value, positions, self._names)
            if before is None:
                new[positions] = score
            elif before != score:
                raise OptionError(
                    f"the subset {spell(positions, self._names)} was told as {before}, and now as "
                    f"{score}; a subset has one score, so average its measurements first"
                )
        if new:
            search.tell(new)

    @property
    def result(self) -> Result | None:
        """The result; before the end, the best so far, or None while nothing is within bounds."""
        self._search.wait()
        return self._search.result()

    def close(self) -> None:
        """Stop the search, and release its journal. `result` stays."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _told(self, positions: Positions) -> float | None:
        """The score told before, or None if it is awaited."""
        search = self._search
        if positions and positions[-1] < len(self._names):
            score = search.told.get(search.key(positions))
            if score is not None or positions in search.asked:
                return score
        raise OptionError(f"the subset {list(positions)} was not asked for; tell those of ask()")
