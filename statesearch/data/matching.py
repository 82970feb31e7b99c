"""Reading a test table in the terms of the table that was searched."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.data.cells.columns import Column, Typist
from statesearch.data.dataset import Dataset
from statesearch.data.formats.memory import as_cells, read_dataset
from statesearch.data.load import read_table, resolve_source
from statesearch.data.messages import listed, quoted
from statesearch.data.origin import Origin
from statesearch.data.roles import Finder, read_groups, read_time, read_weights, with_column
from statesearch.data.table import Table
from statesearch.data.target import rows_with_target
from statesearch.errors import DataError, suggest


def load_like(
    data: Dataset,
    source: Any,
    target: Any = None,
    *,
    sheet: str | int | None = None,
    features: Any = None,
    labelled: bool = True,
) -> Dataset:
    """Read more rows of a table that has been loaded, such as a test set.

    Args:
        data: The table whose features, kinds, codes and settings the result shares. Categories and
            classes that it lacks come after its own. So do row groups, if `source` has them.
        source: Anything that `load` takes. Columns are matched by name, and others are ignored;
            an array's by position.
        target: The target's column or values, if no column is named as in `data`.
        sheet: The sheet of a workbook.

    Raises:
        DataError: A column is missing, or holds words where `data` has numbers.
    """
    options = attrs.evolve(data.origin.options, sheet=sheet)
    source, target = resolve_source(source, target)
    if isinstance(source, Dataset):
        table = read_dataset(source)
        target = source.target if target is None else target
    else:
        table = read_table(source, options, {*data.feature_names, data.target})
    if not labelled or features is not None:
        needed = range(data.n_features) if features is None else sorted(features)
        if table.whole and table.details.get("header") is False and not table.sparse:
            names = (
                data.feature_names
                if len(table.names) >= data.n_features
                else [data.feature_names[i] for i in needed]
            )
            table = attrs.evolve(
                table, names=[*names, data.target][: len(table.names)], whole=False
            )
        have = {
            name: table.cells(_find(Finder(table), table, name, data))
            for name in [
                *(data.feature_names[i] for i in needed),
                *([data.target] if labelled else []),
            ]
        }
        have = dict.fromkeys(data.feature_names, np.full(table.n_rows, np.nan)) | have
        if not labelled:
            have[data.target] = (
                np.full(table.n_rows, data.classes[0], object)
                if data.classes
                else np.zeros(table.n_rows)
            )
        table = attrs.evolve(
            table, names=list(have), columns=[as_cells(c, n) for n, c in have.items()]
        )
    if table.name == data.name:
        table = attrs.evolve(table, name="the test table")
    table, target_name = with_column(table, target, "target")
    table, target_name = _named_like(data, table, target_name)
    finder = Finder(table)
    target_name = target_name or _find(finder, table, data.target, data)
    notices = list(table.notices)

    precedent = None if data.origin.table is None else Typist(data.origin.table, options)
    typist = Typist(table, options, precedent)
    cells = table.cells(target_name)
    if data.classes:
        outcome = typist.categorical(target_name, cells, data.classes)
        _check_spelling(table, target_name, outcome, data.classes, data, notices)
        if unseen := outcome.categories[len(data.classes) :]:
            notices.append(f"{table.name} has classes that {data.name} lacks: {listed(unseen)}")
    else:
        outcome = typist.numeric(target_name, cells)
        typist.check_finite(target_name, outcome.values)
    rows = rows_with_target(table, target_name, outcome, notices)
    kept = table if len(rows) == table.n_rows else table.take_rows(rows)

    typist = Typist(kept, options, precedent)
    by_name = dict(zip(kept.names, kept.columns, strict=True))
    X = np.zeros((len(rows), data.n_features))
    features = list(data.features)
    for position, feature in enumerate(data.features):
        if table.sparse and feature.name not in by_name:
            continue
        name = _find(finder, table, feature.name, data)
        if feature.kind == "categorical":
            column = typist.categorical(name, by_name[name], feature.categories)
            _check_spelling(table, name, column, feature.categories, data, notices)
            features[position] = attrs.evolve(feature, categories=column.categories)
        else:
            column = typist.numeric(name, by_name[name])
            typist.check_finite(name, column.values)
            notices += _doubt_units(table, name, column, data.X[:, position], data)
        X[:, position] = column.values + 0.0
    return Dataset(
        X=X,
        y=outcome.values[rows].astype(data.y.dtype),
        features=tuple(features),
        classes=outcome.categories,
        target=data.target,
        name=table.name,
        notices=tuple(notices),
        metric=data.metric,
        row_groups=_groups_like(data, source, typist),
        time=_time_like(data, source, typist),
        weights=_weights_like(data, source, typist),
        origin=Origin(
            details=table.details,
            options=options,
            rows_left_out=table.n_rows - len(rows),
            path=table.path,
            identity=table.identity,
        ),
    )


def _check_spelling(
    table: Table, name: str, column: Column, known: Sequence[str], data: Dataset, notices: list[str]
) -> None:
    """A column with none of the known labels is most likely written in another way."""
    if not (own := column.categories[len(known) :]) or (column.values < len(known)).any():
        return
    problem = (
        f"column {quoted(name)} holds {listed(own)} in {table.name}, "
        f"but {listed(known)} in {data.name}"
    )
    if len(own) > 1 and (len(known) == 2 or name == data.target):
        raise DataError(f"{problem}; spell them alike in both tables")
    notices.append(problem)


def _doubt_units(
    table: Table, name: str, column: Column, known: NDArray[np.float64], data: Dataset
) -> list[str]:
    """A notice if the values lie far outside the known ones, as 45 does beside 45%."""
    values = column.values[~np.isnan(column.values)]
    low, high = np.fmin.reduce(known), np.fmax.reduce(known)
    if not len(values) or not low < high:
        return []
    if not (abs(np.median(values) - (low + high) / 2) > 2 * (high - low)):
        return []
    return [
        f"column {quoted(name)} runs from {values.min():g} to {values.max():g} in {table.name}, "
        f"but from {low:g} to {high:g} in {data.name}; are the units the same?"
    ]


def _groups_like(data: Dataset, source: Any, typist: Typist) -> NDArray[np.intp] | None:
    """The rows' groups in the codes of `data`, if both tables have groups."""
    if data.row_groups is None:
        return None
    known = data.origin.group_labels
    if isinstance(source, Dataset):
        own = source.origin.group_labels
        if source.row_groups is None or own == known:
            return source.row_groups
        code_of = {label: code for code, label in enumerate(dict.fromkeys((*known, *own)))}
        return np.array([code_of[label] for label in own])[source.row_groups] if own else None
    name = Finder(typist.table).get(data.origin.groups_column)
    return None if name is None else read_groups(typist, name, known).values.astype(np.intp)


