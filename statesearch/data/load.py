"""From a file, frame, array or example set's name to a `Dataset`.

There is one way: read the cells, find the layout, infer the schema, encode.
"""

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import attrs
import numpy as np

from statesearch.data.cells.typed_table import TypedTable
from statesearch.data.dataset import Dataset, Task
from statesearch.data.dependence.infer import as_independent, infer_dependence
from statesearch.data.examples import is_example, load_example
from statesearch.data.formats import read_table
from statesearch.data.formats.memory import read_dataset
from statesearch.data.messages import quoted, setting
from statesearch.data.new_table import load_like
from statesearch.data.options import ReadOptions
from statesearch.data.roles import Choices, find_columns, split_pair, with_roles
from statesearch.data.schema import Schema
from statesearch.data.spare import SpareColumn, spare_columns
from statesearch.data.table import Role, Table
from statesearch.errors import DataError, FileError, OptionError, OptionTypeError

__all__ = ["load", "load_like"]

Columns = str | int | Iterable[str | int]
Roles = dict[Role, Any]
Chooser = Callable[[Table], Choices]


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
    options = ReadOptions(
        sheet=sheet,
        header=header,
        delimiter=delimiter,
        decimal=decimal,
        encoding=encoding,
        day_first=day_first,
        match_case=match_case,
    )
    lists = {"numeric": numeric, "categorical": categorical, "include": include, "ignore": ignore}
    columns = {option: _as_list(option, given) for option, given in lists.items()}
    source, target = split_pair(source, target)
    roles: Roles = {
        "row_groups": row_groups,
        "time": time,
        "weights": weights,
        "target": target,
    }
    source = load_example(source) if is_example(source) else source
    spare: list[SpareColumn] = []
    independent = independent or (isinstance(source, Dataset) and source.independent)
    choose = functools.partial(_choices, columns, task, independent)
    try:
        if not isinstance(source, Dataset):
            keys = [*roles.values(), *itertools.chain(*columns.values())]
            data, spare = _load_table(source, options, roles, choose, keys)
        elif task or any(columns.values()) or any(each is not None for each in roles.values()):
            _refuse_left_out(
                source, [target, *columns["include"], *columns["numeric"], *columns["categorical"]]
            )
            data = _load_again(source, options, roles, choose)
        elif independent == source.independent:
            return source
        else:
            data = source
    except MemoryError as error:  # A limit on the process can lie below the free memory.
        raise DataError("the table does not fit in memory; use a sample of its rows") from error
    return as_independent(data) if independent else infer_dependence(data, spare)


def _load_table(
    source: Any, options: ReadOptions, roles: Roles, choose: Chooser, keys: list[Any]
) -> tuple[Dataset, list[SpareColumn]]:
    mentioned = {key for key in keys if isinstance(key, str)}
    table = read_table(source, options, mentioned)
    choices = choose(table)
    typed = TypedTable(with_roles(table, roles), options)
    schema = Schema.infer(typed, choices)
    labelled = typed.where_present(schema.target.name)
    spare = [] if choices.independent else spare_columns(labelled, schema.left_out)
    data = schema.encode(typed)
    if table.abridged:
        read_cells = _reading_again(table, options, roles, mentioned)
        data = attrs.evolve(data, origin=attrs.evolve(data.origin, read_cells=read_cells))
    return data, spare


def _reading_again(
    table: Table, options: ReadOptions, roles: Roles, mentioned: set[str]
) -> Callable[[], Table]:
    """The text of a large file is not held, but read when it is needed."""
    name, source = table.name, table.source

    def read_cells() -> Table:
        again = read_table(source.path, attrs.evolve(options, verbatim=True), mentioned)
        if again.source != source:
            raise FileError(f"{name} has changed since it was loaded; load it again")
        return with_roles(again, roles)

    return read_cells


def _refuse_left_out(data: Dataset, keys: list[Any]) -> None:
    for column in data.left_out:
        if column.name in (key for key in keys if isinstance(key, str)):
            raise OptionError(
                f"{quoted(column.name)} was left out of this data set; say so when first loading it"
            )


def _load_again(data: Dataset, options: ReadOptions, roles: Roles, choose: Chooser) -> Dataset:
    """Give a data set's columns other roles or kinds. What is left unsaid stays as it is."""
    gone = {column.name for column in data.left_out}
    table = read_dataset(data)
    choices = choose(table)
    for role, key in roles.items():
        if isinstance(key, str) and key in gone and (first := data.origin.table):
            cells, rows = first.cells(key), data.origin.rows
            table = table.with_column(key, cells if rows is None else cells.take(rows), role)
            table = attrs.evolve(table, added=table.added - {key})
            options = data.origin.options
    table = with_roles(table, roles)
    if table.roles["target"] in table.added:  # Its values were given, in place of the old target.
        choices = attrs.evolve(choices, ignore=choices.ignore | {data.target})
    typed = TypedTable(table, options)
    new = Schema.infer(typed, choices).encode(typed)

    left_out = {column.name: column for column in (*data.left_out, *new.left_out)}
    # The first table's names for its groups, time and weights are those that a test table has.
    kept = {role: column for role, column in data.role_columns.items() if roles[role] is None}
    new = attrs.evolve(
        new,
        left_out=tuple(left_out.values()),
        role_columns={**new.role_columns, **kept},
        notices=data.notices + new.notices,
    )
    if (new.target, new.task) != (data.target, data.task):
        if data.given and data.given.infinite is not None:
            data.given.check_usable()
        return new
    positions = np.flatnonzero(np.isin(data.feature_names, new.feature_names)).tolist()
    given = data.given and data.given.take_features(positions)
    return attrs.evolve(new, metric=data.metric, origin=data.origin, given=given)


def _choices(
    columns: dict[str, list[Any]], task: Task | None, independent: bool, table: Table
) -> Choices:
    found = {name: find_columns(table, keys) for name, keys in columns.items()}
    return Choices(task=task, independent=independent, **found)


def _as_list(option: str, given: Any) -> list[Any]:
    if isinstance(given, str | int | np.integer):
        return [given]
    if given is not None and not isinstance(given, Iterable):
        raise OptionTypeError(f"{option} must be columns' names or positions, not {given!r}")
    return [] if given is None else list(given)
