"""The part of the explored graph that fits a picture, in layers by size."""

import itertools
import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable

import attrs
import numpy as np

from statesearch.core.subset import Subset
from statesearch.engine.result.record import NOWHERE, ROOT, Record
from statesearch.engine.result.result import Result, nodes_of
from statesearch.report.labels import describe_move, short_moves

_MOST_LAYERS = 64
_MOST_IN_A_LAYER = 24
_FEW_STATES = 1000  # Up to this many, any state may be drawn if its layer has room.
_BEST_CHILDREN = 10
_MOST_LABELS = 34
_FEW_EDGES = 400  # Up to this many are all drawn; of more, only the first to each state.


@attrs.frozen
class Node:
    """A state that is drawn.

    Attributes:
        order: When it was scored, from 1; 0 for the empty root.
        shade: The share of the drawn states that score lower, counting equals as half.
        layer: The index of its size among those drawn.
        row: Its rank among the layer's nodes, the best first.
        parent: The index of the node that first led to it, or of that one's nearest drawn ancestor.
        move: How it differs from that parent.
    """

    order: int
    subset: Subset
    score: float
    shade: float
    layer: int
    row: int
    parent: int | None
    move: str
    expanded: bool
    on_path: bool


@attrs.frozen
class Step:
    """The expansion of a node that is drawn.

    Attributes:
        number: Its place among all expansions, from 1.
        children: The indices of those of its children that are drawn.
        n_scored: How many states there were when it ended.
    """

    node: int
    number: int
    children: list[int]
    n_children: int
    n_scored: int


@attrs.frozen
class Label:
    """A move on the path, written above the layer that it lands in. `place` counts layers."""

    node: int
    place: float
    text: str


@attrs.frozen
class Layout:
    """What is drawn.

    Attributes:
        sizes: The size of each layer.
        edges: The edges to draw beside that from each node's parent, as indices of nodes.
        key: The scores with the lightest, the middle and the darkest shade.
    """

    sizes: list[int]
    nodes: list[Node]
    edges: list[tuple[int, int]]
    answer: int
    steps: list[Step]
    n_expansions: int
    labels: list[Label]
    key: list[float]


def lay_out(result: Result) -> Layout:
    """Fill each layer with the path, then the expanded states, then their best children."""
    record, feature_map = nodes_of(result).record, result.feature_map
    children, path = _children(record), path_of(result)
    layers = _choose(result, children, path)
    placed = [
        (node, layer, row)
        for layer, nodes in enumerate(layers.values())
        for row, node in enumerate(nodes)
    ]
    index = {node: at for at, (node, _, _) in enumerate(placed)}
    subsets = {node: feature_map.state_to_user(record.state(node)).subset for node in index}
    scores = {node: record.state(node).score for node in index}
    ranked = sorted(filter(math.isfinite, scores.values())) or [0.0]
    on_path, nodes = set(path), []
    for node, layer, row in placed:
        parent = NOWHERE if node == ROOT else record.origins[node]
        while parent >= 0 and parent not in index:
            parent = record.origins[parent]
        lower = sum(rank(ranked, scores[node]) for rank in (bisect_left, bisect_right)) / 2
        move = describe_move(result, subsets[parent], subsets[node], 80) if parent in index else ""
        nodes.append(
            Node(
                order=node + 1,
                subset=subsets[node],
                score=scores[node],
                shade=lower / len(ranked),
                layer=layer,
                row=row,
                parent=index.get(parent),
                move=move,
                expanded=node in children,
                on_path=node in on_path,
            )
        )
    steps = _steps(children, index)
    edges = [(step.node, child) for step in steps for child in step.children]
    walked = [index[node] for node in path if node in index]
    return Layout(
        sizes=[size + feature_map.required_size for size in layers],
        nodes=nodes,
        edges=[(a, b) for a, b in edges if len(edges) <= _FEW_EDGES and nodes[b].parent != a],
        answer=index[path[-1]],
        steps=steps,
        n_expansions=len(children),
        labels=_labels(result, nodes, walked, len(layers)),
        key=[ranked[0], ranked[len(ranked) // 2], ranked[-1]],
    )


def path_of(result: Result) -> list[int]:
    """The nodes up to the answer, from the empty root if the search began there."""
    nodes = nodes_of(result)
    path = nodes.record.lineage(nodes.answer)
    return [ROOT, *path] if nodes.record.origins[path[0]] == ROOT else path


def _children(record: Record) -> dict[int, set[int]]:
    """The children of each expanded state, in the order of expansion."""
    children: defaultdict[int, set[int]] = defaultdict(set, {at: set() for at in record.expanded})
    for source, target, _ in record.edges():
        children[source].add(target)
    return dict(children)


def _choose(result: Result, children: dict[int, set[int]], path: list[int]) -> dict[int, list[int]]:
    """For each size that is drawn, its nodes, the best first."""
    record, on_path, answer = nodes_of(result).record, set(path), path[-1]
    scores = record.scores

    def best_first(some: Iterable[int]) -> list[int]:
        return sorted(some, key=lambda at: (at != ROOT and -scores[at], at not in on_path, at))

    is_small = len(record) <= _FEW_STATES
    expanded = best_first(children)
    promising = (child for at in expanded for child in best_first(children[at])[:_BEST_CHILDREN])
    by_priority = itertools.chain(
        [answer, *nodes_of(result).leaders],
        best_first(path),
        expanded,
        best_first(promising),
        best_first(at for at, origin in enumerate(record.origins) if is_small or origin == NOWHERE),
    )
    layers: defaultdict[int, list[int]] = defaultdict(list)
    for node in dict.fromkeys(by_priority):
        layer = layers[len(record.positions(node))]
        if len(layer) < _MOST_IN_A_LAYER:
            layer.append(node)
    sizes = sorted(layers)
    if len(sizes) > _MOST_LAYERS:
        ranks = np.geomspace(1, len(sizes), _MOST_LAYERS).round().astype(int)
        sizes = sorted({*(sizes[rank - 1] for rank in ranks), len(record.positions(answer))})
    return {size: best_first(layers[size]) for size in sizes}


def _steps(children: dict[int, set[int]], index: dict[int, int]) -> list[Step]:
    steps, n_scored = [], 0
    for number, (node, its) in enumerate(children.items(), 1):
        n_scored = max(n_scored, node + 1, max(its, default=0) + 1)
        if node in index:
            drawn = sorted(index[child] for child in its if child in index)
            steps.append(Step(index[node], number, drawn, len(its), n_scored))
    return steps


def _labels(result: Result, nodes: list[Node], path: list[int], n_layers: int) -> list[Label]:
    """The path's moves, numbered if it lands in some layer twice; none if they would overlap."""
    visits = Counter(nodes[at].layer for at in path[1:])
    most = max(visits.values(), default=1)
    if most * n_layers > _MOST_LABELS:
        return []
    moves = short_moves(result, [nodes[at].subset for at in path])
    labels, earlier = [], Counter[int]()
    for number, (at, text) in enumerate(zip(path[1:], moves, strict=True), 1):
        layer = nodes[at].layer
        place = layer + (earlier[layer] - (visits[layer] - 1) / 2) / most
        earlier[layer] += 1
        labels.append(Label(at, place, f"{number}: {text}" if most > 1 else text))
    return labels
