"""States in order, best first: the children of an expansion, and the open list of a search."""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import overload

import numpy as np

from statesearch.core.state import State
from statesearch.core.subset import Positions
from statesearch.engine.result.record import ROOT, Record

_FEW = 50  # Up to so many, Python finds the highest score sooner than NumPy does.


class Ranked(Sequence[State]):
    """Recorded states, best first. Most callers want only the first, so it sorts on demand."""

    __slots__ = ("_in_tie_order", "_is_sorted", "_nodes", "_record")

    def __init__(self, record: Record, nodes: Sequence[int], *, in_tie_order: bool) -> None:
        self._record = record
        self._nodes = nodes
        self._in_tie_order = in_tie_order
        self._is_sorted = len(nodes) < 2

    @property
    def nodes(self) -> Sequence[int]:
        if not self._is_sorted:
            nodes = self._nodes if self._in_tie_order else sorted(self._nodes, key=self._tie_rank)
            # Stable, so equal scores stay in tie order.
            self._nodes = sorted(nodes, key=self._record.scores.__getitem__, reverse=True)
            self._is_sorted = True
        return self._nodes

    def __len__(self) -> int:
        return len(self._nodes)

    @overload
    def __getitem__(self, index: int) -> State: ...
    @overload
    def __getitem__(self, index: slice) -> list[State]: ...
    def __getitem__(self, index: int | slice) -> State | list[State]:
        if isinstance(index, slice):
            return [self._record.state(node) for node in self.nodes[index]]
        if index == 0 and not self._is_sorted:
            return self._record.state(self._first())
        return self._record.state(self.nodes[index])

    def __iter__(self) -> Iterator[State]:
        return map(self._record.state, self.nodes)

    def __repr__(self) -> str:
        return repr(list(self))

    def _first(self) -> int:
        nodes, scores = self._nodes, self._record.scores
        if not self._in_tie_order:
            top = max(map(scores.__getitem__, nodes))
            return min((node for node in nodes if scores[node] == top), key=self._tie_rank)
        if len(nodes) > _FEW and isinstance(nodes, range):
            low = min(nodes[0], nodes[-1])
            return nodes[np.frombuffer(scores[low : low + len(nodes)])[:: nodes.step].argmax()]
        return max(nodes, key=scores.__getitem__)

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
        if isinstance(states, Ranked):
            self._add_run(states.nodes)
        else:
            for state in states:
                self._add_run([self._node_of(state)])

    def pop(self) -> State:
        """Close the best open state, and return it."""
        *_, node, run = heapq.heappop(self._heap)
        self._push_next(run)
        return self._record.state(node)

    def __bool__(self) -> bool:
        return bool(self._heap)

    def _add_run(self, nodes: Sequence[int]) -> None:
        seen = self._seen
        unseen = list(itertools.filterfalse(seen.__contains__, nodes))
        seen.update(unseen)
        self._push_next(iter(unseen))

    def _push_next(self, run: Iterator[int]) -> None:
        if (node := next(run, None)) is not None:
            positions = self._record.positions(node)
            score = float("-inf") if node == ROOT else self._record.scores[node]
            heapq.heappush(self._heap, (-score, len(positions), positions, node, run))
