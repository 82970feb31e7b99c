"""The explored graph, as a networkx graph and as a file."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import networkx as nx

from statesearch.engine.result.record import ROOT, Record
from statesearch.engine.space.feature_map import FeatureMap
from statesearch.errors import OptionError
from statesearch.files import PathLike, replacing
from statesearch.strict_json import json_score
from statesearch.text import printable


def build_graph(record: Record, feature_map: FeatureMap, answer: int) -> nx.DiGraph:
    """Attributes are plain scalars, since the GraphML and GEXF writers refuse others."""
    edges = list(record.edges())
    expanded = record.expanded.keys() | {source for source, _, _ in edges}
    lineage = record.lineage(answer)
    on_path, scores = set(lineage), record.scores
    names = [printable(name) for name in feature_map.names]  # XML cannot hold control characters.
    graph = nx.DiGraph()
    shift = int(ROOT in expanded)
    if shift:
        leads_to_answer = record.origins[lineage[0]] == ROOT
        graph.add_node(0, features="", size=0, expanded=True, on_path=leads_to_answer)
    for node in range(len(record)):
        units = record.positions(node)
        graph.add_node(
            node + shift,
            features=", ".join([names[position] for position in feature_map.to_user(units)]),
            size=len(units) + feature_map.required_size,
            score=scores[node],
            expanded=node in expanded,
            on_path=node in on_path,
        )
    for source, target, operator in edges:
        if not graph.has_edge(source + shift, target + shift):
            gain = math.inf if source == ROOT else scores[target] - scores[source]
            known = {"gain": gain} if math.isfinite(gain) else {}
            graph.add_edge(source + shift, target + shift, operator=printable(operator), **known)
    return graph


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
