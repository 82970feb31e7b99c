"""Tiles: sixteen vectors as one value, with a lane for each pair of sixteen rows and sixteen more.

A tile takes the operators of any vector. Its first vector is its top line.
"""

from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir

from statesearch.evaluators.jit.vectors import (
    INDEX,
    WIDTH,
    Emitter,
    Vector,
    instruction,
    intrinsic,
    loader,
)

TILE = WIDTH * WIDTH

load_tile = loader(TILE)


def _pick(e: Emitter, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    picks = list(lanes)
    return e.builder.shuffle_vector(first, second, ir.VectorType(INDEX, len(picks))(picks))


def _join(e: Emitter, parts: list[Any]) -> Any:
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [_pick(e, a, b, range(2 * a.type.count)) for a, b in pairs]
    return parts[0]


@intrinsic
def across(_: Any, lanes: Any) -> Any:
    """A tile with this vector as each line."""

    def emit(e: Emitter) -> Any:
        return _pick(e, e.values[0], e.values[0], [*range(WIDTH)] * WIDTH)

    return instruction(Vector(lanes.dtype, TILE), (lanes,), emit)


@intrinsic
def down(_: Any, array: Any, index: Any) -> Any:
    """A tile with an array's `index`-th vector as each column."""

    def emit(e: Emitter) -> Any:
        first = e.builder.bitcast(e.vector_address(Vector(array.dtype)), e.address(INDEX(0)).type)
        parts = []
        for line in range(WIDTH):  # A CPU repeats an item for free as it loads it.
            item = e.builder.load(e.builder.gep(first, [INDEX(line)]))
            alone = e.builder.insert_element(ir.VectorType(item.type, 1)(None), item, INDEX(0))
            parts.append(_pick(e, alone, alone, [0] * WIDTH))
        return _join(e, parts)

    return instruction(Vector(array.dtype, TILE), (array, index), emit)


@intrinsic
def transposed(_: Any, tile: Any) -> Any:
    def emit(e: Emitter) -> Any:
        result = e.values[0]
        for _ in range(4):  # Each round turns one bit of a lane's column into one of its line.
            result = _pick(e, result, result, [*range(0, TILE, 2), *range(1, TILE, 2)])
        return result

    return instruction(tile, (tile,), emit)


def _folder(halves: Callable[[int], tuple[range, range]]) -> Callable[..., Any]:
    def fold(_: Any, tile: Any) -> Any:
        def emit(e: Emitter) -> Any:
            rest = e.values[0]
            while rest.type.count > WIDTH:
                a, b = (_pick(e, rest, rest, half) for half in halves(rest.type.count))
                rest = e.builder.select(e.compare("<", a, b), a, b)
            return rest

        return instruction(Vector(tile.dtype), (tile,), emit)

    return intrinsic(fold)


least_in_columns = _folder(lambda n: (range(n // 2), range(n // 2, n)))
least_in_lines = _folder(lambda n: (range(0, n, 2), range(1, n, 2)))
