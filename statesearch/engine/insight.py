"""What a strategy may learn beside the scores: details, single folds, and a helper's scores."""

import functools
import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import attrs
import numpy as np

from statesearch.arrays import Floats, Mask
from statesearch.core.scorers import Details
from statesearch.core.subset import Positions
from statesearch.engine.budget import Budget
from statesearch.engine.dispatch.dispatcher import Dispatcher
from statesearch.engine.dispatch.objective import Objective
from statesearch.engine.ledger import Ledger
from statesearch.engine.space.batch import Batch, Listing, those
from statesearch.engine.space.constraints import build_space
from statesearch.engine.space.settings import Settings
from statesearch.engine.space.space import Located, Space, SubsetLike
from statesearch.errors import OptionError, OptionTypeError

_MOST_KEPT = 256  # Each may hold a loss for every row.
_STANDARD_ERRORS_BEHIND = 2.0
_FEWEST_DEGREES_OF_FREEDOM = 4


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
        self._details = DetailCache(space, dispatcher)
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
        return self._details.of(*self._space.locate(subset), self._count)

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
    ranks = {
        key: (-helper._scores[key], len(positions), positions)
        for batch in batches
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
    """The details of one objective."""

    def __init__(self, space: Space, dispatcher: Dispatcher) -> None:
        self._space, self._dispatcher = space, dispatcher
        self._asked: set[int] = set()
        self._fetch = functools.lru_cache(_MOST_KEPT)(dispatcher.details)

    def of(self, units: Positions, key: int, charge: Callable[[], None]) -> Details:
        """`charge` is called before a new subset's are computed."""
        space, columns = self._space, self._space.feature_map.to_user(units)
        if not (self._dispatcher.objective.details and columns and space.is_feasible(units)):
            return Details()
        if key not in self._asked:
            charge()
            self._asked.add(key)
        details = self._fetch(columns, key)
        if details.importances is None or space.feature_map.is_identity:
            return details
        by_column = dict(zip(columns, details.importances.tolist(), strict=True))
        sums = [sum(map(by_column.__getitem__, space.feature_map.units[i])) for i in units]
        return attrs.evolve(details, importances=np.array(sums, dtype=np.float64))


class Racing:
    """The single folds of one search. Each is scored once, and counts as its share of a subset."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.n_folds = ledger.dispatcher.objective.n_folds
        self._scores: defaultdict[int, dict[int, float]] = defaultdict(dict)
        self._n_counted = 0
        self._noise = 0.0  # The variance that the last race found.

    def fold_scores(self, located: Sequence[Located], fold: int) -> list[float]:
        """Each subset's score on one fold, less its penalty."""
        if fold not in range(self.n_folds):
            evaluator = self._ledger.dispatcher.objective.evaluator
            raise OptionError(f"no fold {fold!r}: search.n_folds is {self.n_folds} for {evaluator}")
        space, scores = self._ledger.space, self._scores[fold]
        # The key 0 is the empty subset's, which has no folds.
        new = Listing.of(each for each in located if each[1] and each[1] not in scores)
        self._learn(space.split_feasible(new)[0], fold)
        cost = space.penalty.of if space.penalty else lambda positions: 0.0
        return [scores.get(key, -math.inf) - float(cost(positions)) for positions, key in located]

    def survivors(self, batches: Sequence[Batch]) -> set[int]:
        """The keys of those that do not drop out. The last fold is left to the whole score."""
        ledger = self._ledger
        located = [each for batch in batches for each in zip(batch, batch.keys, strict=True)]
        new = Listing.of(each for each in located if each[1] not in ledger.nodes)
        field = ledger.space.split_feasible(new)[0]
        alive = list(zip(field, field.keys, strict=True))
        table, noise = np.empty((len(alive), 0)), self._noise
        for fold in range(self.n_folds - 1):
            if len(alive) < 2:
                break
            table = np.column_stack([table, self.fold_scores(alive, fold)])
            noise = _noise_of(table) or noise
            if fold == 1:  # Among those that survive more folds, it would seem smaller.
                self._noise = noise
            stays = _may_catch_up(table, noise, self.n_folds)
            alive, table = list(itertools.compress(alive, stays)), table[stays]
        return {key for _, key in located}.difference(field.keys).union(key for _, key in alive)

    def _learn(self, batch: Batch, fold: int) -> None:
        ledger, budget, total = self._ledger, self._ledger.budget, len(batch.keys)
        if not total:
            ledger.note_idle(1)
            return
        budget.check()
        paid_for = -self._n_counted % self.n_folds
        affordable = min(total, paid_for + self.n_folds * budget.affordable(total))

        def take(start: int, piece: list[float]) -> None:
            keys = batch.keys[start : start + len(piece)]
            self._scores[fold].update(zip(keys, piece, strict=True))
            n_paid = math.ceil(self._n_counted / self.n_folds)
            self._n_counted += len(piece)
            ledger.count_partial(math.ceil(self._n_counted / self.n_folds) - n_paid)
            budget.check()

        part = ledger.space.feature_map.batch_to_user(batch.cut(0, affordable))
        ledger.dispatcher.score(part, take, fold)
        if affordable < total:
            budget.stop("max_evaluations")


def _noise_of(table: Floats) -> float:
    """The variance of a subset's score on a fold, less the effects of the subset and of the fold.

    It is pooled over the subsets, as in a two-way analysis of variance, so two folds suffice. It
    is 0 if there are too few scores to tell.
    """
    table = table[np.isfinite(table).all(axis=1)]
    degrees = (len(table) - 1) * (table.shape[1] - 1)
    if degrees < _FEWEST_DEGREES_OF_FREEDOM:
        return 0.0
    residuals = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    return float(np.square(residuals).sum() / degrees)


def _may_catch_up(table: Floats, noise: float, n_folds: int) -> Mask:
    """Which rows are near enough to the leader, given the folds that are still to come."""
    n_done = table.shape[1]
    if not noise:
        return np.ones(len(table), dtype=bool)
    with np.errstate(invalid="ignore"):
        means = table.mean(axis=1)
    error = math.sqrt(2 * noise * (n_folds - n_done) / (n_folds * n_done))
    stays: Mask = ~(means < means.max() - _STANDARD_ERRORS_BEHIND * error)
    return stays
