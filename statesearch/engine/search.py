"""What a strategy is given, and all that it may ask of the engine."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from statesearch.core.operators import Operator
from statesearch.core.scorers import Details
from statesearch.core.state import State
from statesearch.core.subset import Subset, from_sorted
from statesearch.engine.exact.sweep import can_bound, sweep
from statesearch.engine.expansion import Expansion, Frontier
from statesearch.engine.insight import DetailCache, Helper, Racing, make_helper
from statesearch.engine.ledger import Ledger
from statesearch.engine.result.record import States
from statesearch.engine.space.batch import LONGEST_LISTING
from statesearch.engine.space.space import SubsetLike, repaired
from statesearch.errors import OptionError, SearchError
from statesearch.output.strict_json import json_values
from statesearch.plugins.specs import make


@runtime_checkable
class Strategy(Protocol):
    """Decides which state to expand next. It keeps nothing between runs."""

    def run(self, search: "Search") -> State | None:
        """Search, and return the answer; or None for the best score, or the evaluator's rule."""


def make_strategy(strategy: str | Strategy) -> Strategy:
    """The strategy that a spec names. An object passes through."""
    made: Strategy = make("strategy", strategy)
    return made


class Search:
    """One search, as its strategy sees it.

    Required and excluded features are left out, and a group is one position, so positions and
    sizes here may differ from the user's. A subset that the user's `feasible` rejects is never
    scored: its state has minus infinity. Any call may end the search by raising something that
    `except Exception` does not catch.

    Attributes:
        n_features: Positions run from 0 to one less than this, which is at least 1.
        min_size: The fewest features in an answer. It is 0 if the user allows none, or if those
            that are required suffice.
        max_size: The most features in an answer, at least 1.
        fewest: The fewest features in any scored state: 1, or 0 if the empty subset has a score.
        start: The user's starting subset; empty by default.
        full: The subset of all the features.
        rng: The only source of randomness that a strategy may use.
        monotone: Whether adding a feature is known never to lower the score.
        data: The `Dataset` of this search's rows, so never a held-out one; None in `maximize`.
            It is read-only.
        n_folds: How many folds `fold_scores` has; 0 if the evaluator offers none.
    """

    def __init__(self, ledger: Ledger, subsearch: Callable[..., State]) -> None:
        space, objective = ledger.space, ledger.dispatcher.objective
        self.n_features, self.fewest = space.n_features, space.fewest
        self.min_size, self.max_size = space.min_size, space.max_size
        self.start = from_sorted(space.start)
        self.full = from_sorted(tuple(range(space.n_features)))
        self.rng = ledger.rng
        is_plain = space.penalty is None and space.feasible is None
        self.monotone = objective.traits.monotone and is_plain
        self.data: Any = objective.data
        self.n_folds = objective.n_folds
        self._ledger, self._space, self._record = ledger, space, ledger.record
        self._subsearch = subsearch
        self._helpers: list[tuple[Any, Helper]] = []
        self._details = DetailCache(space, ledger.dispatcher)
        self._racing = Racing(ledger)

    def evaluate(
        self, subset: SubsetLike, *, parent: SubsetLike | None = None, operator: str = "move"
    ) -> State:
        """The subset's state. With a `parent`, the graph gets an edge labelled `operator`."""
        located = self._space.locate(subset)
        sources = [] if parent is None else [self._space.locate(parent)]
        return self._record.state(*self._ledger.resolve_linked([located], sources, operator))

    def evaluate_many(
        self,
        subsets: Iterable[SubsetLike],
        *,
        parents: Iterable[SubsetLike] | None = None,
        operator: str = "move",
    ) -> list[State]:
        """The state of each subset, in the order given, scored as one batch.

        `parents` gives each subset an edge in the graph. A parent is not scored for that.
        """
        located = map(self._space.locate, subsets)
        sources = map(self._space.locate, () if parents is None else parents)
        states: list[State] = []
        while part := list(itertools.islice(located, LONGEST_LISTING)):
            theirs = list(itertools.islice(sources, len(part)))
            if parents is not None and len(theirs) != len(part):
                raise SearchError("evaluate_many needs one parent for each subset")
            states += map(self._record.state, self._ledger.resolve_linked(part, theirs, operator))
        if not states:
            self._ledger.note_idle(1)
        return states

    def link(self, parent: SubsetLike, child: SubsetLike, operator: str = "move") -> None:
        """Add an edge to the graph, and score neither end, as within the tree of a tree search."""
        self._ledger.note_idle(0)
        source, target = map(self._space.positions_of, (parent, child))
        self._record.link(source, target, operator)

    def expand(
        self,
        state: State,
        *operators: Operator,
        where: Callable[[Subset], object] | None = None,
        among: Iterable[int] | None = None,
        overshoot: bool = False,
        sample: int | None = None,
        shortlist: Any = None,
        keep: int = 10,
        race: bool = False,
    ) -> Sequence[State]:
        """The children of a state, scored as a batch, best first.

        Args:
            state: The parent.
            operators: What leads to the children.
            where: Leaves out, unscored, the children that it rejects.
            among: Leaves out those that add a feature which is not one of these.
            overshoot: Also take those that grow past `max_size` or shrink below `min_size`.
            sample: Try only this many of each operator's moves, drawn with `rng`.
            shortlist: A helper, or its evaluator. Only its best children are scored.
            keep: How many children the shortlist holds.
            race: Score one fold at a time, and leave out the children that fall clearly behind.
                It does nothing if the evaluator offers no single folds.
        """
        if sample is not None and sample < 1:
            raise OptionError(f"sample must be at least 1, not {sample}")
        helper = None if shortlist is None else self.helper(shortlist)
        if helper is not None and not (isinstance(keep, int | np.integer) and keep >= 1):
            raise OptionError(f"keep must be a whole number, at least 1, not {keep!r}")
        positions, key = parent = self._space.locate(state)
        if key not in self._ledger.nodes:
            self.evaluate(state)
        low = self.fewest if overshoot else max(min(self.min_size, len(positions)), self.fewest)
        high = self.n_features if overshoot else max(self.max_size, len(positions))
        pool = None if among is None else {*among, *positions}
        racing = self._racing if race and self.n_folds > 1 else None
        expansion = Expansion(self._ledger, parent, range(low, high + 1), where, pool, sample)
        return expansion.children(operators, helper, keep, racing)

    def frontier(self, states: Iterable[State] = ()) -> Frontier:
        """A new open list, with these states in it."""
        frontier = Frontier(self._record, self._node)
        frontier.add(states)
        return frontier

    def details(self, state: SubsetLike) -> Details:
        """The losses, standard error and importances behind a score; each None where unknown.

        The importances follow `state.subset`, and a group's is the sum of its members'. Each
        subset's details count as one evaluation, if the evaluator has any.
        """
        self._ledger.note_idle(1)
        return self._details.of(*self._space.locate(state), self._count_details)

    def fold_scores(self, subsets: Iterable[SubsetLike], fold: int) -> list[float]:
        """Each subset's score on one of the `n_folds`. That many count as one evaluation."""
        return self._racing.fold_scores(list(map(self._space.locate, subsets)), fold)

    def helper(self, evaluator: Any, *, data: Any = None) -> Helper:
        """Another evaluator, as a function of subsets, on this search's rows and positions.

        It takes what `select` takes, or in `maximize` a function of the user's subsets. Its scores
        are cached, and counted in `n_helper_evaluations`. Of the budgets, only time applies.
        With `data`, a table made from this search's, its positions are that table's columns.
        """
        if data is not None:  # It is not kept, since a strategy may make a table for each round.
            return make_helper(self._ledger, evaluator, data)
        for given, helper in self._helpers:
            with contextlib.suppress(ValueError):  # Options that are arrays cannot be compared.
                if evaluator is helper or (type(given), given) == (type(evaluator), evaluator):
                    return helper
        self._helpers.append((evaluator, helper := make_helper(self._ledger, evaluator)))
        return helper

    def subsearch(
        self,
        strategy: "str | Strategy",
        *,
        data: Any = None,
        size: int | None = None,
        min_size: int | None = None,
        max_size: int | None = None,
        start: SubsetLike = (),
        excluded: SubsetLike = (),
        max_evaluations: int | None = None,
    ) -> State:
        """The answer of another search, under this one's evaluator, constraints and budget.

        Its evaluations count, and go into the journal. Sizes and subsets are in this search's
        terms. If nothing is within bounds, the answer is empty and scores minus infinity.

        Args:
            strategy: A spec, or a strategy. Its seed is drawn from `rng`.
            data: A table made from `data`: other rows, another target or more columns. The
                answer's score is on that table. Added columns get the positions from `n_features`.
        """
        return self._subsearch(
            strategy,
            data,
            sizes=(size, size) if size is not None else (min_size, max_size),
            start=self._space.positions_of(start),
            excluded=self._space.positions_of(excluded),
            max_evaluations=max_evaluations,
        )

    def report(self, **values: Any) -> None:
        """Put JSON values or arrays into the result's `extras`. A name keeps its latest value."""
        self._ledger.extras.update(json_values(values))

    def columns(self, subset: SubsetLike) -> list[int]:
        """The subset's columns in `data`, with the required ones and every member of a group."""
        return list(self._space.feature_map.to_user(self._space.positions_of(subset)))

    def repair(self, subset: SubsetLike) -> Subset:
        """The subset, with features added or removed at random until its size is within bounds.

        Under `feasible`, more then go, or else come, until it is feasible, if that helps.
        """
        return from_sorted(repaired(self._space, self._space.positions_of(subset), self.rng))

    @property
    def best(self) -> State | None:
        """The best state so far that may be the answer."""
        return self._ledger.leaders.state(self._ledger.leaders.best)

    @property
    def history(self) -> Sequence[State]:
        """The states scored so far, in order."""
        nodes, rejected = range(len(self._record)), self._ledger.infeasible
        scored = [node for node in nodes if node not in rejected] if rejected else nodes
        return States(scored, self._record.state)

    def recall(self) -> list[State]:
        """The states that other searches had left in the journal before this one first began.

        They cost nothing, and are no part of the result until they are evaluated.
        """
        return self._ledger.recall()

    @property
    def evaluations_left(self) -> float:
        """What is left of `max_evaluations`, for a schedule to fit; infinity without it."""
        return self._ledger.budget.max_evaluations - self._ledger.budget.spent

    @property
    def names(self) -> list[str]:
        """The name of the feature, or of the group, at each position."""
        return self._space.names

    @property
    def covered(self) -> bool:
        """Whether every subset of a size within bounds has been scored."""
        return self._ledger.has_covered_space()

    def best_of_size(self, size: int) -> State | None:
        """The best state so far of this size, of those that the user's `accept` takes."""
        return self._ledger.leaders.state(self._ledger.leaders.by_size.get(size))

    def within_bounds(self, subset: SubsetLike) -> bool:
        """Whether the subset may be the answer, by its size, `accept` and `feasible`."""
        return self._space.may_answer(self._space.positions_of(subset))

    def is_feasible(self, subset: SubsetLike) -> bool:
        """Whether the user's `feasible`, if there is one, lets the subset be scored."""
        return self._space.is_feasible(self._space.positions_of(subset))

    def seen(self, subset: SubsetLike) -> bool:
        """Whether the subset has been scored. The empty root counts as seen."""
        return self._space.locate(subset)[1] in self._ledger.nodes

    def plan(self, n_subsets: int) -> None:
        """Say how many more subsets will be scored, for the time left.

        A search that could not end in a day, or fit in memory, is refused unless it has a budget.
        """
        # An evaluator's rule may end a growing search far sooner.
        if not self._ledger.leaders.ends_growth or self.seen(self.full):
            self._ledger.budget.plan(n_subsets, recorded=True)

    def sweep(self, *, each_size: bool = True) -> None:
        """Cover every subset within bounds.

        In a large space, those that cannot be the best of their size (without `each_size`, the
        best of all) are abandoned, memory stays flat, and the search ends with the sweep.
        """
        sweep(self._ledger, each_size=each_size or self._ledger.leaders.rule is not None)

    @property
    def sweeps_by_bounds(self) -> bool:
        """Whether `sweep` would be a branch and bound that the evaluator runs itself."""
        return can_bound(self._ledger)

    def declare_optimal(self) -> None:
        """Say that no unscored subset within bounds can score higher than `best`."""
        if not self._ledger.budget.stopped:
            self._ledger.proved_optimal = True

    def _node(self, state: SubsetLike) -> int:
        located = self._space.locate(state)
        node = self._ledger.nodes.get(located[1])
        return self._ledger.resolve_linked([located], [], "move")[0] if node is None else node

    def _count_details(self) -> None:
        if not self._ledger.budget.affordable(1):
            self._ledger.budget.stop("max_evaluations")
        self._ledger.count_partial(1)
