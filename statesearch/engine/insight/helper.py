"""What a strategy consults beside its scores: their details, and second evaluators."""

import contextlib
import functools
import heapq
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import attrs
import numpy as np

from statesearch.core.scorers import Details
from statesearch.core.subset import Positions
from statesearch.engine.budget import Budget
from statesearch.engine.dispatch.dispatcher import Dispatcher
from statesearch.engine.dispatch.objective import Objective
from statesearch.engine.space.batch import Batch, Listing
from statesearch.engine.space.constraints import build_space
from statesearch.engine.space.settings import Settings
from statesearch.engine.space.space import Space, SubsetLike
from statesearch.errors import OptionTypeError

_UNKNOWN = Details()
_MOST_KEPT = 256  # Each may hold a loss for every row.


class Helper:
    """A function from the strategy's subsets to another evaluator's scores.

    `Search.helper` makes one. It sees the required features, and no penalty. The empty subset, and
    one that is not feasible, get minus infinity.

    Attributes:
        n_evaluations: How many scores and details it has computed. Each is computed once.
    """

    def __init__(
        self, space: Space, budget: Budget, dispatcher: Dispatcher, count: Callable[[int], None]
    ) -> None:
        self._count_for_search = count
        self.n_evaluations = 0
        self._space = space
        self._budget = budget
        self._dispatcher = dispatcher
        self._scores = {} if space.feature_map.required else {space.empty_key: -math.inf}
        self._details = DetailCache(space, dispatcher, lambda: self._count(1))

    def __call__(self, subset: SubsetLike) -> float:
        return self.many([subset])[0]

    def many(self, subsets: Iterable[SubsetLike]) -> list[float]:
        """The score of each subset, computed as one batch."""
        located = list(map(self._space.locate, subsets))
        self._learn(Listing.of(located))
        return [self._scores[key] for _, key in located]

    def details(self, subset: SubsetLike) -> Details:
        """As `Search.details` gives them."""
        self._budget.check()
        return self._details.of(*self._space.locate(subset))

    def _count(self, n_evaluations: int) -> None:
        self.n_evaluations += n_evaluations
        self._count_for_search(n_evaluations)

    def _learn(self, batch: Batch) -> None:
        self._budget.check()
        scores = self._scores
        if not scores.keys().isdisjoint(batch.keys):
            batch = batch.take([i for i, key in enumerate(batch.keys) if key not in scores])
        batch, rejected = self._space.split_feasible(batch)
        scores.update(dict.fromkeys(rejected.keys, -math.inf))

        def take(start: int, piece: list[float]) -> None:
            scores.update(zip(batch.keys[start : start + len(piece)], piece, strict=True))
            self._count(len(piece))
            self._budget.check()

        if batch.keys:
            self._dispatcher.score(self._space.feature_map.batch_to_user(batch), take)


def shortlisted(helper: Helper, batches: Sequence[Batch], keep: int) -> set[int]:
    """The keys of the helper's `keep` best subsets, in the order of states."""
    keys = {key for batch in batches for key in batch.keys}
    if len(keys) <= keep:
        return keys
    for batch in batches:
        helper._learn(batch)
    scores = helper._scores
    floor = heapq.nlargest(keep, map(scores.__getitem__, keys))[-1]
    ranks: dict[int, tuple[float, int, Positions]] = {}
    for batch in batches:
        for index, key in enumerate(batch.keys):
            if scores[key] >= floor:
                positions = batch.at(index)
                ranks[key] = -scores[key], len(positions), positions
    return set(heapq.nsmallest(keep, ranks, key=ranks.__getitem__))


class Helpers:
    """The helpers of one search. An evaluator is bound once, however often it is named."""

    def __init__(
        self,
        objective: Objective,
        space: Space,
        budget: Budget,
        n_jobs: int | None,
        resources: contextlib.ExitStack,
    ) -> None:
        self._objective = objective
        self._space = space
        self._budget = budget
        self._n_jobs = n_jobs
        self._resources = resources
        self._made: list[tuple[Any, Helper]] = []
        self.n_evaluations = 0

    def get(self, evaluator: Any, data: Any = None) -> Helper:
        if data is not None:  # It is not kept, since a strategy may make a table for each round.
            objective = self._bind(evaluator, data)
            return self._make(objective, build_space(objective.names, Settings()), None)
        for given, helper in self._made:
            if evaluator is helper or evaluator is given or _are_equal(evaluator, given):
                return helper
        helper = self._make(self._bind(evaluator), self._space, self._n_jobs)
        self._made.append((evaluator, helper))
        return helper

    def _make(self, objective: Objective, space: Space, n_jobs: int | None) -> Helper:
        def count(n_evaluations: int) -> None:
            self.n_evaluations += n_evaluations

        return Helper(space, self._budget, Dispatcher(objective, n_jobs, self._resources), count)

    def _bind(self, evaluator: Any, *table: Any) -> Objective:
        objective = self._objective
        is_evaluator = isinstance(evaluator, str) or any(
            hasattr(evaluator, method) for method in ("bind", "fit")
        )
        if objective.bind_helper is not None:
            if not is_evaluator:
                raise OptionTypeError(
                    'a helper is an evaluator, such as "cfs", which the search binds to its own '
                    f"rows; {evaluator!r} is not one. A scorer that is bound already may have "
                    "seen rows that are held out"
                )
            return objective.bind_helper(evaluator, *table)
        if table or is_evaluator or not callable(evaluator):
            raise OptionTypeError(
                f"this search has no table to bind {evaluator!r} to, so its helper must be a "
                "function of a subset. If you have a table, scorer(table, evaluator) makes one"
            )
        return Objective(evaluator, objective.names)


def _are_equal(first: object, second: object) -> bool:
    try:
        return type(first) is type(second) and bool(first == second)
    except ValueError:  # One of their options is an array.
        return False


class DetailCache:
    """The details of one objective. `charge` is called before each new subset's are computed."""

    def __init__(self, space: Space, dispatcher: Dispatcher, charge: Callable[[], None]) -> None:
        self._space = space
        self._dispatcher = dispatcher
        self._charge = charge
        self._asked: set[int] = set()
        self._fetch = functools.lru_cache(_MOST_KEPT)(dispatcher.details)

    def of(self, units: Positions, key: int) -> Details:
        space = self._space
        columns = space.feature_map.to_user(units)
        if self._dispatcher.objective.details is None or not columns:
            return _UNKNOWN
        if not space.is_feasible(units):
            return _UNKNOWN
        if key not in self._asked:
            self._charge()
            self._asked.add(key)
        details = self._fetch(columns, key)
        if details.importances is None or space.feature_map.is_identity:
            return details
        by_column = dict(zip(columns, details.importances.tolist(), strict=True))
        sums = [sum(map(by_column.__getitem__, space.feature_map.units[i])) for i in units]
        return attrs.evolve(details, importances=np.array(sums, dtype=np.float64))
