"""An exact search in which the scorer runs branch and bound, a short while at a time.

Each branch that it opens counts as one evaluation.
"""

import itertools
import math
import sys
from typing import Any

from statesearch.core.scorers import Branch
from statesearch.core.subset import Positions, from_sorted
from statesearch.engine.dispatch.cache import Block, digest_of
from statesearch.engine.dispatch.calls import evaluator_error, spell
from statesearch.engine.ledger import Ledger
from statesearch.engine.result.record import NOWHERE
from statesearch.engine.space.batch import Fan, Listing
from statesearch.engine.space.space import Space, count_subsets

_UNPROVED = "not proved"
_WHY_UNPROVED = "columns are so nearly collinear that rounding may hide a better subset"
_MOST_SUBSETS = 1 << 80
_MOST_LISTED = 256  # A branch this small is quicker scored whole than split again and again.
_WORK_EXPONENT = 0.32  # To settle a branch opens roughly this power of its count of subsets.


def walk_forward(ledger: Ledger) -> None:
    """Add the best feature again and again, so that a search which is cut short is no worse."""
    space, cache, base = ledger.space, ledger.dispatcher.cache, tuple[int, ...]()
    if cache is not None and cache.blocks:
        survivors = {subset for block in cache.blocks.values() for subset, _ in block.survivors}
        if len(cache.scores) <= len(survivors):
            return  # The journal began without a walk, and its blocks serve only their own floors.
    if space.min_size > 1:
        n_needed = sum(space.n_features - size for size in range(space.min_size)) + 1
        if ledger.budget.affordable(n_needed) < n_needed:
            return
        first = tuple(range(space.min_size))  # There is then an answer, whenever time runs out.
        ledger.resolve(Listing([first], [space.key(first)]))
    while len(base) < space.max_size:
        key, flips = space.key(base), sorted(set(range(space.n_features)).difference(base))
        children = Fan(base, True, flips, [key + space.terms[flip] for flip in flips])
        nodes = ledger.resolve(children, ledger.nodes.get(key, NOWHERE), "add")
        base = ledger.record.positions(max(nodes, key=ledger.record.scores.__getitem__))
        if len(base) < space.min_size:  # It would pass for the best of its size.
            ledger.leaders.by_size.pop(len(base), None)


def prove(ledger: Ledger, each_size: bool) -> None:
    """Find the best subset of each size within bounds, or only the best of all."""
    space, budget = ledger.space, ledger.budget
    total = count_subsets(space.n_features, space.sizes)
    budget.refuse_over(_MOST_SUBSETS, total, "too many even for branch and bound")
    walk_forward(ledger)
    whole = Branch((), range(space.n_features))
    pending = [(whole, _work(space, whole))]
    while pending:
        budget.check()
        branch, _ = pending.pop()
        if floors := _floors(ledger, branch, each_size):
            left = _settle(ledger, branch, floors, each_size)
            pending += [(each, _work(space, each)) for each in reversed(left)]
            budget.planned = budget.spent + int(sum(work for _, work in pending))
    if _UNPROVED in ledger.extras:
        budget.stop("finished")


def _settle(
    ledger: Ledger, branch: Branch, floors: dict[int, float], each_size: bool
) -> list[Branch]:
    """Enter what leads a branch, and return its parts that are still open."""
    budget, space = ledger.budget, ledger.space
    if not (most := budget.affordable(sys.maxsize)):
        budget.stop("max_evaluations")
    survivors, (n_opened, left, *is_sure) = _explore(ledger, branch, floors, most)
    if not all(is_sure):
        ledger.extras[_UNPROVED] = _WHY_UNPROVED
    affordable = sorted(survivors, key=lambda each: -each[1])[:most]
    ledger.settle([each for each in survivors if each in affordable], n_opened)
    if len(survivors) > most:
        budget.stop("max_evaluations")
    # One that `accept` rejected, or that cost more than the least, may have hidden a leader.
    floors = _floors(ledger, branch, each_size)
    for positions, score in survivors:
        subset = space.feature_map.from_user(positions)
        if score > floors[len(subset) - len(branch.fixed)] + 1e-11 * (abs(score) + 1):
            if count_subsets(len(branch.free), _counts(space, branch)) > _MOST_LISTED:
                return _all_but(subset, branch)
            _score_all(ledger, branch)
            return []
    at = branch.free.__getitem__
    parts = (([*map(at, fixed)], [*map(at, free)]) for fixed, free in left)
    return [Branch(sorted([*branch.fixed, *fixed]), free) for fixed, free in parts]


