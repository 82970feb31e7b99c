"""The columns' names, kinds, categories and roles: inferred from one table, applied to any."""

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
from statesearch.data.origin import Origin, ReadOptions
from statesearch.data.store import DenseStore, SparseStore
from statesearch.data.table import Role, Table, sparse_columns
from statesearch.errors import DataError, OptionError
from statesearch.machine.cores import share
from statesearch.notices import Notice

_ROWS_FOR_THREADS = 20_000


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
            advice = f"; is the {setting('delimiter')} right?" if table.source.delimiter else ""
            raise DataError(f"{table.name} has one column, and so no features{advice}")
        outcome, typed = target.read(typed, name, choices)

        undecided = [each for each in table.names if each != name and each not in taken]
        features, found = _screen(typed, undecided, choices, outcome)
        reasons = {each: LeftOut(each, "ignored on request") for each in choices.ignore}
        reasons |= {each: row_roles.left_out(each, role) for role, each in roles.items()}
        found += [reasons[each] for each in taken - {name, *table.added}]
        # A frame's index is no feature, but may show how the rows depend on each other.
        for each in table.added.difference(table.roles.values(), choices.ignore):
            index = identifiers.screen(each, typed.infer(each), outcome, first=False)
            found += [index] if index and index.kind in ("identifier", "dates") else []
        left_out = tuple(sorted(found, key=lambda column: table.positions[column.name]))
        if not features:
            kinds = ", ".join(f"{quoted(column.name)} ({column.kind})" for column in left_out[:5])
            raise DataError(
                f"{table.name} has no features besides the target {quoted(name)}. "
                f"Left out: {kinds or 'nothing'}; {setting('include')} puts columns back"
            )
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
            classes = typed.read(name, self.target).categories
            typed = target.labelled_rows(typed, name)
            y = typed.read(name, self.target).values
            typed.check_finite(name, y)
        y = y.astype(np.intp if classes else np.float64)

        names, sources = [each.name for each in self.features], [-1] * len(self.features)
        for at in range(len(names)) if features is None else features:
            if names[at] in table.positions or not table.omits_zeros:
                sources[at] = table.positions[self._find(table, names[at])]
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
        return Dataset(
            X=X,
            y=y,
            features=encoded,
            classes=classes,
            target=self.target.name,
            name=table.name,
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
                table=table,
            ),
            **row_roles.encode(typed, self.role_columns if labelled else {}),
        )

    def _find(self, table: Table, name: str) -> str:
        if (found := column_named(table, name)) is None:
            known = {self.target.name, *(feature.name for feature in self.features)}
            hint = nearest(name, [other for other in table.names if other not in known])
            raise DataError(
                f"no column {quoted(name)} in {table.name}, but the first table has it{hint}"
            )
        return found

    def _matrix(self, typed: TypedTable, sources: list[int]) -> tuple[Any, tuple[Feature, ...]]:
        """The values from the columns at `sources`, or none at -1; and the features as found."""
        table, features, places = typed.table, list(self.features), np.array(sources)
        # What the table's matrix holds in the same terms is copied, and the rest is read.
        unread = [
            at for at, each in enumerate(features) if _needs_reading(table, sources[at], each)
        ]
        places[unread] = -1
        X: Any = None if self.sparse else _dense_columns(table, places)
        stored = {}

        def read(at: int) -> Notice | None:
            column = typed.read(table.names[sources[at]], features[at])
            if column.categories != features[at].categories:
                features[at] = feature_of(features[at].name, column)
            if self.sparse:
                stored[at] = (rows := np.flatnonzero(column.values)), column.values[rows]
            else:
                np.add(column.values, 0.0, out=X[:, at])
            return column.notice

        typed.notices += filter(None, _each(table, read, unread))
        if not self.sparse:
            X[:, np.less(sources, 0)] = 0 if table.omits_zeros else np.nan
            return X, tuple(features)

        import scipy.sparse

        X = sparse_columns(stored, (table.n_rows, len(features)))
        if (places >= 0).any():
            both = scipy.sparse.hstack([X, scipy.sparse.csc_array(table.matrix)], "csc")
            X = both[:, np.where(places < 0, range(len(features)), len(features) + places)]
        return X, tuple(features)


def _needs_reading(table: Table, at: int, feature: Feature) -> bool:
    """Whether there is a column, and the matrix lacks it or has other codes than the feature."""
    labels = None if feature.kind == "numeric" else feature.categories
    return at >= 0 and (
        table.columns[at] is not None or table.labels.get(table.names[at]) != labels
    )


def _dense_columns(table: Table, places: Ints) -> Floats:
    """These columns of the table's matrix. Those at -1 are left to be filled."""
    if table.is_sparse:
        limits.check_shape(table.name, table.n_rows, len(places))
    if (places < 0).all():
        return np.empty((table.n_rows, len(places)))
    values = (SparseStore if table.is_sparse else DenseStore)(table.matrix).columns(places)
    # Adding zero turns -0.0 into 0.0, which some formats cannot tell apart.
    return np.asarray(np.add(values, 0.0, dtype=np.float64, order="C"))


def _typed(table: Any, options: ReadOptions) -> TypedTable:
    return (
        table if isinstance(table, TypedTable) else TypedTable(read_table(table, options), options)
    )


def _screen(
    typed: TypedTable, names: list[str], choices: Choices, outcome: Column
) -> tuple[tuple[Feature, ...], list[LeftOut]]:
    """Which of these columns are features, of which kind, and which would spoil the answer."""
    table = typed.table

    def decide(name: str, first: bool = False) -> Feature | LeftOut:
        if name in choices.categorical or name in choices.numeric:
            read = typed.numbers if name in choices.numeric else typed.labels
            return feature_of(name, read(name))
        if table.columns[table.positions[name]] is None:
            labels = table.labels.get(name, ())
            return Feature(name, "categorical" if labels else "numeric", labels)
        column = typed.infer(name)
        if table.whole or name in choices.include:
            return feature_of(name, column)  # Dates are then read as numbers.
        return identifiers.screen(name, column, outcome, first) or feature_of(name, column)

    # Identifiers mostly lead a table, so less evidence will do before the first feature.
    decided: list[Feature | LeftOut] = []
    for name in names:
        decided.append(decide(name, first=True))
        if isinstance(decided[-1], Feature):
            break
    decided += _each(table, decide, names[len(decided) :])
    features = tuple(column for column in decided if isinstance(column, Feature))
    return features, [column for column in decided if isinstance(column, LeftOut)]


def _each(table: Table, work: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
    """On several cores for long columns, on which Arrow and NumPy release the GIL for long."""
    are_long = table.n_rows >= _ROWS_FOR_THREADS and table.matrix is None
    return share(work, tasks) if are_long else list(map(work, tasks))
