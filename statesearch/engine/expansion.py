"""From a state and some operators to its children, scored and ranked."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import attrs
import numpy as np

from statesearch.core.operators import Exchange, Operator, is_exchange, name_of
from statesearch.core.subset import Subset, from_sorted
from statesearch.engine.frontier import Ranked
from statesearch.engine.insight.helper import Helper, shortlisted
from statesearch.engine.insight.racing import Racing
from statesearch.engine.ledger import Ledger
from statesearch.engine.space.batch import LONGEST_LISTING, Batch, Fan, Listing, those
from statesearch.engine.space.space import Located
from statesearch.errors import OptionTypeError


@attrs.define
class Expansion:
    """One call of `Search.expand`, whose arguments these are, on a state that has been scored.

    The children have one of `sizes`, and no feature outside `pool`.
    """

    ledger: Ledger
    parent: Located
    sizes: range
    where: Callable[[Subset], object] | None
    pool: set[int] | None
    sample: int | None

    def children(
        self, operators: Sequence[Operator], helper: Helper | None, keep: int, racing: Racing | None
    ) -> Ranked:
        """A shortlist, and then a race, may spare the evaluator those that look poor."""
        ledger, record = self.ledger, self.ledger.record
        origin, n_before = ledger.nodes[self.parent[1]], len(record.scores)
        is_repeat = origin in record.expanded
        record.expanded[origin] = None

        # Each batch comes with the index of its operator.
        batches: Iterable[tuple[int, Batch]]
        batches = ((at, batch) for at, it in enumerate(operators) for batch in self._batches(it))
        if helper is not None:
            batches = list(batches)
            batches = _keeping(batches, shortlisted(helper, [it for _, it in batches], keep))
        if racing is not None:
            batches = list(batches)
            for at, batch in batches:
                if not ledger.leaders.by_size:  # Or a budget could end the search with no state.
                    ledger.resolve(batch.cut(0, 1), origin, name_of(operators[at]))
            batches = _keeping(batches, racing.survivors([it for _, it in batches]))
        runs: list[list[Sequence[int]]] = [[] for _ in operators]
        for at, batch in batches:
            runs[at].append(ledger.resolve(batch, origin, name_of(operators[at])))

        by_growth = {it.growth: runs[at] for at, it in enumerate(operators) if is_exchange(it)}
        in_tie_order = len(by_growth) == len(runs) and 0 not in by_growth
        parts = list(itertools.chain(*runs))
        if in_tie_order:  # Additions come in ascending order, and removals in descending.
            parts = []
            for growth, run in sorted(by_growth.items()):
                parts += run if growth > 0 else [part[::-1] for part in reversed(run)]
        nodes = parts[0] if len(parts) == 1 else list(dict.fromkeys(itertools.chain(*parts)))
        if len(record.scores) == n_before:
            ledger.note_idle(max(len(nodes), 1) if is_repeat else 0)
        return Ranked(record, nodes, in_tie_order=in_tie_order)

    def _batches(self, operator: Operator) -> Iterator[Batch]:
        pool = self.pool
        for batch in self._fans(operator) if is_exchange(operator) else self._listings(operator):
            if pool is not None and isinstance(batch, Fan) and pool.issuperset(batch.base):
                batch = those(batch, map(pool.__contains__, batch.flips))
            elif pool is not None:
                batch = those(batch, map(pool.issuperset, batch))
            if self.where is not None:
                batch = those(batch, map(self.where, map(from_sorted, batch)))
            if batch.keys:
                yield batch

    def _listings(self, operator: Operator) -> Iterator[Batch]:
        if isinstance(operator, type) or not callable(getattr(operator, "children", None)):
            raise OptionTypeError(f"expand takes operators such as Add(), not {operator!r}")
        space, rng, parent = self.ledger.space, self.ledger.rng, self.parent[0]
        located = map(space.locate, operator.children(from_sorted(parent), space.n_features))
        allowed = (each for each in located if len(each[0]) in self.sizes and each[0] != parent)
        if self.sample is not None:
            listed = list(dict(allowed).items())
            allowed = (listed[i] for i in np.sort(rng.permutation(len(listed))[: self.sample]))
        while part := list(itertools.islice(allowed, LONGEST_LISTING)):
            yield Listing.of(part)

    def _fans(self, operator: Exchange) -> Iterator[Batch]:
        ledger, terms, (parent, parent_key) = self.ledger, self.ledger.space.terms, self.parent
        if len(parent) + operator.growth not in self.sizes:
            return
        if operator.growth > 0 and ledger.leaders.has_grown_enough(len(parent)):
            ledger.budget.stop("answer_rule")
        if self.sample is None:
            moves = operator.moves(parent, len(terms))
        else:
            moves = operator.sample_moves(parent, len(terms), self.sample, ledger.rng)
        for base, adds, flips in moves:
            key = parent_key if base is parent else ledger.space.key(base)
            keys = [key + terms[i] for i in flips] if adds else [key - terms[i] for i in flips]
            yield Fan(base, adds, flips, keys)


def _keeping(batches: list[tuple[int, Batch]], keys: set[int]) -> list[tuple[int, Batch]]:
    parts = ((at, those(batch, map(keys.__contains__, batch.keys))) for at, batch in batches)
    return [(at, part) for at, part in parts if part.keys]
