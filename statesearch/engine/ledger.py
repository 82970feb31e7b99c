"""The one place where subsets get scores: it looks up, counts, records and calls back."""

import itertools
import math
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np

from statesearch.core.arithmetic import subtract
from statesearch.core.state import State
from statesearch.core.subset import from_sorted
from statesearch.engine.answer import Leaders
from statesearch.engine.budget import Budget
from statesearch.engine.dispatch.cache import Scored
from statesearch.engine.dispatch.dispatcher import Dispatcher
from statesearch.engine.result.record import NOWHERE, ROOT, Record
from statesearch.engine.space.batch import Batch, Listing, those
from statesearch.engine.space.constraints import build_space
from statesearch.engine.space.settings import Settings
from statesearch.engine.space.space import Located, count_subsets

# A strategy has stalled once it has asked for this many known states in a row. The allowance
# grows with the record, since a sampler needs ever more draws to find something new.
_IDLE_ALLOWANCE = 10_000
_IDLE_ALLOWANCE_A_STATE = 50
# One that draws at random may be counting its visits, as a Markov chain does.
_IDLE_ALLOWANCE_OF_A_SAMPLER = 1_000_000
# Subsets that are not feasible count for less, since a backward search must pass through many.
_INFEASIBLE_AN_IDLE_REQUEST = 50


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

    def __init__(self, settings: Settings, dispatcher: Dispatcher, label: str) -> None:
        self.settings, self.dispatcher, self.label = settings, dispatcher, label
        self.space = space = build_space(dispatcher.objective.names, settings)
        self.budget, self.record = Budget(settings), Record()
        self.leaders = Leaders(space, self.record, settings, dispatcher.objective.traits)
        self.nodes: dict[int, int] = {space.empty_key: ROOT} if space.fewest else {}
        self.infeasible: set[int] = set()
        self.extras: dict[str, Any] = {}
        self.n_abandoned = 0
        self.proved_optimal = False
        self.rng = np.random.default_rng(settings.seed)
        self._unused_rng = self.rng.bit_generator.state
        self._is_sampling = False
        self._idle = 0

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
        self._resolve_new(those(batch, [node is None for node in found]), origin, operator)
        return list(map(nodes.__getitem__, keys))

    def resolve_linked(
        self, located: list[Located], parents: Sequence[Located], operator: str
    ) -> list[int]:
        """The node of each subset. They may repeat, and each may have a parent of its own."""
        nodes, first = self.nodes, len(self.record.scores)
        try:
            if new := [each for each in located if each[1] not in nodes]:
                self._resolve_new(Listing.of(new), NOWHERE, operator)
            else:
                self.note_idle(len(located))
        finally:  # Those that were scored before a stop get their edges too.
            for parent, child in zip(parents, located, strict=False):
                self._connect(parent, child, operator, first)
        return [nodes[key] for _, key in located]

    def _connect(self, parent: Located, child: Located, operator: str, first_new: int) -> None:
        record, source, target = self.record, self.nodes.get(parent[1]), self.nodes.get(child[1])
        if target is None or target >= len(record.scores) or target == source:
            return
        if source is None:
            record.link(parent[0], child[0], operator)
        elif target >= first_new and target > source and record.origins[target] == NOWHERE:
            record.origins[target] = source
        elif target != ROOT:
            record.revisit(source, operator, [target])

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
        scored = {space.feature_map.from_user(positions): score for positions, score in survivors}
        located = ((units, space.key(units)) for units in scored)
        new = Listing.of(each for each in located if each[1] not in self.nodes)
        n_abandoned = max(n_covered - len(new.keys), 0)
        self.n_abandoned += n_abandoned
        self.budget.spent += n_abandoned
        self._enter(new, [scored[units] for units in new], NOWHERE, "", False)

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
        leaders = self.leaders
        if not each_size:  # Better subsets of the other sizes may have been abandoned.
            leaders.by_size = {n: at for n, at in leaders.by_size.items() if at == leaders.best}
        self.proved_optimal = True
        self.budget.stop("finished")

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
        for positions, score in cache.earlier(f"{self.label} {self.settings.seed}"):
            units = space.feature_map.from_user(positions)
            is_in_space = space.feature_map.to_user(units) == positions
            if is_in_space and len(units) >= space.fewest and space.is_feasible(units):
                cost = space.penalty.of(units) if space.penalty else 0
                states.append(State(from_sorted(units), subtract(score, cost)))
        return states

    def state_to_user(self, node: int) -> State:
        """A state in the user's terms."""
        return self.space.feature_map.state_to_user(self.record.state(node))

    def _resolve_new(self, batch: Batch, origin: int, operator: str) -> None:
        if self.space.feasible is None:
            return self.score(batch, origin, operator)
        feasible, rejected = self.space.split_feasible(batch)
        if count := len(rejected.keys):
            first = len(self.record.scores)
            self.infeasible.update(range(first, first + count))
            self._append(rejected, [-math.inf] * count, origin, operator)
        if feasible.keys:
            self.score(feasible, origin, operator)
        else:
            self.note_idle(1 + count // _INFEASIBLE_AN_IDLE_REQUEST)

    def _enter(
        self, batch: Batch, scores: list[float], origin: int, operator: str, keep_all: bool
    ) -> None:
        """Take in the evaluator's scores for new subsets."""
        if (penalty := self.space.penalty) is not None:
            scores = list(map(subtract, scores, map(penalty.of, batch)))
        if self.settings.watches_best:
            # Pause at each possible new best, so that where the search stops does not depend on
            # how its batches were cut.
            start, leaders = 0, self.leaders
            for stop, score in enumerate(scores, 1):
                if score >= leaders.top_score:
                    piece, best = batch.cut(start, stop), leaders.best
                    self._keep(piece, scores[start:stop], origin, operator, keep_all)
                    start = stop
                    if leaders.best is not None and leaders.best != best:
                        self._announce(leaders.best)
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
        state, settings = self.state_to_user(best), self.settings
        wants_stop = settings.callback is not None and settings.callback(state)
        if settings.target_score is not None and state.score >= settings.target_score:
            self.budget.stop("target_score")
        if wants_stop:
            self.budget.stop("callback")
