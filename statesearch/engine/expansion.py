"""From a state to its children, scored and ranked; and the open list that they may go on."""

import functools
import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from statesearch.core.operators import Exchange, Operator, is_exchange, name_of
from statesearch.core.state import State
from statesearch.core.subset import Positions, Subset, from_sorted
from statesearch.engine.insight import Helper, Racing, shortlisted
from statesearch.engine.ledger import Ledger
from statesearch.engine.result.record import ROOT, Record, States
from statesearch.engine.space.batch import LONGEST_LISTING, Batch, Fan, Listing, those
from statesearch.engine.space.space import Located
from statesearch.errors import OptionTypeError

Labelled = tuple[str, Batch]  # With the name of the operator that made it.


class Ranked(States):
    """Recorded states, best first. Most callers want only the first, so it sorts on demand."""

    def __init__(self, record: Record, nodes: Sequence[int]) -> None:
        self._record, self._state, self._unsorted = record, record.state, nodes

    @functools.cached_property
    def nodes(self) -> Sequence[int]:  # type: ignore[override]
        return sorted(self._unsorted, key=self._rank)

    def __len__(self) -> int:
        return len(self._unsorted)

    def __getitem__(self, index: Any) -> Any:
        if index != 0 or not self:
            return super().__getitem__(index)
        nodes, scores = self._unsorted, self._record.scores
        top = max(map(scores.__getitem__, nodes))
        return self._state(min((at for at in nodes if scores[at] == top), key=self._rank))

    def __repr__(self) -> str:
        return repr(list(self))

    def _rank(self, node: int) -> tuple[float, int, Positions]:
        positions = self._record.positions(node)
        return -self._record.scores[node], len(positions), positions


class Frontier:
    """An open list that yields the best state first, and takes in each state only once.

    `Search.frontier` makes one. It is true while any state is open.
    """

    def __init__(self, record: Record, node_of: Callable[[State], int]) -> None:
        self._record = record
        self._node_of = node_of
        self._seen: set[int] = set()
        # A merge of sorted runs, so a child costs nothing until its better siblings are gone.
        self._heap: list[tuple[float, int, Positions, int, Iterator[int]]] = []

    def add(self, states: Iterable[State]) -> None:
        """Open those of the states that have never been open."""
        runs = [states.nodes] if isinstance(states, Ranked) else zip(map(self._node_of, states))
        for run in runs:
            unseen = list(itertools.filterfalse(self._seen.__contains__, run))
            self._seen.update(unseen)
            self._push_next(iter(unseen))

    def pop(self) -> State:
        """Close the best open state, and return it."""
        *_, node, run = heapq.heappop(self._heap)
        self._push_next(run)
        return self._record.state(node)

    def __bool__(self) -> bool:
        return bool(self._heap)

    def _push_next(self, run: Iterator[int]) -> None:
        if (node := next(run, None)) is not None:
            positions = self._record.positions(node)
            score = float("-inf") if node == ROOT else self._record.scores[node]
            heapq.heappush(self._heap, (-score, len(positions), positions, node, run))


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

        batches: Iterable[Labelled]
        batches = ((name_of(it), batch) for it in operators for batch in self._batches(it))
        if helper is not None:
            batches = list(batches)
            batches = _keeping(batches, shortlisted(helper, [it for _, it in batches], keep))
        if racing is not None:
            batches = list(batches)
            for name, batch in batches:
                if not ledger.leaders.by_size:  # Or a budget could end the search with no state.
                    ledger.resolve(batch.cut(0, 1), origin, name)
            batches = _keeping(batches, racing.survivors([it for _, it in batches]))
        parts = [ledger.resolve(batch, origin, name) for name, batch in batches]
        nodes = parts[0] if len(parts) == 1 else list(dict.fromkeys(itertools.chain(*parts)))
        if len(record.scores) == n_before:
            ledger.note_idle(max(len(nodes), 1) if is_repeat else 0)
        return Ranked(record, nodes)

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


def _keeping(batches: list[Labelled], keys: set[int]) -> list[Labelled]:
    parts = ((name, those(batch, map(keys.__contains__, batch.keys))) for name, batch in batches)
    return [(name, part) for name, part in parts if part.keys]
