"""One query row's neighbours, near ones first, listed only as far out as they are needed.

Nearness is a lower bound on the distance in every lane. Where features are added it is the distance
on the shared features. Where one is removed it is that distance without its largest term, summed
without any subtraction, so that its error stays relative. Rows are listed shell by shell, each
about twice the size of the one before. Only the strips of sorted rows whose boxes are near enough
are ever measured.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.evaluators.jit.compiling import inlined
from statesearch.evaluators.jit.vectors import (
    STRIP,
    WIDTH,
    Lanes,
    bits,
    greater,
    lane_numbers,
    least,
    lesser,
    load,
    load_strip,
    lowest_bit,
    multiply_add,
    onward,
    splat,
    store,
    sum_of,
    where,
)
from statesearch.evaluators.knn.kernels import row_tree
from statesearch.evaluators.knn.kernels.feature_matrix import (
    CAP,
    FILL,
    SLACK,
    UNDERFLOW,
    FeatureMatrix,
    Features,
    Rows,
    Singles,
    aligned,
    term,
)
from statesearch.evaluators.knn.kernels.row_tree import box_offset, n_vectors, vectors_for
from statesearch.evaluators.knn.kernels.voting import CHUNK, FAR

FEW_STRIPS = 64  # With so few, a tree saves too little to repay compiling and growing it.
_STATE = np.dtype(
    [
        ("position", np.int64),  # The query's.
        ("n_opened", np.int64),
        ("n_measured", np.int64),
        ("n_listed", np.int64),
        ("n_guesses", np.int64),  # At the first radius.
        ("guess", np.float32),
        ("radius", np.float32),  # Every row this near is listed.
        ("step", np.float32),  # To the next radius.
    ],
    align=True,
)


class SortedRows(NamedTuple):
    """Rows on a few features, in strips of 64 that are the leaves of a tree (see `row_tree`).

    Each array but the boxes is by position, padded to whole strips with the last row.

    Attributes:
        points: In memory, strips by features by the strip's positions.
        start: What a distance is summed from: 0, or infinity in the padding.
        slack: The part of a query's limit that does not depend on its distances.
        boxes, branch_boxes, terms: The tree's.
    """

    points: Singles
    start: Singles
    slack: Singles
    rows: Rows
    groups: NDArray[np.int32]
    boxes: Singles
    branch_boxes: Singles
    terms: Singles
    has_boxes: bool


def n_strips(n_rows: int) -> int:
    return -(-n_rows // STRIP)


def sort_rows(matrix: FeatureMatrix, features: Features) -> SortedRows:
    n_rows, size = len(matrix.X), len(features)
    n_positions = n_strips(n_rows) * STRIP
    tree = row_tree.new_row_tree(matrix, features, n_positions, STRIP)
    tree.rows[:] = np.minimum(np.arange(n_positions), n_rows - 1)
    if has_boxes := n_positions > FEW_STRIPS * STRIP:
        row_tree.copy_values(matrix, features, tree)
        row_tree.grow_tree(tree, size, 0, n_rows)
    z = matrix.z[features // WIDTH, :, features % WIDTH].take(tree.rows, axis=1)
    memory = aligned((3 + size, n_positions), np.float32)
    points, start, slack, groups = memory[3:], memory[0], memory[1], memory[2].view(np.int32)
    points[:] = z.reshape(size, n_strips(n_rows), STRIP).swapaxes(0, 1).reshape(z.shape)
    start[:n_rows], start[n_rows:], groups[:] = 0, np.inf, matrix.groups[tree.rows]
    slack[:] = np.nansum(z[tree.terms[:, CAP] > 0] ** 2, axis=0) * SLACK + UNDERFLOW
    boxes = tree.boxes, tree.branch_boxes, tree.terms, has_boxes
    return SortedRows(points, start, slack, tree.rows, groups, *boxes)


@inlined
def point_offset(ordered: SortedRows, position: int) -> int:
    """Where in `points` a position's values start. They lie `STRIP` apart."""
    return position // STRIP * STRIP * len(ordered.terms) + position % STRIP


