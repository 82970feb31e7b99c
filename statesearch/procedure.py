"""Everything that turns a table into a subset, as one value that can be run on any rows."""

import abc
import contextlib
import functools
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import attrs
import numpy as np

from statesearch.arrays import Ints
from statesearch.core.operators import Add
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.data.dependence.infer import with_copies_among
from statesearch.data.load import load
from statesearch.engine.dispatch.objective import Objective
from statesearch.engine.result.reading import Reading
from statesearch.engine.result.result import Result
from statesearch.engine.run import Interrupted, run_search
from statesearch.engine.search import Search, Strategy, make_strategy
from statesearch.engine.space.constraints import build_space
from statesearch.engine.space.settings import Position, Settings
from statesearch.engine.space.space import FeatureMap
from statesearch.errors import (
    NoAnswerError,
    OptionError,
    OptionTypeError,
    OutOfTimeError,
    StateSearchError,
)
from statesearch.evaluators.protocols import Evaluator, Learner, make_evaluator
from statesearch.machine.cores import on_cores
from statesearch.machine.deadline import deadline, uninterrupted
from statesearch.machine.workers import Maker
from statesearch.migrations import as_journalled, header_of, older_journal, upgraded
from statesearch.output.waiting import advice_for, waiting
from statesearch.plugins.options import check_count
from statesearch.plugins.specs import identity_of, maker_of, spec_of
from statesearch.resampling.folds import sample

DEFAULT_STRATEGY = "best-first"
DEFAULT_EVALUATOR = "knn"
_EVALUATOR_FOR_NUMBERS = "additive"  # One neighbour's value is too noisy a prediction.
# Best-first scores about ten subsets for each feature, and elimination some twenty in all.
_MOST_FEATURES_FOR_BEST_FIRST, _ELIMINATION = 15, "rfe:step=0.2"
_ROWS_FOR_A_CHECK = 5000


def _evaluator_or_none(given: Any) -> Evaluator | None:
    return None if given is None else make_evaluator(given)


