"""A result's fields as versioned JSON. docs/formats.md gives the layout."""

import json
from array import array
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from statesearch.core.subset import NO_FLIP
from statesearch.engine.result.reading import Reading
from statesearch.engine.result.record import NOWHERE, ROOT, Nodes, Record, Revisit
from statesearch.engine.space.space import FeatureMap
from statesearch.errors import DataError, FileError, MissingFileError
from statesearch.output.files import PathLike, replacing
from statesearch.output.strict_json import json_score, json_scores, json_values

FORMAT = "statesearch-result"
VERSION = 3

# The fields that are JSON values as they stand. A summary has them too.
FACTS = (
    *("metric", "n_abandoned", "n_partial", "n_helper_evaluations", "stopped", "optimal"),
    *("covered", "rule", "penalty", "strategy", "evaluator", "settings", "seconds"),
    *("chosen_by", "extras"),
)


def write_fields(fields: Mapping[str, Any], nodes: Nodes, path: PathLike) -> None:
    record, feature_map, reading = nodes.record, fields["feature_map"], fields["reading"]
    bases = {base: number for number, base in enumerate(dict.fromkeys(record.bases))}
    document = {
        "format": FORMAT,
        "version": VERSION,
        **{name: fields[name] for name in (*FACTS, "data")},
        "tried": json_values(fields["tried"]),
        "reading": reading and reading.summary(),
        "answer": nodes.answer,
        "leaders": nodes.leaders,
        "curve": [[count, json_score(score)] for count, score in fields["curve"]],
        "names": feature_map.names,
        "units": feature_map.units,
        "required": feature_map.required,
        "required_size": feature_map.required_size,
        "bases": list(bases),
        "states": {
            "base": [bases[base] for base in record.bases],
            "flip": record.flips.tolist(),
            "score": json_scores(record.scores),
            "origin": record.origins.tolist(),
            "operator": record.operators,
        },
        "revisits": [[node, name, to.tolist(), at] for node, name, to, at in record.revisits],
        "expanded": list(record.expanded),
        "links": [[*ends, operator] for ends, operator in record.links.items()],
    }
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(document, allow_nan=False), encoding="utf-8")


def read_fields(path: PathLike) -> dict[str, Any]:
    try:
        document = json.loads(Path(path).read_bytes())
    except OSError as error:
        kind = MissingFileError if isinstance(error, FileNotFoundError) else FileError
        raise kind(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not a saved result, or is cut short: {error}") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise DataError(f"{path} is not a saved result; Result.save and --save write those")
    if document.get("version") not in range(1, VERSION + 1):
        raise DataError(
            f"{path} has format version {document.get('version')}, and this statesearch reads "
            f"versions 1 to {VERSION}; upgrade statesearch"
        )
    try:
        if document["version"] < 2:
            document = _from_version_1(document)
        if document["version"] < 3:
            document |= {"extras": {}, "links": []}
        return _fields_of(document)
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        raise DataError(f"the saved result {path} is damaged: {error!r}") from error


def _from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    added: dict[str, Any] = {"n_partial": 0, "n_helper_evaluations": 0, "chosen_by": None}
    # Version 1 did not note when a state was revisited: take the earliest time that is possible.
    clock, revisits = 0, []
    for source, operator, targets in document["revisits"]:
        clock = max(clock, source + 1, max(targets) + 1)
        revisits.append([source, operator, targets, clock])
    changed = {"covered": document["optimal"], "reading": None, "revisits": revisits}
    return document | added | changed | {"tried": []}


def _fields_of(document: dict[str, Any]) -> dict[str, Any]:
    bases, states = [tuple(base) for base in document["bases"]], document["states"]
    record = Record(
        bases=[bases[number] for number in states["base"]],
        flips=array("i", states["flip"]),
        scores=array("d", map(float, states["score"])),
        origins=array("i", states["origin"]),
        operators=list(map(str, states["operator"])),
        revisits=[
            Revisit(node, str(name), array("i", to), clock)
            for node, name, to, clock in document["revisits"]
        ],
        expanded=dict.fromkeys(document["expanded"]),
        links={(tuple(a), tuple(b)): str(operator) for a, b, operator in document["links"]},
    )
    feature_map = FeatureMap(
        names=tuple(map(str, document["names"])),
        units=tuple(map(tuple, document["units"])),
        required=tuple(document["required"]),
        required_size=int(document["required_size"]),
    )
    _check_references(record, feature_map, [document["answer"], *document["leaders"]])
    return {
        **{name: document[name] for name in (*FACTS, "data")},
        "nodes": Nodes(record, document["answer"], tuple(document["leaders"])),
        "feature_map": feature_map,
        "tried": tuple(map(dict, document["tried"])),
        "reading": document["reading"] and Reading.from_summary(document["reading"]),
        "curve": tuple((count, float(score)) for count, score in document["curve"]),
    }


def _check_references(record: Record, feature_map: FeatureMap, leaders: list[int]) -> None:
    """Refuse now what would otherwise fail, or loop, when the result is used."""
    columns = (record.bases, record.flips, record.origins, record.operators)
    if any(len(column) != len(record) for column in columns):
        raise ValueError("the states' columns differ in length")
    if any(not NOWHERE <= origin < node for node, origin in enumerate(record.origins)):
        raise ValueError("a state comes before its origin")
    n_units = len(feature_map.units)
    references: list[tuple[Iterable[Any], range]] = [
        (leaders, range(len(record))),
        (record.flips, range(NO_FLIP, n_units)),
        (chain(*set(record.bases).union(*record.links)), range(n_units)),
        (chain(*feature_map.units, feature_map.required), range(len(feature_map.names))),
        ([each.source for each in record.revisits], range(ROOT, len(record))),
        ([node for each in record.revisits for node in each.targets], range(len(record))),
        ([each.clock for each in record.revisits], range(len(record) + 1)),
    ]
    if not all(type(i) is int and i in allowed for found, allowed in references for i in found):
        raise ValueError("it refers to a state or feature that it does not hold")
