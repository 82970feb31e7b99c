"""Reading a new table in the terms of one that has been loaded."""

from collections.abc import Collection
from typing import Any

import attrs
import numpy as np

from statesearch.arrays import Floats
from statesearch.data.cells.typed_table import TypedTable
from statesearch.data.columns.choices import split_pair, with_roles
from statesearch.data.dataset import Dataset, Feature
from statesearch.data.formats import read_table
from statesearch.data.messages import listed, quoted
from statesearch.data.schema import Schema
from statesearch.data.table import Table
from statesearch.errors import DataError
from statesearch.notices import Notice


def load_like(
    data: Dataset,
    source: Any,
    target: Any = None,
    *,
    sheet: str | int | None = None,
    features: Collection[int] | None = None,
    labelled: bool = True,
) -> Dataset:
    """Read more rows of a table that has been loaded: a test set, or rows to predict.

    Args:
        data: The table whose features, kinds, codes and settings the result shares. Categories,
            classes and row groups that it lacks come after its own.
        source: Anything that `load` takes. Columns are matched by name, and others are ignored;
            an array's by position.
        target: The target's column or values, if no column is named as in `data`.
        sheet: The sheet of a workbook.
        features: The positions of the only features that are needed. The others are missing.
        labelled: If False, no target is needed, and `y` is 0.

    Raises:
        DataError: A column is missing, or holds words where `data` has numbers.
    """
    source, target = split_pair(source, target)
    options = attrs.evolve(data.origin.options, sheet=sheet)
    table = read_table(source, options, {*data.feature_names, data.target})
    if table.name == data.name:
        table = attrs.evolve(table, name="the test table" if labelled else "the new table")
    table = with_roles(table, {"target": target})
    if table.source.header is False and not table.sparse:
        table = _named_like(data, table, features, labelled)
    was_text = data.origin.source.header is not None and data.given is None
    typed = TypedTable(table, options, data.origin.read_cells, respelling=was_text)
    schema = attrs.evolve(Schema.of(data), options=options, left_out=())
    new = schema.encode(typed, features=features, labelled=labelled)
    if new.given and not (data.given and data.given.obstacle):
        new.given.check_usable()

    pairs = [(Schema.of(data).target, data.y, Schema.of(new).target, new.y)] if labelled else []
    for position in range(data.n_features) if features is None else features:
        known = data.features[position], data.X[:, position]
        pairs.append((*known, new.features[position], new.X[:, position]))
    doubts = [_doubt(data, new, *pair) for pair in pairs]
    if unseen := new.classes[len(data.classes) :]:
        doubts.append(f"{new.name} has classes that {data.name} lacks: {listed(unseen)}")
    notices = (*new.notices, *(Notice(text, "unlike") for text in doubts if text))
    # Codes that come without labels can only be taken as they are.
    bare = {"row_groups", "time", "weights"}.difference(data.role_columns)
    by_row = {role: getattr(source, role) for role in bare} if isinstance(source, Dataset) else {}
    return attrs.evolve(new, metric=data.metric, notices=notices, **by_row)


def _named_like(
    data: Dataset, table: Table, features: Collection[int] | None, labelled: bool
) -> Table:
    """Name the columns of a table that has no names, by their positions."""
    target = table.roles.get("target") or ("target" if "target" in table.positions else None)
    own = [name for name in table.names if name != target and name not in table.added]
    # The columns of the first table, if it had no names either
    first = {data.target, *data.feature_names, *(column.name for column in data.left_out)}
    if set(table.names) == first or (data.target not in own and set(own) == first - {data.target}):
        return table
    if target is None and (labelled or len(own) == data.n_features + 1):
        target = own.pop()
    names = data.feature_names
    if features is not None and len(own) == len(features):
        names = tuple(names[position] for position in sorted(features))
    if len(own) != len(names):
        raise DataError(
            f"{table.name} has {len(own):,} features{' besides its target' if target else ''}, "
            f"but {data.name} has {data.n_features:,}"
        )
    renamed = dict(zip(own, names, strict=True)) | {target: data.target}
    return attrs.evolve(
        table,
        names=[renamed.get(name, name) for name in table.names],
        roles={"target": data.target} if target else {},
        declared={renamed.get(name, name): kind for name, kind in table.declared.items()},
        given_columns={renamed.get(name, name): each for name, each in table.given_columns.items()},
    )


def _doubt(
    data: Dataset, new: Dataset, known: Feature, before: Floats, found: Feature, values: Floats
) -> str | None:
    """What is odd about a column that seems to be written in another way than it was."""
    start = f"column {quoted(known.name)}"
    if known.kind == "categorical":
        own = found.categories[len(known.categories) :]
        if not own or (values < len(known.categories)).any():
            return None
        problem = f"{start} holds {listed(own)} in {new.name}, "
        problem += f"but {listed(known.categories)} in {data.name}"
        if len(own) > 1 and (len(known.categories) == 2 or known.name == data.target):
            raise DataError(f"{problem}; spell them alike in both tables")
        return problem
    # The values may lie far outside the known ones, as 45 does beside 45%.
    values, low, high = values[~np.isnan(values)], np.fmin.reduce(before), np.fmax.reduce(before)
    if not (len(values) and 0 < 2 * (high - low) < abs(np.median(values) - (low + high) / 2)):
        return None
    return (
        f"{start} runs from {values.min():g} to {values.max():g} in {new.name}, "
        f"but from {low:g} to {high:g} in {data.name}; are the units the same?"
    )
