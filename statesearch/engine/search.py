"""What a strategy is given, and all that it may ask of the engine."""

import itertools
from array import array
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from statesearch.core.operators import Operator
from statesearch.core.scorers import AnswerRule, Scorer, traits_of
from statesearch.core.state import State
from statesearch.core.subset import Subset, from_sorted
from statesearch.engine.dispatch.cache import ScoreCache
from statesearch.engine.expansion import Expander
from statesearch.engine.frontier import Frontier
from statesearch.engine.ledger import Ledger
from statesearch.engine.result.record import NOWHERE, ROOT
from statesearch.engine.space.batch import LONGEST_LISTING, Listing
from statesearch.engine.space.space import Located, SubsetLike
from statesearch.engine.sweep import sweep
from statesearch.errors import OptionError, SearchError


@runtime_checkable
class Strategy(Protocol):
    """Decides which state to expand next. It keeps nothing between runs."""

    def run(self, search: "Search") -> State | None:
        """Search, and return the answer, or None to leave the choice to the engine."""


class Search:
    """One search, as its strategy sees it.

    Required, excluded and grouped features are already folded away, so positions and sizes here
    may differ from the user's. Any call may end the search by raising something that
    `except Exception` does not catch.

    Attributes:
        n_features: Positions run from 0 to one less than this, which is at least 1.
        min_size: The fewest features in an answer. It may be 0 if some are required.
        max_size: The most features in an answer, at least 1.
        fewest: The fewest features in any scored state: 1, or 0 if some are required.
        start: The user's starting subset; empty by default.
        full: The subset of all the features.
        rng: The only source of randomness that a strategy may use.
        monotone: Whether adding a feature is known never to lower the score.
    """

    def __init__(
        self,
        ledger: Ledger,
        scorer: Scorer,
        cache: ScoreCache | None,
        seed: int,
        *,
        needs_each_size: bool,
        growth_rule: AnswerRule | None,
    ) -> None:
        space = ledger.space
        self.n_features = space.n_features
        self.min_size = space.min_size
        self.max_size = space.max_size
        self.fewest = 0 if space.feature_map.required else 1
        self.start = from_sorted(space.start)
        self.full = from_sorted(tuple(range(space.n_features)))
        self.rng = np.random.default_rng(seed)
        self.monotone = traits_of(scorer).monotone and space.penalty is None
        self._ledger = ledger
        self._space = space
        self._record = ledger.record
        self._scorer = scorer
        self._cache = cache
        self._needs_each_size = needs_each_size
        self._expander = Expander(ledger, self.rng, growth_rule)

    def evaluate(
        self, subset: SubsetLike, *, parent: State | None = None, operator: str = "move"
    ) -> State:
        """The subset's state. With a `parent`, the graph gets an edge labelled `operator`."""
        positions, key = self._space.locate(subset)
        origin = NOWHERE if parent is None else self._node(parent)
        if (node := self._ledger.nodes.get(key)) is None:
            node = len(self._record.scores)
            listing = Listing([positions], [key], None, len(positions))
            self._ledger.score(listing, origin, operator)
        else:
            self._ledger.note_idle(1)
            if origin != NOWHERE and node not in (origin, ROOT):
                self._record.revisits.append((origin, operator, array("i", [node])))
        return self._record.state(node)

    def evaluate_many(
        self,
        subsets: Iterable[SubsetLike],
        *,
        parents: Iterable[SubsetLike] | None = None,
        operator: str = "move",
    ) -> list[State]:
        """The state of each subset, in the order given, scored as one batch.

        `parents` gives each subset an edge in the graph, from a subset scored before it.
        """
        located = map(self._space.locate, subsets)
        parent_keys = None if parents is None else (self._space.locate(each)[1] for each in parents)
        states: list[State] = []
        while part := list(itertools.islice(located, LONGEST_LISTING)):
            keys = None if parent_keys is None else list(itertools.islice(parent_keys, len(part)))
            states += map(self._record.state, self._resolve_linked(part, keys, operator))
        if not states:
            self._ledger.note_idle(1)
        return states

    def expand(
        self,
        state: State,
        *operators: Operator,
        where: Callable[[Subset], object] | None = None,
        overshoot: bool = False,
        sample: int | None = None,
    ) -> Sequence[State]:
        """The children of a state, scored as a batch, best first.

        Args:
            state: The parent.
            operators: What leads to the children.
            where: Leaves out, unscored, the children that it rejects.
            overshoot: Also take those that grow past `max_size` or shrink below `min_size`.
            sample: Try only this many of each operator's moves, drawn with `rng`.
        """
        if sample is not None and sample < 1:
            raise OptionError(f"sample must be at least 1, not {sample}")
        positions, key = parent = self._space.locate(state)
        if key not in self._ledger.nodes:
            self.evaluate(state)
        low = self.fewest if overshoot else max(min(self.min_size, len(positions)), self.fewest)
        high = self.n_features if overshoot else max(self.max_size, len(positions))
        return self._expander.expand(parent, operators, range(low, high + 1), where, sample)

    def frontier(self, states: Iterable[State] = ()) -> Frontier:
        """A new open list, with these states in it."""
        frontier = Frontier(self._record, self._node)
        frontier.add(states)
        return frontier

    @property
    def best(self) -> State | None:
        """The best state so far that may be the answer."""
        return self._ledger.leaders.state(self._ledger.leaders.best)

    @property
    def covered(self) -> bool:
        """Whether every subset of a size within bounds has been scored."""
        return self._ledger.has_covered_space()

    def best_of_size(self, size: int) -> State | None:
        """The best state so far of this size, of those that the user's `accept` takes."""
        return self._ledger.leaders.state(self._ledger.leaders.by_size.get(size))

    def within_bounds(self, subset: SubsetLike) -> bool:
        """Whether the subset may be the answer, by its size and the user's `accept`."""
        return self._space.admits(self._space.positions_of(subset))

    def seen(self, subset: SubsetLike) -> bool:
        """Whether the subset has been scored. The empty root counts as seen."""
        return self._space.locate(subset)[1] in self._ledger.nodes

    def plan(self, n_subsets: int) -> None:
        """Say how many more subsets will be scored, for the progress bar.

        A search that could not end in a day, or fit in memory, is refused unless it has a budget.
        """
        # An evaluator's rule may end a growing search far sooner.
        if self._expander.growth_rule is None or self.seen(self.full):
            self._ledger.budget.plan(n_subsets, recorded=True)

    def sweep(self, *, each_size: bool = True) -> None:
        """Cover every subset within bounds.

        In a large space, those that cannot be the best of their size (without `each_size`, the
        best of all) are abandoned, memory stays flat, and the search ends with the sweep.
        """
        sweep(self._ledger, self._scorer, self._cache, each_size=each_size or self._needs_each_size)

    def declare_optimal(self) -> None:
        """Say that no unscored subset within bounds can score higher than `best`."""
        if not self._ledger.budget.stopped:
            self._ledger.proved_optimal = True

    def _node(self, state: SubsetLike) -> int:
        key = self._space.locate(state)[1]
        if key not in self._ledger.nodes:
            self.evaluate(state)
        return self._ledger.nodes[key]

    def _resolve_linked(
        self, located: list[Located], parent_keys: list[int] | None, operator: str
    ) -> list[int]:
        if parent_keys is not None and len(parent_keys) != len(located):
            raise SearchError("evaluate_many needs one parent for each subset")
        ledger, nodes = self._ledger, self._ledger.nodes
        new: dict[int, int] = {}
        for index, (_, key) in enumerate(located):
            if key not in nodes and key not in new:
                parent = None if parent_keys is None else parent_keys[index]
                if parent is not None and parent not in nodes and parent not in new:
                    raise SearchError("a parent must be scored before its child")
                new[key] = index
        if new:
            subsets = [located[index][0] for index in new.values()]
            parents = parent_keys and [parent_keys[index] for index in new.values()]
            ledger.resolve(Listing(subsets, list(new), parents), operator=operator)
        else:
            ledger.note_idle(len(located))
        found = [nodes[key] for _, key in located]
        for index, parent in enumerate(parent_keys or ()):
            is_revisit = new.get(located[index][1]) != index and found[index] != ROOT
            if is_revisit and nodes.get(parent, found[index]) != found[index]:
                self._record.revisits.append((nodes[parent], operator, array("i", [found[index]])))
        return found
