"""NSGA-II: a genetic algorithm for a high score and a small size at once."""

import math

import attrs

import statesearch as ss
from statesearch_strategies.breeding import MUTATION, breed, founders


@attrs.frozen(kw_only=True)
class NSGA2:
    """Breed subsets; those that fewest others beat on both score and size survive.

    What it finds is `result.front`. Source: Deb, Pratap, Agarwal and Meyarivan 2002.
    """

    population: int = ss.option(40, "Subsets that survive, and children bred.", at_least=2)
    generations: int = ss.option(200, "The most generations.", at_least=1)
    patience: int | None = ss.option(
        30, "Generations without a new front before it stops; none for no limit.", at_least=1
    )
    mutation: float = ss.option(0.5, MUTATION, at_least=0, at_most=1)

    claims = ("reaches-bounds",)

    def run(self, search: ss.Search) -> None:
        states, front, stale = founders(search, self.population), [], 0
        for _ in range(self.generations):
            fronts = _fronts([state for state in states if search.within_bounds(state)] or states)
            front, stale = fronts[0], stale + 1 if fronts[0] == front else 0
            alive = [state for each in fronts for state in _loneliest_first(each)][
                : self.population
            ]
            if stale == self.patience or search.covered:
                return
            if not (children := breed(search, alive, self.population, self.mutation)):
                return
            states = alive + children


def _fronts(states: list[ss.State]) -> list[list[ss.State]]:
    """The states that no other dominates, then those of the rest, and so on; each by size."""
    fronts: list[list[ss.State]] = []
    for state in sorted(set(states), key=lambda state: (state.size, state.rank)):
        if front := next((front for front in fronts if state.beats(front[-1])), None):
            front.append(state)
        else:
            fronts.append([state])
    return fronts


def _loneliest_first(front: list[ss.State]) -> list[ss.State]:
    """By crowding distance: how far apart a state's two neighbours on the front lie."""
    sizes, scores = front[-1].size - front[0].size, front[-1].score - front[0].score
    distance = {
        state: (above.size - below.size) / sizes + (above.score - below.score) / scores
        for below, state, above in zip(front, front[1:], front[2:], strict=False)
    }
    return sorted(front, key=lambda state: (-distance.get(state, math.inf), state.rank))
