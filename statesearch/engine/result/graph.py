"""The explored graph, as a networkx graph and as a file."""

import json
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import networkx as nx

from statesearch.core.operators import Operator, name_of
from statesearch.engine.result.moves import Neighbourhood
from statesearch.engine.result.record import ROOT, Record
from statesearch.engine.space.feature_map import FeatureMap
from statesearch.errors import OptionError
from statesearch.output.files import PathLike, replacing
from statesearch.output.strict_json import json_score
from statesearch.output.text import printable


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

    graph, describe, shift = nx.DiGraph(), describer(record, feature_map), int(record.has_root)
    for node in range(-shift, len(record)):
        flags = {"expanded": node in expanded, "on_path": node in on_path}
        graph.add_node(node + shift, **describe(node), **flags)
    if neighbours is None:
        moves = {ends: operator for ends, (operator, _) in taken.items()}
    else:
        moves = _possible_moves(record, len(feature_map.units), neighbours)
    for (source, target), operator in moves.items():
        facts: dict[str, Any] = {"operator": printable(operator)}
        if source != ROOT and math.isfinite(gain := record.scores[target] - record.scores[source]):
            facts["gain"] = gain
        if (source, target) in taken:
            facts["step"] = taken[source, target][1]
        graph.add_edge(source + shift, target + shift, **facts)
    return graph


def describer(record: Record, feature_map: FeatureMap) -> Callable[[int], dict[str, Any]]:
    """A function that gives a node's subset and score, as attributes."""
    names = [printable(name) for name in feature_map.names]  # XML cannot hold control characters.
    numerals = list(map(str, range(len(names))))

    def describe(node: int) -> dict[str, Any]:
        if node == ROOT:
            return {"features": "", "positions": "", "size": 0, "subset_size": 0}
        units = record.positions(node)
        positions, size = feature_map.to_user(units), len(units) + feature_map.required_size
        return {
            "features": ", ".join([names[position] for position in positions]),
            "positions": ",".join([numerals[position] for position in positions]),
            "size": size,
            "subset_size": size,  # Gephi takes `size` for that of the dot.
            "score": record.scores[node],
        }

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


def check_graph_path(path: PathLike) -> None:
    """Refuse a file whose extension names no graph format."""
    if Path(path).suffix.lower() not in _WRITERS:
        raise OptionError(f"{path} names no graph format; end it with one of {', '.join(_WRITERS)}")


def write_graph(graph: nx.DiGraph, path: PathLike) -> None:
    """Write in the format that the file's extension names."""
    check_graph_path(path)
    with replacing(path) as scratch:
        _WRITERS[Path(path).suffix.lower()](graph, scratch)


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


_WRITERS: dict[str, Callable[[nx.DiGraph, Path], None]] = {
    ".graphml": nx.write_graphml,
    ".gexf": nx.write_gexf,
    ".json": _write_node_link,
    ".dot": _write_dot,
    ".gv": _write_dot,
}
