"""Gets the branches of a proof explored: from the cache, ahead of time by workers, or here."""

import hashlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from time import monotonic
from typing import Any, NamedTuple

from statesearch.core.subset import Subset
from statesearch.engine.dispatch.cache import Block
from statesearch.engine.dispatch.failure import evaluator_error, spell
from statesearch.engine.ledger import Ledger

_SECONDS_OF_A_DESCENT = 0.4
_MOST_DESCENTS_A_WORKER = 12


class Request(NamedTuple):
    """A branch, as the scorer's `explore` takes it."""

    base: Subset
    free: list[Subset]
    floors: dict[int, float]

    def digest(self) -> str:
        whole = "branch", self.base.positions, [each.positions for each in self.free], self.floors
        return hashlib.sha256(repr(whole).encode()).hexdigest()[:32]

    def part(self, fixed: list[int], free: list[int]) -> "Request":
        """What the proof will ask of a part, unless a floor rises or the costs are unequal."""
        base = self.base | itertools.chain(*(self.free[at] for at in fixed))
        floors = {count - len(fixed): floor for count, floor in self.floors.items()}
        floors = {count: floor for count, floor in floors.items() if 0 <= count <= len(free)}
        return Request(base, [self.free[at] for at in free], floors)


class Explorer:
    """Workers descend into the branches that are next in line, with the floors of that moment.

    What they find is used only if the floors have not risen by its turn, so it changes no result.
    The longer the floors have stood, the more is staked on them.
    """

    def __init__(self, ledger: Ledger, next_in_line: Callable[[], Iterator[Request]]) -> None:
        self._ledger = ledger
        self._next_in_line = next_in_line
        self._ahead: dict[str, Block] = {}
        self._n_recorded, self._last_rise = 0, monotonic()

    def explore(self, request: Request, most: int) -> Block:
        """Its `extra` is the number of branches opened, and those left."""
        cache, digest = self._ledger.dispatcher.cache, request.digest()
        if cache is not None and digest in cache.blocks and cache.blocks[digest].extra[0] < most:
            return cache.blocks[digest]
        if digest not in self._ahead or self._ahead[digest].extra[0] >= most:
            self._compute(request, most)
        block = self._ahead.pop(digest)
        if cache is not None and block.extra[0] < most:  # A larger budget would have gone further.
            cache.add_block(digest, *block)
        return block

    def _compute(self, request: Request, most: int) -> None:
        unknown = (each for each in self._next_in_line() if each.digest() not in self._ahead)
        others = list(itertools.islice(unknown, self._stake()))
        seconds = _SECONDS_OF_A_DESCENT if others else 0.0
        descents = [(each, most, seconds) for each in (request, *others)]
        try:
            for blocks in self._ledger.dispatcher.map(_descend_each, descents):
                self._ahead |= blocks
        except Exception as error:
            subset = spell(request.base.positions, self._ledger.space.feature_map.names)
            raise evaluator_error(error, f"{subset}, or in a branch near it") from error

    def _stake(self) -> int:
        """How many more descents to make, if a rise may waste as long as the floors have stood."""
        if (n_recorded := len(self._ledger.record)) != self._n_recorded:
            self._n_recorded, self._last_rise = n_recorded, monotonic()
        n_each = min(
            (monotonic() - self._last_rise) // _SECONDS_OF_A_DESCENT, _MOST_DESCENTS_A_WORKER
        )
        return int(n_each) * (self._ledger.dispatcher.n_workers - 1)


def _descend_each(scorer: Any, descents: Sequence[Any]) -> Iterator[dict[str, Block]]:
    """Explores each branch and then, for some seconds, its parts in the proof's order."""
    for first, most, seconds in descents:
        pending, blocks, end = [first], dict[str, Block](), monotonic() + seconds
        while pending:
            request = pending.pop()
            best, left, n_opened = scorer.explore(*request, most)
            survivors = [(state.subset.positions, float(state.score)) for state in best]
            parts = [[list(fixed), list(free)] for fixed, free in left]
            blocks[request.digest()] = Block(survivors, [n_opened, parts])
            if monotonic() >= end:
                break
            pending += [part for each in reversed(parts) if (part := request.part(*each)).floors]
        yield blocks
