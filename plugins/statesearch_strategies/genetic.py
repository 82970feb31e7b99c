"""A genetic algorithm."""

import attrs

import statesearch as ss
from statesearch_strategies.breeding import MUTATION, breed, founders


@attrs.frozen(kw_only=True)
class Genetic:
    """Breed subsets: parents win tournaments, children mix and mutate them, the best survive.

    Source: Siedlecki and Sklansky 1989, for feature selection.
    """

    population: int = ss.option(40, "Subsets that survive, and children bred.", at_least=2)
    generations: int = ss.option(200, "The most generations.", at_least=1)
    patience: int | None = ss.option(
        20, "Generations without a new best before it stops; none for no limit.", at_least=1
    )
    mutation: float = ss.option(0.5, MUTATION, at_least=0, at_most=1)

    claims = ("order-only", "reaches-bounds")

    def run(self, search: ss.Search) -> None:
        alive, stale = self._fittest(search, founders(search, self.population)), 0
        for _ in range(self.generations):
            if stale == self.patience or search.covered:
                return
            if not (children := breed(search, alive, self.population, self.mutation)):
                return
            alive, best = self._fittest(search, alive + children), alive[0]
            stale = stale + 1 if alive[0] == best else 0

    def _fittest(self, search: ss.Search, states: list[ss.State]) -> list[ss.State]:
        """Best first, without twins. Those that may be the answer come before any that may not."""
        by_rank = {(not search.within_bounds(state), state.rank): state for state in states}
        return [by_rank[rank] for rank in sorted(by_rank)[: self.population]]
