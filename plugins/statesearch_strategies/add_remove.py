"""Add-m-remove-n: cycles of steps in both directions, so that an early choice can be undone."""

import attrs

import statesearch as ss
from statesearch_strategies.steps import SAMPLE, into_bounds, starting_state, step, walk


@attrs.frozen
class AddRemove:
    """Take `add` forward steps, then `remove` backward ones, and repeat.

    With `add` below `remove`, it starts full and removes first. Source: Stearns 1976.
    """

    add: int = ss.option(2, "Features added in a cycle.", at_least=1)
    remove: int = ss.option(1, "Features removed in a cycle.", at_least=1)
    sample: int | None = ss.option(None, SAMPLE, at_least=1)

    claims = ("order-only", "reaches-bounds")

    def __attrs_post_init__(self) -> None:
        if self.add == self.remove:
            raise ss.OptionError(f"add and remove must differ, but both are {self.add}")

    def run(self, search: ss.Search) -> None:
        forward = self.add > self.remove
        out, back = (self.add, -self.remove) if forward else (-self.remove, self.add)
        edge = search.n_features if forward else search.fewest
        state = starting_state(search, forward=forward)
        while True:
            turn = self._move(search, state, out)
            state = self._move(search, turn, back)
            arrived = state.size >= search.max_size if forward else state.size <= search.min_size
            if arrived or turn.size == edge:
                break
        if search.best is None:  # Long strides can jump over every size within bounds.
            into_bounds(search, state, sample=self.sample)

    def _move(self, search: ss.Search, state: ss.State, by: int) -> ss.State:
        return walk(search, state, by, sample=self.sample)


@attrs.frozen
class GeneralizedAddRemove(AddRemove):
    """Add the best combination of `add` features, remove the worst of `remove`, and repeat.

    Source: Kittler 1978.
    """

    def _move(self, search: ss.Search, state: ss.State, by: int) -> ss.State:
        return step(search, state, by, sample=self.sample)
