"""The keywords of a search, declared once for the library, the command line and the selector."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict

import attrs

from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.engine.dispatch.cache import ScoreCache
from statesearch.errors import OptionError, OptionTypeError, suggest
from statesearch.output.files import PathLike
from statesearch.output.strict_json import json_values
from statesearch.output.waiting import is_interactive
from statesearch.plugins.options import option

FeatureKey = str | int


@attrs.frozen(kw_only=True)
class Settings:
    """Constraints, budgets and resources. Features are given by name or position."""

    min_size: int | None = option(
        None, "The fewest features in the answer; 0 allows none.", at_least=0
    )
    max_size: int | None = option(None, "The most features in the answer.", at_least=1)
    size: int | None = option(None, "Exactly this many features in the answer.", at_least=1)
    required: Iterable[FeatureKey] = option((), "Features that every subset holds.")
    excluded: Iterable[FeatureKey] = option((), "Features that no subset holds.")
    feature_groups: Mapping[str, Iterable[FeatureKey]] | None = option(
        None, "Named sets of features that come and go together, and count as one."
    )
    start: Iterable[FeatureKey] = option((), "The subset to start from.")
    accept: Callable[[Subset], object] | None = option(
        None, "A function that says whether a subset may be the answer."
    )
    feasible: Callable[[Subset], object] | None = option(
        None, "A function that says whether a subset may be scored at all."
    )
    penalty: float | Mapping[FeatureKey, float] | Iterable[float] | None = option(
        None, "Subtracted from the score for each feature: one number, or a cost for each."
    )
    tolerance: float | None = option(
        None, "Answer with the smallest subset that scores within this of the best.", at_least=0
    )
    max_evaluations: int | None = option(None, "Stop after this many subsets.", at_least=1)
    max_seconds: float | None = option(
        None, "End the whole call in about this many seconds.", at_least=0
    )
    target_score: float | None = option(
        None, "Stop at the first subset within bounds that scores this.", at_least=float("-inf")
    )
    callback: Callable[[State], object] | None = option(
        None, "A function that sees each new best state, and returns true to stop the search."
    )
    seed: int = option(0, "The seed of the strategy's random choices.", at_least=0)
    n_jobs: int | None = option(
        None, "Cores to use; -1 is all. By default all for built-in work, and one for other code."
    )
    journal: PathLike | ScoreCache | None = option(
        None, "A file that keeps every score, so that the same call resumes."
    )
    progress: bool | str = attrs.field(
        factory=is_interactive,
        metadata={"help": "Show progress after two seconds; text labels it."},
    )

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> "Settings":
        """Settings from a caller's keywords, in which None stands for the default."""
        known = attrs.fields_dict(cls)
        for name in keywords:
            if name not in known:
                raise OptionTypeError(f'no keyword "{name}"; {suggest(name, known)}')
        given = {name: value for name, value in keywords.items() if value is not None}
        for name in given.keys() & {"required", "excluded", "start"}:
            given[name] = feature_keys(given[name])
        return cls(**given)

    def __attrs_post_init__(self) -> None:
        if self.size is not None:
            for name, bound in (("min_size", self.min_size), ("max_size", self.max_size)):
                if bound not in (None, self.size):
                    raise OptionError(f"size={self.size} contradicts {name}={bound}; give one")
        elif self.min_size and self.max_size and self.min_size > self.max_size:
            raise OptionError(f"min_size={self.min_size} is above max_size={self.max_size}")
        if self.n_jobs == 0:
            raise OptionError("n_jobs cannot be 0; give a number of workers, or -1 for every core")
        for name in ("accept", "feasible", "callback"):
            if getattr(self, name) is not None and not callable(getattr(self, name)):
                raise OptionTypeError(f"{name} must be a function, not {getattr(self, name)!r}")
        if not isinstance(self.feature_groups, Mapping | None):
            raise OptionTypeError("feature_groups must map each group's name to its features")
        if not isinstance(self.journal, str | os.PathLike | ScoreCache | None):
            raise OptionTypeError(f"journal must be a path, not {self.journal!r}")
        if not isinstance(self.progress, bool | str):
            raise OptionTypeError(f"progress must be true or false, or text, not {self.progress!r}")

    @property
    def watches_best(self) -> bool:
        """Whether each new best state may end the search."""
        return self.callback is not None or self.target_score is not None

    def describe(self) -> dict[str, Any]:
        """The seed and every other setting that can change the answer, as plain JSON values."""
        return {
            field.name: json_values(value)
            for field in attrs.fields(Settings)
            if field.name not in ("n_jobs", "journal", "progress")
            and (value := getattr(self, field.name)) is not None
            and not (isinstance(value, tuple) and not value)
        }


class Position(int):
    """A number that means a position, even where a feature has it as its name."""


class Name(int):
    """A number that is a feature's name, as in a result's `features`, and never a position."""


def feature_keys(given: Any) -> tuple[FeatureKey, ...]:
    """One feature, or any number of them, as a tuple."""
    if isinstance(given, Subset):
        return tuple(map(Position, given))
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)


Features = FeatureKey | Iterable[FeatureKey]


class SearchKeywords(TypedDict, total=False):
    """The fields of `Settings`, which describes each. None stands for the default."""

    min_size: int | None
    max_size: int | None
    size: int | None
    required: Features | None
    excluded: Features | None
    feature_groups: Mapping[str, Iterable[FeatureKey]] | None
    start: Features | None
    accept: Callable[[Subset], object] | None
    feasible: Callable[[Subset], object] | None
    penalty: float | Mapping[FeatureKey, float] | Iterable[float] | None
    tolerance: float | None
    max_evaluations: int | None
    max_seconds: float | None
    target_score: float | None
    callback: Callable[[State], object] | None
    seed: int | None
    n_jobs: int | None
    journal: PathLike | ScoreCache | None
    progress: bool | str | None


class ProcedureKeywords(SearchKeywords, total=False):
    """What a search on a table takes besides: the fields of `Procedure` beside its settings."""

    preselect: object
    keep: int | None
    scoring: str | Callable[..., float] | None