def _time_like(data: Dataset, source: Any, typist: Typist) -> NDArray[np.float64] | None:
    """The rows' time, if both tables have one."""
    if data.time is None:
        return None
    if isinstance(source, Dataset):
        return source.time
    name = Finder(typist.table).get(data.origin.time_column)
    return None if name is None else read_time(typist, name)


def _weights_like(data: Dataset, source: Any, typist: Typist) -> NDArray[np.float64] | None:
    if isinstance(source, Dataset):
        return source.weights
    name = data.origin.weights_column and Finder(typist.table).get(data.origin.weights_column)
    return read_weights(typist, name) if name else None


def _named_like(data: Dataset, table: Table, target: str | None) -> tuple[Table, str | None]:
    """Give an array the names of `data`, if it has exactly its columns."""
    if table.sparse or not table.whole or table.details.get("header") is not False:
        return table, target
    target = target or table.names[-1]
    if len(table.names) != data.n_features + 1:
        raise DataError(
            f"{table.name} has {len(table.names) - 1:,} features besides its target, "
            f"but {data.name} has {data.n_features:,}"
        )
    if set(table.names) == {*data.feature_names, data.target}:
        return table, data.target
    names = iter(data.feature_names)
    renamed = [data.target if name == target else next(names) for name in table.names]
    return attrs.evolve(table, names=renamed), data.target


def _find(finder: Finder, table: Table, name: str, data: Dataset) -> str:
    found = finder.get(name)
    if found is None:
        hint = suggest(
            name, [n for n in table.names if n not in {*data.feature_names, data.target}]
        )
        raise DataError(
            f"no column {quoted(name)} in {table.name}, although {data.name} has it"
            + (f"; {hint}" if hint.endswith("?") else "")
        )
    return found
