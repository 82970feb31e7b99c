"""Inferring how a table's rows depend on each other, with a notice for each inference."""

import contextlib
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints, Mask
from statesearch.core.subset import Subset
from statesearch.data.cells.column import Column
from statesearch.data.cells.typed_table import TypedTable
from statesearch.data.codes import first_rows, mid_ranks, renumber
from statesearch.data.columns import identifiers, row_roles
from statesearch.data.dataset import Dataset, Feature, LeftOut
from statesearch.data.dependence import groups
from statesearch.data.dependence.copies import find_copies, find_equal
from statesearch.data.dependence.groups import count_repeats
from statesearch.data.messages import quoted, setting
from statesearch.data.table import Role
from statesearch.errors import DataError
from statesearch.notices import Notice

Columns = dict[str, Column]

_FEWEST_NOTED = 5  # Copies. Fewer than this are in many a table, and move no score.
# In standard deviations. A date that tells nothing reaches it in about one table in 500.
CLEAR_DRIFT = 3.5
_MOST_CLASSES = 8
_FEWEST_STEPS = 12
_RUNS = (1, 4, 16, 64)


def spare_columns(typed: TypedTable, left_out: Sequence[LeftOut], target: Feature) -> Columns:
    """The identifiers as labels and the dates as numbers. Dates that have no order get a notice."""
    table, typed, spare = typed.table, typed.where_present(target.name), {}
    for column in left_out:
        name, kind = column.name, column.kind
        # Ignoring a patient's number does not make the visits independent.
        if kind == "ignored" and table.matrix is None and name not in table.roles.values():
            with contextlib.suppress(DataError):  # Cells that cannot be read may be the reason.
                outcome = typed.read(target.name, target)
                kind = (identifiers.screen(name, typed.infer(name), outcome, False) or column).kind
        if kind == "identifier":
            spare[name] = typed.labels(name, match_case=True)
        elif kind == "dates":
            try:
                spare[name] = typed.numbers(name)
            except DataError as error:
                text = f"cannot tell whether {quoted(name)} orders the rows: {error}"
                typed.notices.append(Notice(text, "unread_dates"))
    return spare


def infer_dependence(data: Dataset, spare: Columns) -> Dataset:
    """The last step of `load`: state the copies, and find the groups and the order in time."""
    data = _noting_copies(data)
    if data.row_groups is None:
        data = _grouped(data, {name: it for name, it in spare.items() if it.kind != "numeric"})
    if 0 < count_repeats(data.row_groups) == count_repeats(data.outer_groups):
        data = _without_notices(data, {"copies"})  # The groups hold them all.
    if data.time is None:
        data = _ordered(data, {name: it for name, it in spare.items() if it.kind == "numeric"})
    return data


def as_independent(data: Dataset) -> Dataset:
    """The data without all that was inferred. The groups and the time that were named stay."""
    inferred = {each.kind for each in data.notices} & {"row_groups", "time"}
    return attrs.evolve(
        _without_notices(data, {"copies", *inferred}),
        independent=True,
        copies=None,
        row_groups=None if "row_groups" in inferred else data.row_groups,
        time=None if "time" in inferred else data.time,
        role_columns={role: it for role, it in data.role_columns.items() if role not in inferred},
    )


def with_copies_among(data: Dataset, usable: Subset) -> Dataset:
    """Rows that differ only in excluded features are copies to every subset."""
    if data.independent or len(usable) == data.n_features:
        return data
    columns = list(usable)
    found = find_copies(data.store.take_columns(columns), ~data.categorical[columns], data.y)
    copies = groups.join(data.copies, found)
    if count_repeats(copies) == count_repeats(data.copies):
        return data
    return _noting_copies(attrs.evolve(data, copies=copies), " but for the excluded features")


def are_copies_of(test: Dataset, known: Dataset, usable: Subset) -> Mask:
    """For each row of `test`, whether it is a copy of one of the `known` rows."""
    copies, columns, n_known = None, list(usable), known.n_rows
    if not known.independent:
        both = known.store.take_columns(columns).joined(test.store.take_columns(columns), axis=0)
        y = np.concatenate([known.y, test.y])
        copies = find_copies(both, ~known.categorical[columns], y, first_new=n_known)
    if copies is None:
        return np.zeros(test.n_rows, bool)
    return np.isin(copies[n_known:], copies[:n_known])


def _noting_copies(data: Dataset, proviso: str = "") -> Dataset:
    data = _without_notices(data, {"copies"})
    repeats = count_repeats(data.copies)
    if repeats < _FEWEST_NOTED and not groups.are_common(data.copies, data.y):
        return data
    is_exact = proviso or count_repeats(find_equal(data.store)) >= repeats
    how = "repeat an earlier row" if is_exact else "repeat an earlier row, or nearly so"
    text = f"{repeats:,} of {data.n_rows:,} rows {how}{proviso}"
    return noting(data, f"{text}, so each is held out with its copies", "copies")


