"""Forward selection that stops when features no longer earn their place."""

import math

import attrs

import statesearch as ss
from statesearch_strategies.steps import into_bounds, unless_best

_NEGLIGIBLE_LOSS = 1e-3


@attrs.frozen
class Forward:
    """Add the best feature while that removes a share of what the score lacks of 1.

    This is the F-to-enter rule, for a score such as R^2. Source: Efroymson 1960.
    """

    gain: float = ss.option(0.01, "The share of the loss that a feature must remove.", at_least=0)
    patience: int = ss.option(2, "Steps that may fail to pay before it stops.", at_least=1)
    pool: int | None = ss.option(
        None, "After the first step, try only this many of that step's best features.", at_least=1
    )

    claims = ("reaches-bounds",)

    def run(self, search: ss.Search) -> ss.State | None:
        state, best, among = search.evaluate(search.start), None, None
        while True:
            if search.within_bounds(state) and (not best or self._cost(state) < self._cost(best)):
                best = state
            if best and state.size - best.size >= self.patience:
                return unless_best(search, best)
            children = search.expand(state, ss.Add(), among=among) or search.expand(state, ss.Add())
            if not children:
                return unless_best(search, best or into_bounds(search, state))
            if self.pool and among is None:
                among = {feature for child in children[: self.pool] for feature in child.subset}
            state = children[0]

    def _cost(self, state: ss.State) -> float:
        return math.log(max(1 - state.score, 0) + _NEGLIGIBLE_LOSS) + self.gain * state.size
