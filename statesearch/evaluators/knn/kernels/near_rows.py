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
    as_keys,
    as_singles,
    bits,
    can_pack,
    count_bits,
    greater,
    lane_numbers,
    least,
    lesser,
    load,
    load_strip,
    lowest_bit,
    mask_of,
    multiply_add,
    onward,
    pack,
    splat,
    store,
    sum_of,
    where,
)
from statesearch.evaluators.knn.kernels.feature_matrix import (
    UNDERFLOW,
    FeatureMatrix,
    Features,
    Singles,
    aligned,
    term,
)
from statesearch.evaluators.knn.kernels.row_tree import (
    Rows,
    as_bounds,
    box_offset,
    gap_term,
    n_vectors,
    vectors_for,
)
from statesearch.evaluators.knn.kernels.sorted_rows import (
    FEW_STRIPS,
    SortedRows,
    n_strips,
    point_offset,
)
from statesearch.evaluators.knn.kernels.voting import CHUNK, FAR

_MOST_SORTED = 256  # Sorting takes quadratic time.
_STATE = np.dtype(
    [
        ("position", np.int64),  # The query's.
        ("n_opened", np.int64),
        ("n_measured", np.int64),
        ("n_listed", np.int64),
        ("radius", np.float32),  # Every row this near is listed.
        ("step", np.float32),  # To the next radius.
    ],
    align=True,
)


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
    keys: NDArray[np.int32]  # These five serve to sort a shell.
    ranks: NDArray[np.int32]
    spare_rows: Rows
    spare_near: Singles
    spare_largest: Singles
    state: NDArray[Any]


class Stem(NamedTuple):
    """The features that all lanes share, among those that the sorted rows were laid out on."""

    features: Features
    columns: Features  # Which of them.
    removes: bool
    plain: bool  # Whether all the features are.
    n_jobs: int  # How many will read the list.


def new_near_rows(n_rows: int, n_slots: int) -> NearRows:
    near_at, largest_at = aligned((2, n_strips(n_rows) * STRIP), np.float32)
    rows, near, largest, reach = aligned((4, n_strips(n_slots) * STRIP), np.float32)
    keys, ranks, spare_rows, spare_near, spare_largest = aligned((5, _MOST_SORTED), np.float32)
    boxes = aligned((4, vectors_for(n_strips(n_rows)) * WIDTH), np.float32)
    listed = rows.view(np.uint32), near, largest, reach
    sorting = keys.view(np.int32), ranks.view(np.int32), spare_rows.view(np.uint32)
    strips = (
        boxes[0],
        boxes[1].view(np.uint32),
        boxes[2],
        boxes[3].view(np.uint32),
        near_at,
        largest_at,
    )
    return NearRows(*strips, *listed, *sorting, spare_near, spare_largest, np.empty(1, _STATE))


