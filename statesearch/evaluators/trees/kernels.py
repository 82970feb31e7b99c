"""Growing and walking trees. tests/evaluators/trees/plain.py is the same in plain NumPy.

A node draws a window of columns and a pivot among its rows. Each column offers one test: whether a
value equals the pivot's (a category, or the node's highest number) or else is at most the pivot's.
The test that most lowers the squared error splits the node. A window is the lanes of one vector.
"""

from typing import Any, NamedTuple

import numpy as np

from statesearch.arrays import Floats, Ints, Mask
from statesearch.evaluators.jit.compiling import inlined, lean_kernel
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
from statesearch.evaluators.trees.forest import Forest, Numbers, Plan, Rows, Singles, Whole
from statesearch.machine.cores import pieces, share

# For each row of a tree, over all its levels.
_CYCLES_A_WINDOW, _CYCLES_A_PREDICTION = 500, 100
_draw_number = inlined(rules.draw_number)


class _Scratch(NamedTuple):
    members: Whole
    spare: Whole
    pending: Ints
    sums: Whole  # Outputs by lanes.
    totals: Whole  # For each output; all zeros between uses.
    present: Numbers  # For each depth: how many outputs the parent's rows have, and which.


def grow(rows: Rows, wide: Singles, plan: Plan) -> Forest:
    """`wide` holds the rows' `plan.columns`."""
    n_trees, forest = len(plan.trains), rules.empty_forest(plan)
    # Each task fills a stretch of the forest that has room for all that its trees could grow.
    starts = np.append(0, plan.trains.sum(axis=1, dtype=np.int32).cumsum()).tolist()
    tasks = pieces(n_trees, _CYCLES_A_WINDOW * starts[-1] * plan.n_windows)

    def work(trees: slice) -> tuple[slice, slice]:
        node, entry = n_trees + 2 * starts[trees.start], starts[trees.start]
        task = trees.start, trees.stop, node, entry
        ends = _grow(rows, wide, plan, forest, task, _new_scratch(len(wide), plan.n_outputs))
        return slice(node, ends[0]), slice(entry, ends[1])

    grown = share(work, tasks)
    n_nodes, n_entries = (each.stop for each in grown[0])
    for trees, filled in zip(tasks[1:], grown[1:], strict=True):
        n_nodes, n_entries = _move(forest, trees, *filled, n_nodes, n_entries)
    return forest.part(slice(n_nodes), slice(n_entries))


def _new_scratch(n_rows: int, n_outputs: int) -> _Scratch:
    members, spare = np.empty((2, n_rows + 1), np.int32)
    pending = np.empty((rules.DEEPEST + 2, 4), np.intp)
    sums, totals = np.empty(n_outputs * rules.WINDOW, np.int32), np.zeros(n_outputs, np.int32)
    present = np.empty((rules.DEEPEST + 2, 1 + n_outputs), np.uint32)
    present[0] = n_outputs, *range(n_outputs)
    return _Scratch(members, spare, pending, sums, totals, present)


def _move(
    forest: Forest, roots: slice, nodes: slice, entries: slice, to_node: int, to_entry: int
) -> tuple[int, int]:
    """Close the gaps before some trees' nodes and entries, and say where they then end."""
    for some in (roots, nodes):
        forest.children[some] -= (forest.children[some] > 0) * np.int32(nodes.start - to_node)
        forest.spans[some] -= entries.start - to_entry
    ends = to_node + nodes.stop - nodes.start, to_entry + entries.stop - entries.start
    places = forest.part(slice(to_node, ends[0]), slice(to_entry, ends[1]))
    for place, column in zip(places, forest.part(nodes, entries), strict=True):
        np.copyto(place, column)  # type: ignore[arg-type]
    return ends


