"""The kernel for a subset's children on a small table: a whole step, layout included, in one call.

As in `shared_stem`, a lane adds or removes one feature, and a row's nearness on the base bounds its
distance in every lane (see `near_rows`). But so few rows are measured sooner than they are put in a
tree, and so few bundles read a list of them that it is not worth sorting.

A query's rivals are the rows of other classes. Once the nearest rival is beyond the limit of every
lane, all the voters are right, whichever they are, and the query has no loss.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.evaluators.jit.compiling import inlined, lean_kernel
from statesearch.evaluators.jit.vectors import (
    STRIP,
    WIDTH,
    Lanes,
    align_stack,
    bits,
    count_bits,
    gather,
    greatest,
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
from statesearch.evaluators.knn.definition.target import Target
from statesearch.evaluators.knn.kernels import voting
from statesearch.evaluators.knn.kernels.feature_matrix import (
    UNDERFLOW,
    FeatureMatrix,
    Features,
    Singles,
    aligned,
    exact_term,
    plus_term,
    slack_of,
    stretch,
    term,
)
from statesearch.evaluators.knn.kernels.loss_sums import LIMBS, charge, loss_of, read_scores
from statesearch.evaluators.knn.kernels.near_rows import without_largest
from statesearch.evaluators.knn.kernels.row_tree import Rows, n_vectors, vectors_for
from statesearch.evaluators.knn.kernels.verdicts import verdict_of_lanes
from statesearch.evaluators.knn.kernels.voting import CHUNK, FAR, Candidates, new_candidates

MOST_FEATURES = 128  # In the base, and in the lanes.
_QUERIES = 4  # Measured together, so that a value is loaded once for all of them.
_GROWTH = np.float32(4)  # Of the radius, from one shell to the next.
_MOST_SHELLS = 4  # For one bundle.
_LEAST_SHARE = np.float32(_GROWTH ** (1 - _MOST_SHELLS))


class Room(NamedTuple):
    """Scratch space. The rows are padded to whole vectors."""

    points: Singles  # The base's `z`, as vectors of rows by features.
    groups: NDArray[np.int32]
    labels: NDArray[np.int32]
    slack: Singles  # The base's part of each row's limit.
    z: Singles  # The lanes' `z`, as bundles by rows.
    features: Features  # Each lane's. The last repeats to fill its bundle.
    terms: Singles  # For each bundle, the lanes' `z_cap`, `z_fill` and `exact_to`.
    lanes: Features  # 0, 1, 2 and so on.
    near: Singles  # Queries by rows.
    largest: Singles  # The same for the largest term, where one is removed.
    rows: Rows  # One query's list. The query, which is infinitely far, pads each shell to chunks.
    reach: Singles  # Every row this near is in this chunk of the list or an earlier one.
    sums: Floats
    candidates: Candidates


class Step(NamedTuple):
    base: Features
    removes: bool
    plain: bool  # Whether all the features are.
    exact_to: Any  # The base's.
    widen: Any


def new_room(matrix: FeatureMatrix, target: Target, k: int) -> Room:
    n_rows, n_bundles = len(matrix.X), vectors_for(min(len(matrix.plain), MOST_FEATURES))
    padded, n_lanes = -(-n_rows // STRIP) * STRIP, n_bundles * WIDTH
    n_slots = n_rows + CHUNK * _MOST_SHELLS * (n_bundles + 1) + 2 * WIDTH
    memory = aligned((3 + 2 * _QUERIES + 2 * n_lanes, padded), np.float32)
    by_query, by_feature = memory[3 : 3 + 2 * _QUERIES], memory[3 + 2 * _QUERIES :]
    by_query[...] = np.inf  # The last strip may have vectors that are never measured.
    return Room(
        points=by_feature[:n_lanes],
        groups=memory[0].view(np.int32),
        labels=memory[1].view(np.int32),
        slack=memory[2],
        z=by_feature[n_lanes:],
        features=np.empty(n_lanes, np.int64),
        terms=aligned((n_bundles, 3, WIDTH), np.float32),
        lanes=np.arange(n_lanes),
        near=by_query[:_QUERIES],
        largest=by_query[_QUERIES:],
        rows=np.empty(n_slots, np.uint32),
        reach=np.empty(n_slots, np.float32),
        sums=aligned((n_bundles, LIMBS, WIDTH), np.float64),
        candidates=new_candidates(n_slots, k, target.n_classes),
    )


@lean_kernel
def score_step(
    matrix: FeatureMatrix,
    target: Target,
    base: Features,
    features: Features,
    removes: bool,
    room: Room,
    scores: Floats,
) -> None:
    """Fill in the score of the base, which is ascending, with each feature added or removed."""
    align_stack()
    plain, exact_to = True, np.float32(np.inf)
    for feature in base:
        exact_to, plain = min(exact_to, matrix.exact_to[feature]), plain and matrix.plain[feature]
    for feature in features:
        plain = plain and matrix.plain[feature]
    step = Step(base, removes, plain, exact_to, stretch(len(base) + WIDTH))
    _lay_out(matrix, target, base, features, room)
    for first in range(0, len(matrix.X), _QUERIES):
        if plain and removes:
            nearest = _measure(matrix, step, room, first, True, True)
        elif plain:
            nearest = _measure(matrix, step, room, first, True, False)
        else:
            nearest = _measure(matrix, step, room, first, False, removes)
        for query in range(first, min(first + _QUERIES, len(matrix.X))):
            of_all, of_rivals = nearest[query - first]
            rival = least(of_rivals) if target.n_classes else np.float32(0)
            if removes and len(room.candidates.top) == 1:
                # No child's nearest row is farther than the base's, so this is beyond every limit.
                slack = room.slack[query] * np.float32(3)
                radius = least(of_all) * step.widen * step.widen + slack
                if radius < rival:
                    continue
            else:
                radius = sum_of(of_all) * np.float32(1 / WIDTH)  # It takes in about sixteen rows.
            n_chunks = _list_shell(room, query, 0, np.float32(-1), radius)
            for bundle in range(n_vectors(len(features))):
                n_chunks = _charge_query(matrix, target, step, room, query, rival, bundle, n_chunks)
    read_scores(room.sums, room.lanes[: len(features)], target, scores)


@inlined
def _lay_out(
    matrix: FeatureMatrix, target: Target, base: Features, features: Features, room: Room
) -> None:
    n_rows = len(matrix.X)
    for vector in range(n_vectors(n_rows)):
        rows, slack = lesser(lane_numbers() + vector * WIDTH, n_rows - 1), splat(UNDERFLOW)
        for column, feature in enumerate(base):
            values = gather(onward(matrix.z, _offset(feature, n_rows)), rows, WIDTH)
            store(room.points, vector * len(base) + column, values)
            slack = slack + slack_of(values, matrix.z_cap[feature])
        store(room.slack, vector, slack)
        store(room.groups, vector, gather(matrix.groups, rows, 1))
        store(room.labels, vector, gather(target.labels, rows, 1))
    for lane in range(n_vectors(len(features)) * WIDTH):
        room.features[lane] = features[min(lane, len(features) - 1)]
    for bundle in range(n_vectors(len(features))):
        own = load(room.features, bundle)
        for index, by_feature in enumerate((matrix.z_cap, matrix.z_fill, matrix.exact_to)):
            store(room.terms, 3 * bundle + index, gather(by_feature, own, 1))
        offsets = _offset(own, n_rows)
        for row in range(n_rows):
            store(room.z, bundle * n_rows + row, gather(onward(matrix.z, row * WIDTH), offsets, 1))
        for limb in range(LIMBS):
            store(room.sums, bundle * LIMBS + limb, splat(0.0))


@inlined
def _offset(feature: Any, n_rows: int) -> Any:
    """Of a feature's first value in the matrix's `z`."""
    return (feature >> 4) * (n_rows * WIDTH) + (feature & 15)


@inlined
def _measure(
    matrix: FeatureMatrix, step: Step, room: Room, first: int, plain: bool, removes: bool
) -> Any:
    """Fill in `near` and `largest` for four queries, and give each one's minima, as `_keep` does.

    Callers pass constants where they can, so that only one branch is compiled into the loop.
    """
    size, groups = len(step.base), onward(room.groups, first)
    queries = onward(room.points, (first >> 4) * size * WIDTH + (first & 15))
    p = q = r = s = splat(FAR), splat(FAR)
    for vector in range(n_vectors(len(matrix.X))):
        is_row = lane_numbers() < len(matrix.X) - vector * WIDTH
        start, others = where(is_row, np.float32(0), np.inf), load(room.groups, vector)
        a, b = _begin(start, others == groups[0]), _begin(start, others == groups[1])
        c, d = _begin(start, others == groups[2]), _begin(start, others == groups[3])
        for column in range(size):
            values, own = load(room.points, vector * size + column), onward(queries, column * WIDTH)
            feature = np.uint64(step.base[np.uint64(column)])
            kind = (matrix.z_cap[feature], matrix.z_fill[feature], plain, removes)
            a, b = _add(a, values - own[0], kind), _add(b, values - own[1], kind)
            c, d = _add(c, values - own[2], kind), _add(d, values - own[3], kind)
        at = (first, vector, load(room.labels, vector), removes)
        p, q = _keep(room, at, 0, a, p), _keep(room, at, 1, b, q)
        r, s = _keep(room, at, 2, c, r), _keep(room, at, 3, d, s)
    return p, q, r, s


@inlined
def _begin(start: Lanes, may_not_vote: Lanes) -> Any:
    """The nearness, and the largest term, before any feature."""
    return where(may_not_vote, np.inf, start), splat(np.float32(0))


@inlined
def _add(so_far: Any, difference: Lanes, kind: Any) -> Any:
    (near, largest), (cap, fill, plain, removes) = so_far, kind
    if not removes:
        return plus_term(near, difference, cap, fill, plain), largest
    terms = difference * difference if plain else term(difference, cap, fill)
    return without_largest(near, largest, terms)


@inlined
def _keep(room: Room, at: Any, index: int, found: Any, minima: Any) -> Any:
    """Store a query's measures of a vector of rows, and update two minima in each lane.

    They are the distance on the base to any row, and the nearness of a rival.
    """
    (first, vector, labels, removes), (near, largest), (of_all, of_rivals) = at, found, minima
    store(onward(room.near, _start_of(room, index)), vector, near)
    if removes:
        store(onward(room.largest, _start_of(room, index)), vector, largest)
    is_ally = labels == onward(room.labels, first)[index]
    of_rivals = where(is_ally, of_rivals, lesser(of_rivals, near))
    return lesser(of_all, near + largest if removes else near), of_rivals


@inlined
def _start_of(room: Room, query: int) -> int:
    """Where a query's part of `near` and `largest` starts."""
    return int((query & (_QUERIES - 1)) * room.near.shape[1])


