"""`assess`: the whole procedure again, on rows from which others are held out."""

import contextlib
import functools
import numbers
import operator
from collections.abc import Callable, Iterator
from typing import Any, Unpack

import attrs

from statesearch.analysis.assess.assessment import Assessment
from statesearch.analysis.assess.held_out import Entry, HeldOut
from statesearch.analysis.assess.judges import final_learner, make_judge
from statesearch.analysis.assess.leaks.bound_scorers import refuse_bound_scorers
from statesearch.analysis.assess.leaks.stricter_folds import Collapse, find_collapse
from statesearch.analysis.assess.leaks.verdict import find_leak
from statesearch.analysis.assess.scoreboard import Scoreboard, fill_scoreboard, half_of_the_time
from statesearch.analysis.assess.searches import Fold, search_folds
from statesearch.api import make_procedure
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.data.dependence.infer import with_copies_among
from statesearch.data.load import load
from statesearch.engine.result.result import Result
from statesearch.engine.run import Interrupted
from statesearch.engine.search import Strategy
from statesearch.engine.space.settings import ProcedureKeywords
from statesearch.errors import HeldOutError, OutOfTimeError, StateSearchError
from statesearch.evaluators.blend import Blend
from statesearch.evaluators.trees import ExtraTrees
from statesearch.machine.cores import share_fits
from statesearch.machine.deadline import NO_TIME, deadline, seconds_left
from statesearch.notices import Notice
from statesearch.output.text import count_of
from statesearch.output.waiting import advice_for, showing, waiting
from statesearch.plugins.specs import maker_of
from statesearch.procedure import BaseProcedure
from statesearch.resampling.folds import Split
from statesearch.resampling.inner_folds import LEAVE_ONE_OUT, sorting_feature
from statesearch.resampling.outer_folds import OuterSplits, outer_splits, split_by_table

DEFAULT_FOLDS = 5
_LEFT_BY_A_LAG = 0.15  # At least this share of the last known value's loss.