class NearRows(NamedTuple):
    """Scratch space."""

    branch_bounds: Singles  # For each branch, its box's nearness; infinite once it is opened.
    opened: Rows  # The branches that are.
    bounds: Singles  # Likewise for each of their strips, until it is measured.
    measured: Rows
    near_at: Singles  # By position among the sorted rows.
    largest_at: Singles  # The largest term, where one is removed.
    rows: Rows  # The list, which a row that is infinitely far pads to whole chunks.
    near: Singles
    largest: Singles
    reach: Singles  # Every row this near is in this chunk of the list or an earlier one.
    state: NDArray[Any]


class Parent(NamedTuple):
    """The features that all lanes share, among the `features` that the rows are sorted on."""

    features: Features
    columns: Features  # Which of those.
    removes: bool
    plain: bool  # Whether all the features are.


def new_near_rows(n_rows: int, n_slots: int) -> NearRows:
    by_branch, by_strip = aligned((2, 2, vectors_for(n_strips(n_rows)) * WIDTH), np.float32)
    by_position = aligned((2, n_strips(n_rows) * STRIP), np.float32)
    rows, *by_slot = aligned((4, n_strips(n_slots) * STRIP), np.float32)
    boxes = by_branch[0], by_branch[1].view(np.uint32), by_strip[0], by_strip[1].view(np.uint32)
    listed = rows.view(np.uint32), *by_slot
    return NearRows._make([*boxes, *by_position, *listed, np.empty(1, _STATE)])


