"""What a search found, and all that it saw on the way."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from statesearch.core.operators import Operator
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.engine.budget import StopReason
from statesearch.engine.result.reading import Reading
from statesearch.engine.result.record import Nodes, States
from statesearch.engine.result.storage import FACTS, read_fields, write_fields
from statesearch.engine.space.constraints import build_space
from statesearch.engine.space.settings import FeatureKey, Name, Settings
from statesearch.engine.space.space import FeatureMap
from statesearch.errors import OptionError, import_extra
from statesearch.output.files import PathLike
from statesearch.output.markup import paragraphs, table, tag
from statesearch.output.strict_json import json_score, json_values
from statesearch.output.text import brief, count_of, name_list, printable, score_label
from statesearch.plugins.specs import make

if TYPE_CHECKING:
    import networkx
    import pandas

_WHY: dict[StopReason, str] = {
    "finished": "the strategy finished",
    "max_evaluations": "max_evaluations was spent",
    "max_seconds": "max_seconds was spent",
    "target_score": "target_score was reached",
    "callback": "the callback asked it to",
    "answer_rule": "larger subsets had long ceased to change the evaluator's choice",
    "stalled": "the strategy stalled, asking only for subsets already scored, or not feasible",
    "interrupted": "it was interrupted",
}
_MOST_SIZES_SHOWN = 30

Neighbours = str | Operator | Sequence[str | Operator]
Costs = Callable[[Subset], float] | float | Mapping[FeatureKey, float] | Iterable[float]


@attrs.frozen(kw_only=True, eq=False, repr=False, slots=False)
class Result:
    """The answer of a search, with every state that it scored.

    Attributes:
        stopped: Why the search ended: `finished`, `max_evaluations`, `max_seconds`,
            `target_score`, `callback`, `stalled` or `interrupted`.
        optimal: Whether the search proved that no subset within bounds scores higher.
        covered: Whether it proved that none scores higher than `top_score`. That holds also where
            a tolerance picked a lower answer.
        n_abandoned: Subsets of a large exhaustive search that could not win. They count as
            evaluations, but have no state.
        n_partial: Evaluations spent on details, races and subsearches, beside the states. A race
            counts one for each whole set of folds.
        n_helper_evaluations: Subsets that the strategy's helpers scored. No budget counts them.
        curve: The number of evaluations at each rise of the best score, with that score.
        metric: The name of the score.
        rule: How the answer was picked, if a tolerance or the evaluator's own rule applied.
        penalty: What was subtracted from the answer's score.
        strategy: The strategy's spec.
        evaluator: The evaluator's spec.
        data: The fingerprint of the data set; None after `maximize`.
        settings: The keywords that shaped the search.
        seconds: How long it took.
        reading: The target, and the rows and columns left out; None after `maximize`.
        chosen_by: How the strategy and the evaluator were picked, if that was left to `auto`.
        tried: What `auto` tried, with one dictionary for each candidate.
        extras: What the strategy told through `search.report`, as JSON values.
    """

    _nodes: Nodes
    feature_map: FeatureMap
    stopped: StopReason
    optimal: bool
    covered: bool
    n_abandoned: int
    n_partial: int = 0
    n_helper_evaluations: int = 0
    curve: tuple[tuple[int, float], ...]
    metric: str
    rule: str | None
    penalty: float
    strategy: str
    evaluator: str
    data: str | None
    settings: Mapping[str, Any]
    seconds: float
    reading: Reading | None = None
    chosen_by: str | None = None
    tried: Sequence[Mapping[str, Any]] = ()
    extras: Mapping[str, Any] = attrs.Factory(dict)

    @property
    def states(self) -> Sequence[State]:
        """Every state scored, in order."""
        record, to_user = self._nodes.record, self.feature_map.state_to_user
        return States(range(len(record)), lambda node: to_user(record.state(node)))

    @property
    def subset(self) -> Subset:
        """The answer."""
        return self.states[self._nodes.answer].subset

    @property
    def indices(self) -> list[int]:
        """The answer's positions among the features, ascending, from 0."""
        return list(self.subset)

    @property
    def features(self) -> list[Any]:
        """The answer's features by name, as a frame has them: `frame[result.features]` works."""
        keys = self.reading.keys if self.reading else {}
        chosen = (keys.get(name, name) for name in self.names_of(self.subset))
        return [Name(key) if type(key) is int else key for key in chosen]

    @property
    def score(self) -> float:
        """The answer's score. On data it is optimistic, being the best of many tries."""
        return self._nodes.record.scores[self._nodes.answer]

    @property
    def size(self) -> int:
        """How many features the answer has, where a feature group counts as one."""
        return self.states[self._nodes.answer].size

    @property
    def top_score(self) -> float:
        """The highest score within bounds. A tolerance may pick an answer below it."""
        return max([self.score, *(score for _, score in self.curve[-1:])])

    @property
    def n_evaluations(self) -> int:
        """What budgets count: subsets scored, replayed or abandoned, and `n_partial`."""
        return len(self._nodes.record) + self.n_abandoned + self.n_partial

    @property
    def by_size(self) -> dict[int, State]:
        """The best state of each size that was scored, of those that `accept` takes."""
        return {(state := self.states[node]).size: state for node in self._nodes.leaders}

    @property
    def front(self) -> list[State]:
        """The states that no other beats on both score and size, smallest first."""
        return pareto_front((state.size, state) for state in self.by_size.values())

    def front_by(
        self, cost: Costs, accept: Callable[[Subset], object] | None = None
    ) -> list[State]:
        """The states that no other beats on both score and cost, cheapest first.

        Args:
            cost: A cost for each feature, as `penalty` takes them, or a function of a subset.
            accept: The search's own `accept`, if it had one. A result keeps no function.
        """
        if accept is None and "accept" in self.settings:
            raise OptionError("this search had accept=, so give front_by the same function")
        cost_of = cost_function(cost, self.feature_names, self.settings.get("feature_groups"))
        states = (each for each in self.states if accept is None or accept(each.subset))
        return pareto_front((cost_of(state.subset), state) for state in states)

    @property
    def path(self) -> list[State]:
        """The states up to the answer, each after the one that first led to it."""
        return [self.states[node] for node in self._nodes.record.lineage(self._nodes.answer)]

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The names of all the features, chosen or not."""
        return self.feature_map.names

    def names_of(self, subset: Subset) -> list[str]:
        """The names of a subset's features."""
        return [self.feature_map.names[position] for position in subset]

    def graph(self, neighbours: Neighbours | None = None) -> "networkx.DiGraph":
        """The explored graph. Nodes are integers in the order of scoring.

        Args:
            neighbours: Operators, such as `"add+remove"`. The edges are then all their moves
                between the states, in place of the moves that the search made.
        """
        from statesearch.engine.result.graph import build_graph

        operators = None if neighbours is None else _operators(neighbours)
        return build_graph(self._nodes.record, self.feature_map, self._nodes.answer, operators)

    def local_optima(self, neighbours: Neighbours = "add+remove") -> "networkx.DiGraph":
        """The states at which steepest ascent among the scored states ends, the best first.

        A plateau with no way up is one optimum, and its best state stands for it. Nodes are
        numbered as in `graph`. An edge leads to each better optimum whose basin is a move away.
        """
        from statesearch.engine.result.graph import build_optima

        if self.n_abandoned:
            warnings.warn(
                f"this search kept no score for {self.n_abandoned:,} subsets, so these optima are "
                f"only those among its {len(self.states):,} states; an exhaustive search with "
                "accept=lambda subset: True keeps up to 2,097,152",
                stacklevel=2,
            )
        return build_optima(self._nodes.record, self.feature_map, _operators(neighbours))

    def write_graph(self, path: PathLike, neighbours: Neighbours | None = None) -> None:
        """Write the graph as `.graphml`, `.gexf`, `.json` (node-link) or `.dot`."""
        from statesearch.engine.result.graph import write_graph

        write_graph(self.graph(neighbours), path)

    def save(self, path: PathLike) -> None:
        """Write the whole result as versioned JSON."""
        write_fields(attrs.asdict(self, recurse=False), self._nodes, path)

    @classmethod
    def load(cls, path: PathLike) -> "Result":
        """Read what `save` wrote."""
        return cls(**read_fields(path))

    def to_frame(self) -> "pandas.DataFrame":
        """Every state as a row of a pandas data frame."""
        on_path = set(self._nodes.record.lineage(self._nodes.answer))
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

        return {
            **plain(self.states[self._nodes.answer]),
            "n_evaluations": self.n_evaluations,
            **{name: getattr(self, name) for name in FACTS},
            "tried": json_values(self.tried),
            "reading": self.reading and self.reading.summary(),
            "by_size": {str(size): plain(state) for size, state in self.by_size.items()},
            "front": [state.size for state in self.front],
            "path": [plain(state) for state in self.path],
        }

    def explain(self) -> list[str]:
        """Sentences on the score, on why the search stopped, and on how the answer was picked."""
        score = f"{score_label(self.metric)} {self.score:.4f}"
        if self.penalty:
            score += f" after a penalty of {self.penalty:g}"
        lines = [
            f"Best {score}."
            if self.data is None
            else f"Search's own score: {score} (optimistic: the search saw these rows).",
            f"Stopped after {self._work()} in {self.seconds:.2f} s: {_WHY[self.stopped]}.",
        ]
        if self.rule:
            lines.append(f"The answer is {self.rule}.")
        if self.optimal:
            lines.append("Optimal: no subset within bounds scores higher.")
        return lines

    def explain_fully(self) -> list[str]:
        """`explain`, then how the search was chosen, its `extras`, and what was read."""
        chosen_by = [self.chosen_by] if self.chosen_by else []
        extras = [f"The strategy's {name}: {brief(it)}" for name, it in self.extras.items()]
        reading = self.reading.explain() if self.reading else []
        return [*self.explain(), *chosen_by, *extras, *reading]

    def __repr__(self) -> str:
        return "\n".join(map(printable, [self._headline(), *self.explain_fully()]))

    def _repr_html_(self) -> str:
        nearest = sorted(self.by_size.values(), key=lambda state: abs(state.size - self.size))
        rows = [
            [str(it.size), f"{it.score:.4f}", name_list(self.names_of(it.subset), 120)]
            for it in sorted(nearest[:_MOST_SIZES_SHOWN], key=lambda state: state.size)
        ]
        sizes = table(["size", "score", "best subset"], rows)
        return tag("div", tag("b", self._headline()), paragraphs(self.explain_fully()), sizes)

    def _headline(self) -> str:
        chosen = name_list(self.names_of(self.subset))
        return f"{len(self.subset):,} of {len(self.feature_names):,} features: {chosen}"

    def _work(self) -> str:
        work = count_of(self.n_evaluations, "evaluation" if self.n_partial else "subset")
        parts = {
            "{:,} abandoned as unable to win": self.n_abandoned,
            "{:,} spent on details, races and subsearches": self.n_partial,
            "{:,} more by helpers": self.n_helper_evaluations,
        }
        asides = "; ".join(text.format(count) for text, count in parts.items() if count)
        return f"{work} ({asides})" if asides else work


