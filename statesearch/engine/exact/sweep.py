"""Covering every subset within bounds. A large space is swept in flat memory."""

import collections
import contextlib
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from statesearch.core.subset import Positions, Subset, from_sorted
from statesearch.engine.dispatch.cache import Scored, digest_of
from statesearch.engine.dispatch.calls import evaluator_error, spell
from statesearch.engine.exact.proof import prove, walk_forward
from statesearch.engine.ledger import Ledger
from statesearch.engine.result.record import NOWHERE
from statesearch.engine.space.batch import LONGEST_LISTING, Batch, Listing, those
from statesearch.engine.space.space import Space, count_subsets

# Up to these counts every state is recorded. Beyond them, only those that lead their size are.
MOST_RECORDED_IF_PRUNABLE = 100_000
MOST_RECORDED = 1 << 21
_MOST_INFEASIBLE_IN_A_ROW = 1 << 26
_FIRST_BLOCK = 16


def can_bound(ledger: Ledger) -> bool:
    """Whether a sweep would be the scorer's own branch and bound."""
    space, objective = ledger.space, ledger.dispatcher.objective
    if objective.explore is None or space.feasible is not None:
        return False
    most = min(objective.traits.block, MOST_RECORDED_IF_PRUNABLE)
    most = most if _is_unconditional(space) else MOST_RECORDED
    return count_subsets(space.n_features, space.sizes, cap=most) > most


def _is_unconditional(space: Space) -> bool:
    """Whether the best subset of a size is the one that the evaluator scores highest."""
    is_uniform = space.penalty is None or space.penalty.is_uniform
    return is_uniform and space.accept is None and space.feasible is None


def sweep(ledger: Ledger, *, each_size: bool) -> None:
    """Score every subset within bounds, or prove that it cannot win."""
    space, budget = ledger.space, ledger.budget
    total = count_subsets(space.n_features, space.sizes)
    can_prune = ledger.dispatcher.objective.best_extensions is not None
    prunable = can_prune and _is_unconditional(space) and not space.feature_map.has_groups
    if can_bound(ledger):
        prove(ledger, each_size)
        ledger.finish_proof(each_size)
    elif prunable and total > MOST_RECORDED_IF_PRUNABLE:
        forecasts, budget.forecasts = budget.forecasts, False  # The walk has a pace of its own.
        budget.plan(total, recorded=False)
        walk_forward(ledger)
        budget.forecasts = forecasts
        budget.plan(total - budget.spent, recorded=False)
        _Pruning(ledger, each_size).run()
        ledger.finish_proof(each_size)
    elif min(total, budget.max_evaluations) > MOST_RECORDED:
        budget.plan(total, recorded=False)
        walk_forward(ledger)
        for batch in _feasible_listings(ledger):
            new = those(batch, [key not in ledger.nodes for key in batch.keys])
            ledger.score(new, NOWHERE, "add", keep_all=False)
        ledger.finish_proof(True)
    else:
        budget.plan(total, recorded=True)
        may_be_cut_short = total > budget.max_evaluations or budget.max_seconds < math.inf
        if may_be_cut_short or total > MOST_RECORDED_IF_PRUNABLE:
            walk_forward(ledger)
        for batch in _feasible_listings(ledger):
            ledger.resolve(batch, operator="add")
        ledger.proved_optimal = True


def _feasible_listings(ledger: Ledger) -> Iterator[Batch]:
    budget, n_in_a_row = ledger.budget, 0
    for listing in _listings(ledger.space):
        feasible, rejected = ledger.space.split_feasible(listing)
        budget.planned = budget.planned and budget.planned - len(rejected.keys)
        n_in_a_row = 0 if feasible.keys else n_in_a_row + len(rejected.keys)
        if n_in_a_row > _MOST_INFEASIBLE_IN_A_ROW:
            budget.stop("stalled")
        budget.check()
        if feasible.keys:
            yield feasible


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


class _Block(NamedTuple):
    """A base of high positions, with each of `counts` of the first `n_free` positions."""

    base: Positions
    n_free: int
    counts: range
    n_new: int


