"""The procedure again on each outer fold's training rows, here or on joblib's workers."""

from collections.abc import Iterator, Sequence

import attrs

from statesearch.analysis.assess.pacing import Allowance
from statesearch.analysis.assess.predictions import has_unfamiliar_target
from statesearch.arrays import Ints
from statesearch.cores import count_jobs
from statesearch.data.dataset import Dataset
from statesearch.engine.result.result import Result
from statesearch.errors import FileError, JournalError, StateSearchError
from statesearch.procedure import BaseProcedure
from statesearch.resampling.folds import Split, sample

_SECONDS_TO_START_PROCESSES = 1.0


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
    procedure: BaseProcedure, data: Dataset, splits: Sequence[Split], allowance: Allowance
) -> Iterator[Fold]:
    """Search each split's training rows."""
    if _is_worth_spreading(procedure, len(splits), allowance.last_seconds):
        yield from _spread(procedure, data, splits, allowance)
        return
    for index, split in enumerate(splits):
        seconds, n_rows = allowance.for_one_of(len(splits) - index, len(split.train))
        title = f"fold {index + 1} of {len(splits)}"
        with allowance.timing(seconds, n_rows):
            train = data.take_rows(sample(split.train, n_rows, procedure.settings.seed))
            outcome = _search(procedure.changing(max_seconds=seconds), train, title)
        yield Fold(*split, *outcome, n_rows < len(split.train))


def _search(
    procedure: BaseProcedure, train: Dataset, title: str
) -> tuple[Result | None, str | None]:
    if train.y.min() == train.y.max() and not has_unfamiliar_target(train):
        return None, "the training rows all have the same target"
    try:
        return procedure.run_on_fold(train, title), None
    except (JournalError, FileError):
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


def _spread(
    procedure: BaseProcedure, data: Dataset, splits: Sequence[Split], allowance: Allowance
) -> Iterator[Fold]:
    import joblib

    settings = procedure.settings
    n_rounds = -(-len(splits) // count_jobs(settings.n_jobs))
    seconds, n_rows = allowance.for_one_of(n_rounds, data.n_rows)
    alone = procedure.changing(n_jobs=1, progress=False, max_seconds=seconds)
    tables = (data.take_rows(sample(train, n_rows, settings.seed)) for train, _ in splits)
    parallel = joblib.Parallel(settings.n_jobs, batch_size=1, return_as="generator")
    outcomes = parallel(joblib.delayed(_search)(alone, train, "") for train in tables)
    for (result, failure), (train, test) in zip(outcomes, splits, strict=True):
        yield Fold(train, test, result, failure, n_rows < len(train))
