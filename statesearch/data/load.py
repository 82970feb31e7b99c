"""From a file, frame, array or example set's name to a `Dataset`.

The readers are imported where they are needed: an example set loads with NumPy alone.
"""

import os
from collections.abc import Collection, Iterable
from typing import Any

import attrs

from statesearch.data.dataset import Dataset, Task
from statesearch.data.dependence_rules import infer_dependence
from statesearch.data.examples import EXAMPLES
from statesearch.data.messages import setting
from statesearch.data.options import ReadOptions
from statesearch.data.origin import Origin
from statesearch.data.table import Table
from statesearch.errors import DataError, OptionError, OptionTypeError

Columns = str | int | Iterable[str | int]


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

    A column is given by its name or its position in the table, from 0.

    Args:
        source: A file, "-" for standard input, or an example set: iris, wine, breast-cancer,
            digits, diabetes, corral, m-of-n, monk-1, monk-2 or monk-3. From Python also a data
            frame, a 2-D array, a sparse matrix or a Dataset.
        target: The column to predict; from Python also its values. By default the column called
            class, target, label or y, else the last.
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
    source, target = resolve_source(source, target)
    unchanged = all(given is None for given in (target, row_groups, time, weights, task))
    if isinstance(source, Dataset) and unchanged and not any(columns.values()):
        return attrs.evolve(source, copies=None) if independent else source

    from statesearch.data.building import build, spare_columns
    from statesearch.data.revising import revise
    from statesearch.data.roles import Roles

    roles = Roles(
        target=target, row_groups=row_groups, time=time, weights=weights, task=task, **columns
    )
    if isinstance(source, Dataset):
        data = revise(source, roles, options)
        return attrs.evolve(data, copies=None) if independent else infer_dependence(data, [])
    keys = [
        target,
        row_groups,
        time,
        weights,
        *(key for given in columns.values() for key in given),
    ]
    try:
        table = read_table(source, options, {key for key in keys if isinstance(key, str)})
        data = build(table, roles, options)
    except MemoryError as error:  # A limit on the process can lie below the free memory.
        raise DataError("the table does not fit in memory; use a sample of its rows") from error
    if independent:
        return attrs.evolve(data, copies=None)
    return infer_dependence(data, spare_columns(data))


def load_like(data: Dataset, source: Any, target: Any = None, **keywords: Any) -> Dataset:
    """Read more rows of a table that has been loaded, such as a test set."""
    from statesearch.data import matching

    return matching.load_like(data, source, target, **keywords)


def resolve_source(source: Any, target: Any) -> tuple[Any, Any]:
    """The example set of that name, unless a file has it; a pair `(X, y)` apart; else no change."""
    if isinstance(source, str) and source in EXAMPLES and not os.path.isfile(source):
        origin = Origin(details={"format": "example set"})
        return attrs.evolve(EXAMPLES[source](), name=source, origin=origin), target
    is_pair = isinstance(source, tuple) and len(source) == 2
    if is_pair and target is None and len(getattr(source[0], "shape", ())) == 2:
        return source[0], source[1]
    return source, target


def read_table(source: Any, options: ReadOptions, mentioned: Collection[str]) -> Table:
    """The cells of a file or an object. `mentioned` names help to recognise a header."""
    from statesearch.data.layout.trimming import tidy

    if isinstance(source, str | os.PathLike) or hasattr(source, "isatty"):
        from statesearch.data.formats.files import read_file

        return tidy(read_file(source, options, mentioned), options)
    from statesearch.data.formats.memory import read_object

    return tidy(read_object(source), options)


def _as_list(option: str, given: Any) -> list[str | int]:
    if isinstance(given, str | int):
        return [given]
    if given is not None and not isinstance(given, Iterable):
        raise OptionTypeError(f"{option} must be columns' names or positions, not {given!r}")
    return [] if given is None else list(given)