class _Pruning:
    """Hands the space to a `PruningScorer` in blocks, each with the scores that it must reach.

    Workers get the blocks ahead of their turn, with the lower floors of that moment. Each block's
    survivors are then held to the floors of its turn, so that the record and the journal are those
    of one worker.
    """

    def __init__(self, ledger: Ledger, each_size: bool) -> None:
        self._ledger, self._space, self._dispatcher = ledger, ledger.space, ledger.dispatcher
        self._each_size = each_size
        self._is_cut_short = False

    def run(self) -> None:
        ledger, cache = self._ledger, self._dispatcher.cache
        blocks = self._blocks()
        for block in blocks:
            ledger.budget.check()
            stored = None if cache is None else cache.blocks.get(_digest(self._arguments(block)))
            if stored is not None:
                ledger.settle(stored.survivors, block.n_new)
                continue
            # The first blocks go alone, since they raise the floors most.
            n_ahead = min(self._dispatcher.wave - 1, ledger.budget.spent // max(block.n_new, 1))
            self._compute([block, *itertools.islice(blocks, n_ahead)])
        if self._is_cut_short:
            ledger.budget.stop("max_evaluations")

    def _blocks(self) -> Iterator[_Block]:
        """They depend on no score. They grow, so that the curve and a target see results early."""
        ledger, space, budget = self._ledger, self._space, self._ledger.budget
        largest = max(self._dispatcher.objective.traits.block, 1)
        recorded = map(ledger.record.positions, range(len(ledger.record)))
        sizes = space.counts_to_add(0, space.n_features)
        counted_before = [each for each in recorded if len(each) in sizes]
        spent = budget.spent

        @functools.cache
        def counted(n_free: int) -> collections.Counter[Positions]:
            """By the base of their block."""
            return collections.Counter(tuple(i for i in it if i >= n_free) for it in counted_before)

        pending: list[tuple[Positions, int]] = [((), space.n_features)]
        while pending:
            base, n_free = pending.pop()
            counts = space.counts_to_add(len(base), n_free)
            if not counts:
                continue
            limit = min(largest, max(spent, _FIRST_BLOCK))
            n_new = count_subsets(n_free, counts, cap=limit)
            if n_new <= limit:
                n_new -= counted(n_free)[base]
            if n_new <= min(limit, budget.max_evaluations - spent):
                spent += n_new
                yield _Block(base, n_free, counts, n_new)
            elif spent >= budget.max_evaluations:
                self._is_cut_short = True
                return
            else:
                pending += [((n_free - 1, *base), n_free - 1), (base, n_free - 1)]

    def _compute(self, blocks: list[_Block]) -> None:
        ledger, cache = self._ledger, self._dispatcher.cache
        found = self._dispatcher.map(_extend_each, list(map(self._arguments, blocks)))
        with contextlib.closing(found):
            for block in blocks:
                ledger.budget.check()
                fixed, _, floors = arguments = self._arguments(block)
                try:
                    best = next(found)
                except Exception as error:
                    subset = spell(fixed.positions, self._space.feature_map.names)
                    raise evaluator_error(error, f"{subset} or an extension of it") from error
                survivors: Scored = [
                    (state.subset.positions, float(state.score))
                    for count, state in sorted(best.items())
                    if state.score >= floors[count]
                ]
                if cache is not None:
                    cache.add_block(_digest(arguments), survivors)
                ledger.settle(survivors, block.n_new)
            next(found, None)

    def _arguments(self, block: _Block) -> tuple[Subset, Subset, dict[int, float]]:
        """Those of `best_extensions`, with the floors as they are now."""
        feature_map, floor = self._space.feature_map, self._ledger.floor
        free = tuple(unit[0] for unit in feature_map.units[: block.n_free])
        size = len(block.base)
        floors = {count: floor(size + count, each_size=self._each_size) for count in block.counts}
        return from_sorted(feature_map.to_user(block.base)), from_sorted(free), floors


def _extend_each(scorer: Any, blocks: Sequence[Any]) -> Iterator[Any]:
    """What a block finds is a floor for those after it, less what a penalty's rounding may take."""
    found: dict[int, float] = {}  # By size.
    for base, free, floors in blocks:
        raised = {n: max(floor, found.get(len(base) + n, floor)) for n, floor in floors.items()}
        yield (best := scorer.best_extensions(base, free, raised))
        for n, state in best.items():
            found[len(base) + n] = max(raised[n], state.score - 1e-6 * (1 + abs(state.score)))


def _digest(arguments: tuple[Subset, Subset, dict[int, float]]) -> str:
    fixed, free, floors = arguments
    return digest_of(repr((fixed.positions, free.positions, floors)))
