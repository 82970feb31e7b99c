"""Giving the columns of a finished `Dataset` other roles."""

import attrs

from statesearch.data.building import build
from statesearch.data.cells.columns import Typist
from statesearch.data.dataset import Dataset, LeftOut
from statesearch.data.formats.memory import read_dataset
from statesearch.data.messages import quoted
from statesearch.data.options import ReadOptions
from statesearch.data.roles import (
    EVERY_COLUMN,
    REASONS,
    Roles,
    is_key,
    with_column,
    with_groups,
    with_time,
    with_weights,
)
from statesearch.data.table import Table
from statesearch.errors import OptionError


def revise(data: Dataset, roles: Roles, options: ReadOptions) -> Dataset:
    """Whatever `roles` leaves unsaid stays as it is."""
    gone = {column.name for column in data.left_out}
    for key in (roles.target, *roles.include, *roles.numeric, *roles.categorical):
        if isinstance(key, str) and key in gone:
            raise OptionError(
                f"{quoted(key)} was left out of this data set; say so when first loading it"
            )
    same_target = roles.target is None or (is_key(roles.target) and roles.target == data.target)
    kinds = roles.numeric or roles.categorical or roles.ignore
    if kinds or not same_target or roles.task not in (None, data.task):
        data = _rebuilt(data, roles, options, same_target)
    if roles.row_groups is not None:
        data = with_groups(*_set_aside(data, roles.row_groups, "row_groups", options))
    if roles.time is not None:
        data = with_time(*_set_aside(data, roles.time, "time", options))
    if roles.weights is not None:
        data = with_weights(*_set_aside(data, roles.weights, "weights", options))
    return data


def _rebuilt(data: Dataset, roles: Roles, options: ReadOptions, same_target: bool) -> Dataset:
    table = read_dataset(data)
    if same_target:
        retyped = data.target in (*roles.numeric, *roles.categorical)
        roles = attrs.evolve(
            roles, target=data.target, task=roles.task or (None if retyped else data.task)
        )
    elif not is_key(roles.target):
        table = attrs.evolve(table, names=table.names[:-1], columns=table.columns[:-1])
    fresh = build(
        table,
        attrs.evolve(roles, row_groups=None, time=None, weights=None, include=[EVERY_COLUMN]),
        options,
    )
    rows = slice(None) if fresh.origin.rows is None else fresh.origin.rows
    if same_target and fresh.task == data.task:
        fresh = attrs.evolve(
            fresh, y=data.y, classes=data.classes, metric=data.metric, origin=data.origin
        )
    return attrs.evolve(
        fresh,
        row_groups=None if data.row_groups is None else data.row_groups[rows],
        time=None if data.time is None else data.time[rows],
        weights=None if data.weights is None else data.weights[rows],
        origin=attrs.evolve(
            fresh.origin,
            groups_column=data.origin.groups_column,
            time_column=data.origin.time_column,
            weights_column=data.origin.weights_column,
            group_labels=data.origin.group_labels,
        ),
        left_out=data.left_out + fresh.left_out,
        notices=data.notices + fresh.notices,
    )


def _set_aside(
    data: Dataset, given: object, role: str, options: ReadOptions
) -> tuple[Dataset, Typist, str]:
    """The data without the column in that role, and where to read the column."""
    table, name = with_column(_columns_for(data, given), given, role)
    assert name is not None
    if name == data.target:
        raise OptionError(f"{quoted(name)} cannot be the target and also group or order the rows")
    kept = [position for position, other in enumerate(data.feature_names) if other != name]
    if not kept:
        raise OptionError(f"{data.name} has no features besides {quoted(name)}")
    if is_key(given) or len(kept) < data.n_features:
        reason = REASONS[role]
        others = [column for column in data.left_out if column.name != name]
        origin = attrs.evolve(data.origin, identifiers=(*data.origin.identifiers, name))
        data = attrs.evolve(
            data.take_features(kept), left_out=(*others, LeftOut(name, reason)), origin=origin
        )
    return data, Typist(table, options), name


def _columns_for(data: Dataset, given: object) -> Table:
    """The original table, where a column that was left out is named; else the data's own."""
    table = data.origin.table
    if table is None or not (is_key(given) and any(c.name == given for c in data.left_out)):
        return read_dataset(data)
    return table if data.origin.rows is None else table.take_rows(data.origin.rows)