@lean_kernel
def _grow(
    rows: Rows,
    wide: Singles,
    plan: Plan,
    forest: Forest,
    task: tuple[int, int, int, int],
    scratch: _Scratch,
) -> tuple[int, int]:
    align_stack()
    (first_tree, end_of_trees, n_nodes, n_entries), pending = task, scratch.pending
    for tree in range(first_tree, end_of_trees):
        _push(pending, 0, tree, 0, _marked(plan.trains[tree], 0, scratch.members), 0)
        top = 0
        while top >= 0:
            node, start, stop = pending[top, 0], pending[top, 1], pending[top, 2]
            depth, own = pending[top, 3], scratch.members[start:stop]
            top -= 1
            is_mixed = _make_leaf(rows, forest, node, own, depth, n_entries, scratch)
            if is_mixed and len(own) >= rules.FEWEST_TO_SPLIT and depth < rules.DEEPEST:
                for window in range(plan.n_windows + rules.SPARE_WINDOWS):
                    if window < plan.n_windows or forest.gains[node] < 0:
                        draw = _draw_number(tree, depth, own[0], window)
                        _try_window(rows, wide, plan, forest, node, own, draw, scratch.sums)
            if forest.gains[node] < 0:
                n_entries = forest.spans[node, 1]
                continue
            middle = start + _partition(forest, rows.X, node, own, scratch.spare)
            forest.children[node], forest.spans[node, 1] = n_nodes, n_entries
            _push(pending, top + 1, n_nodes + 1, middle, stop, depth + 1)
            _push(pending, top + 2, n_nodes, start, middle, depth + 1)
            top, n_nodes = top + 2, n_nodes + 2
    return n_nodes, n_entries


@inlined
def _push(pending: Ints, at: int, node: int, start: int, stop: int, depth: int) -> None:
    pending[at, 0], pending[at, 1], pending[at, 2], pending[at, 3] = node, start, stop, depth


@inlined
def _make_leaf(
    rows: Rows, forest: Forest, node: int, own: Whole, depth: int, entry: int, scratch: _Scratch
) -> bool:
    """Make the node a leaf with entries from this one on, and say whether its targets differ."""
    totals, weight, is_mixed = scratch.totals, 0, False
    first_output, first_amount = rows.outputs[own[0]], rows.amounts[own[0]]
    for member in own:
        row = np.uint32(member)
        totals[np.uint32(rows.outputs[row])] += rows.amounts[row]
        weight += rows.weights[row]
        is_mixed |= (rows.outputs[row] != first_output) | (rows.amounts[row] != first_amount)
    above, here, count = scratch.present[depth], scratch.present[depth + 1], np.uint32(0)
    for output in above[1 : 1 + above[0]]:
        if totals[output] or output == first_output:  # A numeric target may add up to 0.
            here[count + 1] = forest.outputs[entry + count] = output
            forest.values[entry + count], totals[output] = totals[output] / weight, 0
            count += np.uint32(1)
    here[0], forest.spans[node, 0], forest.spans[node, 1] = count, entry, entry + count
    forest.weights[node], forest.children[node], forest.gains[node] = weight, 0, -1.0
    forest.features[node] = forest.lows[node] = forest.highs[node] = 0
    return is_mixed


@inlined
def _entries(forest: Forest, node: Any) -> Any:
    return range(np.uint64(forest.spans[node, 0]), np.uint64(forest.spans[node, 1]))


