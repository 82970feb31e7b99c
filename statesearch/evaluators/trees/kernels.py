"""The functions of `plain` as kernels, which try a window's columns in the lanes of one vector."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints, Mask
from statesearch.evaluators.jit.compiling import inlined, lean_kernel
from statesearch.evaluators.jit.threads import Threads, cut
from statesearch.evaluators.jit.vectors import (
    align_stack,
    as_floats,
    bits,
    greater,
    greatest,
    lesser,
    load,
    lowest_bit,
    onward,
    splat,
    store,
    where,
)
from statesearch.evaluators.trees import forest as rules
from statesearch.evaluators.trees.forest import Forest, Rows, Singles, Sowing, Whole

Numbers = NDArray[np.uint32]  # An unsigned index needs no test for being negative.

_CYCLES_A_WINDOW = 500  # For each row of a tree, over all its levels.
_draw_number = inlined(rules.draw_number)


def grow(rows: Rows, wide: Singles, sowing: Sowing, forest: Forest, threads: Threads) -> int:
    n_trees = len(sowing.trains)
    # Each task fills a stretch of the forest that has room for all that its trees could grow.
    starts = n_trees + 2 * np.append(0, np.count_nonzero(sowing.trains, axis=1).cumsum())
    # Only a wide subset, whose nodes try more than one window, gets threads.
    cycles = _CYCLES_A_WINDOW * int(starts[-1]) // 2 * (sowing.n_windows - 1)
    tasks, ends = cut(n_trees, threads.n_tasks(cycles)), {}

    def work(trees: slice) -> None:
        members, spare = np.empty((2, len(wide) + 1), np.int32)
        pending = np.empty((rules.DEEPEST + 2, 4), np.intp)
        sums = np.empty(sowing.n_outputs * rules.WINDOW, np.int32)
        task = trees.start, trees.stop, starts[trees.start]
        ends[trees.start] = _grow(rows, wide, sowing, forest, task, members, spare, pending, sums)

    threads.share(work, tasks, cycles)
    n_nodes = ends.pop(0)
    for trees in tasks[1:]:
        start, end = starts[trees.start], ends[trees.start]
        for children in (forest.children[trees], forest.children[start:end]):
            children[children > 0] -= start - n_nodes
        for column in forest:
            column[n_nodes : n_nodes + end - start] = column[start:end]
        n_nodes += end - start
    return n_nodes


@lean_kernel
def _grow(
    rows: Rows,
    wide: Singles,
    sowing: Sowing,
    forest: Forest,
    task: tuple[int, int, int],
    members: Whole,
    spare: Whole,
    pending: Ints,
    sums: Whole,
) -> int:
    align_stack()
    first_tree, end_of_trees, n_nodes = task
    for tree in range(first_tree, end_of_trees):
        _push(pending, 0, tree, 0, _marked(sowing.trains[tree], members), 0)
        top = 0
        while top >= 0:
            node, start, stop = pending[top, 0], pending[top, 1], pending[top, 2]
            depth, own = pending[top, 3], members[start:stop]
            top -= 1
            is_mixed = _sum_up(rows, forest, node, own)
            if not is_mixed or len(own) < rules.FEWEST_TO_SPLIT or depth == rules.DEEPEST:
                continue
            for window in range(sowing.n_windows + rules.SPARE_WINDOWS):
                if window < sowing.n_windows or forest.gains[node] < 0:
                    draw = _draw_number(tree, depth, own[0], window)
                    _try_window(rows, wide, sowing, forest, node, own, draw, sums)
            if forest.gains[node] >= 0:
                middle = start + _partition(forest, rows.X, node, own, spare)
                forest.children[node] = n_nodes
                _push(pending, top + 1, n_nodes + 1, middle, stop, depth + 1)
                _push(pending, top + 2, n_nodes, start, middle, depth + 1)
                top, n_nodes = top + 2, n_nodes + 2
    return n_nodes


@inlined
def _push(pending: Ints, at: int, node: int, start: int, stop: int, depth: int) -> None:
    pending[at, 0], pending[at, 1], pending[at, 2], pending[at, 3] = node, start, stop, depth


@inlined
def _sum_up(rows: Rows, forest: Forest, node: int, own: Whole) -> bool:
    """Make the node a leaf of its rows, and say whether their targets differ."""
    values, weight, is_mixed = forest.values[node], 0, False
    for output in range(len(values)):
        values[output] = 0
    first_output, first_amount = rows.outputs[own[0]], rows.amounts[own[0]]
    for member in own:
        row = np.uint32(member)
        values[np.uint32(rows.outputs[row])] += rows.amounts[row]
        weight += rows.weights[row]
        is_mixed |= (rows.outputs[row] != first_output) | (rows.amounts[row] != first_amount)
    for output in range(len(values)):
        values[output] /= weight
    forest.weights[node], forest.children[node], forest.gains[node] = weight, 0, -1.0
    return is_mixed


@inlined
def _try_window(
    rows: Rows,
    wide: Singles,
    sowing: Sowing,
    forest: Forest,
    node: int,
    own: Whole,
    draw: int,
    sums: Whole,
) -> None:
    width = wide.shape[1]
    offset = sowing.draws[draw, 0] * (width - rules.WINDOW + 1) >> rules.DRAW_BITS
    pivot = own[sowing.draws[draw, 1] * len(own) >> rules.DRAW_BITS]
    highs = highest = load(onward(wide, pivot * width + offset), 0)
    for member in own:
        highest = greater(highest, load(onward(wide, member * width + offset), 0))
    floors = load(onward(sowing.floors, offset), 0)
    lows = where(highest > highs, lesser(highs, floors), highs)

    zeros = weights = splat(np.int32(0))
    for output in range(sowing.n_outputs):
        store(sums, output, zeros)
    for member in own:
        row = np.uint32(member)
        cells = load(onward(wide, member * width + offset), 0)
        passes = (lows <= cells) & (cells <= highs)
        weights = weights + where(passes, splat(rows.weights[row]), zeros)
        amounts = where(passes, splat(rows.amounts[row]), zeros)
        store(sums, rows.outputs[row], load(sums, rows.outputs[row]) + amounts)

    passed, whole, squares = as_floats(weights), forest.weights[node], splat(0.0)
    for output in range(sowing.n_outputs):
        excess = as_floats(load(sums, output)) - passed * forest.values[node, output]
        squares = squares + excess * excess
    gains = where(passed < whole, squares * whole / (passed * (whole - passed)), -1.0)
    gain = greatest(gains)
    if gain > forest.gains[node]:
        lane = lowest_bit(bits(gains == gain))
        forest.gains[node], forest.features[node] = gain, sowing.columns[offset + lane]
        forest.highs[node] = high = wide[pivot, offset + lane]
        forest.lows[node] = high if bits(lows == highs) >> lane & 1 else -np.inf


@inlined
def _partition(forest: Forest, X: Singles, node: int, own: Whole, spare: Whole) -> int:
    """Put the rows that pass the node's test first, keeping their order, and count them."""
    feature, low, high = np.uint32(forest.features[node]), forest.lows[node], forest.highs[node]
    n_passed = n_failed = 0
    for member in own:
        value = X[np.uint32(member), feature]
        own[np.uint32(n_passed)] = spare[np.uint32(n_failed)] = member
        passes = (low <= value) & (value <= high)
        n_passed, n_failed = n_passed + passes, n_failed + 1 - passes
    for at in range(n_failed):
        own[n_passed + at] = spare[at]
    return n_passed


