"""One HTML file that needs no network: the words are written here, and its scripts draw."""

import base64
import hashlib
import html
import importlib.metadata
import importlib.resources
import json
import math
import platform
import string
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs

from statesearch.analysis.assess.assessment import Assessment
from statesearch.engine.result.result import Result
from statesearch.files import PathLike, replacing
from statesearch.report import charts, tables
from statesearch.report.layout import lay_out
from statesearch.text import printable, score_label

VERSION = 1

_SCRIPTS = ("drawing.js", "charts.js", "graph.js")
_PACKAGES = ("statesearch", "numpy", "numba", "scipy", "scikit-learn")
_MOST_NAMES_OF_A_STATE = 60
_MOST_REASONS = 50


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
    count = f"{len(result.subset):,} of {len(result.feature_names):,} features"
    page = string.Template(_asset("page.html")).substitute(
        style=style,
        script=script,
        policy=f"default-src 'none'; img-src data:; style-src {_digest(style)}; "
        f"script-src {_digest(script)}",
        title=_text(f"{assessed.data.name}: {count}" if assessed else count),
        features="".join(_tag("li", name) for name in result.names_of(result.subset)),
        verdict=_verdict(assessed) if assessed else "",
        search="".join(_tag("p", line) for line in result.explain_fully()),
        reasons=_reasons(assessed) if assessed else "",
        command=_tag("pre", command) if command else "",
        settings=_table(["setting", "value"], _settings(result, assessed).items()),
        # No "<" is left that could end the script element, or open a comment in it.
        data=json.dumps(_drawn(found), allow_nan=False).replace("<", r"\u003c"),
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", newline="\n")


def _verdict(found: Assessment) -> str:
    scores = "".join(
        f"<div>{_tag('dt', label)}{_tag('dd', score)}</div>"
        for label, score in tables.held_out_scores(found)
    )
    lines = [*tables.recall_line(found), *found.explain_trust()]
    lines += [f"Note: {notice}." for notice in found.notices]
    return (
        f'<p class="verdict {found.finding}">{_text(found.verdict)}</p>'
        f'{_tag("h2", tables.held_out_heading(found))}<dl class="scores">{scores}</dl>'
        + "".join(_tag("p", line) for line in lines)
    )


def _reasons(found: Assessment) -> str:
    headings, rows = tables.reason_table(found)
    notes = tables.reason_notes(found)
    if len(rows) > _MOST_REASONS:
        notes.append(f"The {_MOST_REASONS} most needed are shown.")
    return string.Template(_asset("reasons.html")).substitute(
        more="".join(f" {note}" for note in notes), table=_table(headings, rows[:_MOST_REASONS])
    )


def _settings(result: Result, found: Assessment | None) -> dict[str, str]:
    shown = {"data": repr(found.data)} if found else {}
    if result.data is not None:
        shown["data fingerprint"] = result.data[:16]
    shown |= {"strategy": result.strategy, "evaluator": result.evaluator}
    shown |= {name: json.dumps(it, ensure_ascii=False) for name, it in result.settings.items()}
    if found:
        shown["held out"] = f"{found.tested_on}, predicted by {found.learner}"
    versions = [f"{name} {importlib.metadata.version(name)}" for name in _PACKAGES]
    return shown | {"versions": ", ".join([*versions, f"Python {platform.python_version()}"])}


def _drawn(found: Assessment | Result) -> Mapping[str, Any]:
    """What the scripts draw."""
    result = charts.result_of(found)
    progress = charts.progress_chart([charts.best_so_far(result, "")], result.metric)
    stability = None
    if isinstance(found, Assessment) and found.n_searches > 1:
        bars = [attrs.asdict(bar) for bar in charts.stability_bars(found)]
        stability = {"bars": bars, "n_folds": found.n_searches}
    return {
        "version": VERSION,
        "sizes": attrs.asdict(charts.size_chart(found)),
        "progress": attrs.asdict(progress),
        "stability": stability,
        "graph": _graph(result),
    }


def _graph(result: Result) -> Mapping[str, Any]:
    layout = lay_out(result)
    nodes: list[dict[str, Any]] = [
        attrs.asdict(node, filter=attrs.filters.exclude("subset"))
        | {
            "score": node.score if math.isfinite(node.score) else None,
            "features": node.subset.positions[:_MOST_NAMES_OF_A_STATE],
            "n_features": len(node.subset),
        }
        for node in layout.nodes
    ]
    named = {position for node in nodes for position in node["features"]}
    return attrs.asdict(layout, filter=attrs.filters.exclude("nodes")) | {
        "nodes": nodes,
        "names": {position: printable(result.feature_names[position]) for position in named},
        "metric": score_label(result.metric),
        "n_states": result.n_evaluations,
    }


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A heading that starts with ">" aligns its column to the right."""
    kinds = [' class="number"' * heading.startswith(">") for heading in headings]

    def row(tag: str, cells: Iterable[str]) -> str:
        pairs = zip(kinds, cells, strict=True)
        return f"<tr>{''.join(f'<{tag}{kind}>{_text(cell)}</{tag}>' for kind, cell in pairs)}</tr>"

    head = row("th", (heading.removeprefix(">") for heading in headings))
    return f"<table>{head}{''.join(row('td', cells) for cells in rows)}</table>"


def _tag(name: str, text: str) -> str:
    return f"<{name}>{_text(text)}</{name}>"


def _text(text: str) -> str:
    return html.escape(printable(text))


def _asset(name: str) -> str:
    return (importlib.resources.files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _digest(content: str) -> str:
    """The source expression by which the page's policy admits this content, and no other."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"
