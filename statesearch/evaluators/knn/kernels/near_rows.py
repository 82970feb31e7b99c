"""One query row's neighbours, near ones first, listed only as far out as they are needed.

Nearness is a lower bound on the distance in every lane. Where features are added it is the distance
on the shared features. Where one is removed it is that distance without its largest term, summed
without any subtraction, so that its error stays relative. Rows are listed shell by shell, each
about twice the size of the one before. Only the strips of the cloud that the key cannot rule out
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
    Features,
    Singles,
    Table,
    aligned,
    term,
)
from statesearch.evaluators.knn.kernels.sorted_rows import Cloud, Rows, n_strips, point_offset
from statesearch.evaluators.knn.kernels.voting import CHUNK, FAR

_MOST_SORTED = 256  # Sorting takes quadratic time.
_STATE = np.dtype(
    [
        ("position", np.int64),  # The query's.
        ("low", np.int64),  # The first strip measured.
        ("high", np.int64),  # The strip after the last one measured.
        ("n_listed", np.int64),
        ("radius", np.float32),  # Every row this near is listed.
        ("step", np.float32),  # To the next radius.
    ],
    align=True,
)


class Shells(NamedTuple):
    """Scratch space."""

    near_at: Singles  # By position in the cloud.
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
    """The features that all lanes share, among those that the cloud was laid out on."""

    features: Features
    columns: Features  # Which of them.
    removes: bool
    plain: bool  # Whether all the features are.
    n_jobs: int  # How many will read the list.


def new_shells(n_rows: int, n_slots: int) -> Shells:
    near_at, largest_at = aligned((2, n_strips(n_rows) * STRIP), np.float32)
    rows, near, largest, reach = aligned((4, n_strips(n_slots) * STRIP), np.float32)
    keys, ranks, spare_rows, spare_near, spare_largest = aligned((5, _MOST_SORTED), np.float32)
    return Shells(
        *(near_at, largest_at, rows.view(np.uint32), near, largest, reach),
        *(keys.view(np.int32), ranks.view(np.int32), spare_rows.view(np.uint32)),
        *(spare_near, spare_largest, np.empty(1, _STATE)),
    )


@inlined
def begin(shells: Shells, table: Table, cloud: Cloud, stem: Stem, position: int) -> None:
    """Start on the query at this position, and choose the first radius: about a dozen rows'."""
    state = shells.state[0]
    state.position, state.n_listed, state.radius = position, 0, -1
    state.low = state.high = position // STRIP
    nearest, radius, most = splat(FAR), FAR, 2
    while True:
        low, high = state.low, state.high
        _widen(shells, table, cloud, stem, radius, most)
        if state.high - state.low == high - low:
            break
        for first, last in (state.low, low), (high, state.high):
            for strip in range(first, last):
                nearest = lesser(nearest, _least_of_strip(shells.near_at, strip))
        radius, most = sum_of(nearest) * np.float32(1 / WIDTH), 4 * most
    if radius > FAR / np.float32(2 * WIDTH):  # Some lanes saw no row that may vote.
        radius = least(nearest)
    shells.reach[0] = radius
    state.step = (radius - least(nearest)) * np.float32(0.5)


