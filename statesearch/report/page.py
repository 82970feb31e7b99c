"""One HTML file that needs no network. `sections` writes its words, and its scripts draw."""

import base64
import hashlib
import importlib.resources
import json
import math
import string
from collections.abc import Mapping
from typing import Any

import attrs

from statesearch.analysis.assess.assessment import Assessment
from statesearch.engine.result.result import Result
from statesearch.output.files import PathLike, replacing
from statesearch.output.text import printable
from statesearch.report import charts, labels, sections
from statesearch.report.layout import lay_out
from statesearch.report.markup import text
from statesearch.report.sections import size_table

VERSION = 2

_SCRIPTS = ("drawing.js", "charts.js", "graph.js", "stepper.js")
_MOST_NAMES = 100_000  # Shared out among the states that are drawn.


def write_report(found: Assessment | Result, path: PathLike, *, command: str | None = None) -> None:
    """Write the verdict, the charts, the explored graph and the settings as one HTML page.

    Args:
        found: What `assess`, `select` or `maximize` returned.
        path: The file.
        command: The command that repeats the run, to be shown with the settings.
    """
    result = charts.result_of(found)
    assessed = found if isinstance(found, Assessment) else None
    style, script = _asset("page.css"), "\n".join(map(_asset, _SCRIPTS))
    page = string.Template(_asset("page.html")).substitute(
        style=style,
        script=script,
        policy=f"default-src 'none'; img-src data:; style-src {_digest(style)}; "
        f"script-src {_digest(script)}",
        title=text(sections.title(result, assessed)),
        features=sections.features(result, assessed),
        summary=sections.summary(result, assessed),
        held_out_sizes=sections.held_out_sizes(assessed) if assessed else "",
        size_table=size_table(result, assessed),
        reasons=sections.reasons(assessed) if assessed else "",
        stability=sections.stability(assessed) if assessed else "",
        tried=sections.tried(result),
        reading=sections.reading(result),
        repeat=sections.repeat(result, assessed, command),
        # No "<" is left that could end the script element, or open a comment in it.
        data=json.dumps(_drawn(result, assessed), allow_nan=False).replace("<", r"\u003c"),
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", newline="\n")


def _drawn(result: Result, found: Assessment | None) -> Mapping[str, Any]:
    """What the scripts draw. A chart is known by the id of its figure."""
    drawn = {"front": charts.front_chart(result), "progress": charts.progress_chart([result])}
    if found:
        drawn["sizes"] = charts.size_chart(found)
    return {
        "version": VERSION,
        "charts": {name: attrs.asdict(chart) for name, chart in drawn.items()},
        "graph": _graph(result),
    }


def _graph(result: Result) -> Mapping[str, Any]:
    layout = lay_out(result)
    nodes: list[dict[str, Any]] = [
        attrs.asdict(node, filter=attrs.filters.exclude("subset"))
        | {
            "score": node.score if math.isfinite(node.score) else None,
            "features": node.subset.positions[: _MOST_NAMES // len(layout.nodes)],
            "n_features": len(node.subset),
        }
        for node in layout.nodes
    ]
    named = {position for node in nodes for position in node["features"]}
    return attrs.asdict(layout, filter=attrs.filters.exclude("nodes")) | {
        "nodes": nodes,
        "names": {position: printable(result.feature_names[position]) for position in named},
        "score_label": labels.own_label(result),
        "size_label": labels.size_label(result),
        "n_states": len(result.states),
    }


def _asset(name: str) -> str:
    return (importlib.resources.files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _digest(content: str) -> str:
    """The source expression by which the page's policy admits this content, and no other."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"
