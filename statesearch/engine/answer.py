"""The best states so far, and the one place where the answer is chosen among them."""

import math
from collections.abc import Iterable

import attrs

from statesearch.core.scorers import AnswerRule, Tolerance, Traits
from statesearch.core.state import State
from statesearch.core.subset import Positions
from statesearch.engine.result.record import Record
from statesearch.engine.result.result import Result, nodes_of
from statesearch.engine.space.batch import Batch, Fan
from statesearch.engine.space.settings import Settings
from statesearch.engine.space.space import Space
from statesearch.errors import PluginError

_SIZES_PAST_CHOICE = 10


class Leaders:
    """The best state of each size. One that `accept` rejects never leads.

    The user's tolerance picks the answer; else the strategy; else a rule; else the best score.

    Attributes:
        by_size: The node of the best state of each size, within the size bounds or not.
        best: The node of the best state within bounds.
        top_score: Its score.
        curve: The count of evaluations at each rise of the top score, with that score.
        rule: The user's tolerance, or else the evaluator's own rule.
        ends_growth: Whether the rule may end a search that keeps growing.
    """

    def __init__(self, space: Space, record: Record, settings: Settings, traits: Traits) -> None:
        self._space, self._record = space, record
        self.by_size: dict[int, int] = {}
        self.best: int | None = None
        self.top_score = -math.inf
        self.curve: list[tuple[int, float]] = []
        self._size_of_best = space.n_features
        self._tolerance = None if settings.tolerance is None else Tolerance(settings.tolerance)
        is_settled = self._tolerance or space.min_size == space.max_size or space.penalty
        self.rule: AnswerRule | None = self._tolerance if is_settled else traits.answer_rule
        self.ends_growth = not is_settled and self.rule is not None and settings.max_size is None

    def challengers(self, batch: Batch, scores: list[float], n_before: int) -> list[int]:
        """The index of the batch's best subset of each size, where that beats the leader.

        The curve gains the rises within the batch, which follows `n_before` evaluations.
        """
        space, top, record = self._space, max(scores), self._record
        leader = None if batch.size is None else self.by_size.get(batch.size)
        if leader is not None and top < record.scores[leader]:
            return []
        if top > self.top_score and (batch.size is None or batch.size in space.sizes):
            is_plain, highest = batch.size is not None and space.accept is None, self.top_score
            for index, score in enumerate(scores):
                if score > highest and (is_plain or space.admits(batch.at(index))):
                    self.curve.append((n_before + index + 1, highest := score))
        claims: Iterable[tuple[int, Positions]] = enumerate(batch)
        if batch.size is not None and space.accept is None:
            # The first in the order of ties. Removals come in the reverse of that order.
            is_reversed = isinstance(batch, Fan) and not batch.adds
            first = len(scores) - 1 - scores[::-1].index(top) if is_reversed else scores.index(top)
            claims = [(first, batch.at(first))]
        found: dict[int, tuple[float, Positions, int]] = {}
        for index, positions in claims:
            size, claim = len(positions), (-scores[index], positions, index)
            leads = claim < found[size] if size in found else self._leads(scores[index], positions)
            if leads and space.accepts(positions):
                found[size] = claim
        return sorted(claim[2] for claim in found.values())

    def _leads(self, score: float, positions: Positions) -> bool:
        record, leader = self._record, self.by_size.get(len(positions))
        if leader is None or score > record.scores[leader]:
            return True
        return score == record.scores[leader] and positions < record.positions(leader)

    def promote(self, node: int, size: int) -> None:
        """Make a recorded challenger the leader of its size."""
        score = self._record.scores[node]
        self.by_size[size] = node
        if size not in self._space.sizes or score < self.top_score:
            return
        if score > self.top_score or size <= self._size_of_best:
            self.best, self.top_score, self._size_of_best = node, score, size

    def state(self, node: int | None) -> State | None:
        return None if node is None else self._record.state(node)

    def choose(self, returned: int | None = None) -> tuple[int | None, AnswerRule | None]:
        """The answer's node, given the one that the strategy returned, and the rule that chose it.

        A subset that failed, and so scores minus infinity, is never the answer.
        """
        if self.top_score == -math.inf:
            return None, None
        space, record = self._space, self._record
        if returned is not None and self._tolerance is None:
            state = record.state(returned)
            if state.score > -math.inf and space.may_answer(state.subset.positions):
                return returned, None
        if self.rule is None:
            return self.best, None
        candidates = {
            space.feature_map.state_to_user(record.state(node)): node
            for size, node in sorted(self.by_size.items())
            if size in space.sizes and record.scores[node] > -math.inf
        }
        if (chosen := self.rule.choose(list(candidates))) not in candidates:
            raise PluginError(f"an answer rule must choose one of its leaders, not {chosen!r}")
        return candidates[chosen], self.rule

    def has_grown_enough(self, size: int) -> bool:
        """A monotone score rises for ever, so the rule says when growing from `size` is useless."""
        if not self.ends_growth or size < max(_SIZES_PAST_CHOICE, *self.by_size, 0):
            return False
        choice, _ = self.choose()
        if choice is None or sum(each in self._space.sizes for each in self.by_size) < 2:
            return False
        return size - len(self._record.positions(choice)) >= _SIZES_PAST_CHOICE


def answered_at(result: Result, size: int) -> Result:
    """The same search, had its strategy returned the best state of this size."""
    nodes = nodes_of(result)
    answer = dict(zip(result.by_size, nodes.leaders, strict=True))[size]
    is_optimal = result.optimal and answer == nodes.answer
    return attrs.evolve(result, nodes=attrs.evolve(nodes, answer=answer), optimal=is_optimal)
