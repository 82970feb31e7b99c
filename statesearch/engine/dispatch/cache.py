"""Scores that outlive one search, so that another on the same problem need not compute them."""

from statesearch.core.subset import Positions
from statesearch.engine.space.batch import Batch

Scored = list[tuple[Positions, float]]


class ScoreCache:
    """The evaluator's own scores, before any penalty, for one data set and evaluator.

    Attributes:
        scores: By the key of the user's subset.
        blocks: For each block of a large exhaustive search, the subsets that survived it.
    """

    def __init__(self) -> None:
        self.scores: dict[int, float] = {}
        self.blocks: dict[str, Scored] = {}

    def add(self, batch: Batch, scores: list[float]) -> None:
        self.scores.update(zip(batch.keys, scores, strict=True))

    def add_block(self, block: str, survivors: Scored) -> None:
        self.blocks[block] = survivors