@inlined
def begin(nearby: NearRows, ordered: SortedRows, parent: Parent, position: int) -> None:
    """Start on the query at this position. Its own strip will be measured first."""
    state = nearby.state[0]
    state.position, state.radius, state.guess = position, -1, -FAR
    state.n_listed = state.n_opened = state.n_measured = state.n_guesses = 0
    n_branches = n_vectors(len(ordered.rows) // STRIP)
    for vector in range(n_vectors(n_branches)):
        bounds = _bounds_to(ordered, parent, position, ordered.branch_boxes, vector, n_branches)
        store(nearby.branch_bounds, vector, bounds)
    nearby.branch_bounds[position // STRIP // WIDTH] = -np.inf


@inlined
def grow(nearby: NearRows, ordered: SortedRows, parent: Parent, needed: float) -> int:
    """List at least one more chunk, going no farther than `needed`. Says how many there are."""
    state = nearby.state[0]
    n_listed = state.n_listed
    n_chunks = n_listed // CHUNK
    while n_listed // CHUNK == n_chunks:
        inner, n_inner = state.radius, n_listed
        if inner < 0:
            outer = state.guess
        else:
            outer = inner + (state.step if state.step else needed * np.float32(1 / 256))
            outer = outer if inner < outer < needed else max(needed, inner)
        _widen(nearby, ordered, parent, outer)
        if state.n_guesses < 2:  # The query's own strip says which others may hold nearer rows.
            _guess_radius(nearby)
            continue
        size = _pick(nearby, ordered, n_listed, inner, outer)
        n_listed = n_real = n_listed + size
        if outer >= needed:
            while n_listed % CHUNK or n_listed // CHUNK == n_chunks:
                nearby.rows[n_listed], nearby.near[n_listed] = 0, np.inf
                nearby.largest[n_listed] = 0
                n_listed += 1
        for chunk in range(n_chunks, n_listed // CHUNK):
            nearby.reach[chunk] = outer if CHUNK * (chunk + 1) >= n_real else inner
        state.radius = outer
        if n_inner:
            state.step = (outer - inner) * np.float32(1.5 if size > n_inner else 4)
    state.n_listed = n_listed
    return int(n_listed // CHUNK)


@inlined
def _pick(nearby: NearRows, ordered: SortedRows, first: int, inner: float, outer: float) -> int:
    """List the shell's rows from the slot `first`, and say how many they are."""
    state, slot = nearby.state[0], first
    for index in range(state.n_measured):
        strip = np.int64(nearby.measured[index])
        all_near = load_strip(nearby.near_at, strip)
        members = bits((all_near > inner) & (all_near <= outer))
        while members:
            at, position = np.uint64(slot), np.uint64(strip * STRIP + lowest_bit(members))
            nearby.rows[at], nearby.near[at] = ordered.rows[position], nearby.near_at[position]
            nearby.largest[at] = nearby.largest_at[position]
            members, slot = members & (members - 1), slot + 1
    return slot - first


@inlined
def _guess_radius(nearby: NearRows) -> None:
    """One that holds about a dozen of the rows measured so far."""
    state, nearest = nearby.state[0], splat(FAR)
    for index in range(state.n_measured):
        for part in range(STRIP // WIDTH):
            nearest = lesser(nearest, load(nearby.near_at, 4 * nearby.measured[index] + part))
    radius = sum_of(nearest) * np.float32(1 / WIDTH)
    if radius > FAR / np.float32(2 * WIDTH):  # Some lanes saw no row that may vote.
        radius = least(nearest)
    state.guess, state.step = radius, (radius - least(nearest)) * np.float32(0.5)
    state.n_guesses += 1


@inlined
def _bounds_to(
    ordered: SortedRows,
    parent: Parent,
    position: int,
    all_boxes: Singles,
    vector: int,
    n_boxes: int,
) -> Lanes:
    """The nearness of sixteen boxes."""
    own = onward(ordered.points, point_offset(ordered, position))
    boxes = onward(all_boxes, box_offset(vector * WIDTH, len(ordered.terms)))
    columns = parent.columns if n_boxes > 1 and ordered.has_boxes else parent.columns[:0]
    box, n_left = (own, own, STRIP), n_boxes - vector * WIDTH
    return row_tree.bounds_to(ordered.terms, columns, box, boxes, n_left, parent.removes)


@inlined
def _open(nearby: NearRows, ordered: SortedRows, parent: Parent, branch: int) -> None:
    """Bound a branch's strips."""
    state, n_all = nearby.state[0], len(ordered.rows) // STRIP
    bounds = _bounds_to(ordered, parent, state.position, ordered.boxes, branch, n_all)
    is_own = lane_numbers() == state.position // STRIP - branch * WIDTH
    store(nearby.bounds, branch, where(is_own, -np.inf, bounds))
    nearby.branch_bounds[np.uint64(branch)] = np.inf
    nearby.opened[np.uint64(state.n_opened)], state.n_opened = branch, state.n_opened + 1


@inlined
def _widen(nearby: NearRows, ordered: SortedRows, parent: Parent, radius: Any) -> None:
    """Measure the strips that may hold a row within the radius."""
    state = nearby.state[0]
    for vector in range(n_vectors(n_vectors(len(ordered.rows) // STRIP))):
        within = bits(load(nearby.branch_bounds, vector) <= radius)
        while within:
            _open(nearby, ordered, parent, vector * WIDTH + lowest_bit(within))
            within &= within - 1
    for index in range(state.n_opened):
        vector = int(np.int64(nearby.opened[index]))
        bounds = load(nearby.bounds, vector)
        within = bits(bounds <= radius)
        if within:
            store(nearby.bounds, vector, where(bounds <= radius, np.inf, bounds))
        while within:
            strip = vector * WIDTH + lowest_bit(within)
            _measure(nearby, ordered, parent, state.position, strip)
            nearby.measured[np.uint64(state.n_measured)] = strip
            within, state.n_measured = within & (within - 1), state.n_measured + 1


@inlined
def _measure(
    nearby: NearRows, ordered: SortedRows, parent: Parent, position: int, strip: int
) -> None:
    own = onward(ordered.points, point_offset(ordered, position))
    points = onward(ordered.points, strip * STRIP * len(ordered.terms))
    near = load_strip(ordered.start, strip)
    largest = where(near < 0, near, 0)
    near = where(load_strip(ordered.groups, strip) == ordered.groups[position], np.inf, near)
    if parent.plain and not parent.removes:
        for column in parent.columns:
            difference = load_strip(points, column) - own[np.uint64(STRIP * column)]
            near = multiply_add(difference, difference, near)
    else:
        for column in parent.columns:
            difference = load_strip(points, column) - own[np.uint64(STRIP * column)]
            at = np.uint64(column)
            terms = term(difference, ordered.terms[at, CAP], ordered.terms[at, FILL])
            if parent.removes:
                terms, largest = lesser(terms, largest), greater(terms, largest)
            near = near + terms
    store(nearby.near_at, strip, near)
    if parent.removes:
        store(nearby.largest_at, strip, largest)