@attrs.frozen(kw_only=True)
class BaseProcedure(abc.ABC):
    """What every procedure has, whether its strategy and evaluator are named or chosen."""

    settings: Settings = attrs.field(factory=Settings)
    preselect: Evaluator | None = attrs.field(default=None, converter=_evaluator_or_none)
    keep: int | None = None
    scoring: Any = None

    def __attrs_post_init__(self) -> None:
        if (self.preselect is None) != (self.keep is None):
            raise OptionError("preselect and keep go together: an evaluator, and how many it keeps")
        if self.keep is not None:
            check_count("keep", self.keep)
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise OptionTypeError(f"scoring must be one name or scorer, not {self.scoring!r}")

    def run(self, data: Any) -> Result:
        """Select features of a `Dataset`, or of anything that `load` takes."""
        seconds = self.settings.max_seconds
        with waiting("selecting", shown=self.settings.progress, advice=advice_for(seconds)):
            loaded = load(data)
            try:
                with self.resources(), deadline(seconds):
                    prepared = as_journalled(self.prepare(loaded), self.settings.journal)
                    return self.settled(prepared)._run(prepared)
            except OutOfTimeError:
                raise self.out_of_time(loaded) from None

    def settled(self, data: Dataset) -> Self:
        """The procedure, with the defaults that depend on the table filled in."""
        return self

    def resources(self) -> contextlib.AbstractContextManager[None]:
        """Around any of its work: the cores that `n_jobs` allows."""
        is_built_in = maker_of(getattr(self, "evaluator", None)) == "built-in"
        return on_cores(self.settings.n_jobs, is_built_in=is_built_in)

    @property
    def maker(self) -> Maker:
        """Whose code it runs."""
        plugins = (getattr(self, name, None) for name in ("strategy", "evaluator", "preselect"))
        settings = self.settings
        return maker_of(
            *plugins, self.scoring, settings.accept, settings.feasible, settings.callback
        )

    def on_worker(self, n_jobs: int | None) -> Self:
        """The procedure as `spread` has it run: with None, as it is."""
        return self if n_jobs is None else self.changing(n_jobs=n_jobs, progress=False)

    @abc.abstractmethod
    def _run(self, data: Dataset) -> Result:
        """`run`, on a table that has been prepared, within its cores and its deadline."""

    def out_of_time(self, data: Dataset) -> OutOfTimeError:
        """The error of a run that ran out of time before it had an answer."""
        message = (
            f"max_seconds={self.settings.max_seconds:g} ran out before there was an answer for "
            f"these {data.n_rows:,} rows and {data.n_features:,} features; raise it"
        )
        if getattr(self, "evaluator", None) is not None:
            message += ", or name no strategy and no evaluator, for a quick search of a sample"
        return OutOfTimeError(message)

    @abc.abstractmethod
    def behind(self, result: Result) -> "Procedure":
        """The strategy and evaluator that gave one of this procedure's results."""

    @property
    @abc.abstractmethod
    def identity(self) -> str:
        """What a journal knows this procedure's scores by."""

    def thin(self, data: Dataset, rows: Ints) -> Ints:
        """Those of a fold's rows that the procedure has time for; by default, all."""
        return rows

    def rows_searched(self, data: Dataset, result: Result) -> Dataset:
        """The table as the search behind this result saw it."""
        return data

    def changing(self, **settings: Any) -> Self:
        """The same procedure with these settings."""
        return attrs.evolve(self, settings=attrs.evolve(self.settings, **settings))

    def aside(self, data: Dataset, role: str, title: str) -> Self:
        """The procedure for other rows, or another evaluator, than the journal belongs to.

        Its scores go to a sibling file named for its `role`, and its progress bar gets `title`.
        """
        journal = _sibling_journal(self.settings.journal, role, data, self)
        return self.changing(journal=journal, progress=bool(self.settings.progress) and title)

    def holding_journal(self, data: Dataset) -> contextlib.AbstractContextManager[object]:
        """Lock the journal without a search, or refuse it if it is another's."""
        if not isinstance(self.settings.journal, str | os.PathLike):
            return contextlib.nullcontext()
        from statesearch.engine.dispatch.journal import open_journal

        identity = {"data": data.fingerprint, "evaluator": self.identity}
        today = functools.partial(upgraded, data=data, evaluator=getattr(self, "evaluator", None))
        owner = Objective(len, data.feature_names, identity=identity, upgraded=today)
        return open_journal(self.settings.journal, owner, None)

    def check_journal(self, data: Dataset) -> None:
        """Refuse another's journal, before any file is begun beside it."""
        if header_of(journal := self.settings.journal, data):
            with self.settled(data).holding_journal(as_journalled(self.prepare(data), journal)):
                pass

    def run_on_fold(self, train: Dataset, title: str) -> Result:
        """Run on training rows, whose scores must never mix with those of other rows."""
        return self.aside(train, "fold", title).run(train)

    def describe(self) -> dict[str, Any]:
        """The keywords that can change the answer, as plain JSON values."""
        described = self.settings.describe()
        if self.keep is not None:
            described |= {"preselect": spec_of("evaluator", self.preselect), "keep": int(self.keep)}
        if self.scoring is not None:
            described["scoring"] = getattr(self.scoring, "__name__", str(self.scoring))
        return described

    def feature_map(self, names: Iterable[str]) -> FeatureMap:
        """The features and groups that the user left open, before any preselection."""
        return build_space(tuple(names), self.settings).feature_map

    def usable(self, names: Iterable[str]) -> Subset:
        """All but the excluded features."""
        return self.feature_map(names).usable

    def prepare(self, data: Any) -> Dataset:
        """The loaded table, in which rows that differ only in excluded features are copies."""
        loaded = load(data)
        if not self.settings.excluded:
            return loaded
        return with_copies_among(loaded, self.usable(loaded.feature_names))

    def dropped(self, data: Dataset) -> list[int]:
        """The features that `preselect` leaves out. Required ones, and those in `start`, stay.

        So do those that `feasible` rejects alone: they have no rank, and may be of use in company.
        """
        settings = self.settings
        space = build_space(data.feature_names, settings)  # Refuses contradictions before any work.
        if self.keep is None:
            return []
        if self.keep < space.min_size:
            raise OptionError(
                f"keep={self.keep} leaves too few features for the size that was asked for"
            )
        if self.keep >= space.n_features:
            return []
        alone = Settings(
            size=1,
            excluded=(*settings.excluded, *settings.required),
            feature_groups=settings.feature_groups,
            feasible=settings.feasible,
            n_jobs=settings.n_jobs,
            journal=settings.journal,
            progress=settings.progress,
        )
        ranking = Procedure(_EachAlone(), self.preselect, settings=alone)
        try:
            singles = ranking.aside(data, "preselect", "preselect").search(data).states
        except KeyboardInterrupt:
            raise Interrupted from None  # The best single feature is no partial answer.
        except NoAnswerError:
            raise OptionError(
                "preselect scores each feature alone, and feasible rejects every single feature; "
                "let feasible take them, and bound the answer with accept or min_size"
            ) from None
        start = set(space.feature_map.to_user(space.start))
        rest = sorted(singles, key=lambda state: state.rank)[self.keep :]
        return [Position(at) for state in rest for at in state.subset if at not in start]


