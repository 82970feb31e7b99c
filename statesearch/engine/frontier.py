"""States in order, best first: the children of an expansion, and the open list of a search."""

import functools
import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from statesearch.core.state import State
from statesearch.core.subset import Positions
from statesearch.engine.result.record import ROOT, Record, States

_FEW = 50  # Up to so many, Python finds the highest score sooner than NumPy does.


class Ranked(States):
    """Recorded states, best first. Most callers want only the first, so it sorts on demand."""

    def __init__(self, record: Record, nodes: Sequence[int], *, in_tie_order: bool) -> None:
        self._record, self._state = record, record.state
        self._unsorted, self._in_tie_order = nodes, in_tie_order

    @functools.cached_property
    def nodes(self) -> Sequence[int]:  # type: ignore[override]
        nodes = self._unsorted if self._in_tie_order else sorted(self._unsorted, key=self._tie_rank)
        return sorted(nodes, key=self._record.scores.__getitem__, reverse=True)  # It is stable.

    def __len__(self) -> int:
        return len(self._unsorted)

    def __getitem__(self, index: Any) -> Any:
        if index != 0 or not self:
            return super().__getitem__(index)
        nodes, scores = self._unsorted, self._record.scores
        if isinstance(nodes, range) and len(nodes) > _FEW:  # Their scores adjoin.
            low = min(nodes[0], nodes[-1])
            first = nodes[np.frombuffer(scores[low : low + len(nodes)])[:: nodes.step].argmax()]
        else:
            first = max(nodes, key=scores.__getitem__)
        if not self._in_tie_order:
            first = min((at for at in nodes if scores[at] == scores[first]), key=self._tie_rank)
        return self._state(first)

    def __repr__(self) -> str:
        return repr(list(self))

    def _tie_rank(self, node: int) -> tuple[int, Positions]:
        positions = self._record.positions(node)
        return len(positions), positions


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
