"""What a search found, and all that it saw on the way."""

import functools
import html
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

import attrs

from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.engine.budget import StopReason
from statesearch.engine.result.record import Record
from statesearch.engine.space.feature_map import FeatureMap
from statesearch.errors import import_extra
from statesearch.files import PathLike
from statesearch.strict_json import json_score
from statesearch.text import printable, score_label

if TYPE_CHECKING:
    import networkx
    import pandas

_WHY: dict[StopReason, str] = {
    "finished": "the strategy finished",
    "max_evaluations": "max_evaluations was spent",
    "max_seconds": "max_seconds was spent",
    "target_score": "target_score was reached",
    "callback": "the callback asked it to",
    "stalled": "the strategy stalled, asking only for subsets already scored",
    "interrupted": "it was interrupted",
}


class States(Sequence[State]):
    """Every state that a search recorded, in the order of scoring. Each is built when asked for."""

    def __init__(self, record: Record, feature_map: FeatureMap) -> None:
        self._record = record
        self._folding = feature_map

    def __len__(self) -> int:
        return len(self._record)

    @overload
    def __getitem__(self, index: int) -> State: ...
    @overload
    def __getitem__(self, index: slice) -> list[State]: ...
    def __getitem__(self, index: int | slice) -> State | list[State]:
        nodes = range(len(self))
        if isinstance(index, slice):
            return [self._state(node) for node in nodes[index]]
        return self._state(nodes[index])

    def __iter__(self) -> Iterator[State]:
        return map(self._state, range(len(self)))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sequence):
            return NotImplemented
        return len(self) == len(other) and all(a == b for a, b in zip(self, other, strict=True))

    def __repr__(self) -> str:
        return f"<{len(self):,} states>"

    def _state(self, node: int) -> State:
        return self._folding.unfold_state(self._record.state(node))


