"""A table in the form that evaluators take."""

import collections
import functools
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import attrs
import numpy as np
from attrs.converters import optional
from numpy.typing import NDArray

from statesearch.data.codes import renumber
from statesearch.data.dependence import groups
from statesearch.data.dependence.copies import find_copies
from statesearch.data.given import Given
from statesearch.data.origin import Origin
from statesearch.data.store import DenseStore, SparseStore, Store, read_only, strips
from statesearch.data.table import Role
from statesearch.errors import DataError
from statesearch.notices import Notice

Task = Literal["classification", "regression"]
Kind = Literal["numeric", "categorical"]
Metric = Literal["accuracy", "balanced_accuracy", "r2"]

_BY_ROW = ("y", "row_groups", "time", "weights", "copies")


@attrs.frozen
class Feature:
    """A column that may be selected. A categorical one's values index its `categories`."""

    name: str
    kind: Kind = "numeric"
    categories: tuple[str, ...] = ()


@attrs.frozen
class LeftOut:
    """A column of the table that is no feature, and why.

    Its `kind` is row numbers, identifier, dates, free text, nested, empty or ignored; or its role,
    which is row_groups, time or weights.
    """

    name: str
    reason: str
    kind: str = "ignored"


def _as_store(values: Any) -> Store:
    if isinstance(values, Store):
        return values
    if hasattr(values, "tocsc"):
        return SparseStore(values)
    try:
        return DenseStore(np.asarray(values, np.float64))
    except (TypeError, ValueError) as error:
        raise DataError(f"X must hold numbers ({error}); load() codes a table's labels") from error


def _as_notices(texts: Iterable[str]) -> tuple[Notice, ...]:
    return tuple(text if isinstance(text, Notice) else Notice(text) for text in texts)


