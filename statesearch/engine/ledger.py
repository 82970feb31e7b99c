"""The one place where subsets get scores: it looks up, counts, records and calls back."""

import itertools
import math
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np

from statesearch.core.arithmetic import subtract
from statesearch.core.state import State
from statesearch.core.subset import Positions, from_sorted
from statesearch.engine.answer import Leaders
from statesearch.engine.budget import Budget
from statesearch.engine.dispatch.cache import Scored
from statesearch.engine.dispatch.dispatcher import Dispatcher
from statesearch.engine.result.record import NOWHERE, ROOT, Record
from statesearch.engine.space.batch import Batch, Listing
from statesearch.engine.space.settings import Settings
from statesearch.engine.space.space import Located, Space, count_subsets

# A strategy has stalled once it has asked for this many known states in a row. The allowance
# grows with the record, since a sampler needs ever more draws to find something new.
_IDLE_ALLOWANCE = 10_000
_IDLE_ALLOWANCE_A_STATE = 50
# One that draws at random may be counting its visits, as a Markov chain does.
_IDLE_ALLOWANCE_OF_A_SAMPLER = 1_000_000
# Subsets that are not feasible count for less, since a backward search must pass through many.
_INFEASIBLE_AN_IDLE_REQUEST = 50
_NO_KEY = -1


