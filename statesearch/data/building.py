"""From a `Table` to a `Dataset`: each column gets a role and a kind."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.data.cells.columns import Column, Typist, is_empty
from statesearch.data.dataset import Dataset, Feature, Kind, LeftOut
from statesearch.data.identifiers import Verdict, screen, with_doubts
from statesearch.data.messages import listed, quoted, setting
from statesearch.data.options import ReadOptions
from statesearch.data.origin import Origin
from statesearch.data.roles import (
    REASONS,
    Finder,
    Roles,
    with_column,
    with_groups,
    with_time,
    with_weights,
)
from statesearch.data.spare import SpareColumn
from statesearch.data.table import Table
from statesearch.data.target import (
    USUAL_NAMES,
    check_target,
    default_target,
    read_target,
    rows_with_target,
    suspect_classes,
)
from statesearch.errors import DataError, OptionError

_ROWS_FOR_THREADS = 20_000
# Sixteen floats fill two cache lines of the row-major matrix.
_BATCH_COLUMNS = 16
_BLOCK_ROWS = 4096


def build(table: Table, roles: Roles, options: ReadOptions) -> Dataset:
    own_names = table.names
    finder = Finder(table)
    numeric, categorical, include, ignore = (
        finder.find_all(keys)
        for keys in (roles.numeric, roles.categorical, roles.include, roles.ignore)
    )
    if both := sorted(numeric & categorical):
        raise OptionError(f"{listed(both)} cannot be both numeric and categorical")
    table, groups_name = with_column(table, roles.row_groups, "row_groups")
    table, time_name = with_column(table, roles.time, "time")
    table, weights_name = with_column(table, roles.weights, "weights")
    table, target = with_column(table, roles.target, "target")
    notices = list(table.notices)
    if target is None:
        target, chosen = _choose_target(
            table, own_names, {groups_name, time_name, weights_name, *ignore}
        )
        notices += chosen
    if len(table.names) == 1:
        raise _no_features(table, target, ())
    if target in (groups_name, time_name, weights_name):
        raise OptionError(
            f"{quoted(target)} cannot be the target and also group, order or weight the rows"
        )

    task = roles.task or (
        "regression" if target in numeric else "classification" if target in categorical else None
    )
    outcome = read_target(Typist(table, options), target, task, notices)
    rows = rows_with_target(table, target, outcome, notices)
    labelled = table if len(rows) == table.n_rows else table.take_rows(rows)
    y = outcome.values[rows].astype(np.intp if outcome.categories else np.float64)
    check_target(labelled, target, y, outcome.categories, task)
    notices += suspect_classes(y, outcome.categories)

    typist = Typist(labelled, options)
    verdicts = dict.fromkeys(ignore - {target}, Verdict("ignored on request"))
    for name, reason in zip((groups_name, time_name, weights_name), REASONS.values(), strict=True):
        if name is not None:
            verdicts[name] = Verdict(reason, identifies=True)
    cells = dict(zip(labelled.names, labelled.columns, strict=True))
    wanted = include | numeric | categorical

    def read(name: str, first: bool = False) -> Column | Verdict:
        if name in categorical:
            return typist.categorical(name, cells[name])
        column = (typist.numeric if name in numeric else typist.infer)(name, cells[name])
        if table.whole or name in wanted:
            if column.kind in ("dates", "nested"):
                column = typist.numeric(name, cells[name])
        elif verdict := screen(name, column, y, first=first):
            return verdict
        else:
            column = with_doubts(name, column)
        if not column.categories:
            typist.check_finite(name, column.values)
        return column

    candidates = [name for name in table.names if name != target and name not in verdicts]
    known: dict[str, Column] = {}
    for name in candidates:  # Identifiers mostly lead a table, so less evidence will do there.
        if isinstance(leading := read(name, first=True), Column):
            known[name] = leading
            break
        verdicts[name] = leading

    def read_once(name: str) -> Column | Verdict:
        return known.pop(name, None) or read(name)

    candidates = [name for name in candidates if name not in verdicts]
    X = np.empty((len(rows), len(candidates)))
    features: list[Feature] = []
    with _mapper(threaded=len(rows) >= _ROWS_FOR_THREADS) as each:
        # A few columns at a time, so that they are never all held beside the matrix.
        for start in range(0, len(candidates), _BATCH_COLUMNS):
            names = candidates[start : start + _BATCH_COLUMNS]
            batch = list(zip(names, each(read_once, names), strict=True))
            verdicts |= {name: found for name, found in batch if isinstance(found, Verdict)}
            kept = [(name, found) for name, found in batch if isinstance(found, Column)]
            _fill(X[:, len(features) :], [column.values for _, column in kept], each)
            for name, column in kept:
                kind: Kind = "categorical" if column.categories else "numeric"
                features.append(Feature(name, kind, column.categories))
                notices += filter(None, [column.notice])
    left_out = tuple(
        LeftOut(name, verdicts[name].reason, verdicts[name].kind)
        for name in own_names
        if name in verdicts
    )
    if not features:
        raise _no_features(table, target, left_out)
    data = Dataset(
        X=np.ascontiguousarray(X[:, : len(features)]),
        y=y,
        features=tuple(features),
        classes=outcome.categories,
        target=target,
        name=table.name,
        left_out=left_out,
        notices=tuple(notices),
        origin=Origin(
            table=table,
            details=table.details,
            options=options,
            identifiers=tuple(c.name for c in left_out if verdicts[c.name].identifies),
            rows=None if labelled is table else rows,
            rows_left_out=table.n_rows - len(rows),
            path=table.path,
            identity=table.identity,
        ),
    )
    if groups_name is not None:
        data = with_groups(data, typist, groups_name)
    if weights_name is not None:
        data = with_weights(data, typist, weights_name)
    return data if time_name is None else with_time(data, typist, time_name)


def spare_columns(data: Dataset) -> list[SpareColumn]:
    table, rows, spare = data.origin.table, data.origin.rows, []
    for column in data.left_out:
        if table is None or column.kind not in ("identifier", "dates"):
            continue
        typist = Typist(table, attrs.evolve(data.origin.options, match_case=True))
        cells = table.cells(column.name) if rows is None else table.cells(column.name).take(rows)
        if column.kind == "identifier":
            found = typist.categorical(column.name, cells)
            spare.append(SpareColumn(column.name, "identifier", found.values, found.categories))
        else:
            with contextlib.suppress(DataError):
                spare.append(
                    SpareColumn(column.name, "dates", typist.numeric(column.name, cells).values)
                )
    return spare


@contextlib.contextmanager
def _mapper(*, threaded: bool) -> Iterator[Callable[..., Iterator[Any]]]:
    """`map`, on several cores if that pays: Arrow and NumPy release the interpreter's lock."""
    with ThreadPoolExecutor(min(_BATCH_COLUMNS, os.cpu_count() or 1)) as pool:
        yield pool.map if threaded else map


