"""The definition of the trees in plain NumPy, one level of all the trees at a time."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from statesearch.arrays import Floats, Ints
from statesearch.evaluators.trees import forest as rules
from statesearch.evaluators.trees.forest import Forest, Plan, Rows, Singles


def grow(rows: Rows, wide: Singles, plan: Plan) -> Forest:
    """`wide` holds the rows' `plan.columns`."""
    forest, (trees, members) = rules.empty_forest(plan), np.nonzero(plan.trains)
    nodes, n_nodes = trees, len(plan.trains)
    means = np.empty((len(forest.children), plan.n_outputs))
    windows = [sliding_window_view(each, rules.WINDOW, axis=-1) for each in (wide, plan.floors)]
    for depth in range(rules.DEEPEST + 1):
        starts, sizes = _runs(nodes)
        level, firsts = nodes[starts], np.repeat(members[starts], sizes)
        cells = np.repeat(np.arange(len(level)), sizes) * plan.n_outputs + rows.outputs[members]
        totals = np.bincount(cells, rows.amounts[members], len(level) * plan.n_outputs)
        forest.weights[level] = np.add.reduceat(rows.weights[members], starts)
        means[level] = totals.reshape(len(level), -1) / forest.weights[level, None]
        forest.children[level], forest.gains[level] = 0, -1.0

        differs = rows.outputs[members] != rows.outputs[firsts]
        differs |= rows.amounts[members] != rows.amounts[firsts]
        is_open = np.logical_or.reduceat(differs, starts) & (sizes >= rules.FEWEST_TO_SPLIT)
        for window in range(plan.n_windows + rules.SPARE_WINDOWS):
            if window >= plan.n_windows:
                is_open &= forest.gains[level] < 0
            if depth < rules.DEEPEST and is_open.any():
                tried = np.repeat(is_open, sizes)
                own = starts[is_open]
                draws = rules.draw_number(trees[own], depth, members[own], window)  # type: ignore[arg-type]
                tries = level[is_open], sizes[is_open], plan.draws[draws]
                _try_window(rows, windows, plan, forest, means, members[tried], *tries)

        parents = level[forest.gains[level] >= 0]
        if not len(parents):
            break
        forest.children[parents] = n_nodes + 2 * np.arange(len(parents))
        n_nodes += 2 * len(parents)
        goes_on = forest.children[nodes] > 0
        trees, members = trees[goes_on], members[goes_on]
        nodes = _step(forest, rows.X, nodes[goes_on], members)
        order = np.argsort(nodes, kind="stable")
        trees, members, nodes = trees[order], members[order], nodes[order]
    return _with_entries(forest.part(slice(n_nodes), slice(0)), means[:n_nodes])


def _with_entries(forest: Forest, means: Floats) -> Forest:
    is_leaf = forest.children == 0
    leaves, outputs = np.nonzero(means * is_leaf[:, None])
    forest.spans[:] = np.searchsorted(leaves, np.arange(len(means))[:, None] + [0, 1])
    for column in (forest.features, forest.lows, forest.highs):
        column[is_leaf] = 0
    return forest._replace(outputs=outputs.astype(np.int32), values=means[leaves, outputs])


def _means(forest: Forest, n_outputs: int) -> Floats:
    """Nodes by outputs: the leaves' entries, and else 0."""
    means, sizes = np.zeros((len(forest.spans), n_outputs)), np.diff(forest.spans)[:, 0]
    in_turn = forest.spans[:, 0].argsort()
    means[np.repeat(in_turn, sizes[in_turn]), forest.outputs] = forest.values
    return means