@inlined
def _try_window(
    rows: Rows,
    wide: Singles,
    plan: Plan,
    forest: Forest,
    node: int,
    own: Whole,
    draw: int,
    sums: Whole,
) -> None:
    width = wide.shape[1]
    offset = plan.draws[draw, 0] * (width - rules.WINDOW + 1) >> rules.DRAW_BITS
    pivot = own[plan.draws[draw, 1] * len(own) >> rules.DRAW_BITS]
    highs = highest = load(onward(wide, pivot * width + offset), 0)
    for member in own:
        highest = greater(highest, load(onward(wide, member * width + offset), 0))
    floors = load(onward(plan.floors, offset), 0)
    lows = where(highest > highs, lesser(highs, floors), highs)

    zeros = weights = splat(np.int32(0))
    for entry in _entries(forest, node):
        store(sums, forest.outputs[entry], zeros)
    for member in own:
        row = np.uint32(member)
        cells = load(onward(wide, member * width + offset), 0)
        passes = (lows <= cells) & (cells <= highs)
        weights = weights + where(passes, splat(rows.weights[row]), zeros)
        amounts = where(passes, splat(rows.amounts[row]), zeros)
        store(sums, rows.outputs[row], load(sums, rows.outputs[row]) + amounts)

    passed, whole, squares = as_floats(weights), forest.weights[node], splat(0.0)
    for entry in _entries(forest, node):
        excess = as_floats(load(sums, forest.outputs[entry])) - passed * forest.values[entry]
        squares = squares + excess * excess
    gains = where(passed < whole, squares * whole / (passed * (whole - passed)), -1.0)
    gain = greatest(gains)
    if gain > forest.gains[node]:
        lane = lowest_bit(bits(gains == gain))
        forest.gains[node], forest.features[node] = gain, plan.columns[offset + lane]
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


def mean_of_trees(forest: Forest, X: Singles, asked: Mask, n_outputs: int) -> Floats:
    """For each row and output, the mean over the trees that are asked about the row."""
    sums = np.zeros((len(X), n_outputs))

    def work(some: slice) -> None:
        scratch = np.empty((3, some.stop - some.start + 1), np.uint32)
        _add_predictions(forest, X, asked, (some.start, some.stop), sums, *scratch)

    share(work, pieces(len(X), _CYCLES_A_PREDICTION * int(np.count_nonzero(asked))))
    return np.asarray(sums / asked.sum(axis=0, dtype=np.int32).clip(1)[:, None])


@lean_kernel
def _add_predictions(
    forest: Forest,
    X: Singles,
    asked: Mask,
    span: tuple[int, int],
    sums: Floats,
    members: Numbers,
    leaves: Numbers,
    spare: Numbers,
) -> None:
    for tree in range(len(asked)):
        count = _marked(asked[tree, : span[1]], span[0], members)
        _from_root(forest, X, tree, count, members, leaves, spare)
        for at in range(count):
            for entry in _entries(forest, leaves[at]):
                sums[members[at], np.uint32(forest.outputs[entry])] += forest.values[entry]


def cost_of_detours(forest: Forest, rows: Rows, asked: Mask) -> Floats:
    """For each feature, what the rows lose if one of its tests is answered by chance."""
    costs, scratch = np.zeros(rows.X.shape[1]), np.empty((5, len(rows.X) + 1), np.uint32)
    _add_detours(forest, rows, asked, costs, np.empty(len(rows.X)), *scratch)
    return costs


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
        count = _marked(asked[tree], 0, members)
        _from_root(forest, rows.X, tree, count, members, leaves, spare)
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
def _from_root(
    forest: Forest,
    X: Singles,
    tree: int,
    count: int,
    members: Numbers,
    leaves: Numbers,
    spare: Numbers,
) -> None:
    for at in range(count):
        leaves[at] = tree
    _descend(forest, X, count, members, leaves, spare)


@inlined
def _marked(marks: Mask, first: int, members: Any) -> int:
    """List the marked rows from the first on, and count them. The list needs room for one more."""
    count = 0
    for row in range(np.uint64(first), np.uint64(len(marks))):
        members[np.uint64(count)] = row
        count += marks[row]
    return count


@inlined
def _loss(forest: Forest, rows: Rows, leaf: np.uint32, row: int) -> float:
    squares = own = 0.0
    for entry in _entries(forest, leaf):
        squares += forest.values[entry] ** 2
        own = forest.values[entry] if forest.outputs[entry] == rows.outputs[row] else own
    return float(rows.weights[row] * squares - 2 * (rows.amounts[row] * own))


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
