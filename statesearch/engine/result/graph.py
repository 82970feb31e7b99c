"""The explored graph, and the network of its local optima: in networkx, and as files."""

import functools
import itertools
import json
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from scipy.sparse import coo_array, csgraph

from statesearch.arrays import Floats, Ints
from statesearch.core.operators import Operator, is_exchange, name_of
from statesearch.core.subset import Positions, from_sorted
from statesearch.engine.result.record import ROOT, Record
from statesearch.engine.space.batch import key_terms
from statesearch.engine.space.space import FeatureMap
from statesearch.output.files import PathLike, replacing, suffix_of
from statesearch.output.strict_json import json_score
from statesearch.output.text import printable

Moves = tuple[Ints, Ints]  # Sources and targets, as indices of subsets.


class Neighbourhood:
    """Distinct subsets of a strategy's positions, among which moves are looked up."""

    def __init__(self, subsets: Sequence[Positions], n_units: int) -> None:
        self.subsets, self._n_units = subsets, n_units

    def moves(self, operator: Operator) -> Moves:
        """Those of the operator's moves that end on one of the subsets."""
        if not is_exchange(operator) or operator.n > 1:
            return self._listed(operator)
        larger, smaller = self._removals
        if operator.adds and operator.removes:  # A swap apart, two subsets share a smaller one.
            shape = len(self.subsets), len(self.subsets) + len(smaller)
            leaves = coo_array((np.ones(len(larger), bool), (larger, smaller)), shape)
            first, second = (leaves @ leaves.T).nonzero()
            return first[first != second], second[first != second]
        larger, smaller = (each[smaller < len(self.subsets)] for each in (larger, smaller))
        return (larger, smaller) if operator.removes else (smaller, larger)

    def n_children(self, operator: Operator, index: int) -> int:
        """How many moves lead from a subset to any but the empty one."""
        subset = self.subsets[index]
        if is_exchange(operator):
            empties = len(subset) + operator.growth == 0
            return 0 if empties else operator.count(len(subset), self._n_units)
        return len(self._children(operator, subset) - {()})

    def _children(self, operator: Operator, subset: Positions) -> set[Positions]:
        children = operator.children(from_sorted(subset), self._n_units)
        return {tuple(sorted(child)) for child in children} - {subset}

    def _listed(self, operator: Operator) -> Moves:
        index_of = {subset: index for index, subset in enumerate(self.subsets)}
        pairs = (
            (source, index_of[child])
            for source, subset in enumerate(self.subsets)
            for child in sorted(self._children(operator, subset) & index_of.keys())
        )
        ends: Ints = np.fromiter(itertools.chain.from_iterable(pairs), np.intp)
        return ends[::2], ends[1::2]

    @functools.cached_property
    def _removals(self) -> Moves:
        """Every removal of one feature. The subsets that are not among ours get later numbers.

        Keys are bit masks. Past 60 features they are sums of random terms, so that with a million
        look-ups among a million subsets, the chance of one false move is below 1e-7.
        """
        terms = np.array([term % 2**64 for term in key_terms(self._n_units)], np.uint64)
        sizes = np.fromiter(map(len, self.subsets), np.intp)
        owners = np.repeat(np.arange(len(sizes)), sizes)
        held = terms[np.fromiter(itertools.chain.from_iterable(self.subsets), np.intp)]
        keys = np.zeros(len(sizes), np.uint64)
        np.add.at(keys, owners, held)
        _, first, inverse, _ = np.unique_all(np.append(keys, keys[owners] - held))
        return owners, first[inverse[len(keys) :]]


