"""Vectors of numbers as values inside kernels.

LLVM maps a vector onto whatever registers the CPU has, so the kernels are vectorised by
construction, with the same source for AVX-512, AVX2 and NEON. Arithmetic operators and comparisons
work lane by lane, and a scalar operand stands for itself in every lane. Comparisons give masks,
which combine with `&` and `|`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from statesearch.evaluators.jit.vector_type import INDEX, Emitter, Vector, instruction, intrinsic
from statesearch.evaluators.jit.vector_type import WIDTH as WIDTH

Lanes = Any
STRIP = 64  # The width of a long vector, which keeps four chains of additions in flight.


def _first_vector(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def loader(width: int) -> Callable[..., Any]:
    def load(_: Any, array: Any, index: Any) -> Any:
        """The `index`-th vector in the memory of a contiguous array."""
        lanes = Vector(array.dtype, width)
        return instruction(
            lanes, (array, index), lambda e: e.builder.load(e.vector_address(lanes), align=4)
        )

    return intrinsic(load)


load, load_strip = loader(WIDTH), loader(STRIP)


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The reverse of `load` and `load_strip`."""

    def emit(e: Emitter) -> None:
        e.builder.store(e.values[2], e.vector_address(lanes), align=4)

    return (
        instruction(types.none, (array, index, lanes), emit) if array.dtype == lanes.dtype else None
    )


@intrinsic
def onward(_: Any, array: Any, offset: Any) -> Any:
    """A contiguous array's memory from an item on, for indexing only. Unlike a slice, it's free."""

    def emit(e: Emitter) -> Any:
        view = e.context.make_array(e.result)(e.context, e.builder)
        view.data = e.address(e.scalar(1, types.intp))
        return view._getvalue()

    return instruction(types.Array(array.dtype, 1, "C"), (array, offset), emit)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring what `load` would read into the cache. The index may be out of range."""
    lanes = Vector(array.dtype)
    return instruction(types.none, (array, index), lambda e: e.prefetch(e.vector_address(lanes)))


@intrinsic
def align_stack(_: Any) -> Any:
    """A kernel calls this first. Otherwise each vector that it spills straddles two cache lines."""

    def emit(e: Emitter) -> None:
        slot = cgutils.alloca_once(e.builder, INDEX)
        slot.align = 64
        e.prefetch(slot)  # Any use will do, to keep the slot from being optimised away.

    return instruction(types.none, (), emit)


@intrinsic
def can_pack(_: Any) -> Any:
    """Whether the CPU has an instruction for `pack`. This is a constant."""
    return instruction(types.boolean, (), lambda e: ir.IntType(1)(e.has("avx512f")))


@intrinsic
def pack(_: Any, lanes: Any, mask: Any) -> Any:
    """The mask's lanes, moved to the front. Only for use where `can_pack()`."""

    def emit(e: Emitter) -> Any:
        vector, mask = e.values
        if not e.has("avx512f"):
            return vector
        return e.call("x86.avx512.mask.compress", lanes, [vector, vector, mask])

    return instruction(lanes, (lanes, mask), emit)


@intrinsic
def lane_numbers(_: Any) -> Any:
    numbers = ir.VectorType(INDEX, WIDTH)(list(range(WIDTH)))
    return instruction(Vector(types.int32), (), lambda e: numbers)


def _converter(name: str, dtype: Any) -> Callable[..., Any]:
    def convert(_: Any, lanes: Any) -> Any:
        def emit(e: Emitter) -> Any:
            return getattr(e.builder, name)(e.values[0], e.context.get_value_type(e.result))

        return instruction(Vector(dtype, lanes.width), (lanes,), emit)

    return intrinsic(convert)


# A key is a float32's bits as a whole number. If no value is negative, the order is the same.
as_keys, as_singles = _converter("bitcast", types.int32), _converter("bitcast", types.float32)
as_floats = _converter("sitofp", types.float64)  # Of whole numbers.
truncate = _converter("fptosi", types.int32)  # Of values that an int32 can hold.


@intrinsic
def square_root(_: Any, lanes: Any) -> Any:
    return instruction(lanes, (lanes,), lambda e: e.call("sqrt", lanes, list(e.values)))


