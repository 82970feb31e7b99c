"""Every state scored, and every edge, in columns compact enough for millions."""

import bisect
import math
from array import array
from collections.abc import Callable, Iterator, Sequence, Set
from typing import Any, NamedTuple

import attrs

from statesearch.core.state import State
from statesearch.core.subset import NO_FLIP, Positions, flipped, from_sorted
from statesearch.engine.space.batch import Batch, Fan

ROOT = -1  # The node of the empty subset, which is never scored.
NOWHERE = -2  # The origin of a state that no other led to.

ROOT_STATE = State(from_sorted(()), -math.inf)


class Revisit(NamedTuple):
    """Edges to states that were already scored, made when the record held `clock` states."""

    source: int
    operator: str
    targets: "array[int]"
    clock: int


@attrs.define(eq=False)
class Record:
    """A node is a state's index in the order of scoring. Positions are the strategy's.

    Attributes:
        bases: With `flips`, each node's subset. All the children of a state share one base.
        flips: The position by which each subset differs from its base, or `NO_FLIP`.
        scores: Each node's score.
        origins: The node that first led to each node.
        operators: The operator by which it did.
        revisits: Edges to states that were already scored.
        expanded: The nodes that were expanded, in order.
        links: Edges between subsets that may have no node: the two ends, and the operator.
    """

    bases: list[Positions] = attrs.Factory(list)
    flips: "array[int]" = attrs.Factory(lambda: array("i"))
    scores: "array[float]" = attrs.Factory(lambda: array("d"))
    origins: "array[int]" = attrs.Factory(lambda: array("i"))
    operators: list[str] = attrs.Factory(list)
    revisits: list[Revisit] = attrs.Factory(list)
    expanded: dict[int, None] = attrs.Factory(dict)
    links: dict[tuple[Positions, Positions], str] = attrs.Factory(dict)

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def has_root(self) -> bool:
        """Whether the search set out from the empty subset, which then comes first in a graph."""
        sources = (each.source for each in self.revisits)
        return ROOT in self.expanded or ROOT in self.origins or ROOT in sources

    def append(
        self, batch: Batch, scores: list[float], origins: "array[int]", operator: str
    ) -> None:
        count = len(scores)
        if isinstance(batch, Fan):
            self.bases += [batch.base] * count
            self.flips.fromlist(batch.flips)
        else:
            self.bases += batch.subsets
            self.flips += array("i", [NO_FLIP]) * count
        self.origins += origins
        self.operators += [operator] * count
        self.scores.fromlist(scores)

    def revisit(self, source: int, operator: str, targets: list[int]) -> None:
        """Add edges to states that were scored before."""
        if source != NOWHERE and targets:
            self.revisits.append(Revisit(source, operator, array("i", targets), len(self)))

    def link(self, source: Positions, target: Positions, operator: str) -> None:
        if source != target:
            self.links.setdefault((source, target), operator)

    def recover(self) -> None:
        """Make the columns equally long after Ctrl-C, which may have cut an append short."""
        for column in (self.bases, self.flips, self.origins, self.operators):
            del column[len(self) :]

    def positions(self, node: int) -> Positions:
        return () if node == ROOT else flipped(self.bases[node], self.flips[node])

    def state(self, node: int) -> State:
        if node == ROOT:
            return ROOT_STATE
        positions = flipped(self.bases[node], self.flips[node])
        return State(from_sorted(positions), self.scores[node], len(positions))

    def lineage(self, node: int) -> list[int]:
        """The nodes up to this one, each after the one that first led to it."""
        nodes = []
        while node >= 0:
            nodes.append(node)
            node = self.origins[node]
        return nodes[::-1]

    def edges(self) -> Iterator[tuple[int, int, str]]:
        """Source, target and operator of each move, in the order made. Some may repeat."""
        start, last = 0, Revisit(NOWHERE, "", array("i"), len(self))
        for source, operator, targets, clock in [*self.revisits, last]:
            for node in range(start, min(clock, len(self))):
                if self.origins[node] != NOWHERE:
                    yield self.origins[node], node, self.operators[node]
            yield from ((source, target, operator) for target in targets)
            start = clock


class States(Sequence[State]):
    """The states of some nodes. Each is built when asked for."""

    def __init__(self, nodes: Sequence[int], state: Callable[[int], State]) -> None:
        self.nodes, self._state = nodes, state

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(map(self._state, self.nodes[index]))
        return self._state(self.nodes[index])

    def __iter__(self) -> Iterator[State]:
        return map(self._state, self.nodes)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sequence):
            return NotImplemented
        return len(self) == len(other) and all(a == b for a, b in zip(self, other, strict=True))

    def __repr__(self) -> str:
        return f"<{len(self):,} states>"


@attrs.frozen(eq=False)
class Nodes:
    """A record, with the nodes of its answer and of the best state of each size."""

    record: Record
    answer: int
    leaders: tuple[int, ...]

    def without(self, dropped: Set[int]) -> "Nodes":
        """A copy that lacks these nodes and their edges. The rest are numbered afresh."""
        old = self.record
        kept = [node for node in range(len(old)) if node not in dropped]
        number = {ROOT: ROOT} | {node: new for new, node in enumerate(kept)}
        record = Record(
            bases=[old.bases[node] for node in kept],
            flips=array("i", [old.flips[node] for node in kept]),
            scores=array("d", [old.scores[node] for node in kept]),
            origins=array("i", [number.get(old.origins[node], NOWHERE) for node in kept]),
            operators=[old.operators[node] for node in kept],
            expanded={number[node]: None for node in old.expanded if node in number},
            links=dict(old.links),
        )
        for source, operator, targets, clock in old.revisits:
            left = array("i", [number[node] for node in targets if node in number])
            if source in number and left:
                n_before = bisect.bisect_left(kept, clock)
                record.revisits.append(Revisit(number[source], operator, left, n_before))
        return Nodes(record, number[self.answer], tuple(number[node] for node in self.leaders))
