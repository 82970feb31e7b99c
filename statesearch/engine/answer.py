"""The one place where the answer is chosen."""

import attrs

from statesearch.core.scorers import AnswerRule, Tolerance, Traits
from statesearch.engine.leaders import Leaders
from statesearch.engine.result.record import ROOT, Record
from statesearch.engine.result.result import Result, nodes_of
from statesearch.engine.space.settings import Settings
from statesearch.engine.space.space import Space
from statesearch.errors import PluginError

_SIZES_PAST_CHOICE = 10


@attrs.frozen
class Chooser:
    """A rule picks the answer, if there is one; else the strategy; else the order of states.

    Attributes:
        rule: The user's tolerance, or else the evaluator's own rule.
        ends_growth: Whether the rule may end a search that keeps growing.
    """

    _space: Space
    _record: Record
    _leaders: Leaders
    rule: AnswerRule | None
    ends_growth: bool

    @classmethod
    def of(
        cls, space: Space, record: Record, leaders: Leaders, settings: Settings, traits: Traits
    ) -> "Chooser":
        if settings.tolerance is not None:
            return cls(space, record, leaders, Tolerance(settings.tolerance), ends_growth=False)
        size_is_settled = space.min_size == space.max_size or space.penalty is not None
        rule = None if size_is_settled else traits.answer_rule
        return cls(space, record, leaders, rule, rule is not None and settings.max_size is None)

    def choose(self, returned: int | None = None) -> int | None:
        """The answer's node, given the one that the strategy returned; None if none can be."""
        if self._leaders.best is None:
            return None
        if self.rule is not None:
            return self._by_rule(self.rule)
        if returned in (None, ROOT) or not self._space.may_answer(self._record.positions(returned)):
            return self._leaders.best
        return returned

    def has_grown_enough(self, size: int) -> bool:
        """A monotone score rises for ever, so the rule says when growing from `size` is useless."""
        leaders = self._leaders
        if size < _SIZES_PAST_CHOICE or size < max(leaders.by_size, default=0):
            return False
        choice = self.choose()
        if choice is None or len(leaders.within_bounds()) < 2:
            return False
        return size - len(self._record.positions(choice)) >= _SIZES_PAST_CHOICE

    def _by_rule(self, rule: AnswerRule) -> int:
        state_to_user, state = self._space.feature_map.state_to_user, self._record.state
        candidates = {state_to_user(state(node)): node for node in self._leaders.within_bounds()}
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
