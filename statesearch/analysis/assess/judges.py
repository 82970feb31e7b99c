"""Which learner predicts the held-out rows."""

from typing import Any

from statesearch.data.dataset import Dataset
from statesearch.errors import OptionError
from statesearch.evaluators.blend import Blend
from statesearch.evaluators.protocols import Learner
from statesearch.plugins.specs import spec_of
from statesearch.procedure import BaseProcedure, Procedure, with_scoring


def make_judge(given: Any, data: Dataset, scoring: Any = None) -> Any:
    """The learner that the user named, unless it cannot predict this table."""
    judge = with_scoring(given, scoring)
    if not isinstance(judge, Learner):
        raise OptionError(
            f"{spec_of('evaluator', judge)} cannot be the judge, since it predicts nothing; "
            "name a learner such as knn, linear or forest"
        )
    Procedure(evaluator=judge).check_evaluator(data)
    return judge


def final_learner(procedure: BaseProcedure, judge: Any, data: Dataset) -> Any:
    """The named judge, or else the named learner. `auto` and filters get the default's."""
    learner = getattr(procedure.settled(data), "evaluator", None) if judge is None else judge
    if isinstance(learner, Learner):
        return learner
    return Blend(scoring=procedure.scoring, seed=procedure.settings.seed % 2**32)
