"""`assess`: the whole procedure again, on rows from which others are held out."""

import math
import numbers
from typing import Any, Unpack

from statesearch.analysis.assess.assessment import Assessment, Fold
from statesearch.analysis.assess.held_out import HeldOut
from statesearch.api import make_procedure
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.data.load import load
from statesearch.data.messages import counted
from statesearch.engine.result.result import Result
from statesearch.engine.run import Interrupted
from statesearch.engine.search import Strategy
from statesearch.errors import FileError, HeldOutError, JournalError, StateSearchError
from statesearch.keywords import ProcedureKeywords
from statesearch.procedure import BaseProcedure
from statesearch.resampling.splits import Plan, plan_folds, plan_test, with_copies_among

DEFAULT_FOLDS = 5


def assess(
    data: Any,
    strategy: str | Strategy | None = None,
    evaluator: Any = None,
    *,
    folds: Any = DEFAULT_FOLDS,
    test: Any = None,
    **keywords: Unpack[ProcedureKeywords],
) -> Assessment:
    """Select features, and measure how well selecting them does on unseen rows.

    Each fold scales, cuts, preselects and searches again on its training rows alone. The search
    on all rows is the assessment's `result`.

    Args:
        data: A `Dataset`, or anything that `load` takes.
        strategy: A spec, or a strategy.
        evaluator: A spec, an evaluator, or a scikit-learn estimator.
        folds: A number, a scikit-learn splitter, or pairs of training and test positions.
        test: A table with the same columns, on which the scores are then taken. The folds only
            show the stability, and may be 0.
        keywords: As for `select`. Budgets apply to each search. A journal gets a sibling file
            for each fold.

    Raises:
        HeldOutError: No rows can be held out, or no fold can be searched.
        Interrupted: On Ctrl-C. Its `result`, like an error's, is the search on all rows.

    Examples:
        >>> found = assess("monk-1", "exhaustive")
        >>> found.result.features, found.score, round(found.baseline, 2)
        (['a1', 'a2', 'a5'], 1.0, 0.5)
    """
    procedure = make_procedure(strategy, evaluator, keywords)
    data = load(data)
    usable = procedure.usable(data.feature_names)
    table = None if test is None else plan_test(data, test, usable)
    is_folded = table is None or not (isinstance(folds, numbers.Integral) and folds == 0)
    plan = Plan(data, [], "", [])
    if is_folded:
        plan = plan_folds(with_copies_among(data, usable), folds, procedure.settings.seed)
    result = procedure.run(data)
    try:
        return _assess(data, result, procedure, plan, table, usable)
    except KeyboardInterrupt:
        raise Interrupted(result) from None
    except StateSearchError as error:
        error.result = result
        raise


def _assess(
    data: Dataset,
    result: Result,
    procedure: BaseProcedure,
    plan: Plan,
    table: Plan | None,
    usable: Subset,
) -> Assessment:
    folds, failures = _search_folds(data, procedure, plan)
    if table is None and len(failures) == len(folds):
        raise HeldOutError(f"no fold could be searched: {failures[0]}")
    tested = table or plan
    final = procedure.behind(result)
    learner, spec = final.learner(min(len(split.train) for split in tested.splits))
    results = [result] if table else [fold.result for fold in folds]
    held_out = HeldOut(tested, results, learner, usable)
    notices = tested.notices + held_out.notices
    if failures := held_out.failures | failures:
        outcome = "left out of the stability" if table else "scored as the baseline"
        notices.append(
            f"{len(failures)} of {counted(len(folds), 'fold')} failed, and "
            f"{'is' if len(failures) == 1 else 'are'} {outcome}: {failures[min(failures)]}"
        )
    estimate = held_out.pool.estimate
    selection = estimate(held_out.selection)
    return Assessment(
        data=data,
        result=result,
        folds=folds,
        score=selection.score,
        error=selection.error,
        all_features=estimate(held_out.all_features).score if held_out.all_features else math.nan,
        baseline=estimate(held_out.baseline).score,
        learner=spec,
        notices=notices,
        held_out=held_out,
        procedure=final,
    )


def _search_folds(
    data: Dataset, procedure: BaseProcedure, plan: Plan
) -> tuple[list[Fold], dict[int, str]]:
    """The folds, and why those failed that did."""
    folds, failures = [], {}
    for index, (train, test) in enumerate(plan.splits):
        result, label = None, f"fold {index + 1} of {len(plan.splits)}"
        rows = data.take_rows(train)
        try:
            if rows.y.min() == rows.y.max():
                raise HeldOutError("the training rows all have the same target")
            result = procedure.run_on_fold(rows, label)
        except (JournalError, FileError):
            raise
        except (StateSearchError, ValueError) as error:
            # The same search ran on all rows, so these do not suit it.
            failures[index] = str(error)
        folds.append(Fold(train, test, result))
    return folds, failures