def _explore(ledger: Ledger, branch: Branch, floors: dict[int, float], most: int) -> Block:
    """From the cache, or from the scorer. `extra` is the rest of what `Explored` holds."""
    feature_map, cache = ledger.space.feature_map, ledger.dispatcher.cache
    base = feature_map.to_user(tuple(branch.fixed))
    free = [feature_map.units[at] for at in branch.free]
    digest = digest_of(repr(("branch", base, free, floors)))
    if cache is not None and digest in cache.blocks and cache.blocks[digest].extra[0] < most:
        return cache.blocks[digest]
    explore: Any = ledger.dispatcher.objective.explore
    try:
        groups = list(map(from_sorted, free))
        best, left, n_opened, *is_sure = explore(from_sorted(base), groups, floors, most)
    except Exception as error:
        subset = spell(base, feature_map.names)
        raise evaluator_error(error, f"{subset}, or in a branch near it") from error
    survivors = [(state.subset.positions, float(state.score)) for state in best]
    branches = [[list(fixed), list(rest)] for fixed, rest in left]
    block = Block(survivors, [n_opened, branches, *map(bool, is_sure)])
    if cache is not None and n_opened < most:  # A larger budget would have gone further.
        cache.add_block(digest, *block)
    return block


def _floors(ledger: Ledger, branch: Branch, each_size: bool) -> dict[int, float]:
    """For each count of the free positions, the evaluator's score that is needed to lead."""
    space, leaders, floors = ledger.space, ledger.leaders, {}
    cheapest = sorted(branch.free, key=space.penalty.costs.__getitem__) if space.penalty else []
    for count in _counts(space, branch):
        leader = leaders.by_size.get(len(branch.fixed) + count) if each_size else leaders.best
        floors[count] = -math.inf if leader is None else ledger.record.scores[leader]
        if space.penalty is not None:
            cost = float(space.penalty.of((*branch.fixed, *cheapest[:count])))
            floors[count] += cost - 1e-12 * (abs(floors[count]) + cost)
    return floors


def _all_but(subset: Positions, branch: Branch) -> list[Branch]:
    """The branch's other subsets, by the first free position in which they differ (Lawler 1972)."""
    taken = [position for position in branch.free if position in subset]
    others = [position for position in branch.free if position not in subset]
    lacking = [
        Branch(sorted([*branch.fixed, *taken[:at]]), sorted(taken[at + 1 :] + others))
        for at in range(len(taken))
    ]
    return lacking + [Branch(sorted([*subset, it]), others[at:]) for at, it in enumerate(others, 1)]


def _score_all(ledger: Ledger, branch: Branch) -> None:
    space = ledger.space
    choices = (itertools.combinations(branch.free, count) for count in _counts(space, branch))
    subsets = (tuple(sorted([*branch.fixed, *each])) for each in itertools.chain(*choices))
    new = {key: each for each in subsets if (key := space.key(each)) not in ledger.nodes}
    ledger.score(Listing(list(new.values()), list(new)), NOWHERE, "", keep_all=False)


def _counts(space: Space, branch: Branch) -> range:
    return space.counts_to_add(len(branch.fixed), len(branch.free))


def _work(space: Space, branch: Branch) -> float:
    n_subsets = count_subsets(len(branch.free), _counts(space, branch), cap=_MOST_SUBSETS)
    return math.pow(min(n_subsets, _MOST_SUBSETS), _WORK_EXPONENT)