def _try_window(
    rows: Rows,
    windows: list[Singles],
    plan: Plan,
    forest: Forest,
    means: Floats,
    members: Ints,
    level: Ints,
    sizes: Ints,
    drawn: Ints,
) -> None:
    """`members` holds the rows of each node of `level` in turn."""
    starts, owners = sizes.cumsum() - sizes, np.repeat(np.arange(len(level)), sizes)
    offsets = drawn[:, 0] * len(windows[1]) >> rules.DRAW_BITS
    cells, floors = windows[0][members, offsets[owners]], windows[1][offsets]
    highs = cells[starts + (drawn[:, 1] * sizes >> rules.DRAW_BITS)]
    lows = np.where(np.maximum.reduceat(cells, starts) > highs, np.minimum(highs, floors), highs)
    passes = (np.repeat(lows, sizes, axis=0) <= cells) & (cells <= np.repeat(highs, sizes, axis=0))

    def passing(amounts: Any, groups: Ints, n_groups: int) -> Floats:
        lanes = rules.WINDOW * groups[:, None] + np.arange(rules.WINDOW)
        weights = passes * amounts[members, None].astype(float)
        sums = np.bincount(lanes.ravel(), weights.ravel(), n_groups * len(level) * rules.WINDOW)
        return np.asarray(sums, float).reshape(n_groups, len(level), rules.WINDOW)

    sums = passing(rows.amounts, rows.outputs[members] * len(level) + owners, plan.n_outputs)
    # With classes, a row's amount is its weight.
    passed = (sums if plan.n_outputs > 1 else passing(rows.weights, owners, 1)).sum(axis=0)
    squares = sum(np.square(sums - passed * means[level].T[..., None]))
    whole = forest.weights[level, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        gains = np.where(passed < whole, squares * whole / (passed * (whole - passed)), -1.0)

    better = np.flatnonzero(gains.max(axis=1) > forest.gains[level])
    lanes, level = gains[better].argmax(axis=1), level[better]
    forest.gains[level] = gains[better, lanes]
    forest.features[level] = plan.columns[offsets[better] + lanes]
    forest.lows[level], forest.highs[level] = lows[better, lanes], highs[better, lanes]


def mean_of_trees(forest, X, asked, n_outputs):
    sums = np.zeros((len(X), n_outputs))
    trees, members = np.nonzero(asked)
    np.add.at(sums, members, _means(forest, sums.shape[1])[_leaves(forest, X, trees, members)])
    return sums / asked.sum(axis=0).clip(1)[:, None]


def cost_of_detours(forest, rows, asked):
    costs = np.zeros(rows.X.shape[1])
    nodes, members = np.nonzero(asked)
    means = _means(forest, rows.outputs.max() + 1)
    own = _losses(means, rows, _leaves(forest, rows.X, nodes, members), members)
    path = []
    pairs = np.arange(len(nodes))
    while len(pairs := pairs[forest.children[nodes[pairs]] > 0]):
        parents = nodes[pairs]
        nodes[pairs] = _step(forest, rows.X, parents, members[pairs])
        path.append((pairs, parents, 2 * forest.children[parents] + 1 - nodes[pairs]))
    if path:
        pairs, parents, others = map(np.concatenate, zip(*path, strict=True))
        members = members[pairs]
        lost = _losses(means, rows, _leaves(forest, rows.X, others, members), members) - own[pairs]
        lost *= forest.weights[others] / forest.weights[parents]
        costs += np.bincount(forest.features[parents], np.rint(lost * rules.RESOLUTION), len(costs))
    return costs


def _losses(means: Floats, rows: Rows, leaves: Ints, members: Ints) -> Floats:
    """The rows' weighted squared errors, less a part that is the same in every leaf."""
    squares = sum(np.square(column[leaves]) for column in means.T)
    hits = rows.amounts[members] * means[leaves, rows.outputs[members]]
    return np.asarray(rows.weights[members] * squares - 2 * hits)


def _leaves(forest: Forest, X: Singles, nodes: Ints, members: Ints) -> Ints:
    nodes, inner = nodes.copy(), np.arange(len(nodes))
    while len(inner := inner[forest.children[nodes[inner]] > 0]):
        nodes[inner] = _step(forest, X, nodes[inner], members[inner])
    return nodes


def _step(forest: Forest, X: Singles, nodes: Ints, members: Ints) -> Ints:
    values = X[members, forest.features[nodes]]
    fails = (values < forest.lows[nodes]) | (values > forest.highs[nodes])
    return np.asarray(forest.children[nodes] + fails, np.intp)


def _runs(codes: Ints) -> tuple[Ints, Ints]:
    """Where each run of equal codes starts, and its length."""
    edges = np.flatnonzero(np.concatenate([[True], codes[1:] != codes[:-1], [True]]))
    return edges[:-1], edges[1:] - edges[:-1]