@inlined
def grow(shells: Shells, table: Table, cloud: Cloud, stem: Stem, needed: float) -> int:
    """List at least one more chunk, going no farther than `needed`. Says how many there are."""
    state = shells.state[0]
    n_listed = state.n_listed
    n_chunks = n_listed // CHUNK
    while n_listed // CHUNK == n_chunks:
        inner, n_inner = state.radius, n_listed
        if inner < 0:
            outer = shells.reach[0]
        else:
            outer = inner + (state.step if state.step else needed * np.float32(1 / 256))
            outer = outer if inner < outer < needed else max(needed, inner)
        _widen(shells, table, cloud, stem, outer, len(cloud.keys))
        size = _pick(shells, cloud, stem, n_listed, inner, outer)
        in_order = size <= min(stem.n_jobs * WIDTH, _MOST_SORTED)
        if in_order:
            _sort(shells, n_listed, size)
        n_listed = n_real = n_listed + size
        if outer >= needed:
            while n_listed % CHUNK or n_listed // CHUNK == n_chunks:
                shells.rows[n_listed], shells.near[n_listed] = 0, np.inf
                shells.largest[n_listed] = 0
                n_listed += 1
        for chunk in range(n_chunks, n_listed // CHUNK):
            following, reach = CHUNK * (chunk + 1), inner
            if following >= n_real:
                reach = outer
            elif in_order:
                reach = shells.near[following] * np.float32(1 - 2.0**-14) - UNDERFLOW
            shells.reach[chunk] = reach
        state.radius = outer
        if n_inner:
            state.step = (outer - inner) * np.float32(1.5 if size > n_inner else 4)
    state.n_listed = n_listed
    return int(n_listed // CHUNK)


@inlined
def _pick(shells: Shells, cloud: Cloud, stem: Stem, first: int, inner: float, outer: float) -> int:
    """List the shell's rows from the slot `first`, and say how many they are."""
    state, slot = shells.state[0], first
    for strip in range(state.low, state.high):
        all_near = load_strip(shells.near_at, strip)
        members = bits((all_near > inner) & (all_near <= outer))
        if members and can_pack():
            for part in range(4):
                vector, some = 4 * strip + part, members >> (WIDTH * part) & 0xFFFF
                mask = mask_of(some)
                store(onward(shells.rows, slot), 0, pack(load(cloud.rows, vector), mask))
                store(onward(shells.near, slot), 0, pack(load(shells.near_at, vector), mask))
                if stem.removes:
                    largest = load(shells.largest_at, vector)
                    store(onward(shells.largest, slot), 0, pack(largest, mask))
                slot += count_bits(some)
            continue
        while members:
            at, position = np.uint64(slot), np.uint64(strip * STRIP + lowest_bit(members))
            shells.rows[at], shells.near[at] = cloud.rows[position], shells.near_at[position]
            shells.largest[at] = shells.largest_at[position]
            members, slot = members & (members - 1), slot + 1
    return slot - first


@inlined
def _sort(shells: Shells, first: int, size: int) -> None:
    """Put a shell in order, to within 2^-15, by counting the keys that are below each."""
    rows, near = onward(shells.rows, first), onward(shells.near, first)
    largest, n_vectors = onward(shells.largest, first), (size + WIDTH - 1) // WIDTH
    for vector in range(n_vectors):
        # The slot's number replaces the last bits, so that no two keys are equal.
        keys = as_keys(load(near, vector)) & -_MOST_SORTED | lane_numbers() + vector * WIDTH
        store(shells.keys, vector, keys)
        store(shells.spare_rows, vector, load(rows, vector))
        store(shells.spare_near, vector, load(near, vector))
        store(shells.spare_largest, vector, load(largest, vector))
    for vector in range(n_vectors):
        keys, ranks = load(shells.keys, vector), splat(np.int32(0))
        for i in range(size):
            ranks = where(keys > shells.keys[i], ranks + 1, ranks)
        store(shells.ranks, vector, ranks)
    for i in range(size):
        rank = np.uint32(shells.ranks[i])
        rows[rank], near[rank] = shells.spare_rows[i], shells.spare_near[i]
        largest[rank] = shells.spare_largest[i]


@inlined
def _least_of_strip(values: Singles, strip: int) -> Lanes:
    first = lesser(load(values, 4 * strip), load(values, 4 * strip + 1))
    return lesser(first, lesser(load(values, 4 * strip + 2), load(values, 4 * strip + 3)))


@inlined
def _widen(shells: Shells, table: Table, cloud: Cloud, stem: Stem, radius: Any, most: int) -> None:
    """Measure the strips that may hold a row within the radius, up to `most` on each side."""
    state = shells.state[0]
    low, high, key = state.low, state.high, cloud.keys[state.position]
    while high * STRIP < len(cloud.keys) and high - state.high < most:
        gap = max(cloud.keys[high * STRIP] - key, np.float32(0))
        if gap * gap > radius:
            break
        high += 1
    while low > 0 and state.low - low < most:
        gap = key - cloud.keys[low * STRIP - 1]
        if gap * gap > radius:
            break
        low -= 1
    for first, last in (low, state.low), (state.high, high):
        for strip in range(first, last):
            _measure(shells, table, cloud, stem, state.position, strip)
    state.low, state.high = low, high


@inlined
def _measure(
    shells: Shells, table: Table, cloud: Cloud, stem: Stem, position: int, strip: int
) -> None:
    n_columns = len(stem.features)
    own = onward(cloud.points, point_offset(position, n_columns))
    points = onward(cloud.points, strip * STRIP * n_columns)
    near = load_strip(cloud.start, strip)
    largest = where(near < 0, near, 0)
    near = where(load_strip(cloud.groups, strip) == cloud.groups[position], np.inf, near)
    if stem.plain and not stem.removes:
        for column in stem.columns:
            difference = load_strip(points, column) - own[np.uint64(STRIP * column)]
            near = multiply_add(difference, difference, near)
    elif stem.plain:
        for column in stem.columns:
            difference = load_strip(points, column) - own[np.uint64(STRIP * column)]
            terms = difference * difference
            near, largest = near + lesser(terms, largest), greater(terms, largest)
    else:
        for column in stem.columns:
            difference = load_strip(points, column) - own[np.uint64(STRIP * column)]
            feature = np.uint64(stem.features[np.uint64(column)])
            terms = term(difference, table.z_cap[feature], table.z_fill[feature])
            if stem.removes:
                terms, largest = lesser(terms, largest), greater(terms, largest)
            near = near + terms
    store(shells.near_at, strip, near)
    if stem.removes:
        store(shells.largest_at, strip, largest)