def nodes_of(result: Result) -> Nodes:
    """A result's record and node numbers, for the code that draws it."""
    return result._nodes


def _operators(neighbours: Neighbours) -> list[Operator]:
    given = neighbours.split("+") if isinstance(neighbours, str) else neighbours
    made = [make("operator", each) for each in (given if isinstance(given, Sequence) else [given])]
    if not made:
        raise OptionError('neighbours is empty; name some operators, such as "add+remove"')
    return [each for index, each in enumerate(made) if each not in made[:index]]


def pareto_front(costed: Iterable[tuple[float, State]]) -> list[State]:
    """Cheapest first, each scoring above all before it. Ties go by the order of states."""
    front: list[State] = []
    for _, state in sorted(costed, key=lambda pair: (pair[0], pair[1].rank)):
        if not front or state.score > front[-1].score:
            front.append(state)
    return front


def cost_function(cost: Costs, names: Sequence[str], groups: Any) -> Callable[[Subset], float]:
    """From costs in any form that `penalty` takes. They are summed exactly, so that ties hold."""
    if callable(cost):
        return cost
    space = build_space(names, Settings(penalty=cost, feature_groups=groups))
    penalty, from_user = space.penalty, space.feature_map.from_user
    return lambda subset: 0.0 if penalty is None else float(penalty.of(from_user(subset.positions)))
