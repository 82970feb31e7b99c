"""Small data sets, drawn or written down."""

import math
from collections.abc import Sequence
from typing import get_args

import numpy as np
from hypothesis import strategies as st

from statesearch.data.dataset import Dataset, Feature, Task
from statesearch.errors import OptionError

_ROWS_OF_EACH_CLASS = 6  # Enough for five stratified folds.
_ODDITIES = ("plain", "tied", "categorical", "missing", "constant", "copy", "huge")


def small_dataset(
    columns: Sequence[Sequence[float | None]],
    target: Sequence[float],
    *,
    task: Task = "classification",
    categorical: Sequence[int] = (),
) -> Dataset:
    """A data set of exactly these values. Unlike `load`, it leaves out and retypes nothing.

    Args:
        columns: The values of each feature. None is missing; categories are codes from 0.
        target: Codes from 0, or the numbers to predict.
        task: Which of the two the target holds.
        categorical: The positions of the categorical features.
    """
    if not len(columns) or any(len(column) != len(target) for column in columns):
        raise OptionError(f"each column needs {len(target)} values, as the target has")
    X = np.ascontiguousarray(np.array(columns, dtype=np.float64).T)
    y = np.array(target, dtype=np.float64 if task == "regression" else np.intp)
    features = [Feature(f"x{i}") for i in range(len(columns))]
    for i in categorical:
        features[i] = Feature(f"x{i}", "categorical", _labels(np.nanmax(X[:, i], initial=0)))
    classes = () if task == "regression" else _labels(y.max())
    return Dataset(X=X, y=y, features=tuple(features), classes=classes)


def as_code(data: Dataset) -> str:
    """The call of `small_dataset` that makes this data set."""
    columns = [[None if math.isnan(x) else x for x in column] for column in data.X.T.tolist()]
    lines = ["[", *(f"    {column}," for column in columns), "],", f"{data.y.tolist()},"]
    if data.task == "regression":
        lines.append('task="regression",')
    if data.categorical.any():
        lines.append(f"categorical={np.flatnonzero(data.categorical).tolist()},")
    return "\n    ".join(["small_dataset(", *lines]) + "\n)"


@st.composite
def datasets(
    draw: st.DrawFn,
    task: Task | None = None,
    *,
    awkward: bool = True,
    min_features: int = 1,
    max_features: int = 4,
) -> Dataset:
    """Data sets of 12 to 30 rows, whose features tell something about the target.

    Args:
        task: `classification` (two or three classes) or `regression`; by default either.
        awkward: Also draw columns with ties, categories, missing values or a large offset, and
            constant and repeated ones. Otherwise all hold positive numbers that vary.
        min_features: The fewest features.
        max_features: The most.
    """
    task = task or draw(st.sampled_from(get_args(Task)))
    n_classes = draw(st.integers(2, 3))
    n_rows = n_classes * _ROWS_OF_EACH_CLASS + draw(st.integers(0, 12))
    oddities = st.sampled_from(_ODDITIES if awkward else _ODDITIES[:1])
    kinds = draw(st.lists(oddities, min_size=min_features, max_size=max_features))
    return made_up(kinds, task, n_classes, n_rows, seed=draw(st.integers(0, 999)))


def made_up(
    kinds: Sequence[str], task: Task, n_classes: int = 2, n_rows: int = 24, seed: int = 0
) -> Dataset:
    """A data set with a column of each kind: one of the oddities, or `noise`, or `strong`."""
    rng = np.random.default_rng(seed)
    level = rng.permutation(n_rows) % n_classes
    columns: list[list[float | None]] = []
    for kind in kinds:
        slope = {"noise": 0, "strong": 6}.get(kind, rng.uniform(0, 4))
        values = (1 + level * slope + rng.uniform(0, 4, n_rows)).round(2)
        if kind in ("tied", "categorical"):
            values = np.minimum(values // 2, 3)
        elif kind == "missing":
            values[rng.choice(n_rows, 3, replace=False)] = math.nan
        elif kind == "constant":
            values[:] = 1
        elif kind == "huge":
            values += 1e6
        columns.append(columns[-1] if kind == "copy" and columns else values.tolist())
    target = (level + rng.uniform(0, 1, n_rows)).round(2) if task == "regression" else level
    categorical = [i for i, kind in enumerate(kinds) if kind == "categorical"]
    return small_dataset(columns, target.tolist(), task=task, categorical=categorical)


def is_awkward(data: Dataset) -> bool:
    """Whether it has gaps or categories, or columns that are constant or repeat others."""
    if np.isnan(data.X).any() or data.categorical.any():
        return True
    return bool(np.linalg.matrix_rank(data.X - data.X[0]) < data.n_features)


def _labels(highest_code: float) -> tuple[str, ...]:
    return tuple(map(str, range(int(highest_code) + 1)))
