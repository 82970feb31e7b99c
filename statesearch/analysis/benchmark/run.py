"""`benchmark`: each method on each table, with each seed, in the same outer folds."""

import hashlib
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Unpack

import attrs

from statesearch.analysis.assess.judges import make_judge
from statesearch.analysis.assess.run import DEFAULT_FOLDS
from statesearch.analysis.benchmark.methods import Method, full_identity, make_method, run_once
from statesearch.analysis.benchmark.outcome import Folder, Outcome, Place
from statesearch.analysis.benchmark.results import Benchmark
from statesearch.analysis.compare.run import list_seeds
from statesearch.data.dataset import Dataset
from statesearch.data.load import load
from statesearch.engine.progress import advice_for
from statesearch.engine.run import Interrupted
from statesearch.engine.space.settings import Settings
from statesearch.errors import OptionError, OptionTypeError, StateSearchError
from statesearch.keywords import ProcedureKeywords
from statesearch.machine.cores import count_jobs
from statesearch.output.files import PathLike
from statesearch.output.waiting import waiting
from statesearch.resampling.outer_folds import OuterSplits, outer_splits

_SEED_OF_THE_FOLDS = 0  # So they are those of `assess` under its default seed.


class BenchmarkInterrupted(Interrupted):
    """Ctrl-C during `benchmark`. `benchmark` holds the tables on which every run had ended."""

    def __init__(self, benchmark: Benchmark) -> None:
        super().__init__()
        self.benchmark = benchmark


class _Task(NamedTuple):
    key: str  # All that the outcome depends on.
    method: Method
    outer: OuterSplits
    judge: Any


def benchmark(
    tables: Any,
    methods: Any,
    *,
    folds: Any = DEFAULT_FOLDS,
    seeds: int | Iterable[int] = 1,
    judge: Any = None,
    folder: PathLike | None = None,
    **keywords: Unpack[ProcedureKeywords],
) -> Benchmark:
    """Score each method on each table's held-out rows, and rank the methods.

    Args:
        tables: Names, each with anything that `load` takes; or a list of files and example sets.
        methods: Names, each with keywords of `select`, a strategy, a `Procedure` or a scikit-learn
            selector; or a list of strategies' specs.
        folds: A number, or a scikit-learn splitter. All methods and seeds get the same folds.
        seeds: How many seeds, counting from `seed`; or the seeds themselves.
        judge: The learner that predicts the held-out rows for every method. By default each has
            its own evaluator, or k-NN if it is a selector or its evaluator cannot predict.
        folder: Keeps each finished run, so that the same call, or one with more methods, tables or
            seeds, runs only the rest.
        keywords: `n_jobs` spreads whole runs over joblib's workers, and `progress` shows the time
            left. The others are as for `select`, for every search that does not set its own.

    Raises:
        Interrupted: On Ctrl-C. Its `benchmark` holds the tables that were done.

    Examples:
        >>> found = benchmark(["iris", "wine"], {"two": dict(strategy="sfs", size=2), "all": "sbs"})
        >>> len(found.runs), sorted(found.ranks())
        (20, ['all', 'two'])
    """
    shared: dict[str, Any] = dict(keywords)
    own = Settings.from_keywords(
        {it: shared.pop(it, None) for it in ("seed", "n_jobs", "progress")}
    )
    made = {name: make_method(it, shared) for name, it in _named("methods", methods).items()}
    if count_jobs(own.n_jobs) > 1:
        made = {name: method.on_one_core() for name, method in made.items()}
    with waiting("making the folds", shown=own.progress):
        tasks = _tasks(_named("tables", tables), made, folds, list_seeds(seeds, own.seed), judge)
    stored = None if folder is None else Folder(folder)
    outcomes = {at: it for at, task in tasks.items() if stored and (it := stored.read(task.key))}
    missing = {place: task for place, task in tasks.items() if place not in outcomes}
    try:
        advice = advice_for(shared.get("max_seconds"))
        with waiting("runs", shown=own.progress, total=len(missing), advice=advice) as wait:
            for place, outcome in _run_all(missing, own.n_jobs):
                outcomes[place] = outcome
                if stored and not outcome.error:  # The cause of a failure may be gone next time.
                    stored.write(tasks[place].key, place, outcome)
                wait.advance()
    except KeyboardInterrupt:
        unfinished = {place.table for place in tasks if place not in outcomes}
        done = {place: outcomes[place] for place in tasks if place.table not in unfinished}
        raise BenchmarkInterrupted(Benchmark(done)) from None
    return Benchmark({place: outcomes[place] for place in tasks})


def _named(what: str, given: Any) -> dict[str, Any]:
    """A mapping as it is; files, example sets and specs under their own names."""
    if not isinstance(given, Mapping):
        listed = list(given) if isinstance(given, list | tuple) else [given]
        if not all(isinstance(each, str | os.PathLike | Dataset) for each in listed):
            raise OptionTypeError(f'give the {what} names, as in {{"a name": ..., "another": ...}}')
        names = [each.name if isinstance(each, Dataset) else os.fspath(each) for each in listed]
        if len(given := dict(zip(names, listed, strict=True))) < len(listed):
            raise OptionError(f"two of the {what} have one name; give a dict of names")
    if not given:
        raise OptionError(f"there are no {what}; name at least one")
    return {str(name): value for name, value in given.items()}


def _tasks(
    tables: Mapping[str, Any],
    methods: Mapping[str, Method],
    folds: Any,
    seeds: list[int],
    judge: Any,
) -> dict[Place, _Task]:
    """Every run, table by table. A table that cannot be used is refused before any work."""
    tasks, identities = {}, {name: method.identity for name, method in methods.items()}
    for table, source in tables.items():
        try:
            data = load(source)
            outer = outer_splits(data, folds, _SEED_OF_THE_FOLDS)
            learner = None if judge is None else make_judge(judge, data)
        except StateSearchError as error:
            error.args = (f'the table "{table}": {error}',)
            raise
        singles = [attrs.evolve(outer, splits=[split]) for split in outer.splits]
        keys = [f"{_identity_of_fold(single)} {full_identity(learner)}" for single in singles]
        for name, seed, fold in itertools.product(methods, seeds, range(len(singles))):
            key = f"{keys[fold]} {identities[name]} {seed}"
            tasks[Place(table, name, seed, fold)] = _Task(
                key, methods[name], singles[fold], learner
            )
    return tasks


def _identity_of_fold(outer: OuterSplits) -> str:
    data, (split,) = outer.known, outer.splits
    digest = hashlib.sha256(f"{data.fingerprint} {data.feature_names} {len(split.train)}".encode())
    for rows in split:
        digest.update(rows.astype("<i8").tobytes())
    return digest.hexdigest()


def _run_all(tasks: Mapping[Place, _Task], n_jobs: int | None) -> Iterable[tuple[Place, Outcome]]:
    """The outcomes, as they come."""
    if count_jobs(n_jobs) == 1 or len(tasks) < 2:
        return itertools.starmap(_run, tasks.items())
    import joblib

    parallel = joblib.Parallel(n_jobs, batch_size=1, return_as="generator_unordered")
    outcomes: Iterator[tuple[Place, Outcome]]
    outcomes = parallel(itertools.starmap(joblib.delayed(_run), tasks.items()))
    return outcomes


def _run(place: Place, task: _Task) -> tuple[Place, Outcome]:
    return place, run_once(task.method, task.outer, place.seed, task.judge)
