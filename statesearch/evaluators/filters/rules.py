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
class AllSignificant:
    """Takes the best subset that has no more noise in it than any other."""

    is_significant: Callable[[int], bool]

    description = "the best of the subsets with the fewest features that are not significant"

    def choose(self, leaders: Sequence[State]) -> State:
        return max(leaders, key=lambda state: (-self._count_noise(state), state))

    def _count_noise(self, state: State) -> int:
        return sum(not self.is_significant(feature) for feature in state.subset)
