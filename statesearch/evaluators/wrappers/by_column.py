"""Parameters that refer to the table's columns, made to follow them into a subset.

A parameter may name columns, give their positions, or hold a value for each. Names show
themselves. The other two look like any list of numbers, so they are known by what scikit-learn,
LightGBM, XGBoost and CatBoost call them.
"""

import ast
import copy
import json
import re
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from statesearch.data.dataset import Dataset
from statesearch.errors import OptionError
from statesearch.evaluators.wrappers.parameters import fresh, parameters_of

_POSITIONS = re.compile(
    r"^transformers$|interaction_c|^(cat|categorical|text|embedding|ignored)_(feature|column)"
)
_VALUES = re.compile(
    r"monoton|feature_(weights|contri|types|names?$|penalt|use_penalt)|(by|penalty)_feature"
    r"|^(mc|length_scale|n_bins|categories|min_categories)$"
)
_OF_A_METRIC = tuple(f"metric_params__{key}" for key in ("V", "VI", "w"))


class ByColumn:
    """An estimator's parameters of that kind, for one table.

    Positions count the columns that were given, less the target; in a file, the features.
    """

    def __init__(self, estimator: Any, data: Dataset) -> None:
        given, names = data.given, list(data.feature_names)
        self._names, self._positions, self._width = names, np.arange(len(names)), len(names)
        if given is not None:
            self._positions, self._width = given.columns, given.shape[1]
        if given is not None and hasattr(given.table, "columns"):
            names = list(getattr(given.table, "column_names", given.table.columns))
            self._names = [names[at] for at in given.columns]
            if data.target in names and data.target not in self._names:
                self._positions = self._positions - (self._positions > names.index(data.target))
                self._width -= 1
        self._all_names, self._parts = set(names), {"": estimator, **parameters_of(estimator)}
        # A matrix's names, and each of its columns' position in the table. This one has none.
        self._kept, self._sources = set[Any](), self._positions[:0]
        # Outer parameters come first, since setting one replaces those within it.
        ordered = sorted(self._parts.items(), key=lambda item: len(item[0]))[1:]
        self.parameters = {n: each for n, each in ordered if self._cut(n, each) is not each}

    def follow(self, given: Mapping[str, Any], features: Sequence[int]) -> dict[str, Any]:
        """Parameters, or keywords of `fit`, for a matrix whose columns come from these features."""
        own = copy.copy(self)
        own._kept, own._sources = {self._names[at] for at in features}, self._positions[features]
        return {name: own._cut(name, value) for name, value in given.items()}

    def _cut(self, name: str, value: Any) -> Any:
        """The very same value, if it does not refer to columns."""
        owner, _, last = name.rpartition("__")
        if last == "transformers" and isinstance(value, list):
            return [(label, fresh(step), self._pick(name, of)) for label, step, of in value]
        if last in ("param_grid", "param_distributions"):
            return self._grid(f"{owner}__estimator".removeprefix("__"), value)
        if isinstance(value, Mapping):
            return self._mapping(name, value)
        if isinstance(value, str):
            is_list = _is_known(name) and re.search(r"\d", value) and value not in self._all_names
            return self._text(name, value) if is_list else value
        is_listed = isinstance(value, list | tuple | set | np.ndarray) or hasattr(value, "to_list")
        return self._sequence(name, value) if is_listed and np.iterable(value) else value

    def _sequence(self, name: str, value: Any) -> Any:
        items, kind = list(value), tuple if isinstance(value, tuple) else list
        if self._are_names(items):
            return kind(each for each in items if each in self._kept)
        if not (items and _is_known(name)):
            return value
        is_mask = isinstance(items[0], bool | np.bool_)
        if _POSITIONS.search(name.rpartition("__")[2]) and not is_mask:
            if isinstance(items[0], list | tuple | set):  # Groups, as of interactions.
                return kind(group for each in items if (group := self._cut(name, each)))
            is_moved = isinstance(items[0], Integral) and self._sees_the_table(name)
            return kind(at for old in items for at in self._moved(name, old)) if is_moved else value
        if not self._sees_the_table(name):
            return value
        if len(items) != self._width:
            raise _refusal(name, f"has {len(items):,} values for {self._width:,} columns")
        if self._sources.max(initial=0) >= self._width:
            raise _refusal(name, "has no value for the columns that were added to the table")
        if isinstance(value, np.ndarray):  # A covariance has the columns on both axes.
            return value[np.ix_(*[self._sources] * value.shape.count(self._width))]
        return kind(items[at] for at in self._sources)

    def _mapping(self, name: str, value: Mapping[Any, Any]) -> Any:
        if self._are_names(list(value)):
            return {key: each for key, each in value.items() if key in self._kept}
        is_by_position = _is_known(name) and all(isinstance(key, Integral) for key in value)
        if value and is_by_position and self._sees_the_table(name):
            return {at: each for key, each in value.items() for at in self._moved(name, key)}
        found = {key: self._cut(f"{name}__{key}", each) for key, each in value.items()}
        return value if all(found[key] is value[key] for key in value) else found

    def _text(self, name: str, text: str) -> Any:
        """The boosters also take a list as text, such as "(1,0,-1)" or "[[0,1],[2]]"."""
        try:
            value = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            raise _refusal(name, f'is the text "{text}"') from None
        found = self._cut(name, value if isinstance(value, list | tuple) else [value])
        form = "[{}]" if isinstance(value, list) else "({})" if text.startswith("(") else "{}"
        return form.format(json.dumps(found, separators=(",", ":"))[1:-1])

    def _pick(self, name: str, columns: Any) -> Any:
        """A ColumnTransformer also takes one column alone, a slice, or a function."""
        if isinstance(columns, str | Integral):
            return next(iter(self._sequence(name, [columns])), [])
        if isinstance(columns, slice) and isinstance(columns.start or columns.stop, Integral):
            columns = list(range(self._width)[columns])
        return self._sequence(name, columns) if np.iterable(columns) else columns

    def _grid(self, tuned: str, grid: Any) -> Any:
        if not isinstance(grid, Mapping):
            return [self._grid(tuned, each) for each in grid]
        listed = [key for key in grid if isinstance(grid[key], list | tuple)]
        return {**grid, **{k: [self._cut(f"{tuned}__{k}", v) for v in grid[k]] for k in listed}}

    def _are_names(self, items: list[Any]) -> bool:
        return bool(items) and all(isinstance(i, str) and i in self._all_names for i in items)

    def _moved(self, name: str, position: Any) -> list[int]:
        if not -self._width <= position < self._width:
            raise _refusal(name, f"names position {position} of {self._width:,} columns")
        return np.flatnonzero(self._sources == position % self._width).tolist()

    def _sees_the_table(self, name: str) -> bool:
        """Whether its owner gets the subset's columns, and not some that a step made."""
        path = name.split("__")
        for depth, label in enumerate(path[:-1]):
            part = self._parts.get("__".join(path[:depth]))
            if isinstance(part, ColumnTransformer):
                return False
            steps = part.named_steps if isinstance(part, Pipeline) else {}
            earlier = list(steps.values())[: list(steps).index(label)] if label in steps else []
            if changing := [step for step in earlier if not _keeps_columns(step)]:
                if hasattr(changing[-1], "n_components"):  # They are the same for every subset.
                    return False
                raise _refusal(name, f"counts the columns that {type(changing[-1]).__name__} makes")
        return True


def _is_known(name: str) -> bool:
    last = name.rpartition("__")[2]
    return bool(_POSITIONS.search(last) or _VALUES.search(last)) or name.endswith(_OF_A_METRIC)


def _keeps_columns(step: Any) -> bool:
    kind = type(step).__name__
    is_plain = "Imputer" in kind or kind == "FunctionTransformer" or not hasattr(step, "transform")
    return isinstance(step, OneToOneFeatureMixin) or (
        is_plain and not getattr(step, "add_indicator", False)
    )


def _refusal(name: str, fault: str) -> OptionError:
    return OptionError(
        f"{name} {fault}, and a column's position changes from subset to subset; give a frame and "
        "name the columns, or give a list that matches the table's columns to a step that sees them"
    )