@attrs.frozen(kw_only=True, eq=False, repr=False, slots=False)
class Result:
    """The answer of a search, with every state that it scored.

    Attributes:
        stopped: Why the search ended: `finished`, `max_evaluations`, `max_seconds`,
            `target_score`, `callback`, `stalled` or `interrupted`.
        optimal: Whether the search proved that no subset within bounds scores higher.
        n_abandoned: Subsets of a large exhaustive search that could not win. They count as
            evaluations, but have no state.
        curve: The number of evaluations at each rise of the best score, with that score.
        metric: The name of the score.
        rule: How the answer was picked, if a tolerance or the evaluator's own rule applied.
        penalty: What was subtracted from the answer's score.
        strategy: The strategy's spec.
        evaluator: The evaluator's spec.
        data: The fingerprint of the data set; None after `maximize`.
        settings: The keywords that shaped the search.
        seconds: How long it took.
    """

    record: Record
    feature_map: FeatureMap
    answer: int
    leaders: tuple[int, ...]
    stopped: StopReason
    optimal: bool
    n_abandoned: int
    curve: tuple[tuple[int, float], ...]
    metric: str
    rule: str | None
    penalty: float
    strategy: str
    evaluator: str
    data: str | None
    settings: Mapping[str, Any]
    seconds: float

    @functools.cached_property
    def states(self) -> Sequence[State]:
        """Every state scored, in order."""
        return States(self.record, self.feature_map)

    @property
    def subset(self) -> Subset:
        """The answer."""
        return self.states[self.answer].subset

    @property
    def indices(self) -> list[int]:
        """The answer's positions among the features, ascending, from 0."""
        return list(self.subset)

    @property
    def features(self) -> list[str]:
        """The answer's features, by name."""
        return self.names_of(self.subset)

    @property
    def score(self) -> float:
        """The answer's score. On data it is optimistic, being the best of many tries."""
        return self.record.scores[self.answer]

    @property
    def n_evaluations(self) -> int:
        """How many distinct subsets were scored, replayed from a journal, or abandoned."""
        return len(self.record) + self.n_abandoned

    @property
    def by_size(self) -> dict[int, State]:
        """The best state of each size that was scored, of those that `accept` takes."""
        return {(state := self.states[node]).size: state for node in self.leaders}

    @property
    def path(self) -> list[State]:
        """The states up to the answer, each after the one that first led to it."""
        return [self.states[node] for node in self.record.lineage(self.answer)]

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The names of all the features, chosen or not."""
        return self.feature_map.names

    def names_of(self, subset: Subset) -> list[str]:
        """The names of a subset's features."""
        return [self.feature_map.names[position] for position in subset]

    def graph(self) -> "networkx.DiGraph":
        """The explored graph. Nodes are integers in the order of scoring."""
        from statesearch.engine.result.graph import build_graph

        return build_graph(self.record, self.feature_map, self.answer)

    def write_graph(self, path: PathLike) -> None:
        """Write the graph as `.graphml`, `.gexf`, `.json` (node-link) or `.dot`."""
        from statesearch.engine.result.graph import write_graph

        write_graph(self.graph(), path)

    def save(self, path: PathLike) -> None:
        """Write the whole result as versioned JSON."""
        from statesearch.engine.result.storage import write_fields

        write_fields(attrs.asdict(self, recurse=False), path)

    @classmethod
    def load(cls, path: PathLike) -> "Result":
        """Read what `save` wrote."""
        from statesearch.engine.result.storage import read_fields

        return cls(**read_fields(path))

    def to_frame(self) -> "pandas.DataFrame":
        """Every state as a row of a pandas data frame."""
        on_path = set(self.record.lineage(self.answer))
        rows = [
            (tuple(self.names_of(each.subset)), each.subset.positions, each.size, each.score)
            for each in self.states
        ]
        frame = import_extra("pandas", "frames").DataFrame
        return frame(rows, columns=["features", "indices", "size", "score"]).assign(
            on_path=[node in on_path for node in range(len(rows))]
        )

    def summary(self) -> dict[str, Any]:
        """The answer, the best of each size and the path, as strict JSON values."""

        def plain(state: State) -> dict[str, Any]:
            return {
                "features": self.names_of(state.subset),
                "indices": list(state.subset),
                "size": state.size,
                "score": json_score(state.score),
            }

        facts = ("metric", "n_evaluations", "n_abandoned", "stopped", "optimal", "rule", "penalty")
        setup = ("strategy", "evaluator", "settings", "seconds")
        return {
            **plain(self.states[self.answer]),
            **{name: getattr(self, name) for name in facts + setup},
            "by_size": {str(size): plain(state) for size, state in self.by_size.items()},
            "path": [plain(state) for state in self.path],
        }

    def explain(self) -> list[str]:
        """Sentences on the score, on why the search stopped, and on how the answer was picked."""
        score = f"{score_label(self.metric)} {self.score:.4f}"
        if self.penalty:
            score += f" after a penalty of {self.penalty:g}"
        count = f"{self.n_evaluations:,} subset{'s' * (self.n_evaluations != 1)}"
        abandoned = f" ({self.n_abandoned:,} abandoned as unable to win)" * bool(self.n_abandoned)
        lines = [
            f"Best {score}."
            if self.data is None
            else f"Search's own score: {score} (optimistic: the search saw these rows).",
            f"Stopped after {count}{abandoned} in {self.seconds:.2f} s: {_WHY[self.stopped]}.",
        ]
        if self.rule:
            lines.append(f"The answer is {self.rule}.")
        if self.optimal:
            lines.append("Optimal: no subset within bounds scores higher.")
        return lines

    def __repr__(self) -> str:
        return "\n".join([self._headline(), *self.explain()])

    def _repr_html_(self) -> str:
        sentences = "<br>".join(map(html.escape, self.explain()))
        rows = "".join(
            f"<tr{' style=font-weight:bold' * (state.subset == self.subset)}>"
            f"<td>{size}</td><td>{state.score:.4f}</td><td style=text-align:left>"
            f"{html.escape(', '.join(self.names_of(state.subset)))}</td></tr>"
            for size, state in self.by_size.items()
        )
        return (
            f"<p><b>{html.escape(self._headline())}</b><br>{sentences}</p><table><tr><th>size</th>"
            f"<th>score</th><th style=text-align:left>best subset</th></tr>{rows}</table>"
        )

    def _headline(self) -> str:
        chosen = printable(", ".join(self.features))
        return f"{len(self.subset)} of {len(self.feature_names):,} features: {chosen}"