def build_graph(
    record: Record, feature_map: FeatureMap, answer: int, neighbours: Sequence[Operator] | None
) -> nx.DiGraph:
    """Attributes are plain scalars, since the GraphML and GEXF writers refuse others."""
    taken: dict[tuple[int, int], tuple[str, int]] = {}
    for step, (source, target, operator) in enumerate(record.edges(), 1):
        taken.setdefault((source, target), (operator, step))
    expanded = record.expanded.keys() | {source for source, _ in taken}
    lineage = record.lineage(answer)
    on_path = {*lineage, record.origins[lineage[0]]}

    graph, describe, shift = nx.DiGraph(), _describer(feature_map), int(record.has_root)
    for node in range(-shift, len(record)):
        facts = describe(record.positions(node), None if node == ROOT else record.scores[node])
        graph.add_node(node + shift, **facts, expanded=node in expanded, on_path=node in on_path)
    if neighbours is None:
        moves = {ends: operator for ends, (operator, _) in taken.items()}
    else:
        moves = _possible_moves(record, len(feature_map.units), neighbours)
    for (source, target), operator in moves.items():
        facts = {"operator": printable(operator)}
        if source != ROOT and math.isfinite(gain := record.scores[target] - record.scores[source]):
            facts["gain"] = gain
        if (source, target) in taken:
            facts["step"] = taken[source, target][1]
        graph.add_edge(source + shift, target + shift, **facts)
    if record.links and neighbours is None:
        _add_links(graph, record, feature_map)
    return graph


def _add_links(graph: nx.DiGraph, record: Record, feature_map: FeatureMap) -> None:
    """A subset that was never scored becomes a node with no score, after all the others."""
    shift = int(record.has_root)
    number = {record.positions(node): node + shift for node in range(-shift, len(record))}
    describe = _describer(feature_map)
    for ends, operator in record.links.items():
        for units in ends:
            if units not in number:
                number[units] = len(graph)
                graph.add_node(len(graph), **describe(units, None), expanded=False, on_path=False)
        source, target = map(number.__getitem__, ends)
        graph.nodes[source]["expanded"] = True
        if not graph.has_edge(source, target):
            graph.add_edge(source, target, operator=printable(operator))


def _describer(feature_map: FeatureMap) -> Callable[[Positions, float | None], dict[str, Any]]:
    """A function that gives a subset and any score as a node's attributes."""
    names = [printable(name) for name in feature_map.names]  # XML cannot hold control characters.
    numerals = list(map(str, range(len(names))))

    def describe(units: Positions, score: float | None) -> dict[str, Any]:
        positions, size = feature_map.to_user(units), len(units) + feature_map.required_size
        return {
            "features": ", ".join([names[position] for position in positions]),
            "positions": ",".join([numerals[position] for position in positions]),
            "size": size,
            "subset_size": size,  # Gephi takes `size` for that of the dot.
        } | ({} if score is None else {"score": score})

    return describe


def _possible_moves(
    record: Record, n_units: int, operators: Sequence[Operator]
) -> dict[tuple[int, int], str]:
    """The operator of each move between states. None leads to the root, which is no state."""
    first = ROOT if record.has_root else 0
    around = Neighbourhood([record.positions(node) for node in range(first, len(record))], n_units)
    moves: dict[tuple[int, int], str] = {}
    for operator in reversed(operators):
        sources, targets = ((each + first).tolist() for each in around.moves(operator))
        moves |= dict.fromkeys(zip(sources, targets, strict=True), name_of(operator))
    return {ends: name for ends, name in moves.items() if ends[1] != ROOT}


def write_graph(graph: nx.DiGraph, path: PathLike) -> None:
    """Write in the format that the file's extension names."""
    with replacing(path) as scratch:
        WRITERS[suffix_of(path, WRITERS, "graph")](graph, scratch)


def _write_node_link(graph: nx.DiGraph, path: Path) -> None:
    data = nx.node_link_data(graph, edges="edges")
    for node in data["nodes"]:
        if "score" in node:
            node["score"] = json_score(node["score"])
    path.write_text(json.dumps(data, allow_nan=False), encoding="utf-8")


def _write_dot(graph: nx.DiGraph, path: Path) -> None:
    # networkx's own writers need pydot or Graphviz, and let a name become markup.
    def listed(attributes: dict[str, Any]) -> str:
        return ", ".join(f'{name}="{_escape(value)}"' for name, value in attributes.items())

    with path.open("w", encoding="utf-8") as file:
        file.write("digraph {\n  node [shape=box];\n")
        for node, attributes in graph.nodes(data=True):
            label = _escape(attributes["features"]).replace("&", "&amp;") or "empty"
            if "score" in attributes:
                label += rf"\n{attributes['score']:.4g}"
            weight = ", penwidth=3" if attributes["on_path"] else ""
            file.write(f'  {node} [label="{label}", {listed(attributes)}{weight}];\n')
        for source, target, attributes in graph.edges(data=True):
            file.write(f"  {source} -> {target} [{listed(attributes)}];\n")
        file.write("}\n")


