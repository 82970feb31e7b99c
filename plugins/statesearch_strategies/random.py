"""Random search."""

import itertools

import attrs

import statesearch as ss
from statesearch_strategies.random_moves import random_subset

_BATCH = 100


@attrs.frozen
class Random:
    """Score subsets drawn at random: the baseline that any other strategy should beat."""

    draws: int | None = ss.option(
        1000, "How many subsets to draw, repeats included; none for no limit.", at_least=1
    )

    claims = ("order-only", "reaches-bounds")

    def run(self, search: ss.Search) -> None:
        if search.start:
            search.evaluate(search.start)
        subsets = itertools.islice(map(random_subset, itertools.repeat(search)), self.draws)
        while not search.covered and (batch := list(itertools.islice(subsets, _BATCH))):
            search.evaluate_many(batch)