@intrinsic
def store_bytes(_: Any, array: Any, index: Any, whole: Any) -> Any:
    """Store each lane's lowest byte, as the `index`-th 16 bytes of an array of int32."""

    def emit(e: Emitter) -> None:
        narrow = e.builder.trunc(e.values[2], ir.VectorType(ir.IntType(8), WIDTH))
        address = e.vector_address(Vector(types.int32, WIDTH // 4))
        e.builder.store(narrow, e.builder.bitcast(address, narrow.type.as_pointer()), align=4)

    return instruction(types.none, (array, index, whole), emit)


@intrinsic
def gather(_: Any, array: Any, offsets: Any, stride: Any) -> Any:
    """The items at these offsets, times `stride`, from the first item of an array."""

    def emit(e: Emitter) -> Any:
        result = e.context.get_value_type(e.result)(ir.Undefined)
        for lane in map(INDEX, range(WIDTH)):
            offset = e.builder.extract_element(e.values[1], lane)
            offset = e.context.cast(e.builder, offset, offsets.dtype, types.intp)
            offset = e.builder.mul(offset, e.scalar(2, types.intp))
            result = e.builder.insert_element(result, e.builder.load(e.address(offset)), lane)
        return result

    return instruction(Vector(array.dtype), (array, offsets, stride), emit)


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """A number in every lane."""
    lanes = Vector(number)
    return instruction(lanes, (number,), lambda e: e.vector(0, lanes))


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` in the mask's lanes and `b` in the others."""
    lanes = _first_vector(a, b) or Vector(a, mask.width)
    return instruction(
        lanes, (mask, a, b), lambda e: e.builder.select(e.values[0], *e.vectors(lanes, first=1))
    )


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A mask as a whole number, with the first lane as the lowest bit."""

    def emit(e: Emitter) -> Any:
        return e.builder.zext(
            e.builder.bitcast(e.values[0], ir.IntType(mask.width)), ir.IntType(64)
        )

    return instruction(types.int64, (mask,), emit)


@intrinsic
def mask_of(_: Any, number: Any) -> Any:
    """The reverse of `bits`."""

    def emit(e: Emitter) -> Any:
        return e.builder.bitcast(e.scalar(0, types.uint16), e.context.get_value_type(e.result))

    return instruction(Vector(types.boolean), (number,), emit)


@intrinsic
def count_bits(_: Any, number: Any) -> Any:
    return instruction(number, (number,), lambda e: e.builder.ctpop(e.values[0]))


@intrinsic
def lowest_bit(_: Any, number: Any) -> Any:
    """The position of the lowest bit that is set."""
    return instruction(number, (number,), lambda e: e.builder.cttz(e.values[0], cgutils.true_bit))


def _chooser(symbol: str) -> Callable[..., Any]:
    def choose(_: Any, a: Any, b: Any) -> Any:
        def emit(e: Emitter) -> Any:
            first, second = e.vectors(a)
            return e.builder.select(e.compare(symbol, first, second), first, second)

        return instruction(a, (a, b), emit)

    return intrinsic(choose)


def _multiply_adder(name: str) -> Callable[..., Any]:
    def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
        return instruction(a, (a, b, c), lambda e: e.call(name, a, e.vectors(a)))

    return intrinsic(multiply_add)


def _reducer(combine: Callable[[Emitter, Any, Any], Any]) -> Callable[..., Any]:
    def reduce(_: Any, lanes: Any) -> Any:
        def emit(e: Emitter) -> Any:
            vector = e.values[0]
            while (half := vector.type.count // 2) > 0:
                picks = (ir.VectorType(INDEX, half)(list(range(at, at + half))) for at in (0, half))
                vector = combine(e, *(e.builder.shuffle_vector(vector, vector, p) for p in picks))
            return e.builder.extract_element(vector, INDEX(0))

        return instruction(lanes.dtype, (lanes,), emit)

    return intrinsic(reduce)


lesser, greater = _chooser("<"), _chooser(">")  # With a NaN, these give their second operand.
multiply_add = _multiply_adder("fmuladd")  # a * b + c, rounded once or twice as suits the CPU.
fused = _multiply_adder("fma")  # a * b + c, rounded once.
least = _reducer(lambda e, a, b: e.builder.select(e.compare("<", a, b), a, b))
greatest = _reducer(lambda e, a, b: e.builder.select(e.compare(">", a, b), a, b))
sum_of = _reducer(
    lambda e, a, b: (e.builder.add if a.type.element == INDEX else e.builder.fadd)(a, b)
)


def _define_operator(function: Any, name: str) -> None:
    compares = not name.isidentifier()

    @extending.type_callable(function)  # type: ignore[untyped-decorator]
    def _(context: Any) -> Any:
        def result(a: Any, b: Any) -> Any:
            lanes = _first_vector(a, b)
            return Vector(types.boolean, lanes.width) if lanes and compares else lanes

        return result

    def lower(*call: Any) -> Any:
        e = Emitter(*call)
        lanes = _first_vector(*e.kinds)
        if compares:
            return e.compare(name, *e.vectors(lanes))
        prefix = "f" if isinstance(lanes.dtype, types.Float) else ""
        return getattr(e.builder, prefix + name)(*e.vectors(lanes))

    for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        extending.lower_builtin(function, *kinds)(lower)


for _function, _name in {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.truediv: "div",
    operator.and_: "and_",
    operator.or_: "or_",
    operator.xor: "xor",
    operator.rshift: "ashr",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
}.items():
    _define_operator(_function, _name)