@inlined
def _list_shell(room: Room, query: int, n_chunks: int, inner: Any, outer: Any) -> int:
    """List the rows between two radii, in at least one more chunk. Says how many there are."""
    slot = n_chunks * CHUNK
    for strip in range(room.near.shape[1] // STRIP):
        near = load_strip(onward(room.near, _start_of(room, query)), strip)
        members, rows = bits((near > inner) & (near <= outer)), onward(room.rows, slot)
        slot += count_bits(members)
        while True:  # Four at a time, wanted or not, so that the branch is easy to predict.
            for i in range(4):
                rows[i] = strip * STRIP + lowest_bit(members | -(1 << 63))
                members &= members - 1
            if not members:
                break
            rows = onward(rows, 4)
    store(onward(room.rows, slot), 0, splat(np.uint32(query)))
    last = max((slot - 1) // CHUNK, n_chunks)
    for chunk in range(n_chunks, last):
        room.reach[np.uint64(chunk)] = inner
    room.reach[np.uint64(last)] = outer
    return int(last + 1)


@inlined
def _charge_query(
    matrix: FeatureMatrix,
    target: Target,
    step: Step,
    room: Room,
    query: int,
    rival: Any,
    bundle: int,
    n_chunks: int,
) -> int:
    """Add a query's loss in each lane of a bundle. Says how many chunks are now listed."""
    candidates, features = room.candidates, load(room.features, bundle)
    cap, fill = load(room.terms, 3 * bundle), load(room.terms, 3 * bundle + 1)
    exact_to = lesser(load(room.terms, 3 * bundle + 2), step.exact_to)
    own = load(room.z, bundle * len(matrix.X) + query)
    slack = slack_of(own, cap) + room.slack[query]

    kept, chunk, reach = 0, 0, np.float32(-1)
    kth = limit = voting.begin(candidates, features >= 0)
    while bits(limit > reach):
        if chunk == n_chunks:
            needed = greatest(limit)
            outer = min(max(reach * _GROWTH, needed * _LEAST_SHARE), needed)
            n_chunks = _list_shell(room, query, n_chunks, reach, outer)
        lanes = (query, bundle, own, cap, fill)
        if step.removes:
            nearest = _scan(matrix, room, chunk, kept, lanes, False, True)
        elif step.plain:
            nearest = _scan(matrix, room, chunk, kept, lanes, True, False)
        else:
            nearest = _scan(matrix, room, chunk, kept, lanes, False, False)
        kept, kth = voting.offer(candidates, kept, nearest, kth, limit)
        limit = where(kth > exact_to, multiply_add(kth, step.widen, slack), kth)
        if not bits(limit >= rival):
            return n_chunks
        chunk, reach = chunk + 1, room.reach[np.uint64(chunk)]

    label = splat(target.labels[query])
    polled = voting.poll(candidates, kept, limit, target, label, None)
    if target.n_classes and not bits(polled[1] < polled[0]):  # Every voter is right.
        return n_chunks
    doubt = voting.in_doubt(candidates, target, polled[0], polled[1], kth > exact_to)
    if bits(doubt):
        band = voting.Band(voting.surely_within(kth, step.widen, slack), limit, doubt)
        n_doubted, n_needed = voting.list_doubted(candidates, kept, band)
        for index in range(n_doubted):
            other = candidates.rows[candidates.doubted[index]]
            store(candidates.exact, index, _exact_distance(matrix, step, features, query, other))
        if voting.settle(candidates, n_doubted, n_needed, band, 0.0)[1]:
            polled = voting.poll(candidates, kept, limit, target, label, None)
    outcome, count = verdict_of_lanes(candidates, kept, limit, target, polled, None)
    loss = loss_of(target, splat(target.values[query]), outcome, count)
    charge(room.sums, bundle, loss, features >= 0)
    return n_chunks


@inlined
def _scan(
    matrix: FeatureMatrix, room: Room, chunk: int, slot: int, lanes: Any, plain: bool, removes: bool
) -> Lanes:
    """Put a chunk's rows and distances in the slots from this one, and give the least distance."""
    query, bundle, own, cap, fill = lanes
    z, start = onward(room.z, bundle * len(matrix.X) * WIDTH), _start_of(room, query)
    near, largest = onward(room.near, start), onward(room.largest, start)
    rows, found = onward(room.rows, chunk * CHUNK), onward(room.candidates.found, slot * WIDTH)
    store(onward(room.candidates.rows, slot), 0, load(rows, 0))
    nearest = own
    for i in range(CHUNK):
        row = rows[i]
        if removes:  # Where the largest term is the one removed, this difference is exactly 0.
            distance = (largest[row] - term(load(z, row) - own, cap, fill)) + near[row]
        else:
            distance = plus_term(splat(near[row]), load(z, row) - own, cap, fill, plain)
        store(found, i, distance)
        nearest = lesser(nearest, distance) if i else distance
    return nearest


@inlined
def _exact_distance(
    matrix: FeatureMatrix, step: Step, features: Lanes, query: int, other: int
) -> Lanes:
    """The definition's very float in each lane, since the terms are summed in its order."""
    total = waiting = splat(0.0)
    if not step.removes:
        width = matrix.X.shape[1]
        own = gather(onward(matrix.X, query * width), features, 1)
        difference = own - gather(onward(matrix.X, other * width), features, 1)
        cap, fill = gather(matrix.cap, features, 1), gather(matrix.fill, features, 1)
        waiting = term(difference / gather(matrix.divisor, features, 1), cap, fill)
    for feature in step.base:
        is_due = features < feature
        total, waiting = where(is_due, total + waiting, total), where(is_due, 0.0, waiting)
        total = where(features == feature, total, total + exact_term(matrix, query, other, feature))
    return total + waiting
