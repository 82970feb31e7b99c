"""Branch and bound: the optimum of a monotone score, without scoring most of the subsets."""

import itertools
import math

import attrs

import statesearch as ss
from statesearch_strategies.steps import walk

_MANY = 10_000

# A state, and those of its features that may still be removed.
_Branch = tuple[ss.State, ss.Subset]


@attrs.frozen
class BranchAndBound:
    """Find the optimum of each size within bounds, for a monotone evaluator.

    Features are removed from the full set. No removal can raise the score, so a branch ends once
    it falls below the best subset found. In a large space, `rss` and `distance` do this in a
    kernel. Source: Narendra and Fukunaga 1977.
    """

    claims = ("optimal-when-monotone", "order-only", "reaches-bounds")

    def run(self, search: ss.Search) -> None:
        if not search.monotone:
            raise ss.OptionError(
                "branch-and-bound needs a score that never falls when a feature is added: use "
                "the evaluator rss, distance, consistency or entropy, with no penalty, or give "
                "your own function `traits = statesearch.Traits(monotone=True)`. For any other "
                "score, exhaustive finds the optimum"
            )
        if search.sweeps_by_bounds:
            search.sweep()
            return
        n_subsets = sum(
            math.comb(search.n_features, size)
            for size in range(search.min_size, search.max_size + 1)
        )
        if n_subsets > min(
            search.evaluations_left, _MANY
        ):  # If it is cut short, this is the least.
            walk(search, search.evaluate(()), search.max_size)
        full = search.evaluate(search.full)
        for size in range(search.min_size, search.max_size + 1):
            pending = [(full, full.subset)]
            while pending:
                state, removable = pending.pop()
                if _may_win(search, state, removable, size):
                    pending += _branch(search, state, removable, size)
            if (best := search.best_of_size(size)) and not full.beats(best):
                break  # Larger subsets could only tie.
        search.declare_optimal()


def _may_win(search: ss.Search, state: ss.State, removable: ss.Subset, size: int) -> bool:
    if (best := search.best_of_size(size)) is None:
        return True
    if state.score != best.score:
        return state.score > best.score
    # A tie goes to the lower positions, so this is the most that the branch can offer.
    lowest = state.subset - removable.positions[size - state.size + len(removable) :]
    return lowest.positions < best.subset.positions


def _branch(search: ss.Search, state: ss.State, removable: ss.Subset, size: int) -> list[_Branch]:
    """Split the state's subsets of this size among its children, the most promising last."""
    kept = state.subset - removable
    n_spared = size - len(kept)
    if math.comb(len(removable), n_spared) <= len(removable) or not removable:
        # Scoring the subsets themselves costs no more than scoring the children.
        leaves = [kept | spared for spared in itertools.combinations(removable, n_spared)]
        search.evaluate_many(leaves, parents=[state] * len(leaves), operator="remove")
        return []
    children = search.expand(state, ss.Remove(), where=set(kept).issubset)
    # The worst child gets the largest share, since it is the likeliest to be cut off whole.
    branches = []
    for child in reversed(children[-n_spared - 1 :]):
        removable &= child.subset
        branches.append((child, removable))
    return branches
