"""A table and target in memory as the user gave them, for their own estimator to see."""

import copy
import hashlib
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.errors import DataError


@attrs.frozen(kw_only=True, eq=False)
class Given:
    """What a `Dataset`'s numbers do not tell. Whoever puts other values in `X` must drop it.

    Attributes:
        table: The frame, array or sparse matrix. None if `X` says it all.
        shape: The rows and columns of what was given.
        rows: For each row of the data set, its position in what was given.
        columns: The same for each feature.
        infinite: For each cell that was given, its sign if it is infinite; None if none is.
        labels: For each class, the user's own label.
        target: A target that is neither one label nor one number for each row. `y` is then 0.
        target_type: The type of the target's values, if they are numbers.
        index: The index of a target that is a pandas column.
        obstacle: Why only the user's own estimator can judge these rows, if so.
        digest: What tells such rows apart beyond `X` and `y`; else empty.
    """

    table: Any = None
    shape: tuple[int, int]
    rows: Ints
    columns: Ints
    infinite: NDArray[np.int8] | None = None
    labels: NDArray[Any] | None = None
    target: NDArray[Any] | None = None
    target_type: Any = None
    index: Any = None
    obstacle: str | None = None
    digest: bytes = b""

    def take_rows(self, rows: NDArray[Any]) -> "Given":
        return attrs.evolve(self, rows=self.rows[rows])

    def take_features(self, positions: Sequence[int]) -> "Given":
        return attrs.evolve(self, columns=self.columns[list(positions)])

    def check_usable(self) -> None:
        """Refuse, on behalf of an evaluator that reads only `X` and `y`, what they cannot hold."""
        if self.obstacle:
            raise DataError(self.obstacle)


def is_unfamiliar(target: Any) -> bool:
    """Whether a target's values are several columns or records, which no `y` can hold."""
    return _unfamiliar_kind(target) is not None


def keep_given(
    source: Any,
    target: Any,
    *,
    X: Floats,
    y: NDArray[Any],
    names: Sequence[str],
    columns: Sequence[int],
    rows: Ints | None = None,
) -> Given:
    """Keep what encoding a table lost. Infinite values in `X` are made missing, in place.

    Args:
        source: The table in memory.
        target: The target's values as they were given, or the source's column that holds them.
        X: The encoded features.
        y: The encoded target: whole numbers for classes.
        names: The features' names.
        columns: The features' positions in the source.
        rows: The rows that were kept; None if all were.
    """
    is_plain = not hasattr(source, "shape") or (
        isinstance(source, np.ndarray) and (source.dtype == np.float64 or source.ndim != 2)
    )
    table = None if is_plain else source
    shape: Any = getattr(source, "shape", ())
    if len(shape) != 2:
        shape = (len(X) if rows is None else np.shape(target)[0], max(columns) + 1)
    rows = np.arange(len(X)) if rows is None else rows
    obstacle, digest, signs, labels, unfamiliar = None, b"", None, None, None

    if (infinite := np.isinf(X)).any():
        row, feature = np.argwhere(infinite)[0]
        obstacle = (
            f'row {rows[row]}, column "{names[feature]}": the value is infinite; replace it, make '
            "it missing, or give an estimator of your own that takes infinite values"
        )
        digest = hashlib.sha256(X.tobytes()).digest()
        signs = np.zeros(shape, dtype=np.int8)
        signs[np.ix_(rows, np.array(columns))] = np.sign(np.where(infinite, X, 0))
        X[infinite] = np.nan

    if what := _unfamiliar_kind(target):
        unfamiliar = np.asarray(target.toarray() if hasattr(target, "toarray") else target)
        obstacle = (
            f"the target is {what}, and not one value for each row; only a search with an "
            "estimator of your own that takes such a target can use it"
        )
        digest += hashlib.sha256(repr(unfamiliar.tolist()).encode()).digest()
    elif y.dtype.kind != "f" and target is not None:
        labels = np.asarray(target).reshape(-1)[rows[np.unique(y, return_index=True)[1]]]
        if labels.dtype == object and len(set(map(type, labels))) == 1:
            labels = np.array(labels.tolist())  # Rows without a target made objects of the rest.

    kind = getattr(target, "dtype", None)
    return Given(
        # A frame may be changed in place after it is loaded.
        table=copy.copy(table) if hasattr(table, "columns") else table,
        shape=shape,
        rows=rows,
        columns=np.array(columns, dtype=np.intp),
        infinite=signs,
        labels=labels,
        target=unfamiliar,
        target_type=kind if isinstance(kind, np.dtype) and kind.kind in "iuf" else None,
        index=target.index if hasattr(target, "iloc") else None,
        obstacle=obstacle,
        digest=digest,
    )


def _unfamiliar_kind(target: Any) -> str | None:
    if fields := getattr(getattr(target, "dtype", None), "names", None):
        return f"a record with the fields {', '.join(fields)}, as in survival analysis"
    shape: tuple[int, ...] = getattr(target, "shape", ())
    if isinstance(target, list | tuple) and target and isinstance(target[0], list | tuple):
        shape = (len(target), len(target[0]))
    return f"a table of {shape[1]} columns" if len(shape) == 2 and shape[1] > 1 else None
