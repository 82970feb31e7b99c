"""The columns' names, kinds, categories and roles: inferred from one table, applied to any."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.data import limits
from statesearch.data.cells.column import Column, feature_of
from statesearch.data.cells.typed_table import TypedTable
from statesearch.data.columns import identifiers, row_roles, target
from statesearch.data.columns.choices import Choices, column_named
from statesearch.data.dataset import Dataset, Feature, LeftOut
from statesearch.data.formats import read_table
from statesearch.data.given import keep_given
from statesearch.data.messages import nearest, quoted, setting
from statesearch.data.options import ReadOptions
from statesearch.data.origin import Origin
from statesearch.data.store import SparseStore
from statesearch.data.table import Role, Table
from statesearch.errors import DataError, OptionError
from statesearch.machine.cores import share
from statesearch.notices import Notice

_ROWS_FOR_THREADS = 20_000
# Sixteen floats fill two cache lines of the row-major matrix.
_BATCH_COLUMNS = 16


@attrs.frozen(kw_only=True)
class Schema:
    """How a table's columns become a `Dataset`.

    Attributes:
        features: The columns that may be selected.
        target: The column to predict. Its categories are the classes.
        role_columns: The columns that group, order or weight the rows, by `load`'s keyword.
        left_out: The columns that are no features.
        options: The settings to read a table with.
        independent: Whether no rows are to be taken for copies of others.
        sparse: Whether the features are kept as a sparse matrix.

    Examples:
        >>> schema = Schema.infer({"size": [1.5, 2.5], "class": ["small", "large"]})
        >>> schema.encode({"class": ["small"], "size": [0.5]}).y
        array([1])
    """

    features: tuple[Feature, ...]
    target: Feature
    role_columns: Mapping[Role, Feature] = attrs.field(factory=dict)
    left_out: tuple[LeftOut, ...] = ()
    options: ReadOptions = attrs.field(factory=ReadOptions)
    independent: bool = False
    sparse: bool = False

    @classmethod
    def of(cls, data: Dataset) -> "Schema":
        """The schema of a table that has been loaded."""
        return cls(
            features=data.features,
            target=Feature(data.target, "categorical" if data.classes else "numeric", data.classes),
            role_columns=data.role_columns,
            left_out=data.left_out,
            options=data.origin.options,
            independent=data.independent,
            sparse=data.store.is_sparse,
        )

    @classmethod
    def infer(cls, table: Any, choices: Choices | None = None) -> "Schema":
        """Decide each column's role and kind. `table` is anything that `load` takes."""
        typed = _typed(table, ReadOptions())
        table = typed.table
        choices = (choices or Choices()).by_name(table)
        # Ignoring a column cancels the role that its format gives it.
        roles = {r: name for r, name in table.roles.items() if name not in choices.ignore}
        roles.pop("target", None)
        taken = {*roles.values(), *choices.ignore, *table.added}
        name = table.roles.get("target") or target.choose(typed, taken)
        if name in roles.values():
            raise OptionError(f"{quoted(name)} cannot be the target and have another role too")
        if len(table.names) == 1:
            raise _no_features(table, name, ())
        outcome, typed = target.read(typed, name, choices)

        undecided = [each for each in table.names if each != name and each not in taken]
        features, found = _screen(typed, undecided, choices, outcome)
        for each in taken - {name}:
            role = next((role for role in roles if roles[role] == each), None)
            if each not in table.added:
                found.append(
                    row_roles.left_out(each, role) if role else LeftOut(each, "ignored on request")
                )
            elif table.in_memory and not role and each not in choices.ignore:
                # A frame's index is no feature, but may show how the rows depend on each other.
                index = identifiers.screen(table, each, typed.infer(each), outcome, first=False)
                found += [index] if index and index.kind in ("identifier", "dates") else []
        left_out = tuple(sorted(found, key=lambda column: table.positions[column.name]))
        if not features:
            raise _no_features(table, name, left_out)
        return cls(
            features=features,
            target=feature_of(name, outcome),
            role_columns={r: row_roles.infer(typed, each, r) for r, each in roles.items()},
            left_out=left_out,
            options=typed.options,
            independent=choices.independent,
            sparse=table.is_sparse,
        )

    def encode(
        self, table: Any, *, features: Collection[int] | None = None, labelled: bool = True
    ) -> Dataset:
        """The rows of a table in these terms. Labels that are new come after the known ones.

        Args:
            table: Anything that `load` takes. Columns are matched by name, and others are ignored.
            features: The positions of the only features that it needs. The others are missing,
                or in a sparse matrix zero.
            labelled: If False, it needs no target, and `y` is 0.
        """
        whole = typed = _typed(table, self.options)
        table, classes, name = typed.table, self.target.categories, self.target.name
        y = np.zeros(table.n_rows)
        if labelled:
            name = table.roles.get("target") or self._find(table, name)
            classes = _read(typed, name, self.target).categories
            typed = target.labelled_rows(typed, name)
            y = _read(typed, name, self.target).values
            typed.check_finite(name, y)
        y = y.astype(np.intp if classes else np.float64)

        names = [feature.name for feature in self.features]
        sources = self._sources(table, names, features)
        X, encoded = self._matrix(typed, sources)
        given = None
        if table.in_memory:
            values = table.given_columns.get(name, table.cells(name)) if labelled else None
            given = keep_given(
                table.given, values, X=X, y=y, names=names, columns=sources, rows=typed.rows
            )
        elif np.isinf(X.data if self.sparse else X).any():
            infinite = table.names[sources[int((abs(X) == np.inf).sum(axis=0).argmax())]]
            typed.check_finite(infinite, typed.numbers(infinite).values)
        by_row, role_columns = row_roles.encode(typed, self.role_columns if labelled else {})
        return Dataset(
            X=X,
            y=y,
            features=encoded,
            classes=classes,
            target=self.target.name,
            name=table.name,
            role_columns=role_columns,
            left_out=self.left_out,
            notices=tuple(dict.fromkeys([*table.notices, *whole.notices])),
            given=given,
            independent=self.independent or not labelled,
            origin=Origin(
                source=table.source,
                options=self.options,
                keys=table.keys,
                rows_left_out=table.n_rows - len(y),
                rows=typed.rows,
                read_cells=lambda: table,
            ),
            **by_row,
        )

    def _sources(self, table: Table, names: list[str], needed: Collection[int] | None) -> list[int]:
        """For each feature, its column's position; -1 if it is not needed, or all zeros."""
        if needed is None and table.names[: len(names)] == names:
            return list(range(len(names)))
        sources = [-1] * len(names)
        for position in range(len(names)) if needed is None else needed:
            if names[position] in table.positions or not table.omits_zeros:
                sources[position] = table.positions[self._find(table, names[position])]
        return sources

    def _find(self, table: Table, name: str) -> str:
        if (found := column_named(table, name)) is None:
            known = {self.target.name, *(feature.name for feature in self.features)}
            hint = nearest(name, [other for other in table.names if other not in known])
            raise DataError(
                f"no column {quoted(name)} in {table.name}, but the first table has it{hint}"
            )
        return found

    def _matrix(self, typed: TypedTable, sources: list[int]) -> tuple[Any, tuple[Feature, ...]]:
        """The features' values, and the features with any labels that are new."""
        table, features = typed.table, list(self.features)
        # What the table's matrix holds in the same terms is copied, and the rest is read.
        places = np.array(sources, np.intp)
        unread = [
            position
            for position, (at, feature) in enumerate(zip(sources, features, strict=True))
            if at >= 0 and not _is_in_matrix(table, at, feature)
        ]
        places[unread] = -1
        X = None if self.sparse else _dense_from_matrix(table, places)

        def read(positions: list[int]) -> tuple[Any, list[Notice]]:
            """Runs on any thread, so the notices are returned, to keep their order."""
            block = np.empty((len(positions), table.n_rows))
            notices: list[Notice] = []
            for position, values in zip(positions, block, strict=True):
                column = _read(typed, name := table.names[sources[position]], features[position])
                typed.release(name)
                np.add(column.values, 0.0, out=values)
                notices += filter(None, [column.notice])
                if column.categories != features[position].categories:
                    features[position] = feature_of(features[position].name, column)
            if X is None:
                return SparseStore(block.T).matrix, notices
            first, last = positions[0], positions[-1]
            X[:, slice(first, last + 1) if last - first < len(positions) else positions] = block.T
            return None, notices

        batches = [unread[at : at + _BATCH_COLUMNS] for at in range(0, len(unread), _BATCH_COLUMNS)]
        blocks = _each(table, read, batches)
        typed.notices += [notice for _, notices in blocks for notice in notices]
        if X is not None:
            X[:, np.less(sources, 0)] = 0 if table.omits_zeros else np.nan
            return X, tuple(features)

        import scipy.sparse

        # Side by side: the columns that were read, the matrix, and zeros as the column -1.
        places[places >= 0] += len(unread)
        places[unread] = range(len(unread))
        rest = [each for each in (table.matrix, (table.n_rows, 1)) if each is not None]
        parts = [block for block, _ in blocks] + list(map(scipy.sparse.csc_array, rest))
        return scipy.sparse.hstack(parts, "csc", np.float64)[:, places], tuple(features)


