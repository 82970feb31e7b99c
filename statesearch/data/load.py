"""From a file, frame, array or example set's name to a `Dataset`.

There is one way: read the cells, find the layout, infer the schema, encode.
"""

from collections.abc import Collection, Iterable
from typing import Any

import attrs
import numpy as np

from statesearch.arrays import Floats
from statesearch.data.cells.typed_table import TypedTable
from statesearch.data.columns import row_roles
from statesearch.data.columns.choices import Choices, as_list, split_pair, with_roles
from statesearch.data.dataset import Dataset, Feature, Task
from statesearch.data.dependence import groups, infer
from statesearch.data.examples import is_example, load_example
from statesearch.data.formats import read_table
from statesearch.data.formats.in_memory import read_dataset
from statesearch.data.messages import listed, quoted, setting
from statesearch.data.origin import ReadOptions
from statesearch.data.schema import Schema
from statesearch.data.table import ROW_ROLES, Role, Table
from statesearch.errors import DataError, OptionError
from statesearch.notices import Notice
from statesearch.output.waiting import waiting

Columns = str | int | Iterable[str | int]
Roles = dict[Role, Any]


@waiting("reading the table")
def load(
    source: Any,
    target: Any = None,
    *,
    row_groups: Any = None,
    time: Any = None,
    weights: Any = None,
    independent: bool = False,
    task: Task | None = None,
    sheet: str | int | None = None,
    numeric: Columns = (),
    categorical: Columns = (),
    include: Columns = (),
    ignore: Columns = (),
    header: bool | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    day_first: bool | None = None,
    match_case: bool = False,
) -> Dataset:
    """Read a table, and decide what its features, target and task are.

    A column is given by its name. A number that is no column's name is a position, from 0.

    Args:
        source: A file, "-" for standard input, or an example set: iris, wine, breast-cancer,
            digits, diabetes, corral, m-of-n, monk-1, monk-2 or monk-3. From Python also a data
            frame, a 2-D array, a sparse matrix or a Dataset.
        target: The column to predict; from Python also its values. By default the column called
            class, target, label or y; else the last, in ARFF and where there is no header.
        row_groups: The column whose values group rows that are not independent, such as a
            patient's; from Python also its values. A group is never split.
        time: The column of numbers or dates that orders the rows; from Python also its values.
            Held-out rows then come after those that are trained on.
        weights: The column that says how much each row counts; from Python also its values.
        independent: Take the rows as independent: infer no groups, time order or copies.
        task: Either classification or regression. By default it follows from the target's values.
        sheet: The sheet of a workbook, by name or position. By default the largest.
        numeric: Columns to read as numbers.
        categorical: Columns to read as labels, even if they hold numbers.
        include: Columns to keep as features although they look like identifiers, free text or
            dates; "*" keeps all.
        ignore: Columns to leave out unread.
        header: Whether the first row holds the names. By default it is compared with the others.
        delimiter: The character between cells, or tab or space. Detected by default.
        decimal: The decimal mark, "." or ",", for a file in which nothing settles what 1,234 means.
        encoding: The text's encoding, such as cp1252. Detected by default.
        day_first: Whether 01/02/2024 is in February, for a column in which no date settles it.
        match_case: Keep labels apart that differ only in letter case, spacing or a full stop.

    Returns:
        The data set. Its `left_out` and `notices` tell what was decided on the way.

    Raises:
        DataError: The table is broken or ambiguous, or leaves nothing to select or to predict.

    Examples:
        >>> load("wine")
        wine: 178 rows, 13 features, target "target" (classification)
        >>> load([[1.5, 7], [2.5, 3], [0.5, 4]], target=["a", "b", "a"]).feature_names
        ('x0', 'x1')
    """
    if task not in (None, "classification", "regression"):
        raise OptionError(f"{setting('task')} must be classification or regression, not {task!r}")
    options = ReadOptions(sheet, header, delimiter, decimal, encoding, day_first, match_case)
    source, target = split_pair(source, target)
    source = load_example(source) if is_example(source) else source
    roles: Roles = {"row_groups": row_groups, "time": time, "weights": weights, "target": target}
    independent = independent or (isinstance(source, Dataset) and source.independent)
    choices = Choices(task, independent, *map(as_list, (numeric, categorical, include, ignore)))
    try:
        if not isinstance(source, Dataset):
            return _load_table(source, options, roles, choices)
        if task or choices.wanted or choices.ignore or any(k is not None for k in roles.values()):
            source = _load_again(source, options, roles, choices)
        elif independent == source.independent:
            return source
        return infer.as_independent(source) if independent else infer.infer_dependence(source, {})
    except MemoryError as error:  # A limit on the process can lie below the free memory.
        raise DataError("the table does not fit in memory; use a sample of its rows") from error


