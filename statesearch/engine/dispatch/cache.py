"""Work that outlives one search, so that another on the same problem need not repeat it."""

import hashlib
from collections import defaultdict
from typing import Any, NamedTuple

from statesearch.core.scorers import Details
from statesearch.core.subset import Positions
from statesearch.engine.dispatch.objective import Objective
from statesearch.engine.space.batch import Batch

Scored = list[tuple[Positions, float]]


class Block(NamedTuple):
    """What came of one block of a large exact search. `extra` is any JSON value."""

    survivors: Scored
    extra: Any = None


def digest_of(text: str) -> str:
    """What a block is known by."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]


class ScoreCache:
    """The evaluator's own answers, before any penalty, for one data set and evaluator.

    Attributes:
        scores: By the key of the user's subset.
        fold_scores: The same for each single fold.
        details: By key.
        blocks: By a digest of the block.
    """

    def __init__(self) -> None:
        self.scores: dict[int, float] = {}
        self.fold_scores: defaultdict[int, dict[int, float]] = defaultdict(dict)
        self.details: dict[int, Details] = {}
        self.blocks: dict[str, Block] = {}
        self._others: dict[str, ScoreCache] = {}

    def known(self, fold: int | None) -> dict[int, float]:
        """The whole scores, or those of one fold."""
        return self.scores if fold is None else self.fold_scores[fold]

    def add(self, batch: Batch, scores: list[float], fold: int | None = None) -> None:
        self.known(fold).update(zip(batch.keys, scores, strict=True))

    def add_details(self, positions: Positions, key: int, details: Details) -> None:
        self.details[key] = details

    def add_block(self, digest: str, survivors: Scored, extra: Any = None) -> None:
        self.blocks[digest] = Block(survivors, extra)

    def for_table(self, objective: Objective) -> "ScoreCache":
        """The cache of the same evaluator on a table that a strategy has made."""
        return self._others.setdefault(objective.identity["data"], ScoreCache())

    def keep_in_memory(self) -> None:
        """Expect to be asked for the scores that are added from now on."""

    def earlier(self, search: str) -> Scored:
        """What was in a file when the search of this name first began, so that it can resume."""
        return []

    def sync(self) -> None:
        """See that what was added survives a crash, if this cache is kept in a file."""