def assess(
    data: Any,
    strategy: str | Strategy | None = None,
    evaluator: Any = None,
    *,
    folds: Any = DEFAULT_FOLDS,
    test: Any = None,
    judge: Any = None,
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
        judge: The learner that predicts the held-out rows: a spec, a learner or a scikit-learn
            estimator. By default it is the evaluator, or `blend` under `auto` and filters.
        keywords: As for `select`. `max_seconds` covers the whole call, and `max_evaluations` each
            search. A journal gets a sibling file for each fold.

    Raises:
        HeldOutError: No rows can be held out, no fold can be searched, or `max_seconds` leaves no
            time for the folds.
        Interrupted: On Ctrl-C. Its `result`, like an error's, is the search on all rows.

    Examples:
        >>> found = assess("monk-1", "exhaustive")
        >>> found.result.features, found.score, round(found.baseline, 2)
        (['a1', 'a2', 'a5'], 1.0, 0.5)
    """
    procedure = make_procedure(strategy, evaluator, keywords)
    with showing(procedure.settings.progress):
        return assess_with(procedure, load(data), folds=folds, test=test, judge=judge)


def assess_with(
    procedure: BaseProcedure,
    data: Dataset,
    *,
    folds: Any = DEFAULT_FOLDS,
    test: Any = None,
    judge: Any = None,
) -> Assessment:
    """`assess` for a procedure."""
    seconds, result = procedure.settings.max_seconds, None

    def keep(found: Result) -> None:
        nonlocal result
        result = found

    try:
        with (
            procedure.resources(),
            deadline(seconds),
            waiting(
                "assessing",
                shown=procedure.settings.progress,
                most_seconds=seconds_left(),
                advice=advice_for(seconds),
            ),
        ):
            nested = _NestedRun(procedure, data, folds, test, judge)
            searched = nested.search(keep)
            assert result is not None
            collapse = nested.test(result, searched)
            has_time = seconds_left() > len(searched) * result.seconds
            if collapse and collapse.is_plain and isinstance(folds, numbers.Integral) and has_time:
                stricter = procedure.aside(collapse.data, "stricter", "stricter folds")
                nested = _NestedRun(stricter, collapse.data, folds, test, judge)
                searched = nested.search(keep)
                collapse = None
            return nested.assess(result, searched, collapse)
    except KeyboardInterrupt:
        if result is None:
            raise
        raise Interrupted(result) from None
    except OutOfTimeError:
        if result is None:
            raise procedure.out_of_time(data) from None
        unassessed = HeldOutError(f"{NO_TIME} for the folds; raise it")
        unassessed.result = result
        raise unassessed from None
    except StateSearchError as error:
        error.result = result or error.result
        raise


class _NestedRun:
    """The steps of an assessment. Bad arguments are refused before the first search."""

    def __init__(
        self, procedure: BaseProcedure, data: Dataset, folds: Any, test: Any, judge: Any
    ) -> None:
        refuse_bound_scorers(getattr(procedure, "strategy", None))
        procedure.check_journal(data)
        self._procedure, self._data, self._has_table = procedure, data, test is not None
        self._settings = settings = procedure.settings
        self._usable = procedure.usable(data.feature_names)
        judge = None if judge is None else make_judge(judge, data, procedure.scoring)
        self._learner = final_learner(procedure, judge, data)
        is_built_in = procedure.maker == maker_of(self._learner) == "built-in"
        self._at_once = is_built_in and settings.max_seconds is None
        self._splits: list[Split] = []
        if test is None or not (isinstance(folds, numbers.Integral) and folds == 0):
            outer = outer_splits(with_copies_among(data, self._usable), folds, settings.seed)
            self._outer = _thinned(outer, procedure)
            self._splits = self._outer.splits
        if test is not None:
            self._outer = split_by_table(data, test, self._usable)
        self._held_out = HeldOut(self._outer, n_jobs=settings.n_jobs)

    def search(self, keep: Callable[[Result], None]) -> list[Fold]:
        """All features wait for no search, so spare cores fit them meanwhile."""
        tasks = [functools.partial(search_folds, self._procedure, self._data, self._splits, keep)]
        if self._at_once:
            tasks.append(self._predicting([[self._usable] * len(self._outer.splits)]))
        folds: list[Fold] = share_fits(self._data, operator.call, tasks)[0]
        return folds

    def test(self, result: Result, folds: list[Fold]) -> Collapse | None:
        """Under a time limit, the selection's own score comes before any test of it."""
        if self._has_table:
            return None
        answers = [_answers(results)] if any(results := [fold.result for fold in folds]) else []
        if self._at_once and self._held_out.is_wide:
            answers.append([result.subset] * len(folds))
        tasks = [self._predicting(answers), functools.partial(self._find_collapse, result)]
        collapse: Collapse | None = share_fits(self._data, operator.call, tasks, self._at_once)[1]
        return collapse

    def _predicting(self, rounds: list[list[Subset]]) -> Any:
        entries = [[Entry(self._learner, subset) for subset in each] for each in rounds]
        return functools.partial(self._held_out.predict, entries, "predicting the held-out rows")

    def _find_collapse(self, result: Result) -> Collapse | None:
        """Whether the answer's score is owed to rows that depend on each other."""
        learner, metric = self._learner, None
        if isinstance(learner, Blend):  # The forest is quicker, and the first to tell rows apart.
            learner, metric = ExtraTrees(), self._data.metric
        with contextlib.suppress(OutOfTimeError), half_of_the_time():
            return find_collapse(self._data, result.subset, learner, metric, self._settings.seed)
        return None

    def assess(self, result: Result, folds: list[Fold], collapse: Collapse | None) -> Assessment:
        results = [fold.result for fold in folds]
        if self._has_table:
            results = [result]
        if not any(results):
            raise HeldOutError(f"no fold could be searched: {folds[0].failure}")
        is_feasible = self._settings.feasible or (lambda subset: True)
        everything = self._usable if is_feasible(self._usable) else None
        board = fill_scoreboard(
            self._held_out, self._learner, _answers(results), result.subset, everything
        )

        def refit(suspects: Subset) -> float | None:
            others = self._usable - suspects
            with contextlib.suppress(HeldOutError, OutOfTimeError):
                return _score(board, [others] * len(results)) if is_feasible(others) else None
            return None

        def reselect(suspects: Subset) -> float | None:
            answers = self._select_without(suspects, result)
            return None if answers is None else _score(board, answers)

        leak = None
        if not _is_owed_to_lags(board):
            leak = find_leak(board, result.subset, self._usable, reselect, refit)
        half = seconds_left(to_cut_off=True) / 2
        return Assessment(
            data=self._data,
            result=result,
            folds=folds,
            notices=[
                *self._outer.notices,
                *board.notices,
                *self._fold_notices(folds, board),
                *self._sorting_notices(result),
            ],
            leak=leak,
            collapse=collapse,
            board=board,
            tested=results,
            procedure=self._procedure.behind(result),
            searched=self._procedure.rows_searched(self._data, result),
            seconds_for_sizes=half,
            seconds_for_reasons=half,
        )

    def _select_without(self, suspects: Subset, result: Result) -> list[Subset] | None:
        """Each split's answer without these features, if there is time for them."""
        splits, settings = self._outer.splits, self._settings
        if seconds_left() < len(splits) * result.seconds:
            return None
        excluded = (*settings.excluded, *result.names_of(suspects))
        without = self._procedure.changing(excluded=excluded, callback=None)
        without.usable(self._data.feature_names)  # Refuses, if a suspect is required.
        with waiting("without the possible leak"):
            folds = search_folds(without, self._data, splits)
        results = [fold.result for fold in folds]
        return _answers(results) if any(results) else None

    def _sorting_notices(self, result: Result) -> Iterator[Notice]:
        cv = getattr(self._procedure.behind(result).evaluator, "cv", LEAVE_ONE_OUT)
        if name := sorting_feature(cv, self._data, result.subset):
            text = (
                f'the rows are sorted by "{name}", so unshuffled folds may have misled the search'
            )
            yield Notice(f"{text}; give the evaluator cv=shuffled", "sorted")

    def _fold_notices(self, folds: list[Fold], board: Scoreboard) -> Iterator[Notice]:
        n_folds = count_of(len(folds), "fold")
        failures = {at: fold.failure for at, fold in enumerate(folds) if fold.failure}
        if failures := board.selection.failures | failures:
            verb = "is" if len(failures) == 1 else "are"
            outcome = "left out of the stability" if self._has_table else "scored as the baseline"
            text = f"{len(failures)} of {n_folds} failed, and {verb} {outcome}"
            yield Notice(f"{text}: {failures[min(failures)]}", "failed_folds")


def _thinned(outer: OuterSplits, procedure: BaseProcedure) -> OuterSplits:
    """A procedure that has no time for all the rows is assessed on samples."""
    thin, is_timed = functools.partial(procedure.thin, outer.known), procedure.settings.max_seconds
    splits = [Split(thin(train), thin(test) if is_timed else test) for train, test in outer.splits]
    if all(len(new.train) == len(old.train) for new, old in zip(splits, outer.splits, strict=True)):
        return outer
    most = max(len(split.train) for split in splits)
    aim = "keep within max_seconds" if is_timed else "save time"
    text = f"to {aim}, each fold learns from a sample of {most:,} rows"
    return attrs.evolve(outer, splits=splits, notices=[*outer.notices, Notice(text, "sampled")])


def _score(board: Scoreboard, answers: list[Subset]) -> float:
    return board.held_out.score([Entry(board.learner, each) for each in answers]).estimate.score


def _is_owed_to_lags(board: Scoreboard) -> bool:
    """A column that fixes the target little better than the last known value does is a lag."""
    if board.last_value is None:
        return False
    score, last = board.selection.estimate.score, board.last_value.estimate.score
    best = 1.0 if score > 0 else 0.0
    return best - score > _LEFT_BY_A_LAG * (best - last)


def _answers(results: list[Result | None]) -> list[Subset]:
    return [Subset() if result is None else result.subset for result in results]