@inlined
def begin(
    nearby: NearRows, matrix: FeatureMatrix, ordered: SortedRows, stem: Stem, position: int
) -> None:
    """Start on the query at this position, and choose the first radius: about a dozen rows'."""
    state = nearby.state[0]
    state.position, state.radius = position, -1
    state.n_listed = state.n_opened = state.n_measured = 0
    n_branches = n_vectors(len(ordered.rows) // STRIP)
    for vector in range(n_vectors(n_branches)):
        bounds = _bounds_to(
            matrix, ordered, stem, position, ordered.branch_boxes, vector, n_branches
        )
        store(nearby.branch_bounds, vector, bounds)
    _open(nearby, matrix, ordered, stem, position // STRIP // WIDTH)
    nearby.bounds[position // STRIP] = -np.inf
    nearest, radius = splat(FAR), -FAR
    for _ in range(2):  # The query's own strip says which others may hold nearer rows.
        n_before = state.n_measured
        _widen(nearby, matrix, ordered, stem, radius)
        for index in range(n_before, state.n_measured):
            nearest = lesser(nearest, _least_of_strip(nearby.near_at, nearby.measured[index]))
        radius = sum_of(nearest) * np.float32(1 / WIDTH)
    if radius > FAR / np.float32(2 * WIDTH):  # Some lanes saw no row that may vote.
        radius = least(nearest)
    nearby.reach[0] = radius
    state.step = (radius - least(nearest)) * np.float32(0.5)


@inlined
def grow(
    nearby: NearRows, matrix: FeatureMatrix, ordered: SortedRows, stem: Stem, needed: float
) -> int:
    """List at least one more chunk, going no farther than `needed`. Says how many there are."""
    state = nearby.state[0]
    n_listed = state.n_listed
    n_chunks = n_listed // CHUNK
    while n_listed // CHUNK == n_chunks:
        inner, n_inner = state.radius, n_listed
        if inner < 0:
            outer = nearby.reach[0]
        else:
            outer = inner + (state.step if state.step else needed * np.float32(1 / 256))
            outer = outer if inner < outer < needed else max(needed, inner)
        _widen(nearby, matrix, ordered, stem, outer)
        size = _pick(nearby, ordered, stem, n_listed, inner, outer)
        in_order = size <= min(stem.n_jobs * WIDTH, _MOST_SORTED)
        if in_order:
            _sort(nearby, n_listed, size)
        n_listed = n_real = n_listed + size
        if outer >= needed:
            while n_listed % CHUNK or n_listed // CHUNK == n_chunks:
                nearby.rows[n_listed], nearby.near[n_listed] = 0, np.inf
                nearby.largest[n_listed] = 0
                n_listed += 1
        for chunk in range(n_chunks, n_listed // CHUNK):
            following, reach = CHUNK * (chunk + 1), inner
            if following >= n_real:
                reach = outer
            elif in_order:
                reach = nearby.near[following] * np.float32(1 - 2.0**-14) - UNDERFLOW
            nearby.reach[chunk] = reach
        state.radius = outer
        if n_inner:
            state.step = (outer - inner) * np.float32(1.5 if size > n_inner else 4)
    state.n_listed = n_listed
    return int(n_listed // CHUNK)


@inlined
def _pick(
    nearby: NearRows, ordered: SortedRows, stem: Stem, first: int, inner: float, outer: float
) -> int:
    """List the shell's rows from the slot `first`, and say how many they are."""
    state, slot = nearby.state[0], first
    for index in range(state.n_measured):
        strip = np.int64(nearby.measured[index])
        all_near = load_strip(nearby.near_at, strip)
        members = bits((all_near > inner) & (all_near <= outer))
        if members and can_pack():
            for part in range(4):
                vector, some = 4 * strip + part, members >> (WIDTH * part) & 0xFFFF
                mask = mask_of(some)
                store(onward(nearby.rows, slot), 0, pack(load(ordered.rows, vector), mask))
                store(onward(nearby.near, slot), 0, pack(load(nearby.near_at, vector), mask))
                if stem.removes:
                    largest = load(nearby.largest_at, vector)
                    store(onward(nearby.largest, slot), 0, pack(largest, mask))
                slot += count_bits(some)
            continue
        while members:
            at, position = np.uint64(slot), np.uint64(strip * STRIP + lowest_bit(members))
            nearby.rows[at], nearby.near[at] = ordered.rows[position], nearby.near_at[position]
            nearby.largest[at] = nearby.largest_at[position]
            members, slot = members & (members - 1), slot + 1
    return slot - first


@inlined
def _sort(nearby: NearRows, first: int, size: int) -> None:
    """Put a shell in order, to within 2^-15, by counting the keys that are below each."""
    rows, near = onward(nearby.rows, first), onward(nearby.near, first)
    largest, n_vectors = onward(nearby.largest, first), (size + WIDTH - 1) // WIDTH
    for vector in range(n_vectors):
        # The slot's number replaces the last bits, so that no two keys are equal.
        keys = as_keys(load(near, vector)) & -_MOST_SORTED | lane_numbers() + vector * WIDTH
        store(nearby.keys, vector, keys)
        store(nearby.spare_rows, vector, load(rows, vector))
        store(nearby.spare_near, vector, load(near, vector))
        store(nearby.spare_largest, vector, load(largest, vector))
    for vector in range(n_vectors):
        keys, ranks = load(nearby.keys, vector), splat(np.int32(0))
        for i in range(size):
            ranks = where(keys > nearby.keys[i], ranks + 1, ranks)
        store(nearby.ranks, vector, ranks)
    for i in range(size):
        rank = np.uint32(nearby.ranks[i])
        rows[rank], near[rank] = nearby.spare_rows[i], nearby.spare_near[i]
        largest[rank] = nearby.spare_largest[i]


@inlined
def _least_of_strip(values: Singles, strip: int) -> Lanes:
    first = lesser(load(values, 4 * strip), load(values, 4 * strip + 1))
    return lesser(first, lesser(load(values, 4 * strip + 2), load(values, 4 * strip + 3)))


@inlined
def _bounds_to(
    matrix: FeatureMatrix,
    ordered: SortedRows,
    stem: Stem,
    position: int,
    all_boxes: Singles,
    vector: int,
    n_boxes: int,
) -> Lanes:
    """The nearness of sixteen boxes."""
    size = len(stem.features)
    own = onward(ordered.points, point_offset(position, size))
    boxes = onward(all_boxes, box_offset(vector * WIDTH, size))
    sums = largest = splat(np.float32(0))
    has_boxes = n_boxes > 1 and len(ordered.rows) > FEW_STRIPS * STRIP
    for column in stem.columns if has_boxes else stem.columns[:0]:
        feature, value = stem.features[np.uint64(column)], own[np.uint64(STRIP * column)]
        terms = gap_term(matrix, feature, onward(boxes, 2 * WIDTH * column), value, value)
        if stem.removes:
            terms, largest = lesser(terms, largest), greater(terms, largest)
        sums = sums + terms
    return as_bounds(sums, size, n_boxes - vector * WIDTH)


@inlined
def _open(
    nearby: NearRows, matrix: FeatureMatrix, ordered: SortedRows, stem: Stem, branch: int
) -> None:
    """Bound a branch's strips."""
    state, n_all = nearby.state[0], len(ordered.rows) // STRIP
    bounds = _bounds_to(matrix, ordered, stem, state.position, ordered.boxes, branch, n_all)
    store(nearby.bounds, branch, bounds)
    nearby.branch_bounds[np.uint64(branch)] = np.inf
    nearby.opened[np.uint64(state.n_opened)], state.n_opened = branch, state.n_opened + 1


@inlined
def _widen(
    nearby: NearRows, matrix: FeatureMatrix, ordered: SortedRows, stem: Stem, radius: Any
) -> None:
    """Measure the strips that may hold a row within the radius."""
    state = nearby.state[0]
    for vector in range(n_vectors(n_vectors(len(ordered.rows) // STRIP))):
        within = bits(load(nearby.branch_bounds, vector) <= radius)
        while within:
            _open(nearby, matrix, ordered, stem, vector * WIDTH + lowest_bit(within))
            within &= within - 1
    for index in range(state.n_opened):
        vector = int(np.int64(nearby.opened[index]))
        bounds = load(nearby.bounds, vector)
        within = bits(bounds <= radius)
        if within:
            store(nearby.bounds, vector, where(bounds <= radius, np.inf, bounds))
        while within:
            strip = vector * WIDTH + lowest_bit(within)
            _measure(nearby, matrix, ordered, stem, state.position, strip)
            nearby.measured[np.uint64(state.n_measured)] = strip
            within, state.n_measured = within & (within - 1), state.n_measured + 1


@inlined
def _measure(
    nearby: NearRows,
    matrix: FeatureMatrix,
    ordered: SortedRows,
    stem: Stem,
    position: int,
    strip: int,
) -> None:
    n_columns = len(stem.features)
    own = onward(ordered.points, point_offset(position, n_columns))
    points = onward(ordered.points, strip * STRIP * n_columns)
    near = load_strip(ordered.start, strip)
    largest = where(near < 0, near, 0)
    near = where(load_strip(ordered.groups, strip) == ordered.groups[position], np.inf, near)
    if stem.plain and not stem.removes:
        for column in stem.columns:
            difference = load_strip(points, column) - own[np.uint64(STRIP * column)]
            near = multiply_add(difference, difference, near)
    elif stem.plain:
        for column in stem.columns:
            difference = load_strip(points, column) - own[np.uint64(STRIP * column)]
            near, largest = without_largest(near, largest, difference * difference)
    else:
        for column in stem.columns:
            difference = load_strip(points, column) - own[np.uint64(STRIP * column)]
            feature = np.uint64(stem.features[np.uint64(column)])
            terms = term(difference, matrix.z_cap[feature], matrix.z_fill[feature])
            if stem.removes:
                near, largest = without_largest(near, largest, terms)
            else:
                near = near + terms
    store(nearby.near_at, strip, near)
    if stem.removes:
        store(nearby.largest_at, strip, largest)


@inlined
def without_largest(near: Lanes, largest: Lanes, terms: Lanes) -> Any:
    """The sum of all terms but the largest, and that one, after these. Keys compare faster."""
    keys, top = as_keys(terms), as_keys(largest)
    return near + as_singles(lesser(keys, top)), as_singles(greater(keys, top))
