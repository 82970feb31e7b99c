"""Parameters that refer to the table's columns, made to follow them into a subset.

A parameter may name columns, give their positions, or hold a value for each. Names show
themselves. The other two look like any list of numbers, so they are known by what scikit-learn,
LightGBM, XGBoost and CatBoost call them. Any other number for each column is a guess, which is
tried only if the estimator fails without it.
"""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from statesearch.arrays import Ints
from statesearch.data.dataset import Dataset
from statesearch.errors import OptionError
from statesearch.evaluators.wrappers.as_given import column_names
from statesearch.evaluators.wrappers.parameters import fresh, parameters_of

_POSITIONS = re.compile(
    r"^transformers$|interaction_c|^(cat|categorical|text|embedding|ignored)_(feature|column)"
)
_VALUES = re.compile(
    r"monoton|feature_(weights|contri|types|names?$|penalt|use_penalt)|(by|penalty)_feature"
    r"|^(mc|length_scale|n_bins|categories|min_categories)$"
)
_OF_A_METRIC = tuple(f"metric_params__{key}" for key in ("V", "VI", "w"))


class _Matrix(NamedTuple):
    """What an estimator is given: its features' names, and each column's position in the table."""

    names: set[Any]
    sources: Ints
    guess: bool


class ByColumn:
    """An estimator's parameters of that kind, for one table.

    Positions count the columns that were given, less the target; in a file, the features.

    Attributes:
        is_needed: Whether any parameter surely refers to columns.
        has_guesses: Whether there is a guess to try.
    """

    def __init__(self, estimator: Any, data: Dataset) -> None:
        names, self._names = column_names(data)
        self._all_names = set(names)
        self._positions, self._width = np.arange(data.n_features), data.n_features
        if data.given is not None:
            self._positions, self._width = data.given.columns, data.given.shape[1]
            if data.target in names and data.target not in self._names:
                self._positions = self._positions - (self._positions > names.index(data.target))
                self._width -= 1
        self._parts = {"": estimator, **parameters_of(estimator)}
        # Outer parameters come first, since setting one replaces those within it.
        self._wanted = sorted(self._parts, key=len)[1:]
        sure, self._wanted = self.parameters([]), list(self.parameters([], guess=True))
        self.is_needed, self.has_guesses = bool(sure), len(self._wanted) > len(sure)

    def parameters(self, features: Sequence[int], *, guess: bool = False) -> dict[str, Any]:
        """What to set, for a matrix whose columns come from these features."""
        found = self.follow(
            {name: self._parts[name] for name in self._wanted}, features, guess=guess
        )
        return {name: value for name, value in found.items() if value is not self._parts[name]}

    def follow(
        self, given: Mapping[str, Any], features: Sequence[int], *, guess: bool = False
    ) -> dict[str, Any]:
        """These parameters, or keywords of `fit`, for such a matrix."""
        matrix = _Matrix(
            {self._names[at] for at in features}, self._positions[list(features)], guess
        )
        return {name: self._cut(name, value, matrix) for name, value in given.items()}

    def _cut(self, name: str, value: Any, matrix: _Matrix) -> Any:
        """The very same value, if it does not refer to columns."""
        owner, _, last = name.rpartition("__")
        if last == "transformers" and isinstance(value, list):
            return [(label, fresh(step), self._pick(name, of, matrix)) for label, step, of in value]
        if last in ("param_grid", "param_distributions"):
            return self._grid(f"{owner}__estimator".removeprefix("__"), value, matrix)
        if isinstance(value, Mapping):
            return self._mapping(name, value, matrix)
        if isinstance(value, str):
            is_list = _is_known(name) and re.search(r"\d", value) and value not in self._all_names
            return self._text(name, value, matrix) if is_list else value
        is_sequence = isinstance(value, list | tuple | set | np.ndarray) or hasattr(
            value, "to_list"
        )
        return self._sequence(name, value, matrix) if is_sequence and np.iterable(value) else value

    def _sequence(self, name: str, value: Any, matrix: _Matrix) -> Any:
        items, kind = list(value), tuple if isinstance(value, tuple) else list
        if not items:
            return value
        if self._are_names(items):
            return kind(each for each in items if each in matrix.names)
        if _POSITIONS.search(name.rpartition("__")[2]) and not isinstance(
            items[0], bool | np.bool_
        ):
            if isinstance(items[0], list | tuple | set):  # Groups, as of interactions.
                return kind(group for each in items if (group := self._cut(name, each, matrix)))
            if not (isinstance(items[0], Integral) and self._sees_the_table(name)):
                return value
            return kind(at for each in items for at in self._moved(name, each, matrix))
        if not _is_known(name):
            is_numeric = isinstance(value, np.ndarray) or all(isinstance(i, Real) for i in items)
            if not (matrix.guess and is_numeric and np.shape(items)[-1] == self._width):
                return value
        elif not self._sees_the_table(name):
            return value
        elif len(items) != self._width:
            raise _refusal(name, f"has {len(items):,} values for {self._width:,} columns")
        if matrix.sources.max(initial=0) >= self._width:
            raise _refusal(name, "has no value for the columns that were added to the table")
        if not isinstance(value, np.ndarray):
            return kind(items[at] for at in matrix.sources)
        taken = value[..., matrix.sources]  # A matrix may be of centres, or a covariance.
        return taken[matrix.sources] if value.shape == (self._width, self._width) else taken

    def _mapping(self, name: str, value: Mapping[Any, Any], matrix: _Matrix) -> Any:
        if value and self._are_names(list(value)):
            return {key: each for key, each in value.items() if key in matrix.names}
        is_by_position = _is_known(name) and all(isinstance(key, Integral) for key in value)
        if value and is_by_position and self._sees_the_table(name):
            return {
                at: each for key, each in value.items() for at in self._moved(name, key, matrix)
            }
        found = {key: self._cut(f"{name}__{key}", each, matrix) for key, each in value.items()}
        return value if all(found[key] is value[key] for key in value) else found

    def _text(self, name: str, text: str, matrix: _Matrix) -> Any:
        """The boosters also take a list as text, such as "(1,0,-1)" or "[[0,1],[2]]"."""
        try:
            value = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            raise _refusal(name, f'is the text "{text}"') from None
        found = self._cut(name, value if isinstance(value, list | tuple) else [value], matrix)
        form = "[{}]" if isinstance(value, list) else "({})" if text.startswith("(") else "{}"
        return form.format(json.dumps(found, separators=(",", ":"))[1:-1])

    def _pick(self, name: str, columns: Any, matrix: _Matrix) -> Any:
        """A ColumnTransformer also takes one column alone, a slice, or a function."""
        if isinstance(columns, str | Integral):
            return next(iter(self._sequence(name, [columns], matrix)), [])
        if isinstance(columns, slice) and isinstance(columns.start or columns.stop, Integral):
            columns = list(range(self._width)[columns])
        is_list = not (callable(columns) or isinstance(columns, slice))
        return self._sequence(name, columns, matrix) if is_list else columns

    def _grid(self, tuned: str, grid: Any, matrix: _Matrix) -> Any:
        if not isinstance(grid, Mapping):
            return [self._grid(tuned, each, matrix) for each in grid]
        return {
            key: [
                self._cut(f"{tuned}__{key}", each, matrix._replace(guess=False)) for each in values
            ]
            if isinstance(values, list | tuple)
            else values
            for key, values in grid.items()
        }

    def _are_names(self, items: list[Any]) -> bool:
        return all(isinstance(each, str) and each in self._all_names for each in items)

    def _moved(self, name: str, position: Any, matrix: _Matrix) -> list[int]:
        if not -self._width <= position < self._width:
            raise _refusal(name, f"names position {position} of {self._width:,} columns")
        return np.flatnonzero(matrix.sources == position % self._width).tolist()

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
