"""From a file, frame, array or example set's name to a `Dataset`.

There is one way: read the cells, find the layout, infer the schema, encode.
"""

from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

from statesearch.data.cells.typed_table import TypedTable
from statesearch.data.columns import row_roles
from statesearch.data.columns.choices import Choices, split_pair, with_roles
from statesearch.data.columns.spare import SpareColumn, spare_columns
from statesearch.data.dataset import Dataset, Task
from statesearch.data.dependence import groups
from statesearch.data.dependence.infer import as_independent, infer_dependence
from statesearch.data.examples import is_example, load_example
from statesearch.data.formats import read_table
from statesearch.data.formats.in_memory import read_dataset
from statesearch.data.messages import quoted, setting
from statesearch.data.new_table import load_like
from statesearch.data.options import ReadOptions
from statesearch.data.schema import Schema
from statesearch.data.table import Role, Table
from statesearch.errors import DataError, FileError, OptionError, OptionTypeError
from statesearch.output.waiting import waiting

__all__ = ["load", "load_like"]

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
    options = ReadOptions(
        sheet=sheet,
        header=header,
        delimiter=delimiter,
        decimal=decimal,
        encoding=encoding,
        day_first=day_first,
        match_case=match_case,
    )
    source, target = split_pair(source, target)
    source = load_example(source) if is_example(source) else source
    roles: Roles = {"row_groups": row_groups, "time": time, "weights": weights, "target": target}
    lists = {"numeric": numeric, "categorical": categorical, "include": include, "ignore": ignore}
    columns = {option: _as_list(option, given) for option, given in lists.items()}
    independent = independent or (isinstance(source, Dataset) and source.independent)
    choices = Choices(task=task, independent=independent, **columns)
    spare: list[SpareColumn] = []
    try:
        if not isinstance(source, Dataset):
            data, spare = _load_table(source, options, roles, choices)
        elif task or any(columns.values()) or any(each is not None for each in roles.values()):
            data = _load_again(source, options, roles, choices)
        elif independent == source.independent:
            return source
        else:
            data = source
    except MemoryError as error:  # A limit on the process can lie below the free memory.
        raise DataError("the table does not fit in memory; use a sample of its rows") from error
    return as_independent(data) if independent else infer_dependence(data, spare)


def _load_table(
    source: Any, options: ReadOptions, roles: Roles, choices: Choices
) -> tuple[Dataset, list[SpareColumn]]:
    mentioned = _names(*roles.values(), *choices.wanted, *choices.ignore)
    table = read_table(source, options, mentioned)
    typed = TypedTable(with_roles(table, roles), options)
    schema = Schema.infer(typed, choices)
    labelled = typed.where_present(schema.target.name)
    spare = [] if choices.independent else spare_columns(labelled, schema.left_out, schema.target)
    data = schema.encode(typed)
    if not table.abridged:
        return data, spare

    def read_again() -> Table:
        again = read_table(first.source.path, attrs.evolve(options, verbatim=True), mentioned)
        if again.source != first.source:
            raise FileError(f"{again.name} has changed since it was loaded; load it again")
        return with_roles(again, roles)

    first = data.origin
    return attrs.evolve(data, origin=attrs.evolve(first, read_cells=read_again)), spare


def _load_again(data: Dataset, options: ReadOptions, roles: Roles, choices: Choices) -> Dataset:
    """Give a data set's columns other roles or kinds. What is left unsaid stays as it is."""
    table, gone = read_dataset(data), {column.name for column in data.left_out}
    if lost := sorted(gone & _names(roles["target"], *choices.wanted)):
        raise OptionError(
            f"{quoted(lost[0])} was left out of this data set; say so when first loading it"
        )
    for role, key in roles.items():
        if _names(key) & gone and (first := data.origin.table):
            cells, rows = first.cells(key), data.origin.rows
            table = table.with_column(key, cells if rows is None else cells.take(rows), role)
            options = data.origin.options
            changed = row_roles.left_out(key, role)
            data = attrs.evolve(
                data, left_out=tuple(changed if c.name == key else c for c in data.left_out)
            )
    if has_values := not isinstance(roles["target"], str | int | np.integer | None):
        table = table.take_columns([i for i in range(len(table.names)) if i != data.n_features])
    typed = TypedTable(with_roles(table, roles), options)
    new = Schema.infer(typed, choices).encode(typed)

    # The first table's names for its groups, time and weights are those that a test table has.
    kept = {role: column for role, column in data.role_columns.items() if roles[role] is None}
    left_out, notices = data.left_out + new.left_out, data.notices + new.notices
    new = attrs.evolve(
        new, left_out=left_out, role_columns={**new.role_columns, **kept}, notices=notices
    )
    if has_values or (new.target, new.task) != (data.target, data.task):
        if data.given and data.given.infinite is not None:
            data.given.check_usable()
        return new
    positions = np.flatnonzero(np.isin(data.feature_names, new.feature_names)).tolist()
    given = data.given and data.given.take_features(positions)
    copies = groups.join(data.copies, new.copies)
    return attrs.evolve(new, metric=data.metric, origin=data.origin, given=given, copies=copies)


def _names(*keys: Any) -> set[str]:
    return {key for key in keys if isinstance(key, str)}


def _as_list(option: str, given: Any) -> list[Any]:
    if isinstance(given, str | int | np.integer):
        return [given]
    if given is not None and not isinstance(given, Iterable):
        raise OptionTypeError(f"{option} must be columns' names or positions, not {given!r}")
    return [] if given is None else list(given)