def add_predictions(forest: Forest, X: Singles, asked: Mask, sums: Floats) -> None:
    _add_predictions(forest, X, asked, sums, *np.empty((3, len(X) + 1), np.uint32))


@lean_kernel
def _add_predictions(
    forest: Forest,
    X: Singles,
    asked: Mask,
    sums: Floats,
    members: Numbers,
    leaves: Numbers,
    spare: Numbers,
) -> None:
    for tree in range(len(asked)):
        for at in range(_ask(forest, X, asked, tree, members, leaves, spare)):
            for output in range(sums.shape[1]):
                sums[members[at], output] += forest.values[leaves[at], output]


def add_detours(forest: Forest, rows: Rows, asked: Mask, costs: Floats) -> None:
    scratch = np.empty((5, len(rows.X) + 1), np.uint32)
    _add_detours(forest, rows, asked, costs, np.empty(len(rows.X)), *scratch)


@lean_kernel
def _add_detours(
    forest: Forest,
    rows: Rows,
    asked: Mask,
    costs: Floats,
    own: Floats,
    members: Numbers,
    nodes: Numbers,
    others: Numbers,
    leaves: Numbers,
    spare: Numbers,
) -> None:
    for tree in range(len(asked)):
        count = _ask(forest, rows.X, asked, tree, members, leaves, spare)
        for at in range(count):
            nodes[at], own[members[at]] = tree, _loss(forest, rows, leaves[at], members[at])
        # Level by level, each row takes the wrong turn to a leaf, and then the right one a step.
        while count and forest.children[tree]:
            for at in range(count):
                child = _step(forest, rows.X[members[at]], nodes[at])
                others[at] = leaves[at] = 2 * forest.children[nodes[at]] + 1 - child
            _descend(forest, rows.X, count, members, leaves, spare)
            n_left = 0
            for at in range(count):
                row, node, other = members[at], nodes[at], others[at]
                lost = _loss(forest, rows, leaves[at], row) - own[row]
                lost *= forest.weights[other] / forest.weights[node]
                costs[forest.features[node]] += np.rint(lost * rules.RESOLUTION)
                members[n_left], nodes[n_left] = row, 2 * forest.children[node] + 1 - other
                n_left += forest.children[nodes[n_left]] > 0
            count = n_left


