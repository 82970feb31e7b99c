"""Which learner predicts the held-out rows."""

from collections.abc import Sequence
from typing import Any

import attrs

from statesearch.analysis.assess.held_out import Entry
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.engine.result.result import Result
from statesearch.errors import OptionError
from statesearch.evaluators.protocols import Learner
from statesearch.procedure import BaseProcedure, Procedure
from statesearch.resampling.outer_folds import OuterSplits
from statesearch.specs import make_evaluator, spec_of

_NEIGHBOURS = 5
# k-NN compares each test row with each training row, so it is given a sample of a tall table.
_MOST_ROWS_FOR_NEIGHBOURS = 20_000


def make_judge(given: Any, data: Dataset) -> Any:
    """The learner that the user named, unless it cannot predict this table."""
    judge = make_evaluator(given)
    if not isinstance(judge, Learner):
        raise OptionError(
            f"{spec_of('evaluator', judge)} cannot be the judge, since it predicts nothing; "
            "name a learner such as knn, linear or forest"
        )
    Procedure(evaluator=judge).check_evaluator(data)
    return judge


def final_learner(procedure: BaseProcedure, judge: Any, result: Result, data: Dataset) -> Any:
    """The named judge, or else the procedure's learner, or else the one for filters."""
    learner = procedure.learner_for(result) if judge is None else judge
    return learner if isinstance(learner, Learner) else judge_of_filters(data, data.n_rows)


def judge_of_filters(data: Dataset, fewest_rows: int) -> Any:
    """k-NN; but it takes no weights."""
    if data.weights is not None:
        return make_evaluator("tree:min_leaf=5")
    return make_evaluator(f"knn:k={min(_NEIGHBOURS, fewest_rows)}")


def most_rows_for_filters(outer: OuterSplits) -> int:
    """The most training rows that their judge is given in a split."""
    if outer.known.weights is not None:
        return outer.most_rows
    return min(outer.most_rows, _MOST_ROWS_FOR_NEIGHBOURS)


@attrs.frozen(eq=False)
class Judges:
    """The learners behind an assessment.

    Attributes:
        final: The learner of the search on all rows.
        of_splits: That of each split's search.
        rivals: Those that compete with all features; if none, the splits' own do.
        metric: The held-out metric; None for the learner's own.
        most_rows: The most training rows that they are given in a split.
    """

    final: Any
    of_splits: list[Any]
    rivals: Sequence[Any]
    metric: str | None
    most_rows: int

    @classmethod
    def of(
        cls,
        procedure: BaseProcedure,
        judge: Any,
        outer: OuterSplits,
        result: Result,
        results: Sequence[Result | None],
    ) -> "Judges":
        """The named judge, or else the procedure's learners, or else k-NN."""
        data, most_rows = outer.known, outer.most_rows
        if judge is None:
            learners = [procedure.learner_for(each or result) for each in (result, *results)]
            if all(isinstance(each, Learner) for each in learners):
                rivals, metric = procedure.rivals(data), procedure.held_out_metric(data)
                return cls(learners[0], learners[1:], rivals, metric, most_rows)
            judge = judge_of_filters(data, min(len(split.train) for split in outer.splits))
            most_rows = most_rows_for_filters(outer)
        return cls(judge, [judge] * len(results), (), None, most_rows)

    @property
    def specs(self) -> list[str]:
        """What predicted the held-out rows, or the several that did."""
        return list(dict.fromkeys(spec_of("evaluator", each) for each in self.of_splits))

    def entries(self, subsets: Sequence[Subset]) -> list[Entry]:
        """Each split's subset, with that split's learner."""
        return list(map(Entry, self.of_splits, subsets))

    def with_all(self, usable: Subset) -> dict[str, list[Entry]]:
        """For the spec of each rival, its entries."""
        n_splits = len(self.of_splits)
        rivals = {spec_of("evaluator", it): [Entry(it, usable)] * n_splits for it in self.rivals}
        return rivals or {" or ".join(self.specs): self.entries([usable] * n_splits)}
