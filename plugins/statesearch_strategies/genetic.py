"""A genetic algorithm."""

import heapq

import attrs

import statesearch as ss
from statesearch_strategies.chance import random_move, random_subset, resized

_MUTATIONS_TO_BE_NEW = 5
# Mutation sheds one feature at a time, so a founder of thousands would never become small.
_SIZES_OF_FOUNDERS = 64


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
    mutation: float = ss.option(
        0.5, "The chance that a child makes a random move.", at_least=0, at_most=1
    )

    claims = ("order-only", "reaches-bounds")

    def run(self, search: ss.Search) -> None:
        founders = [resized(search, search.start)] if search.start else []
        while len(founders) < self.population:
            founders.append(random_subset(search, _SIZES_OF_FOUNDERS))
        alive, stale = self._fittest(search, search.evaluate_many(founders)), 0
        for _ in range(self.generations):
            if stale == self.patience or search.covered:
                return
            # Of two drawn from a sorted list, the earlier wins the tournament.
            couples = search.rng.integers(len(alive), size=(self.population, 2, 2)).min(axis=2)
            brood = [self._child(search, alive[one], alive[other]) for one, other in couples]
            if all(map(search.seen, brood)):
                return
            mothers, best = [alive[one] for one, _ in couples], alive[0]
            children = search.evaluate_many(brood, parents=mothers, operator="breed")
            alive = self._fittest(search, alive + children)
            stale = stale + 1 if alive[0] == best else 0

    def _fittest(self, search: ss.Search, states: list[ss.State]) -> list[ss.State]:
        """Best first, without twins. Those that may be the answer come before any that may not."""
        return heapq.nsmallest(
            self.population, set(states), key=lambda s: (not search.within_bounds(s), s.rank)
        )

    def _child(self, search: ss.Search, mother: ss.State, father: ss.State) -> ss.Subset:
        disputed = mother.subset ^ father.subset
        coins = search.rng.random(len(disputed)).tolist()
        from_father = [each for each, coin in zip(disputed, coins, strict=True) if coin < 0.5]
        child = resized(search, mother.subset ^ from_father)
        if search.rng.random() < self.mutation:
            child, _ = random_move(search, child)
        # A child that has been scored teaches nothing, so it moves on.
        for _ in range(_MUTATIONS_TO_BE_NEW if self.mutation else 0):
            if not search.seen(child):
                break
            child, _ = random_move(search, child)
        return child