def _is_in_matrix(table: Table, at: int, feature: Feature) -> bool:
    """Whether the table's matrix has this column, with the feature's own numbers or codes."""
    labels = None if feature.kind == "numeric" else feature.categories
    return table.columns[at] is None and table.labels.get(table.names[at]) == labels


def _dense_from_matrix(table: Table, places: Ints) -> Floats:
    """These columns of the table's matrix. Those at -1 are left to be filled."""
    if table.is_sparse:
        limits.check_shape(table.name, table.n_rows, len(places))
    if (places < 0).all():
        return np.empty((table.n_rows, len(places)))
    matrix = table.matrix
    if len(places) != matrix.shape[1] or ((places >= 0) & (places != range(len(places)))).any():
        matrix = matrix[:, places]
    # Adding zero turns -0.0 into 0.0, which some formats cannot tell apart.
    values = matrix.toarray() if table.is_sparse else matrix
    return np.asarray(np.add(values, 0.0, dtype=np.float64, order="C"))


def _typed(table: Any, options: ReadOptions) -> TypedTable:
    if isinstance(table, TypedTable):
        return table
    return TypedTable(read_table(table, options), options)


@functools.lru_cache(maxsize=2)
def _numeric_features(names: tuple[str, ...]) -> tuple[Feature, ...]:
    """Remembered, since cross-validation loads many wide arrays with the same columns."""
    return tuple(map(Feature, names))


