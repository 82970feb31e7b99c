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
from statesearch.evaluators.knn.ballot import CHUNK, FAR
from statesearch.evaluators.knn.cloud import Cloud, Rows, n_strips
from statesearch.evaluators.knn.lanes import (
    STRIP,
    WIDTH,
    bits,
    greater,
    least,
    lesser,
    load,
    load_strip,
    lowest_bit,
    splat,
    store,
    sum_of,
    where,
)
from statesearch.evaluators.knn.table import Features, Singles, Table, aligned, plus_term, term

from statesearch.evaluators.compiling import inlined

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
    state: NDArray[Any]


class Stem(NamedTuple):
    """The features that all lanes share, among those that the cloud was laid out on."""

    features: Features
    columns: Features  # Which of them.
    removes: bool


def new_shells(n_rows: int, n_slots: int) -> Shells:
    near_at, largest_at = aligned((2, n_strips(n_rows) * STRIP), np.float32)
    near, largest, reach = np.empty((3, n_slots), np.float32)
    rows = np.empty(n_slots, np.uint32)
    return Shells(near_at, largest_at, rows, near, largest, reach, np.empty(1, _STATE))


@inlined
def begin(shells: Shells, table: Table, cloud: Cloud, stem: Stem, position: int) -> None:
    """Start on the query at this position, and choose the first radius: about a dozen rows'."""
    state = shells.state[0]
    state.position, state.n_listed, state.radius = position, 0, -1
    state.low = state.high = position // STRIP
    nearest, radius = splat(FAR), FAR
    while True:
        strip = _measure_next(shells, table, cloud, stem, radius)
        if strip < 0:
            break
        for vector in range(4 * strip, 4 * strip + 4):
            nearest = lesser(nearest, load(shells.near_at, vector))
        radius = sum_of(nearest) * np.float32(1 / WIDTH)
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
            outer = inner + max(state.step, (needed - inner) * np.float32(1 / 64))
            outer = outer if inner < outer < needed else max(needed, inner)
        while True:
            if _measure_next(shells, table, cloud, stem, outer) < 0:
                break
        for strip in range(state.low, state.high):
            near = load_strip(shells.near_at, strip)
            members = bits((near > inner) & (near <= outer))
            while members:
                position = np.uint64(strip * STRIP + lowest_bit(members))
                members &= members - 1
                slot = np.uint64(n_listed)
                shells.rows[slot] = cloud.rows[position]
                shells.near[slot] = shells.near_at[position]
                shells.largest[slot] = shells.largest_at[position]
                n_listed += 1
        if outer >= needed:
            while n_listed % CHUNK or n_listed // CHUNK == n_chunks:
                shells.rows[n_listed], shells.near[n_listed] = 0, np.inf
                shells.largest[n_listed] = 0
                n_listed += 1
        for chunk in range(n_chunks, n_listed // CHUNK):
            shells.reach[chunk] = outer if n_listed == CHUNK * (chunk + 1) else inner
        state.radius = outer
        if n_inner:
            state.step = (outer - inner) * np.float32(1 if n_listed > 2 * n_inner else 3)
    state.n_listed = n_listed
    return int(n_listed // CHUNK)


@inlined
def _measure_next(shells: Shells, table: Table, cloud: Cloud, stem: Stem, radius: float) -> int:
    """Measure the next strip that may hold a row within the radius. Returns it, or -1."""
    state = shells.state[0]
    key, above, below = cloud.keys[state.position], np.float32(np.inf), np.float32(np.inf)
    if state.high * STRIP < len(cloud.keys):
        above = max(cloud.keys[state.high * STRIP] - key, np.float32(0))
    if state.low > 0:
        below = key - cloud.keys[state.low * STRIP - 1]
    gap = min(above, below)
    if gap * gap > radius:
        return -1
    if above <= below:
        strip, state.high = state.high, state.high + 1
    else:
        strip = state.low = state.low - 1

    n_columns, position = len(stem.features), state.position
    own_at = position // STRIP * STRIP * n_columns + position % STRIP
    near = load_strip(cloud.start, strip)
    largest = where(near < 0, near, 0)
    near = where(load_strip(cloud.groups, strip) == cloud.groups[position], np.inf, near)
    for column in stem.columns:
        feature = stem.features[np.uint64(column)]
        own = cloud.points[np.uint64(own_at + STRIP * column)]
        difference = load_strip(cloud.points, strip * n_columns + column) - own
        at = np.uint64(feature)
        if table.plain[at] and not stem.removes:
            near = plus_term(near, difference, 0, 0, True)
            continue
        terms = term(difference, table.z_cap[at], table.z_fill[at])
        if stem.removes:
            terms, largest = lesser(terms, largest), greater(terms, largest)
        near = near + terms
    store(shells.near_at, strip, near)
    if stem.removes:
        store(shells.largest_at, strip, largest)
    return int(strip)