class Ledger:
    """Everything that one search knows so far.

    Attributes:
        nodes: The node of each key.
        infeasible: The nodes that `feasible` rejected. They stand in the record at minus
            infinity, so that a strategy can pass through them, but are no part of the result.
        n_abandoned: Subsets of a large exact search that were counted but not recorded.
        extras: What the strategy has reported.
        label: The strategy's spec.
        rng: The strategy's source of randomness.
        proved_optimal: Whether the best state is known to be the best of all within bounds.
    """

    def __init__(
        self, space: Space, settings: Settings, budget: Budget, dispatcher: Dispatcher, label: str
    ) -> None:
        self.space = space
        self.budget = budget
        self.dispatcher = dispatcher
        self.record = Record()
        self.leaders = Leaders(space, self.record)
        self.nodes: dict[int, int] = {space.empty_key: ROOT} if space.fewest else {}
        self.infeasible: set[int] = set()
        self.extras: dict[str, Any] = {}
        self.label = label
        self.n_abandoned = 0
        self.proved_optimal = False
        self._settings = settings
        self._watches_best = settings.watches_best
        self._idle = 0
        self.rng = np.random.default_rng(settings.seed)
        self._unused_rng = self.rng.bit_generator.state
        self._is_sampling = False

    def resolve(self, batch: Batch, origin: int = NOWHERE, operator: str = "") -> Sequence[int]:
        """The node of each subset in a batch of distinct ones, scoring those that are new."""
        keys, nodes = batch.keys, self.nodes
        if self.space.feasible is None and nodes.keys().isdisjoint(keys):
            first = len(self.record.scores)
            self.score(batch, origin, operator)
            return range(first, first + len(keys))
        found = list(map(nodes.get, keys))
        self.record.revisit(origin, operator, [node for node in found if node is not None])
        if None not in found:
            return found  # type: ignore[return-value]
        new = batch.take([index for index, node in enumerate(found) if node is None])
        self._resolve_new(new, origin, operator)
        return list(map(nodes.__getitem__, keys))

    def resolve_one(self, positions: Positions, key: int, origin: int, operator: str) -> int:
        """The node of one subset."""
        node = self.nodes.get(key)
        if node is None:
            self._resolve_new(Listing([positions], [key], None, len(positions)), origin, operator)
            return self.nodes[key]
        self.note_idle(1)
        self._revisit(origin, operator, node)
        return node

    def resolve_linked(
        self, located: list[Located], parents: list[Located] | None, operator: str
    ) -> list[int]:
        """The node of each subset. They may repeat, and each may have a parent of its own."""
        nodes = self.nodes
        new: dict[int, int] = {}
        unscored: set[int] = set()  # Those whose parent is not scored before them.
        for index, (_, key) in enumerate(located):
            if parents and (parent := parents[index][1]) not in nodes and parent not in new:
                unscored.add(index)
            if key not in nodes:
                new.setdefault(key, index)
        if new:
            subsets = [located[index][0] for index in new.values()]
            keys = None
            if parents:
                keys = [_NO_KEY if at in unscored else parents[at][1] for at in new.values()]
            self._resolve_new(Listing(subsets, list(new), keys), NOWHERE, operator)
        else:
            self.note_idle(len(located))
        found = [nodes[key] for _, key in located]
        for index, (positions, parent) in enumerate(parents or ()):
            if index in unscored:
                self.record.link(positions, located[index][0], operator)
            elif new.get(located[index][1]) != index:
                self._revisit(nodes[parent], operator, found[index])
        return found

    def score(self, batch: Batch, origin: int, operator: str, *, keep_all: bool = True) -> None:
        """Score subsets that are all new and feasible, as far as the budget goes.

        Without `keep_all`, those that do not lead their size are counted and abandoned.
        """
        budget, total = self.budget, len(batch.keys)
        budget.check()
        self._idle = 0
        affordable = budget.affordable(total)

        def take(start: int, scores: list[float]) -> None:
            stop = start + len(scores)
            piece = batch if len(scores) == total else batch.cut(start, stop)
            self._enter(piece, scores, origin, operator, keep_all)
            if stop < affordable:
                budget.check()

        if affordable:
            part = batch if affordable == total else batch.cut(0, affordable)
            self.dispatcher.score(self.space.feature_map.batch_to_user(part), take)
        if affordable < total:
            budget.stop("max_evaluations")

    def settle(self, survivors: Scored, n_covered: int) -> None:
        """Count a block of new subsets, of which only the survivors (the user's) may lead."""
        space = self.space
        subsets, keys, scores = [], [], []
        for positions, score in survivors:
            if (
                key := space.key(units := space.feature_map.from_user(positions))
            ) not in self.nodes:
                subsets.append(units)
                keys.append(key)
                scores.append(score)
        n_abandoned = max(n_covered - len(keys), 0)
        self.n_abandoned += n_abandoned
        self.budget.spent += n_abandoned
        if keys:
            self._enter(Listing(subsets, keys), scores, NOWHERE, "", False)

    def floor(self, size: int, *, each_size: bool) -> float:
        """The evaluator's score below which a subset of this size cannot lead. Costs are equal."""
        leader = self.leaders.by_size.get(size) if each_size else self.leaders.best
        if leader is None:
            return -math.inf
        floor = self.record.scores[leader]
        if self.space.penalty is None:
            return floor
        cost = float(self.space.penalty.of(tuple(range(size))))
        return floor + cost - 1e-12 * (abs(floor) + cost)

    def finish_proof(self, each_size: bool) -> None:
        """End a search that has covered the space without recording it.

        The record no longer knows all that was counted, so nothing more may be asked.
        """
        if not each_size:  # Better subsets of the other sizes may have been abandoned.
            self.leaders.keep_only_best()
        self.proved_optimal = True
        self.budget.stop("finished")

    def count_details(self) -> None:
        """Count one subset's details, or stop if the budget has no room for them."""
        if not self.budget.affordable(1):
            self.budget.stop("max_evaluations")
        self.count_partial(1)

    def count_partial(self, n_evaluations: int) -> None:
        """Count work of the evaluator that gives no state."""
        self._idle = 0
        self.budget.n_partial += n_evaluations
        self.budget.spent += n_evaluations

    def note_idle(self, n_asked: int) -> None:
        """Count a request that brought nothing new."""
        self.budget.check()
        self._idle += n_asked
        n_scored = len(self.record.scores) - len(self.infeasible)
        if self._idle > _IDLE_ALLOWANCE + _IDLE_ALLOWANCE_A_STATE * n_scored:
            self._stop_unless_sampling()

    def _stop_unless_sampling(self) -> None:
        if not self._is_sampling:
            self._is_sampling = self.rng.bit_generator.state != self._unused_rng
        allowance = max(_IDLE_ALLOWANCE_OF_A_SAMPLER, self.budget.planned or 0)
        if not self._is_sampling or self._idle > allowance:
            self.budget.stop("finished" if self.has_covered_space() else "stalled")

    def has_covered_space(self) -> bool:
        """Whether every subset of a size within bounds is in the record."""
        record, sizes = self.record, self.space.sizes
        total = count_subsets(self.space.n_features, sizes, cap=len(record))
        if total > len(record):
            return False
        if sizes.start <= self.space.fewest and sizes.stop > self.space.n_features:
            return True
        return total == sum(len(record.positions(node)) in sizes for node in range(len(record)))

    def recall(self) -> list[State]:
        """The journal's earlier scores, of the subsets that lie in this space and are feasible."""
        space, cache = self.space, self.dispatcher.journal
        if cache is None or not self.dispatcher.objective.recalls:
            return []
        states = []
        for positions, score in cache.earlier(f"{self.label} {self._settings.seed}"):
            units = space.feature_map.from_user(positions)
            is_in_space = space.feature_map.to_user(units) == positions
            if is_in_space and len(units) >= space.fewest and space.is_feasible(units):
                cost = space.penalty.of(units) if space.penalty else 0
                states.append(State(from_sorted(units), subtract(score, cost)))
        return states

    def state_to_user(self, node: int) -> State:
        """A state in the user's terms."""
        return self.space.feature_map.state_to_user(self.record.state(node))

    def recover(self) -> None:
        """Make the record whole after Ctrl-C, which may have struck between two of its columns."""
        self.record.truncate(len(self.record))

    def _resolve_new(self, batch: Batch, origin: int, operator: str) -> None:
        if self.space.feasible is None:
            self.score(batch, origin, operator)
            return
        feasible, rejected = self.space.split_feasible(batch)
        if count := len(rejected.keys):
            first = len(self.record.scores)
            self.infeasible.update(range(first, first + count))
            self._append(rejected, [-math.inf] * count, origin, operator)
        if feasible.keys:
            self.score(feasible, origin, operator)
        else:
            self.note_idle(1 + count // _INFEASIBLE_AN_IDLE_REQUEST)

    def _revisit(self, origin: int, operator: str, node: int) -> None:
        if node not in (origin, ROOT):
            self.record.revisit(origin, operator, [node])

    def _enter(
        self, batch: Batch, scores: list[float], origin: int, operator: str, keep_all: bool
    ) -> None:
        """Take in the evaluator's scores for new subsets."""
        if (penalty := self.space.penalty) is not None:
            scores = [
                subtract(score, penalty.of(at)) for score, at in zip(scores, batch, strict=True)
            ]
        if self._watches_best:
            # Pause at each possible new best, so that where the search stops does not depend on
            # how its batches were cut.
            start = 0
            for stop, score in enumerate(scores, 1):
                if score >= self.leaders.top_score:
                    best = self.leaders.best
                    self._keep(
                        batch.cut(start, stop), scores[start:stop], origin, operator, keep_all
                    )
                    start = stop
                    if self.leaders.best is not None and self.leaders.best != best:
                        self._announce(self.leaders.best)
            batch, scores = batch.cut(start, len(scores)), scores[start:]
        if scores:
            self._keep(batch, scores, origin, operator, keep_all)

    def _keep(
        self, batch: Batch, scores: list[float], origin: int, operator: str, keep_all: bool
    ) -> None:
        leaders, count = self.leaders, len(scores)
        challengers = leaders.challengers(batch, scores, self.budget.spent)
        if not keep_all:
            self.n_abandoned += count - len(challengers)
            batch, scores = batch.take(challengers), [scores[index] for index in challengers]
            challengers = list(range(len(scores)))
        first = self._append(batch, scores, origin, operator)
        for index in challengers:
            leaders.promote(first + index, batch.size or len(batch.at(index)))
        self.budget.spent += count

    def _append(self, batch: Batch, scores: list[float], origin: int, operator: str) -> int:
        """Give the subsets their nodes, and return the first."""
        first = len(self.record.scores)
        self.nodes.update(zip(batch.keys, itertools.count(first)))
        if batch.parent_keys is None:
            origins = array("i", (origin,)) * len(scores)
        else:
            nowhere = itertools.repeat(NOWHERE)
            origins = array("i", list(map(self.nodes.get, batch.parent_keys, nowhere)))
        self.record.append(batch, scores, origins, operator)
        return first

    def _announce(self, best: int) -> None:
        state, settings = self.state_to_user(best), self._settings
        wants_stop = settings.callback is not None and settings.callback(state)
        if settings.target_score is not None and state.score >= settings.target_score:
            self.budget.stop("target_score")
        if wants_stop:
            self.budget.stop("callback")