@inlined
def _ask(
    forest: Forest,
    X: Singles,
    asked: Mask,
    tree: int,
    members: Numbers,
    leaves: Numbers,
    spare: Numbers,
) -> int:
    """List the rows that the tree is asked about, with their leaves, and count them."""
    count = _marked(asked[tree], members)
    for at in range(count):
        leaves[at] = tree
    _descend(forest, X, count, members, leaves, spare)
    return count


@inlined
def _marked(marks: Mask, members: Any) -> int:
    """List the marked rows, and count them. The list needs room for one more."""
    count = 0
    for row in range(len(marks)):
        members[count] = row
        count += marks[row]
    return count


@inlined
def _loss(forest: Forest, rows: Rows, leaf: np.uint32, row: int) -> float:
    squares = 0.0
    for output in range(forest.values.shape[1]):
        squares += forest.values[leaf, output] ** 2
    hits = rows.amounts[row] * forest.values[leaf, rows.outputs[row]]
    return float(rows.weights[row] * squares - 2 * hits)


@inlined
def _descend(
    forest: Forest, X: Singles, n_rows: int, members: Numbers, nodes: Numbers, inner: Numbers
) -> None:
    """Take the rows from their nodes to leaves, all in step, so that none waits for the memory."""
    count = 0
    for at in range(n_rows):
        inner[count] = at
        count += forest.children[nodes[at]] > 0
    while count:
        n_left = 0
        for place in range(count):
            at = inner[place]
            nodes[at] = node = _step(forest, X[members[at]], nodes[at])
            inner[np.uint32(n_left)] = at
            n_left += forest.children[node] > 0
        count = n_left


@inlined
def _step(forest: Forest, cells: Singles, node: np.uint32) -> np.uint32:
    value = cells[np.uint32(forest.features[node])]
    fails = (value < forest.lows[node]) | (value > forest.highs[node])
    return np.uint32(forest.children[node] + fails)
