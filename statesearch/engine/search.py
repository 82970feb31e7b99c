"""What a strategy is given, and all that it may ask of the engine."""

import itertools
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from statesearch.engine.batch import Batch, Fan, Listing
from statesearch.engine.cache import ScoreCache
from statesearch.engine.ledger import Ledger
from statesearch.engine.operators import Exchange, Operator, is_exchange, name_of
from statesearch.engine.ranked import Frontier, Ranked
from statesearch.engine.record import NOWHERE, ROOT
from statesearch.engine.scorers import AnswerRule, Scorer, traits_of
from statesearch.engine.state import State
from statesearch.engine.subset import Positions, Subset, from_sorted, refuse_mask
from statesearch.engine.sweep import sweep
from statesearch.errors import OptionError, OptionTypeError, SearchError

SubsetLike = State | Iterable[int]

_LISTING = 4096  # Long inputs are taken in parts, so that a budget can end them.
_SIZES_PAST_CHOICE = 10
# Among fewer features, positions drawn with repeats could all be 0 or 1 by chance.
_FEWEST_TO_TELL_A_MASK = 10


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
        self.fewest = 0 if space.folding.required else 1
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
        self._growth_rule = growth_rule

    def evaluate(
        self, subset: SubsetLike, *, parent: State | None = None, operator: str = "move"
    ) -> State:
        """The subset's state. With a `parent`, the graph gets an edge labelled `operator`."""
        positions, key = self._locate(subset)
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
        located = map(self._locate, subsets)
        parent_keys = None if parents is None else (self._locate(each)[1] for each in parents)
        states: list[State] = []
        while part := list(itertools.islice(located, _LISTING)):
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
        ledger, record = self._ledger, self._record
        origin = self._node(state)
        parent, n_before = record.positions(origin), len(record.scores)
        low = self.fewest if overshoot else max(min(self.min_size, len(parent)), self.fewest)
        high = self.n_features if overshoot else max(self.max_size, len(parent))
        is_repeat = origin in record.expanded
        record.expanded[origin] = None

        runs: list[tuple[int, list[int]]] = []
        for operator in operators:
            nodes: list[int] = []
            for batch in self._children(operator, parent, low, high, sample):
                if where is not None:
                    batch = batch.take([i for i, at in enumerate(batch) if where(from_sorted(at))])
                if batch.keys:
                    nodes += ledger.resolve(batch, origin, name_of(operator))
            growth = operator.growth if is_exchange(operator) else 0
            # Additions come in ascending order of their subsets, and removals in descending.
            runs.append((growth, nodes[::-1] if growth < 0 else nodes))

        growths = {growth for growth, _ in runs}
        in_tie_order = len(growths) == len(runs) and 0 not in growths
        children = [node for _, nodes in sorted(runs) for node in nodes]
        if len(record.scores) == n_before:
            ledger.note_idle(max(len(children), 1) if is_repeat else 0)
        distinct = children if in_tie_order else list(set(children))
        return Ranked(record, distinct, in_tie_order=in_tie_order)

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
        return self._space.admits(self._locate(subset)[0])

    def seen(self, subset: SubsetLike) -> bool:
        """Whether the subset has been scored. The empty root counts as seen."""
        return self._locate(subset)[1] in self._ledger.nodes

    def plan(self, n_subsets: int) -> None:
        """Say how many more subsets will be scored, for the progress bar.

        A search that could not end in a day, or fit in memory, is refused unless it has a budget.
        """
        # An evaluator's rule may end a growing search far sooner.
        if self._growth_rule is None or self.seen(self.full):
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

    def _locate(self, subset: SubsetLike) -> tuple[Positions, int]:
        """A subset's positions and key."""
        if isinstance(subset, State):
            subset = subset.subset
        if type(subset) is not Subset:
            if self.n_features >= _FEWEST_TO_TELL_A_MASK and isinstance(subset, list | np.ndarray):
                refuse_mask(list(subset), self.n_features, "the strategy's subset")
            subset = Subset(subset)
        positions = subset._positions
        if positions and positions[-1] >= self.n_features:
            raise SearchError(
                f"the strategy asked for {list(positions)}, which is outside the space: "
                f"positions run from 0 to search.n_features - 1 = {self.n_features - 1}"
            )
        return positions, self._space.key(positions)

    def _node(self, state: SubsetLike) -> int:
        key = self._locate(state)[1]
        if key not in self._ledger.nodes:
            self.evaluate(state)
        return self._ledger.nodes[key]

    def _resolve_linked(
        self, located: list[tuple[Positions, int]], parent_keys: list[int] | None, operator: str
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

    def _children(
        self, operator: Operator, parent: Positions, low: int, high: int, sample: int | None
    ) -> Iterator[Batch]:
        if is_exchange(operator):
            if low <= len(parent) + operator.growth <= high:
                yield from self._fans(operator, parent, sample)
            return
        if isinstance(operator, type) or not isinstance(operator, Operator):
            raise OptionTypeError(f"expand takes operators such as Add(), not {operator!r}")
        located = map(self._locate, operator.children(from_sorted(parent), self.n_features))
        allowed = (each for each in located if low <= len(each[0]) <= high and each[0] != parent)
        if sample is not None:
            listed = list(dict(allowed).items())
            allowed = (listed[i] for i in np.sort(self.rng.permutation(len(listed))[:sample]))
        while part := dict(itertools.islice(allowed, _LISTING)):
            yield Listing(list(part), list(part.values()))

    def _fans(self, operator: Exchange, parent: Positions, sample: int | None) -> Iterator[Fan]:
        if self._growth_rule is not None and operator.growth > 0:
            self._stop_if_grown_enough(self._growth_rule, len(parent))
        if sample is None:
            moves = operator.moves(parent, self.n_features)
        else:
            moves = operator.sample_moves(parent, self.n_features, sample, self.rng)
        terms = self._space.terms
        for base, adds, flips in moves:
            key = self._space.key(base)
            keys = [key + terms[i] for i in flips] if adds else [key - terms[i] for i in flips]
            yield Fan(base, adds, flips, keys)

    def _stop_if_grown_enough(self, rule: AnswerRule, size: int) -> None:
        """A monotone score rises for ever, so the evaluator's rule says when growth is useless."""
        ledger = self._ledger
        leaders = ledger.leaders.within_bounds()
        if len(leaders) > 1 and size >= max(ledger.leaders.by_size):
            choice = rule.choose([ledger.unfolded(node) for node in leaders])
            if size + self._space.folding.required_size - choice.size >= _SIZES_PAST_CHOICE:
                ledger.budget.stop("finished")