def _load_table(source: Any, options: ReadOptions, roles: Roles, choices: Choices) -> Dataset:
    keys = [*roles.values(), *choices.wanted, *choices.ignore]
    mentioned = {str(key) for key in keys if isinstance(key, str | int | np.integer)} - {"*"}
    typed = TypedTable(with_roles(read_table(source, options, mentioned), roles), options)
    schema = Schema.infer(typed, choices)
    if choices.independent:
        return schema.encode(typed)
    spare = infer.spare_columns(typed, schema.left_out, schema.target)
    data = schema.encode(typed)
    del typed  # Its columns are as large as the data set.
    return infer.infer_dependence(data, spare)


def _load_again(data: Dataset, options: ReadOptions, roles: Roles, choices: Choices) -> Dataset:
    """Give a data set's columns other roles or kinds. What is left unsaid stays as it is."""
    table, left_out = read_dataset(data), {column.name: column for column in data.left_out}
    for key in (roles["target"], *choices.wanted):
        if isinstance(key, str) and key in left_out:
            raise OptionError(f"{quoted(key)} was left out of {data.name}; name it when loading")
    for role, key in roles.items():
        if isinstance(key, str) and key in left_out and (first := data.origin.table):
            cells, rows = first.cells(key), data.origin.rows
            table = table.with_column(key, cells if rows is None else cells.take(rows), role, None)
            options, left_out[key] = data.origin.options, row_roles.left_out(key, role)
    if has_values := not isinstance(roles["target"], str | int | np.integer | None):
        table = table.take_columns([i for i in range(len(table.names)) if i != data.n_features])
    typed = TypedTable(with_roles(table, roles), options)
    new = Schema.infer(typed, choices).encode(typed)

    # The first table's names for its groups, time and weights are those that a test table has.
    kept = {role: column for role, column in data.role_columns.items() if roles[role] is None}
    new = attrs.evolve(
        new,
        left_out=(*left_out.values(), *new.left_out),
        role_columns={**new.role_columns, **kept},
        notices=data.notices + new.notices,
    )
    if has_values or (new.target, new.task) != (data.target, data.task):
        if data.given and data.given.infinite is not None:
            data.given.check_usable()
        return new
    positions = np.flatnonzero(np.isin(data.feature_names, new.feature_names)).tolist()
    given = data.given and data.given.take_features(positions)
    copies = groups.join(data.copies, new.copies)
    return attrs.evolve(new, metric=data.metric, origin=data.origin, given=given, copies=copies)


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

    It has the features, kinds, codes and settings of `data`. `source`, `target` and `sheet` are as
    in `load`, and the others as in `Schema.encode`; but an array's columns go by position.
    """
    source, target = split_pair(source, target)
    options = attrs.evolve(data.origin.options, sheet=sheet, every_row=not labelled)
    table = read_table(source, options, {*data.feature_names, data.target})
    if table.name == data.name:
        table = attrs.evolve(table, name="the test table" if labelled else "the new table")
    table = with_roles(table, {"target": target})
    if table.source.header is False and not table.omits_zeros:
        table = _named_like(data, table, features, labelled)
    needed = np.arange(data.n_features) if features is None else np.fromiter(features, np.intp)
    unused = set(table.namesakes.values()) - {data.target, *(data.feature_names[i] for i in needed)}
    table.check_names(unused | {column.name for column in data.left_out})
    was_text = data.origin.source.header is not None and data.given is None
    typed = TypedTable(table, options, data.origin.table, respelling=was_text)
    schema = attrs.evolve(Schema.of(data), options=options, left_out=())
    new = schema.encode(typed, features=features, labelled=labelled)
    if new.given and not (data.given and data.given.obstacle):
        new.given.check_usable()

    pairs = [(Schema.of(data).target, data.y, Schema.of(new).target, new.y)] if labelled else []
    if new.store.is_sparse:  # Where zeros prevail, the table is not written in another way.
        needed = needed[2 * new.store.count_nonzero()[needed] >= new.n_rows]
    doubts = [_doubt(data, new, *pair) for pair in pairs]
    for some, known in data.store.blocks(needed):
        for at, before, values in zip(some, known.T, new.columns(some).T, strict=True):
            doubts.append(_doubt(data, new, data.features[at], before, new.features[at], values))
    if unseen := new.classes[len(data.classes) :]:
        doubts.append(f"{new.name} has classes that {data.name} lacks: {listed(unseen)}")
    notices = (*new.notices, *(Notice(text, "unlike") for text in doubts if text))
    # Codes that come without labels can only be taken as they are.
    bare = set(ROW_ROLES).difference(data.role_columns)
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
        labels={renamed.get(name, name): each for name, each in table.labels.items()},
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
