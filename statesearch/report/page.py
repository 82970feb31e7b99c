"""One HTML file that needs no network: the answer, its details, and what the scripts draw."""

import base64
import hashlib
import importlib.metadata
import importlib.resources
import json
import math
import platform
import string
from collections.abc import Mapping
from typing import Any

import attrs

from statesearch.analysis.assess.answer import Answer
from statesearch.analysis.assess.assessment import Assessment
from statesearch.engine.result.result import Result
from statesearch.output.files import PathLike, replacing
from statesearch.output.markup import Markup, paragraphs, table, tag, text
from statesearch.output.text import printable
from statesearch.report import charts, labels, sections
from statesearch.report.layout import lay_out

VERSION = 3

_SCRIPTS = ("drawing.js", "charts.js", "graph.js", "stepper.js")
_PACKAGES = ("statesearch", "numpy", "numba", "scipy", "scikit-learn")
_MOST_NAMES = 100_000  # Shared out among the states that are drawn.
_MOST_SIZES, _ROOM_OF_A_SIZE = 64, 20_000


def write_report(found: Assessment | Result, path: PathLike, *, command: str | None = None) -> None:
    """Write the answer, the charts, the explored graph and the settings as one HTML page.

    Args:
        found: What `assess`, `select` or `maximize` returned.
        path: The file.
        command: The command that repeats the run, to be shown with the settings.
    """
    result = charts.result_of(found)
    assessed = found if isinstance(found, Assessment) else None
    answer = assessed.answer if assessed else Answer.of_search(result)
    drawn = {"sizes": charts.size_chart(found), "progress": charts.progress_chart([result])}
    values = {"version": VERSION, "graph": _graph(result)}
    values["charts"] = {name: attrs.asdict(chart) for name, chart in drawn.items()}
    style, script = _asset("page.css"), "\n".join(map(_asset, _SCRIPTS))
    page = string.Template(_asset("page.html")).substitute(
        style=style,
        script=script,
        policy=f"default-src 'none'; img-src data:; style-src {_digest(style)}; "
        f"script-src {_digest(script)}",
        title=text(f"{assessed.data.name}: {answer.count}" if assessed else answer.count),
        summary=_summary(answer, assessed),
        features=_features(answer, assessed.suspects if assessed else []),
        reasons=_section(sections.reasons(assessed), "reasons"),
        sizes=_section(sections.sizes(result, assessed, _MOST_SIZES, _ROOM_OF_A_SIZE), "by-size"),
        search=_section(sections.search(result, assessed), "search"),
        reading=_section(_reading(result), "reading"),
        command=tag("pre", command) if command else "",
        settings=table(["setting", "value"], _settings(result, assessed).items()),
        # No "<" is left that could end the script element, or open a comment in it.
        data=json.dumps(values, allow_nan=False).replace("<", r"\u003c"),
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", newline="\n")


def _summary(answer: Answer, found: Assessment | None) -> Markup:
    verdict = paragraphs([answer.verdict], kind=f"verdict {answer.tone}")
    if found is None:
        return verdict
    tiles = (map(tag, ("dt", "dd", "dd"), figure.cells()) for figure in answer.figures)
    scores = tag("dl", *(tag("div", *tile) for tile in tiles), kind="scores")
    lines = [answer.remark, *(f"Note: {notice}." for notice in found.notices)]
    return text(verdict, tag("h2", answer.tested), scores, paragraphs(lines))


def _features(answer: Answer, suspects: list[str]) -> Markup:
    lists = []
    for mark, features in answer.by_mark().items():
        names = (it.label() if it.members else it.name for it in features)
        items = (tag("li", name, kind="suspect" if name in suspects else "") for name in names)
        lists += [tag("h3", mark) if mark else "", tag("ul", *items, kind="names", title=mark)]
    notes = paragraphs(answer.on_confirmation(), kind="aside")
    return text(*lists, notes, paragraphs([answer.on_other_size()], kind="other-size"))


def _section(section: sections.Section, name: str) -> Markup:
    if not section.lines:
        return Markup()
    rows = table(*section.table) if section.table[1] else ""
    words = tag("h2", section.title), paragraphs(section.lines, "aside")
    return tag("section", *words, rows, id=name)


def _reading(result: Result) -> sections.Section:
    if result.reading is None:
        return sections.Section()
    lines = attrs.evolve(result.reading, left_out={}).explain()
    rows = list(map(list, result.reading.left_out.items()))
    return sections.Section("What was read", lines, (["column left out", "why"], rows))


def _settings(result: Result, found: Assessment | None) -> dict[str, str]:
    shown = {"data": repr(found.data), "held-out learner": found.learner} if found else {}
    if result.data is not None:
        shown["data fingerprint"] = result.data[:16]
    shown |= {"strategy": result.strategy, "evaluator": result.evaluator}
    shown |= {name: json.dumps(it, ensure_ascii=False) for name, it in result.settings.items()}
    versions = [f"{name} {importlib.metadata.version(name)}" for name in _PACKAGES]
    return shown | {"versions": ", ".join([*versions, f"Python {platform.python_version()}"])}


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
