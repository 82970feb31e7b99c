"""Covering every subset within bounds. A large space is swept in flat memory."""

import hashlib
import itertools
import math
from collections.abc import Iterator
from typing import Any

from statesearch.core.scorers import PruningScorer, traits_of
from statesearch.core.subset import Positions, from_sorted
from statesearch.engine.dispatch.cache import ScoreCache, Scored
from statesearch.engine.dispatch.failure import evaluator_error, spell
from statesearch.engine.ledger import Ledger
from statesearch.engine.result.record import NOWHERE
from statesearch.engine.space.batch import LONGEST_LISTING, Listing
from statesearch.engine.space.space import Space, count_subsets

# Up to these counts every state is recorded. Beyond them, only those that lead their size are.
MOST_RECORDED_IF_PRUNABLE = 100_000
MOST_RECORDED = 1 << 21
_FIRST_BLOCK = 16


def sweep(ledger: Ledger, scorer: Any, cache: ScoreCache | None, *, each_size: bool) -> None:
    """Score every subset within bounds, or prove that it cannot win."""
    space, budget = ledger.space, ledger.budget
    total = count_subsets(space.n_features, space.sizes)
    prunable = (
        isinstance(scorer, PruningScorer)
        and space.accept is None
        and not space.feature_map.has_groups
        and (space.penalty is None or space.penalty.is_uniform)
    )
    if prunable and total > MOST_RECORDED_IF_PRUNABLE:
        budget.plan(total, recorded=False)
        _Pruning(ledger, scorer, cache, each_size).run()
    elif min(total, budget.max_evaluations) > MOST_RECORDED:
        budget.plan(total, recorded=False)
        for listing in _listings(space):
            new = [i for i, key in enumerate(listing.keys) if key not in ledger.nodes]
            ledger.score(listing.take(new), NOWHERE, "add", keep_all=False)
    else:
        budget.plan(total, recorded=True)
        for listing in _listings(space):
            ledger.resolve(listing, operator="add")
        return
    ledger.proved_optimal = True
    # The cache no longer knows all that was counted, so nothing more may be asked.
    budget.stop("finished")


def _listings(space: Space) -> Iterator[Listing]:
    """Smallest first. Each subset is the child of the one without its last feature."""
    terms = space.terms
    for size in space.sizes:
        all_subsets = itertools.combinations(range(space.n_features), size)
        all_terms = itertools.combinations(terms, size)
        all_keys = map(sum, all_terms, itertools.repeat(space.empty_key))
        while subsets := list(itertools.islice(all_subsets, LONGEST_LISTING)):
            keys: list[Any] = list(itertools.islice(all_keys, LONGEST_LISTING))
            pairs = zip(keys, subsets, strict=True)
            parents = [key - terms[subset[-1]] for key, subset in pairs] if size else None
            yield Listing(subsets, keys, parents, size)


class _Pruning:
    """Hands the space to a `PruningScorer` in blocks, each with the scores that it must reach.

    A block is a base of high positions, with any choice among the first `n_free` positions.
    """

    def __init__(
        self, ledger: Ledger, scorer: PruningScorer, cache: ScoreCache | None, each_size: bool
    ) -> None:
        self._ledger = ledger
        self._space = ledger.space
        self._scorer = scorer
        self._cache = cache
        self._each_size = each_size
        recorded = map(ledger.record.positions, range(len(ledger.record)))
        self._counted_before = [each for each in recorded if len(each) in self._space.sizes]

    def run(self) -> None:
        space, budget = self._space, self._ledger.budget
        largest = max(traits_of(self._scorer).block, 1)
        pending: list[tuple[Positions, int]] = [((), space.n_features)]
        while pending:
            budget.check()
            base, n_free = pending.pop()
            most = min(space.max_size - len(base), n_free)
            counts = range(max(space.min_size - len(base), 0), most + 1)
            if not counts:
                continue
            # Blocks grow, so that the curve and a target score see the first subsets early.
            block = min(largest, max(budget.spent, _FIRST_BLOCK))
            n_new = count_subsets(n_free, counts, cap=block)
            if n_new <= block:
                n_new -= sum(
                    tuple(i for i in each if i >= n_free) == base for each in self._counted_before
                )
            if n_new <= min(block, budget.max_evaluations - budget.spent):
                self._settle(base, n_free, counts, n_new)
            elif budget.spent >= budget.max_evaluations:
                budget.stop("max_evaluations")
            else:
                pending += [((n_free - 1, *base), n_free - 1), (base, n_free - 1)]
        if not self._each_size:  # Better subsets of the other sizes may have been abandoned.
            leaders = self._ledger.leaders
            leaders.by_size = {
                n: node for n, node in leaders.by_size.items() if node == leaders.best
            }

    def _settle(self, base: Positions, n_free: int, counts: range, n_new: int) -> None:
        ledger, space = self._ledger, self._space
        floors = {count: self._floor(len(base) + count) for count in counts}
        survivors = [
            (folded, key, score)
            for positions, score in self._survivors(base, n_free, floors)
            if (key := space.key(folded := space.feature_map.fold(positions))) not in ledger.nodes
        ]
        ledger.n_abandoned += n_new - len(survivors)
        ledger.budget.spent += n_new - len(survivors)
        listing = Listing([each[0] for each in survivors], [each[1] for each in survivors])
        ledger.enter(listing, [each[2] for each in survivors], NOWHERE, "", keep_all=False)

    def _floor(self, size: int) -> float:
        """The evaluator's score below which a subset of this size cannot lead."""
        leaders = self._ledger.leaders
        leader = leaders.by_size.get(size) if self._each_size else leaders.best
        if leader is None:
            return -math.inf
        floor = self._ledger.record.scores[leader]
        if self._space.penalty is None:
            return floor
        cost = float(self._space.penalty.of(tuple(range(size))))
        return floor + cost - 1e-12 * (abs(floor) + cost)

    def _survivors(self, base: Positions, n_free: int, floors: dict[int, float]) -> Scored:
        feature_map = self._space.feature_map
        fixed, free = (
            feature_map.unfold(base),
            tuple(unit[0] for unit in feature_map.units[:n_free]),
        )
        block = hashlib.sha256(repr((fixed, free, floors)).encode()).hexdigest()[:32]
        if self._cache is not None and block in self._cache.blocks:
            return self._cache.blocks[block]
        try:
            best = self._scorer.best_extensions(from_sorted(fixed), from_sorted(free), floors)
        except Exception as error:
            subset = f"{spell(fixed, feature_map.names)} or an extension of it"
            raise evaluator_error(error, subset) from error
        survivors = [(best[c].subset.positions, float(best[c].score)) for c in sorted(best)]
        if self._cache is not None:
            self._cache.add_block(block, survivors)
        return survivors
