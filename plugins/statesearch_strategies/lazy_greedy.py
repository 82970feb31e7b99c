"""Lazy greedy selection."""

import heapq
import math

import attrs

import statesearch as ss
from statesearch_strategies.steps import into_bounds, starting_state


@attrs.frozen
class LazyGreedy:
    """Forward selection that scores a feature again only while its last gain could still win.

    Where gains never grow as the subset does (a submodular score), it takes the steps of `sfs`.
    Source: Minoux 1978.
    """

    claims = ("reaches-bounds",)

    def run(self, search: ss.Search) -> None:
        state = starting_state(search, forward=True)
        queue: list[tuple[float, int, int]] = []  # Minus the gain, the feature, and at what size.
        while state.size < search.max_size:
            if not queue:
                queue = sorted(_entry(state, child) for child in search.expand(state, ss.Add()))
            if not queue:
                break
            _, feature, size = heapq.heappop(queue)
            child = search.evaluate(state.subset | {feature}, parent=state, operator="add")
            if size != state.size:
                heapq.heappush(queue, _entry(state, child))
                continue
            if not math.isfinite(state.score):  # Gains over the empty subset bound nothing.
                queue = []
            state = child
        into_bounds(search, state)  # For a start that lay beyond the bound.


def _entry(state: ss.State, child: ss.State) -> tuple[float, int, int]:
    (feature,) = child.subset - state.subset
    gain = child.score - state.score if math.isfinite(state.score) else child.score
    return -gain, feature, state.size