@attrs.frozen
class Procedure(BaseProcedure):
    """A strategy, its evaluators and its settings, to be run on any table or any of its rows.

    Attributes:
        strategy: A strategy; a spec may be given.
        evaluator: An evaluator; a spec or a scikit-learn estimator may be given.
        settings: Constraints, budgets and resources.
        preselect: An evaluator that scores each feature alone, before the search.
        keep: How many of the best features `preselect` leaves for the search.
        unnamed: "strategy" or "evaluator", if the user left that one to depend on the table.

    Examples:
        >>> Procedure("sfs", "knn", settings=Settings(max_size=3)).run("wine").features
        ['flavanoids', 'color_intensity', 'proline']
    """

    strategy: Strategy = attrs.field(
        factory=lambda: make_strategy(DEFAULT_STRATEGY), converter=make_strategy
    )
    evaluator: Evaluator = attrs.field(
        factory=lambda: make_evaluator(DEFAULT_EVALUATOR), converter=make_evaluator
    )
    unnamed: str | None = attrs.field(default=None, kw_only=True)

    def _run(self, data: Dataset) -> Result:
        return self.search(data)

    def settled(self, data: Dataset) -> Self:
        if self.unnamed == "evaluator" and not data.classes:
            return attrs.evolve(self, evaluator=_EVALUATOR_FOR_NUMBERS, unnamed=None)
        if self.unnamed != "strategy" or maker_of(self.evaluator) != "wrapper":
            return self
        space = build_space(data.feature_names, self.settings)
        if space.n_features <= _MOST_FEATURES_FOR_BEST_FIRST or space.start or space.feasible:
            return self
        helper = "" if data.given and data.given.obstacle else ",helper=extra-trees"
        return attrs.evolve(self, strategy=_ELIMINATION + helper, unnamed=None)

    def search(self, data: Dataset) -> Result:
        """One search of a table that has been prepared."""
        settings = self.settings
        if dropped := self.dropped(data):
            settings = attrs.evolve(settings, excluded=(*settings.excluded, *dropped))
        label = spec_of("strategy", self.strategy)
        with waiting(f"preparing {spec_of('evaluator', self.evaluator)}", shown=settings.progress):
            objective = self.objective(data)
        settings = _at_least(objective.traits.min_size, settings, data)
        reading = reading_of(data)
        try:
            result = run_search(objective, self.strategy, label, settings, self.describe())
        except Interrupted as interrupt:
            interrupt.result = interrupt.result and attrs.evolve(interrupt.result, reading=reading)
            raise
        result = attrs.evolve(result, reading=reading)
        # A proof covers only the features that preselect kept.
        return attrs.evolve(result, optimal=False, covered=False) if dropped else result

    def behind(self, result: Result) -> "Procedure":
        if self.unnamed is None:
            return self
        chosen: dict[str, Any] = {self.unnamed: getattr(result, self.unnamed)}
        return attrs.evolve(self, unnamed=None, **chosen)

    @property
    def identity(self) -> str:
        return identity_of(self.evaluator)

    def check_evaluator(self, data: Dataset) -> None:
        """Refuse a table that does not suit it. A tall one passes if a sample of its rows does."""
        if data.n_rows > _ROWS_FOR_A_CHECK:
            with contextlib.suppress(StateSearchError):
                self.objective(data.take_rows(sample(np.arange(data.n_rows), _ROWS_FOR_A_CHECK, 0)))
                return
        self.objective(data)

    def objective(self, data: Dataset) -> Objective:
        """The evaluator bound to a table, as the engine takes it."""
        if data.given is not None and not getattr(self.evaluator, "sees_given", False):
            data.given.check_usable()
        spec = spec_of("evaluator", self.evaluator)
        identity = {"data": data.fingerprint, "evaluator": self.identity}
        maker = maker_of(self.evaluator)
        with uninterrupted() if maker == "other" else contextlib.nullcontext():
            scorer = self.evaluator.bind(data)
        return Objective(
            scorer,
            data.feature_names,
            spec,
            identity,
            data,
            bind_helper=lambda other, table=data: Procedure(
                self.strategy, self.evaluator if other is None else other
            ).objective(table),
            maker=maker,
            upgraded=functools.partial(upgraded, data=data, evaluator=self.evaluator),
        )


