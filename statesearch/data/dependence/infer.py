"""Inferring how a table's rows depend on each other, with a notice for each inference."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints, Mask
from statesearch.core.subset import Subset
from statesearch.data.cells.typed_table import TypedTable
from statesearch.data.codes import renumber
from statesearch.data.columns import identifiers, row_roles
from statesearch.data.dataset import Dataset, Feature, LeftOut
from statesearch.data.dependence import groups
from statesearch.data.dependence.copies import find_copies
from statesearch.data.dependence.drift import CLEAR_DRIFT, drift
from statesearch.data.dependence.equal_rows import find_equal
from statesearch.data.dependence.groups import count_repeats
from statesearch.data.messages import quoted, setting
from statesearch.data.table import Role
from statesearch.errors import DataError
from statesearch.notices import Notice

_FEWEST_NOTED = 5  # Copies. Fewer than this are in many a table, and move no score.


class SpareColumn(NamedTuple):
    """An identifier's codes, which index its `labels`, or dates as numbers. Missing is NaN."""

    name: str
    role: Literal["identifier", "dates"]
    values: Floats
    labels: tuple[str, ...] = ()


def spare_columns(
    typed: TypedTable, left_out: tuple[LeftOut, ...], target: Feature
) -> list[SpareColumn]:
    """The identifiers and dates. Dates that cannot be put in order get a notice instead."""
    spare = []
    for column in left_out:
        name, kind = column.name, column.kind
        if kind == "ignored":
            kind = _kind_of_ignored(typed, name, target)
        if kind == "identifier":
            found = typed.labels(name, match_case=True)
            codes = found.values.astype(np.float64)
            spare.append(SpareColumn(name, "identifier", codes, found.categories))
        elif kind == "dates":
            try:
                spare.append(SpareColumn(name, "dates", typed.numbers(name).values))
            except DataError as error:
                text = f"cannot tell whether {quoted(name)} orders the rows: {error}"
                typed.notices.append(Notice(text, "unread_dates"))
    return spare


def infer_dependence(data: Dataset, spare: Sequence[SpareColumn]) -> Dataset:
    """The last step of `load`: state the copies, and find the groups and the order in time."""
    data = _noting_copies(data)
    if data.row_groups is None:
        data = _grouped(data, [column for column in spare if column.role == "identifier"])
    if 0 < count_repeats(data.row_groups) == count_repeats(data.outer_groups):
        data = _without_notices(data, {"copies"})  # The groups hold them all.
    if data.time is None:
        data = _ordered(data, [column for column in spare if column.role == "dates"])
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


def _kind_of_ignored(typed: TypedTable, name: str, target: Feature) -> str:
    """Ignoring a patient's number does not make the visits independent."""
    if typed.table.matrix is not None or name in typed.table.roles.values():
        return "ignored"
    try:
        labels = target.categories
        outcome = typed.labels(target.name, labels) if labels else typed.numbers(target.name)
        found = identifiers.screen(typed.table, name, typed.infer(name), outcome, first=False)
    except DataError:  # Cells that cannot be read may be why it is ignored.
        return "ignored"
    return found.kind if found else "ignored"


def _grouped(data: Dataset, columns: Sequence[SpareColumn]) -> Dataset:
    """Of several identifiers, the coarsest that says about as much of the target as any does."""
    candidates = [
        (column, codes, 1 - groups.disagreement(codes, data.y))
        for column in columns
        if (codes := _repeating(column, data)) is not None
    ]
    if not candidates:
        return data
    most = max(agreement for *_, agreement in candidates)
    column, codes, _ = max(
        candidates, key=lambda each: (2 * each[2] >= most, count_repeats(each[1]))
    )
    if groups.are_common(codes, data.y):
        values, labelled = row_roles.as_groups(column.name, column.values, column.labels)
        data = _with_role(data, labelled, "row_groups", values)
    else:  # As with a few copies, only the outer folds need to know.
        data = attrs.evolve(data, copies=groups.join(data.copies, codes))
    text = (
        f"the values of {quoted(column.name)} repeat, so it groups the rows, "
        f"and each of its {codes.max() + 1:,} groups is held out whole"
    )
    return noting(data, text, "row_groups")


def _repeating(column: SpareColumn, data: Dataset) -> Ints | None:
    """An identifier's codes, if some repeat. One that merely respells the class groups nothing."""
    values = column.values
    codes = renumber(np.where(np.isnan(values), -1 - np.arange(len(values)), values))
    if not codes.any() or not count_repeats(codes) or groups.are_classes(codes, data.y):
        return None
    return codes


def _ordered(data: Dataset, dates: Sequence[SpareColumn]) -> Dataset:
    drifts = [drift(column.values, data.y, data.outer_groups) for column in dates]
    if max(drifts, default=0) < CLEAR_DRIFT:
        return data
    column = dates[int(np.argmax(drifts))]
    text = (
        f"the target drifts with {quoted(column.name)}, so it orders the rows, "
        "and held-out rows come after those that are trained on"
    )
    data = _with_role(data, Feature(column.name), "time", row_roles.as_time(column.values))
    return noting(data, text, "time")


def _with_role(data: Dataset, column: Feature, role: Role, values: Any) -> Dataset:
    now = row_roles.left_out(column.name, role)
    left_out = tuple(now if each.name == column.name else each for each in data.left_out)
    columns = {**data.role_columns, role: column}
    return attrs.evolve(data, left_out=left_out, role_columns=columns, **{role: values})


def noting(data: Dataset, text: str, kind: str) -> Dataset:
    """The data with a notice of what was inferred."""
    notice = Notice(f"{text}; {setting('independent', True)} turns this off", kind)
    return attrs.evolve(data, notices=(*data.notices, notice))


def _without_notices(data: Dataset, kinds: set[str]) -> Dataset:
    kept = tuple(each for each in data.notices if each.kind not in kinds)
    return data if kept == data.notices else attrs.evolve(data, notices=kept)
