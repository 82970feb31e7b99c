"""From a state and some operators to its children, scored and ranked."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import attrs
import numpy as np

from statesearch.core.operators import Exchange, Operator, is_exchange, name_of
from statesearch.core.subset import Positions, Subset, from_sorted
from statesearch.engine.answer import Chooser
from statesearch.engine.frontier import Ranked
from statesearch.engine.insight.helper import Helper, shortlisted
from statesearch.engine.insight.racing import Racing
from statesearch.engine.ledger import Ledger
from statesearch.engine.result.record import Record
from statesearch.engine.space.batch import LONGEST_LISTING, Batch, Fan, Listing
from statesearch.engine.space.space import Located
from statesearch.errors import OptionTypeError

Filter = Callable[[Subset], object]
# An operator's label, how much larger its children are (0 if unknown), and those children.
Brood = tuple[str, int, Iterable[Batch]]


@attrs.frozen
class Narrowing:
    """How to spare the evaluator the children that look poor: a shortlist, and then a race."""

    helper: Helper | None
    keep: int
    racing: Racing | None


@attrs.frozen
class Expander:
    """Expands the states of one search."""

    ledger: Ledger
    chooser: Chooser
    rng: np.random.Generator

    def expand(
        self,
        parent: Located,
        operators: Sequence[Operator],
        sizes: range,
        where: Filter | None,
        pool: set[int] | None,
        sample: int | None,
        narrowing: Narrowing | None,
    ) -> Ranked:
        """The children, of these sizes, of a state that has been scored."""
        ledger, record = self.ledger, self.ledger.record
        origin, n_before = ledger.nodes[parent[1]], len(record.scores)
        is_repeat = origin in record.expanded
        record.expanded[origin] = None

        broods = [self._brood(each, parent, sizes, where, pool, sample) for each in operators]
        if narrowing is not None:
            broods = self._narrowed(broods, origin, narrowing)
        runs = []
        for name, growth, batches in broods:
            nodes = _joined([ledger.resolve(batch, origin, name) for batch in batches])
            # Additions come in ascending order of their subsets, and removals in descending.
            runs.append((growth, nodes[::-1] if growth < 0 else nodes))
        children = _ranked(record, runs)
        if len(record.scores) == n_before:
            ledger.note_idle(max(len(children), 1) if is_repeat else 0)
        return children

    def _brood(
        self,
        operator: Operator,
        parent: Located,
        sizes: range,
        where: Filter | None,
        pool: set[int] | None,
        sample: int | None,
    ) -> Brood:
        batches: Iterable[Batch]
        if is_exchange(operator):
            growth = operator.growth
            fits = len(parent[0]) + growth in sizes
            batches = self._fans(operator, parent, growth, sample) if fits else ()
        else:
            growth, batches = 0, self._listings(operator, parent[0], sizes, sample)
        if pool is not None:
            batches = _within(batches, pool)
        if where is not None:
            batches = _filtered(batches, where)
        return name_of(operator), growth, batches

    def _narrowed(self, broods: list[Brood], origin: int, narrowing: Narrowing) -> list[Brood]:
        """The broods with only the children that are worth scoring."""
        broods = [(name, growth, list(batches)) for name, growth, batches in broods]
        if narrowing.helper is not None:
            kept = shortlisted(narrowing.helper, _batches_of(broods), narrowing.keep)
            broods = _keeping(broods, kept.__contains__)
        if narrowing.racing is None:
            return broods
        ledger = self.ledger
        for name, _, batches in broods:
            for batch in batches:
                if not ledger.leaders.by_size:  # Or a budget could end the search with no state.
                    ledger.resolve(batch.cut(0, 1), origin, name)
        losers = narrowing.racing.losers(_batches_of(broods))
        return _keeping(broods, lambda key: key not in losers)

    def _listings(
        self, operator: Operator, parent: Positions, sizes: range, sample: int | None
    ) -> Iterator[Listing]:
        if isinstance(operator, type) or not callable(getattr(operator, "children", None)):
            raise OptionTypeError(f"expand takes operators such as Add(), not {operator!r}")
        space = self.ledger.space
        located = map(space.locate, operator.children(from_sorted(parent), space.n_features))
        allowed = (each for each in located if len(each[0]) in sizes and each[0] != parent)
        if sample is not None:
            listed = list(dict(allowed).items())
            allowed = (listed[i] for i in np.sort(self.rng.permutation(len(listed))[:sample]))
        while part := list(itertools.islice(allowed, LONGEST_LISTING)):
            yield Listing.of(part)

    def _fans(
        self, operator: Exchange, parent: Located, growth: int, sample: int | None
    ) -> Iterator[Fan]:
        space, (positions, parent_key) = self.ledger.space, parent
        if (
            growth > 0
            and self.chooser.ends_growth
            and self.chooser.has_grown_enough(len(positions))
        ):
            self.ledger.budget.stop("answer_rule")
        terms = space.terms
        if sample is None:
            moves = operator.moves(positions, len(terms))
        else:
            moves = operator.sample_moves(positions, len(terms), sample, self.rng)
        for base, adds, flips in moves:
            key = parent_key if base is positions else space.key(base)
            keys = [key + terms[i] for i in flips] if adds else [key - terms[i] for i in flips]
            if keys:
                yield Fan(base, adds, flips, keys)


def _ranked(record: Record, runs: list[tuple[int, Sequence[int]]]) -> Ranked:
    """Runs of different and known growth are in the order of ties once the smaller come first."""
    if len(runs) == 1 and runs[0][0]:
        return Ranked(record, runs[0][1], in_tie_order=True)
    by_growth = dict(runs)
    if len(by_growth) < len(runs) or 0 in by_growth:
        distinct = {node for _, nodes in runs for node in nodes}
        return Ranked(record, list(distinct), in_tie_order=False)
    return Ranked(record, _joined([by_growth[key] for key in sorted(by_growth)]), in_tie_order=True)


def _within(batches: Iterable[Batch], pool: set[int]) -> Iterator[Batch]:
    for batch in batches:
        if isinstance(batch, Fan) and pool.issuperset(batch.base):
            kept = [i for i, flip in enumerate(batch.flips) if flip in pool]
        else:
            kept = [i for i, positions in enumerate(batch) if pool.issuperset(positions)]
        if kept:
            yield batch.take(kept)


def _filtered(batches: Iterable[Batch], keeps: Filter) -> Iterator[Batch]:
    for batch in batches:
        if kept := [i for i, positions in enumerate(batch) if keeps(from_sorted(positions))]:
            yield batch.take(kept)


def _batches_of(broods: list[Brood]) -> list[Batch]:
    return [batch for _, _, batches in broods for batch in batches]


def _keeping(broods: list[Brood], keeps: Callable[[int], bool]) -> list[Brood]:
    """The broods with only the children whose keys pass."""
    narrowed: list[Brood] = []
    for name, growth, batches in broods:
        parts = (
            each.take([i for i, key in enumerate(each.keys) if keeps(key)]) for each in batches
        )
        narrowed.append((name, growth, [part for part in parts if part.keys]))
    return narrowed


def _joined(parts: list[Sequence[int]]) -> Sequence[int]:
    """The parts' nodes in turn: one range if they adjoin, since `Ranked` is quicker with that."""
    if len(parts) == 1:
        return parts[0]
    spans = [part for part in parts if isinstance(part, range) and part.step == 1]
    adjoin = all(before.stop == after.start for before, after in itertools.pairwise(spans))
    if adjoin and len(spans) == len(parts) > 0:
        return range(spans[0].start, spans[-1].stop)
    return list(itertools.chain.from_iterable(parts))