def _grouped(data: Dataset, columns: Columns) -> Dataset:
    """Of several identifiers, the coarsest that says about as much of the target as any does."""
    found = {}
    for name, column in columns.items():
        values = column.values
        codes = renumber(np.where(np.isnan(values), -1 - np.arange(len(values)), values))
        # Its values must repeat. One that merely respells the class groups nothing.
        if codes.any() and count_repeats(codes) and not groups.are_classes(codes, data.y):
            found[name] = codes
    if not found:
        return data
    agreement = {name: 1 - groups.disagreement(codes, data.y) for name, codes in found.items()}
    most = max(agreement.values())
    name = max(found, key=lambda name: (2 * agreement[name] >= most, count_repeats(found[name])))
    if groups.are_common(codes := found[name], data.y):
        data = _with_role(data, name, columns[name], "row_groups")
    else:  # As with a few copies, only the outer folds need to know.
        data = attrs.evolve(data, copies=groups.join(data.copies, codes))
    text = f"the values of {quoted(name)} repeat, so it groups the rows, and each of its "
    return noting(data, f"{text}{codes.max() + 1:,} groups is held out whole", "row_groups")


def _ordered(data: Dataset, dates: Columns) -> Dataset:
    drifts = {name: drift(each.values, data.y, data.outer_groups) for name, each in dates.items()}
    if max(drifts.values(), default=0) < CLEAR_DRIFT:
        return data
    name = max(drifts, key=drifts.__getitem__)
    text = f"the target drifts with {quoted(name)}, so it orders the rows, "
    text += "and held-out rows come after those that are trained on"
    return noting(_with_role(data, name, dates[name], "time"), text, "time")


def _with_role(data: Dataset, name: str, column: Column, role: Role) -> Dataset:
    values, feature = row_roles.in_role(name, column, role)
    left_out = [row_roles.left_out(name, role) if it.name == name else it for it in data.left_out]
    fields: dict[str, Any] = {role: values, "role_columns": {**data.role_columns, role: feature}}
    return attrs.evolve(data, left_out=tuple(left_out), **fields)


def noting(data: Dataset, text: str, kind: str) -> Dataset:
    """The data with a notice of what was inferred."""
    notice = Notice(f"{text}; {setting('independent', True)} turns this off", kind)
    return attrs.evolve(data, notices=(*data.notices, notice))


def _without_notices(data: Dataset, kinds: set[str]) -> Dataset:
    kept = tuple(each for each in data.notices if each.kind not in kinds)
    return data if kept == data.notices else attrs.evolve(data, notices=kept)


def drift(time: Floats, y: NDArray[Any], units: Ints | None) -> float:
    """How clearly the target moves with time, in standard deviations.

    The rows of one of the `units` are alike anyway, so its mean counts once, and its rows count
    by how they move about that mean.
    """
    # Rows of one moment come in no order: the file's may follow the target.
    rows = np.random.RandomState(0).permutation(np.flatnonzero(~np.isnan(time)))
    if len(rows) < _FEWEST_STEPS:
        return 0.0
    rows = rows[np.argsort(time[rows], kind="stable")]
    time, values = time[rows], _as_numbers(y[rows])
    if units is None:
        return _persistence(values)
    units = renumber(first_rows(units[rows]))
    sizes = np.bincount(units)
    means = np.array([np.bincount(units, each) / sizes for each in values])
    moves = np.asarray(np.round(values - means[:, units], 9), dtype=np.float64)
    by_unit = np.argsort(units, kind="stable")
    # Few rows about their own mean alternate, which only makes the last test cautious.
    return max(
        _persistence(means[:, np.argsort(np.bincount(units, time) / sizes, kind="stable")]),
        _persistence(moves),
        _persistence(moves[:, by_unit], runs=(1,)),
    )


def _as_numbers(y: NDArray[Any]) -> Floats:
    """Series by rows: the target's ranks, or an indicator for each of its commonest classes."""
    if y.dtype.kind == "f":
        return mid_ranks(y)[None] / len(y)
    commonest = np.argsort(-np.bincount(y), kind="stable")[:_MOST_CLASSES]
    return np.array(y == commonest[:, None], dtype=np.float64)


def _persistence(series: Floats, runs: tuple[int, ...] = _RUNS) -> float:
    """The strongest sign of a trend, or of runs of rows that resemble the runs before them."""
    n = series.shape[1]
    if n < _FEWEST_STEPS:
        return 0.0
    series = series - series.mean(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        # This excursion has a tail like that of a normal deviate twice as large, a little shifted.
        excursions = abs(series.cumsum(axis=1)).max(axis=1) / np.linalg.norm(series, axis=1)
        signs = [2 * np.nan_to_num(excursions).max() - 0.6]
        for run in runs:
            if n // run >= _FEWEST_STEPS:
                sums = series[:, : n - n % run].reshape(len(series), -1, run).sum(axis=2)
                products = (sums[:, 1:] * sums[:, :-1]).sum(axis=0)
                signs.append(np.nan_to_num(products.sum() / np.linalg.norm(products)))
    return float(max(signs))
