"""Beam search."""

import heapq
from typing import Literal

import attrs

import statesearch as ss
from statesearch_strategies.steps import SAMPLE, into_bounds, starting_state


@attrs.frozen
class Beam:
    """Sequential selection that goes on from the best `width` subsets of each size, not one."""

    width: int = ss.option(5, "Subsets kept at each size.", at_least=1)
    direction: Literal["forward", "backward"] = ss.option("forward", "Start empty, or full.")
    sample: int | None = ss.option(None, SAMPLE, at_least=1)

    claims = ("order-only", "reaches-bounds")

    def run(self, search: ss.Search) -> None:
        forward = self.direction == "forward"
        operator, bound = (ss.Add(), search.max_size) if forward else (ss.Remove(), search.min_size)
        beam = [starting_state(search, forward=forward)]
        for _ in range(beam[0].size, bound, operator.growth):
            families = (search.expand(state, operator, sample=self.sample) for state in beam)
            children = {child for family in families for child in family[: self.width]}
            beam = heapq.nlargest(self.width, children)
        into_bounds(search, beam[0], sample=self.sample)  # For a start that lay beyond the bound.
