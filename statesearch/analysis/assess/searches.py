"""The procedure on all rows, and again on each outer fold's training rows."""

import functools
import math
from collections.abc import Callable, Sequence

import attrs

from statesearch.analysis.assess.predictions import has_unfamiliar_target
from statesearch.arrays import Ints
from statesearch.data.dataset import Dataset
from statesearch.engine.dispatch.cache import ScoreCache
from statesearch.engine.result.result import Result
from statesearch.errors import FileError, JournalError, OutOfTimeError, StateSearchError
from statesearch.machine.deadline import deadline, seconds_left
from statesearch.machine.workers import Maker, count_at_once, spread, uses_pool
from statesearch.output.waiting import waiting
from statesearch.procedure import BaseProcedure
from statesearch.resampling.folds import Split

_SHARE_FOR_SEARCHES = 0.8  # Of `max_seconds`. Their answers must still be tested.


@attrs.frozen(eq=False, repr=False)
class Fold:
    """One outer fold.

    Attributes:
        train: The positions of its training rows.
        test: Those of its held-out rows.
        result: The search on the training rows; None if that failed.
        failure: Why it did.
    """

    train: Ints
    test: Ints
    result: Result | None
    failure: str | None = None


def search_folds(
    procedure: BaseProcedure,
    data: Dataset,
    splits: Sequence[Split],
    on_all_rows: Callable[[Result], object] | None = None,
) -> list[Fold]:
    """Search each split's training rows; and all the rows too, if `on_all_rows` takes the result.

    Each search gets the same time, so that the folds test what the search on all rows could do.
    """
    tasks: list[tuple[int, Split] | None] = [None] if on_all_rows else []
    tasks += enumerate(splits, 1)
    settings = procedure.settings
    maker: Maker = procedure.maker
    n_jobs = settings.n_jobs
    if settings.callback or isinstance(settings.journal, ScoreCache):  # Those cannot travel.
        maker, n_jobs = "other", 1
    # Where the folds go to workers, the search on all rows stays here, so that Ctrl-C can keep it.
    groups = [tasks] if uses_pool(maker, n_jobs) or not on_all_rows else [tasks[:1], tasks[1:]]
    n_rounds = sum(
        math.ceil(len(it) / count_at_once(len(it), data, maker, n_jobs)) for it in groups if it
    )
    seconds = _SHARE_FOR_SEARCHES * seconds_left() / n_rounds
    work = functools.partial(_search, procedure, data, seconds)

    with waiting("searches", total=len(tasks)) as wait:

        def done(_: int, found: Result | Fold) -> None:
            wait.advance()
            if on_all_rows and isinstance(found, Result):
                on_all_rows(found)

        found = [each for it in groups for each in spread(work, it, data, maker, n_jobs, done)]
    return [each for each in found if isinstance(each, Fold)]


def _search(
    procedure: BaseProcedure,
    data: Dataset,
    seconds: float,
    task: tuple[int, Split] | None,
    n_jobs: int | None,
) -> Result | Fold:
    procedure = procedure.on_worker(n_jobs)
    with deadline(seconds):
        if task is None:
            return procedure.run(data)
        number, split = task
        train = data.take_rows(split.train)
        if train.y.min() == train.y.max() and not has_unfamiliar_target(train):
            return Fold(*split, None, "the training rows all have the same target")
        try:
            return Fold(*split, procedure.run_on_fold(train, f"fold {number}"))
        except (JournalError, FileError, OutOfTimeError):
            raise
        except (StateSearchError, ValueError) as error:
            # If all the rows do not suit the search either, that error comes first.
            return Fold(*split, None, str(error))
