"""Oscillating search: improving a subset without changing its size."""

import attrs

import statesearch as ss
from statesearch_strategies.steps import SAMPLE, into_bounds, walk


@attrs.frozen
class Oscillating:
    """Swing below a subset's size and back, then above and back, wider after each failure.

    It improves `start`; without one, the best subset that forward selection finds within bounds.
    Source: Somol and Pudil 2000.
    """

    depth: int = ss.option(5, "The most features that a swing removes or adds.", at_least=1)
    sample: int | None = ss.option(None, SAMPLE, at_least=1)

    claims = ("order-only", "reaches-bounds")

    def run(self, search: ss.Search) -> None:
        state, width = self._start(search), 1
        room = max(state.size - search.fewest, search.n_features - state.size)
        while width <= min(self.depth, room):
            swings = (self._swing(search, state, by) for by in (-width, width))
            if better := next((swung for swung in swings if swung.beats(state)), None):
                state, width = better, 1
            else:
                width += 1

    def _start(self, search: ss.Search) -> ss.State:
        state = search.evaluate(search.start)
        if search.start:
            return into_bounds(search, state, sample=self.sample)
        largest = walk(search, state, search.max_size, sample=self.sample)
        return search.best or largest

    def _swing(self, search: ss.Search, state: ss.State, by: int) -> ss.State:
        turn = walk(search, state, by, sample=self.sample)
        return walk(search, turn, state.size - turn.size, sample=self.sample)
