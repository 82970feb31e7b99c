"""Floating search: sequential steps that are taken back for as long as that pays."""

from typing import ClassVar

import attrs

import statesearch as ss
from statesearch_strategies.steps import SAMPLE, Narrowing, into_bounds, starting_state, step


@attrs.frozen
class _Floating(Narrowing):
    sample: int | None = ss.option(None, SAMPLE, at_least=1)

    forward: ClassVar[bool]

    def run(self, search: ss.Search) -> None:
        ahead, bound = (1, search.max_size) if self.forward else (-1, search.min_size)
        how = {"sample": self.sample, **self.narrowing}
        state = starting_state(search, forward=self.forward)
        records = {state.size: state}
        while (bound - state.size) * ahead > 0:
            state = step(search, state, ahead, **how)
            record = records[state.size] = max(state, records.get(state.size, state))
            if record.beats(state):
                state = record
            while (size := state.size - ahead) in records and size >= search.fewest:
                back = step(search, state, -ahead, **how)
                if not back.beats(records[size]):
                    break
                state = records[size] = back
        into_bounds(search, state, **how)  # For a start that lay beyond the bound.


@attrs.frozen
class SFFS(_Floating):
    """Floating forward selection: after each addition, remove while that beats a size's record.

    Source: Pudil, Novovicova and Kittler 1994.
    """

    forward: ClassVar[bool] = True


@attrs.frozen
class SBFS(_Floating):
    """Floating backward selection: after each removal, add while that beats a size's record.

    Source: Pudil, Novovicova and Kittler 1994.
    """

    forward: ClassVar[bool] = False