def _fill(
    matrix: NDArray[np.float64],
    columns: Sequence[NDArray[np.float64]],
    each: Callable[..., Iterator[Any]],
) -> None:
    def fill_block(start: int) -> None:
        block = np.array([values[start : start + _BLOCK_ROWS] for values in columns])
        block += 0.0  # Turns -0.0 into 0.0, which some formats cannot tell apart.
        matrix[start : start + _BLOCK_ROWS, : len(columns)] = block.T

    if columns:
        list(each(fill_block, range(0, len(matrix), _BLOCK_ROWS)))


def _choose_target(
    table: Table, own: Sequence[str], taken: set[str | None]
) -> tuple[str, list[str]]:
    names = [name for name in own if name not in taken]
    if not names:
        raise DataError(f"{table.name} has no column left to be the target")
    while len(names) > 1 and not table.whole and is_empty(table.cells(names[-1])):
        if names[-1].lower() in USUAL_NAMES:
            break
        names.pop()
    return default_target(names)


def _no_features(table: Table, target: str, left_out: Sequence[LeftOut]) -> DataError:
    start = f"{table.name} has no features besides the target {quoted(target)}"
    if left_out:
        reasons = ", ".join(
            f"{quoted(c.name)} ({c.reason.partition(';')[0]})" for c in left_out[:5]
        )
        return DataError(f"{start}. Left out: {reasons}; {setting('include')} puts columns back")
    if "delimiter" in table.details:
        return DataError(f"{start}; if it is a table, set its {setting('delimiter')}")
    return DataError(start)
