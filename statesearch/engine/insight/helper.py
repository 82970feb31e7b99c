"""What a strategy consults beside its scores: their details, and second evaluators."""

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
from statesearch.engine.ledger import Ledger
from statesearch.engine.space.batch import Batch, Listing, those
from statesearch.engine.space.constraints import build_space
from statesearch.engine.space.settings import Settings
from statesearch.engine.space.space import Space, SubsetLike
from statesearch.errors import OptionTypeError

_MOST_KEPT = 256  # Each may hold a loss for every row.


class Helper:
    """A function from the strategy's subsets to another evaluator's scores.

    `Search.helper` makes one. It sees the required features, and no penalty. The empty subset, and
    one that is not feasible, get minus infinity.

    Attributes:
        n_evaluations: How many scores and details it has computed. Each is computed once.
    """

    def __init__(self, space: Space, budget: Budget, dispatcher: Dispatcher) -> None:
        self._space, self._budget, self._dispatcher = space, budget, dispatcher
        self._scores = {} if space.feature_map.required else {space.empty_key: -math.inf}
        self._details = DetailCache(space, dispatcher, self._count)
        self.n_evaluations = 0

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

    def _count(self, n_evaluations: int = 1) -> None:
        self.n_evaluations += n_evaluations
        self._budget.n_by_helpers += n_evaluations

    def _learn(self, batch: Batch) -> None:
        self._budget.check()
        new = those(batch, [key not in self._scores for key in batch.keys])
        batch, rejected = self._space.split_feasible(new)
        self._scores.update(dict.fromkeys(rejected.keys, -math.inf))

        def take(start: int, piece: list[float]) -> None:
            self._scores.update(zip(batch.keys[start : start + len(piece)], piece, strict=True))
            self._count(len(piece))
            self._budget.check()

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
    near = (those(batch, [scores[key] >= floor for key in batch.keys]) for batch in batches)
    ranks = {
        key: (-scores[key], len(positions), positions)
        for batch in near
        for positions, key in zip(batch, batch.keys, strict=True)
    }
    return set(heapq.nsmallest(keep, ranks, key=ranks.__getitem__))


def make_helper(ledger: Ledger, evaluator: Any, table: Any = None) -> Helper:
    """The evaluator, bound to the search's table or to one that its strategy has made."""
    own, space, n_jobs = ledger.dispatcher.objective, ledger.space, ledger.settings.n_jobs
    has_methods = hasattr(evaluator, "bind") or hasattr(evaluator, "fit")
    is_evaluator = has_methods or isinstance(evaluator, str)
    if own.bind_helper is None:
        if table is not None or is_evaluator or not callable(evaluator):
            raise OptionTypeError(
                f"this search has no table to bind {evaluator!r} to, so its helper must be a "
                "function of a subset. If you have a table, scorer(table, evaluator) makes one"
            )
        objective = Objective(evaluator, own.names)
    elif not is_evaluator:
        raise OptionTypeError(
            'a helper is an evaluator, such as "cfs", which the search binds to its own rows; '
            f"{evaluator!r} is not one. A scorer that is bound already may have seen rows that "
            "are held out"
        )
    else:
        objective = own.bind_helper(evaluator, own.data if table is None else table)
    if table is not None:
        space, n_jobs = build_space(objective.names, Settings()), None
    return Helper(space, ledger.budget, Dispatcher(objective, n_jobs, ledger.dispatcher.resources))


class DetailCache:
    """The details of one objective. `charge` is called before each new subset's are computed."""

    def __init__(self, space: Space, dispatcher: Dispatcher, charge: Callable[[], None]) -> None:
        self._space, self._dispatcher, self._charge = space, dispatcher, charge
        self._asked: set[int] = set()
        self._fetch = functools.lru_cache(_MOST_KEPT)(dispatcher.details)

    def of(self, units: Positions, key: int) -> Details:
        space, columns = self._space, self._space.feature_map.to_user(units)
        if not (self._dispatcher.objective.details and columns and space.is_feasible(units)):
            return Details()
        if key not in self._asked:
            self._charge()
            self._asked.add(key)
        details = self._fetch(columns, key)
        if details.importances is None or space.feature_map.is_identity:
            return details
        by_column = dict(zip(columns, details.importances.tolist(), strict=True))
        sums = [sum(map(by_column.__getitem__, space.feature_map.units[i])) for i in units]
        return attrs.evolve(details, importances=np.array(sums, dtype=np.float64))
