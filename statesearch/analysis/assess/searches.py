"""The procedure again on each outer fold's training rows, here or on joblib's workers."""

from collections.abc import Iterable, Iterator, Sequence

import attrs

from statesearch.analysis.assess.pacing import Allowance
from statesearch.analysis.assess.predictions import has_unfamiliar_target
from statesearch.arrays import Ints
from statesearch.data.dataset import Dataset
from statesearch.engine.result.result import Result
from statesearch.errors import FileError, JournalError, OutOfTimeError, StateSearchError
from statesearch.machine.cores import count_jobs
from statesearch.procedure import BaseProcedure
from statesearch.resampling.folds import Split, sample

_SECONDS_TO_START_PROCESSES = 1.0

_Outcome = tuple[Result | None, str | None]  # A search, or why it failed.


@attrs.frozen(eq=False, repr=False)
class Fold:
    """One outer fold.

    Attributes:
        train: The positions of its training rows.
        test: Those of its held-out rows.
        result: The search on the training rows; None if that failed.
        failure: Why it did.
        is_sampled: Whether `max_seconds` left time to search only a sample of those rows.
    """

    train: Ints
    test: Ints
    result: Result | None
    failure: str | None = None
    is_sampled: bool = False


def search_folds(
    procedure: BaseProcedure,
    data: Dataset,
    splits: Sequence[Split],
    allowance: Allowance,
    whole: Result,
) -> Iterator[Fold]:
    """Search each split's training rows, as `whole` searched all of them."""

    def job(train: Ints, n_searches: int) -> tuple[BaseProcedure, Dataset]:
        seconds, n_rows = allowance.for_one_of(n_searches, len(train))
        timed = procedure.changing(max_seconds=seconds)
        if n_rows < len(train) and whole.stopped == "max_seconds":
            # A sample is quicker to search, and getting further would flatter the answer.
            timed = timed.changing(max_evaluations=whole.n_evaluations)
        sampled.append(n_rows < len(train))
        return timed, data.take_rows(sample(train, n_rows, procedure.settings.seed))

    def in_turn() -> Iterator[_Outcome]:
        for index, (train, _) in enumerate(splits):
            timed, rows = job(train, len(splits) - index)
            with allowance.timing(timed.settings.max_seconds, rows.n_rows):
                outcome = _search(timed, rows, f"fold {index + 1}")
            yield outcome

    sampled: list[bool] = []
    if _is_worth_spreading(procedure, len(splits), allowance.last_seconds):
        n_jobs = count_jobs(procedure.settings.n_jobs)
        n_rounds = -(-len(splits) // n_jobs)
        jobs = (job(train, n_rounds - at // n_jobs) for at, (train, _) in enumerate(splits))
        outcomes = _spread(jobs, n_jobs)
    else:
        outcomes = in_turn()
    for index, (result, failure) in enumerate(outcomes):
        yield Fold(*splits[index], result, failure, sampled[index])


def _search(procedure: BaseProcedure, train: Dataset, title: str) -> _Outcome:
    if train.y.min() == train.y.max() and not has_unfamiliar_target(train):
        return None, "the training rows all have the same target"
    try:
        return procedure.run_on_fold(train, title), None
    except (JournalError, FileError, OutOfTimeError):
        raise
    except (StateSearchError, ValueError) as error:
        # The same search ran on all rows, so these do not suit it.
        return None, str(error)


def _is_worth_spreading(procedure: BaseProcedure, n_folds: int, seconds_each: float) -> bool:
    """Many workers are better used within each search, and a callback must be called here."""
    settings = procedure.settings
    if settings.callback or not 1 < count_jobs(settings.n_jobs) < 2 * n_folds:
        return False
    import joblib

    is_running = hasattr(joblib.parallel.get_active_backend()[0], "client")
    return is_running or seconds_each > _SECONDS_TO_START_PROCESSES


def _spread(jobs: Iterable[tuple[BaseProcedure, Dataset]], n_jobs: int) -> Iterator[_Outcome]:
    import joblib

    parallel = joblib.Parallel(n_jobs, batch_size=1, pre_dispatch="n_jobs", return_as="generator")
    yield from parallel(
        joblib.delayed(_search)(procedure.changing(n_jobs=1, progress=False), train, "")
        for procedure, train in jobs
    )
