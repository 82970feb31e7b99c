"""The best states so far, and the one place where the answer is chosen among them."""

import math

import attrs

from statesearch.core.scorers import AnswerRule, Tolerance, Traits
from statesearch.core.state import State
from statesearch.core.subset import Positions
from statesearch.engine.result.record import Record
from statesearch.engine.result.result import Result, nodes_of
from statesearch.engine.space.batch import Batch
from statesearch.engine.space.settings import Settings
from statesearch.engine.space.space import Space
from statesearch.errors import PluginError

_SIZES_PAST_CHOICE = 10


class Leaders:
    """A state that `accept` rejects never leads.

    Attributes:
        by_size: The node of the best state of each size, within the size bounds or not.
        best: The node of the best state within bounds.
        top_score: Its score.
        curve: The count of evaluations at each rise of the top score, with that score.
    """

    def __init__(self, space: Space, record: Record) -> None:
        self._space = space
        self._record = record
        self.by_size: dict[int, int] = {}
        self.best: int | None = None
        self.top_score = -math.inf
        self.curve: list[tuple[int, float]] = []
        self._size_of_best = space.n_features

    def challengers(self, batch: Batch, scores: list[float], n_before: int) -> list[int]:
        """The index of the batch's best subset of each size, where that beats the leader.

        The curve gains the rises within the batch, which follows `n_before` evaluations.
        """
        top, record = max(scores), self._record
        leader = None if batch.size is None else self.by_size.get(batch.size)
        if leader is not None and top < record.scores[leader]:
            return []
        if batch.size is None or self._space.accept is not None:
            found = self._best_of_each_size(batch, scores)
        else:
            found = [batch.first_with(scores, top)]
            is_tied = leader is not None and top == record.scores[leader]
            if is_tied and batch.at(found[0]) > record.positions(self.by_size[batch.size]):
                return []
        if found and top > self.top_score:
            self._trace(batch, scores, n_before)
        return found

    def promote(self, node: int, size: int) -> None:
        """Make a recorded challenger the leader of its size."""
        score = self._record.scores[node]
        self.by_size[size] = node
        if size not in self._space.sizes or score < self.top_score:
            return
        if score > self.top_score or size <= self._size_of_best:
            self.best, self.top_score, self._size_of_best = node, score, size

    def keep_only_best(self) -> None:
        self.by_size = {size: node for size, node in self.by_size.items() if node == self.best}

    def within_bounds(self) -> list[int]:
        """The leaders of the sizes within bounds, smallest first."""
        return [node for size, node in sorted(self.by_size.items()) if size in self._space.sizes]

    def state(self, node: int | None) -> State | None:
        return None if node is None else self._record.state(node)

    def _best_of_each_size(self, batch: Batch, scores: list[float]) -> list[int]:
        record, space = self._record, self._space
        found: dict[int, tuple[float, Positions, int]] = {}
        for index, positions in enumerate(batch):
            size, claim = len(positions), (-scores[index], positions, index)
            if size in found:
                leads = claim < found[size]
            elif (leader := self.by_size.get(size)) is None:
                leads = True
            else:
                could_lead = scores[index] >= record.scores[leader]
                leads = could_lead and claim < (-record.scores[leader], record.positions(leader))
            if leads and space.accepts(positions):
                found[size] = claim
        return sorted(claim[2] for claim in found.values())

    def _trace(self, batch: Batch, scores: list[float], n_before: int) -> None:
        if batch.size is not None and batch.size not in self._space.sizes:
            return
        all_may_answer = batch.size is not None and self._space.accept is None
        top = self.top_score
        for index, score in enumerate(scores):
            if score > top and (all_may_answer or self._space.admits(batch.at(index))):
                top = score
                self.curve.append((n_before + index + 1, score))


@attrs.frozen
class Chooser:
    """The user's tolerance picks the answer; else the strategy; else a rule; else the best score.

    Attributes:
        rule: The user's tolerance, or else the evaluator's own rule.
        ends_growth: Whether the rule may end a search that keeps growing.
    """

    _space: Space
    _record: Record
    _leaders: Leaders
    rule: AnswerRule | None
    ends_growth: bool
    _overrules: bool = False

    @classmethod
    def of(
        cls, space: Space, record: Record, leaders: Leaders, settings: Settings, traits: Traits
    ) -> "Chooser":
        if settings.tolerance is not None:
            return cls(space, record, leaders, Tolerance(settings.tolerance), False, True)
        size_is_settled = space.min_size == space.max_size or space.penalty is not None
        rule = None if size_is_settled else traits.answer_rule
        return cls(space, record, leaders, rule, rule is not None and settings.max_size is None)

    def choose(self, returned: int | None = None) -> tuple[int | None, AnswerRule | None]:
        """The answer's node, given the one that the strategy returned, and the rule that chose it.

        A subset that failed, and so scores minus infinity, is never the answer.
        """
        if self._leaders.top_score == -math.inf:
            return None, None
        if returned is not None and not self._overrules:
            state = self._record.state(returned)
            if state.score > -math.inf and self._space.may_answer(state.subset.positions):
                return returned, None
        return (self._leaders.best if self.rule is None else self._by_rule(self.rule)), self.rule

    def has_grown_enough(self, size: int) -> bool:
        """A monotone score rises for ever, so the rule says when growing from `size` is useless."""
        leaders = self._leaders
        if size < _SIZES_PAST_CHOICE or size < max(leaders.by_size, default=0):
            return False
        choice, _ = self.choose()
        if choice is None or len(leaders.within_bounds()) < 2:
            return False
        return size - len(self._record.positions(choice)) >= _SIZES_PAST_CHOICE

    def _by_rule(self, rule: AnswerRule) -> int:
        state_to_user, state = self._space.feature_map.state_to_user, self._record.state
        scored = (at for at in self._leaders.within_bounds() if self._record.scores[at] > -math.inf)
        candidates = {state_to_user(state(node)): node for node in scored}
        chosen = rule.choose(list(candidates))
        if chosen not in candidates:
            raise PluginError(f"an answer rule must choose one of its leaders, not {chosen!r}")
        return candidates[chosen]


def answered_at(result: Result, size: int) -> Result:
    """The same search, had its strategy returned the best state of this size."""
    nodes = nodes_of(result)
    answer = dict(zip(result.by_size, nodes.leaders, strict=True))[size]
    is_optimal = result.optimal and answer == nodes.answer
    return attrs.evolve(result, nodes=attrs.evolve(nodes, answer=answer), optimal=is_optimal)