def _escape(value: object) -> str:
    return str(value).replace("\\", "\\\\").replace('"', '\\"')


WRITERS: dict[str, Callable[[nx.DiGraph, Path], None]] = {
    ".graphml": nx.write_graphml,
    ".gexf": nx.write_gexf,
    ".json": _write_node_link,
    ".dot": _write_dot,
    ".gv": _write_dot,
}


def build_optima(
    record: Record, feature_map: FeatureMap, operators: Sequence[Operator]
) -> nx.DiGraph:
    """Nodes come best first. Within this module, a state is known by its place in that order."""
    subsets = [record.positions(node) for node in range(len(record))]
    ranks = [(-score, len(each), each) for score, each in zip(record.scores, subsets, strict=True)]
    nodes = sorted(range(len(record)), key=ranks.__getitem__)
    scores = np.array(record.scores)[nodes]
    around = Neighbourhood([subsets[node] for node in nodes], len(feature_map.units))
    sources, targets = map(np.concatenate, zip(*map(around.moves, operators), strict=True))

    plateaus = _plateaus(scores, (sources, targets))
    ends = _ascend(scores, plateaus, (sources, targets))
    optima, basins = np.unique(ends, return_counts=True)
    widths = np.bincount(plateaus)[plateaus[optima]]
    unscored = _count_unscored(around, operators, plateaus, optima, (sources, targets))

    graph, describe = nx.DiGraph(), _describer(feature_map)
    numbers = np.array(nodes) + record.has_root
    for at, *counts in np.column_stack([optima, basins, widths, unscored]).tolist():
        facts = dict(zip(("basin", "plateau", "unscored"), counts, strict=True))
        graph.add_node(int(numbers[at]), **describe(around.subsets[at], float(scores[at])), **facts)
    sources, targets = ends[sources], ends[targets]
    rises = targets < sources
    pairs, counts = np.unique(sources[rises] * len(ends) + targets[rises], return_counts=True)
    worse, better = (numbers[each].tolist() for each in np.divmod(pairs, len(ends)))
    graph.add_weighted_edges_from(zip(worse, better, counts.tolist(), strict=True))
    return graph


def _plateaus(scores: Floats, moves: Moves) -> Ints:
    """A label shared by states that lead to each other by moves that keep the score."""
    sources, targets = moves
    level = scores[sources] == scores[targets]
    links = coo_array((level[level], (sources[level], targets[level])), shape=(len(scores),) * 2)
    return np.asarray(csgraph.connected_components(links.tocsr(), connection="strong")[1])


def _ascend(scores: Floats, plateaus: Ints, moves: Moves) -> Ints:
    """The optimum at which steepest ascent from each state ends.

    A state moves to its best higher neighbour. One that has none leaves its plateau by the best
    way out. If there is no way out, the plateau is an optimum, and its best state stands for it.
    """
    sources, targets = moves
    none = len(scores)

    def best(groups: Ints, states: Ints) -> Ints:
        found = np.full(none, none)
        np.minimum.at(found, groups, states)
        return found

    rises = scores[targets] > scores[sources]
    leaves = (scores[targets] >= scores[sources]) & (plateaus[targets] != plateaus[sources])
    step = best(sources[rises], targets[rises])
    step = np.where(step < none, step, best(plateaus[sources[leaves]], targets[leaves])[plateaus])
    step = np.where(step < none, step, best(plateaus, np.arange(none))[plateaus])
    while not np.array_equal(further := step[step], step):
        step = further
    return step


def _count_unscored(
    around: Neighbourhood, operators: Sequence[Operator], plateaus: Ints, optima: Ints, moves: Moves
) -> Ints:
    """For each optimum, the moves from its plateau to subsets that have no score."""
    sources, targets = moves
    is_filled = np.fromiter(map(bool, around.subsets), bool)
    missing = -np.bincount(plateaus[sources[is_filled[targets]]], minlength=len(plateaus))
    for state in np.flatnonzero(np.isin(plateaus, plateaus[optima])).tolist():
        missing[plateaus[state]] += sum(around.n_children(each, state) for each in operators)
    return missing[plateaus[optima]]
