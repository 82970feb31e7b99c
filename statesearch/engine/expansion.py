"""From a state and some operators to its children, scored and ranked."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import attrs
import numpy as np

from statesearch.core.operators import Exchange, Operator, is_exchange, name_of
from statesearch.core.scorers import AnswerRule
from statesearch.core.subset import Positions, Subset, from_sorted
from statesearch.engine.frontier import Ranked
from statesearch.engine.ledger import Ledger
from statesearch.engine.space.batch import LONGEST_LISTING, Batch, Fan, Listing
from statesearch.engine.space.space import Located
from statesearch.errors import OptionTypeError

Filter = Callable[[Subset], object]

_SIZES_PAST_CHOICE = 10


@attrs.frozen
class Expander:
    """Expands the states of one search.

    Attributes:
        growth_rule: The evaluator's rule, if it may end a search that keeps growing.
    """

    ledger: Ledger
    rng: np.random.Generator
    growth_rule: AnswerRule | None

    def expand(
        self,
        parent: Located,
        operators: Sequence[Operator],
        sizes: range,
        where: Filter | None,
        sample: int | None,
    ) -> Ranked:
        """The children, of these sizes, of a state that has been scored."""
        ledger, record, (positions, key) = self.ledger, self.ledger.record, parent
        origin, n_before = ledger.nodes[key], len(record.scores)
        is_repeat = origin in record.expanded
        record.expanded[origin] = None

        runs: dict[int, Sequence[int]] = {}  # By growth, which is 0 if unknown.
        in_tie_order = True
        for operator in operators:
            batches: Iterable[Batch]
            if is_exchange(operator):
                growth = operator.growth
                fits = len(positions) + growth in sizes
                batches = self._fans(operator, parent, sample) if fits else ()
            else:
                growth, batches = 0, self._listings(operator, positions, sizes, sample)
            nodes = self._resolve(batches, origin, name_of(operator), where)
            in_tie_order = in_tie_order and growth != 0 and growth not in runs
            # Additions come in ascending order of their subsets, and removals in descending.
            nodes = nodes[::-1] if growth < 0 else nodes
            runs[growth] = [*runs[growth], *nodes] if growth in runs else nodes

        children = _joined([runs[growth] for growth in sorted(runs)])
        if len(record.scores) == n_before:
            ledger.note_idle(max(len(children), 1) if is_repeat else 0)
        distinct = children if in_tie_order else list(set(children))
        return Ranked(record, distinct, in_tie_order=in_tie_order)

    def _resolve(
        self, batches: Iterable[Batch], origin: int, operator: str, where: Filter | None
    ) -> Sequence[int]:
        found = []
        for batch in batches:
            if where is not None:
                batch = batch.take([i for i, at in enumerate(batch) if where(from_sorted(at))])
            if batch.keys:
                found.append(self.ledger.resolve(batch, origin, operator))
        return _joined(found)

    def _listings(
        self, operator: Operator, parent: Positions, sizes: range, sample: int | None
    ) -> Iterator[Listing]:
        if isinstance(operator, type) or not isinstance(operator, Operator):
            raise OptionTypeError(f"expand takes operators such as Add(), not {operator!r}")
        space = self.ledger.space
        located = map(space.locate, operator.children(from_sorted(parent), space.n_features))
        allowed = (each for each in located if len(each[0]) in sizes and each[0] != parent)
        if sample is not None:
            listed = list(dict(allowed).items())
            allowed = (listed[i] for i in np.sort(self.rng.permutation(len(listed))[:sample]))
        while part := dict(itertools.islice(allowed, LONGEST_LISTING)):
            yield Listing(list(part), list(part.values()))

    def _fans(self, operator: Exchange, parent: Located, sample: int | None) -> Iterator[Fan]:
        space, (positions, parent_key) = self.ledger.space, parent
        if self.growth_rule is not None and operator.growth > 0:
            self._stop_if_grown_enough(self.growth_rule, len(positions))
        if sample is None:
            moves = operator.moves(positions, space.n_features)
        else:
            moves = operator.sample_moves(positions, space.n_features, sample, self.rng)
        terms = space.terms
        for base, adds, flips in moves:
            key = parent_key if base is positions else space.key(base)
            keys = [key + terms[i] for i in flips] if adds else [key - terms[i] for i in flips]
            yield Fan(base, adds, flips, keys)

    def _stop_if_grown_enough(self, rule: AnswerRule, size: int) -> None:
        """A monotone score rises for ever, so the evaluator's rule says when growth is useless."""
        ledger = self.ledger
        leaders = ledger.leaders.within_bounds()
        if len(leaders) > 1 and size >= max(ledger.leaders.by_size):
            choice = rule.choose([ledger.unfolded(node) for node in leaders])
            if size + ledger.space.feature_map.required_size - choice.size >= _SIZES_PAST_CHOICE:
                ledger.budget.stop("finished")


def _joined(parts: list[Sequence[int]]) -> Sequence[int]:
    """The parts' nodes in turn: one range if they adjoin, since `Ranked` is quicker with that."""
    if len(parts) == 1:
        return parts[0]
    spans = [part for part in parts if isinstance(part, range) and part.step == 1]
    adjoin = all(before.stop == after.start for before, after in itertools.pairwise(spans))
    if adjoin and len(spans) == len(parts) > 0:
        return range(spans[0].start, spans[-1].stop)
    return list(itertools.chain.from_iterable(parts))
