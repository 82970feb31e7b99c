"""The keywords of `maximize`, `select`, `assess` and `compare`, spelled out for editors."""

import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import TypedDict

from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.engine.dispatch.cache import ScoreCache
from statesearch.engine.space.settings import FeatureKey
from statesearch.errors import OptionError
from statesearch.output.files import PathLike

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


def check_count(name: str, value: object) -> None:
    """Refuse anything but a whole number from 1."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < 1:
        raise OptionError(f"{name} must be a whole number, at least 1, not {value!r}")
