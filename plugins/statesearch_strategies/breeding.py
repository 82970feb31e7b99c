"""What the genetic algorithms share: founders, tournaments, crossover and mutation."""

import itertools

import statesearch as ss
from statesearch_strategies.random_moves import random_move, random_subset

MUTATION = "The chance that a child makes a random move."

_MUTATIONS_TO_BE_NEW = 5
# Mutation sheds one feature at a time, so a founder of thousands would never become small.
_SIZES_OF_FOUNDERS = 64


def founders(search: ss.Search, count: int) -> list[ss.State]:
    """The user's start, if there is one, and random subsets."""
    subsets = [search.repair(search.start)] if search.start else []
    while len(subsets) < count:
        subsets.append(random_subset(search, _SIZES_OF_FOUNDERS))
    return search.evaluate_many(subsets)


def breed(search: ss.Search, alive: list[ss.State], count: int, mutation: float) -> list[ss.State]:
    """Children of parents that won tournaments; none if no new one came. `alive` is best first."""
    # Of two drawn from a sorted list, the earlier wins the tournament.
    couples = search.rng.integers(len(alive), size=(count, 2, 2)).min(axis=2).tolist()
    brood = [_child(search, alive[one], alive[other], mutation) for one, other in couples]
    if all(map(search.seen, brood)):
        return []
    return search.evaluate_many(brood, parents=[alive[one] for one, _ in couples], operator="breed")


def _child(search: ss.Search, mother: ss.State, father: ss.State, mutation: float) -> ss.Subset:
    disputed = mother.subset ^ father.subset
    from_father = itertools.compress(disputed, (search.rng.random(len(disputed)) < 0.5).tolist())
    child = search.repair(mother.subset ^ from_father)
    if search.rng.random() < mutation:
        child, _ = random_move(search, child)
    # A child that has been scored teaches nothing, so it moves on.
    for _ in range(_MUTATIONS_TO_BE_NEW if mutation else 0):
        if not search.seen(child):
            break
        child, _ = random_move(search, child)
    return child