@attrs.frozen(kw_only=True, eq=False, repr=False, slots=False)
class Dataset:
    """Rows of features with a target. `load` makes one. Its arrays are read-only.

    Attributes:
        store: The features' values, which the constructor takes as `X`.
        y: For each row, an index into `classes`, or the float to predict.
        features: The columns of `X`.
        classes: The class labels; empty for regression. Some of the rows may lack some classes.
        target: The target's name.
        name: Where the table came from.
        row_groups: For each row, the code of the group that it must stay with.
        time: For each row, a number that orders it in time.
        weights: For each row, how much it counts; None if all count alike.
        role_columns: The columns that those three came from, with the groups' labels.
        left_out: The columns that are no features.
        notices: What a user should know about how the table was read.
        metric: What `metric=auto` means. Decided once, on all rows, and kept by `take_rows`.
        independent: Whether the user has declared that no rows are copies of others.
        copies: For each row, a code that it shares with its copies; None if there are none.
        given: A table in memory as the user gave it, for their own estimator to see.
        origin: How the table was read, and its cells as they were.
    """

    store: Store = attrs.field(converter=_as_store, alias="X")
    y: NDArray[Any] = attrs.field(converter=read_only)
    features: tuple[Feature, ...]
    classes: tuple[str, ...] = ()
    target: str = "target"
    name: str = "data"
    row_groups: NDArray[np.intp] | None = attrs.field(default=None, converter=optional(read_only))
    time: NDArray[np.float64] | None = attrs.field(default=None, converter=optional(read_only))
    weights: NDArray[np.float64] | None = attrs.field(default=None, converter=optional(read_only))
    role_columns: Mapping[Role, Feature] = attrs.field(factory=dict)
    left_out: tuple[LeftOut, ...] = ()
    notices: tuple[Notice, ...] = attrs.field(default=(), converter=_as_notices)
    origin: Origin = attrs.field(factory=Origin)
    given: Given | None = None
    # A field, so that the checks come before the defaults below, which rely on them.
    _checked: None = attrs.field(init=False)
    independent: bool = False
    metric: Metric = attrs.field()
    copies: NDArray[np.intp] | None = attrs.field(converter=optional(read_only))

    @_checked.default
    def _check(self) -> None:
        _check_features(self.store, self.features)
        _check_rows(self)

    @metric.default
    def _suitable_metric(self) -> Metric:
        if not self.classes:
            return "r2"
        is_imbalanced = 4 * np.bincount(self.y).max() > 3 * len(self.y)
        return "balanced_accuracy" if is_imbalanced else "accuracy"

    @copies.default
    def _find_copies(self) -> NDArray[np.intp] | None:
        return None if self.independent else find_copies(self.store, ~self.categorical, self.y)

    @property
    def X(self) -> NDArray[np.float64]:
        """Rows by features, dense and read-only. Categories are codes from 0. Missing is NaN."""
        return self.store.dense

    @property
    def n_rows(self) -> int:
        return int(self.store.shape[0])

    @property
    def n_features(self) -> int:
        return len(self.features)

    @property
    def task(self) -> Task:
        return "classification" if self.classes else "regression"

    @functools.cached_property
    def feature_names(self) -> tuple[str, ...]:
        return tuple([feature.name for feature in self.features])

    @functools.cached_property
    def categorical(self) -> NDArray[np.bool_]:
        """For each feature, whether it is categorical."""
        return read_only(np.array([each.kind == "categorical" for each in self.features], bool))

    @functools.cached_property
    def inner_groups(self) -> NDArray[np.intp] | None:
        """Codes from 0 for the rows that an evaluator leaves out together; None if independent."""
        copies = self.copies if groups.are_common(self.copies, self.y) else None
        together = groups.join(self.row_groups, copies)
        blocks = None if self.time is None else groups.time_blocks(self.time, together)
        # Groups that all start early, as in a panel, would make one block.
        if blocks is not None and self.row_groups is not None:
            blocks = None if 2 * np.bincount(blocks).max() > self.n_rows else blocks
        # A fold's training rows may be of one year or one site, which leaves only rows to hold out.
        for codes in (blocks, together):
            if codes is not None and codes.any():
                return read_only(codes)
        return None if copies is None else read_only(renumber(copies))

    @functools.cached_property
    def outer_groups(self) -> NDArray[np.intp] | None:
        """Codes from 0 for the rows that outer folds never split; None if independent."""
        codes = groups.join(self.row_groups, self.copies)
        return None if codes is None else read_only(codes)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest of all that a score can depend on. Journals store it, so it must not change."""
        digest = hashlib.sha256(f"{self.store.shape} {self.task} {self.metric}".encode())
        stored = [matrix := self.store.matrix]
        if self.store.is_sparse:
            digest.update(b" sparse, version 1")
            stored = [matrix.indptr, matrix.indices, matrix.data]
        for values in (*stored, self.y, self.categorical, self.inner_groups, self.weights):
            if values is None:
                continue
            for rows in strips(values):
                # One bit pattern for NaN, whose sign and payload depend on how it arose.
                plain = np.where(np.isnan(values[rows]), np.nan, values[rows])
                digest.update(np.ascontiguousarray(plain, dtype="<f8").data)
        digest.update(self.given.digest if self.given else b"")
        return digest.hexdigest()

    def columns(self, positions: Iterable[int]) -> NDArray[np.float64]:
        """These columns of `X`, only to be read: all of them, in order, are `X` itself."""
        return self.store.columns(positions)

    def take_rows(self, rows: NDArray[Any]) -> "Dataset":
        """The same columns, classes and metric, on some of the rows. Repeats become copies."""
        rows = np.arange(self.n_rows)[rows]
        by_row = {name: getattr(self, name) for name in _BY_ROW}
        taken = {name: values[rows] for name, values in by_row.items() if values is not None}
        if groups.count_repeats(rows):
            taken["copies"] = groups.join(taken.get("copies"), rows)
        given = self.given and self.given.take_rows(rows)
        store, origin = self.store.take_rows(rows), self.origin.without_cells()
        return self._part(store=store, origin=origin, given=given, **taken)

    def take_features(self, positions: Iterable[int]) -> "Dataset":
        """The same rows and groups, with some of the features."""
        kept = list(positions)
        return self._part(
            store=self.store.take_columns(kept),
            features=tuple(self.features[i] for i in kept),
            given=self.given and self.given.take_features(kept),
        )

    def with_columns(self, X: Any, names: Sequence[str | Feature]) -> "Dataset":
        """The same rows, groups and target, with more features after the others.

        Args:
            X: Numbers, dense or sparse: a row for each row, and a column for each name.
            names: The new features' names. A categorical one is a `Feature`, and holds codes.

        Examples:
            >>> import statesearch as ss
            >>> iris = ss.load("iris")
            >>> iris.with_columns(iris.X[:, 2] * iris.X[:, 3], ["area"]).feature_names[-1]
            'area'
        """
        names = [names] if isinstance(names, str) else list(names)
        new = tuple(Feature(str(each)) if isinstance(each, str) else each for each in names)
        added = _as_store(np.reshape(X, (-1, 1)) if np.ndim(X) == 1 else X)
        _check_features(added, new)
        if added.shape[0] != self.n_rows:
            raise DataError(f"X has {added.shape[0]:,} rows, but {self.name} has {self.n_rows:,}")
        own = {*self.feature_names, self.target, *(column.name for column in self.left_out)}
        if taken := [each.name for each in new if each.name in own]:
            raise DataError(f'{self.name} already has a column "{taken[0]}"; choose another name')
        return self._part(
            store=self.store.joined(added, axis=1),
            features=self.features + new,
            origin=self.origin.without_cells(),
            given=self.given and self.given.with_columns(added, [each.name for each in new]),
        )

    def with_target(self, y: Any) -> "Dataset":
        """The same rows, groups and features, with another target.

        Args:
            y: A value for each row. Where there are classes, whole numbers index them, as in `y`.
                Other numbers are a numeric target. Words and booleans are labels of classes.

        Examples:
            >>> import statesearch as ss
            >>> iris = ss.load("iris")
            >>> iris.with_target(iris.y[::-1]).classes == iris.classes
            True
            >>> iris.with_target(iris.X[:, 0]).task
            'regression'
        """
        values, classes, labels = _as_target(np.asarray(y), self.classes)
        if self.given and classes == self.classes:
            labels = self.given.labels
        new = self._part(
            y=values,
            classes=classes,
            origin=self.origin.without_cells(),
            given=self.given and self.given.with_target(labels),
            inner_groups=self.inner_groups,
        )
        _check_rows(new)
        if classes != self.classes:
            vars(new)["metric"] = new._suitable_metric()
        return new

    def _part(self, **changes: Any) -> "Dataset":
        """Like `attrs.evolve`, without the checks, which any part of a data set passes."""
        part = object.__new__(Dataset)
        part.__setstate__({name: vars(self)[name] for name in attrs.fields_dict(Dataset)} | changes)
        return part

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickling forgets that an array is read-only.
        for name, value in state.items():
            vars(self)[name] = read_only(value) if isinstance(value, np.ndarray) else value

    def __repr__(self) -> str:
        return (
            f"{self.name}: {self.n_rows:,} rows, {self.n_features:,} features, "
            f'target "{self.target}" ({self.task})'
        )


def _as_target(
    y: NDArray[Any], classes: tuple[str, ...]
) -> tuple[NDArray[Any], tuple[str, ...], NDArray[Any] | None]:
    """The values for `y`, the classes, and the labels as they were given, if they are new."""
    if y.dtype.kind in "fiu":
        if classes and np.isfinite(y).all() and not (y % 1).any():
            return y.astype(np.intp), classes, None
        return y.astype(np.float64), (), None
    if y.dtype.kind not in "bU" and not all(isinstance(each, str) for each in y.flat):
        raise DataError("y must hold only numbers, only words or only booleans, and no gaps")
    labels, codes = np.unique(y, return_inverse=True)
    words = tuple(map(str, labels))
    if set(words) <= set(classes):
        return np.array([classes.index(word) for word in words])[codes], classes, None
    return codes, words, labels


def _check_features(store: Store, features: Sequence[Feature]) -> None:
    if not all(issubclass(each, Feature) for each in set(map(type, features))):
        raise DataError('features must be Feature objects, such as Feature("age")')
    if len(store.shape) != 2 or store.shape[1] != len(features):
        raise DataError(
            f"X has the shape {store.shape}, but needs two dimensions, and a column for each of "
            f"the {len(features):,} features"
        )
    if len(set(names := [feature.name for feature in features])) < len(features):
        name = collections.Counter(names).most_common(1)[0][0]
        raise DataError(f'two features are called "{name}"; rename one')
    if np.isinf(store.matrix.data if store.is_sparse else store.matrix).any():
        at = int((abs(store.matrix) == np.inf).sum(axis=0).argmax())
        raise DataError(f'feature "{names[at]}" has an infinite value; replace it, or make it NaN')
    labelled = (at for at, feature in enumerate(features) if feature.kind == "categorical")
    for positions, codes in store.blocks(labelled):
        counts = [len(features[at].categories) or np.inf for at in positions]
        if (outside := ((codes < 0) | (codes >= counts)).any(axis=0)).any():
            name = names[positions[outside.argmax()]]
            raise DataError(f'feature "{name}" must hold positions among its categories, from 0')


def _check_rows(data: Dataset) -> None:
    for name in ("y", "row_groups", "time", "weights"):
        values = getattr(data, name)
        if values is None:
            continue
        if values.shape != (data.n_rows,):
            raise DataError(
                f"{name} must be an array with a value for each of the {data.n_rows:,} rows of X, "
                f"but has the shape {np.shape(values)}"
            )
        if values.dtype.kind not in "fiu" or not np.isfinite(values).all():
            raise DataError(f"{name} must hold finite numbers; load() codes labels, and finds gaps")
    y, weights = data.y, data.weights
    if data.classes and (y.dtype.kind == "f" or ((y < 0) | (y >= len(data.classes))).any()):
        raise DataError(f"y must hold integers from 0 that index the {len(data.classes):,} classes")
    if weights is not None and (weights < 0).any():
        raise DataError("weights must be 0 or more")