def _read(typed: TypedTable, name: str, like: Feature) -> Column:
    return typed.numbers(name) if like.kind == "numeric" else typed.labels(name, like.categories)


def _screen(
    typed: TypedTable, names: list[str], choices: Choices, outcome: Column
) -> tuple[tuple[Feature, ...], list[LeftOut]]:
    """Which of these columns are features, of which kind, and which would spoil the answer."""
    table, chosen = typed.table, {*choices.categorical, *choices.numeric}

    def decide(name: str, first: bool = False) -> Feature | LeftOut:
        if name in choices.categorical:
            return feature_of(name, typed.labels(name))
        column = typed.numbers(name) if name in choices.numeric else typed.infer(name)
        if table.whole or name in choices.include or name in choices.numeric:
            return feature_of(name, column)  # Dates are then read as numbers.
        return identifiers.screen(table, name, column, outcome, first) or feature_of(name, column)

    decided: list[Feature | LeftOut] = list(_numeric_features(tuple(names)))
    undecided, leading = [], True
    for at, name in enumerate(names):
        if table.columns[table.positions[name]] is None and name not in chosen:
            leading = False
            if labels := table.labels.get(name):
                decided[at] = Feature(name, "categorical", labels)
        elif leading:  # Identifiers mostly lead a table, so less evidence will do there.
            decided[at] = decide(name, first=True)
            leading = isinstance(decided[at], LeftOut)
        else:
            undecided.append(at)
    found = _each(table, decide, [names[at] for at in undecided])
    for at, column in zip(undecided, found, strict=True):
        decided[at] = column
    features = tuple(column for column in decided if isinstance(column, Feature))
    return features, [column for column in decided if isinstance(column, LeftOut)]


def _each(table: Table, work: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
    """On several cores for long columns, on which Arrow and NumPy release the GIL for long."""
    return share(work, tasks) if table.n_rows >= _ROWS_FOR_THREADS else list(map(work, tasks))


def _no_features(table: Table, name: str, left_out: tuple[LeftOut, ...]) -> DataError:
    start = f"{table.name} has no features besides the target {quoted(name)}"
    if left_out:
        kinds = ", ".join(f"{quoted(column.name)} ({column.kind})" for column in left_out[:5])
        return DataError(f"{start}. Left out: {kinds}; {setting('include')} puts columns back")
    if table.source.delimiter:
        return DataError(f"{start}; if it is a table, set its {setting('delimiter')}")
    return DataError(start)
