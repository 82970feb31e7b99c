"""Default answers for the filters whose score noise can raise, from a test of each feature."""

from collections.abc import Callable, Sequence

import attrs

from statesearch.core.state import State

FALSE_ALARMS = 0.05  # The chance that a table of noise has a significant feature.


@attrs.frozen
class AnySignificant:
    """Takes the best subset, unless nothing in it is more than noise."""

    is_significant: Callable[[int], bool]

    description = "the best subset, or the smallest if none of its features is significant"

    def choose(self, leaders: Sequence[State]) -> State:
        best = max(leaders)
        return best if any(map(self.is_significant, best.subset)) else leaders[0]


@attrs.frozen
class MostSignificant:
    """Takes the best subset, less the noise that came into it last."""

    is_significant: Callable[[int], bool]

    description = "the subset, up to the best, whose significant features most outnumber the others"

    def choose(self, leaders: Sequence[State]) -> State:
        largest = max(leaders).size
        return max((state for state in leaders if state.size <= largest), key=self._margin)

    def _margin(self, state: State) -> int:
        return sum(1 if self.is_significant(feature) else -1 for feature in state.subset)
