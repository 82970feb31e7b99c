"""Recursive feature elimination."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

import statesearch as ss
from statesearch_strategies.steps import into_bounds, starting_state


@attrs.frozen
class RFE:
    """Fit once, remove the least important features, and repeat, down to min_size.

    With an evaluator that tells no importances, it removes those whose loss costs least.
    Source: Guyon, Weston, Barnhill and Vapnik 2002.
    """

    step: int | float = ss.option(
        1, "Features removed at a time: a count, or below 1 a share of those left.", at_least=1e-9
    )
    memory: float = ss.option(
        0.0, "The share of a feature's last importance that is added to its next.", at_least=0
    )
    first: int | None = ss.option(
        None, "The first step leaves at most this many features.", at_least=1
    )
    answer: int | None = ss.option(
        None, "Answer with the subset of this size on the way, and not the best.", at_least=0
    )
    helper: str | Any = ss.option(
        None, "An evaluator whose importances serve where the search's own tells none."
    )

    claims = ("order-only", "reaches-bounds")

    def __attrs_post_init__(self) -> None:
        if self.step > 1 and self.step % 1:
            raise ss.OptionError(f"step must be a whole number or below 1, not {self.step}")

    def run(self, search: ss.Search) -> ss.State | None:
        state = starting_state(search, forward=False)
        merits = np.zeros(search.n_features)
        while state.size > search.min_size:
            count = int(self.step if self.step >= 1 else max(self.step * state.size, 1))
            if self.first is not None:
                count = max(count, state.size - self.first)
            count = min(count, state.size - search.min_size)
            if not (weakest := self._weakest_first(search, state, merits)[:count]):
                break
            state = search.evaluate(state.subset - weakest, parent=state, operator="remove")
        into_bounds(search, state)  # For a start that lay below the bound.
        return None if self.answer is None else search.best_of_size(self.answer)

    def _weakest_first(
        self, search: ss.Search, state: ss.State, merits: NDArray[np.float64]
    ) -> list[int]:
        importances = search.details(state).importances
        if importances is None and self.helper is not None:
            importances = search.helper(self.helper).details(state).importances
        if importances is None:
            children = search.expand(state, ss.Remove())
            return [feature for child in children for feature in state.subset - child.subset]
        left = np.array(state.subset)
        merits[left] = self.memory * merits[left] + importances
        return list(left[np.argsort(merits[left], kind="stable")].tolist())
