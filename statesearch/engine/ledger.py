"""The one place where subsets get scores: it looks up, counts, records and calls back."""

import itertools
from array import array
from collections.abc import Callable, Sequence

from statesearch.core.arithmetic import subtract
from statesearch.core.state import State
from statesearch.engine.budget import Budget
from statesearch.engine.dispatch.calls import Scoring
from statesearch.engine.leaders import Leaders
from statesearch.engine.result.record import NOWHERE, ROOT, Record
from statesearch.engine.space.batch import Batch
from statesearch.engine.space.settings import Settings
from statesearch.engine.space.space import Space, count_subsets

# A strategy has stalled once it has asked for this many known states in a row. The allowance
# grows with the record, since a sampler needs ever more draws to find something new.
_IDLE_ALLOWANCE = 10_000
_IDLE_ALLOWANCE_A_STATE = 50


class Ledger:
    """Everything that one search knows so far.

    Attributes:
        nodes: The node of each key.
        n_abandoned: Subsets of a large exhaustive search that were counted but not recorded.
        proved_optimal: Whether the best state is known to be the best of all within bounds.
    """

    def __init__(
        self,
        space: Space,
        settings: Settings,
        budget: Budget,
        scoring: Scoring,
        show_progress: Callable[[float], None] | None,
    ) -> None:
        self.space = space
        self.budget = budget
        self.record = Record()
        self.leaders = Leaders(space, self.record)
        self.nodes: dict[int, int] = {} if space.feature_map.required else {space.empty_key: ROOT}
        self.n_abandoned = 0
        self.proved_optimal = False
        self._settings = settings
        self._scoring = scoring
        self._show_progress = show_progress
        self._is_watched = settings.callback is not None or settings.target_score is not None
        self._idle = 0

    def resolve(self, batch: Batch, origin: int = NOWHERE, operator: str = "") -> Sequence[int]:
        """The node of each subset in a batch of distinct ones, scoring those that are new."""
        keys, nodes = batch.keys, self.nodes
        first = len(self.record.scores)
        if nodes.keys().isdisjoint(keys):
            self.score(batch, origin, operator)
            return range(first, first + len(keys))
        found = list(map(nodes.get, keys))
        if origin != NOWHERE:
            known = array("i", [node for node in found if node is not None])
            self.record.revisits.append((origin, operator, known))
        if new := [index for index, node in enumerate(found) if node is None]:
            self.score(batch.take(new), origin, operator)
            for node, index in enumerate(new, first):
                found[index] = node
        return found  # type: ignore[return-value]  # Every None has been replaced.

    def score(self, batch: Batch, origin: int, operator: str, *, keep_all: bool = True) -> None:
        """Score subsets that are all new, as far as the budget goes."""
        budget, total = self.budget, len(batch.keys)
        budget.check()
        self._idle = 0
        affordable = int(min(total, budget.max_evaluations - budget.spent))
        if affordable:
            batch = batch.cut(0, affordable)
            stream = self._scoring.pieces(self.space.feature_map.unfold_batch(batch))
            try:
                for start, scores in stream:
                    stop = start + len(scores)
                    self.enter(batch.cut(start, stop), scores, origin, operator, keep_all=keep_all)
                    if stop < affordable:
                        budget.check()
            finally:
                stream.close()
        if affordable < total:
            budget.stop("max_evaluations")

    def enter(
        self, batch: Batch, scores: list[float], origin: int, operator: str, *, keep_all: bool
    ) -> None:
        """Take in the evaluator's scores for new subsets."""
        if (penalty := self.space.penalty) is not None:
            scores = [
                subtract(score, penalty.of(at)) for score, at in zip(scores, batch, strict=True)
            ]
        start = 0
        if self._is_watched:
            # Pause at each possible new best, so that where the search stops does not depend on
            # how its batches were cut.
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
        self.show_progress()

    def note_idle(self, n_asked: int) -> None:
        """Count a request that brought nothing new."""
        self.budget.check()
        self._idle += n_asked
        if self._idle > _IDLE_ALLOWANCE + _IDLE_ALLOWANCE_A_STATE * len(self.record):
            self.budget.stop("finished" if self.has_covered_space() else "stalled")

    def has_covered_space(self) -> bool:
        """Whether every subset of a size within bounds is in the record."""
        record, sizes = self.record, self.space.sizes
        total = count_subsets(self.space.n_features, sizes, cap=len(record))
        if total > len(record):
            return False
        if sizes.start <= (0 if self.space.feature_map.required else 1) and (
            sizes.stop > self.space.n_features
        ):
            return True
        return total == sum(len(record.positions(node)) in sizes for node in range(len(record)))

    def unfolded(self, node: int) -> State:
        """A state in the user's terms."""
        return self.space.feature_map.unfold_state(self.record.state(node))

    def show_progress(self) -> None:
        if self._show_progress is not None:
            self._show_progress(self.leaders.top_score)

    def recover(self) -> None:
        """Make the record whole after Ctrl-C, which may have struck between two of its columns."""
        self.record.truncate(len(self.record))
        self.budget.spent = len(self.record) + self.n_abandoned

    def _keep(
        self, batch: Batch, scores: list[float], origin: int, operator: str, keep_all: bool
    ) -> None:
        record, leaders, count = self.record, self.leaders, len(scores)
        challengers = leaders.challengers(batch, scores)
        if challengers and max(map(scores.__getitem__, challengers)) > leaders.top_score:
            leaders.trace(batch, scores, self.budget.spent)
        if not keep_all:
            self.n_abandoned += count - len(challengers)
            batch, scores = batch.take(challengers), [scores[index] for index in challengers]
            challengers = list(range(len(scores)))
        first = len(record.scores)
        self.nodes.update(zip(batch.keys, itertools.count(first)))
        if batch.parent_keys is None:
            origins = array("i", [origin]) * len(scores)
        else:
            nowhere = itertools.repeat(NOWHERE)
            origins = array("i", list(map(self.nodes.get, batch.parent_keys, nowhere)))
        record.append(batch, scores, origins, operator)
        for index in challengers:
            leaders.promote(first + index)
        self.budget.spent += count

    def _announce(self, best: int) -> None:
        state, settings = self.unfolded(best), self._settings
        wants_stop = settings.callback is not None and settings.callback(state)
        if settings.target_score is not None and state.score >= settings.target_score:
            self.budget.stop("target_score")
        if wants_stop:
            self.budget.stop("callback")
