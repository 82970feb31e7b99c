"""Exhaustive search."""

import attrs

import statesearch as ss


@attrs.frozen
class Exhaustive:
    """Cover every subset within bounds, and so find the optimum.

    No other method is sure to, for any evaluator. Source: Cover and Van Campenhout 1977.
    """

    each_size: bool = ss.option(
        True, "In a large space, find the best of each size, not only of all. That is slower."
    )

    claims = ("optimal", "order-only", "reaches-bounds")

    def run(self, search: ss.Search) -> None:
        search.sweep(each_size=self.each_size)
