"""What `bind(data)` returns: a function from a subset to a score, and what else it may offer.

Every protocol but `Scorer` is optional. By whichever of them a subset is scored, it must get the
very same float, or one within the tolerance that its `Traits` declare. Only `min_size=0` asks for
the score of the empty subset: from the attribute `empty_score`, or without one by a plain call.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.core.arithmetic import subtract
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.errors import PluginError

Scorer = Callable[[Subset], float]


@runtime_checkable
class ChildScorer(Protocol):
    """Scores many neighbours of one subset in one pass. The features are distinct.

    Either method is used without the other.
    """

    def score_added(self, base: Subset, features: NDArray[np.intp]) -> NDArray[np.float64]:
        """The score of `base | {f}` for each of `features`. The base may be empty."""

    def score_removed(self, base: Subset, features: NDArray[np.intp]) -> NDArray[np.float64]:
        """The score of `base - {f}` for each of `features`."""


@runtime_checkable
class BatchScorer(Protocol):
    """Scores unrelated subsets faster together than one by one."""

    def score_many(self, subsets: Sequence[Subset]) -> NDArray[np.float64]:
        """The score of each subset."""


@runtime_checkable
class PruningScorer(Protocol):
    """Abandons a subset once it provably cannot win. Large exhaustive searches use it."""

    def best_extensions(
        self, base: Subset, free: Subset, floors: Mapping[int, float]
    ) -> Mapping[int, State]:
        """For each count c in `floors`, the best state that adds c of `free` to `base`.

        Best is `max` in the order of states. A count is left out if its best state scores below
        `floors[c]`, which may be minus infinity. The count 0 stands for the base itself.
        """


class Branch(NamedTuple):
    """The subsets that have all of `fixed` and any of `free`."""

    fixed: Sequence[int]
    free: Sequence[int]


class Explored(NamedTuple):
    """What `explore` found, the branches that it left, and how many it opened.

    `is_sure` is false if rounding may have hidden a better subset, so that nothing is proved.
    """

    best: Sequence[State]
    branches: Sequence[Branch]
    n_opened: int
    is_sure: bool = True


@runtime_checkable
class BoundingScorer(Protocol):
    """Runs branch and bound itself, so that a proof costs far less than its count of subsets."""

    @property
    def can_explore(self) -> bool:
        """Whether it can on this table."""

    def explore(
        self, base: Subset, free: Sequence[Subset], floors: Mapping[int, float], most: int
    ) -> Explored:
        """Search the subsets that add c of the groups `free` to `base`, for each c in `floors`.

        It opens from one to `most` branches, in under a second, and leaves the rest: disjoint, the
        most promising first, as indices into `free`. Outside those, it returns for each c the best
        state, unless that scores below `floors[c]`. The same call must give the same answer.
        """


@runtime_checkable
class ThreadedScorer(Protocol):
    """Spreads its own work over threads: over every core, unless `n_jobs` says otherwise."""

    def with_threads(self, n_threads: int) -> Scorer:
        """The same scorer on this many threads."""


@attrs.frozen(kw_only=True, eq=False)
class Details:
    """What lies behind one subset's score. Each part is None where it is unknown.

    Attributes:
        losses: Each row's loss, or else each fold's; lower is better. Under accuracy a row's
            loss is 1 less its credit.
        error: The score's standard error.
        importances: One for each of the subset's features, in the order of their positions.
            The higher it is, the more the feature is needed.
    """

    losses: NDArray[np.float64] | None = None
    error: float | None = None
    importances: NDArray[np.float64] | None = None


@runtime_checkable
class DetailScorer(Protocol):
    """Tells more about a subset than its score, when a strategy asks."""

    def details(self, subset: Subset) -> Details:
        """The losses, standard error and importances behind the subset's score."""


@runtime_checkable
class FoldScorer(Protocol):
    """Scores a subset on one fold at a time, so that a race can drop it early.

    A subset that survives a race is then scored whole, so a slow one should keep its latest fits.
    """

    @property
    def n_folds(self) -> int:
        """How many folds a whole score takes."""

    def score_fold(self, subset: Subset, fold: int) -> float:
        """The subset's score on one fold."""


@runtime_checkable
class AnswerRule(Protocol):
    """Picks the answer where the top score is not the sensible one, as with monotone scores."""

    @property
    def description(self) -> str:
        """What the answer is, to finish the sentence "The answer is ..."."""

    def choose(self, leaders: Sequence[State]) -> State:
        """One of `leaders`: the best state of each size within bounds, smallest first."""


@attrs.frozen
class Tolerance:
    """The answer rule that takes the smallest subset scoring within `amount` of the best."""

    amount: float

    @property
    def description(self) -> str:
        return f"the smallest subset within {self.amount:g} of the best score"

    def choose(self, leaders: Sequence[State]) -> State:
        floor = subtract(max(leaders).score, self.amount)
        return next(state for state in leaders if not state.score < floor)


@attrs.frozen
class Traits:
    """What a scorer declares about itself, in its attribute `traits`.

    Attributes:
        metric: The score's name in every output.
        monotone: Adding a feature never lowers the score.
        answer_rule: Applies unless the user gives `size`, `tolerance` or `penalty`. Without
            `max_size`, a growing search also ends once it is ten sizes past this rule's choice.
        block: The most subsets in one call of `best_extensions`. Budgets and the journal act
            between calls, so one should take about a second at most. `explore` is used only in a
            space of more subsets than this.
        tolerance: How far two routes to one subset's score may differ: this share of the score,
            or of 1 if that is more. At 0 they give the very same float.
        weighted: The score honours `data.weights`. Weighted rows are refused without this.
        min_size: Smaller subsets have scores that guide a search of a table, but are not its
            answer, unless the user's bounds allow no other.
    """

    metric: str = "score"
    monotone: bool = False
    answer_rule: AnswerRule | None = None
    block: int = 1 << 16
    tolerance: float = 0.0
    weighted: bool = False
    min_size: int = 1


def traits_of(scorer: object) -> Traits:
    """The scorer's `traits`, or the defaults."""
    traits = getattr(scorer, "traits", None)
    if not isinstance(traits, Traits | None):
        raise PluginError(
            f"a scorer's traits must be a statesearch.Traits, such as Traits(monotone=True), "
            f"not {traits!r}"
        )
    return traits or Traits()