def with_scoring(given: Any, scoring: Any) -> Evaluator:
    """The evaluator, under the call's `scoring`. A filter has none, and is left as it is."""
    evaluator = make_evaluator(given)
    if scoring is None or not isinstance(evaluator, Learner):
        return evaluator
    spec = spec_of("evaluator", evaluator)
    kind: Any = type(evaluator)
    fields = attrs.fields_dict(kind) if attrs.has(kind) else {}
    if (field := fields.get("scoring") or fields.get("metric")) is None:
        raise OptionError(f"{spec} has no option scoring; leave it out, or name no evaluator")
    if (own := getattr(evaluator, field.name)) not in (field.default, scoring):
        raise OptionError(f"{spec} has the scoring {own}, but scoring={scoring} is given; drop one")
    changed: Evaluator = attrs.evolve(evaluator, **{field.alias: scoring})  # type: ignore[misc]
    return changed


def reading_of(data: Dataset) -> Reading:
    """What a result tells of its table."""
    return Reading(
        target=data.target,
        n_rows=data.n_rows,
        n_rows_left_out=data.origin.rows_left_out,
        left_out={column.name: column.reason for column in data.left_out},
        notices=data.notices,
        keys=data.origin.keys,
    )


def _sibling_journal(journal: object, role: str, data: Dataset, owner: BaseProcedure) -> str | None:
    """The file for these rows and the owner's evaluator; None if the journal is no file.

    It is named for what it holds, so other folds or another seed get files of their own.
    """
    if not isinstance(journal, str | os.PathLike):
        return None
    path, identity, evaluator = Path(journal), owner.identity, getattr(owner, "evaluator", None)
    digest = hashlib.sha256(f"{data.fingerprint} {identity}".encode()).hexdigest()[:12]
    name = f"{os.fspath(journal)}.{role}-{digest}"
    if header_of(name, data, evaluator).get("evaluator") == identity:
        return name
    return older_journal(path.parent, f"{path.name}.", data, identity, evaluator) or name


def _at_least(size: int, settings: Settings, data: Dataset) -> Settings:
    """The settings with the `min_size` that the scorer needs, if they leave room for it."""
    if size <= (settings.min_size or 1):
        return settings
    try:
        raised = attrs.evolve(settings, min_size=size)
        build_space(data.feature_names, raised)
    except OptionError:
        return settings
    return raised


class _EachAlone:
    def run(self, search: Search) -> None:
        search.plan(search.n_features)
        search.expand(search.evaluate(()), Add())
